"""Weighted points that stand for the visits of a model's population: a row of the data, with random effects."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import special

from trialwright.data import Data, read
from trialwright.data.names import match_column
from trialwright.errors import InputError
from trialwright.estimation.fit import Fit
from trialwright.estimation.lattices import lattice_table
from trialwright.expressions.functions import compute
from trialwright.expressions.graph import Expression, Value, leaf, leaves
from trialwright.families.family import arguments_of
from trialwright.modeling.evaluation import Subjects, leaf_values, parameter_values, roots_of
from trialwright.modeling.inputs import column_values, require_columns
from trialwright.modeling.model import Model
from trialwright.modeling.structure import column

_POINTS = 16_384


def model_and_data(source: Any, data: Any, caller: str) -> tuple[Model, Data | None, Fit | None]:
    """What a caller was given: a fit, a result that has one, or a model; and data, by default those of the fit."""
    source = getattr(source, "fit", source)
    data = data if data is None or isinstance(data, Data) else read(data)
    if isinstance(source, Fit):
        if not source.converged:
            raise InputError(f"{caller} needs a fit that converged. {source.status}")
        return source.model, source.data if data is None else data, source
    if not isinstance(source, Model):
        raise InputError(f"{caller} takes a fit or a model first, not {type(source).__name__}.")
    if unset := [name for name, value in source.values.items() if np.isnan(value)]:
        raise InputError(f"{unset[0]} has no value yet. Fit the model, or give its cutpoints values.")
    return source, data, None


def even_points(count: int, dimensions: int) -> np.ndarray:
    """A lattice that fills the unit cube evenly, (dimensions, count). `count` is a power of 2."""
    table, offsets, _ = lattice_table((True,) * dimensions, count.bit_length() - 1, 1)
    return table[offsets[-1] :, :-1, 0][:count].T + 0.5 / count


def effect_root(model: Model) -> np.ndarray:
    """A square root of the random effects' covariance that moves smoothly with it, even where it is singular."""
    eigenvalues, vectors = np.linalg.eigh(model.covariance())
    return vectors * np.sqrt(np.maximum(eigenvalues, 0)) @ vectors.T


def repeated(
    columns: Mapping[Expression, np.ndarray], firsts: np.ndarray, sizes: np.ndarray, effects: np.ndarray
) -> Subjects:
    """Subjects that each have `sizes` rows of the data from `firsts` on, in no class yet."""
    starts = np.append(0, sizes.cumsum())
    rows = np.repeat(firsts - starts[:-1], sizes) + np.arange(starts[-1])
    return Subjects(
        starts, {item: values[rows] for item, values in columns.items()}, effects, np.empty((0, len(sizes)))
    )


@dataclass(frozen=True, eq=False)
class Population:
    leaves: Mapping[Expression, Value]  # those other than parameters and effects, (points,)
    standard: np.ndarray  # the standardised effects, (effects, points)
    weights: np.ndarray  # they sum to 1

    def given(self, model: Model) -> dict[Expression, Value]:
        """The value of every leaf at each point, under this model's values."""
        effects = (leaf("effect", name) for name in model.structure.effects)
        drawn = zip(effects, effect_root(model) @ self.standard, strict=True)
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
        if any(item.label[0] != "class" for item in leaves(needed, "column")):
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
        column("class", name): own for name, own in zip(structure.mixtures, classes, strict=True)
    }
    if stateful:
        histories = replace(
            repeated(columns, firsts, rows - firsts + 1, effect_root(model) @ standard), classes=classes
        )
        along = leaf_values(model, histories)
        found |= {state: along[state][histories.starts[1:] - 1] for state in leaves(roots, "state")}
    return replace(on(rows), leaves=found)
