"""Writes the simulated trial that ships with the package. Its values are illustrative.

A 0-35 score follows a bounded integer model: an exponential placebo response with a half-life of 3 weeks, and an
offset of -0.2 probits in the active arm. After each visit 3% of the patients drop out, at random.
"""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import ndtr

PATIENTS, WEEKS = 120, np.array([0, 2, 4, 8, 12, 18, 24])


def main():
    rng = np.random.default_rng(1)
    active = rng.permutation(PATIENTS)[:, None] % 2
    base, response = rng.normal(0.15, 0.3, (PATIENTS, 1)), rng.normal(-0.3, 0.3, (PATIENTS, 1))
    latent = base + response * (1 - 2 ** (-WEEKS / 3)) - 0.2 * active * (WEEKS > 0)
    score = np.floor(36 * ndtr(rng.normal(latent, 0.22))).astype(int)
    present = np.arange(len(WEEKS)) < rng.geometric(0.03, (PATIENTS, 1))
    patient, visit = present.nonzero()
    columns = {
        "id": patient + 1,
        "arm": np.where(active[patient, 0], "active", "placebo"),
        "age": rng.integers(50, 81, PATIENTS)[patient],
        "week": WEEKS[visit],
        "score": score[present],
    }
    pd.DataFrame(columns).to_csv(Path(__file__).parents[1] / "src/trialwright/simulated_trial.csv", index=False)


if __name__ == "__main__":
    main()
