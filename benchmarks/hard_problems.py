"""Problems that are hard for the search: far starts, ridges, floors, tiny trials and several maxima.

Each is a model at the values that its data are simulated from. `benchmarks.search` fits them from many starts.
The three `dosing_models` join them with published data: stiff, saturable and with a flip-flop.
"""

from functools import cache

import numpy as np

import trialwright as tw
from benchmarks import dosing_models, models, references
from benchmarks.peers import DATA

ARMS = {"placebo": tw.Arm(TRT=0, treat=3), "drug": tw.Arm(TRT=1, treat=1)}
WEEKS = [0, 2, 4, 8, 12, 16]


def bounded(m, latent, high=35):
    return {"y": tw.BoundedInteger(latent, m.parameter("noise", 0.25, lower=0), low=0, high=high)}


@tw.model
def absorption(m, time):
    """The two rates can change places, at a cost in likelihood since only one varies much."""
    ka, ke = m.individual("ka", 1.2, sd=0.6, lower=0), m.individual("ke", 0.15, sd=0.15, lower=0)
    shape = ka / (ka - ke) * (np.exp(-ke * time) - np.exp(-ka * time))
    level = 100 / m.individual("volume", 10, sd=0.3, lower=0) * shape
    return {"y": tw.Normal(np.log(level), m.parameter("noise", 0.15, lower=0))}


@tw.model
def oral(m, time):
    """The same by clearance and volume, where the other maximum is no simple exchange."""
    ka, volume = m.individual("ka", 1.2, sd=0.6, lower=0), m.individual("volume", 10, sd=0.2, lower=0)
    ke = m.individual("clearance", 1.5, sd=0.25, lower=0) / volume
    level = 100 / volume * ka / (ka - ke) * (np.exp(-ke * time) - np.exp(-ka * time))
    return {"y": tw.Normal(level, m.parameter("proportional", 0.15, lower=0) * level)}


@tw.model
def two_phases(m, time):
    fast, slow = m.individual("fast", 1.5, sd=0.4, lower=0), m.parameter("slow", 0.08, lower=0)
    level = m.parameter("a", 40, lower=0) * np.exp(-fast * time) + m.individual("b", 8, lower=0) * np.exp(-slow * time)
    return {"y": tw.Normal(level, m.parameter("proportional", 0.15, lower=0) * level)}


@tw.model
def sigmoid(m, time):
    effect = tw.curves.sigmoid(
        time, m.individual("emax", -12, sd=3), m.parameter("t50", 5, lower=0), m.parameter("hill", 2.5, lower=0)
    )
    return {"y": tw.Normal(m.individual("base", 30, sd=4) + effect, m.parameter("noise", 2, lower=0))}


@tw.model
def saturating_counts(m, time):
    fall = tw.curves.emax(time, m.individual("emax", 1.5, sd=0.4, lower=0), m.parameter("t50", 6, lower=0))
    return {"y": tw.Poisson(np.exp(m.individual("base", 3.0, sd=0.6) - fall))}


@tw.model
def relapse(m, time):
    onset, recovery = m.parameter("onset", 1.5, lower=0), m.parameter("recovery", 8, lower=0)
    course = tw.curves.inverse_bateman(time, m.individual("size", -0.6, sd=0.2), onset, recovery)
    return bounded(m, m.individual("base", 0.2, sd=0.3) + course)


@tw.model
def drifting(m, time):
    """A slow onset can stand in for the drift, and the drift for it."""
    course = tw.curves.exponential(time, m.individual("size", -0.5, sd=0.2), m.parameter("half_life", 2, lower=0))
    return bounded(m, m.individual("base", 0.2, sd=0.3) + course + m.individual("drift", 0.02, sd=0.01) * time)


@tw.model
def logged(m, time):
    """The half-life is written by its log, so no bound tells the search what it is."""
    course = tw.curves.exponential(time, m.individual("size", -0.5, sd=0.2), np.exp(m.parameter("log_half_life", 1)))
    return bounded(m, m.individual("base", 0.2, sd=0.3) + course + m.parameter("drift", 0.02) * time)


@tw.model
def two_waves(m, time):
    """The data have an early dip and a smaller late one; the fit holds the late one at 0, and can match either."""
    peak, width = m.parameter("peak", 3, lower=0), m.parameter("width", 1.5, lower=0)
    early = m.individual("size", -6, sd=1) * np.exp(-(((time - peak) / width) ** 2))
    late = m.parameter("late", -3.5) * np.exp(-(((time - 12) / 1.5) ** 2))
    return {"y": tw.Normal(m.individual("base", 20, sd=3) + early + late, m.parameter("noise", 1.5, lower=0))}


@tw.model
def responders(m, time):
    change = m.parameter("shift", -1) + m.parameter("extra", -6) * m.mixture("responder", 0.3)
    return {"y": tw.Normal(m.individual("base", 20, sd=3) + change * (time > 0), m.parameter("noise", 2, lower=0))}


@tw.model
def floor(m, time, TRT):
    """Two in three scores are 0."""
    course = tw.curves.exponential(time, m.individual("size", -1, sd=0.6), m.parameter("half_life", 3, lower=0))
    base = m.individual("base", -1.2, sd=0.7)
    m.correlate("base", "size")
    return bounded(m, base + course + m.parameter("drug", -0.3) * TRT * (time > 0), high=10)


@tw.model
def rare_events(m, time, TRT):
    slope = m.parameter("slope", -0.1) + m.parameter("drug", -0.05) * TRT
    return {"y": tw.Bernoulli(tw.expit(m.individual("base", -1.5, sd=3.5) + slope * time))}


@tw.model
def overdispersed(m, time):
    """As `size` grows the counts become Poisson, and the likelihood level."""
    mean = np.exp(m.individual("base", 2.0, sd=0.5) + m.parameter("slope", -0.03) * time)
    return {"y": tw.NegativeBinomial(mean, m.parameter("size", 30, lower=0))}


@tw.model
def items(m):
    """With three yes/no items, Laplace's approximation likes one of them to tell the trait exactly."""
    trait = m.random("trait", sd=1)
    slopes = {
        name: m.parameter(f"slope_{name}", slope, lower=0) for name, slope in zip("abc", (2.5, 1.2, 1), strict=True)
    }
    return {
        name: tw.Bernoulli(tw.expit(own * trait + m.parameter(f"ease_{name}", 0.3))) for name, own in slopes.items()
    }


_IPSS = models.ipss.update(models.IPSS_TRUTH)
_RISE = references.dystonia.update(response=-0.15, drug=-0.2, peak=3.5, noise=0.18, sd_response=0.2)
_HOURS = [0.25, 0.5, 1, 2, 4, 8, 12, 24]
# The truth, the times, the subjects, and what the fit holds.
PROBLEMS = {
    "ipss": (_IPSS, models.IPSS_DAYS, 60, {}),
    "tiny ipss": (_IPSS, models.IPSS_DAYS, 12, {}),
    "rise and fall": (_RISE, WEEKS, 60, {}),
    "straight line": (references.dystonia_linear.update(b1=-8, b2=0.6, b3=-3), WEEKS, 60, {}),
    "absorption": (absorption, _HOURS, 30, {}),
    "oral": (oral, _HOURS, 30, {}),
    "two phases": (two_phases, _HOURS, 30, {}),
    "sigmoid": (sigmoid, WEEKS, 40, {}),
    "saturating counts": (saturating_counts, WEEKS, 40, {}),
    "relapse": (relapse, [0, 1, *WEEKS[1:]], 60, {}),
    "drifting": (drifting, WEEKS, 60, {}),
    "logged": (logged, WEEKS, 60, {}),
    "two waves": (two_waves, range(16), 20, {"late": 0}),
    "responders": (responders, WEEKS, 60, {}),
    "floor": (floor, WEEKS, 60, {}),
    "rare events": (rare_events, WEEKS, 60, {}),
    "overdispersed": (overdispersed, WEEKS, 60, {}),
    "items": (items, [0], 150, {"sd_trait": 1}),
}


@cache
def problem(name, seed):
    """The model at the truth, and its data; or one of `dosing_models` at nlmixr2's start, and its published data."""
    if name in dosing_models.CASES:
        model, file = dosing_models.CASES[name]
        return model, tw.read(DATA / file, repeats=True)
    truth, times, subjects, held = PROBLEMS[name]
    return truth.fix(held), tw.simulate(truth, tw.Design(ARMS, times), n=subjects, seed=seed)


def far_start(model, seed):
    """Positive values are up to 30 times off, and the others by several times their size. A third have zeros."""
    rng, values = np.random.default_rng(seed), {}
    for name in model.estimated:
        value, parameter = model.values[name], model.structure.parameters[name]
        if np.isfinite(parameter.upper):
            far = rng.uniform(parameter.lower, parameter.upper)
        elif parameter.lower == 0:
            far = value * 10 ** rng.uniform(-1.5, 1.5)
        else:
            far = value + 3 * rng.normal() * (abs(value) + 0.3)
        values[name] = far * (seed % 3 > 0 or rng.random() > 0.3)
    return model.update(values)


def plausible_start(model, seed):
    """As a user might guess: sizes right to a factor of 2, and rates and times to a factor of 10."""
    rng, values = np.random.default_rng(seed), {}
    for name in model.estimated:
        parameter = model.structure.parameters[name]
        spread = 10 if parameter.kind == "population" and (parameter.lower, parameter.upper) == (0, np.inf) else 2
        values[name] = model.values[name] * spread ** rng.uniform(-1, 1)
    return model.update(values)
