"""Who is at risk at each time of an event."""

from dataclasses import dataclass

import numpy as np

from trialwright.data import Data
from trialwright.data.columns import changes
from trialwright.errors import InputError
from trialwright.modeling.hazards.records import check_at_risk, check_single, event_records, first_events


@dataclass(frozen=True, eq=False)
class Spells:
    """Stretches of time at risk, (start, stop], each of which may end in an event."""

    rows: np.ndarray  # of the data: the one that ends each
    start: np.ndarray  # minus infinity for a subject who is there from the beginning
    stop: np.ndarray
    event: np.ndarray

    def take(self, which: np.ndarray) -> "Spells":
        return Spells(self.rows[which], self.start[which], self.stop[which], self.event[which])


def spells_of(
    data: Data, endpoint: str, entry: str | None, repeated: bool | str, changes: np.ndarray | None = None
) -> Spells:
    """Each subject's follow-up, cut at their events and after each row where `changes` holds.

    `repeated` is False to refuse a second event, "first" to stop at the first, or True.
    """
    records, rows, subjects = event_records(data, endpoint), np.arange(len(data)), data.row_subjects
    if not repeated:
        check_single(
            data, endpoint, records, 'pass repeated="first" for the time to the first, or tw.Cox repeated=True'
        )
    known = ~np.isnan(records) & (rows <= first_events(data, records) if repeated == "first" else True)
    if not known.any():
        raise InputError(f"{data.column(endpoint)} has no records.")
    last = np.maximum.reduceat(np.where(known, rows, -1), data.starts[:-1])[subjects]
    cuts = (records == 1) | (rows == last) | (False if changes is None else changes)
    ends = np.flatnonzero(cuts & (rows <= last))
    stop, event = data.times[ends], records[ends] == 1
    follows = np.diff(subjects[ends], prepend=-1) == 0
    start = np.where(follows, np.roll(stop, 1), -np.inf)
    if entry is None:
        check_at_risk(data, endpoint, known & (records == 1) & (data.times < 0), "time 0")
    else:
        data.require(entry, np.isin(rows, ends))
        check_at_risk(data, endpoint, known & (records == 1) & (data.times <= data.numbers(entry)), data.column(entry))
        start = np.maximum(start, data.numbers(entry)[ends])
    if (tied := event & (start >= stop)).any():
        row = int(ends[tied.argmax()])
        raise data.error(
            lambda place: f"The event in {place(row)} has the time of the row before it. Give each time one row."
        )
    return Spells(ends, start, stop, event).take((start < stop) & (stop >= 0))


@dataclass(frozen=True, eq=False)
class RiskSets:
    """The distinct times of events, stratum after stratum. A spell is at risk at those from `first` to before `end`."""

    times: np.ndarray
    strata: np.ndarray
    first: np.ndarray
    end: np.ndarray
    event: np.ndarray

    @classmethod
    def of(cls, spells: Spells, strata: np.ndarray | int = 0) -> "RiskSets":
        strata = np.broadcast_to(strata, len(spells.stop))
        order = spells.stop.argsort()
        order = order[strata[order].astype(np.min_scalar_type(strata.max(initial=0))).argsort(kind="stable")]
        opens = changes(strata[order], spells.stop[order])
        ties, places = opens.cumsum() - 1, order[opens]
        has_event = np.bincount(ties, spells.event[order], len(places)) > 0
        times, own, end = spells.stop[places[has_event]], strata[places[has_event]], np.empty_like(order)
        end[order] = has_event.cumsum()[ties]
        first, late = own.searchsorted(np.arange(strata.max(initial=0) + 1))[strata], spells.start > -np.inf
        # Complex numbers sort by their real part, and then by their imaginary one.
        first[late] = (own + 1j * times).searchsorted(strata[late] + 1j * spells.start[late], "right")
        return cls(times, own, first, end, spells.event)

    def at_risk(self, values: np.ndarray) -> np.ndarray:
        """The sum of the spells' values over those at risk, at each time.

        It is built up from the last time, since a difference of large sums would lose the small sets at the end.
        """
        size = len(self.times) + 1
        joining = np.bincount(self.end, values, size) - np.bincount(self.first, values, size)
        return joining[:0:-1].cumsum()[::-1]

    def with_event(self, values: np.ndarray) -> np.ndarray:
        """The sum of the spells' values over those that end in an event, at each time."""
        return np.bincount(self.end[self.event] - 1, values[self.event], len(self.times))

    def over_spells(self, values: np.ndarray) -> np.ndarray:
        """The sum of the times' values, (times, ...), over those at which each spell is at risk."""
        totals = np.concatenate([np.zeros((1, *values.shape[1:])), values.cumsum(axis=0)])
        return totals[self.end] - totals[self.first]


def kaplan_meier(spells: Spells) -> tuple[np.ndarray, np.ndarray]:
    """The times of events, and the share still free of the event after each."""
    sets, ones = RiskSets.of(spells), np.ones(len(spells.stop))
    return sets.times, np.cumprod(1 - sets.with_event(ones) / sets.at_risk(ones))


def median_time(times: np.ndarray, survival: np.ndarray) -> float:
    """Where the curve falls to a half; the middle of a step that lies at a half; NaN if it stays above."""
    reached, passed = np.flatnonzero(survival < 0.5 + 1e-9), np.flatnonzero(survival < 0.5 - 1e-9)
    return float(times[reached[0]] + times[(passed if len(passed) else reached)[0]]) / 2 if len(reached) else np.nan
