"""Weighted points that stand for the visits of a model's population: a row of the data, with random effects."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from trialwright.covariances import square_root
from trialwright.data import Data
from trialwright.data.names import match_column
from trialwright.diagnostics.points import even_points, repeated
from trialwright.errors import InputError
from trialwright.expressions.columns import Membership
from trialwright.expressions.functions import compute
from trialwright.expressions.graph import Expression, Value, leaves
from trialwright.families.family import arguments_of
from trialwright.modeling.evaluation import leaf_values, parameter_values, roots_of
from trialwright.modeling.inputs import column_values, require_columns
from trialwright.modeling.model import Model
from trialwright.modeling.structure import column

_POINTS = 16_384


@dataclass(frozen=True, eq=False)
class Population:
    leaves: Mapping[Expression, Value]  # those other than parameters and effects, (points,)
    standard: np.ndarray  # the standardised effects, (effects, points)
    weights: np.ndarray  # they sum to 1

    def given(self, model: Model) -> dict[Expression, Value]:
        """The value of every leaf at each point, under this model's values."""
        effects = (effect.leaf for effect in model.structure.effects)
        drawn = zip(effects, square_root(model.covariance()) @ self.standard, strict=True)
        return {**self.leaves, **parameter_values(model), **dict(drawn)}

    def mean(self, values: Value) -> float:
        return float(values @ self.weights if np.ndim(values) else values)


def population(model: Model, data: Data | None, endpoints: Sequence[str]) -> Population:
    """For the rows that observe any of these endpoints; or for all rows, if none does."""
    structure, size = model.structure, len(model.structure.effects)
    roots = arguments_of([structure.endpoints[name] for name in endpoints])
    stateful = bool(leaves(roots, "state"))
    needed = roots_of(model) if stateful else [*roots, *structure.mixtures.values()]
    uniform = even_points(_POINTS, size + 1 + len(structure.mixtures))
    # Points spread wider than the population, so that rare scores have some too.
    width = np.sqrt(1 + 1.5 / max(size, 1))
    standard = width * special.ndtri(uniform[:size])
    weights = np.exp((standard**2).sum(axis=0) * (width**-2 - 1) / 2)

    if data is None:
        if any(not isinstance(item.label, Membership) for item in leaves(needed, "column")):
            raise InputError(f"{structure.name} uses time or other columns, so pass data= for its visits and patients.")
        columns, rows, firsts = {}, np.zeros(_POINTS, dtype=int), np.zeros(_POINTS, dtype=int)
    else:
        observed = np.zeros(len(data), dtype=bool)
        for name in endpoints:
            observed |= match_column(data.frame, name) is not None and ~np.isnan(data.observed(name))
        wanted = observed if observed.any() else data.observation_rows
        require_columns(roots, data, wanted)
        columns, rows = column_values(needed, data), np.flatnonzero(wanted)[(uniform[size] * wanted.sum()).astype(int)]
        firsts = data.starts[data.row_subjects[rows]]

    def on(rows: np.ndarray) -> Population:
        return Population({item: values[rows] for item, values in columns.items()}, standard, weights / weights.sum())

    chances = compute(list(structure.mixtures.values()), on(firsts).given(model))
    classes = np.array([draw < chance for draw, chance in zip(uniform[size + 1 :], chances, strict=True)], dtype=float)
    found = dict(on(rows).leaves) | {
        column(Membership(name)): own for name, own in zip(structure.mixtures, classes, strict=True)
    }
    if stateful:
        histories = repeated(columns, firsts, rows - firsts + 1, square_root(model.covariance()) @ standard, classes)
        along = leaf_values(model, histories)
        found |= {state: along[state][histories.starts[1:] - 1] for state in leaves(roots, "state")}
    return replace(on(rows), leaves=found)
