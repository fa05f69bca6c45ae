"""Each shape fitted to the doses' means, their average, and the dose at which that reaches a gain.

Everything has a leading axis of trials, so that the draws behind an interval are fitted at once.
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, lru_cache

import numpy as np

from trialwright.studies.analyses.dose_finding.contrasts import Contrasts, DoseMeans
from trialwright.studies.analyses.dose_finding.shapes import Shape

_PRECISION = 1e-5  # of the logs of the parameters
_MOST_ROUNDS = 200
_DOSE_GRID = np.linspace(0, 1, 401) ** 2  # finest near placebo, where curves are steepest


@dataclass(frozen=True)
class _Grids:
    """Points on each axis: of the first grid, and of the later ones, which reach `reach` earlier steps to each side."""

    first: int
    later: int
    reach: int


_GRIDS = {1: _Grids(400, 91, 1), 2: _Grids(48, 13, 2)}  # by the number of parameters searched


@dataclass(frozen=True, eq=False)
class ShapeFit:
    shape: Shape
    doses: np.ndarray  # those tried
    searched: np.ndarray  # (trials, parameters)
    coefficients: np.ndarray  # (trials, terms)
    misfit: np.ndarray  # (trials,): the generalised sum of squares

    def curve(self, doses: np.ndarray) -> np.ndarray:
        """Without its level: (trials, doses)."""
        if self.shape.searched:
            return self.coefficients * self.shape.curve(doses, self.doses[-1], *self.searched.T[:, :, None])
        return self.coefficients @ _terms(self.shape, doses, self.doses[-1])

    def gain(self, doses: np.ndarray) -> np.ndarray:
        """Over the lowest dose tried."""
        values = self.curve(np.concatenate([self.doses[:1], doses]))
        return values[:, 1:] - values[:, :1]


def _terms(shape: Shape, doses: np.ndarray, top: float) -> np.ndarray:
    """Of a shape that is linear in all its parameters: (terms, doses)."""
    return np.array([doses, doses**2]) if len(shape.coefficients) == 2 else shape.curve(doses, top)[None]


def fit_shape(shape: Shape, contrasts: Contrasts, whitened: np.ndarray, se: float) -> ShapeFit:
    """whitened: the means in units of `se`, times the whitener: (trials, doses - 1)."""
    doses, whitener = contrasts.doses, contrasts.whitener
    if shape.searched:
        searched = _search(shape, doses, whitener, whitened)
        terms = shape.curve(doses, doses[-1], *searched.T[:, :, None]) @ whitener.T
        coefficients = (terms * whitened).sum(axis=1, keepdims=True) / (terms**2).sum(axis=1, keepdims=True)
        fitted = coefficients * terms
    else:
        searched, terms = np.empty((len(whitened), 0)), _terms(shape, doses, doses[-1]) @ whitener.T
        coefficients = np.linalg.solve(terms @ terms.T, terms @ whitened.T).T
        fitted = coefficients @ terms
    return ShapeFit(shape, doses, searched, se * coefficients, ((whitened - fitted) ** 2).sum(axis=1))


def _search(shape: Shape, doses: np.ndarray, whitener: np.ndarray, whitened: np.ndarray) -> np.ndarray:
    """The parameters within their bounds whose whitened curve is most nearly parallel to the whitened means.

    A grid over the whole range finds the best basin, and ever finer ones its bottom. One whose best point is on its
    edge is moved and not refined, which lets it follow a ridge.
    """
    grids, (low, high, points, curves) = _GRIDS[len(shape.searched)], _first_grid(shape, doses.tobytes())
    terms = whitener @ curves
    logs = points[((whitened @ terms) ** 2 / ((terms**2).sum(axis=0) + 1e-300)).argmax(axis=1)]
    offsets, on_edge = _offsets(len(shape.searched), grids.later)
    steps, going = np.full(len(logs), 1 / (grids.first - 1)), np.arange(len(logs))
    for _ in range(_MOST_ROUNDS):
        tried = logs[going, None] + (grids.reach * steps[going, None, None]) * (high - low) * offsets
        tried = np.minimum(np.maximum(tried, low), high)
        terms = whitener @ shape.curve(doses[:, None], doses[-1], *np.exp(tried).transpose(2, 0, 1)[:, :, None])
        explained = (whitened[going, None] @ terms)[:, 0] ** 2 / ((terms**2).sum(axis=1) + 1e-300)
        best, each = explained.argmax(axis=1), np.arange(len(going))
        logs[going] = tried[each, best]
        moves = on_edge[best] & (explained[each, best] > explained[:, 0] + 1e-9)
        steps[going] *= np.where(moves, 2.0, 2 * grids.reach / (grids.later - 1))
        if not len(going := going[steps[going] > _PRECISION / (high - low).max() * 2]):
            break
    return np.exp(logs)


@lru_cache(maxsize=64)
def _first_grid(shape: Shape, doses: bytes) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The logs of the bounds, the grid's points (points, parameters), and their curves (doses, points)."""
    tried = np.frombuffer(doses)
    low, high = np.log([np.multiply([own.low, own.high], tried[-1] if own.is_dose else 1) for own in shape.searched]).T
    axes = np.linspace(low, high, _GRIDS[len(low)].first).T
    points = np.array(list(itertools.product(*axes)))
    return low, high, points, shape.curve(tried[:, None], tried[-1], *np.exp(points).T)


@cache
def _offsets(dimensions: int, count: int) -> tuple[np.ndarray, np.ndarray]:
    """A grid from -1 to 1, the nearest to its centre first; and which of its points are on its edge."""
    offsets = np.array(list(itertools.product(np.linspace(-1, 1, count), repeat=dimensions)))
    offsets = offsets[np.argsort((offsets**2).sum(axis=1), kind="stable")]
    return offsets, np.abs(offsets).max(axis=1) == 1


@dataclass(frozen=True, eq=False)
class Average:
    """Fits of several shapes, weighted by Akaike's criterion."""

    fits: tuple[ShapeFit, ...]
    weights: np.ndarray  # (shapes, trials)

    @classmethod
    def of(cls, shapes: Sequence[Shape], contrasts: Contrasts, means: DoseMeans, whitened: np.ndarray) -> "Average":
        fits = tuple(fit_shape(shape, contrasts, whitened, means.se) for shape in shapes)
        misfits = np.array([fit.misfit for fit in fits])
        deviances = means.subjects * np.log(means.degrees + misfits) if means.subjects else misfits
        criteria = deviances + [[2 * shape.size] for shape in shapes]
        weights = np.exp((criteria.min(axis=0) - criteria) / 2)
        return cls(fits, weights / weights.sum(axis=0))

    def gain(self, doses: np.ndarray) -> np.ndarray:
        return sum(weight[:, None] * fit.gain(doses) for weight, fit in zip(self.weights, self.fits, strict=True))  # type: ignore[return-value]


def target_doses(curve: ShapeFit | Average, tried: np.ndarray, delta: float) -> np.ndarray:
    """The least dose whose gain reaches delta, which has its sign; infinite if none up to the highest tried does."""
    doses = tried[0] + (tried[-1] - tried[0]) * _DOSE_GRID
    shares = curve.gain(doses) / delta
    first, each = (shares >= 1).argmax(axis=1), np.arange(len(shares))
    before, after = shares[each, first - 1], shares[each, first]
    part = (1 - before) / np.where(first > 0, after - before, 1)
    return np.where(first > 0, doses[first - 1] + part * (doses[first] - doses[first - 1]), math.inf)
