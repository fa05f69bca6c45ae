"""From one start to the nearest maximum of Laplace's approximation, checked by its measured curvature."""

from dataclasses import replace

import numpy as np

from trialwright.estimation.likelihood.laplace import Laplace
from trialwright.estimation.likelihood.problem import Point
from trialwright.estimation.search.curvature import Spectrum, hessian
from trialwright.estimation.search.descent import descend, descend_in_logs, outer_product
from trialwright.estimation.search.optimum import Optimum
from trialwright.estimation.search.sample import approached, sure_hessian
from trialwright.estimation.search.separation import drawn_in
from trialwright.estimation.search.undetermined import find_ridges, find_undetermined

# Newton decrements: of the result, a thousandth of a standard error; before the Hessian is worth measuring; and what
# may be left where no step helps, since the model has a kink.
TOLERANCE, _ROUGH, _KINKED = 1e-6, 1e-3, 0.5
_STALLED, _LITTLE, _JUMP = 1e-4, 1e-2, 0.3  # changes in log-likelihood; the last, as a subject's mode vanishes
_USUAL_STEPS, _NEWTON_STEPS, _MOST_ROUNDS = 15, 10, 12  # a descent has one more than usual for each coordinate
_SADDLE = -1e-4  # an eigenvalue of the Hessian, without units
_UNCANCELLED = 2  # the squared sum of the subjects' gradients over the sum of their squares; about 1 at the truth


def climb(laplace: Laplace, point: Point, rival: Optimum | None = None) -> Optimum:
    """Each round descends, measures the Hessian, and then either leaves a saddle or polishes by Newton's method.

    It gives up if its first descent does not pass a `rival` that has converged. On the hard problems, none that went on
    to win was still behind by then.
    """
    known = rival.point if rival and rival.converged else None
    point, curvature = approached(laplace, point, known)
    if rival and point is known:
        return replace(rival, converged=False)
    coordinates, lowest = laplace.problem.coordinates, point
    for _ in range(_MOST_ROUNDS):
        rough = descend(laplace, coordinates, point, curvature, _ROUGH, _USUAL_STEPS + len(point.x))
        if known and rough.point.value > known.value - _LITTLE:
            return Optimum("laplace", laplace, rough.point, rough.curvature, converged=False)
        if rough.cut_short:  # so it may be in a curved valley
            rough = descend_in_logs(laplace, coordinates, rough.point, rough.curvature, _ROUGH)
        earlier, lowest = lowest, min(lowest, rough.point, key=lambda reached: reached.value)
        if len(lowest.detail.floored) and rough.decrement > _LITTLE:  # stopped by a cliff: go on while that gains
            if lowest.value > earlier.value - _JUMP:
                return _judged(laplace, lowest, None, settled=True)
            point, curvature = laplace(lowest.x, lowest), None
            continue
        point, guess = _with_positive_sds(laplace, drawn_in(laplace, coordinates, rough.point), rough.curvature)
        if (measured := sure_hessian(laplace, point)) is None:
            measured = hessian(laplace, coordinates, point, guess)
        curvature = (spectrum := Spectrum.of(measured)).positive()
        if lower := _off_saddle(laplace, point, spectrum):
            point = lower
            continue
        fine = descend(laplace, coordinates, point, curvature, TOLERANCE, _NEWTON_STEPS)
        gain, point = point.value - fine.point.value, fine.point
        if gain < (_LITTLE if fine.decrement <= TOLERANCE else _STALLED):
            cliff = len(point.detail.floored) and max(fine.decrement, -spectrum.eigenvalues.min(initial=0)) > _LITTLE
            return _judged(laplace, point, None if cliff else measured, settled=cliff or fine.decrement < _KINKED)
    return _judged(laplace, point, outer_product(point, coordinates), settled=False)


def _judged(laplace: Laplace, point: Point, measured: np.ndarray | None, settled: bool) -> Optimum:
    """`measured` is the Hessian, or None at a cliff."""
    coordinates, cliff = laplace.problem.coordinates, measured is None
    curvature = outer_product(point, coordinates) if measured is None else measured
    point = drawn_in(laplace, coordinates, point)
    undetermined = find_undetermined(laplace, laplace, point, curvature, noise=_JUMP * cliff)
    ordinary = ~np.isin(range(len(point.x)), [item.index for item in undetermined])
    # A decrement is only as good as its Hessian. At a maximum the subjects' gradients must also cancel, unless they
    # are those of a log or a standard deviation whose whole way to its bound would gain little.
    slight = (coordinates.kinds != "plain") & (np.abs(point.gradient * np.where(coordinates.sds, point.x, 1)) < _JUMP)
    cancel = point.gradient**2 <= _UNCANCELLED * (1 + cliff) * (point.gradients**2).sum(axis=1)
    converged = bool(settled and cancel[ordinary & ~slight].all())
    ridges = find_ridges(laplace, point, curvature, np.flatnonzero(ordinary))
    return Optimum("laplace", laplace, point, curvature, converged, 0.0, undetermined, ridges, discontinuous=cliff)


def _with_positive_sds(laplace: Laplace, point: Point, curvature: np.ndarray) -> tuple[Point, np.ndarray]:
    """The same model with no standard deviation below 0, evaluated exactly; and the curvature to go with it."""
    coordinates = laplace.problem.coordinates
    if (point.x[coordinates.sds] < 0).any():
        x = np.where(coordinates.sds | coordinates.angles, coordinates.locate(coordinates.natural(point.x)[0]), point.x)
        if (turned := laplace(x)).value < point.value + _ROUGH:
            signs = np.where(x * point.x < 0, -1, 1)
            return turned, curvature * signs * signs[:, None]
    return laplace(point.x, point), curvature


def _off_saddle(laplace: Laplace, point: Point, spectrum: Spectrum) -> Point | None:
    """A lower point along the most negative curvature, if there is any."""
    if spectrum.eigenvalues.min(initial=0) > _SADDLE:
        return None
    direction = spectrum.directions(_LITTLE)[:, 0]
    direction *= -1 if direction @ point.gradient > 0 else 1
    direction /= max(1, np.abs(direction[laplace.problem.coordinates.unitless]).max(initial=0))
    trials = (laplace(point.x + length * direction, point) for length in (1, -1, 0.1, 0.01))
    return next((trial for trial in trials if trial.value < point.value - _STALLED / 10), None)
