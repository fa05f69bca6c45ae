"""What a model asks of a data set: its columns, checked, as arrays with an entry for each row."""

import math
from collections.abc import Iterable
from dataclasses import replace
from functools import lru_cache

import numpy as np
import pandas as pd

from trialwright.data import Data
from trialwright.data.columns import changes, up_to_last
from trialwright.data.names import fold, match_column
from trialwright.data.tidy.dosing import refuse
from trialwright.errors import InputError
from trialwright.expressions.columns import (
    TIMED,
    Dose,
    Elapsed,
    FirstRow,
    Input,
    Level,
    Number,
    Observed,
    Occasion,
    Place,
    Previous,
    Score,
    Seen,
    Since,
    Supplied,
    Time,
)
from trialwright.expressions.functions import compute
from trialwright.expressions.graph import Expression, as_expression, is_constant, leaves, walk
from trialwright.families.censored import Mark
from trialwright.families.family import arguments_of
from trialwright.modeling.censoring import mark_values, takes_censored
from trialwright.modeling.dynamics.doses import dose_columns
from trialwright.modeling.hazards.accumulation import events_of
from trialwright.modeling.hazards.checks import check_events
from trialwright.modeling.structure import Structure, column
from trialwright.modeling.substitution import parts_of


def checked_scores(structure: Structure, data: Data) -> dict[str, np.ndarray]:
    """Each endpoint's scores, NaN where it is not observed, once the data have passed the model's checks."""
    check_defaults(structure, data)
    entries = {
        name: as_expression(event.entry) for name, event in events_of(structure).items() if event.entry is not None
    }
    check_events(structure, data, dict(zip(entries, on_rows(list(entries.values()), data), strict=True)))
    check_doses_are_taken(structure, data)
    found = {}
    for name, family in structure.endpoints.items():
        low, high = (end if math.isfinite(end) else None for end in family.support())
        censored = takes_censored(family, _columns(_arguments(structure, name)), data, name)
        found[name] = data.scores(name, low, high, family.discrete, censored)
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


def check_doses_are_taken(structure: Structure, data: Data) -> None:
    """Refuses dose records that the model would take for something else, or pass over."""
    for item in _columns(tuple(compartment.derivative for compartment in structure.compartments)):
        if isinstance(item.label, Number) and fold(item.label.name) == fold(data.time or ""):
            raise InputError(
                f"A derivative reads the time column as {item.label.name}. Call that argument `time`, which runs on "
                "between rows; or use m.row_time, which does not."
            )
    if not dose_columns(structure.compartments):
        if _reads_amounts(structure):
            data.require_plain_doses()
    elif match_column(data.frame, "AMT") is None and (empty := _read_but_empty(structure)):
        raise InputError(
            f"There are no doses, so the compartment {empty[0]} would stay empty. Data give each dose on a row of its "
            "own, in a column AMT, and a design with doses=. If nobody is dosed, add an AMT of 0."
        )
    elif data.dosing.turned_off.any() and all(is_constant(item.kept, 1) for item in structure.compartments):
        reason = "the model empties no compartment. Say which and when with m.compartment(..., kept=)."
        refuse(data, "CMT", data.dosing.turned_off, reason)


def _read_but_empty(structure: Structure) -> list[str]:
    """The compartments that an endpoint reads, and that nothing but a dose could fill."""
    empty = [item for item in structure.compartments if is_constant(item.initial, 0) and is_constant(item.added, 0)]
    for _ in structure.compartments:
        zero = _zeros([item.derivative for item in empty], {item.amount for item in empty})
        empty = [item for item in empty if item.derivative in zero]
    read = leaves(arguments_of(list(structure.endpoints.values())), "state")
    return [item.name for item in empty if item.amount in set(read)]


def _zeros(roots: list[Expression], given: set[Expression]) -> set[Expression]:
    """The parts of the formulas that are plainly 0 if the given ones are."""
    zero = set(given)
    for item in walk(roots):
        parts = [argument in zero for argument in item.arguments]
        if (
            is_constant(item, 0)
            or (item.operation == "multiply" and any(parts))
            or (item.operation in ("divide", "negative") and parts[0])
            or (item.operation in ("add", "subtract") and all(parts))
        ):
            zero.add(item)
    return zero


@lru_cache(maxsize=1024)
def _reads_amounts(structure: Structure) -> bool:
    used = leaves(parts_of(structure), "column")
    return bool(structure.compartments) or any(
        isinstance(item.label, Number) and fold(item.label.name) == "amt" for item in used
    )


def needed_between(structure: Structure, data: Data, observed: np.ndarray) -> list[tuple[list[Expression], np.ndarray]]:
    """The formulas that lead from row to row, and the rows that need them, up to each subject's last observation."""
    reached = up_to_last(data.starts, observed)
    needs = [(replace(structure, compartments=()).carried(), np.roll(reached & ~_first_rows(data), -1))]
    if compartments := structure.compartments:
        starts, places, initiating = _first_rows(data), np.full(len(data), -1), reached
        if dose_columns(compartments):
            starts |= data.dosing.reset | (data.dosing.steady == 1)
            places = np.where(reached, data.dose_compartments(tuple(item.name for item in compartments)), -1)
            initiating = data.dosing.rows_back == 0
        for k, item in enumerate(compartments):
            needs += [([item.derivative, item.added, item.kept], reached), ([item.initial], starts & reached)]
            needs += [(arguments_of([item.bioavailability, item.rate, item.duration]), places == k)]
            needs += [([item.lag], (places == k) & initiating)]
    return needs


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
        case Occasion(name):
            return _occasions(data, name)
        case Dose(part):
            return getattr(data.dosing, part).astype(float)
        case Place(compartments):
            return data.dose_compartments(compartments).astype(float)
        case Score(name):
            return np.nan_to_num(data.observed(name))
        case Observed(name):
            return (~np.isnan(data.observed(name))).astype(float)
        case Mark():
            return mark_values(item.label, data)
        case FirstRow():
            return _first_rows(data).astype(float)
        case Time():
            return data.times
        case Elapsed():
            return np.where(changes(data.row_periods), 0.0, np.diff(data.times, prepend=0.0))
    scores = data.observed(item.label.name)
    latest = np.maximum.accumulate(np.where(np.isnan(scores), -1, np.arange(len(scores))))
    earlier = np.append(-1, latest[:-1])
    values = {Seen: 1.0, Previous: scores[earlier], Since: data.times - data.times[earlier]}[type(item.label)]
    return np.where((earlier >= 0) & (data.row_periods[earlier] == data.row_periods), values, 0.0)


def _occasions(data: Data, name: str) -> np.ndarray:
    codes, levels = data.labels(name)
    known, numbers = codes >= 0, np.full(len(data), np.nan)
    subjects = data.row_subjects[known]
    pairs = pd.factorize(subjects * len(levels) + codes[known])[0]
    numbers[known] = pairs - pairs[np.searchsorted(subjects, subjects)]
    return numbers


def _first_rows(data: Data) -> np.ndarray:
    first = np.zeros(len(data), dtype=bool)
    first[data.starts[:-1]] = True
    return first
