"""How much of a regression's residual variance still follows its inputs, and so is no noise from other inputs.

Both checks sum products of two different draws' residuals. Noise is independent between draws, so it adds nothing to
such a sum on average, and a pattern can be measured even where the draws are too few to fit it.
"""

from collections.abc import Sequence
from typing import Generic, NamedTuple, TypeVar

import numpy as np
from scipy.special import expit

from trialwright.chunks import chunks
from trialwright.decision.regression.bases import coordinates, originals, whitened
from trialwright.decision.regression.network import CrossFit
from trialwright.decision.regression.splines import WIDEST_TERM

_SIGNIFICANT = 3.0  # standard errors
_FEWEST_ROWS, _ROWS = 10, 20_000
_NEIGHBORS, _NEIGHBOR_ROWS = 12, 4000  # among many inputs, finding them takes rows^2 steps
_CURVE_NEIGHBORS, _CURVE_ROWS, _CURVE_BITS = 3, 2500, 12
_ROUGHEST, _FAINTEST = 8, 3  # the degree allowed for, unless it shows over so many times less than degree 3
_BLOCK = 128


Amount = TypeVar("Amount")


class Misfit(NamedTuple, Generic[Amount]):
    """How much of the residuals follows the inputs: as shares of their variance, or as what knowing it is worth.

    `measured` is the estimate, and `most` its upper bound; both are 0 without evidence of a pattern.
    `undetectable` is as much as products of three inputs could hold without the checks showing it.
    """

    measured: Amount
    most: Amount
    undetectable: Amount


def misfit(residuals: np.ndarray, inputs: Sequence[np.ndarray], network: CrossFit | None = None) -> Misfit[np.ndarray]:
    """The pattern left in residuals (responses, draws), as shares of their variance (responses,).

    After a `network`, draws are paired only within its folds, since each fold's prediction was fitted to the others'
    noise. A pattern is then known to exist, so what is measured of it needs no test.
    """
    size, many = residuals.shape[1], len(inputs) > WIDEST_TERM
    wanted = min(size, _ROWS if many else max(_CURVE_ROWS, size // 10))
    folds = network.folds if network else [np.random.default_rng(0).choice(size, wanted, replace=False)]
    samples = [rows[:wanted] for rows in folds]
    residuals = residuals - residuals.mean(axis=1, keepdims=True)
    checks = np.array([_checks(residuals[:, rows], [values[rows] for values in inputs]) for rows in samples])
    pairs, shared, agreement, closeness = checks[:, :4].mean(axis=0)
    pairs_error, error = np.sqrt((checks[:, 4:] ** 2).sum(axis=0)) / len(samples)

    found = (pairs > _SIGNIFICANT * pairs_error) | bool(network)
    pairs = np.maximum(pairs, 0) * found
    most = pairs + 2 * pairs_error * found
    # Neighbours' inputs have some correlation below 1, so a product of k of them shows as only its k-th power.
    # What pairs do not account for is taken to be of degree 3, though it may be rougher.
    rest = shared - pairs * closeness**2
    undetectable = (np.maximum(rest, 0) + 2 * error) * agreement / closeness**3 * many
    rest *= rest > _SIGNIFICANT * np.hypot(error, pairs_error * closeness**2)
    faintest = np.maximum(closeness**_ROUGHEST, closeness**3 / _FAINTEST)
    most += np.where(rest > 0, (rest + 2 * error) * agreement, 0) / faintest
    measured = pairs + rest / closeness**3
    if network:
        # The network's own error is part of the pattern, and may be too rough for either check to see.
        own = network.variances / (residuals.var(axis=1) + 1e-300)
        measured, most = np.maximum(measured, own), np.maximum(most, 2 * own)
    return Misfit(*np.minimum([measured, most, undetectable], 1))


def _checks(residuals: np.ndarray, inputs: Sequence[np.ndarray]) -> np.ndarray:
    """Six figures for each response: (6, responses).

    They are the share in pairs; the correlation of neighbours' residuals, the factor by which it may understate their
    agreement, and the correlation of their inputs; and the standard errors of the first two.
    """
    first_of_each = np.diff(np.maximum.accumulate(originals(inputs)), prepend=-1) > 0
    points, residuals = coordinates([values[first_of_each] for values in inputs]), residuals[:, first_of_each]
    found = np.zeros((6, len(residuals)))
    found[3] = 1
    if not len(points) or points.shape[1] < _FEWEST_ROWS:
        return found
    if len(inputs) > WIDEST_TERM:
        points = whitened(points @ points.T / points.shape[1]).T @ points
        found[[0, 4]] = np.transpose([_in_pairs(own, points) for own in residuals])
    if len(inputs) > WIDEST_TERM or len(points) * _CURVE_BITS > 63:
        points, residuals = points[:, :_NEIGHBOR_ROWS], residuals[:, :_NEIGHBOR_ROWS]
        first, second = _nearest(points)
    else:
        first, second = _along_curve(points)
    products = residuals[:, first] * residuals[:, second]
    scale = len(first) * (residuals**2).mean(axis=1) + 1e-300
    found[1] = products.sum(axis=1) / scale
    # Where a few large residuals hold most of the variance, their neighbours' are smaller even without noise.
    found[2] = scale / (np.abs(products).sum(axis=1) + 1e-300)
    found[3] = np.clip(np.vdot(points[:, first], points[:, second]) / (len(points) * len(first)), 0.1, 1)
    # Two draws may be each other's neighbours, which at most doubles the variance.
    found[5] = np.sqrt(2 * (products**2).sum(axis=1)) / scale
    return found


def _in_pairs(residuals: np.ndarray, points: np.ndarray) -> tuple[float, float]:
    """The share of the variance that all products of two inputs explain together, and its standard error.

    For uncorrelated points z of variance 1, that variance is |E[r (z z' - I)]|^2 / 2.
    """
    size, squares = len(residuals), residuals**2
    identity, powers = np.eye(len(points)), points**2
    sums = (points * residuals) @ points.T - residuals.sum() * identity
    own = (powers * squares) @ powers.T + identity * (squares.sum() - 2 * powers @ squares)
    scale = 2 * (size - 1) * squares.sum() + 1e-300
    return ((sums**2).sum() - own.sum()) / scale, 2 * np.sqrt((own**2).sum()) / scale


def _nearest(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Pairs of neighbours. The draws are dealt into groups, and each takes its nearest in every group."""
    size = points.shape[1]
    groups = min(_NEIGHBORS, max(2, size // 80))
    members = size // groups
    places = np.vstack([points, np.ones(size)]).T.astype(np.float32)
    targets = np.vstack([points, -(points**2).sum(axis=0) / 2])[:, : groups * members].astype(np.float32)
    neighbors = np.empty((size, groups), np.intp)
    for rows in chunks(size, _BLOCK):
        nearness = places[rows] @ targets
        np.fill_diagonal(nearness[:, rows], -np.inf)
        neighbors[rows] = nearness.reshape(-1, groups, members).argmax(axis=2) + members * np.arange(groups)
    return np.repeat(np.arange(size), groups), neighbors.ravel()


def _along_curve(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Pairs of neighbours in a few dimensions, by one sort: those that follow each other on Morton's Z-order curve."""
    cells, spread = (expit(1.7 * points) * (2**_CURVE_BITS - 1)).astype(np.intp), np.zeros(1, np.int64)
    for bit in range(_CURVE_BITS):
        spread = np.concatenate([spread, spread + (1 << bit * len(points))])
    order = np.argsort(sum(spread[own] << axis for axis, own in enumerate(cells)))
    lags = range(1, _CURVE_NEIGHBORS + 1)
    return np.concatenate([order[:-lag] for lag in lags]), np.concatenate([order[lag:] for lag in lags])
