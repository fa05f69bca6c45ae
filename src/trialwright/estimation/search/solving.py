"""From a model and data to the maximum of the likelihood, by the method asked for."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from trialwright.data import Data
from trialwright.errors import InputError
from trialwright.estimation.likelihood.binding import bind
from trialwright.estimation.likelihood.coordinates import Coordinates
from trialwright.estimation.likelihood.laplace import Laplace
from trialwright.estimation.likelihood.layout import Layout
from trialwright.estimation.likelihood.nodes import Refined
from trialwright.estimation.likelihood.problem import Objective, Point, Problem
from trialwright.estimation.likelihood.rules import active_effects
from trialwright.estimation.search import importance, quadrature
from trialwright.estimation.search.curvature import Spectrum
from trialwright.estimation.search.cutpoints import settle_cutpoints
from trialwright.estimation.search.descent import descend, outer_product
from trialwright.estimation.search.flats import Flat, find_flats, off_flats, separated
from trialwright.estimation.search.restarts import maximise
from trialwright.estimation.search.search import Optimum
from trialwright.estimation.search.separation import drawn_in, is_complete, runaway
from trialwright.estimation.search.starts import untried_starts
from trialwright.modeling.model import Model

METHODS = ("auto", "laplace", "focei", "quadrature", "importance")
_MOST_FOR_QUADRATURE = 3
# The integration error allowed for each subject's log-likelihood. Quadrature's bounds are summed; sampling errors
# are independent, and add in squares.
_QUADRATURE_TOLERANCE = {1: 1e-6, 2: 2e-5}
_COARSE_QUADRATURE_TOLERANCE = 1e-3
_SAMPLING_TOLERANCE = 0.01
_CERTAINTY = 0.01  # a log-likelihood this near to 0 is at its highest, by any method


@dataclass(frozen=True, eq=False)
class Solution:
    """`method` is the one that gave the result; it is "exact" where Laplace's formula is no approximation."""

    method: str
    laplace: Laplace
    objective: Objective
    optimum: Optimum
    error: float
    correction: float = 0.0  # what the log-likelihood has more than the objective gives

    @property
    def problem(self) -> Problem:
        return self.laplace.problem

    @property
    def loglik(self) -> float:
        return self.correction - self.optimum.point.value

    def modes(self) -> Point:
        """Laplace's approximation at the estimates."""
        return self.optimum.point if isinstance(self.objective, Laplace) else self.laplace(self.optimum.point.x)


def pose(model: Model, data: Data, focei: bool = False) -> Problem:
    model, formula, layout = bind(model, data, focei)
    cutpoints = settle_cutpoints(model, data)
    return Problem(formula, layout, Coordinates(cutpoints.model, formula, cutpoints.anchors, cutpoints.pinned))


def _sampling_tolerance(layout: Layout, effects: int) -> float:
    """A small trial's likelihood is flat, so the same noise moves its estimates further; and draws cost it little.

    With few random effects each further digit costs little, and with many it costs more.
    """
    size = max(len(layout.subjects) / 400, layout.observations / 3200)
    price = 0.25 if effects <= _MOST_FOR_QUADRATURE else min(max(1, effects / 5) ** 3, 5)
    return _SAMPLING_TOLERANCE * min(1, size) ** (1 / 3) * price


def will_sample(problem: Problem, method: str) -> bool:
    effects = sum(active_effects(problem))
    beyond_quadrature = effects > _MOST_FOR_QUADRATURE and not problem.formula.is_quadratic
    return bool(effects) and (method == "importance" or (method == "auto" and beyond_quadrature))


def solve(model: Model, data: Data, method: str, tolerance: float | None = None) -> Solution:
    return solve_problem(pose(model, data, method == "focei"), data, method, tolerance)


@np.errstate(all="ignore")  # a trial step may go where the likelihood is undefined, and is then taken back
def solve_problem(
    problem: Problem, data: Data, method: str, tolerance: float | None = None, branches: bool = True
) -> Solution:
    """Without `branches`, sampling may miss thin parts of the posteriors. That is for when its error cancels."""
    if method not in METHODS:
        raise InputError(f"method= is one of {', '.join(map(repr, METHODS))}, not {method!r}.")
    if tolerance is not None and not 0 < tolerance < math.inf:
        raise InputError(f"tolerance= is a positive number, not {tolerance!r}.")
    laplace, effects = Laplace(problem), sum(active_effects(problem))
    rough = _with_runaway(laplace, maximise(laplace, data))
    if problem.coordinates.names and is_complete(problem, rough.point):
        rough = replace(rough, separated=True, converged=rough.point.value < _CERTAINTY, flats=())
    if not effects or (problem.formula.is_quadratic and method in ("auto", "laplace")):
        return Solution("exact", laplace, laplace, _at_rest(laplace, rough), 0.0)
    if rough.separated and rough.converged and method != "laplace":
        return Solution("exact", laplace, laplace, rough, 0.0)
    if method in ("laplace", "focei"):
        return _unsmoothed(method, laplace, rough)

    moved, curvature = _handed_over(laplace, rough)
    used, best = _refine(laplace, moved, curvature, method, tolerance, branches)
    if not best.converged or best.point.value > rough.point.value + 1 + len(rough.point.values) / 100:
        # Laplace's optimum may be made of its own error, as when one item seems to tell the trait exactly.
        for start in untried_starts(laplace, data):
            other_used, other = _refine(laplace, start, None, method, tolerance, branches)
            if other.converged and (not best.converged or other.point.value < best.point.value + 3 * best.error + 0.01):
                again = abs(other.point.value - best.point.value) < 3 * best.error + 0.01
                used, best = other_used, other
                if again or used == "quadrature":
                    break
    if not math.isfinite(best.point.value):
        return Solution("laplace", laplace, laplace, replace(rough, converged=False), math.nan)
    if rough.separated and is_complete(problem, laplace(best.point.x)):  # by the random effects, without end
        return Solution("laplace", laplace, laplace, rough, math.nan)
    move, x = best.point.x - rough.point.x, rough.point.x
    outward = ~problem.coordinates.unitless & (move * x > 0)
    left_behind = rough.on_ridges() & (np.abs(move) > 0.5 * np.abs(x) + 1) & ~outward
    return refined_solution(
        used, laplace, best, rough.ridges[:, :0] if left_behind.any() else rough.ridges, rough.flats
    )


def _with_runaway(laplace: Laplace, optimum: Optimum) -> Optimum:
    coordinates, determined = laplace.problem.coordinates, optimum.determined()
    way = runaway(laplace, coordinates, optimum.point, determined[coordinates.kinds[determined] == "plain"])
    return optimum if way is None else replace(optimum, ridges=np.column_stack([optimum.ridges, way]))


def _unsmoothed(method: str, laplace: Laplace, rough: Optimum) -> Solution:
    """The floor on the curvature only steers the search. The log-likelihood is always without it.

    So are the estimates, unless the way on leads up a spike, where a Hessian turns singular and there is no maximum.
    """
    plain = Laplace(laplace.problem, smoothed=False)
    if len(rough.point.detail.floored) and rough.converged and not rough.ragged:
        curvature = Spectrum.of(rough.curvature).positive(1e-8)
        descent = descend(plain, plain.problem.coordinates, plain(rough.point.x, rough.point), curvature, 1e-6, 20)
        if descent.decrement <= 1e-6:
            return Solution(method, laplace, plain, _at_rest(plain, replace(rough, point=descent.point)), math.nan)
    optimum = _at_rest(laplace, rough)
    point = plain(optimum.point.x, optimum.point) if len(optimum.point.detail.floored) else optimum.point
    return Solution(method, laplace, laplace, optimum, math.nan, optimum.point.value - point.value)


def _handed_over(laplace: Laplace, rough: Optimum) -> tuple[Point, np.ndarray | None]:
    """Where the search of the true likelihood starts, and with what curvature.

    A bound or a plateau may be Laplace's error, so it starts off them. A separated coefficient stays. It is given a
    curvature, as are those that it leaves without effect, since their vanishing gradients give none.
    """
    coordinates = laplace.problem.coordinates
    gone = [flat.index for flat in separated(rough.flats, coordinates)]
    gone += [
        flat.index for flat in rough.flats if gone and flat.edge is None and coordinates.kinds[flat.index] == "plain"
    ]
    moved = laplace(off_flats(rough.point.x, [flat for flat in rough.flats if flat.index not in gone]), rough.point)
    moved = moved if math.isfinite(moved.value) else rough.point
    if rough.converged and not rough.flats:
        return moved, Spectrum.of(rough.curvature).positive(1e-8)
    if not gone:
        return moved, None
    curvature = outer_product(moved, coordinates)
    curvature[gone, gone] += 1 / (moved.x[gone] ** 2 + 1e-100)
    return moved, curvature


def _refine(
    laplace: Laplace, anchor: Point, curvature: np.ndarray | None, method: str, tolerance: float | None, branches: bool
) -> tuple[str, Refined]:
    subjects, effects = len(anchor.values), sum(active_effects(laplace.problem))
    layout = laplace.problem.layout
    sampling = _sampling_tolerance(layout, effects) if tolerance is None else tolerance / math.sqrt(subjects)
    if not will_sample(laplace.problem, method):
        allowed = _QUADRATURE_TOLERANCE.get(effects, _COARSE_QUADRATURE_TOLERANCE)
        allowed = allowed if tolerance is None else tolerance / subjects
        by_sampling = 8 * sampling * math.sqrt(subjects) if tolerance is None else 2 * tolerance
        give_up = math.inf if method == "quadrature" else max(by_sampling, allowed * subjects)  # its bound is loose
        refined = quadrature.refine(laplace, anchor, curvature, allowed, give_up)
        if method == "quadrature" or refined.converged:
            return "quadrature", refined
    return "importance", importance.refine(laplace, anchor, curvature, sampling, branches)


def refined_solution(
    method: str, laplace: Laplace, refined: Refined, ridges: np.ndarray, known: Sequence[Flat]
) -> Solution:
    """Sampling noise hides a ridge, so the ridges and the separated coefficients are those that Laplace showed."""
    nodes = refined.objective
    coarse = importance.coarser(nodes) if method == "importance" else quadrature.coarser(nodes)
    coordinates = laplace.problem.coordinates
    point = drawn_in(nodes, coordinates, refined.point)
    flats = find_flats(nodes, coordinates, point, refined.curvature, coarse=coarse, known=separated(known, coordinates))
    optimum = Optimum(point, refined.curvature, refined.converged, flats, ridges)
    if optimum.on_ridges()[[flat.index for flat in flats]].any():  # the flat parameter explains it
        optimum = replace(optimum, ridges=ridges[:, :0])
    bias = refined.error**2 / 2 if method == "importance" else 0  # the log of an unbiased estimate is too low by it
    return Solution(method, laplace, nodes, _at_rest(nodes, _with_runaway(laplace, optimum)), refined.error, bias)


def _at_rest(objective: Objective, optimum: Optimum) -> Optimum:
    """Puts each parameter that has all but reached its bound on it."""
    if not optimum.flats:
        return optimum
    x = optimum.point.x.copy()
    for flat in optimum.flats:
        x[flat.index] = flat.rest
    point = objective(x, optimum.point, 1e-12)
    return replace(optimum, point=point) if point.value < optimum.point.value + 0.01 else optimum
