"""From the source's order of rows to each subject's rows together, in order of time since treatment began."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from trialwright.data.columns import changes, encode, gaps, sorting
from trialwright.data.names import rows_note
from trialwright.data.reading import adam, layouts, periods
from trialwright.data.reading.moments import Moments, read_moments
from trialwright.data.reading.reuse import with_reused_ids_settled
from trialwright.data.reading.subjects import subject_codes
from trialwright.data.reading.timing import check_not_time_of_day, date_order, elapsed_times
from trialwright.data.tidy import events
from trialwright.data.tidy.trial import Data
from trialwright.errors import InputError


def in_order(data: Data, start: Any, dayfirst: bool | None, long: tuple[str, str] | None, reused_ids: Any) -> Data:
    """A source's rows sorted by subject and time since the start, without those that have no time."""
    frame, name, time = data.frame, data.origin.name, data.time
    subjects = subject_codes(frame, data.subject, name)
    if time is None:
        _check_no_start(start)
        moments = Moments(np.zeros(len(frame)))
    else:
        dayfirst = date_order(frame, time, start, dayfirst)
        moments = read_moments(frame, name, time, dayfirst)
        # Hours of the day go back each morning, which is no sign of a reused ID.
        check_not_time_of_day(frame, name, time, subjects, dayfirst)
    if not (is_sorted := _is_sorted(subjects, moments.on_one_clock)) or reused_ids is not None:
        if reused_ids in (None, "reset"):
            marked = periods.with_resets_added(data, subjects, moments.on_one_clock, reused_ids == "reset")
            if marked is not data or reused_ids:
                return in_order(marked, start, dayfirst, long, reused_ids and "same")
        keys, clock = data.subject, periods.unbroken_clock(frame, subjects, moments.on_one_clock)
        data = with_reused_ids_settled(data, subjects, clock, long[0] if long else None, reused_ids)
        if data.subject != keys:
            subjects, is_sorted = subject_codes(data.frame, data.subject, name), False
    if time is None:
        return data if is_sorted else data.take_rows(sorting(subjects))
    times, known, notes = elapsed_times(frame, name, time, moments, subjects, start, data.arm, dayfirst)
    data, times, kept = adam.with_flagged_baselines(replace(data, start_given=known).noting(*notes), times)
    data = data.with_columns(**{time: times})
    if not kept.all():
        data, subjects, times = data.take_rows(np.flatnonzero(kept)), subjects[kept], times[kept]
    if (untimed := np.isnan(times)).any():
        if untimed.all():
            raise InputError(f"{time} is missing on every row of {name}. Name another column with time= (--time).")
        data = _without_untimed(data, untimed, long)
        subjects, times = subjects[~untimed], times[~untimed]
    if (is_sorted and times is moments.values) or _is_sorted(subjects, times):
        return data
    if events.has_events(frame):
        times = periods.without_rounding(subjects, times)
        data = data.with_columns(**{time: times})
    return data.take_rows(
        sorting(subjects, periods.restarts_so_far(data, subjects, times), encode(pd.Series(times))[0])
    )


def counted_from(data: Data, start: Any) -> Data:
    """Data that are in order already, with their time counted from another start."""
    if data.time is None:
        _check_no_start(start)
        return data
    frame, name, moments = data.frame, data.origin.name, Moments(data.times)
    times, known, notes = elapsed_times(frame, name, data.time, moments, data.row_subjects, start, data.arm, None)
    return replace(data.with_columns(**{data.time: times}), start_given=known).noting(*notes)


def _check_no_start(start: Any) -> None:
    if start is not None:
        raise InputError("start= needs a time column. Name it with time= (--time).")


def _is_sorted(subjects: np.ndarray, times: np.ndarray) -> bool:
    return bool((subjects[1:] >= subjects[:-1]).all() and ((times[1:] >= times[:-1]) | changes(subjects)[1:]).all())


def _without_untimed(data: Data, untimed: np.ndarray, long: tuple[str, str] | None) -> Data:
    """Leaves out visits that never took place. Any score in such a row is remembered, to be refused when it is used."""
    rows = data.frame[untimed]
    if (acts := events.intervenes(rows)).any():
        kind = "reset" if events.reset_rows(rows)[acts][0] else "dose"
        raise InputError(f"The {kind} in row {rows.index[acts][0]} of {data.origin.name} has no {data.time}.")
    observed = rows[events.observation_rows(rows)]
    held = {str(name): observed.index[~gaps(column)] for name, column in observed.items()}
    if long is not None:
        scored = observed[~gaps(observed[long[1]])]
        held |= {layouts.endpoint_name(rows, long, level): part.index for level, part in scored.groupby(long[0])}
    origin = replace(data.origin, untimed={name: index[0] for name, index in held.items() if len(index)})
    data = replace(data, origin=origin).take_rows(np.flatnonzero(~untimed))
    return data.noting(rows_note(rows.index, f"with no {data.time}"))
