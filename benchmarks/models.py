"""The reference models, which the benchmarks and the tests share."""

import numpy as np
import pandas as pd
from scipy.special import ndtr

import trialwright as tw

# Illustrative values, from which the reference data set was simulated.
IPSS_TRUTH = {
    "base": 0.12, "pmax": -0.3, "half_life": 14.0, "drug": -0.12, "noise": 0.2,
    "sd_base": 0.3, "sd_pmax": 0.35, "sd_half_life": 0.6, "sd_drift": 0.27, "sd_noise": 0.45,
}  # fmt: skip
IPSS_DAYS = np.array([0.0, 14, 30, 61, 91, 121, 152, 182])


@tw.model
def ipss(m, time, TRT):
    base = m.individual("base", 0.0, sd=0.3)
    pmax = m.individual("pmax", -0.2, sd=0.3)
    half_life = m.individual("half_life", 20, sd=0.3, lower=0)
    drift = m.random("drift", sd=0.3)
    noise = m.individual("noise", 0.3, sd=0.3, lower=0)
    drug = m.parameter("drug", 0.0)

    days = np.maximum(time, 0)
    placebo = pmax * (1 - 2 ** (-days / half_life)) + drift * days / 182
    latent = base + placebo + drug * TRT * (time > 0)
    return {"DV": tw.BoundedInteger(latent, noise, low=0, high=35)}


def ipss_trial(patients, seed):
    """A frame simulated from `ipss` at IPSS_TRUTH by NumPy alone, with three in four patients treated."""
    rng, v, days = np.random.default_rng(seed), IPSS_TRUTH, IPSS_DAYS
    names = ("base", "pmax", "half_life", "drift", "noise")
    base, pmax, half_life, drift, noise = (rng.normal(0, v[f"sd_{name}"], (patients, 1)) for name in names)
    treated = np.arange(patients)[:, None] % 4 > 0
    placebo = (v["pmax"] + pmax) * (1 - 2 ** (-days / (v["half_life"] * np.exp(half_life)))) + drift * days / 182
    latent = v["base"] + base + placebo + v["drug"] * treated * (days > 0)
    scores = np.minimum(np.floor(36 * ndtr(rng.normal(latent, v["noise"] * np.exp(noise)))), 35)
    subjects = np.arange(patients).repeat(len(days)) + 1
    columns = {"ID": subjects, "TIME": np.tile(days, patients), "TRT": treated.repeat(len(days)) * 1}
    return pd.DataFrame(columns | {"DV": scores.ravel()})


def schizophrenia(random_slope):
    @tw.model
    def ordinal(m, TxDrug, SqrtWeek):
        b1, b2, b3 = (m.parameter(name, 0.0) for name in ("b1", "b2", "b3"))
        latent = m.random("intercept", sd=1) + b1 * TxDrug + b2 * SqrtWeek + b3 * (TxDrug * SqrtWeek)
        if random_slope:
            latent += m.random("slope", sd=1) * SqrtWeek
            m.correlate("intercept", "slope")
        return {"imps79o": tw.Ordinal(latent, m.cutpoints("cut", 3), low=1)}

    return ordinal


def epilepsy(overdispersed):
    @tw.model
    def counts(m, lbase, trt, V4):
        b0, (b1, b2, b3) = m.individual("b0", 0.0, sd=1), (m.parameter(name, 0.0) for name in ("b1", "b2", "b3"))
        mean = np.exp(b0 + b1 * lbase + b2 * (trt == "progabide") + b3 * V4)
        return {"y": tw.NegativeBinomial(mean, m.parameter("size", 1, lower=0)) if overdispersed else tw.Poisson(mean)}

    return counts
