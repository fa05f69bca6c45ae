"""MMRM and imputation beside R's mmrm, in CPU time on one core: python -m benchmarks.mmrm"""

import statistics
import time
from dataclasses import replace

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import trialwright as tw
from benchmarks.peers import DATA, time_peer

JUMP = {"strategy": "jump-to-reference"}


def cpu_seconds(analysis, data, repeats=25, fresh=False):
    """The median. R is given its factors already coded; on `fresh` data our time includes coding and checking them."""
    seconds = []
    for _ in range(repeats):
        given, start = replace(data) if fresh else data, time.process_time()
        result = analysis(given)
        seconds.append(time.process_time() - start)
    return statistics.median(seconds), result


def simulated(n):
    """A baseline and four visits; a quarter of the patients leave."""
    rng, ids = np.random.default_rng(n), np.arange(n).repeat(5)
    y = rng.normal(0, 2, (n, 1)) + rng.normal(size=(n, 5)).cumsum(axis=1)
    y[np.arange(5) > rng.geometric(0.09, (n, 1))] = np.nan
    return tw.read(pd.DataFrame({"ID": ids, "week": np.tile(range(5), n), "arm": ids % 2, "y": y.ravel()}), arm="arm")


def main():
    print("MMRM                        ours, ms    R, ms    ratio  at least   aim   fresh   estimate (SE), and R's")
    fev = tw.MMRM("FEV1", control="PBO", formula="RACE + SEX + ARMCD * AVISIT", df="kenward-roger")
    bcva = tw.MMRM("BCVA_CHG", control="CTL", formula="(BCVA_BL + RACE + ARMCD) * AVISIT")
    for name, analysis, least, aim in (("fev", fev, 20, 50), ("bcva", bcva, 200, 500)):
        peer = time_peer(name, script="mmrm.R")
        seconds, ours = cpu_seconds(analysis, data := tw.read(DATA / f"{name}.csv"))
        fresh = peer["seconds"] / cpu_seconds(analysis, data, fresh=True)[0]
        times = f"{1000 * seconds:8.2f} {1000 * peer['seconds']:8.0f} {peer['seconds'] / seconds:7.0f}x"
        found = f"{ours.estimate:.4f} ({ours.se:.4f}), {peer['estimate']:.4f} ({peer['se']:.4f})"
        print(f"{f'{name}, {analysis.df}':27} {times} {least:8}x {aim:4}x {fresh:6.0f}x   {found}")

    fit = time_peer("antidepressant", script="mmrm.R")["seconds"]
    print(f"\nJump to reference           ours, ms   in R's fits of {1000 * fit:.0f} ms")
    data = tw.read(DATA / "antidepressant.csv", subject="PATIENT", time="VISIT", arm="THERAPY")
    for name, imputations, target in (("jackknife, 173 fits", None, "3, aim 1"), ("1,000 imputations", 1000, "10")):
        seconds = cpu_seconds(tw.Imputation("CHANGE", covariates="BASVAL", imputations=imputations, **JUMP), data)[0]
        print(f"{name:27} {1000 * seconds:8.2f} {seconds / fit:8.2f}   at most {target}")
    small, large = (cpu_seconds(tw.Imputation("y", **JUMP), simulated(n), 5)[0] for n in (1000, 10_000))
    print(
        f"\nThe jackknife of 10,000 patients takes {large:.2f} s, {large / small:.1f} times that of 1,000 (at most 20)"
    )


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
