"""The follow-up that a real trial's subjects would have had, but for their events.

A simulation on the observed rows alone would end each subject's follow-up twice: at the real event, and at a drawn one.
So a subject whose event ended it goes on with the later rows of a random subject of the same arm who was then still
followed, and so on if that one's ended too. That draws the end of follow-up from Kaplan and Meier's estimate of its
distribution, as in Efron's (1967) redistribution to the right.
Columns that are constant within subjects stay their own.
"""

from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from trialwright.data import Data
from trialwright.data.names import fold
from trialwright.data.tidy.events import DOSE_ITEMS
from trialwright.data.tidy.runs import runs
from trialwright.families.event import Event
from trialwright.modeling.hazards.records import event_records
from trialwright.simulation.covariates import constant_within
from trialwright.simulation.templates import column_for


def without_events(data: Data, events: Mapping[str, Event], scores: Collection[str], inputs: Collection[str]) -> Data:
    """The data with 0 on each planned record of these events. `inputs` are the columns that the model reads."""
    records = {name: event_records(data, name) for name in events if column_for(data, name)}
    if not any((own == 1).any() for own in records.values()):
        return data
    frame, last = data.frame, data.starts[1:] - 1
    columns = set(filter(None, (column_for(data, name) for name in (*scores, *data.endpoints))))
    columns -= set(map(data.column, records))
    scored = np.any(
        [np.zeros(len(data), dtype=bool), *(frame[name].notna() & data.observation_rows for name in columns)], axis=0
    )

    def rows_with(terminal: bool, interval: bool) -> np.ndarray:
        marks = [
            own == 1
            for name, own in records.items()
            if (events[name].is_terminal, events[name].interval) == (terminal, interval)
        ]
        return np.any([np.zeros(len(data), dtype=bool), *marks], axis=0)

    missed, ends = rows_with(True, True), rows_with(True, True) | rows_with(True, False)
    stops = np.minimum.reduceat(np.where(ends, np.arange(len(data)), len(data)), data.starts[:-1])
    ended = stops < len(data)
    end_times = data.times[np.where(ended, stops, last)]
    # Some rows are there only because of an event: unless one has scores, or the columns of an interval, it goes.
    alike = np.ones(len(data), dtype=bool)
    for name in filter(None, (column_for(data, name) for name in inputs)):
        alike &= np.diff(data.labels(name)[0], append=-2) == 0
    alike[last] = False
    # A subject who was found to have left at a visit was last known to be followed at the one before.
    unseen = ended & (missed & ~scored)[np.minimum(stops, last)]
    known = (scored | np.any([own == 0 for own in records.values()], axis=0)) & (
        data.times < end_times[data.row_subjects]
    )
    before = np.maximum.reduceat(np.where(known, data.times, 0).clip(0), data.starts[:-1])
    free_until, resume = np.where(unseen, before, end_times), np.where(unseen, (before + end_times) / 2, end_times)
    dropped = (ends & ~scored) | (rows_with(False, False) & ~scored & alike) | (data.times > resume[data.row_subjects])

    owners, rows = _with_borrowed_rows(data, ~dropped, np.where(ended, stops, -1), free_until, resume)
    whole = frame.take(rows).set_axis(pd.RangeIndex(1, len(rows) + 1))
    for name in frame.columns.difference([str(data.time), *columns, *map(data.column, records)]):
        if fold(name).upper() not in DOSE_ITEMS and constant_within(frame[name], data.row_subjects):
            own_rows = np.where(data.row_subjects[rows] == owners, rows, np.minimum(stops, last)[owners])
            whole[name] = frame[name].array.take(own_rows)
    able = np.flatnonzero(data.observation_rows[rows])
    final = np.isin(np.arange(len(rows)), able[np.diff(owners[able], append=-1) != 0])
    for name, own in records.items():
        had = np.logical_or.reduceat(own == 1, data.starts[:-1]) & (not events[name].repeated)
        lacking = (had | ended)[owners]
        earlier = np.fmax.accumulate(np.where(own == 1, data.row_subjects, -1)) == data.row_subjects
        visits = events[name].interval & (scored & earlier)[rows] & (not events[name].repeated)
        whole[data.column(name)] = np.where(~np.isnan(own[rows]) | (lacking & final) | visits, 0.0, np.nan)
    return replace(data, frame=whole, origin=data.origin.for_copy(data.origin.name))


def _with_borrowed_rows(
    data: Data, kept: np.ndarray, stops: np.ndarray, free_until: np.ndarray, resume: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's subject, and the row that it copies.

    For each subject: the row of the event that ended follow-up, or -1; the last time that it was known to be followed;
    and the time after which it needs another's rows.
    """
    arms = data.labels(data.arm)[0][data.starts[:-1]] if data.arm else np.zeros(len(stops))
    random, kept_rows = np.random.default_rng(0), np.flatnonzero(kept)
    starts = np.searchsorted(kept_rows, data.starts)
    owners, rows = [data.row_subjects[kept]], [kept_rows]
    for arm in np.unique(arms):
        members = np.flatnonzero(arms == arm)
        members = members[np.argsort(free_until[members], kind="stable")]
        needy = lenders = members[stops[members] >= 0]
        while len(needy):
            first = np.searchsorted(free_until[members], resume[lenders], "right")
            alone = first == len(members)
            closing = alone & ~kept[stops[lenders]]  # with nobody left to follow, the last event's row is the end
            owners.append(needy[closing])
            rows.append(stops[lenders[closing]])
            needy, since = needy[~alone], resume[lenders[~alone]]
            lenders = members[random.integers(first[~alone], len(members))]
            sizes = np.diff(starts)[lenders]
            own = kept_rows[runs(starts[lenders], sizes)[1]]
            later = data.times[own] > np.repeat(since, sizes)
            owners.append(np.repeat(needy, sizes)[later])
            rows.append(own[later])
            needy, lenders = needy[stops[lenders] >= 0], lenders[stops[lenders] >= 0]
    order = np.argsort(np.concatenate(owners), kind="stable")
    return np.concatenate(owners)[order], np.concatenate(rows)[order]
