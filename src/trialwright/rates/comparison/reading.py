"""A table with a row for each subject and arm, made into checked counts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from trialwright.data import find_column, read_table
from trialwright.data.columns import as_numbers, encode, find_level, plain
from trialwright.data.files.tables import missing_codes
from trialwright.data.names import as_list, counted, listed
from trialwright.errors import InputError
from trialwright.rates.distributions.sizes import LARGEST_COUNT, Floats, Integers
from trialwright.rates.inference.counts import Arm, Counts


@dataclass(frozen=True, eq=False)
class Sample:
    """The counts to analyse, the names of the control and the treated arm, and what was left out."""

    counts: Counts
    labels: tuple[str, str]
    left_out: dict[str, int]
    notes: tuple[str, ...]


def read_counts(
    source: Any,
    *,
    events: str,
    trials: str,
    arm: str,
    control: object,
    treated: object,
    subject: str | Sequence[str] | None,
    minimum_size: int,
    missing: Any = None,
    **reading: Any,
) -> Sample:
    """The subjects of two arms. A pair is left out whole if either half has to be."""
    names = as_list(subject)
    if missing is not None and not isinstance(missing, Mapping):
        missing = missing_codes(pd.DataFrame(columns=[events, trials, arm, *names]), missing, keys=[arm, *names])
    frame = read_table(source, missing=missing, **reading)
    events, trials, arm = (find_column(frame, name) for name in (events, trials, arm))
    if len({events, trials, arm}) < 3:
        raise InputError(f"The events, trials and arm must be three different columns, not {events}, {trials}, {arm}.")
    notes = list(frame.attrs.get("notes", ()))

    codes, found = encode(frame[arm])
    levels = [plain(level) for level in found]
    if (unnamed := (codes < 0) & frame[[events, trials]].notna().any(axis=1).to_numpy()).any():
        raise InputError(f"Row {frame.index[unnamed.argmax()]} has counts but no {arm}. Fill it in or remove the row.")
    chosen = _two_levels(arm, levels, control, treated)
    labels = levels[chosen[0]], levels[chosen[1]]
    if not (wanted := np.isin(codes, chosen)).all():
        notes.append(f"Left out {counted(int((~wanted).sum()), 'row')} in neither {labels[0]!r} nor {labels[1]!r}.")
        frame, codes = frame[wanted], codes[wanted]

    successes, sizes = _counts(frame[events]), _counts(frame[trials])
    if (above := successes > sizes).any():
        row = above.argmax()
        raise InputError(
            f"Row {frame.index[row]} has more events than trials: {events} is {successes[row]:.0f} and {trials} is "
            f"{sizes[row]:.0f}. The trials include the events. {_others(above)}".strip()
        )

    # Each group is an array of row positions, with a row for each arm that its subjects are in.
    if names:
        groups = [_pairs(frame, [find_column(frame, name) for name in names], codes == chosen[1], labels)]
    else:
        groups = [np.flatnonzero(codes == code)[None] for code in chosen]
    reasons = {
        "no_trials": (sizes == 0, "no trials"),
        "missing": (np.isnan(successes + sizes), "a missing count"),
        "too_few_trials": (sizes < minimum_size, f"fewer than {minimum_size} trials"),
    }
    left_out = {}
    for key, (unusable, reason) in reasons.items():
        lost = [unusable[group].any(0) for group in groups]
        rows = np.sort(np.concatenate([group[unusable[group]] for group in groups]))
        groups = [group[:, ~gone] for group, gone in zip(groups, lost, strict=True)]
        left_out[key] = sum(int(gone.sum()) for gone in lost)
        if rows.size:
            split = ", ".join(f"{gone.sum()} in {label!r}" for gone, label in zip(lost, labels, strict=False))
            notes.append(
                f"Left out {counted(left_out[key], 'subject')} with {reason}{' in a half' if names else f': {split}'} "
                f"({'row' if rows.size == 1 else 'rows'} {listed(frame.index[rows])})."
            )

    arms = [Arm(successes[rows], sizes[rows]) for group in groups for rows in group]
    for label, kept in zip(labels, arms, strict=True):
        if kept.subjects < 2:
            raise InputError(
                f"The arm {label!r} has {counted(kept.subjects, 'subject')} to analyse. It takes at least 2 to see "
                f"how subjects differ, with a row for each. {' '.join(notes)}".strip()
            )
    return Sample(Counts(arms[0], arms[1], paired=bool(names)), labels, left_out, tuple(notes))


def _two_levels(arm: str, levels: list[str], control: object, treated: object) -> tuple[int, int]:
    first = find_level(arm, levels, control)
    others = [code for code in range(len(levels)) if code != first]
    if treated is not None:
        if (second := find_level(arm, levels, treated)) == first:
            raise InputError(f"The control and the treated arm are both {levels[first]!r}.")
        return first, second
    if not others:
        raise InputError(f"The column {arm} holds only {levels[first]!r}, so there is no arm to compare it with.")
    if len(others) > 1:
        raise InputError(
            f"The column {arm} has {len(levels):,} levels: {listed(map(repr, levels))}. "
            f"Name the one to compare with {levels[first]!r}, by treated= (--treated)."
        )
    return first, others[0]


def _counts(column: pd.Series) -> Floats:
    """The column as counts, with NaN for a gap."""
    values, text = as_numbers(column)
    if (wrong := text | (values < 0) | (values > LARGEST_COUNT) | (values > np.floor(values))).any():
        row = wrong.argmax()
        cause = "is not a number" if text[row] else "is negative" if values[row] < 0 else "is not a whole number"
        cause = f"is above the limit of {LARGEST_COUNT:,}" if values[row] > LARGEST_COUNT else cause
        advice = "Correct it or, if it is a code for a missing value, declare it by missing= (--missing)."
        raise InputError(
            f"{column.name} must be a count, but {plain(column.iloc[row])!r} in row {column.index[row]} {cause}. "
            f"{advice} {_others(wrong)}".strip()
        )
    return values


def _pairs(frame: pd.DataFrame, names: list[str], treated: Any, labels: tuple[str, str]) -> Integers:
    """The positions of each subject's control and treated row, with the shape (2, subjects)."""
    subjects = np.zeros(len(frame), dtype=np.int64)
    for name in names:
        codes, levels = frame[name].factorize()
        if (codes < 0).any():
            raise InputError(f"Row {frame.index[codes.argmin()]} has no {name}, so it cannot be paired.")
        subjects = pd.factorize(subjects * len(levels) + codes)[0]

    def called(row: Any) -> str:
        return ", ".join(f"{name} {plain(frame[name].iloc[row])}" for name in names)

    slots = 2 * subjects + treated
    filled = np.bincount(slots, minlength=2 * (subjects.max() + 1))
    if (repeated := filled[slots] > 1).any():
        rows = np.flatnonzero(slots == slots[repeated.argmax()])
        raise InputError(
            f"The subject with {called(rows[0])} has several rows for {labels[int(treated[rows[0]])]!r} (rows "
            f"{listed(frame.index[rows])}). Add up its counts or, if these are different subjects, also name the "
            "column that tells them apart in subject= (--subject site,id)."
        )
    if (alone := filled[slots ^ 1] == 0).all():
        raise InputError(
            "subject= (--subject) pairs the arms, but no subject is in both. For parallel arms, leave it out."
        )
    if alone.any():
        row = alone.argmax()
        raise InputError(
            f"The subject with {called(row)} (row {frame.index[row]}) is unpaired: it has no row for "
            f"{labels[not treated[row]]!r}. Add that row, or remove the subject. {_others(alone)}".strip()
        )
    return slots.argsort().reshape(-1, 2).T


def _others(wrong: Any) -> str:
    more = int(wrong.sum()) - 1
    return f"The same goes for {counted(more, 'other row')}." if more else ""
