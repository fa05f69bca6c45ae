"""MMRM and imputation."""

import numpy as np
import pandas as pd

from benchmarks.feature_cases.feature import Feature, sizes

_VISITS = 9


def _trial(patients):
    """A baseline and eight visits in three arms. A third of the patients leave, and others miss a visit."""
    rng, ids = np.random.default_rng(7), np.arange(patients).repeat(_VISITS)
    week, arm = np.tile(range(_VISITS), patients), ids % 3
    score = (rng.normal(30, 4, (patients, 1)) + rng.normal(size=(patients, _VISITS)).cumsum(axis=1)).ravel()
    lost = (week > rng.geometric(0.05, patients)[ids]) | ((week > 0) & (rng.random(len(ids)) < 0.04))
    columns = {"ID": ids, "week": week, "arm": np.array(["placebo", "low", "high"])[arm], "y": score - 0.1 * arm * week}
    return pd.DataFrame(columns | {"age": rng.integers(40, 85, patients)[ids], "site": ids % 7})[~lost]


TRIALS = sizes("in three arms", _trial, 90, 15_000)

READ = "data = tw.read(file, arm='arm', time='week')"
FORMULA = "age+(baseline+arm)*week"
PLAN = f"'y', control='placebo', formula='{FORMULA}'"
JUMP = "'y', control='placebo', strategy='jump-to-reference'"
TRIAL = "{} --score y --time week --arm arm --control placebo"

FEATURES = [
    Feature("mmrm", TRIALS, READ, f"str(tw.MMRM({PLAN})(data))", f"mmrm {TRIAL} --formula {FORMULA}"),
    Feature(
        "mmrm, Kenward-Roger by arm",
        TRIALS,
        READ,
        f"str(tw.MMRM({PLAN}, df='kenward-roger', covariance_by_arm=True)(data))",
        f"mmrm {TRIAL} --formula {FORMULA} --df kenward-roger --covariance-by-arm",
    ),
    Feature("mmrm, Toeplitz", TRIALS, READ, f"tw.MMRM({PLAN}, covariance='heterogeneous-toeplitz')(data)"),
    Feature("mmrm, subgroups", TRIALS, f"{READ}; done = tw.MMRM({PLAN})(data)", "done.subgroups('age >= 65')"),
    Feature("imputation, jackknife", TRIALS, READ, f"str(tw.Imputation({JUMP})(data))", f"sensitivity {TRIAL}"),
    Feature(
        "imputation, 500",
        TRIALS,
        READ,
        f"str(tw.Imputation({JUMP}, imputations=500)(data))",
        f"sensitivity {TRIAL} --imputations 500",
    ),
    Feature(
        "imputation, tipping point",
        TRIALS,
        f"{READ}; done = tw.Imputation({JUMP})(data)",
        "done.tipping_point(arm='high')",
    ),
]
