"""Rows between a subject's own, at which to draw a model's curve."""

import numpy as np

from trialwright.data import Data
from trialwright.data.names import match_column

_POINTS = 150  # over a subject's whole time
_MOST_POINTS = 2000  # of a subject, however many doses there are
_IN_A_GAP = 16  # at least, while there is room: enough for a peak after each dose


def with_rows_between(data: Data) -> tuple[Data, np.ndarray]:
    """The data with rows that observe and do nothing, and the position of each of its own rows among them.

    A row's columns govern the interval that ends at it, so each new row copies the next of the data's own.
    """
    times, periods = data.times, data.row_periods
    gaps = np.where(np.diff(periods, prepend=-1) == 0, np.diff(times, prepend=0), 0)
    spans, sizes = np.bincount(periods, gaps)[periods], np.bincount(periods)[periods]
    least = np.clip(_MOST_POINTS // sizes, 1, _IN_A_GAP)
    counts = np.where(gaps > 0, np.maximum(least, _POINTS * gaps / np.where(spans > 0, spans, 1)), 0).astype(int)
    rows, own = np.repeat(np.arange(len(data)), counts + 1), np.cumsum(counts + 1) - 1
    added = ~np.isin(np.arange(len(rows)), own)
    # The last new row of a gap is at its very end, so that a dose there shows as a jump. They crowd after a dose.
    shares = 1 - np.maximum(own[rows] - np.arange(len(rows)) - 1, 0) / np.maximum(counts[rows], 1)
    shares **= np.where(np.roll(data.time_after_dose == 0, 1)[rows], 2, 1)
    frame = data.frame
    changed = {
        str(data.time): times[rows] - (1 - shares) * gaps[rows],
        "MDV": 1 * (added | ~data.observation_rows[rows]),
    }
    for name, value in {"EVID": 2, "AMT": 0, "RATE": 0, "CMT": np.nan}.items():
        if column := match_column(frame, name):
            changed[name] = frame[column].take(rows).mask(added, value).array
    return data.take_rows(rows).with_columns(**changed), own
