"""Draws subjects and their scores from a model, for any family."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from graphlib import CycleError, TopologicalSorter
from operator import itemgetter

import numpy as np

from trialwright.covariances import square_root
from trialwright.data.names import fold
from trialwright.data.tidy.runs import places_in_runs
from trialwright.errors import InputError
from trialwright.expressions.columns import Membership, Number, Previous, Score, Supplied
from trialwright.expressions.functions import where
from trialwright.expressions.graph import Expression, Value, as_expression, leaf, leaves
from trialwright.families.family import Family, arguments_of, map_arguments, users_family
from trialwright.families.likelihood import Likelihood, refuse_to_draw
from trialwright.families.tabulated import tabulated
from trialwright.kernels.elementwise import evaluate
from trialwright.modeling.dynamics.clock import FAULT
from trialwright.modeling.dynamics.faults import first_fault
from trialwright.modeling.evaluation import (
    distributions,
    hidden_values,
    parameter_values,
    structure_roots,
    with_occasions,
)
from trialwright.modeling.history import Drawing, Subjects, along_rows
from trialwright.modeling.model import Model
from trialwright.modeling.structure import TIME, Structure, column
from trialwright.simulation import drawing

Columns = dict[Expression, np.ndarray]
_TOLERANCE = 1e-5  # of each step of differential equations


@lru_cache(maxsize=64)
def given_leaves(structure: Structure) -> tuple[Expression, ...]:
    """The columns that a simulation needs from outside."""
    own, used = score_leaves(structure), leaves(structure_roots(structure), "column")
    return tuple(item for item in used if item not in own and not isinstance(item.label, Supplied))


@lru_cache(maxsize=64)
def score_leaves(structure: Structure) -> dict[Expression, str]:
    """The columns that hold simulated scores, and the endpoint of each."""
    endpoints = {fold(name): name for name in structure.endpoints}
    roots = structure_roots(structure)
    found = [item for item in leaves(roots, "column") if isinstance(item.label, Score | Previous | Number)]
    return {item: endpoints[fold(item.label.name)] for item in found if fold(item.label.name) in endpoints}


@lru_cache(maxsize=64)
def _needs(structure: Structure) -> dict[str, set[str]]:
    """The endpoints whose scores each uses on the same row, in an order in which those come first."""
    if any(isinstance(family, Likelihood) for family in structure.endpoints.values()):
        refuse_to_draw()
    own = {item: name for item, name in score_leaves(structure).items() if not isinstance(item.label, Previous)}
    needs = {
        name: {own[item] for item in leaves(arguments_of(family), "column") if item in own}
        for name, family in structure.conditionals.items()
    }
    sorter, ordered = TopologicalSorter(needs), dict[str, set[str]]()
    try:
        sorter.prepare()
    except CycleError as error:
        raise InputError(f"{error.args[1][0]} depends on itself. For the score before, use m.previous.") from error
    while ready := set(sorter.get_ready()):
        ordered |= {name: needs[name] for name in needs if name in ready}
        sorter.done(*ready)
    return ordered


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
) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
    """For new subjects: each endpoint's scores on the rows that observe it, and NaN on the others; and the outputs."""
    model = with_occasions(model, columns)
    subjects = draw_subjects(model, starts, columns, generator)
    uniforms = draw_uniforms(model.structure, starts, observed, generator)
    scores, outputs = scores_at(model, subjects, uniforms, recorded, list(model.structure.outputs.values()))
    return scores, dict(zip(model.structure.outputs, outputs, strict=True))


def draw_subjects(model: Model, starts: np.ndarray, columns: Columns, generator: np.random.Generator) -> Subjects:
    """These rows with random effects and classes."""
    if unset := [name for name, value in model.values.items() if math.isnan(value)]:
        raise InputError(f"{unset[0]} has no value to simulate from. Give it with model.update(), or fit the model.")
    structure, count = model.structure, len(starts) - 1
    covariance = model.covariance()
    effects = generator.standard_normal((len(covariance), count))
    if structure.correlations:
        effects = square_root(covariance) @ effects
    else:
        effects *= np.sqrt(covariance.diagonal())[:, None]
    hidden = dict(zip((effect.leaf for effect in structure.effects), effects, strict=True))
    classes = np.empty((len(structure.mixtures), count))
    for own, (name, probability) in zip(classes, structure.mixtures.items(), strict=True):
        given = {item: values[starts[:-1]] for item, values in columns.items()}
        given |= {item: np.zeros(count) for item in (*leaves([probability], "state"), *score_leaves(structure))}
        chance = evaluate([probability], parameter_values(model) | given | hidden, count)[0]
        if not (valid := (chance >= 0) & (chance <= 1)).all():
            raise InputError(f"The probability of the mixture {name!r} is {chance[~valid][0]:g}, not from 0 to 1.")
        own[:] = generator.random(count) < chance
        hidden[column(Membership(name))] = own
    return Subjects(starts, columns, effects, classes, _TOLERANCE)


def draw_uniforms(
    structure: Structure, starts: np.ndarray, observed: Mapping[str, np.ndarray], generator: np.random.Generator
) -> dict[str, np.ndarray]:
    """A uniform number on each row that observes an endpoint, and NaN on the others.

    A seed's trial hangs on their order: by endpoint; and if rows depend on earlier ones, first by the row's position
    in its subject, with the longest subjects first.
    """
    names, lengths = list(_needs(structure)), np.diff(starts)
    cells = np.array([observed[name] for name in names])
    full = cells.all() and not _is_stepped(structure)
    uniforms = generator.random(cells.shape) if full else np.full(cells.shape, np.nan)
    if _is_stepped(structure):
        order = np.argsort(-lengths, kind="stable")
        positions = places_in_runs(lengths[order])
        rows = np.repeat(starts[order], lengths[order]) + positions
        endpoints, at = np.nonzero(cells[:, rows])
        by_position = np.argsort(positions.astype(np.min_scalar_type(lengths.max()))[at], kind="stable")
        uniforms.ravel()[(endpoints * starts[-1] + rows[at])[by_position]] = generator.random(len(at))
    elif not full:
        uniforms[cells] = generator.random(np.count_nonzero(cells))
    return dict(zip(names, np.maximum(uniforms, 2.0**-54, out=uniforms), strict=True))


def _is_stepped(structure: Structure) -> bool:
    return structure.has_state or any(isinstance(item.label, Previous) for item in score_leaves(structure))


@np.errstate(all="ignore")  # an impossible argument gives NaN, which the caller reports
def scores_at(
    model: Model,
    subjects: Subjects,
    uniforms: Mapping[str, np.ndarray],
    recorded: bool,
    extras: Sequence[Expression] = (),
) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """The scores that these uniform numbers give, and the values of further expressions, (extras, rows)."""
    structure, size = model.structure, int(subjects.starts[-1])
    plan, wanted, inside, fed = _plan(structure, recorded, tuple(extras))
    columns = dict(subjects.columns) | {_observing(name): ~np.isnan(uniforms[name]) * 1.0 for name in fed}
    columns |= {
        drawing.chance_column(name): drawing.chances(_to_draw_from(structure, name), uniforms[name]) for name in inside
    }
    # A score that only NumPy can draw starts as a guess. Each run of the loop then settles at least one more row.
    guesses = {(name, raw): np.zeros(size) for name in fed if name not in inside for raw in (True, False)}
    for _ in range(int(np.diff(subjects.starts).max()) + 1):
        own = replace(subjects, columns=columns | {_guess(*key): guess for key, guess in guesses.items()})
        found = along_rows(model, own, wanted, plan) if _is_stepped(structure) else {}
        if FAULT in found and (fault := first_fault(found[FAULT])):
            who, time = np.searchsorted(subjects.starts, fault[0], side="right"), subjects.columns[TIME][fault[0]]
            raise InputError(fault[1](f"the row at time {time:g} of simulated subject {who}"))
        drawn, scores, given = _draw_rows(model, subjects, found, uniforms, recorded, bool(extras))
        better = {(name, raw): _as_guess((drawn if raw else scores)[name], uniforms[name]) for name, raw in guesses}
        if all(np.array_equal(better[key], guesses[key]) for key in guesses):
            break
        guesses = better
    further = evaluate(extras, given, size) if extras else np.empty((0, size))
    return {name: scores[name] for name in structure.endpoints}, further


def _observing(endpoint: str) -> Expression:
    return column(Supplied(f"row of {endpoint}"))


def _guess(endpoint: str, raw: bool) -> Expression:
    return column(Supplied(f"guess at {endpoint}, as {'drawn' if raw else 'recorded'}"))


def _as_guess(drawn: np.ndarray, uniform: np.ndarray) -> np.ndarray:
    """Where a wrong guess gave no score, any real one does better."""
    defined = np.isfinite(drawn)
    return np.where(defined, drawn, np.where(np.isnan(uniform), 0, np.nan_to_num(drawn[defined.argmax()])))


def _as_recorded(family: Family, drawn: Value, recorded: bool) -> Value:
    return family.record(drawn) if recorded and not family.discrete else drawn


def _read_as(item: Expression, drawn: Value, score: Value, observed: Value) -> Value:
    """A column of scores. A family's own state gets the raw draw, so that rounding does not build up in it."""
    return where(observed, drawn, 0) if isinstance(item.label, Score) else where(observed, score, np.nan)


@lru_cache(maxsize=64)
def _plan(
    structure: Structure, recorded: bool, extras: tuple[Expression, ...]
) -> tuple[Drawing, list[Expression], list[str], list[str]]:
    """The loop's part, and what it gives back; the endpoints that it draws; and all whose scores it needs."""
    own, needs = score_leaves(structure), _needs(structure)
    read = set(leaves([*structure.following().values(), *arguments_of(structure.compartments)], "column"))
    fed = {name for item, name in own.items() if item in read or isinstance(item.label, Previous)}
    for name in reversed(needs):
        fed |= needs[name] if name in fed and drawing.can_draw(structure.conditionals[name]) else set()
    inside = [name for name in needs if name in fed and drawing.can_draw(structure.conditionals[name])]

    scores, following = {}, {}
    for item, name in own.items():
        if name in fed:
            drawn, score = _guess(name, True), _guess(name, False)
            if name in inside:
                drawn = drawing.score_state(name)
                score = _as_recorded(structure.conditionals[name], drawn, recorded)
            scores[item] = as_expression(_read_as(item, drawn, score, _observing(name)))
            if isinstance(item.label, Previous):
                last = leaf("state", ("previous", name))
                scores[item], following[last] = last, where(_observing(name), scores[item], last)
    stages = [
        stage
        for name in inside
        for stage in drawing.draw_stages(_to_draw_from(structure, name), name, _observing(name))
    ]
    # A user's family is drawn by NumPy as well, which checks that its probabilities sum to 1.
    settled = [name for name in inside if not users_family(structure.conditionals[name])]
    rest = [*arguments_of([_to_draw_from(structure, name) for name in needs if name not in settled]), *extras]
    wanted = [*map(drawing.score_state, settled), *leaves(rest, "state")]
    wanted += [item for item in leaves(rest, "column") if item in own and isinstance(item.label, Previous)]
    return Drawing(tuple(stages), tuple(scores.items()), tuple(following.items())), wanted, inside, sorted(fed)


def _draw_rows(
    model: Model, subjects: Subjects, found: Columns, uniforms: Mapping[str, np.ndarray], recorded: bool, more: bool
) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray], dict[Expression, Value]]:
    """The draws that the loop has `found`, and the others by NumPy: raw, and as scores. With `more`, all leaves too."""
    structure, size, raw = model.structure, int(subjects.starts[-1]), dict[str, np.ndarray]()
    left = [name for name in _needs(structure) if drawing.score_state(name) not in found]
    given = hidden_values(model, subjects) | found if left or more else {}
    ready, scores = dict[str, Family](), dict[str, np.ndarray]()
    for name in _needs(structure):
        rows = ~np.isnan(uniforms[name])
        if name in left and name not in ready:  # together with all that need no further score
            group = [other for other in left if other not in ready and _needs(structure)[other] <= raw.keys()]
            ready |= zip(
                group, distributions([_to_draw_from(structure, own) for own in group], given, size), strict=True
            )
        if name not in left:
            raw[name] = np.where(rows, found[drawing.score_state(name)], np.nan)
        elif rows.all():
            raw[name] = ready[name].draw(uniforms[name])
        else:
            raw[name] = np.full(size, np.nan)
            if rows.any():
                raw[name][rows] = map_arguments(ready[name], itemgetter(rows)).draw(uniforms[name][rows])
        scores[name] = _as_recorded(ready.get(name, structure.conditionals[name]), raw[name], recorded)
        for item, owner in score_leaves(structure).items():
            if given and owner == name and not isinstance(item.label, Previous):
                given[item] = _read_as(item, raw[name], scores[name], rows)
    return raw, scores, given
