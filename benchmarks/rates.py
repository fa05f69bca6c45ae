"""Times 10,000 simulated trials of 30 subjects an arm, drawn and analysed, beside a loop over SciPy's t test.

Run as `python -m benchmarks.rates`. The loop is given its data ready drawn, so only its tests are timed.
"""

import argparse
import time
from functools import partial

import numpy as np
from scipy import stats

from trialwright import rates
from trialwright.rates.inference.factors import fitted_factor

SUBJECTS = 30
PAIRED = {"paired": True, "true_correlation": 1}
CASES = {
    "paired, lambda 6.5, icc 0": (6.5, 0.0, PAIRED),
    "paired, lambda 6.5, icc 0.2": (6.5, 0.2, PAIRED),
    "paired, lambda 1, icc 0.2, true correlation 0.5": (1, 0.2, {"paired": True, "true_correlation": 0.5}),
    "paired, lambda 50, icc 0.2": (50, 0.2, PAIRED),
    "paired, lambda 6.5, icc 0, t test": (6.5, 0.0, PAIRED | {"variance": "t"}),
    "paired, lambda 6.5, icc 0, ZTPB variance": (6.5, 0.0, PAIRED | {"variance": "ztpb"}),
    "parallel, lambda 6.5, icc 0.2": (6.5, 0.2, {}),
}


def seconds(work, repeats):
    """The least processor time of several runs, each of which starts with nothing remembered."""
    times = []
    for _ in range(repeats):
        fitted_factor.cache_clear()
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times)


def product(lam, icc, options, replicates):
    design = {"control": 0.3, "treated": 0.4, "cluster_size": rates.ZeroTruncatedPoisson(lam), "icc": icc, **options}
    return rates.power(n_per_arm=SUBJECTS, method="simulation", replicates=replicates, seed=1, **design).power


def loop(test, control, treated):
    return np.mean([test(first, second).pvalue < 0.05 for first, second in zip(treated, control, strict=True)])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replicates", type=int, default=10_000)
    replicates = parser.parse_args().replicates
    print(f"{'case':50}{'trialwright, s':>16}{'SciPy loop, s':>16}{'ratio':>8}")
    for name, (lam, icc, options) in CASES.items():
        arms = [
            np.divide(*rates.ZeroTruncatedPoissonBinomial(lam, p, icc=icc).draw((replicates, SUBJECTS), seed))
            for seed, p in enumerate((0.3, 0.4))
        ]
        test = stats.ttest_rel if options.get("paired") else partial(stats.ttest_ind, equal_var=False)
        ours = seconds(partial(product, lam, icc, options, replicates), 3)
        theirs = seconds(partial(loop, test, *arms), 1)
        print(f"{name:50}{ours:16.3f}{theirs:16.2f}{theirs / ours:7.0f}x")


if __name__ == "__main__":
    main()
