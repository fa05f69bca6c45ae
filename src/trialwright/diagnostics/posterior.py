"""Weighted draws of each subject's random effects, given that subject's scores."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from trialwright.covariances import square_root
from trialwright.data import Data
from trialwright.diagnostics.points import even_points, repeated
from trialwright.errors import InputError
from trialwright.estimation.likelihood.laplace import Laplace
from trialwright.estimation.search.importance import weighted_draws
from trialwright.estimation.search.solving import pose
from trialwright.expressions.graph import Expression, Value, leaves
from trialwright.kernels.elementwise import evaluate
from trialwright.modeling.evaluation import Subjects, hidden_values, leaf_values, roots_of
from trialwright.modeling.inputs import column_values
from trialwright.modeling.model import Model

_CELLS_AT_ONCE = 60_000  # rows times draws, which then stay in the processor's cache
_EFFECTIVE_FOR_ONE = 64  # draws to choose among; with 30, residuals were still slightly anticorrelated
_PRIOR_SPREAD = 0.9  # of the logistic draws that stand for a standard normal; wide, so that the tails are well covered


@dataclass(frozen=True, eq=False)
class Draws:
    subjects: np.ndarray  # their positions in the data
    hidden: np.ndarray  # the effects and then the classes, (effects + mixtures, subjects, draws)
    weights: np.ndarray  # (subjects, draws); each subject's sum to 1


def posterior_draws(model: Model, data: Data, effective: int) -> Iterator[Draws]:
    """With at least so many effective draws (a power of 2) for each subject, a few subjects at a time.

    The data need a column for each endpoint, which may be empty.
    """
    for draws in _all_draws(model, data, effective):
        batches = (np.diff(data.starts)[draws.subjects].cumsum() * draws.weights.shape[1]) // _CELLS_AT_ONCE
        for own in np.split(np.arange(len(batches)), np.flatnonzero(np.diff(batches)) + 1):
            yield Draws(draws.subjects[own], draws.hidden[:, own], draws.weights[own])


@np.errstate(all="ignore")
def posterior(model: Model, data: Data, random: np.random.Generator) -> tuple[Subjects, np.ndarray]:
    """One draw for each subject, taken by its weight; and the posterior means, (effects, subjects).

    A subject's mode is shrunk toward its own scores, so residuals about it are too small. A posterior draw has the same
    joint distribution with the scores as the true effects have, so residuals about it are exactly as the model says.
    """
    size = len(model.structure.effects)
    drawn, means = np.zeros((2, size + len(model.structure.mixtures), len(data.starts) - 1))
    for draws in _all_draws(model, data, _EFFECTIVE_FOR_ONE) if len(drawn) else ():
        who = draws.subjects
        chosen = (draws.weights.cumsum(axis=1) > random.random((len(who), 1))).argmax(axis=1)
        drawn[:, who] = draws.hidden[:, np.arange(len(who)), chosen]
        means[:, who] = np.einsum("hsd,sd->hs", draws.hidden, draws.weights)
    return Subjects(data.starts, column_values(roots_of(model), data), drawn[:size], drawn[size:]), means[:size]


def under_draws(
    model: Model, data: Data, columns: Mapping[Expression, np.ndarray], who: np.ndarray, hidden: np.ndarray
) -> tuple[dict[Expression, Value], np.ndarray]:
    """Every leaf's values on each subject's rows, once for each of its draws; and where each such series starts."""
    each, size = np.repeat(who, hidden.shape[2]), len(model.structure.effects)
    hidden, firsts = hidden.reshape(len(hidden), len(each)), data.starts[each]
    subjects = repeated(columns, firsts, data.starts[each + 1] - firsts, hidden[:size], hidden[size:])
    return leaf_values(model, subjects), subjects.starts


def _all_draws(model: Model, data: Data, effective: int) -> Iterator[Draws]:
    """The fit's own sampler serves the subjects who have scores, and the model's distribution the others."""
    structure, unscored = model.structure, np.arange(len(data.starts) - 1)
    if seen := [name for name in structure.endpoints if not np.isnan(data.observed(name)).all()]:
        if len(seen) < len(structure.endpoints):
            parts = {part: getattr(structure, part) for part in ("endpoints", "conditionals")}
            structure = replace(structure, **{part: {name: own[name] for name in seen} for part, own in parts.items()})  # type: ignore[arg-type]
        problem = pose(replace(model, structure=structure).fix(*model.values), data)
        unscored = np.setdiff1d(unscored, problem.layout.subjects)
        for who, effects, weights in weighted_draws(Laplace(problem), effective):
            if (impossible := np.isnan(weights).any(axis=1)).any():
                place = data.place(int(data.starts[who[impossible].min()]))
                raise InputError(f"The model cannot give the scores of the subject who begins at {place}.")
            yield Draws(who, _with_classes(model, effects), weights)
    for first in range(0, len(unscored), together := max(_CELLS_AT_ONCE // effective, 1)):
        yield _prior_draws(model, data, unscored[first : first + together], 4 * effective)


def _prior_draws(model: Model, data: Data, who: np.ndarray, count: int) -> Draws:
    size, mixtures = len(model.structure.effects), list(model.structure.mixtures.values())
    uniform = np.tile(even_points(count if size else 1, size), 2 ** len(mixtures))
    u = _PRIOR_SPREAD * special.logit(uniform)
    hidden = _with_classes(model, np.repeat((square_root(model.covariance()) @ u)[:, None], len(who), axis=1))
    weights = np.tile((np.exp(-(u**2) / 2) / (uniform * (1 - uniform))).prod(axis=0), (len(who), 1))
    if mixtures:
        flat, firsts = hidden.reshape(len(hidden), -1), np.repeat(data.starts[who], weights.shape[1])
        first_rows = repeated(column_values(mixtures, data), firsts, np.ones_like(firsts), flat[:size], flat[size:])
        given = hidden_values(model, first_rows) | dict.fromkeys(leaves(mixtures, "state"), 0.0)
        chances = evaluate(mixtures, given, len(firsts))
        weights *= np.where(flat[size:], chances, 1 - chances).prod(axis=0).reshape(weights.shape)
    return Draws(who, hidden, weights / weights.sum(axis=1, keepdims=True))


def _with_classes(model: Model, effects: np.ndarray) -> np.ndarray:
    """From effects, (effects, subjects, draws), where each class has an equal run of the draws in turn."""
    count = len(model.structure.mixtures)
    bits = np.repeat(np.arange(2**count), effects.shape[2] >> count) >> np.arange(count)[:, None, None] & 1
    return np.concatenate([effects, np.broadcast_to(bits, (count, *effects.shape[1:]))]) if count else effects
