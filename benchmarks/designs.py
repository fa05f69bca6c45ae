"""Replicates of MCP-Mod and of a trial with three looks, beside DoseFinding and R's mmrm; and `trialwright power`.

Ours include simulating the trial and planning its looks; the peers are handed theirs. Times are CPU seconds.
"""

import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd

import trialwright as tw
from benchmarks.design_levels import SHAPES, course, design
from benchmarks.peers import DATA, ONE_CORE, time_peer

POWER = "--score twstrs --range 0 87 --subject site,id --time week --arm treat --control 3 --n 60 --replicates 100"


def beside_peer(case, truth, plan, analysis, n, replicates, theirs, folder):
    """Our seconds for a replicate, the peer's result, and the first of the trials that both analysed."""
    tw.power(truth, plan, analysis, n, 3, seed=1, workers=1, progress=False)
    start = time.process_time()
    study = tw.power(truth, plan, analysis, n, replicates, seed=1, workers=1, progress=False)
    ours = (time.process_time() - start) / replicates
    assert not study.table["failed"].any()
    pd.concat(study.trial(n, k).frame.assign(trial=k) for k in range(theirs)).to_csv(
        path := Path(folder) / "trials.csv"
    )
    return ours, time_peer(case, str(path), "designs.R"), study.trial(n, 0)


def show(work, ours, peer, statistic, targets):
    ratio = f"{1000 * ours:.2f} ms against {1000 * peer['seconds']:.0f} ms: {peer['seconds'] / ours:.0f}x ({targets})"
    print(f"{work}: {ratio}; the first trial's statistic is {statistic:.4f}, and the peer's {peer['statistic']:.4f}")


def command_seconds(cache):
    def used():
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    command = [sys.executable, "-m", "trialwright", "power", DATA / "dystonia.csv", *POWER.split(), "--workers", "1"]
    start = used()
    subprocess.run(command, env=os.environ | ONE_CORE | {"TRIALWRIGHT_CACHE": cache}, capture_output=True, check=True)
    return used() - start


def main():
    with tempfile.TemporaryDirectory() as folder:
        analysis, plan = tw.MCPMod("DV", shapes=SHAPES, delta=-2), design(0, 10, 25, 50, 100)
        plan = plan.update(times=[12], dropout=None, accrual=None)
        ours, peer, trial = beside_peer("mcpmod", course.update(drug=-4), plan, analysis, 250, 2000, 30, folder)
        show("MCP-Mod, 250 patients", ours, peer, analysis(trial).tests["statistic"].max(), "at least 20, aim 100")

        # Without an effect or a rule for futility, nearly every trial has all three looks.
        looks = tw.GroupSequential(tw.MMRM("DV"), [0.4, 0.7, 1])
        ours, peer, trial = beside_peer("looks", course, design(0, 100), looks, 300, 1000, 5, folder)
        final = tw.MMRM("DV")(trial)
        show("Three looks by MMRM, 300 patients", ours, peer, final.estimate / final.se, "at least 30, aim 100")

        if sys.argv[1:] != ["replicates"]:
            cold, warm, fit = command_seconds(folder), command_seconds(folder), time_peer("ipss")["seconds"]
            print(f"trialwright power, 100 trials of 60 and as many null ones, in TMB fits of {fit:.1f} s:")
            print(f"  {warm / fit:.2f} (at most 0.6, aim 0.25); with nothing compiled, {cold / fit:.2f}")


if __name__ == "__main__":
    main()
