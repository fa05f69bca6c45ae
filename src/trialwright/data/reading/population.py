"""The subjects and rows that the user chose, and how to say so without naming a subject."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from trialwright.data.columns import GAPS, NO, YES, factorize, flagged, group_codes, one_per_group, plain
from trialwright.data.names import SUBJECTS, as_list, conventional, counted, find_column, fold, listed
from trialwright.data.reading.selection import select
from trialwright.errors import InputError

_POPULATION_FLAGS = r"(m?itt|m?fas|saf|pp(rot|s)?|eff|eval|compl?|rand|enrl|pk)\d*fl"


@dataclass(eq=False)
class Population:
    rows: np.ndarray
    notes: list[str] = field(default_factory=list)
    sentences: list[str] = field(default_factory=list)
    # The columns that the choice looked at, and whether any of them tells who a subject is.
    columns: list[str] = field(default_factory=list)
    names_subjects: bool = False


def choose(frame: pd.DataFrame, rows: np.ndarray, subject: Sequence[str], population: Any, where: Any) -> Population:
    """Those of `rows` that have each flag of `population` and meet the condition `where`."""
    chosen = Population(rows)
    if population is None and where is None:
        return chosen
    subjects = _subjects(frame, subject)

    def keep(these: np.ndarray, wording: str, option: str) -> None:
        before, chosen.rows = chosen.rows, chosen.rows & these
        had, has = np.bincount(subjects, before), np.bincount(subjects, chosen.rows)
        whole = (had == has)[has > 0].all()
        part = "" if whole else f", {chosen.rows.sum():,} of {counted(int(before.sum()), 'row')}"
        chosen.sentences.append(
            f"{wording}: {np.count_nonzero(has):,} of {counted(int(np.count_nonzero(had)), 'subject')}{part}."
        )
        if (rejected := before & ~these).any():
            chosen.notes.append(f"Left out {counted(int(rejected.sum()), 'row')} by {option}=.")

    for name in (find_column(frame, given) for given in as_list(population)):
        members = _members(frame[name])
        keep(members, f"{name} is {plain(frame[name].iloc[int(members.argmax())])}", "population")
        chosen.columns.append(name)
    if where is not None:
        selection = select(frame, where)
        chosen.columns += selection.columns
        chosen.names_subjects = any(identifies(frame, name, subject, subjects) for name in selection.columns)
        hidden = f"A condition on {listed(selection.columns)}"
        keep(selection.rows, hidden if chosen.names_subjects else selection.wording, "where")
    return chosen


def unused_flags(frame: pd.DataFrame, chosen: Population, subject: Sequence[str]) -> list[str]:
    """A note on ADaM's population flags, unless one has been applied or none would leave anybody out."""
    names = conventional(frame, [_POPULATION_FLAGS])
    if not names or set(names) & set(chosen.columns):
        return []
    subjects = _subjects(frame, subject)
    count = int(np.count_nonzero(np.bincount(subjects, chosen.rows)))
    sizes = {name: np.count_nonzero(np.bincount(subjects, chosen.rows & flagged(frame[name]))) for name in names}
    if not (smaller := [name for name, size in sizes.items() if 0 < size < count]):
        return []
    return [
        f"No population flag was applied. Of {counted(count, 'subject')}, they mark: "
        f"{listed(f'{name} {size:,}' for name, size in sizes.items())}. To apply one, pass "
        f"population={smaller[0]!r} (--population {smaller[0]})."
    ]


def _subjects(frame: pd.DataFrame, subject: Sequence[str]) -> np.ndarray:
    return group_codes(frame, subject) if subject else np.arange(len(frame))


def _members(column: pd.Series) -> np.ndarray:
    levels = [plain(level) for level in factorize(column)[1]]
    if not all(fold(level) in (*YES, *NO, *GAPS) for level in levels):
        raise InputError(
            f"population= takes a flag of Y and N, or 1 and 0, but {column.name} has {listed(map(repr, levels), 4)}. "
            "To choose by another column, pass where= (--where)."
        )
    if not (members := flagged(column)).any():
        raise InputError(f"{column.name} is not Y for any subject.")
    return members


def identifies(frame: pd.DataFrame, name: str, subject: Sequence[str], subjects: np.ndarray) -> bool:
    """Whether a column is an identifier, by its role or its name, or by having a value of its own for each subject."""
    if name in subject or name in conventional(frame, SUBJECTS):
        return True
    count = int(subjects.max()) + 1
    first, differs = one_per_group(frame[name], subjects, count)
    return count > 2 and not differs.any() and 2 < frame[name].nunique() == np.count_nonzero(first >= 0)
