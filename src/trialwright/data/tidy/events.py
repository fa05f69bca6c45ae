"""NONMEM's events: which rows are observations, and which are doses."""

import numpy as np
import pandas as pd

from trialwright.data.columns import as_numbers
from trialwright.data.names import match_column

DECIDING_ITEMS = frozenset({"mdv", "evid", "amt"})  # of which rows are observations
# The column that gives one number to a dose with ADDL and to the rows that were written out for it.
SERIES = "ADDL_SERIES"
DOSE_ITEMS = frozenset({SERIES, "AMT", "EVID", "MDV", "CMT", "ADM", "RATE", "DUR", "TINF", "SS", "ADDL", "II"})
# Times that differ by less than this share of their size differ by rounding alone, as 3 * 0.7 and 2.1 do.
ROUNDING = 1e-12


def item(frame: pd.DataFrame, name: str) -> np.ndarray | None:
    """One of NONMEM's data items, with 0 for a gap as NONMEM has it; None if the table lacks it."""
    column = match_column(frame, name)
    if column is None:
        return None
    values = frame[column]
    return values.to_numpy() if values.dtype == np.int64 else np.nan_to_num(as_numbers(values)[0])


def observation_rows(frame: pd.DataFrame) -> np.ndarray:
    """Which rows can hold an observation: MDV and EVID are 0 or, in a table with neither, there is no dose."""
    flags = [values for name in ("MDV", "EVID") if (values := item(frame, name)) is not None]
    if flags:
        return ~np.any(flags, axis=0)
    amount = item(frame, "AMT")
    return np.ones(len(frame), dtype=bool) if amount is None else (amount == 0) & ~constant_infusions(frame)


def unmarked_doses(frame: pd.DataFrame) -> np.ndarray:
    """The rows that are no observations only because they hold a dose: there is no MDV or EVID to say so."""
    marked = match_column(frame, "MDV") or match_column(frame, "EVID")
    return np.zeros(len(frame), dtype=bool) if marked else intervenes(frame)


def has_events(frame: pd.DataFrame) -> bool:
    """Whether the table has NONMEM's items for them."""
    return any(match_column(frame, name) for name in DECIDING_ITEMS)


def reset_rows(frame: pd.DataFrame) -> np.ndarray:
    kinds = item(frame, "EVID")
    return np.zeros(len(frame), dtype=bool) if kinds is None else (kinds == 3) | (kinds == 4)


def constant_infusions(frame: pd.DataFrame) -> np.ndarray:
    """In a table with no EVID, the doses that need no amount: infusions at steady state."""
    amounts = item(frame, "AMT") if match_column(frame, "SS") else None
    if amounts is None or (rates := item(frame, "RATE")) is None:
        return np.zeros(len(frame), dtype=bool)
    intervals = item(frame, "II")
    return (amounts == 0) & (rates != 0) & (item(frame, "SS") != 0) & (intervals is None or intervals == 0)


def intervenes(frame: pd.DataFrame) -> np.ndarray:
    """Which rows are doses or resets."""
    if (kinds := item(frame, "EVID")) is not None:
        return (kinds != 0) & (kinds != 2)
    amounts = item(frame, "AMT")
    return constant_infusions(frame) | (amounts is not None and amounts != 0)
