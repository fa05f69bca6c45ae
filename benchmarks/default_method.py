"""What users wait for, by the default method, in TMB's Laplace fits of `ipss`: python -m benchmarks.default_method

All on one core, with the models compiled. `python -m benchmarks.diaries pain` has the pain diary beside its own peer.
"""

import os

from benchmarks.peers import DATA, ONE_CORE, time_peer, timed

os.environ.update(ONE_CORE)

import numpy as np

import trialwright as tw
from benchmarks import models
from benchmarks.trial_scenarios import SCENARIOS
from benchmarks.type_1_error import DESIGN, NULL, TRUTH

REPLICATES = 20


def replicates(errors):
    test = tw.LikelihoodRatio(models.ipss, NULL, errors=errors)
    return timed(lambda: tw.power(TRUTH, DESIGN, [test], 403, REPLICATES, seed=1, workers=1, progress=False), 1)[0]


def main():
    peer = time_peer("ipss")["seconds"]
    print(f"One TMB fit: {peer:.2f} s\n{'':<48}{'seconds':>9}{'times sooner':>14}{'at least':>10}{'aim':>6}")
    ipss = tw.read(DATA / "ipss_simulated.csv")
    for name, seconds, fits, least, aim in (
        ("ipss", timed(lambda: tw.fit(models.ipss, ipss), 9)[0], 1, 60, 120),
        ("a power replicate, against two fits", replicates("hessian") / REPLICATES, 2, 130, 300),
        ("the same without standard errors", replicates(None) / REPLICATES, 2, 130, 300),
    ):
        print(f"{name:<48}{seconds:>9.3f}{fits * peer / seconds:>14.0f}{least:>10}{aim:>6}")

    print(f"\n{'the standard fit, of simulated trials':<48}{'seconds':>9}{'TMB fits':>14}{'at most':>10}{'aim':>6}")
    floor = tw.read(SCENARIOS["floor"].trial(np.random.default_rng(1), 300), time="time", arm="arm")
    deeper = floor.with_columns(y=np.maximum(floor.observed("y") - 5, 0))
    large = tw.read(models.ipss_trial(20_000, seed=7), arm="TRT")
    for name, work, repeats, most, aim in (
        ("300 patients, with scores piled on a floor", lambda: tw.standard_fit(floor, "y", 0, 52), 3, 0.5, 0.2),
        ("the same, with two in three on the floor", lambda: tw.standard_fit(deeper, "y", 0, 52), 1, 0.5, 0.2),
        ("20,000 patients", lambda: tw.standard_fit(large, "DV", 0, 35), 1, 1, 0.3),
    ):
        seconds = timed(work, repeats)[0]
        print(f"{name:<48}{seconds:>9.3f}{seconds / peer:>14.2f}{most:>10}{aim:>6}")


if __name__ == "__main__":
    main()
