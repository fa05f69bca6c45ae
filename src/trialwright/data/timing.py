"""The time column as time since treatment began."""

import re
from typing import Any

import numpy as np
import pandas as pd

from trialwright.data.columns import GAPS, as_numbers, is_numeric, one_per_group, picked, plain
from trialwright.data.dates import evident_order, parse_dates
from trialwright.data.names import ARMS, conventional, fold, follows, match_column
from trialwright.errors import InputError, suggestion

_DAY = np.timedelta64(1, "D")
_STUDY_DAY = "ady|(qs|rs|ft|lb|vs|eg|pc)dy"
_FIRST_DOSE = ("trtsdt", "rfxstdtc", "rfstdtc")


def elapsed_times(
    frame: pd.DataFrame,
    source: str,
    time: str,
    subjects: np.ndarray,
    start: Any,
    arm: str | None,
    dayfirst: bool | None,
) -> tuple[np.ndarray, bool, list[str]]:
    """Each row's time (NaN if it has none), whether the start of treatment was known, and notes."""
    if dayfirst is None and isinstance(start, str) and (column := match_column(frame, start)):
        dayfirst = evident_order([frame[time], frame[column]])
    times = _moments(frame, source, time, dayfirst)
    notes = []
    if times.dtype.kind == "M" and start is None and (start := next(iter(conventional(frame, _FIRST_DOSE)), None)):
        notes.append(f"Time is in days since {start}.")
    if start is None and times.dtype.kind == "M":
        if arm := arm or next(iter(conventional(frame, ARMS)), None):
            raise InputError(
                f"{time} holds dates, and the trial has arms ({arm}), so the date on which treatment began is needed: "
                "a screening row must not pass as baseline. Pass start= (--start), a column of dates or one date."
            )
        began = pd.Series(times).groupby(subjects).transform("min").to_numpy()
        return (times - began) / _DAY, False, [f"{time} is counted in days from each subject's first date."]
    if start is None:
        return _by_convention(frame, time, times)
    began = _start(frame, source, subjects, start, dayfirst)
    if began.dtype.kind != times.dtype.kind:
        kinds = ("dates", "a number") if times.dtype.kind == "M" else ("numbers", "a date")
        raise InputError(f"{time} holds {kinds[0]}, but start= gives {kinds[1]}. They must be of one kind.")
    if times.dtype.kind != "M":
        if _lacks_day_zero(time, times):
            times, began = times - (times > 0), began - (began > 0)
        return times - began, True, notes
    days = times.astype("datetime64[D]")
    if (began == began.astype("datetime64[D]")).all() and (times > days).any():
        # Otherwise a baseline score from the morning of the first day would count as on treatment.
        notes.append(f"The start has no time of day, so that of {time} was left out.")
        times = days
    return (times - began) / _DAY, True, notes


def _lacks_day_zero(time: str, times: np.ndarray) -> bool:
    """Whether these are CDISC's study days, which go from -1 to 1, the day of the first dose."""
    return follows(time, _STUDY_DAY) and not (times == 0).any()


def _by_convention(frame: pd.DataFrame, time: str, times: np.ndarray) -> tuple[np.ndarray, bool, list[str]]:
    """Times with no start given: as they are, unless CDISC's conventions tell when treatment began."""
    if _lacks_day_zero(time, times):
        return times - (times > 0), True, [f"Study day 1 of {time} is time 0, so each later day is one less."]
    flags = conventional(frame, ["ablfl", "(qs|rs|ft|lb|vs|eg)(lobx|bl)fl"])
    if flags and follows(time, "avisitn|visitnum"):
        visits = pd.Series(times[frame[flags[0]].isin(["Y", "y"])]).mode()
        if len(visits) and (visit := visits.max()) != 0:
            return times - visit, True, [f"{time} {plain(visit)} is time 0, since {flags[0]} marks it as baseline."]
    return times, False, []


def _moments(frame: pd.DataFrame, source: str, name: str, dayfirst: bool | None) -> np.ndarray:
    """A column as numbers or dates. Clock times are hours, and visits such as Week 2 are their numbers."""
    column = frame[name]
    if column.dtype.kind != "M":
        values, text = as_numbers(column)
        if not text.any():
            return values
        if is_numeric(column):
            raise InputError(f"{name} is infinite in row {column.index[text][0]} of {source}. Correct it.")
    if (dates := parse_dates(column, source, dayfirst)) is not None:
        return dates
    codes, levels = column.factorize()
    labels = [fold(level) for level in levels]
    hours = [re.fullmatch(r"(\d+):([0-5]\d)(?::([0-5]\d))?", label) for label in labels]
    visits = [re.fullmatch(r"([^\W\d_]+)[ _]?(-?\d+(?:\.\d+)?)", label) for label in labels]
    units = {visit[1] for visit in visits if visit}
    if any(hours):
        known = [hour and int(hour[1]) + int(hour[2]) / 60 + int(hour[3] or 0) / 3600 for hour in hours]
    elif len(units) == 1:
        known = [
            0.0 if label == "baseline" else visit and float(visit[2])
            for label, visit in zip(labels, visits, strict=True)
        ]
    else:
        known = [None] * len(labels)
    if any(hours) or len(units) == 1:
        text = np.array(
            [*(value is None and label not in GAPS for value, label in zip(known, labels, strict=True)), False]
        )[codes]
    if text.any():
        value = plain(column[text].iloc[0])
        raise InputError(
            f"{name} must be a number or a date, but is {value!r} in row {column.index[text][0]} of {source}. Correct "
            f"it, name another column with time= (--time), or give it a time: recode={{{name!r}: {{{value!r}: 0}}}} "
            f'(--recode "{name}:{value}=0").'
        )
    values = np.array([*known, None], dtype=float)[codes]
    if any(hours) and (days := conventional(frame, ["dat[e123]"])):
        # NONMEM's clock times go with a column of dates, or of day numbers.
        dates = _moments(frame, source, days[0], dayfirst) if days[0] != name else np.zeros(len(values))
        return dates + pd.to_timedelta(values, unit="h").to_numpy() if dates.dtype.kind == "M" else 24 * dates + values
    return values


def _start(frame: pd.DataFrame, source: str, subjects: np.ndarray, start: Any, dayfirst: bool | None) -> np.ndarray:
    """When treatment began: one value, or one for each row from a column that has one value for each subject."""
    name = match_column(frame, start) if isinstance(start, str) else None
    if name is None:
        given = pd.Series([plain(start)], name="start")
        number = as_numbers(given)[0]
        began = number if np.isfinite(number).all() else parse_dates(given, "the options", dayfirst)
        if began is None:
            raise InputError(
                f"The start {start!r} is no number, date or column. {suggestion(str(start), frame.columns)}"
            )
        return began
    column = pd.Series(_moments(frame, source, name, dayfirst))
    first, differs = one_per_group(column, subjects, subjects.max() + 1)
    if differs.any():
        rows = frame.index[[first[subjects[differs.argmax()]], differs.argmax()]]
        raise InputError(
            f"{name} differs between rows {rows[0]} and {rows[1]} of {source}, but a subject has one start."
        )
    if (unknown := first[subjects] < 0).any():
        raise InputError(
            f"{name} is missing for the subject in row {frame.index[unknown.argmax()]} of {source}. Fill it in, or "
            f'leave out those who never started with where="{name} is not None" (--where).'
        )
    return np.asarray(picked(column, first[subjects]))
