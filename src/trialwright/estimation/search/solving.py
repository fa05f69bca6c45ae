"""From a model and data to the maximum of the likelihood, by the method asked for.

Laplace's approximation is maximised first, since it is quick and needs no nodes. Unless it is exact, or was asked for,
the true likelihood is then maximised from there. Both searches try other starts by the list in `strategies`.
"""

import math
from collections.abc import Sequence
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
from trialwright.estimation.search import importance, quadrature
from trialwright.estimation.search.climb import TOLERANCE, climb
from trialwright.estimation.search.curvature import TINY, Spectrum
from trialwright.estimation.search.cutpoints import settle_cutpoints
from trialwright.estimation.search.descent import descend, outer_product
from trialwright.estimation.search.optimum import Optimum
from trialwright.estimation.search.record import SearchRecord
from trialwright.estimation.search.roles import Roles
from trialwright.estimation.search.separation import drawn_in, is_complete, runaway
from trialwright.estimation.search.solver_error import allowed_error, better_problem, solver_error
from trialwright.estimation.search.starts import defined_start, widened
from trialwright.estimation.search.strategies import Search
from trialwright.estimation.search.undetermined import Undetermined, at_edges, find_undetermined, separated
from trialwright.modeling.model import Model

METHODS = ("auto", "quadrature", "importance", *APPROXIMATIONS)
_NEGLIGIBLE = 0.01  # in log-likelihood
_SLIGHT_SHIFT = 0.5  # an error in the log-likelihood that leaves the curvature and the status as they are
_STEPS_FROM_NEARBY = 20  # from the maximum of a likelihood that differs little; with more it is going up a spike


@dataclass(frozen=True, eq=False)
class Solution:
    """`method` is the one that gave the result; it is "exact" where Laplace's formula is no approximation."""

    method: str
    laplace: Laplace
    optimum: Optimum
    correction: float = 0.0  # what the log-likelihood has more than the objective gives
    solver_error: float = 0.0  # in the log-likelihood, from the steps of differential equations
    record: SearchRecord | None = None

    @property
    def problem(self) -> Problem:
        return self.laplace.problem

    @property
    def loglik(self) -> float:
        return self.correction - self.optimum.point.value

    def modes(self) -> Point:
        """Laplace's approximation at the estimates."""
        return self.optimum.point if self.optimum.method == "laplace" else self.laplace(self.optimum.point.x)


def pose(model: Model, data: Data, method: str = "laplace") -> Problem:
    model, formula, layout = bind(model, data, method)
    cutpoints = settle_cutpoints(model, data)
    return Problem(formula, layout, Coordinates(cutpoints.model, formula, cutpoints.anchors, cutpoints.pinned))


def will_sample(problem: Problem, method: str) -> bool:
    effects = sum(active_effects(problem))
    beyond_quadrature = effects > quadrature.MOST_EFFECTS and not problem.formula.is_quadratic
    return bool(effects) and (method == "importance" or (method == "auto" and beyond_quadrature))


def solve(model: Model, data: Data, method: str, tolerance: float | None = None) -> Solution:
    return solve_problem(pose(model, data, method), data, method, tolerance)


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
    sampling = (tolerance or importance.usual_error(problem)) * will_sample(problem, method)
    rough, error = _with_fine_enough_steps(search, rough, allowed_error(problem, tolerance, sampling))
    laplace, problem = search.laplace, search.laplace.problem
    rough = _with_runaway(laplace, rough)
    if is_complete(problem, rough.point):  # no likelihood is above 0, so one that reaches it is a maximum by any method
        rough = replace(rough, separated=True, converged=rough.point.value < _NEGLIGIBLE, undetermined=())

    exact = not any(active_effects(problem)) or (problem.formula.is_quadratic and method in ("auto", "laplace"))
    if exact or (rough.separated and rough.converged and method != "laplace"):
        solution = Solution("exact", laplace, _at_rest(rough))
    elif approximate:
        solution = _without_floor(method, laplace, rough)
    else:
        solution = _true_maximum(search, rough, method, tolerance)
        error = error and solver_error(laplace, data, laplace(solution.optimum.point.x, rough.point))
    return replace(solution, solver_error=error, record=record.end())


def _with_fine_enough_steps(search: Search, rough: Optimum, allowed: float) -> tuple[Optimum, float]:
    """The maximum once the solver of any differential equations suits it, and that solver's error."""
    while True:
        old, point = search.laplace.problem, rough.point
        error = solver_error(search.laplace, search.data, point)
        if (problem := better_problem(old, search.data, point.x, error, allowed)) is None:
            return rough, error
        laplace, same_room = Laplace(problem), problem.formula is old.formula
        if not math.isfinite((start := laplace(point.x, point if same_room else None)).value):
            return rough, error
        if same_room and rough.converged and error < _SLIGHT_SHIFT:
            curvature = Spectrum.of(rough.curvature).positive()
            reached = descend(laplace, problem.coordinates, start, curvature, TOLERANCE, _STEPS_FROM_NEARBY).point
            rough = replace(rough, objective=laplace, point=reached)
        else:
            rough = climb(laplace, start)
        search.laplace = laplace
        search.record.add_attempt("finer steps" if same_room else "room for more doses", rough, accepted=True)


def _without_floor(method: str, laplace: Laplace, rough: Optimum) -> Solution:
    """The floor on a subject's curvature (see `Laplace`) only steers the search. The log-likelihood is without it.

    So are the estimates, unless the way on leads up a spike, where a Hessian turns singular and there is no maximum.
    """
    plain = Laplace(laplace.problem, smoothed=False)
    if len(rough.point.detail.floored) and rough.converged and not rough.discontinuous:
        start, curvature = plain(rough.point.x, rough.point), Spectrum.of(rough.curvature).positive()
        descent = descend(plain, plain.problem.coordinates, start, curvature, TOLERANCE, _STEPS_FROM_NEARBY)
        if descent.decrement <= TOLERANCE:
            return Solution(method, laplace, _at_rest(replace(rough, objective=plain, point=descent.point)))
    optimum = _at_rest(rough)
    point = plain(optimum.point.x, optimum.point) if len(optimum.point.detail.floored) else optimum.point
    return Solution(method, laplace, optimum, optimum.point.value - point.value)


def _true_maximum(search: Search, rough: Optimum, method: str, tolerance: float | None) -> Solution:
    laplace, problem = search.laplace, search.laplace.problem
    sampling = importance.usual_error(problem) if tolerance is None else tolerance

    def maximise(start: Point, known: np.ndarray | None = None) -> Optimum:
        if not will_sample(problem, method):
            found = quadrature.maximise(laplace, start, known, tolerance, None if method == "quadrature" else sampling)
            if found.converged or method == "quadrature":
                return found
        return importance.maximise(laplace, start, known, sampling, search.thorough)

    search.rough, best = rough, maximise(*_handed_over(laplace, rough))
    best = search.improve(best, lambda start, _: maximise(start))
    if not math.isfinite(best.point.value) or (rough.separated and is_complete(problem, laplace(best.point.x))):
        return Solution("laplace", laplace, replace(rough, converged=False))
    # Sampling noise hides a ridge, so the ridges are Laplace's; unless the search has come far back along them.
    move, x = best.point.x - rough.point.x, rough.point.x
    outward = ~problem.coordinates.unitless & (move * x > 0)
    left_behind = rough.on_ridges() & (np.abs(move) > np.abs(x) / 2 + 1) & ~outward
    return examined(laplace, replace(best, ridges=() if left_behind.any() else rough.ridges), rough.undetermined)


def _handed_over(laplace: Laplace, rough: Optimum) -> tuple[Point, np.ndarray | None]:
    """Where the search of the true likelihood starts, and with what curvature.

    A bound or a plateau may be Laplace's error, so it starts off them. A separated coefficient stays. It is given a
    curvature, as are those that it leaves without effect, since their vanishing gradients give none.
    """
    if not rough.undetermined:
        return rough.point, Spectrum.of(rough.curvature).positive() if rough.converged else None
    coordinates = laplace.problem.coordinates
    gone = [item.index for item in separated(rough.undetermined, coordinates)]
    plain = [item for item in rough.undetermined if coordinates.kinds[item.index] == "plain"]
    gone += [item.index for item in plain if gone and item.edge is None]
    x = at_edges(rough.point.x, [item for item in rough.undetermined if item.index not in gone])
    moved = moved if math.isfinite((moved := laplace(x, rough.point)).value) else rough.point
    curvature = outer_product(moved, coordinates)
    curvature[gone, gone] += 1 / (moved.x[gone] ** 2 + math.sqrt(TINY))
    return moved, curvature if gone else None


def examined(laplace: Laplace, optimum: Optimum, known: Sequence[Undetermined]) -> Solution:
    """A maximum of the true likelihood, with what it leaves open. `known` is what another search left open."""
    point = drawn_in(optimum.objective, laplace.problem.coordinates, optimum.point)
    undetermined = find_undetermined(optimum.objective, laplace, point, optimum.curvature, known=known)
    explained = optimum.on_ridges()[[item.index for item in undetermined]].any()
    optimum = replace(optimum, point=point, undetermined=undetermined, ridges=() if explained else optimum.ridges)
    bias = optimum.error**2 / 2 if optimum.method == "importance" else 0  # of the log of an unbiased estimate
    return Solution(optimum.method, laplace, _at_rest(_with_runaway(laplace, optimum)), bias)


def _with_runaway(laplace: Laplace, optimum: Optimum) -> Optimum:
    determined = optimum.determined()
    way = runaway(laplace, optimum.point, determined[laplace.problem.coordinates.kinds[determined] == "plain"])
    return optimum if way is None else replace(optimum, ridges=[*optimum.ridges, way])


def _at_rest(optimum: Optimum) -> Optimum:
    """Puts each parameter that has all but reached its bound on it."""
    x = optimum.point.x.copy()
    x[[item.index for item in optimum.undetermined]] = [item.rest for item in optimum.undetermined]
    if np.array_equal(x, optimum.point.x):
        return optimum
    point = optimum.objective(x, optimum.point, 1e-12)
    return replace(optimum, point=point) if point.value < optimum.point.value + _NEGLIGIBLE else optimum
