"""Separation: scores that a model predicts ever more surely as some of its parameters run off to infinity.

An arm without events does it to one coefficient, or to a combination. If it happens to every score,
the separation is complete, and no parameter has an estimate (Albert and Anderson 1984).
"""

import numpy as np

from trialwright.estimation.likelihood.coordinates import Coordinates
from trialwright.estimation.likelihood.problem import Objective, Point, Problem
from trialwright.estimation.search.curvature import Spectrum

_NEGLIGIBLE = 1e-7  # in log-likelihood
_IDLE = 1e-4  # the change in any subject's log-likelihood that its slope predicts for the whole way back
_CERTAIN = 0.1  # minus the log of the probability of all of a subject's scores
_BLIND = 1e-4  # an eigenvalue of the correlations between the subjects' gradients
_LEVEL, _CLEAR = 0.01, 0.5  # losses of log-likelihood
_MOST_HALVINGS = 1024


def idle(coordinates: Coordinates, point: Point) -> np.ndarray:
    """The coefficients that have left their starts for where no subject's likelihood has a slope to speak of."""
    way = np.abs(point.x - coordinates.start)
    slight = np.abs(point.gradients).max(axis=1, initial=0) * way < _IDLE
    return slight & (coordinates.kinds == "plain") & (way > np.abs(coordinates.start) / 10)


def drawn_in(objective: Objective, coordinates: Coordinates, point: Point) -> Point:
    """Halves the way that a coefficient has gone from its start, for as long as that costs nothing.

    On a plateau the subjects' gradients vanish faster than the curvature, so a step that is scaled by them lands
    anywhere, such as at -1e44. From there no probe could find the plateau's edge.
    """
    for _ in range(3):  # one that is drawn in may free another
        before = point
        for index in np.flatnonzero(idle(coordinates, point)):
            point = _halved(objective, point, int(index), coordinates.start[index])
        if point is before:
            break
    return point


def _halved(objective: Objective, point: Point, index: int, start: float) -> Point:
    """Finds the most halvings that cost nothing, by doubling their number and then by bisection."""
    best, free, costly = point, 0, _MOST_HALVINGS + 1
    while costly - free > 1:
        halvings, x = min(max(2 * free, 1), (free + costly) // 2), point.x.copy()
        x[index] = start + (x[index] - start) * 0.5**halvings
        if (trial := objective(x, best, 1e-12)).value < point.value + _NEGLIGIBLE:
            best, free = trial, halvings
        else:
            costly = halvings
    return best


def runaway(laplace: Objective, point: Point, among: np.ndarray) -> np.ndarray | None:
    """A combination of these coefficients that runs off, as an intercept and an effect do if no control has events.

    It is the part of their values along which no subject has a slope. To go as far again costs nothing,
    and to go back costs much. The point may be of any approximation.
    """
    spectrum = Spectrum.of(point.gradients[among] @ point.gradients[among].T)
    blind, way = spectrum.vectors[:, spectrum.eigenvalues < _BLIND], np.zeros(len(point.x))
    way[among] = spectrum.scale * (blind @ blind.T @ (point.x[among] / spectrum.scale))
    if not way.any():
        return None
    back, here, onward = (laplace(point.x + sign * way, None, 1e-10).value for sign in (-1, 0, 1))
    return way if onward - here < _LEVEL and back - here > _CLEAR else None


def is_complete(problem: Problem, laplace_point: Point) -> bool:
    """Whether each subject's scores are all but certain at its own mode, as the parameters can make them."""
    coordinates, modes, units = problem.coordinates, laplace_point.detail, problem.layout.units
    if not all(family.measure() == "probability" for family in coordinates.model.structure.endpoints.values()):
        return False
    surprise = (modes.joint - (modes.mode**2).sum(axis=0) / 2)[:units].reshape(laplace_point.shares.shape)
    can_grow = coordinates.sds.any() or (len(coordinates.names) > 0 and laplace_point.value < _CERTAIN)
    return bool(can_grow and (surprise.min(axis=1) < _CERTAIN).all())
