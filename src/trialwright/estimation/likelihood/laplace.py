"""Laplace's approximation of the likelihood, and FOCEI, which takes the expected curvature in the Hessian's place."""

import math
from dataclasses import dataclass

import numpy as np

from trialwright.estimation.likelihood.derivatives import Sums
from trialwright.estimation.likelihood.laplace_kernel import laplace_kernel, laplace_sheet
from trialwright.estimation.likelihood.mode_kernel import EIGENVALUE_FLOOR, mode_kernel, mode_sheet
from trialwright.estimation.likelihood.problem import Point, Problem
from trialwright.kernels.machine import address

_LONGEST_MOVE = 2.0  # of a mode, in standard deviations, that a straight line is trusted to predict
_PIECE_TOLERANCE = 1e-2  # of the Newton decrement: a tenth of its own standard deviation
_SINGULAR = 1e-8  # an eigenvalue of the curvature, to which the prior alone gives 1
_ENDLESS = 2**62  # chances: see `mode_kernel`
_ROUNDING = 1e-10  # added to variances, so that a posterior that is thinner than rounding error still has a root


@dataclass(frozen=True, eq=False)
class Modes:
    """Each unit's most probable u. The last axis of each array is the units, padded."""

    shared: np.ndarray
    moving: np.ndarray  # the shared entries that depend on the coordinates
    mode: np.ndarray  # (effects, stride)
    motion: np.ndarray  # d mode / d the shared entries that move, (moving, effects, stride)
    covariance: np.ndarray  # (effects, effects, stride): the inverse of the curvature
    hessian: np.ndarray  # of the rows' terms in eta: the lower triangle, by columns
    curvature: np.ndarray  # the same or, for FOCEI, its expectation
    joint: np.ndarray  # minus the log of the joint density at the mode, less a constant
    values: np.ndarray  # minus each unit's log-likelihood
    floored: np.ndarray  # the units whose curvature has an eigenvalue below the floor

    def normal(self, units: int) -> tuple[np.ndarray, np.ndarray]:
        """Laplace's picture of each unit's posterior: means, (units, effects), and covariances."""
        mean, covariance = self.mode[:, :units].T, np.moveaxis(self.covariance[:, :, :units], 2, 0)
        defined = np.isfinite(self.joint[:units] + covariance.sum(axis=(1, 2))) & (
            covariance.diagonal(0, 1, 2) > 0
        ).all(1)
        covariance = covariance * (1 + _ROUNDING * np.eye(len(self.mode)))
        return np.where(defined[:, None], mean, 0), np.where(defined[:, None, None], covariance, np.eye(len(self.mode)))


@dataclass(frozen=True, eq=False)
class Piece:
    """Laplace's picture of each unit's posterior times a window. The first axis of each array is the units."""

    mode: np.ndarray
    covariance: np.ndarray
    joint: np.ndarray  # as in `Modes`, without the window
    value: np.ndarray  # minus the log of the likelihood that lies under the window
    pull: np.ndarray
    target: np.ndarray


class Laplace:
    """An `Objective`. Unless `smoothed`, it is Laplace's own formula for every unit whose curvature is positive."""

    def __init__(self, problem: Problem, smoothed: bool = True) -> None:
        self.problem, self.smoothed = problem, smoothed
        formula, layout = problem.formula, problem.layout
        moving = problem.coordinates.moving
        self._modes, self._results = mode_sheet(formula), laplace_sheet(formula, len(moving))
        self._find_modes = mode_kernel(formula, layout.width)
        self._differentiate = laplace_kernel(formula, layout.width)
        self._work = int(layout.lengths[:: layout.width].sum()) * layout.width * formula.effort
        self._places = np.full(len(formula.shared) + len(formula.factor_cells), len(moving), dtype=np.int64)
        self._places[moving] = np.arange(len(moving))
        first, cells = self._modes.rows["sums"].start, formula.effects * (formula.effects + 1) // 2
        ends = first + 1 + formula.effects + cells, first + Sums.size(formula)
        self._hessian, self._curvature = (slice(end - cells, end) for end in ends)

    def __call__(self, x: np.ndarray, near: Point | None = None, tolerance: float = 1e-12) -> Point:
        problem, layout, size = self.problem, self.problem.layout, self.problem.formula.effects
        shared, slopes = problem.coordinates.shared(x)
        modes, results = self._modes.empty(layout.stride), self._results.empty(layout.stride)
        modes[:size] = 0 if near is None else self.predicted(near.detail, shared)
        modes[size : 3 * size] = 0  # no window
        guess = modes[self._modes.rows["guess"]]
        guess[:] = 0 if near is None else near.detail.hessian[: len(guess)]
        arguments = layout.arguments | {"shared": address(shared), "modes": address(modes)}
        arguments |= {"results": results, "places": self._places, "tolerance": np.array([tolerance])}
        blocks, part = layout.stride // layout.width, self._modes.rows
        # A solver is slowest where it fails. One undefined subject rejects a step, so the others are spared.
        chances = np.array([1 if near is not None and layout.classes == 1 else _ENDLESS])
        self._find_modes(arguments | {"chances": chances}, blocks, 3 * self._work)
        if chances[0] < 1:
            modes[:], results[:], blocks = np.nan, np.nan, 0
            modes[part["floored"]] = 0
        floored = modes[part["floored"].start, : layout.units].nonzero()[0]
        spread = self._floor(modes, floored, shared) if len(floored) else None
        self._differentiate(arguments, blocks, 3 * self._work)
        if spread is not None:
            modes[part["weights"], floored] = spread

        rows = self._results.rows
        each = results[rows["slopes"]].reshape(-1, 1 + size, layout.stride)[:-1]
        detail = Modes(
            shared,
            problem.coordinates.moving,
            results[rows["mode"]],
            each[:, 1:],
            modes[part["weights"]].reshape(size, size, layout.stride),
            modes[self._hessian],
            modes[self._curvature],
            modes[part["joint"].start],
            results[0],
            floored,
        )
        gradients = slopes @ each[:, 0, : layout.units]
        return problem.point(x, results[0, : layout.units], gradients, detail)

    def piece(
        self,
        near: Modes,
        shared: np.ndarray,
        start: np.ndarray,
        target: np.ndarray,
        pull: np.ndarray,
        tolerance: float = _PIECE_TOLERANCE,
    ) -> Piece:
        """Under the window of `mode_sheet`. `start`, `target` and `pull` are (units, effects)."""
        layout, part = self.problem.layout, self._modes.rows
        modes, units = self._modes.empty(layout.stride), layout.units
        for name, given in (("start", start), ("pull", pull), ("target", target)):
            modes[part[name], :units] = given.T
        modes[: part["target"].stop, units:] = modes[: part["target"].stop, units - 1, None]
        modes[part["guess"]] = near.hessian[: part["guess"].stop - part["guess"].start]
        arguments = layout.arguments | {"shared": shared, "modes": modes, "tolerance": np.array([tolerance])}
        self._find_modes(arguments | {"chances": np.array([_ENDLESS])}, layout.stride // layout.width, 3 * self._work)
        found = {name: modes[rows, :units] for name, rows in part.items()}
        # Copies, since a view would keep the whole sheet for as long as the piece lasts.
        return Piece(
            found["mode"].copy().T,
            found["weights"].copy().T.reshape(*start.shape, -1),
            found["joint"][0] - (found["pull"] * (found["mode"] - found["target"]) ** 2).sum(axis=0) / 2,
            found["joint"][0] + found["log_determinant"][0] / 2,
            pull,
            target,
        )

    def predicted(self, modes: Modes, shared: np.ndarray) -> np.ndarray:
        """Where the modes should be at another shared vector."""
        move = (shared - modes.shared)[modes.moving] @ modes.motion.swapaxes(0, 1)
        start = modes.mode + np.minimum(np.maximum(move, -_LONGEST_MOVE), _LONGEST_MOVE)
        return start if math.isfinite(start.sum()) else np.where(np.isfinite(start), start, 0)

    def _floor(self, modes: np.ndarray, units: np.ndarray, shared: np.ndarray) -> np.ndarray:
        """Where the curvature nears singular, its log determinant makes a spike that would trap the search.

        Below the floor c, an eigenvalue's log becomes log c + ((eigenvalue / c)^2 - 1) / 2, with the same slope at c.
        Returns the inverse of the curvature with its eigenvalues raised to c.
        """
        formula, part = self.problem.formula, self._modes.rows
        upper, factor = np.triu_indices(formula.effects), formula.factor_values(shared)
        in_eta = np.empty((len(units), formula.effects, formula.effects))
        in_eta[:, *upper] = in_eta[:, *upper[::-1]] = modes[self._curvature, units].T
        eigenvalues, vectors = np.linalg.eigh(np.nan_to_num(factor.T @ in_eta @ factor) + np.eye(formula.effects))
        raised = np.maximum(eigenvalues, EIGENVALUE_FLOOR)
        above = raised if self.smoothed else np.where(eigenvalues[:, :1] > _SINGULAR, eigenvalues, raised)
        logs = np.log(above) + ((eigenvalues / above) ** 2 - 1) / 2
        modes[part["log_determinant"].start, units] = logs.sum(axis=1)
        weights = (vectors * (eigenvalues / above**2)[:, None]) @ vectors.mT
        modes[part["weights"], units] = weights.reshape(len(units), -1).T
        return ((vectors / raised[:, None]) @ vectors.mT).reshape(len(units), -1).T
