"""Downhill to a stationary point, by a quasi-Newton method with a line search.

The first curvature is the outer product of the subjects' gradients (Berndt, Hall, Hall and Hausman 1974), which makes
the steps blind to units. Near the optimum it is updated by BFGS (Nocedal and Wright 2006, chapters 3, 6 and 18).
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from trialwright.estimation.likelihood.coordinates import Coordinates
from trialwright.estimation.likelihood.problem import Objective, Point
from trialwright.estimation.search.curvature import TINY
from trialwright.estimation.search.roles import Roles
from trialwright.estimation.search.separation import idle

_LONGEST_IN_LOG, _LONGEST_ANGLE, _MOST_SD_GROWTH = 2.0, 0.5, 4  # of one step
_DRAG = 1e-7  # a curvature that keeps a log that has ceased to matter from drifting on
_FAR, _FEWEST_SUBJECTS = 0.25, 40  # the decrement for each subject above which old curvature is of no use
_MOST_SHRINKAGE = 0.2  # of the outer product toward its diagonal, since few subjects make it singular
_DAMPING = 0.1  # Powell's: the least share of its curvature along a step that an update leaves
_SUFFICIENT, _STILL_STEEP = 1e-4, 0.7  # Wolfe's conditions, as shares of the first slope
_VALUE_NOISE = 3e-3  # for each standard error moved: how far an adaptive solver's value may stray from its gradient
_ROUNDING, _LARGEST_JUMP, _MOST_TRIALS = 1e-13, 5, 40


@dataclass(frozen=True, eq=False)
class Descent:
    point: Point
    curvature: np.ndarray  # an estimate of the Hessian
    decrement: float  # twice the further gain that it predicts
    cut_short: bool  # by the limit on iterations


def outer_product(point: Point, coordinates: Coordinates) -> np.ndarray:
    """Near a bound the gradients vanish faster than the Hessian, which is then the bend times the slope.

    So they do on a plateau. A coefficient there gets the bend that lets one step double the way that it has come.
    """
    product, bend = point.gradients @ point.gradients.T, coordinates.bend(point.x)
    np.divide(1, np.abs(point.x - coordinates.start), out=bend, where=idle(coordinates, point))
    diagonal = product.diagonal() + np.abs(point.gradient) * bend
    product *= 1 - min(2 * len(point.x) / len(point.values), _MOST_SHRINKAGE)
    np.fill_diagonal(product, np.where(diagonal > TINY, diagonal, 1))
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
    limits = np.where(coordinates.unitless, np.where(coordinates.angles, _LONGEST_ANGLE, _LONGEST_IN_LOG), np.inf)
    largest, drag = np.abs(point.x) + 2.5e-4, np.diag(_DRAG * coordinates.unitless)
    far, length = _FAR * max(len(point.values), _FEWEST_SUBJECTS), 1.0
    fresh = curvature is None
    curvature = outer_product(point, coordinates) if curvature is None else curvature
    for remaining in range(iterations, -1, -1):
        largest = np.maximum(largest, np.abs(point.x))
        limits = np.where(coordinates.sds, _MOST_SD_GROWTH * largest, limits)
        step, decrement = newton_step(curvature + drag, point.gradient, limits)
        if decrement <= tolerance or not remaining:
            break
        longest = float((limits / (np.abs(step) + TINY)).min(initial=np.inf))
        reached, length = line_search(objective, point, step, min(length if decrement > far else 1.0, longest), longest)
        if reached is point:
            if fresh:
                break
            curvature, fresh, length = outer_product(point, coordinates), True, 1.0
            continue
        if fresh := decrement * length > far:
            curvature = outer_product(reached, coordinates)
        else:
            curvature = _updated(curvature, reached.x - point.x, reached.gradient - point.gradient)
        point = reached
    return Descent(point, curvature, decrement, decrement > tolerance and not remaining)


def descend_in_logs(
    objective: Objective,
    coordinates: Coordinates,
    point: Point,
    curvature: np.ndarray,
    tolerance: float,
    iterations: int = 300,
) -> Descent:
    """`descend`, with each coordinate that has units taken by its log, unless it is within its own error of 0.

    Parameters that run off together, as Emax and ED50 may, grow in proportion. In their logs that valley is straight,
    and takes a few steps in place of hundreds.
    """
    logs, knee = (
        ~coordinates.unitless & ~Roles.of(coordinates).scales,
        np.abs(point.x) / 4 + curvature.diagonal() ** -0.5,
    )

    def slope_at(x: np.ndarray) -> np.ndarray:
        return np.where(logs, np.hypot(1, x / knee), 1)

    def rescaled(whole: Point, y: np.ndarray) -> Point:
        gradients = whole.gradients * slope_at(whole.x)[:, None]
        return replace(whole, x=y, gradient=gradients.sum(axis=1), gradients=gradients, detail=whole)

    def in_logs(y: np.ndarray, near: Point | None, exactness: float) -> Point:
        return rescaled(objective(np.where(logs, knee * np.sinh(y / knee), y), near and near.detail, exactness), y)

    start, slope = rescaled(point, np.where(logs, knee * np.arcsinh(point.x / knee), point.x)), slope_at(point.x)
    descent = descend(in_logs, coordinates, start, curvature * slope * slope[:, None], tolerance, iterations)
    slope = slope_at(descent.point.detail.x)
    return replace(descent, point=descent.point.detail, curvature=descent.curvature / slope / slope[:, None])


def newton_step(curvature: np.ndarray, gradient: np.ndarray, limits: np.ndarray) -> tuple[np.ndarray, float]:
    """The step and the decrement.

    A coordinate that would overstep its limit is made stiffer, so that it does not shorten the others' steps.
    """
    scale, diagonal = 1 / np.sqrt(curvature.diagonal()), slice(None, None, len(gradient) + 1)
    scaled, pull = curvature * scale * scale[:, None], -gradient * scale
    scaled.flat[diagonal] += 10 * _ROUNDING
    step = np.linalg.solve(scaled, pull) * scale
    decrement = float(-step @ gradient)
    for _ in range(4):  # stiffening one may push another over; the line search keeps any that is left within its limit
        if (excess := np.abs(step) / limits).max(initial=0) <= 1:
            break
        scaled.flat[diagonal] += np.where(excess > 1, (1.2 * excess - 1) / np.linalg.inv(scaled).diagonal(), 0)
        step = np.linalg.solve(scaled, pull) * scale
    return step, decrement if decrement >= 0 else math.inf


def _updated(curvature: np.ndarray, move: np.ndarray, change: np.ndarray) -> np.ndarray:
    """BFGS, with Powell's damping to keep it positive definite."""
    expected = curvature @ move
    planned, met = move @ expected, move @ change
    if not planned > 0:
        return curvature
    if met < _DAMPING * planned:
        weight = (1 - _DAMPING) * planned / (planned - met)
        change, met = weight * change + (1 - weight) * expected, _DAMPING * planned
    updated = curvature + change * (change / met)[:, None] - expected * (expected / planned)[:, None]
    return updated if (updated.diagonal() > 0).all() else curvature


def line_search(
    objective: Objective, start: Point, direction: np.ndarray, length: float = 1.0, longest: float = math.inf
) -> tuple[Point, float]:
    """A lower point along the direction and how far along it is, or else the start itself.

    Where the gain is too small for the value to show, the slope decides (Hager and Zhang 2005).
    """
    slope = float(start.gradient @ direction)
    exactness = min(max(-1e-6 * slope, 1e-12), 1e-4)  # of the subjects' modes: far below what the step should gain
    best, best_length, shortened, last_rise = start, 0.0, False, math.inf
    for _ in range(_MOST_TRIALS):
        trial, promised = objective(start.x + length * direction, best, exactness), -slope * length
        rise, steepness = trial.value - start.value, trial.gradient @ direction / slope
        noise = _VALUE_NOISE * math.sqrt(abs(promised))
        by_slope = best is start and promised < 3 * noise and rise < noise and abs(steepness) < _STILL_STEEP
        if by_slope or (trial.value < best.value and rise < -_SUFFICIENT * promised):
            best, best_length = trial, length
            if shortened or length >= longest or steepness <= _STILL_STEEP:
                break
            length = min(3 * length, longest)
        elif best is not start or promised < _ROUNDING * (1 + abs(start.value)):
            break
        elif not (shortened and last_rise / 2 < rise < _LARGEST_JUMP):
            parabola = promised / (2 * (rise + promised))  # its lowest point, as a share of the length
            length, shortened, last_rise = length * min(max(parabola, 1 / 10), 1 / 2), True, rise
        elif promised > _VALUE_NOISE / 3:  # the rise does not shrink with the step, so it is a jump; look short of it
            length /= 10
        else:
            break
    return best, best_length
