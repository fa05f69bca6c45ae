"""Times `tw.fit` beside TMB, clmm and glmmTMB on one core, and how it scales.

Run as `python -m benchmarks.fitting`. TMB's compile takes minutes, so it is timed only with `--compile`.
"""

import argparse
import os

import trialwright as tw
from benchmarks import models
from benchmarks.peers import DATA, ONE_CORE, in_new_process, time_peer, timed
from trialwright.kernels.machine import vector_width
from trialwright.kernels.threads import one_thread

# Each runs in a process of its own: one with nothing compiled, the other to learn its peak memory.
COMPILE = """
import time, trialwright as tw, trialwright.estimation.fitting, trialwright.families.bounded_integer
from benchmarks import models
frame = tw.read(models.ipss_trial(403, seed=1))
times = []
for _ in range(2):
    start = time.perf_counter()
    tw.fit(models.ipss, frame)
    times.append(time.perf_counter() - start)
start = time.perf_counter()
import importlib; importlib.reload(models)
print(times[0] - times[1] + time.perf_counter() - start)
"""
SCALE = """
import resource, sys, time, trialwright as tw
from benchmarks import models
tw.fit(models.ipss, models.ipss_trial(40, seed=1))
data = tw.read(models.ipss_trial(int(sys.argv[1]), seed=2))
start = time.perf_counter()
assert tw.fit(models.ipss, data, sys.argv[2]).converged
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024)
"""


def against_peers():
    ipss = tw.read(DATA / "ipss_simulated.csv")
    cases = [
        ("ipss", "laplace", models.ipss, ipss),
        ("ipss", "auto", models.ipss, ipss),
        ("ordinal", "laplace", models.schizophrenia(True), tw.read(DATA / "schizophrenia.csv", time="Week")),
        ("counts", "laplace", models.epilepsy(True), tw.read(DATA / "epilepsy.csv", subject="subject", time="period")),
    ]
    print(f"{'case':<18}{'ours, ms':>10}{'peer, ms':>10}{'ratio':>8}{'our loglik':>13}{'peer loglik':>13}  peer")
    for case, method, model, data in cases:
        peer = time_peer(case)
        with one_thread():
            seconds, fit = timed(lambda: tw.fit(model, data, method), repeats=15)  # noqa: B023
        print(
            f"{f'{case}, {method}':<18}{1e3 * seconds:>10.1f}{1e3 * peer['seconds']:>10.0f}"
            f"{peer['seconds'] / seconds:>8.0f}{fit.loglik:>13.3f}{peer['loglik']:>13.3f}  {peer['peer']}"
        )


def scaling():
    print(f"\n{'patients':>9}{'method':>9}{'one core, s':>13}{'all cores, s':>14}{'peak, MB':>10}")
    for patients in (20, 403, 4030, 40300):
        for method in ("laplace", "auto"):
            alone, memory = in_new_process(SCALE, patients, method, **ONE_CORE)
            shared, _ = in_new_process(SCALE, patients, method, TRIALWRIGHT_THREADS=str(os.cpu_count()))
            print(f"{patients:>9}{method:>9}{alone:>13.3f}{shared:>14.3f}{memory:>10.0f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--compile", action="store_true", help="also time TMB's compile")
    parser.add_argument("--scaling", action="store_true", help="time 20 to 40,300 patients, and not the peers")
    arguments = parser.parse_args()
    if arguments.scaling:
        scaling()
        return
    print(f"{vector_width()} lanes")
    against_peers()
    (seconds,) = in_new_process(COMPILE, TRIALWRIGHT_CACHE="", **ONE_CORE)
    ratio = f", {time_peer('compile')['seconds'] / seconds:.0f} times sooner than TMB" if arguments.compile else ""
    print(f"\nipss: trace and compile all three kernels, {seconds:.2f} s{ratio}")


if __name__ == "__main__":
    main()
