"""The further doses that ADDL stands for, as rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from trialwright.data.columns import as_numbers, changes, encode, gaps, group_codes, picked, sorting
from trialwright.data.files.source import check_size
from trialwright.data.names import counted, listed, match_column
from trialwright.data.tidy.censoring import usual_scores
from trialwright.data.tidy.dosing import on_rows
from trialwright.data.tidy.events import (
    DOSE_ITEMS,
    ROUNDING,
    SERIES,
    has_events,
    intervenes,
    item,
    observation_rows,
    unmarked_doses,
)
from trialwright.data.tidy.trial import Data
from trialwright.data.tidy.values import refuse

# A number of intervals that is this near to whole is whole. It is the ratio of two times that have been rounded.
_ROUNDING_OF_COUNTS = 1e-9


def check_doses(data: Data) -> Data:
    """Refuses the records that make no sense, while they are still the source's own rows, and notes what was found."""
    if not has_events(data.frame):
        return data
    on_rows(data, "MDV")
    dosing = data.dosing
    further, intervals = (on_rows(data, name, dosing.is_dose) for name in ("ADDL", "II"))
    if not match_column(data.frame, "AMT"):
        refuse(data, "ADDL", further != 0, "there is no AMT to repeat. Call the doses' column AMT.")
    wrong = (further < 0) | (further != np.floor(further)) | (intervals <= 0) | (data.time is None)
    reason = "it must be a whole number of further doses, with a time and with the interval between them in II."
    refuse(data, "ADDL", (further != 0) & (dosing.amount > 0) & wrong, reason)
    kinds = {
        "infusion": dosing.is_infusion,
        "steady-state dose": dosing.steady > 0,
        "reset": dosing.reset & ~changes(data.row_subjects),
        "negative CMT": dosing.turned_off,
    }
    found = [counted(int(rows.sum()), kind) for kind, rows in kinds.items() if rows.any()]
    notes = [f"Among the events: {listed(found)}."] if found else []
    if dosing.is_dose.any() and not match_column(data.frame, "AMT"):
        notes.append("EVID marks doses, but there is no AMT. A model with compartments needs their amounts so named.")
    if (doses := unmarked_doses(data.frame)).any():
        for name in usual_scores(data.frame)[:1]:
            if count := int((doses & (np.nan_to_num(as_numbers(data.frame[name])[0]) != 0)).sum()):
                notes.append(
                    f"{name} has a value on {counted(count, 'dose row')}, which is no observation. To use such "
                    "values, give each a row of its own, before or after the dose."
                )
    return data.noting(*notes) if notes else data


def doses_left_out(frame: pd.DataFrame, kept: np.ndarray, subject: Sequence[str]) -> list[str]:
    """A note if subjects keep observations but lose doses, as they do to a condition such as DVID == 1."""
    subjects = group_codes(frame, subject)
    lost = intervenes(frame) & ~kept & np.isin(subjects, subjects[kept & observation_rows(frame)])
    if not lost.any():
        return []
    who = counted(len(np.unique(subjects[lost])), "subject")
    return [f"where= left out {counted(int(lost.sum()), 'dose')} of {who} whose observations it kept. Is that meant?"]


def with_doses_written_out(data: Data) -> Data:
    """A row for each dose that ADDL adds, II apart, after any row at the same time; and AMT of 0 for no dose.

    A row's columns govern the interval that ends at it, as in NONMEM. So a further dose takes only its dose items from
    the row that it repeats, and the rest from the subject's next row, which leaves every covariate's course as it was.
    """
    frame = data.frame
    if (amounts := item(frame, "AMT")) is None:
        return data
    data = data.with_columns(AMT=amounts.astype(float))
    if not (further := on_rows(data, "ADDL", amounts > 0)).any():
        return data
    intervals, dosing = on_rows(data, "II", further > 0), data.dosing
    # A reset, or a steady state that replaces the amounts, begins a new regimen and cancels the doses still to come.
    begins = changes(data.row_subjects) | dosing.reset | (dosing.steady == 1)
    regimens, lasts = np.cumsum(begins) - 1, np.flatnonzero(np.roll(begins, -1))
    ends = np.maximum(data.times[lasts], np.roll(data.times, -1)[lasts])
    ends[np.isin(lasts + 1, data.starts)] = np.inf
    room = (ends[regimens] - data.times) / np.where(further > 0, intervals, 1)
    given = np.minimum(further, np.maximum(np.ceil(room * (1 - _ROUNDING_OF_COUNTS)) - 1, 0))
    check_size("the data, once ADDL is written out", len(frame) + int(given.sum()))
    doses = np.repeat(np.arange(len(frame)), given.astype(int))
    lengths = (np.arange(1, len(doses) + 1) - np.searchsorted(doses, doses)) * intervals[doses]
    times, slack = data.times[doses] + lengths, ROUNDING * (np.abs(data.times[doses]) + lengths)
    rows = np.concatenate([np.arange(len(frame)), doses])
    order = sorting(regimens[rows], encode(pd.Series(np.concatenate([data.times, times + slack])))[0])
    rows, added = rows[order], order >= len(frame)
    previous = np.maximum.accumulate(np.where(added, 0, rows))
    times, slack = (np.concatenate([own, new])[order] for own, new in ((data.times, times), (0 * data.times, slack)))
    times = np.where(times - data.times[previous] <= slack, data.times[previous], times)
    following = np.minimum(previous + 1, lasts[regimens[rows]])
    changed = _columns(data, rows, added, following)
    changed |= {str(data.time): times, "ADDL": 0, "II": np.where(added, 0, dosing.interval[rows])}
    series = on_rows(data, SERIES)
    changed[SERIES] = np.where(further > 0, series.max() + np.cumsum(further > 0), series).astype(np.int64)[rows]
    if match_column(frame, "SS"):
        changed["SS"] = np.where(added, 0, dosing.steady[rows])
    notes = [f"ADDL added {counted(len(doses), 'dose row')}."]
    if cancelled := int((further - given).sum()):
        notes.append(f"A reset or a new steady state cancels {counted(cancelled, 'more dose')} of ADDL, as in NONMEM.")
    return data.take_rows(rows).with_columns(**changed).noting(*notes)


def _columns(data: Data, rows: np.ndarray, added: np.ndarray, following: np.ndarray) -> dict[str, Any]:
    """The columns in which the `added` rows differ from the `rows` that they repeat."""
    columns: dict[str, Any] = {}
    for name, column in data.frame.items():
        if name in data.endpoints:
            columns[name] = picked(column, np.where(added, -1, rows))
        elif name.upper() in ("EVID", "MDV"):
            columns[name] = np.where(added, 1.0, np.nan_to_num(data.numbers(name))[rows])
        elif name.upper() not in DOSE_ITEMS and name not in data.key_columns:
            columns[name] = picked(column, np.where(added & ~gaps(column)[following], following, rows))
    return columns
