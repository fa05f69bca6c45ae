"""The further doses that ADDL stands for, as rows."""

from typing import Any

import numpy as np
import pandas as pd

from trialwright.data.columns import encode, gaps, picked, sorting
from trialwright.data.events import DOSE_ITEMS, item
from trialwright.data.names import counted
from trialwright.data.source import check_size
from trialwright.data.trial import Data

# Times that differ by less than this share of their size differ by rounding alone, as 3 * 0.7 and 2.1 do.
_ROUNDING = 1e-12


def with_doses_written_out(data: Data) -> Data:
    """A row for each dose that ADDL adds, II apart, after any row at the same time; and AMT of 0 for no dose.

    A row's columns govern the interval that ends at it, as in NONMEM. So a further dose takes only its dose items from
    the row that it repeats, and the rest from the subject's next row, which leaves every covariate's course as it was.
    """
    frame = data.frame
    if (amounts := item(frame, "AMT")) is None:
        return data
    data = data.with_columns(AMT=amounts.astype(float))
    if (further := item(frame, "ADDL")) is None or not (further := further * (amounts != 0)).any():
        return data
    intervals = item(frame, "II")
    intervals = np.zeros(len(frame)) if intervals is None else intervals
    wrong = (further != 0) & ((further < 0) | (further != np.floor(further)) | (intervals <= 0))
    if wrong.any() or data.time is None:
        row = int((wrong if wrong.any() else further > 0).argmax())
        raise data.error(
            lambda place: (
                f"ADDL in {place(row)} must be a whole number of further doses, with a time and with the interval "
                "between them in II."
            )
        )
    check_size("the data, once ADDL is written out", len(frame) + int(further.sum()))
    doses = np.repeat(np.arange(len(frame)), further.astype(int))
    lengths = (np.arange(1, len(doses) + 1) - np.searchsorted(doses, doses)) * intervals[doses]
    times, slack = data.times[doses] + lengths, _ROUNDING * (np.abs(data.times[doses]) + lengths)
    rows = np.concatenate([np.arange(len(frame)), doses])
    order = sorting(data.row_subjects[rows], encode(pd.Series(np.concatenate([data.times, times + slack])))[0])
    rows, added = rows[order], order >= len(frame)
    previous = np.maximum.accumulate(np.where(added, 0, rows))
    times, slack = (np.concatenate([own, new])[order] for own, new in ((data.times, times), (0 * data.times, slack)))
    times = np.where(times - data.times[previous] <= slack, data.times[previous], times)
    following = np.minimum(previous + 1, data.starts[1:][data.row_subjects[rows]] - 1)
    changed = _columns(data, rows, added, following) | {data.time: times, "ADDL": 0, "II": 0}
    return data.take_rows(rows).with_columns(**changed).noting(f"ADDL added {counted(len(doses), 'dose row')}.")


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
