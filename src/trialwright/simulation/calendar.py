"""A trial as it was known at a date."""

import numpy as np

from trialwright.data import Data
from trialwright.errors import InputError
from trialwright.simulation.stopping import REASON, STOPPED


def known_at(trial: Data, followed: np.ndarray) -> Data:
    """The rows up to the time for which each subject has been followed, which is negative for one not yet enrolled."""
    limits = followed[trial.row_subjects]
    if not len(rows := np.flatnonzero((trial.times <= limits) & (limits >= 0))):
        raise InputError("That date comes before any data.")
    data = trial.take_rows(rows)
    if STOPPED in (columns := data.frame.columns) and REASON in columns:
        so_far = data.numbers(STOPPED) <= limits[rows]
        data = data.with_columns(**{name: data.frame[name].where(so_far) for name in (STOPPED, REASON)})
    return data
