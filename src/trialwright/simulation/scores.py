"""Draws subjects and their scores from a model, for any family."""

import math
from collections.abc import Mapping
from functools import lru_cache
from graphlib import CycleError, TopologicalSorter

import numpy as np

from trialwright.data.names import fold
from trialwright.errors import InputError
from trialwright.expressions.columns import Membership, Number, Previous, Score
from trialwright.expressions.graph import Expression, leaf, leaves
from trialwright.families.family import Family, arguments_of, map_arguments
from trialwright.families.tabulated import tabulated
from trialwright.kernels.elementwise import evaluate
from trialwright.modeling.evaluation import distributions, parameter_values, structure_roots
from trialwright.modeling.model import Model
from trialwright.modeling.structure import Structure, column

Columns = dict[Expression, np.ndarray]


def given_leaves(structure: Structure) -> list[Expression]:
    """The columns that a simulation needs from outside."""
    own = _own_leaves(structure)
    return [
        item
        for item in leaves(structure_roots(structure), "column")
        if item not in own and not isinstance(item.label, Membership)
    ]


@lru_cache(maxsize=64)
def _own_leaves(structure: Structure) -> dict[Expression, str]:
    """The columns that hold simulated scores, and the endpoint of each."""
    endpoints = {fold(name): name for name in structure.endpoints}
    roots = structure_roots(structure)
    found = [item for item in leaves(roots, "column") if isinstance(item.label, Score | Previous | Number)]
    return {item: endpoints[fold(item.label.name)] for item in found if fold(item.label.name) in endpoints}


@lru_cache(maxsize=64)
def _stages(structure: Structure) -> list[tuple[str, ...]]:
    """The endpoints in groups, each of which may use the scores of the groups before it on the same row."""
    own = {item: name for item, name in _own_leaves(structure).items() if not isinstance(item.label, Previous)}
    needs = {
        name: {own[item] for item in leaves(arguments_of(family), "column") if item in own}
        for name, family in structure.conditionals.items()
    }
    sorter, stages = TopologicalSorter(needs), []
    try:
        sorter.prepare()
    except CycleError as error:
        raise InputError(f"{error.args[1][0]} depends on itself. For the score before, use m.previous.") from error
    while ready := set(sorter.get_ready()):
        stages.append(tuple(name for name in needs if name in ready))
        sorter.done(*ready)
    return stages


@lru_cache(maxsize=1024)
def _to_draw_from(structure: Structure, endpoint: str) -> Family:
    return tabulated(structure.conditionals[endpoint])


def draw_scores(
    model: Model,
    starts: np.ndarray,
    columns: Columns,
    observed: Mapping[str, np.ndarray],
    generator: np.random.Generator,
    recorded: bool,
) -> dict[str, np.ndarray]:
    """Each endpoint's scores on the rows that observe it, and NaN on the others, for new subjects."""
    if unset := [name for name, value in model.values.items() if math.isnan(value)]:
        raise InputError(f"{unset[0]} has no value to simulate from. Give it with model.update(), or fit the model.")
    structure, lengths, size = model.structure, np.diff(starts), int(starts[-1])
    hidden, own = _hidden(model, starts, columns, generator), _own_leaves(structure)
    if not structure.states and all(not isinstance(item.label, Previous) for item in own):
        given = columns | {item: np.repeat(values, lengths) for item, values in hidden.items()}
        return _draw_rows(model, given, observed, size, generator, recorded)

    # With the longest first, the subjects that still have rows are always the first so many.
    order = np.argsort(-lengths, kind="stable")
    states = [leaf("state", name) for name in structure.states]
    previous = {item: name for item, name in own.items() if isinstance(item.label, Previous)}
    carried = {item: values[order] for item, values in hidden.items()}
    carried |= {item: np.zeros(len(order)) for item in (*states, *previous)}
    scores, firsts = {name: np.full(size, np.nan) for name in observed}, starts[order]
    for position, count in enumerate((len(order) - np.cumsum(np.bincount(lengths))[:-1]).tolist()):
        now = firsts[:count] + position
        given = {item: values[now] for item, values in columns.items()}
        given |= {item: values[:count] for item, values in carried.items()}
        seen = {name: rows[now] for name, rows in observed.items()}
        drawn = _draw_rows(model, given, seen, count, generator, recorded)
        for name, values in drawn.items():
            scores[name][now] = values
        if states:
            following = evaluate(list(structure.states.values()), parameter_values(model) | given, count)
            carried |= zip(states, following, strict=True)
        carried |= {item: np.where(seen[name], drawn[name], given[item]) for item, name in previous.items()}
    return scores


def _hidden(model: Model, starts: np.ndarray, columns: Columns, generator: np.random.Generator) -> Columns:
    """Each subject's random effects and classes."""
    structure, count = model.structure, len(starts) - 1
    covariance = model.covariance()
    effects = generator.standard_normal((len(covariance), count))
    if structure.correlations:
        effects = square_root(covariance) @ effects
    else:
        effects *= np.sqrt(covariance.diagonal())[:, None]
    hidden = dict(zip((effect.leaf for effect in structure.effects), effects, strict=True))
    for name, probability in structure.mixtures.items():
        given = {item: values[starts[:-1]] for item, values in columns.items()}
        given |= {item: np.zeros(count) for item in (*leaves([probability], "state"), *_own_leaves(structure))}
        chance = evaluate([probability], parameter_values(model) | given | hidden, count)[0]
        if not (valid := (chance >= 0) & (chance <= 1)).all():
            raise InputError(f"The probability of the mixture {name!r} is {chance[~valid][0]:g}, not from 0 to 1.")
        hidden[column(Membership(name))] = (generator.random(count) < chance) * 1.0
    return hidden


def square_root(covariance: np.ndarray) -> np.ndarray:
    """R with R R' = covariance, which may be singular. From the correlations' symmetric root, which is unique."""
    sds = np.sqrt(covariance.diagonal())
    scale = np.where(sds > 0, sds, 1)
    eigenvalues, axes = np.linalg.eigh(covariance / np.outer(scale, scale))
    return sds[:, None] * ((axes * np.sqrt(np.maximum(eigenvalues, 0))) @ axes.T)


@np.errstate(all="ignore")  # an impossible argument gives NaN, which the caller reports
def _draw_rows(
    model: Model,
    given: Columns,
    observed: Mapping[str, np.ndarray],
    size: int,
    generator: np.random.Generator,
    recorded: bool,
) -> dict[str, np.ndarray]:
    """Also adds the scores to `given`. A family's own state gets the raw draw, so rounding does not build up in it."""
    structure, scores = model.structure, {}
    for stage in _stages(structure):
        families = [_to_draw_from(structure, name) for name in stage]
        for name, family in zip(stage, distributions(families, parameter_values(model) | given, size), strict=True):
            rows = observed[name]
            count = np.count_nonzero(rows)
            uniform = np.maximum(generator.random(count), 2.0**-54)
            if count == size:
                raw = family.draw(uniform)
            else:
                raw = np.full(size, np.nan)
                if count:
                    raw[rows] = map_arguments(family, lambda values, rows=rows: values[rows]).draw(uniform)  # type: ignore[misc]
            scores[name] = family.record(raw) if recorded and not family.discrete else raw
            for item, owner in _own_leaves(structure).items():
                if owner == name and not isinstance(item.label, Previous):
                    given[item] = np.where(rows, raw, 0) if isinstance(item.label, Score) else scores[name]
    return {name: scores[name] for name in structure.endpoints}
