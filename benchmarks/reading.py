"""Reading and checking a trial's CSV file, against `pandas.read_csv` alone, which checks nothing.

Run as `python -m benchmarks.reading`, or with `--quick` to leave out ten million rows. The data are simulated.
"""

import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import trialwright as tw

VISITS = [0, 14, 30, 61, 91, 121, 152, 182]


def nonmem(rows):
    """Four columns of numbers, in order."""
    subjects = np.arange(rows) // len(VISITS) + 1
    scores = np.random.default_rng(1).integers(0, 36, rows)
    return pd.DataFrame({"ID": subjects, "TIME": np.resize(VISITS, rows), "TRT": subjects % 2, "DV": scores})


def mixed(rows):
    """Text IDs and arms, covariates, a measurement of many digits, and gaps."""
    random, frame = np.random.default_rng(2), nonmem(rows)
    return frame.assign(
        ID="CS36-" + frame["ID"].astype("str").str.zfill(7),
        TRT=frame["TRT"].map({0: "Placebo", 1: "Drug 10 mg"}),
        DV=frame["DV"].astype("Int64").mask(random.random(rows) < 0.05),
        AGE=40 + frame["ID"] % 45,
        WT=(50 + frame["ID"] % 500 / 10).round(1),
        CONC=random.lognormal(size=rows).round(6),
    )


def shuffled(rows):
    return nonmem(rows).sample(frac=1, random_state=3)


def dosed(rows):
    """Two years of three doses a day, each in a row, with a trough each month."""
    hours = np.sort(np.concatenate([np.arange(0, 730 * 24, 8), np.arange(1, 25) * 720 - 1]))
    times, subjects = np.resize(hours, rows), np.arange(rows) // len(hours) + 1
    doses = times % 8 == 0
    items = {"EVID": doses * 1, "AMT": doses * 100, "RATE": doses * 50, "CMT": 2 - doses, "DV": ~doses * 7}
    return pd.DataFrame({"ID": subjects, "TIME": times, "TRT": subjects % 2, **items})


def addl(rows):
    """The same doses as one record a subject, so the file is 90 times shorter than the table."""
    frame = dosed(rows).query("TIME == 0 or EVID == 0")
    return frame.assign(ADDL=frame["EVID"] * (3 * 730 - 1), II=frame["EVID"] * 8)


def read_and_check(path):
    data = tw.read(path, arm="TRT")
    data.require("TRT", ~np.isnan(data.scores("DV", 0, 35, whole=True)))
    if "AMT" in data.frame:
        data.dose_compartments(("depot", "central"))


def best_seconds(jobs, repeats):
    """Each job's least processor time, over all threads, taking the jobs in turn so that noise falls on both."""
    seconds = np.zeros((repeats, len(jobs)))
    for repeat, job in np.ndindex(seconds.shape):
        began = time.process_time()
        jobs[job]()
        seconds[repeat, job] = time.process_time() - began
    return seconds.min(axis=0)


def main():
    cases = [(nonmem, 3_000), (nonmem, 10**6), (mixed, 10**6), (shuffled, 10**6)]
    cases += [(make, rows) for make in (dosed, addl) for rows in (10**5, 10**6)]
    cases += [] if "--quick" in sys.argv else [(nonmem, 10**7)]
    print(f"{'file':10}{'rows':>12}{'pandas, s':>12}{'tw.read, s':>12}{'ratio':>8}{'ns a row':>10}")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "trial.csv"
        for make, rows in cases:
            make(rows).to_csv(path, index=False)
            jobs = [partial(pd.read_csv, path), partial(read_and_check, path)]
            peer, ours = best_seconds(jobs, repeats=5 if rows < 10**7 else 2)
            print(f"{make.__name__:10}{rows:12,}{peer:12.3f}{ours:12.3f}{ours / peer:8.2f}{ours / rows * 1e9:10.0f}")


if __name__ == "__main__":
    main()
