"""NONMEM's events: which rows are observations, and which are doses."""

import numpy as np
import pandas as pd

from trialwright.data.columns import as_numbers
from trialwright.data.names import match_column


def item(frame: pd.DataFrame, name: str) -> np.ndarray | None:
    """One of NONMEM's data items, with 0 for a gap as NONMEM has it; None if the table lacks it."""
    column = match_column(frame, name)
    return None if column is None else np.nan_to_num(as_numbers(frame[column])[0])


def observation_rows(frame: pd.DataFrame) -> np.ndarray:
    """Which rows can hold an observation: MDV and EVID are 0 or, in a table with neither, there is no dose."""
    flags = [values for name in ("MDV", "EVID") if (values := item(frame, name)) is not None]
    if flags:
        return ~np.any(flags, axis=0)
    amount = item(frame, "AMT")
    return np.ones(len(frame), dtype=bool) if amount is None else amount <= 0
