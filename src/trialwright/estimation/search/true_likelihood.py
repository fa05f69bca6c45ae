"""From the maximum of Laplace's approximation to that of the true likelihood, by quadrature or by sampling."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from trialwright.estimation.likelihood.laplace import Laplace
from trialwright.estimation.likelihood.nodes import NodeSum
from trialwright.estimation.likelihood.problem import Point, Problem
from trialwright.estimation.likelihood.rules import active_effects
from trialwright.estimation.search import importance, quadrature
from trialwright.estimation.search.curvature import TINY, Spectrum
from trialwright.estimation.search.descent import outer_product
from trialwright.estimation.search.optimum import Optimum
from trialwright.estimation.search.separation import drawn_in, is_complete
from trialwright.estimation.search.strategies import Search
from trialwright.estimation.search.undetermined import Undetermined, at_edges, find_ridges, find_undetermined, separated

_PROBES_KEPT = 4


def will_sample(problem: Problem, method: str) -> bool:
    effects = sum(active_effects(problem))
    beyond_quadrature = effects > quadrature.MOST_EFFECTS and not problem.formula.is_quadratic
    return bool(effects) and (method == "importance" or (method == "auto" and beyond_quadrature))


def true_maximum(search: Search, rough: Optimum, method: str, tolerance: float | None) -> Optimum | None:
    """From Laplace's maximum. None if the true likelihood is undefined, or has none since the scores are separated."""
    laplace, problem = search.laplace, search.laplace.problem
    sampling = tolerance or importance.usual_error(problem)

    def maximise(start: Point, known: np.ndarray | None = None, worst: float = math.inf) -> Optimum:
        """With the `known` curvature, if any. By default, sampling takes over where quadrature gives up."""
        if not will_sample(problem, method):
            rival = None if method == "quadrature" else sampling
            found = quadrature.maximise(laplace, start, known, tolerance, rival, worst)
            if found.converged or method == "quadrature":
                return found
        return importance.maximise(laplace, start, known, sampling, search.thorough, worst)

    search.rough = rough
    first = maximise(*_handed_over(laplace, rough), search.worst)
    best = search.improve(first, lambda start, _: maximise(start))
    if not math.isfinite(best.point.value) or (rough.separated and is_complete(problem, laplace(best.point.x))):
        return None
    if best is not first and isinstance(nodes := best.objective, NodeSum) and best.method == "quadrature":
        best = examined(laplace, best, rough.undetermined)  # Laplace's ridges are of another place
        return replace(best, ridges=[*best.ridges, *find_ridges(nodes, best.point, best.curvature, best.determined())])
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
    if not math.isfinite((moved := laplace(x, rough.point)).value):
        moved = rough.point
    curvature = outer_product(moved, coordinates)
    curvature[gone, gone] += 1 / (moved.x[gone] ** 2 + math.sqrt(TINY))
    return moved, curvature if gone else None


def examined(laplace: Laplace, optimum: Optimum, known: Sequence[Undetermined]) -> Optimum:
    """A maximum of the true likelihood, with what it leaves open. `known` is what another search left open."""
    probed: dict[bytes, Point] = {}  # a parameter often comes to rest just where it was probed

    def objective(x: np.ndarray, near: Point | None, tolerance: float) -> Point:
        if x.tobytes() not in probed:
            probed[x.tobytes()] = optimum.objective(x, near, tolerance)
            if len(probed) > _PROBES_KEPT:
                del probed[next(iter(probed))]
        return probed[x.tobytes()]

    point = drawn_in(optimum.objective, laplace.problem.coordinates, optimum.point)
    undetermined = find_undetermined(objective, laplace, point, optimum.curvature, known=known)
    # A ridge through a parameter that is undetermined by itself is no further finding.
    explained = optimum.on_ridges()[[item.index for item in undetermined]].any()
    optimum = replace(optimum, point=point, undetermined=undetermined, ridges=() if explained else optimum.ridges)
    return optimum.with_runaway(laplace).at_rest(objective)
