"""Importance sampling against itself with 100 times the draws: python -m benchmarks.sampling [CASE ...] [--seeds N]

Each case is fitted with several seeds, by default settings. It reports how often the true maximum of the
log-likelihood lies within two stated errors, and how far the standard errors are from the true ones.

`tumour` is DDMORE model 217, and needs its Simulated_SLD.csv in the data folder. `absorption` and `emax` are simulated
here. `pain` takes up to an hour, or 20 minutes with --seeds 24 --times 16.
"""

import argparse
import math
import os
import time
from dataclasses import replace
from unittest import mock

from benchmarks.peers import DATA, ONE_CORE

os.environ.update(ONE_CORE)

import numpy as np
import pandas as pd

import trialwright as tw
from benchmarks import models
from benchmarks.diaries import PAIN
from trialwright.estimation.fitting import fit_of
from trialwright.estimation.search import importance


@tw.model
def tumour(m, time, CARBOPLATIN, GEMCITABINE):
    """Growth and kill can cancel, which makes a long, thin ridge. The columns are cumulative exposures."""
    growth = m.individual("kg", 0.3, sd=0.3, lower=0) / 1000 * time
    kill = (
        m.parameter("kd0", 0.03, lower=0) / 1000 * CARBOPLATIN + m.parameter("kd1", 0.01, lower=0) / 100 * GEMCITABINE
    )
    size = 1000 * m.individual("base", 0.065, sd=0.3, lower=0) * np.exp(growth - kill * np.exp(m.random("kd", sd=0.3)))
    return {"DV": tw.CensoredNormal(size, m.parameter("noise", 20, lower=0), low=5)}


def tumour_trial():
    rows = pd.read_csv(DATA / "Simulated_SLD.csv", na_values=".")
    subjects = rows.groupby("ID")
    for name, column in (("CARBOPLATIN", "AUC0"), ("GEMCITABINE", "AUC1")):
        rows[name] = (subjects[column].shift() * subjects["TIME"].diff()).fillna(0).groupby(rows["ID"]).cumsum()
    rows["DV"] = rows["DV"].where(rows["BQL"] == 0, 5).clip(lower=5)
    return tw.read(rows.loc[rows["EVID"] == 0, ["ID", "TIME", "CARBOPLATIN", "GEMCITABINE", "DV"]])


@tw.model
def absorption(m, time):
    """A concentration after one oral dose. The two rates can change places, which makes a second mode."""
    ka, ke = m.individual("ka", 0.8, sd=0.7, lower=0), m.individual("ke", 0.2, sd=0.4, lower=0)
    level = (
        100 / m.individual("volume", 10, sd=0.5, lower=0) * ka / (ka - ke) * (np.exp(-ke * time) - np.exp(-ka * time))
    )
    return {"DV": tw.Normal(np.log(level), m.individual("noise", 0.12, sd=0.3, lower=0))}


@tw.model
def emax(m, time):
    """A count that falls along a saturating curve, whose height and half-way time trade off."""
    fall = tw.curves.emax(time, m.individual("emax", 1.5, sd=0.6, lower=0), m.individual("t50", 6, sd=1, lower=0))
    mean = np.exp(m.individual("base", 3.5, sd=0.6) + m.individual("drift", 0.0, sd=0.02) * time - fall)
    return {"DV": tw.Poisson(mean)}


def simulated(model, times, subjects):
    return tw.simulate(model, tw.Design({"all": tw.Arm()}, times), n=subjects, seed=1)


CASES = {
    "ipss": lambda: (models.ipss, tw.read(DATA / "ipss_simulated.csv")),
    "tumour": lambda: (tumour, tumour_trial()),
    "absorption": lambda: (absorption, simulated(absorption, [0.5, 1, 2, 4, 8, 12], 150)),
    "emax": lambda: (emax, simulated(emax, [0, 1, 2, 4, 8, 12, 16, 24], 200)),
    "pain": lambda: (PAIN, tw.read(DATA / "pain_simulated.csv", time="DAY")),
}


def seeded_fit(model, data, seed, tolerance=None):
    """With its standard errors, and the processor's seconds without them."""
    with mock.patch.object(importance, "SEED", seed):
        start = time.process_time()
        fit = tw.fit(model, data, "importance", tolerance=tolerance)
        seconds = time.process_time() - start
        return fit, pd.Series(fit.standard_errors) if tolerance is None else None, seconds


@np.errstate(all="ignore")
def reference(usual, times):
    """From a closer fit, a step of Newton's method on `times` the usual fit's draws; and the Hessian on those."""
    close = seeded_fit(usual.model, usual.data, 0, usual.integration_error / 3)[0]
    solution, optimum = close.solution, close.solution.optimum
    levels = np.round(np.log2(times * usual.solution.optimum.objective.rule.draws)).astype(int)
    nodes = importance.redrawn(solution.optimum.objective, levels, 1000, 2)
    point, free, step = nodes(optimum.point.x), optimum.determined(), np.zeros(len(optimum.point.x))
    names = np.array(solution.problem.coordinates.names)[free]
    values, slopes = solution.problem.coordinates.natural(point.x)
    back = np.linalg.inv(slopes[np.ix_(free, [list(values).index(name) for name in names])])
    step[free] = -back.T @ close.covariance().loc[names, names].to_numpy() @ back @ point.gradient[free]
    point = nodes(point.x + step)
    error = float(np.linalg.norm(importance.deviations(point)))
    best = replace(solution, optimum=replace(optimum, objective=nodes, point=point, error=error), correction=0.0)
    return fit_of(best, usual.data)


def study(name, seeds, times):
    model, data = CASES[name]()
    fits, errors, seconds = zip(*(seeded_fit(model, data, seed) for seed in range(1, seeds + 1)), strict=True)
    truth = reference(fits[0], times)
    gaps = np.array([fit.loglik - truth.loglik for fit in fits])
    stated = np.array([fit.integration_error for fit in fits])
    true_errors = pd.Series(truth.standard_errors).dropna()
    off = (pd.DataFrame(errors)[true_errors.index] / true_errors - 1).abs().fillna(math.inf)
    moved = (pd.DataFrame([dict(fit.values) for fit in fits]) - pd.Series(dict(truth.values))) / true_errors
    within, spread = off < 0.15, (moved**2).mean() ** 0.5
    print(
        f"{name}: {sum(fit.converged for fit in fits)} of {seeds} converged, in {np.median(seconds):.2f} s\n"
        f"  true log-likelihood {truth.loglik:.2f} (error {truth.integration_error:.3f})\n"
        f"  ours is off by {gaps.mean():+.2f} (sd {gaps.std():.2f}), with a stated error of {stated.mean():.2f}\n"
        f"  within two stated errors: {(abs(gaps) < 2 * stated).mean():.0%}\n"
        f"  standard errors within 15%: {within.mean(axis=None):.1%}; all of a fit's: {within.all(axis=1).mean():.0%}\n"
        f"  the worst: {off.max().nlargest(3).round(2).to_dict()}\n"
        f"  estimates' root mean square error, in standard errors: {spread.nlargest(3).round(2).to_dict()}",
        flush=True,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES), help=", ".join(CASES))
    parser.add_argument("--seeds", type=int, default=40)
    parser.add_argument("--times", type=int, default=100, help="the reference's draws, over the usual")
    arguments = parser.parse_args()
    for case in arguments.cases:
        study(case, arguments.seeds, arguments.times)
