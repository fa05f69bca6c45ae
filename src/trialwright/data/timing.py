"""The time column as time since treatment began."""

import re
from typing import Any

import numpy as np
import pandas as pd

from trialwright.data.columns import GAPS, NUMBER, as_numbers, flagged, is_numeric, one_per_group, picked, plain
from trialwright.data.dates import compact_dates, evident_order, parse_dates
from trialwright.data.names import ARMS, conventional, fold, follows, match_column
from trialwright.errors import InputError, suggestion

_DAY = np.timedelta64(1, "D")
_STUDY_DAY = "ady|(qs|rs|ft|lb|vs|eg|pc)dy"
_DATES = "dat[e123]"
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
    _check_not_time_of_day(frame, source, time, times, subjects, dayfirst)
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
        visits = pd.Series(times[flagged(frame[flags[0]])]).mode()
        if len(visits) and (visit := visits.max()) != 0:
            return times - visit, True, [f"{time} {plain(visit)} is time 0, since {flags[0]} marks it as baseline."]
    return times, False, []


def _moments(frame: pd.DataFrame, source: str, name: str, dayfirst: bool | None) -> np.ndarray:
    """A column as numbers or dates. Clock times are hours, and visits such as Week 2 are their numbers."""
    column = frame[name]
    if column.dtype.kind != "M":
        values, text = as_numbers(column)
        if not text.any():
            return values if (dates := compact_dates(values)) is None else dates
        if is_numeric(column):
            raise InputError(f"{name} is infinite in row {column.index[text][0]} of {source}. Correct it.")
    if (dates := parse_dates(column, source, dayfirst)) is not None:
        return dates
    codes, levels = column.factorize()
    labels = [fold(level) for level in levels]
    hours = _clock_hours(labels)
    known = hours or _visit_numbers(labels)
    # Among plain numbers, one such as "about 0" is the odd one out and not a visit's name.
    if known and sum(label in known for label in labels) >= sum(bool(re.match(NUMBER, label)) for label in labels):
        text = np.append([label not in known and label not in GAPS for label in labels], False)[codes]
    if text.any():
        value = plain(column[text].iloc[0])
        raise InputError(
            f"{name} must be a number or a date, but is {value!r} in row {column.index[text][0]} of {source}. Correct "
            f"it, name another column with time= (--time), or give it a time: recode={{{name!r}: {{{value!r}: 0}}}} "
            f'(--recode "{name}:{value}=0").'
        )
    values = np.append([known.get(label, np.nan) for label in labels], np.nan)[codes]
    if hours and (days := [day for day in conventional(frame, [_DATES]) if day != name]):
        # NONMEM's clock times go with a column of dates, or of day numbers.
        dates = _moments(frame, source, days[0], dayfirst)
        return dates + pd.to_timedelta(values, unit="h").to_numpy() if dates.dtype.kind == "M" else 24 * dates + values
    return values


def _clock_hours(labels: list[str]) -> dict[str, float]:
    """The hours of those labels that are like 9:30."""
    clocks = filter(None, (re.fullmatch(r"(\d+):([0-5]\d)(?::([0-5]\d))?", label) for label in labels))
    return {clock[0]: int(clock[1]) + int(clock[2]) / 60 + int(clock[3] or 0) / 3600 for clock in clocks}


def _visit_numbers(labels: list[str]) -> dict[str, float]:
    """The numbers of labels such as Week 2, and 0 for Baseline; nothing unless all have one unit."""
    visits = list(filter(None, (re.fullmatch(r"([^\W\d_]+)[ _]?(-?\d+(?:\.\d+)?)", label) for label in labels)))
    if len({visit[1] for visit in visits}) != 1:
        return {}
    # If every label is like Week-2, the dash could be a hyphen as well as a minus.
    unclear = all(visit[0] == visit[1] + visit[2] and visit[2].startswith("-") for visit in visits)
    return {"baseline": 0.0} | ({} if unclear else {visit[0]: float(visit[2]) for visit in visits})


def _check_not_time_of_day(
    frame: pd.DataFrame, source: str, time: str, times: np.ndarray, subjects: np.ndarray, dayfirst: bool | None
) -> None:
    """Refuses NONMEM's hours of the day, such as 8.5 beside a DATE, which would put the days out of order."""
    days = conventional(frame, [_DATES])
    if not (days and fold(time) == "time" and is_numeric(frame[time]) and frame[time].dropna().between(0, 24).all()):
        return
    try:
        dates = _moments(frame, source, days[0], dayfirst)
    except InputError:  # Then they are only labels.
        return
    rows = pd.DataFrame({"subject": subjects, "date": dates, "time": times}).dropna()
    rows = rows.sort_values(["subject", "date", "time"])
    if (back := rows.groupby("subject")["time"].diff() < 0).any():
        raise InputError(
            f"{time} goes back in row {frame.index[back.idxmax()]} of {source} although {days[0]} moves on. If it is "
            f"the time of day, write it like 8:30. If it is not, pass drop=[{days[0]!r}] (--drop {days[0]})."
        )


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
