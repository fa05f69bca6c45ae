"""Times models of doses and differential equations beside nlmixr2 and rxode2 on one core, and how they scale.

    python -m benchmarks.dosing [--target-mediated r2complb_foce.ctl]    # the peer takes some minutes
    python -m benchmarks.dosing --scaling

The target-mediated run is supplement 5 of Bauer (2019), part II, as the repository nlmixr2/nonmem2rx has it.
"""

import argparse
import resource
import sys
import time

import numpy as np

import trialwright as tw
from benchmarks.dosing_models import CASES, turnover, warfarin
from benchmarks.peers import DATA, ONE_CORE, in_new_process, time_peer, timed
from trialwright.kernels.threads import one_thread

FIRST_FIT = """
import sys, time, trialwright as tw, trialwright.estimation.fitting
from benchmarks.dosing_models import CASES
from benchmarks.peers import DATA
model, file = CASES[sys.argv[1]]
data = tw.read(DATA / file, repeats=True)
for _ in range(2):
    start = time.perf_counter()
    tw.fit(model, data)
    print(time.perf_counter() - start)
"""
WARFARIN = {"ka": 0.517, "cl": 0.1366, "v": 7.624, "ec50": 1.132, "kout": 0.0509, "e0": 96.53, "prop": 0.15, "add": 0.5}


def row(work, ours, theirs, result=""):
    print(f"{work:<34}{1e3 * ours:>10.1f}{theirs:>10.2f}{theirs / ours:>9.1f}  {result}", flush=True)


def against_peers():
    print(f"{'work':<34}{'ours, ms':>10}{'peer, s':>10}{'ratio':>9}")
    for case, (model, file) in CASES.items():
        peer, data = time_peer(case, script="time_nlmixr2.R"), tw.read(DATA / file, repeats=True)
        for method in ("focei", "auto"):
            seconds, fit = timed(lambda: tw.fit(model, data, method))  # noqa: B023
            row(f"{case}, {method}", seconds, peer["seconds"], f"OFV {fit.ofv:.2f}; peer's FOCEI {peer['ofv']:.2f}")
        first, second = in_new_process(FIRST_FIT, case, TRIALWRIGHT_CACHE="", **ONE_CORE)
        row(f"{case}, compiling", first - second, peer["first_call"])

    @tw.model
    def response(m):
        return {"pca": warfarin(m)["pca"]}

    peer = time_peer("simulate", script="time_nlmixr2.R")
    design = tw.Design(times=range(0, 673, 24), doses=[tw.Dose(range(0, 672, 24), 5)])
    seconds, trial = timed(lambda: tw.simulate(response, design, 10_000, seed=1))
    row("simulate", seconds, peer["seconds"], f"mean {trial.frame['pca'].mean():.1f}; peer's {peer['mean']:.1f}")


def target_mediated(stream):
    run = tw.from_nonmem(stream)
    seconds, fit = timed(lambda: tw.fit(run.model, run.data, "focei"), repeats=2)
    fits = seconds / time_peer("ipss")["seconds"]
    print(f"target-mediated: {seconds:.2f} s, or {fits:.2f} TMB fits; OFV {fit.ofv:.3f}, NONMEM's {run.ofv:.3f}")


def scaling():
    """All of these trials are simulated."""
    model = turnover.update(WARFARIN)
    print(f"{'days of three doses':<22}{'simulate, s':>12}{'likelihood, s':>15}")
    for days in (73, 730):
        visits = np.linspace(0, 24 * days, 13) + 3
        design = tw.Design(times=visits, doses=[tw.Dose(np.arange(3 * days) * 8, 2)])
        drawing, trial = timed(lambda: tw.simulate(model, design, 32, seed=1), repeats=2)  # noqa: B023
        print(f"{days:<22}{drawing:>12.3f}{timed(lambda: tw.evaluate(model, trial, 'focei'), repeats=2)[0]:>15.3f}")  # noqa: B023

    print(f"\n{'subjects':<10}{'method':<12}{'fit, s':>12}{'peak so far, MB':>17}")
    times = {"cp": [0.5, 1, 2, 6, 24, 48, 96, 120], "pca": [0, 24, 36, 48, 72, 96, 144]}
    for subjects in (1_000, 10_000):
        trial = tw.simulate(model, tw.Design(times=times, doses=[tw.Dose(0, 100)]), subjects, seed=1)
        for method in ("focei", "auto"):
            start, fit = time.perf_counter(), tw.fit(turnover, trial, method)
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
            print(
                f"{subjects:<10}{method:<12}{time.perf_counter() - start:>12.1f}{peak:>17.0f}  {fit.status}", flush=True
            )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--target-mediated", metavar="STREAM")
    parser.add_argument("--scaling", action="store_true", help="time many doses and many subjects, and not the peer")
    arguments = parser.parse_args()
    with one_thread():
        if arguments.target_mediated:
            target_mediated(arguments.target_mediated)
        scaling() if arguments.scaling else against_peers()


if __name__ == "__main__":
    main()
