"""From a plain table to a trial's data."""

from typing import Any

import numpy as np
import pandas as pd

from trialwright.data.columns import encode
from trialwright.data.names import SUBJECTS, TIMES, conventional, find_column
from trialwright.data.tables import read_table
from trialwright.data.trial import Data
from trialwright.errors import InputError


def read(
    source: Any,
    *,
    subject: Any = None,
    time: str | None = None,
    arm: str | None = None,
    baseline: Any = None,
    start: Any = None,
    where: Any = None,
    missing: Any = None,
    repeats: bool = False,
    sheet: Any = None,
) -> Data:
    """Reads a trial's data from a file or a frame."""
    if isinstance(source, Data):
        return source
    frame = read_table(source, sheet=sheet, missing=missing)
    if where:
        frame = frame.query(where)
    names = [subject] if isinstance(subject, str) else subject or conventional(frame, SUBJECTS)[:1]
    if not names:
        raise InputError("Pass subject=.")
    keys = tuple(find_column(frame, name) for name in names)
    time = find_column(frame, time) if time else next(iter(conventional(frame, TIMES)), None)
    if time and start is not None:
        frame[time] = frame[time] - (frame[find_column(frame, start)] if isinstance(start, str) else start)
    if baseline:
        first = frame.drop_duplicates(list(keys))
        values = {find_column(frame, score): first[find_column(frame, name)] for score, name in baseline.items()}
        frame = pd.concat([first.assign(**{str(time): 0}, **values), frame])
    order = np.lexsort([encode(frame[name])[0] for name in [*keys, *([time] if time else [])]][::-1])
    return Data(frame.take(order), keys, time, arm and find_column(frame, arm), (), start is not None, repeats)
