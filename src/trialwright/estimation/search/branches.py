"""Finds the parts of each unit's posterior that one proposal would seldom reach: thin ridges, and second modes.

Draws cannot be relied on to show these, so they are searched for. The posterior is multiplied by a normal window on
one random effect, and the window is moved out along that effect. Under a window a curved ridge is nearly straight, so
the mode and the curvature there describe a piece of it, and Laplace's formula gives that piece's mass. Newton's method
from far starts finds other modes. The pieces that the proposal covers worst join it as branches.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from trialwright.estimation.likelihood.laplace import Laplace, Modes, Piece
from trialwright.estimation.likelihood.lattices import Components

_PULL, _STEP, _STEPS = 6.0, 1.0, 5  # a window's precision, and its steps; all in standard deviations of the prior
_FAR = 2.0  # a start, to look for another mode from
_LEAST_MASS = 1e-5  # as a share of the unit's likelihood
_USUAL_WEIGHT = 1.55  # for each effect: the weight of a draw at a normal posterior's mode, over the mean weight
_LENIENCE = 0.15  # a small piece needs few draws, so it becomes a branch at a weight less by this power of its mass
_MOST_BRANCHES = 8
_SCALE = 0.9  # of a branch's logistic distribution, over the piece's own standard deviations
_WIDEST = 1.5  # a piece's variance; on a shoulder, the curvature says nothing of its width
_SHARE, _LEAST_SHARE = 0.45, 1 / 32  # of the draws, beside 1 for the main proposal


@dataclass(frozen=True, eq=False)
class Branches:
    """Each item of `pieces` is one branch of the units that `wanted` marks."""

    near: Modes  # from which they were found
    pieces: list[Piece]
    wanted: list[np.ndarray]

    def followed(self, laplace: Laplace, shared: np.ndarray, shift: np.ndarray) -> "Branches":
        """The same pieces at other parameters, where the posteriors have moved by `shift`, (units, effects)."""
        pieces = [
            laplace.piece(self.near, shared, old.mode + shift, old.target + shift, old.pull) for old in self.pieces
        ]
        return Branches(
            self.near, pieces, [old & np.isfinite(new.value) for old, new in zip(self.wanted, pieces, strict=True)]
        )

    def beside(self, main: Components, values: np.ndarray, active: np.ndarray) -> Components:
        """`values` are minus the units' log-likelihoods."""
        pairs = zip(self.pieces, self.wanted, strict=True)
        return Components.joined([main, *(_as_components(*pair, values, active) for pair in pairs)])


def find_branches(laplace: Laplace, modes: Modes, main: Components, values: np.ndarray, active: np.ndarray) -> Branches:
    """A piece adds about its mass times its draws' weight to the variance. The worst is covered, and then the next."""
    none = np.empty((len(values), 0))  # the covariances would be most of a large fit's memory, and few are needed
    found = Piece.stacked([replace(piece, covariance=none) for piece in _pieces(laplace, modes, active)])
    points = np.ascontiguousarray(found.mode.transpose(1, 2, 0))
    masses = np.exp(np.minimum(values - found.value, 0)).T  # (units, pieces)
    density = np.exp(values - found.joint).T / (2 * math.pi) ** (len(active) / 2)
    usual = np.where(active, _USUAL_WEIGHT, 4 / math.sqrt(2 * math.pi)).prod() * masses**_LENIENCE
    covered, open_, units = main.density(points), masses > _LEAST_MASS, np.arange(len(values))
    branches = Branches(modes, [], [])
    for _ in range(_MOST_BRANCHES):
        weights = density / covered
        harm = np.where(open_ & (weights > usual), masses * weights, 0)
        worst, wanted = harm.argmax(axis=1), harm.max(axis=1) > 0
        if not wanted.any():
            break
        open_[units, worst], piece = False, found[worst, units]
        piece = laplace.piece(modes, modes.shared, piece.mode, piece.target, piece.pull)
        wanted &= np.isfinite(piece.value)
        covered[wanted] += _as_components(piece, wanted, values, active).density(points[wanted])
        branches = Branches(modes, [*branches.pieces, piece], [*branches.wanted, wanted])
    return branches


def far_modes(laplace: Laplace, modes: Modes) -> Iterator[Piece]:
    """The modes that Newton's method reaches from far to each side, on each effect."""
    mode = modes.normal(laplace.problem.layout.units)[0]
    none = np.zeros_like(mode)
    for axis in np.eye(mode.shape[1]):
        for way in (1, -1):
            yield laplace.piece(modes, modes.shared, np.where(axis, way * _FAR, 0 * mode), none, none)


def _pieces(laplace: Laplace, modes: Modes, active: np.ndarray) -> Iterator[Piece]:
    units = laplace.problem.layout.units
    mode = modes.normal(units)[0]
    none = np.zeros_like(mode)
    yield laplace.piece(modes, modes.shared, mode, none, none)
    for axis in np.eye(len(active))[active]:
        for way in (1, -1):
            yield laplace.piece(modes, modes.shared, np.where(axis, way * _FAR, mode), none, none)
            start, target, going = mode, mode, np.ones(units, dtype=bool)
            for _ in range(_STEPS):
                target = target + way * _STEP * np.outer(going, axis)
                yield (piece := laplace.piece(modes, modes.shared, start, target, none + _PULL * axis))
                start, going = piece.mode, np.exp(modes.values[:units] - piece.value) > 20 * _LEAST_MASS
                if not going.any():
                    break


def _as_components(piece: Piece, wanted: np.ndarray, values: np.ndarray, active: np.ndarray) -> Components:
    """A branch's share of the draws goes with the root of its mass, since its weights vary more than the bulk's."""
    sizes, axes = np.linalg.eigh(np.nan_to_num(piece.covariance[wanted], posinf=0, neginf=0))
    roots = np.linalg.cholesky(axes * np.clip(sizes, 1e-12, _WIDEST)[:, None] @ axes.mT)
    masses = np.exp(np.fmin(values - piece.value, 0)[wanted])
    shares = np.maximum(_SHARE * np.sqrt(masses), _LEAST_SHARE)
    return Components(np.flatnonzero(wanted), piece.mode[wanted], roots * np.where(active, _SCALE, 1), shares)
