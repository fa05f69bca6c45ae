"""Times each feature through Python and the command line, cold and warm, on small and large inputs.

Run as `python -m benchmarks.features [--quick] [NAME ...]`. Times are CPU seconds on one core. In Python, cold is the
first call in a new process, imports and compiling included, and warm the second. A command is cold with an empty cache
of kernels, and warm on its second run.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.feature_cases import FEATURES
from benchmarks.peers import ONE_CORE

IN_PYTHON = """
import json, sys, time, trialwright as tw
from benchmarks.models import ipss
for file, prepare, work, calls in json.loads(sys.argv[1]):
    names, times = {"tw": tw, "ipss": ipss, "file": file}, []
    exec(prepare, names)
    for _ in range(calls):
        start = time.process_time()
        exec(work, names)
        times.append(time.process_time() - start)
    print("seconds", times, flush=True)
"""


def run(words, cache):
    """The CPU seconds that a new Python process takes, and what it prints."""
    start, settings = _spent(), os.environ | ONE_CORE | {"TRIALWRIGHT_CACHE": str(cache)}
    done = subprocess.run([sys.executable, *map(str, words)], env=settings, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{words}: {done.stderr or done.stdout}")
    return _spent() - start, done.stdout


def _spent():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def written(given, folder):
    """The input's path. It is made when first asked for."""
    if not (file := folder / f"{'_'.join(given.name.replace(',', '').split())}.csv").exists():
        given.make().to_csv(file, index=False)
        for ending, text in given.beside:
            Path(f"{file}{ending}").write_text(text.format(file.name))
    return file


def in_python(cases, folder, calls):
    """The seconds of each call, for each case; all in one new process."""
    jobs = [(str(written(given, folder)), feature.prepare, feature.work, calls) for feature, given in cases]
    lines = run(["-c", IN_PYTHON, json.dumps(jobs)], "")[1].splitlines()
    return [json.loads(line.removeprefix("seconds")) for line in lines if line.startswith("seconds [")]


def by_command(feature, file, cache, calls):
    """The seconds of each run of the feature's command, if it has one."""
    words = ["-m", "trialwright", *(word.format(file) for word in feature.command.split())]
    return [run(words, cache)[0] for _ in range(calls if feature.command else 0)]


def cells(seconds):
    """Cold and warm."""
    return [*(f"{value:.2g}" if value < 10 else f"{value:.0f}" for value in seconds), "", ""][:2]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="only the rows whose feature or input has one of these in its name")
    size = parser.add_mutually_exclusive_group()
    size.add_argument("--quick", action="store_true", help="small inputs, with Python in one process and commands cold")
    size.add_argument("--large", action="store_true", help="large inputs, cold")
    arguments = parser.parse_args()
    cases = [
        (feature, given)
        for feature in FEATURES
        for given in feature.inputs
        if any(name.lower() in f"{feature.name} {given.name}".lower() for name in arguments.names or [""])
        and not (arguments.quick if given.large else arguments.large)
    ]
    if not cases:
        parser.error(f"No row has that name. There are: {'; '.join(dict.fromkeys(own.name for own in FEATURES))}")
    with tempfile.TemporaryDirectory() as name:
        folder, calls = Path(name), 1 if arguments.large else 2
        print("| Feature | Input | Python, cold | warm | Command, cold | warm |\n|---|---|---|---|---|---|", flush=True)
        together = in_python(cases, folder, calls) if arguments.quick else None  # the first row comes after a minute
        for number, (feature, given) in enumerate(cases):
            python = feature.work and (
                together[number] if together else in_python([(feature, given)], folder, calls)[0]
            )
            command = by_command(feature, written(given, folder), folder / f"cache{number}", 1 if together else calls)
            print(f"| {' | '.join([feature.name, given.name, *cells(python), *cells(command)])} |", flush=True)


if __name__ == "__main__":
    main()
