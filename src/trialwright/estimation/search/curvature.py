"""The Hessian of an objective, from differences of its exact gradient."""

import math
from dataclasses import dataclass

import numpy as np

from trialwright.estimation.likelihood.coordinates import Coordinates
from trialwright.estimation.likelihood.problem import Objective, Point

_STEP = 1e-4  # in standard errors


@dataclass(frozen=True, eq=False)
class Spectrum:
    """A symmetric matrix without units: diag(1 / scale) V diag(eigenvalues) V' diag(1 / scale)."""

    scale: np.ndarray
    eigenvalues: np.ndarray
    vectors: np.ndarray

    @classmethod
    def of(cls, matrix: np.ndarray, diagonal: np.ndarray | None = None) -> "Spectrum":
        diagonal = np.abs(matrix.diagonal()) if diagonal is None else diagonal
        scale = 1 / np.sqrt(np.where((diagonal > 1e-200) & (diagonal < math.inf), diagonal, 1))
        scaled = matrix * scale * scale[:, None]
        return cls(scale, *np.linalg.eigh(np.where(np.isfinite(scaled), scaled, 0)))

    def directions(self, floor: float) -> np.ndarray:
        """Columns that are each one standard error long, and whose errors are uncorrelated."""
        return self.scale[:, None] * self.vectors / np.sqrt(np.maximum(np.abs(self.eigenvalues), floor))

    def positive(self, floor: float) -> np.ndarray:
        """The matrix with each eigenvalue's size in its place."""
        root = self.vectors * np.sqrt(np.maximum(np.abs(self.eigenvalues), floor)) / self.scale[:, None]
        return root @ root.T


def gradient_changes(objective: Objective, point: Point, direction: np.ndarray) -> np.ndarray:
    """Each subject's Hessian times a direction about one standard error long: (coordinates, subjects)."""
    step = _STEP
    for _ in range(8):
        change = (objective(point.x + step * direction, point, 1e-14).gradients - point.gradients) / step
        reach = abs(direction @ change.sum(axis=1)) * step**2
        if reach < 100 * _STEP:
            break
        # The standard error was misjudged, or the likelihood is undefined on this side.
        step *= -0.1 if not math.isfinite(reach) else max(_STEP / math.sqrt(reach), 1e-6)
    return change


def hessian(objective: Objective, coordinates: Coordinates, point: Point, guess: np.ndarray) -> np.ndarray:
    """Differences are taken along the guess's own axes, so that strong correlations cost no accuracy.

    The point's gradient must be exact.
    """
    spectrum = Spectrum.of(guess + np.diag(1e-2 * coordinates.unitless))
    directions = spectrum.directions(1e-5)
    products = [gradient_changes(objective, point, direction).sum(axis=1) for direction in directions.T]
    matrix = np.linalg.solve(directions.T, np.nan_to_num(products).reshape(guess.shape))
    # Of an entry's two estimates, the one from the flatter coordinate's own gradient has the less rounding error.
    size = np.abs(matrix.diagonal()) * spectrum.scale**2 + 1e-300
    weights = size[:, None] / (size + size[:, None])
    return weights * matrix + weights.T * matrix.T
