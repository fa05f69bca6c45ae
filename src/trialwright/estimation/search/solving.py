"""From a model and data to the maximum of the likelihood, by the method asked for.

Laplace's approximation is maximised first, since it is quick and needs no nodes. Unless it is exact, or was asked for,
the true likelihood is then maximised from there. Both searches try other starts by the list in `strategies`.
Laplace's maximum is called `rough`. NONMEM's other approximations, such as FOCEI, take Laplace's place if asked for.
"""

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from trialwright.data import Data
from trialwright.errors import InputError
from trialwright.estimation.likelihood.approximations import APPROXIMATIONS
from trialwright.estimation.likelihood.binding import bind
from trialwright.estimation.likelihood.coordinates import Coordinates
from trialwright.estimation.likelihood.laplace import Laplace
from trialwright.estimation.likelihood.problem import Point, Problem
from trialwright.estimation.likelihood.rules import active_effects
from trialwright.estimation.search.climb import TOLERANCE, climb
from trialwright.estimation.search.curvature import Spectrum
from trialwright.estimation.search.cutpoints import settle_cutpoints
from trialwright.estimation.search.descent import descend
from trialwright.estimation.search.importance import usual_error
from trialwright.estimation.search.optimum import Optimum
from trialwright.estimation.search.record import SearchRecord
from trialwright.estimation.search.roles import Roles
from trialwright.estimation.search.separation import is_complete
from trialwright.estimation.search.solver_error import solver_error, with_fine_enough_steps
from trialwright.estimation.search.starts import defined_start, widened
from trialwright.estimation.search.strategies import Search
from trialwright.estimation.search.true_likelihood import true_maximum, will_sample
from trialwright.modeling.model import Model
from trialwright.output.progress import counting

METHODS = ("auto", "quadrature", "importance", *APPROXIMATIONS)
_CERTAIN = 0.01  # no log-likelihood of probabilities is above 0, so one this near is a maximum by any method
_STEPS_WITHOUT_FLOOR = 20  # a descent that takes more is going up a spike


@dataclass(frozen=True, eq=False)
class Solution:
    """`method` is the one that gave the result; it is "exact" where Laplace's formula is no approximation."""

    method: str
    laplace: Laplace
    optimum: Optimum
    correction: float = 0.0  # what the log-likelihood has more than the objective gives; see `_without_floor`
    solver_error: float = 0.0  # in the log-likelihood, from the steps of differential equations
    record: SearchRecord | None = None

    @property
    def problem(self) -> Problem:
        return self.laplace.problem

    @property
    def loglik(self) -> float:
        """The log of an unbiased sampled estimate is too low by half its variance, which is added back."""
        bias = self.optimum.error**2 / 2 if self.method == "importance" else 0
        return self.correction + bias - self.optimum.point.value

    def modes(self) -> Point:
        """Laplace's approximation at the estimates."""
        return self.optimum.point if self.optimum.method == "laplace" else self.laplace(self.optimum.point.x)


def pose(model: Model, data: Data, method: str = "laplace") -> Problem:
    """The model bound to the data, with coordinates to search in."""
    model, formula, layout = bind(model, data, method)
    cutpoints = settle_cutpoints(model, data)
    return Problem(formula, layout, Coordinates(cutpoints.model, formula, cutpoints.anchors, cutpoints.pinned))


def solve(model: Model, data: Data, method: str, tolerance: float | None = None) -> Solution:
    return solve_problem(pose(model, data, method), data, method, tolerance)


@counting("Fitting", "evaluations")
@np.errstate(all="ignore")  # a trial step may go where the likelihood is undefined, and is then taken back
def solve_problem(
    problem: Problem, data: Data, method: str, tolerance: float | None = None, thorough: bool = True
) -> Solution:
    """Unless `thorough`, it looks for further maxima, and further modes of the posteriors, only when it has cause."""
    if method not in METHODS:
        raise InputError(f"method= is one of {', '.join(map(repr, METHODS))}, not {method!r}.")
    if tolerance is not None and not 0 < tolerance < math.inf:
        raise InputError(f"tolerance= is a positive number, not {tolerance!r}.")
    record, roles = SearchRecord(problem.coordinates), Roles.of(problem.coordinates)
    laplace, approximate = Laplace(replace(problem, watcher=record.add_point)), method in APPROXIMATIONS
    start = defined_start(laplace, data, roles)
    search = Search(laplace, data, roles, record, start, thorough and not approximate)
    rough = search.improve(climb(laplace, widened(laplace, start, roles)), partial(climb, laplace))
    sampling = (tolerance or usual_error(problem)) if will_sample(problem, method) else 0
    rough, error = with_fine_enough_steps(search, rough, tolerance, sampling)
    laplace, problem = search.laplace, search.laplace.problem
    rough = rough.with_runaway(laplace)
    if is_complete(problem, rough.point):
        rough = replace(rough, separated=True, converged=rough.point.value < _CERTAIN, undetermined=())

    exact = not any(active_effects(problem)) or (problem.formula.is_quadratic and method in ("auto", "laplace"))
    if exact or (rough.separated and rough.converged and method != "laplace"):
        solution = Solution("exact", laplace, rough.at_rest())
    elif approximate:
        solution = _without_floor(method, laplace, rough)
    elif best := true_maximum(search, rough, method, tolerance):
        solution = Solution(best.method, laplace, best)
        error = error and solver_error(laplace, data, laplace(best.point.x, rough.point))
    else:
        solution = Solution(problem.formula.method, laplace, replace(rough, converged=False))
    return replace(solution, solver_error=error, record=record.end())


def _without_floor(method: str, laplace: Laplace, rough: Optimum) -> Solution:
    """The floor on a subject's curvature (see `Laplace`) only steers the search. The log-likelihood is without it.

    So are the estimates, unless the way on leads up a spike, where a Hessian turns singular and there is no maximum.
    """
    plain = Laplace(laplace.problem, smoothed=False)
    if len(rough.point.detail.floored) and rough.converged and not rough.discontinuous:
        start, curvature = plain(rough.point.x, rough.point), Spectrum.of(rough.curvature).positive()
        descent = descend(plain, plain.problem.coordinates, start, curvature, TOLERANCE, _STEPS_WITHOUT_FLOOR)
        if descent.decrement <= TOLERANCE:
            return Solution(method, laplace, replace(rough, objective=plain, point=descent.point).at_rest())
    optimum = rough.at_rest()
    point = plain(optimum.point.x, optimum.point) if len(optimum.point.detail.floored) else optimum.point
    return Solution(method, laplace, optimum, optimum.point.value - point.value)
