"""A paired IVF trial, analysed and then used to plan the next, after Xie and Zhang (2023).

The data are simulated. They have the shape of the paper's trial: 81 couples, whose oocytes are split into two halves
of about 6.5. The rates of high-quality euploid blastocysts and their variation between couples are assumed.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import ndtr

from trialwright import rates

COUPLES = 81
TRUTH = {"control": 0.20, "treated": 0.23, "icc": 0.08, "paired": True, "true_correlation": 0.8}


def simulated_trial(generator):
    """An odd oocyte goes to either half, so the halves can differ in size."""
    oocytes = rates.ZeroTruncatedPoisson.from_mean(13, minimum=2).draw(10_000, generator)
    standard = (oocytes + generator.integers(2, size=oocytes.size)) // 2
    trial = rates.simulate(
        n=COUPLES, cluster_size=rates.PairedSizes(standard, oocytes - standard), seed=generator, **TRUTH
    )
    trial["arm"] = trial["arm"].map({"control": "standard", "treated": "experimental"})
    return trial.set_axis(["couple", "procedure", "blastocysts", "oocytes"], axis=1)


def sweep(results, lams, replicates, generator):
    """The paper's question: had the same rates come from more oocytes, would they have been significant?

    Its answer keeps the observed rates and correlation, and changes only the variance factor. Beside it stands what
    a trial with such sizes would achieve, by the default test's power under the assumed truth.
    """
    rows = []
    for lam in lams:
        sizes, row = rates.ZeroTruncatedPoisson(lam), {"lambda": lam}
        for estimator, result in results.items():
            rate = result.arms["rate"].to_numpy()
            spread = np.sqrt(rate * (1 - rate))
            variance = spread @ spread - 2 * result.correlation * spread.prod()
            se = np.sqrt(variance * rates.variance_factor(sizes, COUPLES, estimator, cautious=True) / COUPLES)
            row[f"p, ZTPB {estimator}"] = ndtr(-result.difference / se)
        study = rates.power(
            n=COUPLES, cluster_size=sizes, method="simulation", replicates=replicates, seed=generator, **TRUTH
        )
        rows.append(row | {"power, default": study.power})
    return pd.DataFrame(rows)


def main(words=None):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--quick", action="store_true", help="500 trials for each power, not 10,000")
    parser.add_argument("--output", type=Path, default=Path("rates_output"), help="the folder for data and tables")
    arguments = parser.parse_args(words)
    arguments.output.mkdir(parents=True, exist_ok=True)
    generator = np.random.default_rng(1)

    trial = simulated_trial(generator)
    trial.to_csv(arguments.output / "ivf_simulated.csv", index=False)
    names = {
        "events": "blastocysts",
        "trials": "oocytes",
        "arm": "procedure",
        "control": "standard",
        "subject": "couple",
    }
    results = {
        name: rates.compare(trial, **names, estimator=name, alternative="greater") for name in ("mean", "pooled")
    }
    result = results["pooled"]
    print("Simulated data, of the shape of the paper's trial", result, sep="\n\n")
    print("", result.side_by_side().round(4).to_string(index=False), sep="\n")

    swept = sweep(results, [1, 3, 6.5, 10, 15, 20, 30, 50], 500 if arguments.quick else 10_000, generator)
    swept.to_csv(arguments.output / "ivf_sweep.csv", index=False)
    print("\nOne-sided p-values had lambda been otherwise", swept.round(4).to_string(index=False), sep="\n")

    print("\nThe next trial, to detect a difference of 0.05, with the assumed correlations")
    following = {"pilot": result, "difference": 0.05, "alpha": 0.025, "icc": 0.08, "true_correlation": 0.8}
    print(rates.screening(minimum_sizes=[1, 4, 6, 8], **following))


if __name__ == "__main__":
    main()
