"""The BPH trial of Lyauk et al. (2021): an item-level model to simulate it from, its design, and the paper's models.

The trial's data and parameter tables are not public. Every value here is illustrative.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats

import trialwright as tw

VISITS = [0, 14, 30, 61, 91, 121, 152, 182]
TIMES = {"IPSS": VISITS, "QOL": VISITS, "BII": [0, 91, 182]}
RANGES = {"IPSS": tw.SCALES["ipss"], "QOL": tw.SCALES["ipss-qol"], "BII": tw.SCALES["bii"]}
ARMS = {"placebo": tw.Arm(TRT=0), **{f"{dose} mg": tw.Arm(TRT=1) for dose in (10, 20, 30)}}

# Each item's discrimination and difficulties. Those of QOL and BII are placed near the paper's severity bands.
ITEMS = {
    "IPSS1": (1.4, [-3.1, -1.6, -0.2, 1.2, 2.7]),
    "IPSS2": (1.3, [-4.0, -2.4, -0.8, 0.8, 2.4]),
    "IPSS3": (1.4, [-3.0, -1.5, -0.1, 1.3, 2.7]),
    "IPSS4": (1.2, [-3.0, -1.5, 0.0, 1.5, 3.0]),
    "IPSS5": (1.5, [-3.9, -2.4, -1.0, 0.4, 1.8]),
    "IPSS6": (1.2, [-2.3, -0.9, 0.5, 1.9, 3.3]),
    "IPSS7": (1.0, [-4.0, -2.2, -0.4, 1.4, 3.2]),
    "QOL": (2.0, [-3.9, -2.5, -1.4, 0.15, 1.3, 2.6]),
    "BII1": (1.5, [-2.7, -0.1, 2.3]),
    "BII2": (1.4, [-2.6, 0.0, 2.2]),
    "BII3": (1.8, [-3.0, -0.4, 2.0]),
    "BII4": (1.3, [-2.2, -0.3, 1.4, 3.0]),
}
TOTALS = {name: tw.Total([item for item in ITEMS if item.startswith(name)]) for name in ("IPSS", "BII")}

TRIAL = tw.Design(
    ARMS,
    TIMES,
    covariates={"AGE": stats.norm(65, 8), "VOLUME": stats.norm(42, 12)},
    derived=TOTALS,
    screening=-14,
    entry=lambda visit: (visit["IPSS"] >= 13) & (visit["QOL"] >= 3),
)


def course(m, time, TRT, unit, *, drift=True, twin=False):
    """The paper's change from baseline. Starting values are multiples of `unit`, the spread between patients."""
    pmax, half_life = m.individual("pmax", -unit, sd=1.15 * unit), m.individual("half_life", 14, sd=0.6, lower=0)
    change = tw.curves.exponential(time, pmax, half_life) + drug_effect(m, time, TRT, -0.4 * unit)
    if drift:
        change += tw.curves.drift(time, m.random("drift", sd=0.9 * unit), 182)
    return change + tw.curves.step(time, m.parameter("shift", 0.0)) if twin else change


def drug_effect(m, time, TRT, start):
    return tw.curves.offset_effect(time, m.parameter("drug", start) * TRT)


@tw.model
def patients(m, time, TRT, VOLUME):
    """Stands in for the real patients. As in the paper, some answer more consistently than others."""
    disability = m.random("base", 1) + m.parameter("by_volume", 0.02) * (VOLUME - 42) + course(m, time, TRT, 1)
    consistency = np.exp(m.random("consistency", 0.45))
    return {name: tw.GradedResponse(disability, a * consistency, b) for name, (a, b) in ITEMS.items()}


@tw.model
def _item_analysis(m, time, TRT):
    ranges = {name: (0, len(difficulties)) for name, (_, difficulties) in ITEMS.items()}
    return tw.questionnaire(m, m.random("base", 1) + course(m, time, TRT, 1), ranges)


item_analysis = _item_analysis.fix(sd_base=1)


def noise_of(m, start, varies, name="noise"):
    return m.individual(name, start, sd=0.3, lower=0) if varies else m.parameter(name, start, lower=0)


def continuous_ipss(*, combined=False, varies=False, drift=True):
    @tw.model
    def continuous(m, time, TRT):
        mean = m.individual("base", 19, sd=0.2, lower=0) + course(m, time, TRT, 4, drift=drift)
        noise = noise_of(m, 2.5, varies)
        if combined:
            noise = np.hypot(noise, m.parameter("proportional", 0.05, lower=0) * mean)
        return {"IPSS": tw.Normal(mean, noise, low=0, high=35)}

    return continuous


def bounded(scale, *, varies=False, **shape):
    @tw.model
    def bounded_integer(m, time, TRT):
        latent = m.individual("base", 0.1, sd=0.3) + course(m, time, TRT, 0.3, **shape)
        return {scale: tw.BoundedInteger(latent, noise_of(m, 0.2, varies), *RANGES[scale])}

    return bounded_integer


@tw.model
def ordered_qol(m, time, TRT):
    placebo = tw.curves.exponential(time, m.parameter("pmax", -1.0), m.parameter("half_life", 14, lower=0))
    latent = m.random("base", 2) + placebo + drug_effect(m, time, TRT, -0.5)
    return {"QOL": tw.Ordinal(latent, m.cutpoints("cut", 6))}


def stepped(m, time, TRT, base, unit):
    placebo = tw.curves.step(time, m.individual("placebo", -unit, sd=unit))
    return m.individual("base", base, sd=unit) + placebo + drug_effect(m, time, TRT, -0.4 * unit)


@tw.model
def continuous_bii(m, time, TRT):
    return {"BII": tw.Normal(stepped(m, time, TRT, 6.5, 1.5), noise_of(m, 1.3, False), low=0, high=13)}


@tw.model
def ordered_bii(m, time, TRT):
    latent = m.random("base", 2) + tw.curves.step(time, m.parameter("placebo", -1.0)) + drug_effect(m, time, TRT, -0.5)
    return {"BII": tw.Ordinal(latent, m.cutpoints("cut", 13))}


@tw.model
def bounded_bii(m, time, TRT):
    return {"BII": tw.BoundedInteger(stepped(m, time, TRT, 0.0, 0.3), noise_of(m, 0.3, False), *RANGES["BII"])}


def joint_model(*, own_bii_noise=True):
    """IPSS-D's course for all three scales. IPSS keeps the fixed cutpoints, and shares its noise with QOL."""

    @tw.model
    def joint(m, time, TRT):
        latent = m.individual("base", 0.1, sd=0.3) + course(m, time, TRT, 0.3, drift=False)
        noise = noise_of(m, 0.2, True)
        bii_noise = noise_of(m, 0.3, True, "bii_noise") if own_bii_noise else noise
        return {
            "IPSS": tw.BoundedInteger(latent, noise, *RANGES["IPSS"]),
            "QOL": tw.BoundedInteger(latent, noise, *RANGES["QOL"], m.cutpoints("qol", 6)),
            "BII": tw.BoundedInteger(latent, bii_noise, *RANGES["BII"], m.cutpoints("bii", 13)),
        }

    return joint


# By scale; the first of each is the paper's reference model.
MODELS = {
    "IPSS": {
        "IPSS-A": continuous_ipss(combined=True),
        "IPSS-B": bounded("IPSS"),
        "IPSS-C": bounded("IPSS", varies=True),
        "IPSS-D": bounded("IPSS", varies=True, drift=False),
        "IPSS-A-2": continuous_ipss(varies=True, drift=False),
        "IPSS-A, additive": continuous_ipss(),
    },
    "QOL": {"QoL-A": ordered_qol, "QoL-B": bounded("QOL"), "QoL-C": bounded("QOL", varies=True)},
    "BII": {"BII-A": continuous_bii, "BII-B": ordered_bii, "BII-C": bounded_bii},
}


def fitted_trial(n=403):
    """The simulated trial, and each model's fit to it by Laplace's approximation, as in the paper."""
    trial = tw.simulate(patients, TRIAL, n, seed=2021)
    return trial, {name: tw.fit(model, trial, "laplace") for own in MODELS.values() for name, model in own.items()}


def options(description, quick):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--quick", action="store_true", help=quick)
    parser.add_argument("--output", type=Path, default=Path("bph_output"), help="the folder for tables and figures")
    return parser


def show(folder, name, table):
    """Prints a table, and keeps it as a file."""
    pd.DataFrame(table).to_csv(folder / f"bph_{name}.csv")
    print(
        f"\n{name.replace('_', ' ').capitalize()}", table.to_string(float_format="{:.3f}".format, na_rep="-"), sep="\n"
    )
