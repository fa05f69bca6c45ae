"""IDs that are used twice. NONMEM takes each unbroken block of an ID for a subject, where sorting would merge them."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from trialwright.data.columns import changes, encode, factorize, group_codes, sorting
from trialwright.data.names import counted, listed, match_column
from trialwright.data.tidy import events
from trialwright.data.tidy.trial import Data
from trialwright.errors import InputError


@dataclass(frozen=True, eq=False)
class _Restarts:
    """Stretches of rows that go back in a subject's time, each paired with the earlier stretch that it overlaps."""

    rows: np.ndarray  # where each begins
    earlier: np.ndarray  # where that earlier stretch begins
    like_new: np.ndarray  # whether it could be another subject or occasion, and not merely some rows out of place


def with_reused_ids_settled(
    data: Data, subjects: np.ndarray, times: np.ndarray, endpoint: str | None, choice: str | None
) -> Data:
    """Data in the source's order. Refuses an ID whose time starts again, unless `choice` is "same" or "new"."""
    if choice not in (None, "same", "new"):
        raise InputError(f"reused_ids= must be 'same', 'new' or 'reset', not {choice!r}.")
    if choice == "same":
        return data
    restarts = _restarts(data, subjects, times, endpoint)
    if choice == "new":
        firsts = changes(subjects)
        firsts[restarts.rows[restarts.like_new] if restarts else []] = True
        return _split(data, subjects, firsts)
    if restarts is None:
        return data
    if restarts.like_new.any():
        raise _error(data, restarts)
    places = counted(len(restarts.rows), "place")
    first = data.frame.index[restarts.rows.min()]
    return data.noting(f"A subject's rows were out of order in {places}, first in row {first}, and were sorted.")


def _restarts(data: Data, subjects: np.ndarray, times: np.ndarray, endpoint: str | None) -> _Restarts | None:
    """None if there are none, or if the source is not laid out subject by subject in order of time at all."""
    timed = np.flatnonzero(~untimed) if (untimed := np.isnan(times)).any() else None
    if timed is not None:
        subjects, times = subjects[timed], times[timed]
    continued = np.flatnonzero(subjects[1:] == subjects[:-1]) + 1
    steps = times[continued] - times[continued - 1]
    back = continued[steps < 0]
    # In shuffled rows a subject seldom has two together, and its time goes back as often as forward.
    has_events = events.has_events(data.frame)
    scattered = 3 * (len(continued) - len(back)) < len(times)
    if scattered or (1 if has_events else 2) * len(back) > np.count_nonzero(steps > 0) or not len(times):
        return None
    begins = changes(subjects)
    blocks = np.cumsum(begins)
    begins[back] = True
    firsts = np.flatnonzero(begins)
    if np.bincount(subjects[firsts]).max() == 1:
        return None
    lasts = np.append(firsts[1:], len(times)) - 1
    rows = np.arange(len(times)) if timed is None else timed
    before, after = _pairs(subjects[firsts], np.cumsum(begins) - 1, _kinds(data.frame, endpoint)[rows])
    (start, end), (earlier_start, earlier_end) = ((times[firsts[at]], times[lasts[at]]) for at in (after, before))
    if not (overlaps := (start < earlier_end) | ((start == earlier_start) & (end > start))).any():
        return None
    like_new = np.ones(len(after), dtype=bool)
    if not has_events:
        # Within one block, visits sorted by their names go back too, and so do replicates listed one after another.
        again = (start <= earlier_start) & (end >= earlier_start) & (not data.repeats)
        apart = blocks[firsts[after]] != blocks[firsts[before]]
        like_new = (end > start) & (earlier_end > earlier_start) & (apart | again)
    return _Restarts(rows[firsts[after]][overlaps], rows[firsts[before]][overlaps], like_new[overlaps])


def _kinds(frame: pd.DataFrame, endpoint: str | None) -> np.ndarray:
    """0 for a dose or another event, and a number above it for each endpoint. Each kind may have rows of its own."""
    return events.observation_rows(frame) * (1 if endpoint is None else factorize(frame[endpoint])[0] + 2)


def _pairs(owners: np.ndarray, stretches: np.ndarray, kinds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each pair of stretches that follow each other among those of one subject with rows of one kind."""
    size = int(kinds.max()) + 1
    stretches, kinds = np.divmod(pd.unique(stretches * size + kinds), size)
    order = sorting(owners[stretches], kinds)
    stretches, kinds = stretches[order], kinds[order]
    follows = np.flatnonzero(~changes(owners[stretches], kinds))
    after, before = np.divmod(np.unique(stretches[follows] * len(owners) + stretches[follows - 1]), len(owners))
    return before, after


def _split(data: Data, subjects: np.ndarray, firsts: np.ndarray) -> Data:
    """A subject for each block of rows, told from others of its ID by a new column that counts the ID's uses."""
    owners = subjects[firsts]
    uses = pd.Series(owners).groupby(owners).cumcount().to_numpy() + 1
    if uses.max() == 1:
        return data
    frame, name = data.frame, "use"
    while match_column(frame, name):
        name += "_"
    frame[name] = uses[np.cumsum(firsts) - 1]
    return replace(data, frame=frame, subject=(*data.subject, name)).noting(
        f"{counted(int((uses == 1).sum()), 'ID')} stand for {len(uses):,} subjects; the column {name} tells them apart."
    )


def _error(data: Data, restarts: _Restarts) -> InputError:
    later, earlier = restarts.rows[restarts.like_new], restarts.earlier[restarts.like_new]
    more = f" That happens {len(later):,} times." if len(later) > 1 else ""
    key = "If another column is part of what identifies a subject, name both with subject= (--subject)."
    if apart := _telling_apart(data, earlier, later):
        subject = [apart[0], *data.subject]
        key = (
            f"They differ in {listed(apart, 4)}. If {apart[0]} is part of what identifies a subject, pass "
            f"subject={subject} (--subject {','.join(subject)}); to keep one of its values, pass where= (--where)."
        )
    blocks = np.cumsum(changes(group_codes(data.frame, data.subject)))
    if (blocks[earlier] == blocks[later]).all() and not events.has_events(data.frame):
        same = "If it is the same subject, pass reused_ids='same' or, for true replicates, repeats=True (--repeats)."
    else:
        same = "If it is the same subject, pass reused_ids='same'."
    if events.has_events(data.frame):
        same += " If it is the same subject after a washout, pass reused_ids='reset'."
    return data.error(
        lambda place: (
            f"A subject's time starts again: {place(int(earlier[0]))} and {place(int(later[0]))} each begin a block "
            f"of its rows.{more} {key} If each block is a new subject, as in NONMEM, pass "
            f"reused_ids='new' (--reused-ids new). {same}"
        )
    )


def _telling_apart(data: Data, earlier: np.ndarray, later: np.ndarray) -> list[str]:
    """The columns that differ between each such pair of blocks and keep their value in them; fewest levels first."""
    sizes = {}
    for name, column in data.frame.items():
        if name not in (*data.key_columns, *data.endpoints) and str(name).upper() not in events.DOSE_ITEMS:
            codes, levels = encode(column)
            steady = all(
                (codes[rows] == codes[np.minimum(rows + 1, len(codes) - 1)]).all() for rows in (earlier, later)
            )
            if steady and (codes[earlier] != codes[later]).all():
                sizes[str(name)] = len(levels)
    return sorted(sizes, key=sizes.__getitem__)
