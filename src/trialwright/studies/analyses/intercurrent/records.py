"""The rows that hold a trial's events: its own, or those of a subject-level file, each with its subject."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from trialwright.data import Data
from trialwright.data.columns import one_per_group, picked, plain
from trialwright.data.files.cells import clean_columns
from trialwright.data.files.tables import load
from trialwright.data.names import SUBJECTS, conventional, find_column, fold, listed, match_column
from trialwright.errors import InputError


@dataclass(frozen=True, eq=False)
class Records:
    data: Data
    name: str
    frame: pd.DataFrame
    subjects: np.ndarray  # each row's position among the trial's; -1 for somebody who is not in it
    value_labels: Any

    def column(self, name: str) -> pd.Series:
        try:
            return self.frame[find_column(self.frame, name)]
        except InputError as error:
            raise InputError(f"The events are looked for in {self.name}. {error}") from None

    def label(self, name: str, value: Any) -> str:
        return self.value_labels.get(self.column(name).name, {}).get(value, plain(value))

    def by_subject(self, name: str) -> pd.Series:
        """A value for each of the trial's subjects, from a column of the records or else of the trial."""
        if match_column(self.frame, name):
            column, subjects = self.column(name)[self.subjects >= 0], self.subjects[self.subjects >= 0]
        else:
            column, subjects = self.data.frame[self.data.column(name)], self.data.row_subjects
        first = one_per_group(column, subjects, len(self.data.starts) - 1)[0]
        return pd.Series(picked(column, first), picked(column.index.to_series(), first), name=column.name)

    def error(self, row: int, name: str, fault: str) -> InputError:
        subject, column = self.data.subjects[self.subjects[row]], self.column(name)
        label = " ".join(map(plain, subject if isinstance(subject, tuple) else [subject]))
        return InputError(
            f"{column.name} is {plain(column.iloc[row])} for subject {label} in {self.name}, {fault}.",
            anonymous=f"{column.name} has a value for a subject in {self.name}, {fault}.",
        )


def records_of(data: Data, source: Any) -> Records:
    if source is None:
        return Records(data, data.origin.name, data.frame, data.row_subjects, data.origin.value_labels)
    loaded = load(source.frame if isinstance(source, Data) else source, None, None, None, None)
    name = "the events' table" if loaded.name == "the data" else loaded.name
    keys = [match_column(loaded.frame, column) for column in data.subject]
    if keys == [None]:
        keys = [*conventional(loaded.frame, SUBJECTS), None][:1]
    if None in keys:
        raise InputError(f"To tell whose each event is, {name} needs the column {listed(data.subject)}.")
    frame = clean_columns(loaded, list(map(str, keys)), {}, None)[0]
    ours, theirs = _labels(data.subjects.to_frame()), _labels(frame[keys])
    # A spreadsheet turns 007 into 7, and the two files may have been through different ones.
    by_number = {_unpadded(label): k for k, label in enumerate(ours)}
    exact, by_number = {label: k for k, label in enumerate(ours)}, by_number if len(by_number) == len(ours) else {}
    subjects = np.array([exact.get(label, by_number.get(_unpadded(label), -1)) for label in theirs])
    if (subjects < 0).all():
        raise InputError(
            f"No subject of {name} is in the trial: its first is {' '.join(theirs[0])!r}, and the trial's is "
            f"{' '.join(ours[0])!r}.",
            anonymous=f"No subject of {name} is in the trial.",
        )
    return Records(data, name, frame, subjects, loaded.value_labels)


def _labels(keys: pd.DataFrame) -> list[tuple[str, ...]]:
    return [tuple(map(plain, row)) for row in keys.itertuples(index=False)]


def _unpadded(label: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(fold(part).lstrip("0") for part in label)
