"""What a check is plotted against: the time, a column, or the time after dose."""

import numpy as np

from trialwright.data import Data
from trialwright.data.names import follows, match_column
from trialwright.errors import InputError

AFTER_DOSE = "time after dose"


def is_after_dose(name: str | None) -> bool:
    return name is not None and follows(name, "tad|time(after|since)(last)?dose")


def axis_name(data: Data, against: str | None) -> str | None:
    """A column's name, or AFTER_DOSE. A column of the data's own, such as TAD, comes first."""
    if against is None:
        return data.time
    if not is_after_dose(against) or match_column(data.frame, against):
        return data.column(against)
    if not data.dosing.is_dose.any():
        raise InputError(f"The data have neither doses (AMT) nor a column {against}, so there is no time after dose.")
    return AFTER_DOSE


def axis_values(data: Data, name: str | None, rows: np.ndarray) -> np.ndarray:
    """The values of an `axis_name` at these positions."""
    if name is None or name == data.time:
        return data.times[rows]
    if name == AFTER_DOSE and not match_column(data.frame, name):
        return data.time_after_dose[rows]
    data.require(name, np.isin(np.arange(len(data)), rows))
    return data.numbers(name)[rows]
