"""Downhill to a stationary point: the outer product of the subjects' scores (BHHH) at first, then BFGS."""

import math
from dataclasses import dataclass, replace

import numpy as np

from trialwright.estimation.likelihood.coordinates import Coordinates
from trialwright.estimation.likelihood.problem import Objective, Point

_LONGEST_STEP = 2.0  # in a log, a logit or (a quarter of it) an angle
_DRAG = 1e-7  # keeps a log that has ceased to matter from drifting on
_FAR = 0.25  # a Newton decrement per subject above which old curvature is of no use


@dataclass(frozen=True, eq=False)
class Descent:
    point: Point
    curvature: np.ndarray  # an estimate of the Hessian
    decrement: float  # twice the further gain that it predicts
    cut_short: bool  # by the limit on iterations


def outer_product(point: Point, coordinates: Coordinates) -> np.ndarray:
    """Shrunk toward its diagonal, since few subjects make it singular.

    Near a bound the scores vanish faster than the Hessian, which is then the coordinate's bend times the gradient.
    """
    product = point.gradients @ point.gradients.T
    diagonal = product.diagonal() + np.abs(point.gradient) * coordinates.bend(point.x)
    product *= 0.8
    np.fill_diagonal(product, np.where(diagonal > 1e-200, diagonal, 1))
    return product


def descend(
    objective: Objective,
    coordinates: Coordinates,
    point: Point,
    curvature: np.ndarray | None,
    tolerance: float,
    iterations: int = 300,
) -> Descent:
    """Stops when the decrement is below the tolerance, when no step helps, or after so many iterations."""
    limits = np.where(coordinates.unitless, np.where(coordinates.angles, _LONGEST_STEP / 4, _LONGEST_STEP), np.inf)
    largest, drag = np.abs(point.x), np.diag(_DRAG * coordinates.unitless)
    far, length = _FAR * max(len(point.values), 40), 1.0
    fresh = curvature is None
    curvature = outer_product(point, coordinates) if curvature is None else curvature
    for remaining in range(iterations, -1, -1):
        largest = np.maximum(largest, np.abs(point.x))
        limits = np.where(coordinates.sds, 4 * largest + 1e-3, limits)
        step, decrement = _newton_step(curvature + drag, point.gradient, limits)
        if decrement <= tolerance or not remaining:
            break
        longest = float((limits / np.maximum(np.abs(step), 1e-300)).min(initial=np.inf))
        reached, length = line_search(objective, point, step, min(length if decrement > far else 1.0, longest), longest)
        if reached is point:
            if fresh:
                break
            curvature, fresh, length = outer_product(point, coordinates), True, 1.0
            continue
        if decrement * length > far:
            curvature, fresh = outer_product(reached, coordinates), True
        else:
            curvature, fresh = _updated(curvature, reached.x - point.x, reached.gradient - point.gradient), False
        point = reached
    return Descent(point, curvature, decrement, decrement > tolerance and not remaining)


def descend_in_logs(
    objective: Objective, coordinates: Coordinates, point: Point, curvature: np.ndarray, tolerance: float
) -> Descent:
    """`descend`, with each coordinate that has units taken by its log, unless it is within its own error of 0.

    Parameters that run off together, as Emax and ED50 may, grow in proportion. In their logs that valley is straight,
    and takes a few steps in place of hundreds.
    """
    logs, knee = ~coordinates.unitless, np.abs(point.x) / 4 + curvature.diagonal() ** -0.5

    def slope_at(x: np.ndarray) -> np.ndarray:
        return np.where(logs, np.hypot(1, x / knee), 1)

    def rescaled(whole: Point, y: np.ndarray) -> Point:
        slope = slope_at(whole.x)
        return replace(
            whole, x=y, gradient=whole.gradient * slope, gradients=whole.gradients * slope[:, None], detail=whole
        )

    def in_logs(y: np.ndarray, near: Point | None, exactness: float) -> Point:
        return rescaled(objective(np.where(logs, knee * np.sinh(y / knee), y), near and near.detail, exactness), y)

    start, slope = rescaled(point, np.where(logs, knee * np.arcsinh(point.x / knee), point.x)), slope_at(point.x)
    descent = descend(in_logs, coordinates, start, curvature * slope * slope[:, None], tolerance)
    slope = slope_at(descent.point.detail.x)
    return replace(descent, point=descent.point.detail, curvature=descent.curvature / slope / slope[:, None])


def _newton_step(curvature: np.ndarray, gradient: np.ndarray, limits: np.ndarray) -> tuple[np.ndarray, float]:
    """A coordinate that would overstep its limit is made stiffer, so that it does not shorten the others' steps."""
    scale = 1 / np.sqrt(curvature.diagonal())
    scaled, pull = curvature * scale * scale[:, None], -gradient * scale
    scaled.flat[:: len(scale) + 1] += 1e-12
    step = np.linalg.solve(scaled, pull) * scale
    decrement = float(-step @ gradient)
    for _ in range(4):
        excess = np.abs(step) / limits
        if excess.max(initial=0) <= 1:
            break
        scaled.flat[:: len(scale) + 1] += np.where(excess > 1, (1.2 * excess - 1) / np.linalg.inv(scaled).diagonal(), 0)
        step = np.linalg.solve(scaled, pull) * scale
    return step, decrement if decrement >= 0 else math.inf


def _updated(curvature: np.ndarray, move: np.ndarray, change: np.ndarray) -> np.ndarray:
    """BFGS, with Powell's damping to keep it positive definite."""
    expected = curvature @ move
    planned, met = move @ expected, move @ change
    if not planned > 0:
        return curvature
    if met < 0.1 * planned:
        weight = 0.9 * planned / (planned - met)
        change, met = weight * change + (1 - weight) * expected, 0.1 * planned
    updated = curvature + change * (change / met)[:, None] - expected * (expected / planned)[:, None]
    return updated if (updated.diagonal() > 0).all() else curvature


def line_search(
    objective: Objective, start: Point, direction: np.ndarray, length: float = 1.0, longest: float = math.inf
) -> tuple[Point, float]:
    """A clearly lower point along the direction and how far along it is, or else the start itself."""
    slope = float(start.gradient @ direction)
    exactness = min(max(-1e-6 * slope, 1e-12), 1e-4)
    best, best_length, shortened, rise = start, 0.0, False, math.inf
    for _ in range(40):
        trial = objective(start.x + length * direction, best, exactness)
        if trial.value < min(best.value, start.value + 1e-4 * length * slope):
            best, best_length = trial, length
            if shortened or length >= longest or trial.gradient @ direction >= 0.7 * slope:
                break
            length = min(3 * length, longest)
        elif best is not start or -slope * length < 1e-13 * (1 + abs(start.value)):
            break
        elif not shortened or not rise / 2 < trial.value - start.value < 5:
            rise = trial.value - start.value
            parabola = -slope * length / (2 * (trial.value - start.value - slope * length))
            length, shortened = length * min(max(parabola, 0.1), 0.5), True
        elif -slope * length > 1e-3:  # the rise does not shrink with the step, so it is a jump; look short of it
            length /= 10
        else:
            break
    return best, best_length
