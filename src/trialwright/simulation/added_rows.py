"""Some of the subjects' rows, and rows at new times among them.

An added row has the columns of the row after it, which govern the interval that it falls in, and no dose.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from trialwright.data.names import fold
from trialwright.expressions.columns import Dose, Elapsed, FirstRow, Number, Observed, Place, Seen, Since, Time
from trialwright.modeling.history import Subjects
from trialwright.modeling.structure import TIME


def insertion(starts: np.ndarray, before: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For rows added before these, which are in order: the starts, the row that each copies, and which are new."""
    source = np.insert(np.arange(starts[-1]), before, before)
    return starts + np.searchsorted(before, starts), source, np.append(source[:-1] == source[1:], False)


def rearranged(
    subjects: Subjects,
    starts: np.ndarray,
    source: np.ndarray,
    new: np.ndarray,
    times: np.ndarray,
    observed: Mapping[str, np.ndarray],
) -> Subjects:
    """The same subjects with copies of the `source` rows, of which the `new` are at these times.

    `observed` says which of the resulting rows observe each endpoint.
    """
    clock, rows = subjects.columns[TIME][source], np.arange(len(source))
    clock[new] = times
    firsts, masks = np.repeat(starts[:-1], np.diff(starts)), {fold(name): own for name, own in observed.items()}
    columns = {}
    for item, values in subjects.columns.items():
        match item.label:
            case Time():
                columns[item] = clock
            case Elapsed():
                columns[item] = np.where(rows == firsts, 0, clock - np.roll(clock, 1))
            case FirstRow():
                columns[item] = (rows == firsts) * 1.0
            case Observed(name) if fold(name) in masks:
                columns[item] = masks[fold(name)] * 1.0
            case Seen(name) | Since(name) if fold(name) in masks:
                earlier = np.append(-1, np.maximum.accumulate(np.where(masks[fold(name)], rows, -1))[:-1])
                seen = earlier >= firsts
                columns[item] = (
                    seen * 1.0 if isinstance(item.label, Seen) else np.where(seen, clock - clock[earlier], 0)
                )
            case label:
                columns[item] = (
                    np.where(new, blank, values[source]) if (blank := _blank(label)) is not None else values[source]
                )
    return replace(subjects, starts=starts, columns=columns)


def moved_back(subjects: Subjects, times: np.ndarray) -> Subjects:
    """With each subject's last row at an earlier time, and without its dose."""
    last, columns = subjects.starts[1:] - 1, dict(subjects.columns)
    for item, values in subjects.columns.items():
        if isinstance(item.label, Time | Elapsed | Since) or _blank(item.label) is not None:
            columns[item] = own = values.copy()
            if isinstance(item.label, Elapsed | Since):
                own[last] = np.where(own[last] > 0, times - (subjects.columns[TIME][last] - own[last]), 0)
            else:
                own[last] = times if isinstance(item.label, Time) else _blank(item.label)
    return replace(subjects, columns=columns)


def _blank(label: object) -> float | None:
    """What a part of a dose record is on a row without one; None for any other column."""
    if isinstance(label, Place):
        return -1
    return 0 if isinstance(label, Dose) or (isinstance(label, Number) and fold(label.name) == "amt") else None
