"""Pictures for rates with random denominators: their distribution, the variance factors, and power curves."""

import argparse
from pathlib import Path

from trialwright import rates


def main(words=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="500 trials for each power, not 10,000")
    parser.add_argument("--output", type=Path, default=Path("rates_output"), help="the folder for the pictures")
    arguments = parser.parse_args(words)
    arguments.output.mkdir(parents=True, exist_ok=True)

    design = {"control": 0.3, "treated": 0.4, "cluster_size": rates.ZeroTruncatedPoisson(6.5)}
    simulation = {"method": "simulation", "replicates": 500 if arguments.quick else 10_000, "seed": 1}
    studies = {
        f"icc {icc}": rates.power(n=[20, 60, 120, 200, 300, 400], icc=icc, **design, **simulation)
        for icc in (0, 0.1, 0.2, 0.4)
    }
    figures = {
        "distribution": rates.plot_rate_distribution(0.3),
        "factors": rates.plot_variance_factors(n=30),
        "power": rates.plot_power_curves(studies),
    }
    for name, figure in figures.items():
        figure.savefig(arguments.output / f"rates_{name}.png", dpi=80)
    print(f"Wrote {len(figures)} pictures to {arguments.output}")


if __name__ == "__main__":
    main()
