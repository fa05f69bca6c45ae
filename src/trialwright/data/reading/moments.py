"""A column of times as it was written: numbers, dates, visits' names, or clock times with or without NONMEM's DATE."""

import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from trialwright.data.columns import GAPS, NUMBER, as_numbers, is_numeric, plain
from trialwright.data.dates import compact_dates, evident_order, parse_dates, utc_offsets
from trialwright.data.names import conventional, fold
from trialwright.data.tidy import events
from trialwright.errors import InputError

HOUR = np.timedelta64(1, "h")
_THREE_NUMBERS = r"^(\d{1,4})[-/.](\d\d?)[-/.](\d\d?)$"
# How to put the numbers of NONMEM's DAT2 (year, month, day) and DAT3 (year, day, month) in the order of DAT1.
_AS_DAY_MONTH_YEAR = {"dat2": r"\3/\2/\1", "dat3": r"\2/\3/\1"}


@dataclass(frozen=True, eq=False)
class Moments:
    # Numbers, or dates with the local time of day.
    values: np.ndarray
    # How far each is ahead of UTC, if the source says.
    offsets: np.ndarray | None = None
    # Whether they were written like 9:30, and the column that gave their days, if any.
    is_clock: bool = False
    days: str | None = None

    @property
    def are_dates(self) -> bool:
        return self.values.dtype.kind == "M"

    @cached_property
    def on_one_clock(self) -> np.ndarray:
        """Numbers whose differences are true lengths of time: for dates, in hours."""
        if not self.are_dates:
            return self.values
        return (self.values - (0 if self.offsets is None else self.offsets) - np.datetime64("2000-01-01")) / HOUR


def read_moments(frame: pd.DataFrame, source: str, name: str, dayfirst: bool | None) -> Moments:
    """A column as numbers or dates. Clock times are hours, and visits such as Week 2 are their numbers."""
    column = frame[name]
    if column.dtype.kind != "M":
        values, text = as_numbers(column)
        if not text.any():
            return Moments(values if (dates := compact_dates(values)) is None else dates)
        if is_numeric(column):
            raise InputError(f"{name} is infinite in row {column.index[text][0]} of {source}. Correct it.")
    if (dates := parse_dates(column, source, dayfirst)) is not None:
        return Moments(dates, utc_offsets(column, dates, source))
    codes, levels = column.factorize()
    labels = [fold(level) for level in levels]
    hours = clock_hours(labels)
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
    if not hours or (day := day_column(frame)) is None or day == name:
        return Moments(values, is_clock=bool(hours))
    dates = read_days(frame, source, day, dayfirst)
    joined = dates + pd.to_timedelta(values, unit="h").round("us") if dates.dtype.kind == "M" else 24 * dates + values
    return Moments(np.asarray(joined), is_clock=True, days=day)


def day_column(frame: pd.DataFrame) -> str | None:
    """NONMEM's column of dates or day numbers, which goes with a time of day."""
    return next(iter(conventional(frame, ["dat[e123]"])), None)


def is_for_nonmem(frame: pd.DataFrame) -> bool:
    return events.has_events(frame) or bool(conventional(frame, ["dat[123]"]))


def read_days(frame: pd.DataFrame, source: str, name: str, dayfirst: bool | None) -> np.ndarray:
    """That column as dates or numbers. Its name tells the order of day, month and year."""
    column, kind = frame[name], fold(name)
    if column.dtype == "str" and kind != "date":
        if kind in _AS_DAY_MONTH_YEAR:
            column = column.str.replace(_THREE_NUMBERS, _AS_DAY_MONTH_YEAR[kind], regex=True)
        dayfirst = True
    elif dayfirst is None and (is_for_nonmem(frame) or (name == "DATE" and "DV" in frame)):
        dayfirst = evident_order([column]) or False
    return read_moments(column.to_frame(), source, name, dayfirst).values


def clock_hours(labels: list[str]) -> dict[str, float]:
    """The hours of those labels that are like 9:30."""
    clocks = filter(
        None, (re.fullmatch(r"(-?)(\d+):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))? ?([ap]m)?", label) for label in labels)
    )
    hours = {}
    for clock in clocks:
        hour = int(clock[2]) % 12 + 12 * (clock[5] == "pm") if clock[5] else int(clock[2])
        hours[clock[0]] = (-1 if clock[1] else 1) * (hour + int(clock[3]) / 60 + float(clock[4] or 0) / 3600)
    return hours


def _visit_numbers(labels: list[str]) -> dict[str, float]:
    """The numbers of labels such as Week 2, and 0 for Baseline; nothing unless all have one unit."""
    visits = list(filter(None, (re.fullmatch(r"([^\W\d_]+)[ _]?(-?\d+(?:\.\d+)?)", label) for label in labels)))
    if len({visit[1] for visit in visits}) != 1:
        return {}
    # If every label is like Week-2, the dash could be a hyphen as well as a minus.
    unclear = all(visit[0] == visit[1] + visit[2] and visit[2].startswith("-") for visit in visits)
    return {"baseline": 0.0} | ({} if unclear else {visit[0]: float(visit[2]) for visit in visits})
