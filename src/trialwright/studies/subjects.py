"""What studies ask about a trial's subjects: which rows count, and the arm or stratum of each."""

import numpy as np

from trialwright.data import Data
from trialwright.modeling.model import Model
from trialwright.simulation.covariates import constant_within


def scored_rows(model: Model, data: Data) -> np.ndarray:
    """Which rows observe any of the model's endpoints."""
    return np.any([~np.isnan(data.observed(name)) for name in model.structure.endpoints], axis=0)


def subject_codes(data: Data, column: str, rows: np.ndarray | None = None, advice: str = "") -> np.ndarray:
    """Each subject's code in `data.labels`, or -1, of a column that must not change within a subject.

    With `rows`, only those count, and each must have a value.
    """
    codes = data.labels(column)[0]
    if rows is not None:
        data.require(column, rows)
        codes = np.where(rows, codes, -1)
    own = np.maximum.reduceat(codes, data.starts[:-1])
    if (differs := (codes >= 0) & (codes != own[data.row_subjects])).any():
        row = int(differs.argmax())
        raise data.error(lambda place: f"{column} changes within a subject, as in {place(row)}. {advice}".strip())
    return own


def is_per_subject(data: Data, column: str) -> bool:
    """Whether each subject has one value of it. Gaps do not count."""
    return constant_within(data.frame[data.column(column)], data.row_subjects)
