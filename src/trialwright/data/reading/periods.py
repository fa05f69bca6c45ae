"""Time that starts again at a reset, as in a crossover. There the source's order of rows says what came first."""

import numpy as np
import pandas as pd

from trialwright.data.columns import changes, encode, sorting
from trialwright.data.names import conventional, counted
from trialwright.data.tidy import events
from trialwright.data.tidy.trial import Data
from trialwright.data.tidy.values import refuse


def without_rounding(subjects: np.ndarray, times: np.ndarray) -> np.ndarray:
    """A time that differs from the row before by rounding alone is the same time, so that their order holds."""
    same = ~changes(subjects)
    same[1:] &= np.abs(np.diff(times)) <= events.ROUNDING * np.abs(times[1:])
    return times[np.maximum.accumulate(np.where(same, 0, np.arange(len(times))))]


def unbroken_clock(frame: pd.DataFrame, subjects: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Times that run on through the resets within each block of a subject's rows, and go back only elsewhere."""
    if not events.has_events(frame):
        return times
    times, begins = without_rounding(subjects, times), changes(subjects)
    if not (resets := events.reset_rows(frame) & ~begins).any():
        return times
    before = pd.Series(times).ffill().shift().to_numpy()
    lost = np.where(resets & (times < before), before - times + 1, 0)
    return times + pd.Series(lost).groupby(np.cumsum(begins)).cumsum().to_numpy()


def with_resets_added(data: Data, subjects: np.ndarray, times: np.ndarray, everywhere: bool) -> Data:
    """A reset before each row at which a subject's time starts again: `everywhere`, or where a new occasion begins.

    The latter is Monolix's rule, and holds for a table of doses whose occasions are in order.
    """
    frame = data.frame
    occasions = conventional(frame, ["occ(asion)?"]) if events.item(frame, "AMT") is not None else []
    if not (everywhere or occasions):
        return data
    order = sorting(subjects)
    order = order[~np.isnan(times[order])]
    later = ~changes(subjects[order])
    again = later & (np.diff(without_rounding(subjects[order], times[order]), prepend=0) < 0)
    if not everywhere:
        steps = np.diff(encode(frame[occasions[0]])[0][order], prepend=0) * later
        again &= (steps > 0) & (steps >= 0).all()
    if not len(firsts := order[again & ~events.reset_rows(frame)[order]]):
        return data
    if (kinds := events.item(frame, "EVID")) is None:
        doses = data.dosing.is_dose
        refuse(data, "MDV", doses & data.observation_rows, "a table with resets needs a dose in a row of its own.")
        kinds = np.where(doses, 1, 2 * ~data.observation_rows)
    rows = np.sort(np.concatenate([np.arange(len(frame)), firsts]))
    added = np.append(rows[1:] == rows[:-1], False)
    columns = {"EVID": np.where(added, 3, kinds[rows])}
    for name, value in {"AMT": 0, "MDV": 1}.items():
        if events.item(frame, name) is not None:
            columns[name] = frame[data.column(name)].iloc[rows].mask(added, value).array
    where = "" if everywhere else f" with a new {occasions[0]}"
    note = f"Time starts again{where} in {counted(len(firsts), 'place')}; a reset (EVID 3) was put before each."
    return data.take_rows(rows).with_columns(**columns).noting(note)


def restarts_so_far(data: Data, subjects: np.ndarray, times: np.ndarray) -> np.ndarray:
    """For rows in the source's order, a number that rises wherever a subject's time starts again at a reset."""
    restarts = np.zeros(len(times), dtype=np.int64)
    if not (resets := events.reset_rows(data.frame)).any():
        return restarts
    order = sorting(subjects)
    owners, observes = subjects[order], data.observation_rows[order]
    back = ~changes(owners) & (np.diff(times[order], prepend=0) < 0)
    again = back & resets[order]
    # A subject's doses may be listed after all its observations. Then the step back to the first dose starts nothing.
    count = int(owners[-1]) + 1
    apart = np.bincount(owners, changes(observes) & ~changes(owners), count) == 1
    again &= ~(apart[owners] & np.roll(observes, 1))
    if (stray := back & ~again & (np.bincount(owners, again, count) > 0)[owners]).any():
        row = int(order[stray.argmax()])
        reset = int(order[(again & (owners == subjects[row])).argmax()])
        raise data.error(
            lambda place: (
                f"A subject's time starts again at the reset in {place(reset)}, so the order of its rows says which "
                f"period each is in. But time also goes back in {place(row)}, which is no reset. Put the subject's "
                "rows in the order in which they happened."
            )
        )
    restarts[order] = np.cumsum(again)
    return restarts
