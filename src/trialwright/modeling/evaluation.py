"""A model's values on rows, for given parameters and random effects."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np

from trialwright.expressions.columns import Membership
from trialwright.expressions.functions import compute
from trialwright.expressions.graph import Expression, Value, leaf, parameter_leaves
from trialwright.families.family import Family, arguments_of, map_arguments
from trialwright.kernels.elementwise import evaluate
from trialwright.modeling.dynamics.doses import dose_columns
from trialwright.modeling.history import Subjects as Subjects
from trialwright.modeling.history import along_rows
from trialwright.modeling.model import Model
from trialwright.modeling.occasions import check_occasions, widened
from trialwright.modeling.structure import FIRST_ROW, TIME, Structure, column


def roots_of(model: Model, outputs: bool = False) -> list[Expression]:
    """Everything that evaluating the model's distributions, and perhaps its outputs, can need."""
    return structure_roots(model.structure, outputs)


def structure_roots(structure: Structure, outputs: bool = True) -> list[Expression]:
    return [
        *arguments_of(list(structure.conditionals.values())),
        *structure.states.values(),
        *structure.mixtures.values(),
        *(structure.outputs.values() if outputs else ()),
        *arguments_of([structure.compartments, structure.integrals]),
        *([TIME, FIRST_ROW, *dose_columns(structure.compartments)] if structure.compartments else []),
    ]


def parameter_values(model: Model) -> dict[Expression, Value]:
    return parameter_leaves(model.values)


def with_occasions(model: Model, columns: Mapping[Expression, np.ndarray]) -> Model:
    """The model with random effects for all of these columns' occasions."""
    return replace(model, structure=widened(model.structure, columns)) if model.structure.occasions else model


def hidden_values(model: Model, subjects: Subjects) -> dict[Expression, Value]:
    """The value on every row of every leaf but the states."""
    structure, lengths = model.structure, np.diff(subjects.starts)
    check_occasions(structure, subjects.columns)
    hidden = [
        *(effect.leaf for effect in structure.effects),
        *(column(Membership(name)) for name in structure.mixtures),
    ]
    rows = (np.repeat(values, lengths) for values in (*subjects.effects, *subjects.classes))
    return {**parameter_values(model), **subjects.columns, **dict(zip(hidden, rows, strict=True))}


def leaf_values(model: Model, subjects: Subjects) -> dict[Expression, Value]:
    """The value of every leaf on every row; see `along_rows` for a model with compartments."""
    structure = model.structure
    states = [*(leaf("state", name) for name in structure.states), *structure.worked_out()]
    return hidden_values(model, subjects) | (along_rows(model, subjects, states) if states else {})


def distributions(families: Sequence[Family], given: Mapping[Expression, Value], size: int) -> list[Family]:
    """The families with arrays for arguments, or plain numbers for those that are the same on all rows."""
    arguments = list(dict.fromkeys(arguments_of(list(families))))
    constant = [item for item in arguments if item.kinds <= {"parameter"}]
    varying = [item for item in arguments if not item.kinds <= {"parameter"}]
    parameters = tuple((item, value) for item, value in given.items() if item.operation == "parameter")
    values: dict[Expression, Value] = dict(zip(constant, _constants(tuple(constant), parameters), strict=True))
    values |= zip(varying, evaluate(varying, given, size) if varying else (), strict=True)
    return [map_arguments(family, values.__getitem__) for family in families]


@lru_cache(maxsize=16)
def _constants(roots: tuple[Expression, ...], parameters: tuple[tuple[Expression, float], ...]) -> list[float]:
    """Remembered, since a simulation needs the same cutpoints at every step of every trial."""
    return [float(value) for value in compute(roots, dict(parameters))]
