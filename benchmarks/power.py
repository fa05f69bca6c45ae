"""A replicate of a power study (simulate, then two fits) against two TMB fits; two cores against one; and memory."""

import pickle
import time
import tracemalloc

import trialwright as tw
from benchmarks.models import ipss
from benchmarks.peers import time_peer
from benchmarks.type_1_error import DESIGN, NULL, TRUTH


def seconds_each(analysis, replicates, workers=1, n=403):
    start = time.perf_counter()
    study = tw.power(TRUTH, DESIGN, [analysis], n, replicates, seed=1, workers=workers, progress=False)
    assert not study.table["failed"].any()
    return (time.perf_counter() - start) / replicates


def peak_bytes(analysis, replicates):
    tracemalloc.start()
    study = tw.power(TRUTH, DESIGN, [analysis], 40, replicates, seed=1, workers=1, progress=False)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak, len(pickle.dumps(study.numbers))


def main():
    peer = 2 * time_peer("ipss")["seconds"]
    print(f"Two TMB fits: {peer:.2f} s")
    for method, replicates in (("laplace", 300), ("auto", 60)):
        for errors, words in (("hessian", "with"), (None, "without")):
            analysis = tw.LikelihoodRatio(ipss, NULL, method=method, errors=errors)
            seconds_each(analysis, 2)
            each = seconds_each(analysis, replicates)
            print(f"{method:8}{words:>8} standard errors: {1000 * each:5.1f} ms a replicate, {peer / each:4.0f}x")

    analysis = tw.LikelihoodRatio(ipss, NULL)
    one, two = (seconds_each(analysis, 500, workers) for workers in (1, 2))
    print(f"500 replicates: {500 * one:.1f} s on one core; on two, their start included, {one / two:.2f}x as fast")

    analysis = tw.LikelihoodRatio(ipss, NULL, method="laplace")
    (few, _), (many, kept) = (peak_bytes(analysis, replicates) for replicates in (200, 1200))
    print(f"Memory for a replicate: {(many - few) / 1000:.0f} bytes at the peak, {kept / 1200:.0f} in the result")


if __name__ == "__main__":
    main()
