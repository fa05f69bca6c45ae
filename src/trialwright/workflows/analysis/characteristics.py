"""The subjects at baseline, by arm."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from trialwright.data import Data
from trialwright.data.names import conventional
from trialwright.studies.analyses.visit_scores import Arms, baselines
from trialwright.studies.subjects import is_per_subject

# Other columns may have been measured after treatment, or may identify somebody.
_USUAL = ("age", "sex|gender|female|male", "race", "ethnic(ity)?", "(weight|wt|wgt|height|bmi)(bl)?")
_MOST_LEVELS = 12


def characteristics(data: Data, arms: Arms | None, scores: Sequence[str], others: Sequence[str]) -> pd.DataFrame:
    """The baseline scores, age, sex and the like, and the other columns given.

    A row for each number and arm has subjects, mean and sd; one for each level of a factor and arm, subjects and share.
    """
    codes, levels = (arms.codes, arms.levels) if arms else (np.zeros(len(data.subjects), dtype=int), ("all",))
    by_arm, parts = pd.Categorical.from_codes(codes, levels), []

    def add(name: str, level: str, table: pd.DataFrame) -> None:
        parts.append(table.rename_axis("arm").reset_index().assign(characteristic=name, level=level))

    def add_numbers(name: str, values: np.ndarray) -> None:
        if not np.isnan(values).all():
            groups = pd.Series(values).groupby(by_arm, observed=False)
            add(name, "", groups.agg(subjects="count", mean="mean", sd="std"))

    for score in scores:
        add_numbers(f"{data.title(score)} at baseline", baselines(data, score))
    for name in dict.fromkeys([*conventional(data.frame, _USUAL), *others]):
        if name in (*data.subject, data.time, *scores, *data.origin.suspected_codes) or not is_per_subject(data, name):
            continue
        own, labels = data.labels(name)
        if not data.is_factor(name) and len(labels) > 2:
            add_numbers(data.title(name), np.fmax.reduceat(data.numbers(name), data.starts[:-1]))
        elif len(used := np.unique(own := np.maximum.reduceat(own, data.starts[:-1]))) <= _MOST_LEVELS:
            for code in sorted(used, key=lambda code: code < 0):
                groups = pd.Series(own == code).groupby(by_arm, observed=False)
                add(
                    data.title(name), labels[code] if code >= 0 else "missing", groups.agg(subjects="sum", share="mean")
                )
    columns = ["characteristic", "level", "arm", "subjects", "mean", "sd", "share"]
    return pd.concat(parts or [pd.DataFrame()], ignore_index=True).reindex(columns=columns).astype({"arm": str})
