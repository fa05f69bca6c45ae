"""Keeps the solver of a model's differential equations as accurate as its likelihood needs, and no slower.

A search begins with loose steps. At its end the likelihood is evaluated once more with far finer ones, and the change
is the solver's error. If that is too large, or more doses can now overlap than there was room for, the data are bound
to the model anew, and the search goes on from where it was.
"""

import math
from dataclasses import replace

import numpy as np

from trialwright.data import Data
from trialwright.estimation.likelihood.binding import bind, dose_slots
from trialwright.estimation.likelihood.coordinates import Coordinates
from trialwright.estimation.likelihood.laplace import Laplace
from trialwright.estimation.likelihood.problem import Point, Problem
from trialwright.estimation.search.climb import TOLERANCE, climb
from trialwright.estimation.search.curvature import Spectrum
from trialwright.estimation.search.descent import descend
from trialwright.estimation.search.optimum import Optimum
from trialwright.estimation.search.strategies import Search
from trialwright.modeling.dynamics.loop import is_exact

_USUAL_ERROR, _USUAL_SUBJECTS = 0.005, 100  # in log-likelihood; more subjects are allowed more, by their square root
_FINER = 30  # times the tolerance, for the check; it takes 2.3 times the steps, and has a thirtieth of the error
_SLIGHT_SHIFT, _FEW_STEPS = 100, 20  # usual errors that leave the curvature and the status as they are; the remedy
_MARGIN = 3  # the error is only roughly in proportion to the tolerance
_MOST_TIGHTENING, _FINEST = 1e3, 1e-9  # at once, since a vast error says little; and where rounding takes over


def with_fine_enough_steps(
    search: Search, rough: Optimum, asked: float | None, sampling: float
) -> tuple[Optimum, float]:
    """The maximum once the solver of any differential equations suits it, and that solver's error.

    asked: the user's tolerance, if any.
    sampling: the error of the sampling that will follow, or 0. A third of it adds only 5% in squares.
    """
    usual = _USUAL_ERROR * math.sqrt(max(len(rough.point.values) / _USUAL_SUBJECTS, 1))
    allowed = max(min(usual, asked or math.inf), sampling / 3)
    while True:
        old, point = search.laplace.problem, rough.point
        error = solver_error(search.laplace, search.data, point)
        if (problem := _better_problem(old, search.data, point.x, error, allowed)) is None:
            return rough, error
        laplace, same_room = Laplace(problem), problem.formula is old.formula
        if not math.isfinite((start := laplace(point.x, point if same_room else None)).value):
            return rough, error
        if same_room and rough.converged and error < _SLIGHT_SHIFT * usual:
            curvature = Spectrum.of(rough.curvature).positive()
            reached = descend(laplace, problem.coordinates, start, curvature, TOLERANCE, _FEW_STEPS).point
            rough = replace(rough, objective=laplace, point=reached)
        else:
            rough = climb(laplace, start)
        search.laplace = laplace
        search.record.add_attempt("finer steps" if same_room else "room for more doses", rough, accepted=True)


def solver_error(laplace: Laplace, data: Data, point: Point) -> float:
    """In Laplace's log-likelihood at the point. It is NaN if the finer steps fail.

    The subjects' errors count in squares as well as in their sum, which could be small by chance.
    """
    problem, compartments = laplace.problem, laplace.problem.coordinates.model.structure.compartments
    if not compartments or is_exact(compartments):
        return 0.0
    finer = _rebound(problem, data, problem.layout.tolerance / _FINER, problem.layout.slots)
    changes = Laplace(finer, laplace.smoothed)(point.x, point).values - point.values
    return float(np.maximum(abs(changes.sum()), np.linalg.norm(changes))) if np.isfinite(changes).all() else math.nan


def _better_problem(problem: Problem, data: Data, x: np.ndarray, error: float, allowed: float) -> Problem | None:
    """With the steps and the room for doses that x needs, or None if it has them."""
    layout, coordinates = problem.layout, problem.coordinates
    slots = layout.slots and dose_slots(coordinates.model.update(coordinates.natural(x)[0]), data)
    tightening = min(_MARGIN * error / allowed, _MOST_TIGHTENING) if error > allowed else 1
    tolerance = max(layout.tolerance / tightening, _FINEST)
    if tolerance == layout.tolerance and slots <= layout.slots:
        return None
    return _rebound(problem, data, tolerance, max(slots, layout.slots))


def _rebound(problem: Problem, data: Data, tolerance: float, slots: int) -> Problem:
    old = problem.coordinates
    _, formula, layout = bind(old.model, data, problem.formula.method, tolerance, slots)
    coordinates = old if formula is problem.formula else Coordinates(old.model, formula, old.anchors, old.pinned)
    return replace(problem, formula=formula, layout=layout, coordinates=coordinates)
