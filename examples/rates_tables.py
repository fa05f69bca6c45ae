"""Type I error and power of the ZTPB tests, in the layout of Xie and Zhang (2023), tables 1 and 2.

As there: 30 pairs, 10,000 trials a cell, one-sided 0.025, over lambda and the correlation of a pair's observed rates.
The event rates and the grid are assumed here. The halves are made to correlate in two ways:

- "subjects differ": each subject has its own true rate, as patients do;
- "trials are matched": all subjects have one true rate, and a share of each pair's trials have a common outcome.
  Each half is then exactly binomial, as the ZTPB variance presumes.
"""

import argparse
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import ndtri

from trialwright import rates
from trialwright.rates.inference.contrasts import contrast

PAIRS, ALPHA, CONTROL, TREATED = 30, 0.025, 0.3, 0.4
ANALYSES = {
    "conventional": rates.Analysis(variance="t"),
    "I (mean)": rates.Analysis(variance="ztpb-cautious", estimator="mean"),
    "II (pooled)": rates.Analysis(variance="ztpb-cautious"),
    "II exact": rates.Analysis(variance="ztpb"),
    "jackknife": rates.Analysis(variance="jackknife"),
    "default": rates.Analysis(),
}


def subjects_differ(sizes, correlation, treated, replicates, generator):
    icc = rates.icc_from_correlation(correlation, sizes)
    plan = rates.make_plan(
        control=CONTROL, treated=treated, cluster_size=sizes, icc=icc, paired=True, true_correlation=1
    )
    return plan.draw((PAIRS, PAIRS), replicates, generator)


def trials_are_matched(sizes, correlation, treated, replicates, generator):
    both = CONTROL * treated + correlation * np.sqrt(CONTROL * (1 - CONTROL) * treated * (1 - treated))
    trials = sizes.draw((replicates, PAIRS), generator)
    outcomes = generator.multinomial(trials, [both, CONTROL - both, treated - both, 1 - CONTROL - treated + both])
    control, treated = (rates.Arm(outcomes[..., 0] + outcomes[..., only], trials) for only in (1, 2))
    return rates.Counts(control, treated, paired=True)


def rejections(counts, conventional_alpha):
    """The share of trials that each test rejects. As in the paper, the conventional one has a normal critical value."""
    shares = {}
    for name, analysis in ANALYSES.items():
        statistic, df = contrast(counts.summary(analysis), analysis).test(0)
        shares[name] = np.mean(statistic > analysis.critical(ALPHA, df))
        if name == "conventional":
            shares["conventional, t"] = shares.pop(name)
            shares["conventional, normal"] = np.mean(statistic > -ndtri(conventional_alpha))
    return shares


def tabulate(mechanism, grid, treated, conventional_alpha, replicates, generator):
    rows = [
        rejections(
            mechanism(rates.ZeroTruncatedPoisson(lam), correlation, treated, replicates, generator), conventional_alpha
        )
        for lam, correlation in grid
    ]
    return pd.DataFrame(rows, pd.MultiIndex.from_tuples(grid, names=["lambda", "correlation"]))


def main(words=None):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--quick", action="store_true", help="fewer cells, and 2,000 trials in each")
    parser.add_argument("--output", type=Path, default=Path("rates_output"), help="the folder for the tables")
    arguments = parser.parse_args(words)
    arguments.output.mkdir(parents=True, exist_ok=True)
    grid = list(product([1, 6.5], [0, 0.5]) if arguments.quick else product([1, 2, 3, 5, 6.5, 10], [0, 0.1, 0.3, 0.5]))
    settings = 2_000 if arguments.quick else 10_000, np.random.default_rng(1)

    for mechanism in (trials_are_matched, subjects_differ):
        errors = tabulate(mechanism, grid, CONTROL, ALPHA, *settings)
        inflation = errors.mean() - ALPHA
        adjusted = ALPHA - inflation["conventional, normal"]
        power = tabulate(mechanism, grid, TREATED, adjusted, *settings)
        name = mechanism.__name__
        errors.to_csv(arguments.output / f"type_1_error_{name}.csv")
        power.to_csv(arguments.output / f"power_{name}.csv")
        print(f"== Simulated: {name.replace('_', ' ')} ==\n\nType I error, both rates {CONTROL}")
        print(errors.round(4).to_string(), "\n\nMean inflation", inflation.round(4).to_string(), sep="\n")
        print(f"\nPower, {TREATED} against {CONTROL}; the normal critical value is adjusted to {-ndtri(adjusted):.3f}")
        print(power.round(3).to_string(), "\n")


if __name__ == "__main__":
    main()
