"""Times each feature through Python and the command line, cold and warm, on small and large inputs.

Run as `python -m benchmarks.features [WORD ...]`, where the words pick rows. Each cell is a new process on one core.
A command is cold with an empty cache of kernels, and warm on its second run. In Python, cold is the first call,
imports and compiling included, and warm the second. All inputs but paquid.csv are simulated.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import models
from benchmarks.peers import DATA, ONE_CORE

TRIAL = "--score DV --range 0 35 --arm TRT --control 0"
READ = "data = tw.read(file, arm='TRT')"
FITTED = f"{READ}; fit = tw.fit(ipss, data, 'laplace')"
STANDARD = "tw.standard_fit(data, 'DV', 0, 35, control=0)"
PAQUID = "data = tw.read(file, time='age')"
RATES = "events='events', trials='trials', arm='arm', control='a'"

# By feature and file: what to prepare in Python, what to time there, and the command that does the same.
# fmt: off
CASES = [
    *((name, file, *rest) for name, *rest in [
        ("read", "", "tw.read(file, arm='TRT').summary()", "describe {} --arm TRT"),
        ("fit, own model", READ, "str(tw.fit(ipss, data))", "fit {} --model benchmarks/models.py:ipss"),
        ("fit, standard model", READ, f"str({STANDARD})", f"fit {{}} {TRIAL}"),
        ("simulate", FITTED, "tw.simulate(fit, data, seed=1)", ""),
        ("vpc", FITTED, "tw.vpc(fit, replicates=200, seed=1)", ""),
        ("residuals", FITTED, "tw.residuals(fit, seed=1)", ""),
        ("treatment effect", FITTED, "tw.treatment_effect(fit)", ""),
        ("MMRM", READ, "tw.MMRM('DV')(data)", ""),
    ] for file in ("20 patients", "20,000 patients")),
    ("fit, own model", "unequal rows", READ, "str(tw.fit(ipss, data))", "fit {} --model benchmarks/models.py:ipss"),
    ("fit, standard model", "paquid", PAQUID, "str(tw.standard_fit(data, 'MMSE', 0, 30))", "fit {} --time age --score MMSE:0:30"),  # noqa: E501
    ("fit, joint", "paquid", PAQUID, "str(tw.joint_fit(data, {'MMSE': 'mmse', 'CESD': 'cesd'}))", "fit {} --time age --score MMSE:0:30 --score CESD:0:60"),  # noqa: E501
    ("analyze", "20 patients", READ, "tw.analyze(data, 'DV', 0, 35, control=0)", f"analyze {{}} {TRIAL}"),
    ("bootstrap, 100", "20 patients", FITTED, "tw.bootstrap(fit, 100, seed=1)", ""),
    ("power, 100 trials", "20 patients", f"{READ}; from trialwright.workflows.planning import plan_trial", f"plan_trial({STANDARD}, [60], replicates=100, seed=1)", f"power {{}} {TRIAL} --n 60 --replicates 100 --seed 1"),  # noqa: E501
    *(("rates", file, "", f"tw.rates.compare(file, {RATES})", "rates {} --events events --trials trials --arm arm --control a") for file in ("20 litters", "200,000 litters")),  # noqa: E501
    ("voi", "10,000 draws", "import pandas; d = pandas.read_csv(file)", "tw.decision.evppi(d[['usual', 'new']], d[['a', 'b']], of=['a'])", "voi {} --strategies usual,new --inputs a"),  # noqa: E501
]
# fmt: on
IN_PYTHON = """
import sys, time, trialwright as tw
from benchmarks.models import ipss
file, times = sys.argv[1], []
exec(sys.argv[2])
for _ in range(2):
    start = time.perf_counter()
    exec(sys.argv[3])
    times.append(time.perf_counter() - start)
print(times)
"""


def litters(count, rng):
    trials = rng.poisson(8, count) + 1
    events = rng.binomial(trials, rng.beta(3, 5, count))
    return pd.DataFrame({"arm": np.tile(["a", "b"], count // 2), "trials": trials, "events": events})


def write_inputs(folder):
    rng = np.random.default_rng(7)
    unequal = models.ipss_trial(300, seed=7)
    # Most patients have 1 to 8 rows; three have 2,000, made of their own scores again.
    unequal = unequal[unequal.groupby("ID").cumcount() < rng.integers(1, 9, 301)[unequal["ID"]]]
    diaries = unequal[unequal["ID"] <= 3].groupby("ID").sample(2000, replace=True, random_state=7)
    diaries = diaries.assign(TIME=diaries["TIME"] + np.arange(1, len(diaries) + 1) / 1e4)
    a, b = rng.normal(1, 1, 10_000), rng.normal(0, 2, 10_000)
    frames = {
        "20 patients": models.ipss_trial(20, seed=7),
        "20,000 patients": models.ipss_trial(20_000, seed=7),
        "unequal rows": pd.concat([unequal, diaries]),
        "20 litters": litters(20, rng),
        "200,000 litters": litters(200_000, rng),
        "10,000 draws": pd.DataFrame({"usual": 0, "new": a - b, "a": a, "b": b}),
    }
    files = {name: folder / f"{number}.csv" for number, name in enumerate(frames)}
    for name, frame in frames.items():
        frame.to_csv(files[name], index=False)
    return files | {"paquid": DATA / "paquid.csv"}


def run(words, cache):
    """The seconds that a new Python process takes, and what it prints."""
    start, settings = time.perf_counter(), os.environ | ONE_CORE | {"TRIALWRIGHT_CACHE": cache}
    done = subprocess.run([sys.executable, *map(str, words)], env=settings, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{words}: {done.stderr or done.stdout}")
    return time.perf_counter() - start, done.stdout


def main():
    with tempfile.TemporaryDirectory() as folder:
        files = write_inputs(Path(folder))
        print("| Feature | Input | Python, cold | warm | Command, cold | warm |\n|---|---|---|---|---|---|")
        print(f"| `--help` | | | | | {run(['-m', 'trialwright', '--help'], '')[0]:.2g} |")
        for number, (name, file, prepare, work, command) in enumerate(CASES):
            if all(word in f"{name} {file}" for word in sys.argv[1:]):
                seconds = json.loads(run(["-c", IN_PYTHON, files[file], prepare, work], "")[1].splitlines()[-1])
                words = ["-m", "trialwright", *(word.format(files[file]) for word in command.split())]
                seconds += [run(words, f"{folder}/cache{number}")[0] for _ in range(2 if command else 0)]
                cells = [f"{value:.2g}" if value < 10 else f"{value:.0f}" for value in seconds]
                print(f"| {name} | {file} | {' | '.join([*cells, '', ''][:4])} |", flush=True)


if __name__ == "__main__":
    main()
