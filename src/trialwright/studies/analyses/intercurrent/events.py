"""`tw.Intercurrent`: who had an event, why, and which visits came after it."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from trialwright.data import Data
from trialwright.data.columns import GAPS, as_numbers, encode, plain
from trialwright.data.dates import evident_order, parse_dates
from trialwright.data.names import as_list, conventional, fold, follows
from trialwright.errors import InputError
from trialwright.studies.analyses.intercurrent.records import Records, records_of
from trialwright.studies.analyses.visit_scores import Visits

_COMPLETED = ("completed", "complete", "completer", "completed study", "completed treatment")
_ONGOING = "ongoing"
_NO_EVENT = (*_COMPLETED, _ONGOING, "none", "no", "n", "0")
_FIRST_DOSE = ("trtsdt", "rfxstdtc", "rfstdtc", "randdt")
_STUDY_DAY, _DATE, _DAYS = r"\w*dy", r"\w*dt", r"\w*(dy|days?|dtm?|dtc|date)"
UNNAMED = "event"  # the reason of an event that has none


@dataclass(frozen=True, eq=False)
class Events:
    """One entry for each event that came before the last visit, each subject's in order of time."""

    subjects: np.ndarray
    firsts: np.ndarray  # the position of the first visit after it
    reasons: np.ndarray  # positions in `names`
    names: tuple[str, ...]
    ongoing: np.ndarray  # the subjects who are still in a trial that has not ended


@dataclass(frozen=True, eq=False)
class Intercurrent:
    """Where a trial's intercurrent events are recorded. A score at the very time of an event is from before it.

    time: the column of each event's time since treatment began, in the trial's own unit; or of its date; or, if its
        name ends in DY, of its study day. Without it or `visit`, an event comes just after its subject's last score.
    reason: the column of reasons. A subject with none, or with one such as "Completed", had no event.
    visit: in place of `time`, the column that names the first visit after the event.
    source: the file or frame with those columns, such as ADSL, if they are not in the trial's own data. It has a row
        for each subject or for each event.
    start: the column of dates on which treatment began. ADaM's TRTSDT is found.
    window: how long after the event a score still counts as before it; in days, for dates.
    no_event: further reasons that mean that there was none.
    """

    time: str | None = None
    reason: str | None = None
    _: KW_ONLY
    visit: str | None = None
    source: Any = None
    start: str | None = None
    window: float = 0.0
    no_event: Sequence[str] = ()
    dayfirst: bool | None = None

    def __post_init__(self) -> None:
        names = [name for name in (self.time, self.reason, self.visit) if name is not None]
        if not names or not all(isinstance(name, str) for name in names):
            raise InputError('Name the columns of the events, as in tw.Intercurrent(time="STOPDY", reason="REASON").')
        if self.time and self.visit:
            raise InputError("Give the events' time= or the first visit= after them, not both.")
        if not (isinstance(self.window, Real) and 0 <= self.window < np.inf) or (self.window and not self.time):
            raise InputError(f"window= is a length of time from 0, and needs time=; it is {self.window!r}.")
        vars(self)["no_event"] = tuple(as_list(self.no_event))

    def find(self, data: Data, visits: Visits) -> Events:
        records = records_of(data, self.source)
        seen = np.zeros((len(data.starts) - 1, len(visits.labels)), dtype=bool)
        seen[data.row_subjects[visits.rows], visits.codes] = True
        if self.time:
            times, clock = self._times(records, data)
        else:
            times, clock = self._visits(records, visits), None
        reasons, names, ongoing = self._reasons(records, ~np.isnan(times))
        rows = np.flatnonzero((reasons >= 0) & (records.subjects >= 0))
        if (early := times[rows] < 0).any():
            row = int(rows[early.argmax()])
            raise records.error(row, str(self.time or self.visit), "which is before randomisation. Correct it")
        # A column of the trial's own data repeats each event on all of its subject's rows.
        keys = np.column_stack([records.subjects, np.nan_to_num(times, nan=np.inf), reasons])[rows]
        keys = np.unique(keys[np.append(True, (keys[1:] != keys[:-1]).any(axis=1))[: len(keys)]], axis=0)
        subjects, times, reasons = keys[:, 0].astype(np.int64), keys[:, 1], keys[:, 2].astype(np.int64)
        firsts = times if clock is None else _firsts(data, visits, clock, subjects, times + self.window)
        firsts = np.where(np.isinf(times), after_last(seen)[subjects], firsts).astype(np.int64)
        kept = np.lexsort((firsts, subjects))
        kept = kept[firsts[kept] < len(visits.labels)]
        ongoing = np.unique(records.subjects[ongoing & (records.subjects >= 0)])
        return Events(subjects[kept], firsts[kept], reasons[kept], names, ongoing)

    def _reasons(self, records: Records, timed: np.ndarray) -> tuple[np.ndarray, tuple[str, ...], np.ndarray]:
        """Each record's position among the reasons, -1 if it is of no event; the reasons; and which say "Ongoing"."""
        if self.reason is None:
            return np.where(timed, 0, -1), (UNNAMED,), np.zeros_like(timed)
        codes, levels = encode(records.column(self.reason))
        labels = [records.label(self.reason, level) for level in levels.tolist()]
        blank = np.array([*(fold(label) in GAPS for label in labels), True])[codes]
        # ADSL has the last dose's date for everybody. Where only events have a time, a time without a reason is one.
        if (blank & timed).any() and (blank.all() or (blank & timed).sum() < (blank & ~timed).sum()):
            row = int((blank & timed).argmax())
            raise records.error(row, str(self.time or self.visit), f"but {self.reason} is missing. Fill it in")
        none = {*GAPS, *_NO_EVENT, *(fold(plain(own)) for own in self.no_event)}
        names = list({fold(label): label for label in labels[::-1] if fold(label) not in none}.values())[::-1]
        positions = {fold(name): k for k, name in enumerate(names)}
        ongoing = np.array([*(fold(label) == _ONGOING for label in labels), False])[codes]
        return np.array([*(positions.get(fold(label), -1) for label in labels), -1])[codes], tuple(names), ongoing

    def _visits(self, records: Records, visits: Visits) -> np.ndarray:
        if self.visit is None:
            return np.full(len(records.subjects), np.nan)
        codes, levels = encode(records.column(self.visit))
        return np.array([*(np.nan if fold(own) in GAPS else visits.find(own)[0] for own in levels), np.nan])[codes]

    def _times(self, records: Records, data: Data) -> tuple[np.ndarray, np.ndarray]:
        """Of the events and of the trial's rows, on one clock on which treatment began at 0."""
        column = records.column(str(self.time))
        name, (numbers, text) = str(column.name), as_numbers(column)
        if column.dtype.kind != "M" and not text.any() and not (self.start or follows(name, _DATE)):
            if follows(name, _STUDY_DAY):
                return numbers - (numbers > 0), _days_of_rows(data, name, None)
            return numbers, data.times
        frames = [records.frame, data.frame]
        if (
            start := self.start or next((own for frame in frames for own in conventional(frame, _FIRST_DOSE)), None)
        ) is None:
            _days(column, records.name, self.dayfirst)
            raise InputError(f"{name} holds dates. Name the column of dates on which treatment began with start=.")
        began = records.by_subject(start)
        dayfirst = evident_order([column, began]) if self.dayfirst is None else self.dayfirst
        days, zero = _days(column, records.name, dayfirst), _days(began, records.name, dayfirst)
        if (column.dtype.kind in "fi") != (began.dtype.kind in "fi") and not np.isnan(days).all():
            raise InputError(f"Of {name} and {start}, one holds dates and the other numbers. They must be of one kind.")
        if (unknown := ~np.isnan(days) & np.isnan(zero[records.subjects]) & (records.subjects >= 0)).any():
            raise records.error(int(unknown.argmax()), name, f"but {start} is missing. Fill it in")
        dates = [own for own in conventional(data.frame, ["adt", "(visit)?date"]) if own != data.time]
        of_rows = None
        if dates and (data.frame[dates[0]].dtype.kind in "fi") == (began.dtype.kind in "fi"):
            of_rows = _days(data.frame[dates[0]], data.origin.name, dayfirst) - zero[data.row_subjects]
        return days - zero[records.subjects], _days_of_rows(data, name, of_rows)


def after_last(seen: np.ndarray) -> np.ndarray:
    """For each row, the position that follows its last true one."""
    return (seen * np.arange(1, seen.shape[1] + 1)).max(axis=1)


def _days(column: pd.Series, source: str, dayfirst: bool | None) -> np.ndarray:
    """Whole days since a fixed one; from dates, or from numbers of days as SAS and spreadsheets store them."""
    if column.dtype.kind != "M" and not (found := as_numbers(column))[1].any():
        return found[0]
    if (dates := parse_dates(column, source, dayfirst)) is None:
        row = column.index[found[1].argmax()]
        raise InputError(f"{column.name} must be a number or a date, but is not in row {row} of {source}.")
    return (dates.astype("datetime64[D]") - np.datetime64("2000-01-01")) / np.timedelta64(1, "D")


def _days_of_rows(data: Data, event: str, from_dates: np.ndarray | None) -> np.ndarray:
    """The days since treatment began, even if the trial's time is its visits' numbers."""
    if from_dates is not None:
        return from_dates
    if days := [name for name in conventional(data.frame, ["ady"]) if name != data.time]:
        return data.numbers(days[0]) - (data.numbers(days[0]) > 0)
    if data.time is not None and follows(data.time, _DAYS):
        return data.times
    raise InputError(
        f"{event} is a date or a study day, but the scores have none: their time is {data.time}. Give the events' "
        "time in that unit, or the first visit after each with visit=."
    )


def _firsts(data: Data, visits: Visits, clock: np.ndarray, subjects: np.ndarray, times: np.ndarray) -> np.ndarray:
    """The first visit after each event. A visit that was missed would have been at its usual time."""
    own = np.full((len(data.starts) - 1, len(visits.labels)), np.nan)
    own[data.row_subjects[visits.rows], visits.codes] = clock[visits.rows]
    if np.isnan(own).all(axis=0).any():
        raise InputError("A visit has no date or day on any row, so it cannot be told whether an event came before it.")
    usual = visits.times if clock is data.times else np.nanmedian(own, axis=0)
    own, times = own[subjects], times[:, None]
    later = np.where(np.isnan(own), usual, own) > times
    first = np.where(later.any(axis=1), later.argmax(axis=1), len(usual))
    return np.maximum(first, after_last(own <= times))
