"""The time column as time since treatment began."""

from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd

from trialwright.data.columns import as_numbers, flagged, is_numeric, one_per_group, picked, plain
from trialwright.data.dates import evident_order, parse_dates, utc_offsets
from trialwright.data.names import ARMS, conventional, fold, follows, match_column
from trialwright.data.reading.moments import (
    HOUR,
    Moments,
    clock_hours,
    day_column,
    is_for_nonmem,
    read_days,
    read_moments,
)
from trialwright.data.tidy import events
from trialwright.errors import InputError, suggestion

_DAY = np.timedelta64(1, "D")
_STUDY_DAY = "ady|(qs|rs|ft|lb|vs|eg|pc)dy"
_LEAST_SERIAL = 10_000  # 1927 in a spreadsheet, and 1987 in SAS
_FIRST_DOSE = ("trtsdt", "rfxstdtc", "rfstdtc")


def date_order(frame: pd.DataFrame, time: str, start: Any, dayfirst: bool | None) -> bool | None:
    """Whether the day comes first: as given, or as the times and a column of starts show together."""
    if dayfirst is None and isinstance(start, str) and (column := match_column(frame, start)):
        return evident_order([frame[time], frame[column]])
    return dayfirst


def elapsed_times(
    frame: pd.DataFrame,
    source: str,
    time: str,
    moments: Moments,
    subjects: np.ndarray,
    start: Any,
    arm: str | None,
    dayfirst: bool | None,
) -> tuple[np.ndarray, bool, list[str]]:
    """Each row's time (NaN if it has none), whether the start of treatment was known, and notes."""
    as_nonmem = moments.is_clock and is_for_nonmem(frame)
    if moments.are_dates and not as_nonmem:
        check_no_intervals(frame, time)
    if isinstance(start, str) and fold(start) == "first" and not match_column(frame, start):
        times, notes = _since_first(time, moments, subjects)
        return times, True, notes
    notes = []
    if moments.are_dates and not as_nonmem and start is None:
        if start := next(iter(conventional(frame, _FIRST_DOSE)), None):
            notes.append(f"Time is in days since {start}.")
        elif arm := arm or next(iter(conventional(frame, ARMS)), None):
            raise InputError(
                f"{moments.days or time} holds dates, and the trial has arms ({arm}), so the date on which treatment "
                "began is needed: a screening row must not pass as baseline. Pass start= (--start), a column of dates "
                "or one date; or start='first' if each subject's first row is the baseline."
            )
    if start is None:
        if moments.are_dates or moments.days or as_nonmem:
            times, notes = _since_first(time, moments, subjects)
            return times, False, notes
        if moments.is_clock:
            _check_one_clock(time, moments.values, subjects)
        serials = follows(time, "adt|(visit)?date") and pd.Series(moments.values).min() > _LEAST_SERIAL
        if serials and len(subjects) > subjects.max() + 1:  # With a row for each subject, time plays no part.
            raise InputError(
                f"{time} looks like dates that a spreadsheet or SAS wrote as numbers of days. Pass start= (--start): "
                "a column of the same kind, one such number, or 'first' for each subject's first row."
            )
        return _by_convention(frame, time, moments.values)
    began = _start(frame, source, subjects, start, dayfirst)
    if began.are_dates and moments.are_dates:
        times, further = _between_dates(time, moments, began, subjects, HOUR if as_nonmem else _DAY)
        return times, True, notes + further
    if (moments.days or as_nonmem) and not began.are_dates and not began.is_clock:
        return _since_first(time, moments, subjects)[0] - began.values, True, notes
    if began.are_dates or moments.are_dates:
        kinds = ("dates", "a number") if moments.are_dates else ("numbers", "a date")
        raise InputError(f"{time} holds {kinds[0]}, but start= gives {kinds[1]}. They must be of one kind.")
    times, zero = moments.values, began.values
    if _lacks_day_zero(time, times):
        times, zero = times - (times > 0), zero - (zero > 0)
    return times - zero, True, notes


def _since_first(time: str, moments: Moments, subjects: np.ndarray) -> tuple[np.ndarray, list[str]]:
    """Time from each subject's first record: in hours for clock times, the unit of II, and in days for dates."""
    times = moments.values if moments.offsets is None else moments.values - moments.offsets
    times = times - pd.Series(times).groupby(subjects).transform("min").to_numpy()
    if moments.is_clock:
        note = f"{time} is counted in hours from each subject's first record."
        return times / HOUR if moments.are_dates else times.round(10), [note]
    if moments.are_dates:
        return times / _DAY, [f"{time} is counted in days from each subject's first date."]
    return times, []


def _between_dates(
    time: str, moments: Moments, began: Moments, subjects: np.ndarray, unit: np.timedelta64
) -> tuple[np.ndarray, list[str]]:
    times, days = moments.values, moments.values.astype("datetime64[D]")
    if unit == _DAY and (began.values == began.values.astype("datetime64[D]")).all() and (times > days).any():
        # Otherwise a baseline score from the morning of the first day would count as on treatment.
        return (days - began.values) / _DAY, [f"The start has no time of day, so that of {time} was left out."]
    lengths = times - began.values
    if moments.offsets is not None:
        zone = began.offsets
        if zone is None:  # Then the start is on the clock of the subject's nearest row.
            distances = pd.Series(np.abs(lengths / HOUR)).fillna(np.inf)
            zone = moments.offsets[distances.groupby(subjects).transform("idxmin")]
        lengths = lengths - (moments.offsets - zone)
    return lengths / unit, []


def check_no_intervals(frame: pd.DataFrame, time: str, known: Collection[str] = ()) -> None:
    """Refuses intervals and infusions where the time was made into days, since they are more often in hours.

    The items in `known` were durations themselves, and so are in days too.
    """
    doses = events.item(frame, "AMT")
    doses = ~events.observation_rows(frame) | (doses is not None and doses != 0)
    for name, needs in {"ADDL": "II", "SS": "II", "RATE": "RATE", "DUR": "DUR", "TINF": "TINF"}.items():
        given = events.item(frame, name)
        if given is not None and needs not in known and (given[doses] > 0).any():
            raise InputError(
                f"{time} holds dates or durations, so the unit of {needs} is not known. Give the time as numbers in "
                "that unit or, for hours, as a DATE and a TIME like 8:30."
            )


def _check_one_clock(time: str, hours: np.ndarray, subjects: np.ndarray) -> None:
    """Refuses clock times that could be times of day, at which each subject began at another."""
    firsts = pd.Series(hours).groupby(subjects).min()
    if firsts.min() > 0 and firsts.nunique() > 1:
        raise InputError(
            f"{time} holds clock times, and subjects begin at different ones. If they are times of day, pass "
            "start='first' (--start first) to count from each subject's first row, as NONMEM does, or a column of "
            "starts. If they are lengths of time since treatment began, pass start=0."
        )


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


def check_not_time_of_day(
    frame: pd.DataFrame, source: str, time: str, subjects: np.ndarray, dayfirst: bool | None
) -> None:
    """Refuses NONMEM's hours of the day, such as 8.5 beside a DATE, which would lose the days between them."""
    day = day_column(frame)
    if not (day and fold(time) == "time" and is_numeric(frame[time]) and frame[time].dropna().between(0, 24).all()):
        return
    try:
        dates = read_days(frame, source, day, dayfirst)
    except InputError:  # Then they are only labels.
        return
    rows = pd.DataFrame({"subject": subjects, "date": dates, "time": frame[time].to_numpy()}).dropna()
    each = rows.sort_values(["subject", "date", "time"]).groupby("subject")
    advice = f"If it is the time of day, write it like 8:30. If it is not, pass drop=[{day!r}] (--drop {day})."
    if (back := each["time"].diff() < 0).any():
        raise InputError(
            f"{time} goes back in row {frame.index[back.idxmax()]} of {source} although {day} moves on. {advice}"
        )
    as_nonmem = is_for_nonmem(frame) or dates.dtype.kind != "M"
    if as_nonmem and rows["time"].min() > 0 and (each["date"].nunique() > 1).any():
        raise InputError(f"{time} is between 0 and 24 in all of {source}, while {day} moves on. {advice}")


def _start(frame: pd.DataFrame, source: str, subjects: np.ndarray, start: Any, dayfirst: bool | None) -> Moments:
    """When treatment began: one value, or one for each row from a column that has one value for each subject."""
    name = match_column(frame, start) if isinstance(start, str) else None
    if name is None:
        given = pd.Series([plain(start)], name="start")
        if hours := clock_hours(given.tolist()):
            return Moments(np.array(list(hours.values())), is_clock=True)
        number = as_numbers(given)[0]
        began = number if np.isfinite(number).all() else parse_dates(given, "the options", dayfirst)
        if began is None:
            raise InputError(
                f"The start {start!r} is no number, date or column. {suggestion(str(start), frame.columns)}"
            )
        return Moments(began, utc_offsets(given, began, "the options") if began.dtype.kind == "M" else None)
    given_starts = read_moments(frame, source, name, dayfirst)
    column = pd.Series(given_starts.values)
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
    offsets = None if given_starts.offsets is None else given_starts.offsets[first[subjects]]
    return Moments(np.asarray(picked(column, first[subjects])), offsets, given_starts.is_clock)
