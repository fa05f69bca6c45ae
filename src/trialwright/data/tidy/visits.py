"""Visits that are off a trial's schedule, and so are no times: unscheduled ones, last values, and codes such as 99."""

import re

import numpy as np
import pandas as pd

from trialwright.data.columns import GAPS, as_numbers, factorize, plain
from trialwright.data.names import conventional, fold, follows

_POINT = r"(?:(?:visit|v|cycle|hour|day|d|week|wk|w|month|m|year)[ _]?[-+]?\d+(?:\.\d+)? ?)+"
_UNSCHEDULED = r"un-?sched|unplanned|\bunsch?\b|\buns\b"
_AT_ANY_TIME = (
    r"\bend[ -]of[ -]|\b(?:eot|eos|et|locf|lov)\b|early|premature|terminat|discontinu|withdraw|end ?point"
    r"|\b(?:last|final|any|overall|worst|best|minimum|maximum|retrieval)\b"
)
_CODE = r"(?:9+[7-9]|77+|88+)(?:\.\d+)?"
# A code is further from the visit before it than this many times the longest interval of the schedule.
_APART = 1.5
_WINDOW_DAYS = 7


def visit_column(frame: pd.DataFrame) -> str | None:
    """The column that names each row's scheduled visit by ADaM's convention."""
    return next((name for name in conventional(frame, ["avisit", "avisitn"]) if frame[name].notna().any()), None)


def off_schedule(frame: pd.DataFrame, time: str | None, kept: np.ndarray) -> tuple[np.ndarray, list[str]]:
    """Which of the kept rows are at no scheduled visit, and what the file calls those visits."""
    label, number = _visit_columns(frame, time)
    off = np.zeros(len(frame), dtype=bool)
    if not (called := label or number):
        return off, []
    is_point = off.copy()
    if label:
        codes, levels = factorize(frame[label])
        labels = [fold(plain(level)) for level in levels]
        off = np.array([*map(_is_at_any_time, labels), False])[codes]
        is_point = np.array([*(bool(re.fullmatch(rf"{_POINT}|-?[\d.]+", text)) for text in labels), False])[codes]
    if number:
        numbers = as_numbers(frame[number])[0]
        # A round number can be a day. It is a code only where it would be the time, and a label or the day can tell.
        any_round = number == time and bool(label or conventional(frame, ["ady"]))
        off |= np.isin(numbers, _codes(frame, numbers, kept & ~off, any_round)) & ~is_point
    off &= kept
    return off, [plain(level) for level in frame[called][off].dropna().unique()]


def outside_windows(frame: pd.DataFrame) -> np.ndarray:
    """Which rows ADaM has given no analysis visit."""
    name = visit_column(frame)
    if name is None:
        return np.zeros(len(frame), dtype=bool)
    codes, levels = factorize(frame[name])
    return np.array([*(fold(level) in GAPS for level in levels), True])[codes]


def _visit_columns(frame: pd.DataFrame, time: str | None) -> tuple[str | None, str | None]:
    """The visits' labels and numbers: ADaM's, whatever the time is; any others only if they are to be the time."""
    labels, numbers = conventional(frame, ["avisit"]), conventional(frame, ["avisitn"])
    if not labels and not numbers and time in frame and follows(str(time), "visit(n|no|num|number)?"):
        labels, numbers = conventional(frame, ["visit"]), [str(time)]
    return next((name for name in labels if frame[name].dtype == "str"), None), next(iter(numbers or labels), None)


def _is_at_any_time(label: str) -> bool:
    """True of "End of Treatment" and "Unscheduled 4.1", but not of "Week 24 (End of Treatment)"."""
    if re.search(_UNSCHEDULED, label):
        return True
    return bool(re.search(_AT_ANY_TIME, label)) and not re.search(rf"\b{_POINT}", label)


def _codes(frame: pd.DataFrame, numbers: np.ndarray, rows: np.ndarray, any_round: bool) -> list[float]:
    """The visit numbers such as 99 that stand apart from the schedule, unless the study day shows day or week 99."""
    values = np.sort(pd.unique(numbers[rows & np.isfinite(numbers)]))
    days = [as_numbers(frame[name])[0] for name in conventional(frame, ["ady"])[:1]]
    codes: list[float] = []
    for value in values[values >= 77]:
        usual = re.fullmatch(_CODE, plain(value))
        if not usual and not (any_round and value % 100 == 0):
            continue
        earlier = np.setdiff1d(np.append(values[values < value], 0), codes)
        if (
            np.count_nonzero(earlier > 0) < (1 if usual else 2)
            or value - earlier[-1] <= _APART * np.diff(earlier).max()
        ):
            continue
        day = pd.Series(days[0][numbers == value]).dropna().median() if days else np.nan
        if not (abs(day - value) <= _WINDOW_DAYS or abs(day - 7 * value) <= 2 * _WINDOW_DAYS):
            codes.append(value)
    return codes
