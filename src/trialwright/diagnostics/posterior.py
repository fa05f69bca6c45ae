"""Weighted draws of each subject's random effects, given that subject's scores."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from trialwright.data import Data
from trialwright.diagnostics.points import even_points, repeated
from trialwright.errors import InputError
from trialwright.estimation.likelihood.laplace import Laplace
from trialwright.estimation.likelihood.stacking import row_log_likelihood
from trialwright.estimation.search.solving import pose
from trialwright.expressions.columns import Membership, Supplied
from trialwright.expressions.graph import Expression, Value, leaves, substitute, walk
from trialwright.expressions.rewriting import of_data, prepared
from trialwright.kernels.elementwise import evaluate
from trialwright.modeling.evaluation import Subjects, leaf_values, roots_of
from trialwright.modeling.inputs import column_values, on_rows
from trialwright.modeling.model import Model
from trialwright.modeling.structure import column
from trialwright.simulation.scores import square_root

_ROUNDS = 4
_CELLS_AT_ONCE = 60_000
_EFFECTIVE_FOR_ONE = 64  # draws to choose among; with 30, residuals were still slightly anticorrelated


@dataclass(frozen=True, eq=False)
class Draws:
    subjects: np.ndarray  # their positions in the data
    hidden: np.ndarray  # the effects and then the classes, (effects + mixtures, subjects, draws)
    weights: np.ndarray  # (subjects, draws); each subject's sum to 1


def posterior_draws(model: Model, data: Data, effective: int) -> Iterator[Draws]:
    """By importance sampling, with at least so many effective draws (a power of 2) for each subject.

    The first proposal is Laplace's. A subject with too few effective draws gets four times as many, from a proposal
    with the moments that the last ones showed. The data need a column for each endpoint, which may be empty.
    """
    structure, lengths = model.structure, np.diff(data.starts)
    size, classes = len(structure.effects), 2 ** len(structure.mixtures)
    informed = _informed(model, data)
    log_likelihoods = _log_likelihoods(informed or model, data)
    centres, covariances = np.zeros((len(lengths), classes, size)), np.tile(np.eye(size), (len(lengths), classes, 1, 1))
    if informed and size:
        factor = _move_to_modes(informed, data, centres, covariances)
    else:
        factor = square_root(model.covariance())
    bits = (np.arange(classes) >> np.arange(len(structure.mixtures))[:, None] & 1).astype(float)

    # Of a standard logistic, per standard deviation of the posterior. Width finds a skewed tail, but wastes draws.
    spread = 0.6 + 0.6 / np.sqrt(max(size, 4))
    waiting, count = np.arange(len(lengths)), 4 * effective if size else 1
    for attempt in range(_ROUNDS):
        uniform, again = even_points(count, size), []
        z, log_density = spread * special.logit(uniform), np.log(uniform * (1 - uniform)).sum(axis=0)
        batches = (lengths[waiting].cumsum() * classes * count) // _CELLS_AT_ONCE
        for who in np.split(waiting, np.flatnonzero(np.diff(batches)) + 1):
            roots = np.linalg.cholesky(covariances[who])
            u = centres[who][..., None] + roots @ z  # (subjects, classes, effects, draws)
            effects = (factor @ u).transpose(2, 0, 1, 3).reshape(size, len(who), classes * count)
            hidden = np.concatenate([effects, np.repeat(np.repeat(bits, count, axis=1)[:, None], len(who), axis=1)])
            logs = log_likelihoods(who, hidden).reshape(len(who), classes, count) - (u**2).sum(axis=2) / 2
            logs += np.log(roots.diagonal(axis1=2, axis2=3)).sum(axis=2)[:, :, None] - log_density
            weights = _normalised(logs, data, who)
            done = ((weights**2).sum(axis=(1, 2)) * effective <= 1) | (not size) | (attempt == _ROUNDS - 1)
            if done.any():
                yield Draws(who[done], hidden[:, done], weights.reshape(len(who), -1)[done])
            again.append(rest := who[~done])
            centres[rest], covariances[rest] = _adapted(u[~done].mT, weights[~done], centres[rest], covariances[rest])
        if not len(waiting := np.concatenate(again)):
            return
        count *= 4


@np.errstate(all="ignore")
def posterior(model: Model, data: Data, random: np.random.Generator) -> tuple[Subjects, np.ndarray]:
    """One draw for each subject, taken by its weight; and the posterior means, (effects, subjects).

    A subject's mode is shrunk toward its own scores, so residuals about it are too small. A posterior draw has the same
    joint distribution with the scores as the true effects have, so residuals about it are exactly as the model says.
    """
    size = len(model.structure.effects)
    drawn, means = np.zeros((2, size + len(model.structure.mixtures), len(data.starts) - 1))
    for draws in posterior_draws(model, data, _EFFECTIVE_FOR_ONE) if len(drawn) else ():
        who = draws.subjects
        chosen = (draws.weights.cumsum(axis=1) > random.random((len(who), 1))).argmax(axis=1)
        drawn[:, who] = draws.hidden[:, np.arange(len(who)), chosen]
        means[:, who] = (draws.hidden * draws.weights).sum(axis=2)
    return Subjects(data.starts, column_values(roots_of(model), data), drawn[:size], drawn[size:]), means[:size]


def under_draws(
    model: Model, data: Data, columns: Mapping[Expression, np.ndarray], who: np.ndarray, hidden: np.ndarray
) -> tuple[dict[Expression, Value], np.ndarray]:
    """Every leaf's values on each subject's rows, once for each of its draws; and where each such series starts."""
    each, size = np.repeat(who, hidden.shape[2]), len(model.structure.effects)
    hidden, firsts = hidden.reshape(len(hidden), len(each)), data.starts[each]
    subjects = repeated(columns, firsts, data.starts[each + 1] - firsts, hidden[:size], hidden[size:])
    return leaf_values(model, subjects), subjects.starts


def _log_likelihoods(model: Model, data: Data) -> Callable[[np.ndarray, np.ndarray], np.ndarray]:
    """From subjects and their draws, as in `Draws`, to the log-likelihood of each, (subjects x draws,)."""
    structure = model.structure
    term = row_log_likelihood(structure, stacked=False, all_rows=True)
    classes = {column(Membership(name)) for name in structure.mixtures}

    def is_known(item: Expression) -> bool:
        return of_data(item) and classes.isdisjoint(leaves([item], "column"))

    # What the data alone decide becomes a column of its own, computed once for each row and not for each draw.
    (term,) = prepared([term])
    known = {item: column(Supplied(str(k))) for k, item in enumerate(filter(is_known, walk([term], stop=is_known)))}
    (term,) = substitute([term], known)
    columns = dict(zip(known.values(), on_rows(list(known), data), strict=True))
    columns |= column_values(roots_of(model), data)

    def log_likelihoods(who: np.ndarray, hidden: np.ndarray) -> np.ndarray:
        given, starts = under_draws(model, data, columns, who, hidden)
        return np.add.reduceat(evaluate([term], given, int(starts[-1]))[0], starts[:-1])

    return log_likelihoods


def _informed(model: Model, data: Data) -> Model | None:
    """The model of only those endpoints that have any score."""
    structure = model.structure
    seen = [name for name in structure.endpoints if not np.isnan(data.observed(name)).all()]
    if len(seen) in (0, len(structure.endpoints)):
        return model if seen else None
    kept = {part: {name: getattr(structure, part)[name] for name in seen} for part in ("endpoints", "conditionals")}
    return replace(model, structure=replace(structure, **kept))  # type: ignore[arg-type]


def _move_to_modes(model: Model, data: Data, centres: np.ndarray, covariances: np.ndarray) -> np.ndarray:
    """Fills in Laplace's normal for each subject and class that has scores. Returns the factor that scales it."""
    problem = pose(model.fix(*model.values), data)
    with np.errstate(all="ignore"):
        modes = Laplace(problem)(np.zeros(0)).detail
    for own, found in zip((centres, covariances), modes.normal(problem.layout.units), strict=True):
        own[problem.layout.subjects] = found.reshape(-1, *own.shape[1:])
    return problem.formula.factor_values(modes.shared)


def _normalised(logs: np.ndarray, data: Data, who: np.ndarray) -> np.ndarray:
    logs = np.where(np.isnan(logs), -np.inf, logs)
    best = logs.max(axis=(1, 2), keepdims=True)
    if not np.isfinite(best).all():
        first = data.starts[who[np.isfinite(best).ravel().argmin()]]
        raise InputError(f"The model cannot give the scores of the subject who begins at {data.place(int(first))}.")
    weights = np.exp(logs - best)
    return weights / weights.sum(axis=(1, 2), keepdims=True)


def _adapted(
    u: np.ndarray, weights: np.ndarray, centres: np.ndarray, covariances: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The draws' moments, drawn toward the old ones where few draws carry the weight."""
    weights = (weights + 1e-100) / (weights + 1e-100).sum(axis=2, keepdims=True)
    trust = 1 / (1 + 2 * u.shape[3] * (weights**2).sum(axis=2, keepdims=True))
    moved = centres + trust * ((weights[..., None] * u).sum(axis=2) - centres)
    apart = u - moved[:, :, None]
    return moved, covariances + trust[..., None] * ((weights[..., None] * apart).mT @ apart - covariances)
