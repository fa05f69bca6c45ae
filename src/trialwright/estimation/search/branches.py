"""Finds the parts of each unit's posterior that one proposal would seldom reach: thin ridges, and second modes.

Draws cannot be relied on to show these, so they are searched for. The posterior is multiplied by a normal window on
one random effect, and the window is moved out along that effect. Under a window a curved ridge is nearly straight, so
the mode and the curvature there describe a piece of it, and Laplace's formula gives that piece's mass. Newton's method
from far starts finds other modes. The pieces that the proposal covers worst join it as branches.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from trialwright.estimation.likelihood.laplace import Laplace, Modes, Piece
from trialwright.estimation.likelihood.lattices import Components

_PULL, _STEP, _STEPS = 6.0, 1.0, 5  # a window's precision, and its steps; all in standard deviations of the prior
_FAR = 2.0  # a start, to look for another mode from
_ARRIVED = 0.25  # a Newton decrement that will do from such a start, since a chosen piece is found again
_LEAST_MASS = 1e-5  # as a share of the unit's likelihood
_USUAL_WEIGHT = 1.55  # for each effect: the weight of a draw at a normal posterior's mode, over the mean weight
_LENIENCE = 0.15  # a small piece needs few draws, so it becomes a branch at a weight less by this power of its mass
_MOST_BRANCHES = 8
_SCALE = 0.9  # of a branch's logistic distribution, over the piece's own standard deviations
_NARROWEST, _WIDEST = 1e-12, 1.5  # a piece's variance; on a shoulder, the curvature says nothing of its width
_SHARE, _LEAST_SHARE = 0.45, 1 / 32  # of the draws, beside 1 for the main proposal


@dataclass(frozen=True, eq=False)
class _Branch:
    """A piece of the posterior of each unit that is `wanted`."""

    piece: Piece
    wanted: np.ndarray

    @classmethod
    def of(cls, piece: Piece, wanted: np.ndarray) -> "_Branch":
        return cls(piece, wanted & np.isfinite(piece.value + piece.covariance.sum(axis=(1, 2))))

    @cached_property
    def _roots(self) -> np.ndarray:
        covariance = self.piece.covariance[self.wanted]
        square = covariance @ covariance
        wide = ((square @ square) ** 2).sum(axis=(1, 2)) > _WIDEST**8  # the sum of the eigenvalues' eighth powers
        sizes, axes = np.linalg.eigh(covariance[wide])
        covariance[wide] = axes * np.clip(sizes, _NARROWEST, _WIDEST)[:, None] @ axes.mT
        return np.linalg.cholesky(covariance + _NARROWEST * np.eye(covariance.shape[1]))

    def components(self, values: np.ndarray, active: np.ndarray) -> Components:
        """A branch's share of the draws goes with the root of its mass, since its weights vary more than the bulk's."""
        masses = np.exp(np.fmin(values - self.piece.value, 0)[self.wanted])
        shares, roots = np.maximum(_SHARE * np.sqrt(masses), _LEAST_SHARE), self._roots * np.where(active, _SCALE, 1)
        return Components(np.flatnonzero(self.wanted), self.piece.mode[self.wanted], roots, shares)


@dataclass(frozen=True, eq=False)
class Branches:
    near: Modes  # from which they were found
    each: list[_Branch]

    def followed(self, laplace: Laplace, shared: np.ndarray, shift: np.ndarray) -> "Branches":
        """The same pieces at other parameters, where the posteriors have moved by `shift`, (units, effects)."""

        def moved(old: Piece) -> Piece:
            return laplace.piece(self.near, shared, old.mode + shift, old.target + shift, old.pull)

        return Branches(self.near, [_Branch.of(moved(old.piece), old.wanted) for old in self.each])

    def beside(self, main: Components, values: np.ndarray, active: np.ndarray) -> Components:
        """`values` are minus the units' log-likelihoods."""
        return Components.joined([main, *(branch.components(values, active) for branch in self.each)])


def find_branches(laplace: Laplace, modes: Modes, main: Components, values: np.ndarray, active: np.ndarray) -> Branches:
    """A piece adds about its mass times its draws' weight to the variance. The worst is covered, and then the next."""
    # The covariances would be most of a large fit's memory, and few are needed, so they are found again.
    found = [(own.mode, own.target, own.pull[0], own.value, own.joint) for own in _pieces(laplace, modes, active)]
    centres, targets, pulls, under, joint = map(np.array, zip(*found, strict=True))
    points = np.ascontiguousarray(centres.transpose(1, 2, 0))
    masses = np.exp(np.minimum(values - under, 0)).T  # (units, pieces)
    density = np.exp(values - joint).T / (2 * math.pi) ** (len(active) / 2)
    usual = np.where(active, _USUAL_WEIGHT, 4 / math.sqrt(2 * math.pi)).prod() * masses**_LENIENCE
    covered, open_, units = main.density(points), masses > _LEAST_MASS, np.arange(len(values))
    branches: list[_Branch] = []
    for _ in range(_MOST_BRANCHES):
        weights = density / covered
        harm = np.where(open_ & (weights > usual), masses * weights, 0)
        worst = harm.argmax(axis=1)
        if not (wanted := harm[units, worst] > 0).any():
            break
        open_[units, worst] = False
        piece = laplace.piece(modes, modes.shared, centres[worst, units], targets[worst, units], pulls[worst])
        branches.append(branch := _Branch.of(piece, wanted))
        covered[branch.wanted] += branch.components(values, active).density(points[branch.wanted])
    return Branches(modes, branches)


def far_modes(laplace: Laplace, modes: Modes) -> Iterator[Piece]:
    """The modes that Newton's method reaches from far to each side, on each effect."""
    mode = modes.normal(laplace.problem.layout.units)[0]
    none = np.zeros_like(mode)
    for axis in np.eye(mode.shape[1]):
        for way in (1, -1):
            yield laplace.piece(modes, modes.shared, np.where(axis, way * _FAR, 0 * mode), none, none)


def _pieces(laplace: Laplace, modes: Modes, active: np.ndarray) -> Iterator[Piece]:
    units = laplace.problem.layout.units
    mode, covariance = modes.normal(units)
    none = np.zeros_like(mode)
    yield laplace.piece(modes, modes.shared, mode, none, none)
    for k in np.flatnonzero(active):
        axis = np.arange(len(active)) == k
        for way in (1, -1):
            yield laplace.piece(modes, modes.shared, np.where(axis, way * _FAR, mode), none, none, _ARRIVED)
            start, target, pull, step = mode, mode, none + _PULL * axis, np.full((units, 1), way * _STEP)
            follows = covariance[:, k] / (1 + _PULL * covariance[:, k, k, None])  # how the mode moves with the window
            for _ in range(_STEPS):
                start, target = start + np.clip(_PULL * step * follows, -_STEP, _STEP), target + step * axis
                yield (piece := laplace.piece(modes, modes.shared, start, target, pull))
                going = modes.values[:units] - piece.value > math.log(20 * _LEAST_MASS)
                if not going.any():
                    break
                start, follows, step = piece.mode, piece.covariance[:, k], way * _STEP * going[:, None]
