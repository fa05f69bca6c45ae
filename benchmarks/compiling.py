"""How long large models take to compile, on simulated data.

Run as `TRIALWRIGHT_CACHE= python -m benchmarks.compiling`.
"""

import time

import numpy as np
import pandas as pd

import trialwright as tw
from benchmarks.peers import timed
from trialwright.kernels.threads import one_thread

RNG = np.random.default_rng(0)


def many_effects(count):
    @tw.model
    def counts(m, time):
        terms = [m.individual(f"b{k}", 0.0, sd=0.1) * np.cos(k * time) for k in range(count)]
        return {"DV": tw.Poisson(np.exp(sum(terms)))}

    frame = pd.DataFrame({"ID": np.arange(64).repeat(40), "TIME": np.tile(np.arange(40), 64)})
    return counts, frame.assign(DV=RNG.poisson(1, len(frame)))


def many_items(count):
    @tw.model
    def items(m):
        trait = m.random("trait", sd=1) + m.parameter("slope", 0.1) * tw.pk(m, m.individual("cl", 1, lower=0), 10)
        cuts = {f"q{k}": m.cutpoints(f"cut{k}", 2, [-1, 1]) for k in range(count)}
        return {name: tw.Ordinal(m.parameter(f"a_{name}", 1) * trait, own) for name, own in cuts.items()}

    frame = pd.DataFrame({"ID": np.arange(64).repeat(5), "TIME": np.tile(np.arange(5), 64)})
    scores = {f"q{k}": np.where(frame["TIME"] > 0, RNG.integers(0, 3, len(frame)), np.nan) for k in range(count)}
    return items, frame.assign(AMT=100 * (frame["TIME"] == 0), **scores)


def main():
    tw.evaluate(*many_effects(2), "laplace")  # loads the modules
    cases = {f"{count} random effects": many_effects(count) for count in (5, 10, 20, 30)}
    print(f"{'model':<24}{'compile, s':>12}{'evaluate, ms':>14}")
    for name, (model, frame) in (cases | {"30 items with a dose": many_items(30)}).items():
        data, start = tw.read(frame), time.perf_counter()
        tw.evaluate(model, data, "laplace")
        first, (seconds, _) = time.perf_counter() - start, timed(lambda: tw.evaluate(model, data, "laplace"))  # noqa: B023
        print(f"{name:<24}{first - seconds:>12.2f}{1e3 * seconds:>14.1f}")


if __name__ == "__main__":
    with one_thread():
        main()
