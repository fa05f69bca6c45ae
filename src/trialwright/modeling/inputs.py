"""What a model asks of a data set: its columns, checked, as arrays with an entry for each row."""

import math
from collections.abc import Iterable
from functools import lru_cache

import numpy as np

from trialwright.data import Data
from trialwright.data.names import fold
from trialwright.errors import InputError
from trialwright.expressions.columns import (
    TIMED,
    Elapsed,
    FirstRow,
    Input,
    Level,
    Number,
    Observed,
    Previous,
    Score,
    Seen,
    Since,
    Supplied,
    Time,
)
from trialwright.expressions.functions import compute
from trialwright.expressions.graph import Expression, as_expression, leaves
from trialwright.families.family import arguments_of
from trialwright.modeling.structure import Structure, column


def checked_scores(structure: Structure, data: Data) -> dict[str, np.ndarray]:
    """Each endpoint's scores, NaN where it is not observed, once the data have passed the model's checks."""
    check_defaults(structure, data)
    found = {}
    for name, family in structure.endpoints.items():
        low, high = (end if math.isfinite(end) else None for end in family.support())
        found[name] = data.scores(name, low, high, family.discrete)
        observed = ~np.isnan(found[name])
        if not observed.any():
            raise InputError(f"{data.column(name)} has no observations.")
        require_columns(_arguments(structure, name), data, observed)
        for rule, condition in family.requirements(column(Score(name))).items():
            if as_expression(condition).kinds <= {"column"}:
                broken = observed & (on_rows([as_expression(condition)], data)[0] == 0)
                if broken.any():
                    row = int(broken.argmax())
                    raise InputError(f"{name} is {found[name][row]:g} in {data.place(row, name)}, but {rule}.")
    return found


def check_defaults(structure: Structure, data: Data, further: Iterable[str] = ()) -> None:
    """Refuses data, with any further columns, in which an argument's default would hide a column of its name."""
    if not structure.defaults:
        return
    columns = set(map(fold, [*data.frame.columns, *further, *(["time"] if data.time else [])]))
    if hidden := [name for name in structure.defaults if fold(name) in columns]:
        raise InputError(
            f"The argument {hidden[0]} of {structure.name} has a default, which would hide the column of that name. "
            "To use the column, remove the default. To use the default, rename the argument."
        )


@lru_cache(maxsize=1024)
def _arguments(structure: Structure, endpoint: str) -> tuple[Expression, ...]:
    return tuple(arguments_of(structure.conditionals[endpoint]))


@lru_cache(maxsize=1024)
def _columns(roots: tuple[Expression, ...]) -> list[Expression]:
    """Remembered, since a study asks the same of thousands of data sets."""
    return leaves(roots, "column")


def require_columns(roots: Iterable[Expression], data: Data, rows: np.ndarray) -> None:
    """Refuses data in which a column that the roots use is missing on any of these rows."""
    for item in _columns(tuple(roots)):
        if isinstance(item.label, Input):
            data.require(item.label.name, rows)


def on_rows(roots: list[Expression], data: Data) -> list[np.ndarray]:
    """The values of expressions that the data alone decide."""
    return compute(roots, column_values(roots, data))


def column_values(roots: Iterable[Expression], data: Data) -> dict[Expression, np.ndarray]:
    """The values of the roots' leaves that the data hold."""
    return {item: _values(item, data) for item in _columns(tuple(roots)) if not isinstance(item.label, Supplied)}


def _values(item: Expression, data: Data) -> np.ndarray:
    if data.time is None and isinstance(item.label, TIMED):
        raise InputError("The model uses time, but the data have no time column. Name it with time= (--time).")
    match item.label:
        case Number(name):
            return data.numbers(name)
        case Level(name, level):
            return (data.labels(name)[0] == data.level(name, level)).astype(float)
        case Score(name):
            return np.nan_to_num(data.observed(name))
        case Observed(name):
            return (~np.isnan(data.observed(name))).astype(float)
        case FirstRow():
            return _first_rows(data).astype(float)
        case Time():
            return data.times
        case Elapsed():
            return np.where(_first_rows(data), 0.0, np.diff(data.times, prepend=0.0))
    scores = data.observed(item.label.name)
    latest = np.maximum.accumulate(np.where(np.isnan(scores), -1, np.arange(len(scores))))
    earlier = np.append(-1, latest[:-1])
    values = {Seen: 1.0, Previous: scores[earlier], Since: data.times - data.times[earlier]}[type(item.label)]
    return np.where(earlier >= data.starts[data.row_subjects], values, 0.0)


def _first_rows(data: Data) -> np.ndarray:
    first = np.zeros(len(data), dtype=bool)
    first[data.starts[:-1]] = True
    return first
