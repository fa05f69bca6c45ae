"""`tw.with_dropout`."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from trialwright.data import Data, read
from trialwright.data.names import fold, match_column
from trialwright.data.tidy.events import DOSE_ITEMS
from trialwright.errors import InputError
from trialwright.simulation.covariates import constant_within
from trialwright.workflows.schedule import Schedule


def with_dropout(data: Any, score: str, name: str = "left", *, visit: str | None = None) -> Data:
    """The data with a column for `tw.Event(..., interval=True)`, made from the visits at which a score is missing.

    It is 0 on each score after time 0. A subject whose scores stop before the last visit gets a further row, with 1, at
    the usual time of the first visit that they never came back from. Columns that vary within subjects are empty there.

    visit: a column that names the visits, where their times differ between subjects.
    """
    data = read(data)
    if match_column(data.frame, name):
        raise InputError(f"The data have a column {name} already. Give the new one another name, with name=.")
    if data.time is None or (schedule := Schedule.of(data, score, visit)) is None:
        raise InputError(f"{data.column(score)} has no scores after time 0, so there is no telling who left.")
    visits, count = schedule.visits, len(data.starts) - 1
    last_visits, last_times = np.full(count, -1), np.zeros(count)
    np.maximum.at(last_visits, data.row_subjects[visits.rows], visits.codes)
    np.maximum.at(last_times, data.row_subjects[visits.rows], data.times[visits.rows])
    # A last visit may be so late that the next one's usual time has passed.
    missed = np.maximum(last_visits + 1, np.searchsorted(visits.times, last_times, "right"))
    who = np.flatnonzero(missed < len(visits.times))

    varying = [own for own in data.frame if not constant_within(data.frame[own], data.row_subjects)]
    added = data.frame.iloc[data.starts[who]].drop(columns=[*varying, schedule.score, *data.endpoints], errors="ignore")
    added[[own for own in data.frame if fold(own).upper() in DOSE_ITEMS - {"CMT", "ADM"}]] = 0
    added[[data.time, name]] = np.column_stack([visits.times[missed[who]], np.ones(len(who))])
    stayed = np.where(np.isin(np.arange(len(data)), visits.rows), 0.0, np.nan)
    frame = pd.concat([data.frame.assign(**{name: stayed}), added], ignore_index=True)
    frame = frame.take(np.lexsort((frame[data.time], np.append(data.row_subjects, who))))
    frame.index = pd.RangeIndex(1, len(frame) + 1)
    return replace(data, frame=frame, origin=data.origin.for_copy(f"{data.origin.name} with dropout"))
