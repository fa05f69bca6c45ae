"""Times the peers, and the product beside them. See docs/performance.md for what to install."""

import json
import os
import statistics
import subprocess
import sys
import time
from functools import cache
from pathlib import Path

DATA = Path(os.environ.get("TRIALWRIGHT_DATA", Path(__file__).parents[2] / "shared" / "data"))
ONE_CORE = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "TRIALWRIGHT_THREADS"], "1")


@cache
def time_peer(case, data=None, script="time_peers.R"):
    """Runs a case of a script in peer_programs/ on one core. Its last line is JSON, with the `seconds` among it."""
    command = ["Rscript", Path(__file__).parent / "peer_programs" / script, case, *([data] if data else [])]
    environment = os.environ | ONE_CORE | {"TRIALWRIGHT_DATA": str(DATA)}
    output = subprocess.run(command, env=environment, stdout=subprocess.PIPE, text=True, check=True).stdout
    return json.loads(output.strip().splitlines()[-1])


def in_new_process(code, *arguments, **settings):
    command = [sys.executable, "-c", code, *map(str, arguments)]
    return [float(word) for word in subprocess.check_output(command, env=os.environ | settings, text=True).split()]


def timed(work, repeats=5):
    """The median seconds of some work, after one run to warm up; and its result."""
    result, seconds = work(), []
    for _ in range(repeats):
        start = time.perf_counter()
        result = work()
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds), result
