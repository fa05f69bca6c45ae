"""The Hessian of an objective, from differences of its exact gradient."""

import math
from dataclasses import dataclass

import numpy as np

from trialwright.estimation.likelihood.coordinates import Coordinates
from trialwright.estimation.likelihood.problem import Objective, Point
from trialwright.expressions.precision import DOUBLE, SINGLE

TINY = 1e-200  # stands for 0 where that would be divided by
EXACT_MODES = 1e-14  # the subjects' Newton decrements, for a gradient that is to be differenced
_STEPS = {DOUBLE: 1e-4, SINGLE: 1e-2}  # of a difference, in standard errors
_MISJUDGED = 0.1  # a step that turns out longer is taken again
_MOST_RESIZINGS = 8
_LONGEST_IN_LOG = 10  # the standard error that a log, a logit or an angle is taken to have at most
_FLATTEST_AXIS, _FLATTEST = 1e-5, 1e-8  # eigenvalues, without units: of an axis to difference along, and of a step


@dataclass(frozen=True, eq=False)
class Spectrum:
    """A symmetric matrix without units: diag(1 / scale) V diag(eigenvalues) V' diag(1 / scale)."""

    scale: np.ndarray
    eigenvalues: np.ndarray
    vectors: np.ndarray

    @classmethod
    def of(cls, matrix: np.ndarray, diagonal: np.ndarray | None = None) -> "Spectrum":
        diagonal = np.abs(matrix.diagonal()) if diagonal is None else diagonal
        scale = 1 / np.sqrt(np.where((diagonal > TINY) & (diagonal < math.inf), diagonal, 1))
        scaled = matrix * scale * scale[:, None]
        return cls(scale, *np.linalg.eigh(np.where(np.isfinite(scaled), scaled, 0)))

    def directions(self, floor: float = _FLATTEST**1.5) -> np.ndarray:
        """Columns that are each one standard error long, and whose errors are uncorrelated."""
        return self.scale[:, None] * self.vectors / np.sqrt(np.maximum(np.abs(self.eigenvalues), floor))

    def positive(self, floor: float = _FLATTEST) -> np.ndarray:
        """The matrix with each eigenvalue's size in its place, so that Newton's step goes downhill."""
        root = self.vectors * np.sqrt(np.maximum(np.abs(self.eigenvalues), floor)) / self.scale[:, None]
        return root @ root.T


def gradient_changes(objective: Objective, point: Point, direction: np.ndarray) -> np.ndarray:
    """Each subject's Hessian times a direction about one standard error long: (coordinates, subjects)."""
    step = usual = _STEPS[point.precision]
    for _ in range(_MOST_RESIZINGS):
        change = (objective(point.x + step * direction, point, EXACT_MODES).gradients - point.gradients) / step
        length = abs(step) * math.sqrt(abs(direction @ change.sum(axis=1)))  # in standard errors, as it turns out
        if length < _MISJUDGED:
            break
        # The standard error was misjudged, or the likelihood is undefined on this side.
        step *= max(usual / length, 1e-6) if math.isfinite(length) else -1 / 10
    return change


def hessian(objective: Objective, coordinates: Coordinates, point: Point, guess: np.ndarray) -> np.ndarray:
    """Differences are taken along the guess's own axes, so that strong correlations cost no accuracy.

    The point's gradient must be exact.
    """
    spectrum = Spectrum.of(guess + np.diag(coordinates.unitless / _LONGEST_IN_LOG**2))
    directions = spectrum.directions(_FLATTEST_AXIS)
    products = [gradient_changes(objective, point, direction).sum(axis=1) for direction in directions.T]
    matrix = np.linalg.solve(directions.T, np.nan_to_num(products).reshape(guess.shape))
    # Of an entry's two estimates, the one from the flatter coordinate's own gradient has the less rounding error.
    size = np.abs(matrix.diagonal()) * spectrum.scale**2 + TINY
    weights = size[:, None] / (size + size[:, None])
    return weights * matrix + weights.T * matrix.T
