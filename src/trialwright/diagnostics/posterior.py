"""Weighted draws of each subject's random effects, given that subject's scores."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from trialwright.data import Data
from trialwright.diagnostics.population import effect_root, even_points, repeated
from trialwright.errors import InputError
from trialwright.estimation.laplace import Laplace
from trialwright.estimation.solving import pose
from trialwright.estimation.stacking import row_log_likelihood
from trialwright.expressions.functions import where
from trialwright.expressions.graph import Expression, Value, as_expression
from trialwright.kernels.elementwise import evaluate
from trialwright.modeling.evaluation import leaf_values, roots_of
from trialwright.modeling.inputs import column_values
from trialwright.modeling.model import Model
from trialwright.modeling.structure import column

_ROUNDS = 4
_CELLS_AT_ONCE = 60_000


@dataclass(frozen=True, eq=False)
class Draws:
    """Some subjects' rows, each repeated for every draw. A cell is one draw of one row."""

    rows: np.ndarray  # their positions in the data
    given: dict[Expression, Value]  # each leaf's value in each cell, row by row: (rows x draws,)
    weights: np.ndarray  # (rows, draws); each row's sum to 1

    def average(self, values: np.ndarray) -> np.ndarray:
        """The posterior mean on each row, (..., rows), of values in the cells, (..., cells)."""
        by_row = np.reshape(values, (*np.shape(values)[:-1], *self.weights.shape))
        return np.einsum("...rd,rd->...r", np.where(self.weights > 0, by_row, 0), self.weights)


def posterior_draws(model: Model, data: Data, effective: int) -> Iterator[Draws]:
    """By importance sampling, with at least so many effective draws (a power of 2) for each subject.

    The first proposal is Laplace's. A subject with too few effective draws gets four times as many, from a proposal
    with the moments that the last ones showed. The data need a column for each endpoint, which may be empty.
    """
    structure = model.structure
    size, classes = len(structure.effects), 2 ** len(structure.mixtures)
    informed = _informed(model, data)
    term = row_log_likelihood((informed or model).structure, stacked=False)
    if len(observed := (informed or model).structure.endpoints) == 1 and not structure.states:
        term = as_expression(where(column("observed", next(iter(observed))), term, 0))
    columns, lengths = column_values([term, *roots_of(model)], data), np.diff(data.starts)
    centres, covariances = np.zeros((len(lengths), classes, size)), np.tile(np.eye(size), (len(lengths), classes, 1, 1))
    factor = _move_to_modes(informed, data, centres, covariances) if informed and size else effect_root(model)
    bits = (np.arange(classes) >> np.arange(len(structure.mixtures))[:, None] & 1).astype(float)

    # Of a standard logistic, per standard deviation of the posterior. Width finds a skewed tail, but wastes draws.
    spread = 0.6 + 0.6 / np.sqrt(max(size, 4))
    waiting, count = np.arange(len(lengths)), 4 * effective if size else 1
    for attempt in range(_ROUNDS):
        uniform, again = even_points(count, size).T, []
        z, log_density = spread * special.logit(uniform), np.log(uniform * (1 - uniform)).sum(axis=1)
        batches = (lengths[waiting].cumsum() * classes * count) // _CELLS_AT_ONCE
        for who in np.split(waiting, np.flatnonzero(np.diff(batches)) + 1):
            roots = np.linalg.cholesky(covariances[who])
            u = centres[who][:, :, None] + z @ roots.mT  # (subjects, classes, draws, effects)
            each = np.repeat(who, classes * count)
            subjects = repeated(columns, data.starts[each], lengths[each], factor @ u.reshape(len(each), size).T)
            given = leaf_values(model, replace(subjects, classes=np.tile(np.repeat(bits, count, axis=1), len(who))))
            terms = evaluate([term], given, int(subjects.starts[-1]))[0]
            logs = np.add.reduceat(terms, subjects.starts[:-1]).reshape(u.shape[:-1])
            logs += np.log(roots.diagonal(axis1=2, axis2=3)).sum(axis=2)[:, :, None] - (u**2).sum(axis=3) / 2
            weights = _normalised(logs - log_density, data, who)
            done = ((weights**2).sum(axis=(1, 2)) * effective <= 1) | (not size) | (attempt == _ROUNDS - 1)
            if done.any():
                yield _by_row(given, subjects.starts, data, who, done, weights.reshape(len(who), -1))
            centres[who], covariances[who] = _adapted(u, weights, centres[who], covariances[who])
            again.append(who[~done])
        if not len(waiting := np.concatenate(again)):
            return
        count *= 4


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


def _by_row(
    given: dict[Expression, Value],
    starts: np.ndarray,
    data: Data,
    who: np.ndarray,
    done: np.ndarray,
    weights: np.ndarray,
) -> Draws:
    sizes, firsts = np.diff(data.starts)[who[done]], starts[:-1].reshape(weights.shape)[done]
    within = np.arange(sizes.sum()) - np.repeat(sizes.cumsum() - sizes, sizes)
    cells = (np.repeat(firsts, sizes, axis=0) + within[:, None]).ravel()
    return Draws(
        np.repeat(data.starts[who[done]], sizes) + within,
        {item: values[cells] if np.ndim(values) else values for item, values in given.items()},
        np.repeat(weights[done], sizes, axis=0),
    )
