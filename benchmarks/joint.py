"""Times joint and item response models on one core, beside the single-scale fit, mirt and TMB.

Run as `python -m benchmarks.joint`. With `--recovery 1000` it fits that many simulated three-scale trials instead,
and reports how often the intervals of the 19 cutpoints and of the crosswalks cover the truth.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd

import trialwright as tw
from benchmarks.peers import DATA, ONE_CORE, time_peer, timed

VISITS = [0, 14, 30, 61, 91, 121, 152, 182]
ARMS = {"placebo": tw.Arm(1, TRT=0), "active": tw.Arm(3, TRT=1)}
BPH = tw.Design(ARMS, {"IPSS": VISITS, "QOL": VISITS, "BII": [0, 91, 182]})
# Illustrative values.
COURSE = {"base": 0.12, "pmax": -0.3, "half_life": 14, "drug": -0.12, "noise": 0.2}
SPREADS = {"sd_base": 0.3, "sd_pmax": 0.35, "sd_half_life": 0.6, "sd_drift": 0.27, "sd_noise": 0.45}
CUTPOINTS = {
    "qol": [-1.25, -0.77, -0.38, 0.14, 0.53, 0.97],
    "bii": [-1.3, -1.0, -0.77, -0.5, -0.28, -0.07, 0.14, 0.35, 0.55, 0.75, 0.95, 1.15, 1.35],
}


def ipss_scale(m, time, TRT):
    base = m.individual("base", 0.0, sd=0.3)
    pmax = m.individual("pmax", -0.2, sd=0.3)
    half_life = m.individual("half_life", 20, sd=0.3, lower=0)
    drift = m.random("drift", sd=0.3)
    noise = m.individual("noise", 0.3, sd=0.3, lower=0)
    placebo = tw.curves.exponential(time, pmax, half_life) + tw.curves.drift(time, drift, 182)
    latent = base + placebo + tw.curves.offset_effect(time, m.parameter("drug", 0.0) * TRT)
    return {"IPSS": tw.BoundedInteger(latent, noise, low=0, high=35)}


@tw.model
def three_scales(m, time, TRT):
    ipss = ipss_scale(m, time, TRT)["IPSS"]
    return {
        "IPSS": ipss,
        "QOL": tw.BoundedInteger(ipss.latent, ipss.noise, 0, 6, m.cutpoints("qol", 6)),
        "BII": tw.BoundedInteger(ipss.latent, m.parameter("noise_bii", 0.3, lower=0), 0, 13, m.cutpoints("bii", 13)),
    }


TRUE_CUTPOINTS = {f"{name}_{k + 1}": cut for name, cuts in CUTPOINTS.items() for k, cut in enumerate(cuts)}
TRUTH = three_scales.update(COURSE | SPREADS | TRUE_CUTPOINTS, noise_bii=0.35)


def item_model(items):
    @tw.model
    def thirty_items(m, time, TRT):
        slope = m.individual("slope", 0.0, sd=0.5) + m.parameter("drug", 0.0) * TRT
        return tw.questionnaire(m, m.random("trait", 1) + slope * time, items)

    return thirty_items.fix(sd_trait=1)


def thirty_items(method):
    """Seconds to trace, compile and fit in this process, and to fit again; on 500 patients and 6 visits."""
    random, names = np.random.default_rng(1), [f"Q{k + 1}" for k in range(30)]
    difficulties = random.normal(0, 0.6, (30, 1)) + np.linspace(-1.5, 1.5, 4)
    items = pd.DataFrame(difficulties, names, ["b1", "b2", "b3", "b4"])
    items = items.assign(low=0, high=4, a=random.uniform(0.7, 2.2, 30), hold=True)
    data = tw.simulate(item_model(items).update(slope=-0.5, drug=-0.3), tw.Design(ARMS, np.linspace(0, 1, 6)), 500, 1)
    start = time.perf_counter()
    model = item_model(dict.fromkeys(names, (0, 4)))
    assert tw.fit(model, data, method).converged
    return time.perf_counter() - start, timed(lambda: tw.fit(model, data, method), 3)[0]


def elsewhere(*command, **settings):
    """The line of JSON that a command prints last."""
    environment = os.environ | ONE_CORE | settings
    output = subprocess.run(command, env=environment, stdout=subprocess.PIPE, text=True, check=True).stdout
    return json.loads(output.strip().splitlines()[-1])


def timings():
    data, single = tw.simulate(TRUTH, BPH, 403, seed=1), tw.model(ipss_scale)
    one, three = (timed(lambda model=model: tw.fit(model, data, "laplace"), 15)[0] for model in (single, three_scales))
    yield "three scales, Laplace", three, "IPSS alone", one

    items = dict.fromkeys(["Comfort", "Work", "Future", "Benefit"], (1, 4))
    science = tw.model(lambda m: tw.questionnaire(m, m.random("trait", 1), items)).fix(sd_trait=1)
    answers = tw.read(DATA / "science_items.csv")
    seconds, fit = timed(lambda: tw.fit(science, answers), 15)
    mirt = elsewhere("Rscript", Path(__file__).parent / "peer_programs" / "items.R", DATA / "science_items.csv")
    assert abs(fit.loglik - mirt["loglik"]) < 0.01
    yield "science_items, exact", seconds, "mirt", mirt["seconds"]

    for method in ("laplace", "auto"):
        cold, warm = elsewhere(sys.executable, "-m", "benchmarks.joint", "--items", method, TRIALWRIGHT_CACHE="")
        yield f"30 items, {method}, with compile", cold, "TMB's ipss", time_peer("ipss")["seconds"]
        yield f"30 items, {method}, again", warm, "TMB's ipss", time_peer("ipss")["seconds"]


def recovery(trials, method):
    population, truth = tw.simulate(TRUTH, BPH, 403, seed=0), pd.Series(TRUE_CUTPOINTS)
    true_walks = {name: tw.crosswalk(TRUTH, "IPSS", name, data=population).table for name in ("QOL", "BII")}
    covered, errors, walks = [], [], []
    for seed in range(trials):
        fit = tw.fit(three_scales, tw.simulate(TRUTH, BPH, 403, seed=seed + 1), method)
        estimates = fit.estimates.loc[truth.index]
        covered.append(truth.between(estimates["lower"], estimates["upper"]))  # no interval counts as a miss
        errors.append(estimates["estimate"] - truth)
        for name, true in true_walks.items() if fit.converged and seed < 100 else ():
            found, inner = tw.crosswalk(fit, "IPSS", name).table, true["estimate"] % true[name].max() > 0
            inside = true["estimate"].between(found["lower"], found["upper"])[inner]
            walks.append(
                (name, (found[name] == true[name]).mean(), (found[name] - true[name]).abs().max(), inside.mean())
            )
    coverage = pd.DataFrame(covered).mean()
    print(f"{trials} trials by {method}: coverage {coverage.mean():.1%}, {coverage.min():.1%} to {coverage.max():.1%}")
    print(f"largest median error of a cutpoint: {pd.DataFrame(errors).median().abs().max():.4f}")
    walks = pd.DataFrame(walks, columns=["scale", "same score", "furthest", "coverage"]).groupby("scale")
    print(
        "Crosswalks of the first 100",
        walks.agg({"same score": "mean", "furthest": "max", "coverage": "mean"}),
        sep="\n",
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--recovery", type=int, metavar="TRIALS")
    parser.add_argument("--method", default="auto", help="for --recovery")
    parser.add_argument("--items", metavar="METHOD", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    os.environ.update(ONE_CORE)
    if arguments.items:
        print(json.dumps(thirty_items(arguments.items)))
    elif arguments.recovery:
        recovery(arguments.recovery, arguments.method)
    else:
        print(f"{'case':34}{'seconds':>9}  {'beside':12}{'seconds':>9}{'ours / theirs':>15}")
        for case, ours, peer, theirs in timings():
            print(f"{case:34}{ours:9.4f}  {peer:12}{theirs:9.4f}{ours / theirs:15.3f}")


if __name__ == "__main__":
    main()
