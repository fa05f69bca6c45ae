"""A model's values on rows, for given parameters and random effects."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from trialwright.expressions.columns import Membership
from trialwright.expressions.functions import compute
from trialwright.expressions.graph import Expression, Value, leaf, leaves
from trialwright.families.family import Family, arguments_of, map_arguments
from trialwright.kernels.elementwise import evaluate
from trialwright.modeling.model import Model
from trialwright.modeling.structure import Structure, column


@dataclass(frozen=True)
class Subjects:
    """Some subjects' rows, with what is hidden about each subject."""

    starts: np.ndarray  # each subject's first row, then the number of rows
    columns: Mapping[Expression, np.ndarray]  # as `inputs.column_values` gives
    effects: np.ndarray  # (effects, subjects), on their own scale
    classes: np.ndarray  # (mixtures, subjects), 0 or 1


def roots_of(model: Model) -> list[Expression]:
    """Everything that evaluating the model's distributions can need."""
    return structure_roots(model.structure)


def structure_roots(structure: Structure) -> list[Expression]:
    return [
        *arguments_of(list(structure.conditionals.values())),
        *structure.states.values(),
        *structure.mixtures.values(),
    ]


def parameter_values(model: Model) -> dict[Expression, Value]:
    return {leaf("parameter", name): value for name, value in model.values.items()}


def leaf_values(model: Model, subjects: Subjects) -> dict[Expression, Value]:
    """The value of every leaf on every row. State is found by stepping through the rows, all subjects at once."""
    structure, lengths = model.structure, np.diff(subjects.starts)
    hidden = [effect.leaf for effect in structure.effects] + [column(Membership(name)) for name in structure.mixtures]
    rows = dict(subjects.columns)
    rows |= zip(hidden, (np.repeat(values, lengths) for values in (*subjects.effects, *subjects.classes)), strict=True)
    parameters = parameter_values(model)
    if structure.states:
        following = list(structure.states.values())
        states = [leaf("state", name) for name in structure.states]
        rows |= {state: np.zeros(subjects.starts[-1]) for state in states}
        used = [item for kind in ("column", "effect", "state") for item in leaves(following, kind)]
        for position in range(lengths.max() - 1):
            now = subjects.starts[:-1][lengths > position + 1] + position
            given = parameters | {item: rows[item][now] for item in used}
            for state, values in zip(states, evaluate(following, given, len(now)), strict=True):
                rows[state][now + 1] = values
    return parameters | rows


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
