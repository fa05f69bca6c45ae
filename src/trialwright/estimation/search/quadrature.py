"""Adaptive Gauss-Hermite quadrature, with nodes added to each unit until its integral holds still."""

import math
from functools import lru_cache

import numpy as np

from trialwright.errors import InputError
from trialwright.estimation.likelihood.flows import Flow
from trialwright.estimation.likelihood.laplace import Laplace
from trialwright.estimation.likelihood.nodes import NodeSum
from trialwright.estimation.likelihood.problem import Point, Problem
from trialwright.estimation.likelihood.rules import Rule, active_effects, as_table, node_width
from trialwright.estimation.search.descent import descend
from trialwright.estimation.search.optimum import Optimum

MOST_EFFECTS = 3  # beyond which the default method samples
_TOLERANCES = {1: 1e-6, 2: 2e-5}
_ORDERS = (3, 5, 7, 11, 15, 23, 31, 47, 71, 111, 175)
_MOST_NODES = 120_000
_NODES_TO_APPROACH = 550
_WORTHWHILE_NODES = 5100  # beyond which importance sampling is the quicker


@lru_cache(maxsize=32)
def _grids(active: tuple[bool, ...], levels: int, width: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    sets = []
    for order in _ORDERS[:levels]:
        rules = [np.polynomial.hermite_e.hermegauss(order if used else 1) for used in active]
        points = np.meshgrid(*(z for z, _ in rules), indexing="ij")
        log_weight = sum(np.meshgrid(*(np.log(weight) + z**2 / 2 for z, weight in rules), indexing="ij"))
        sets.append(np.stack([*points, log_weight], axis=-1).reshape(-1, len(active) + 1))
    return as_table(sets, width)


def _grid_rule(problem: Problem, levels: np.ndarray, wanted: np.ndarray | bool = True) -> Rule:
    table, offsets, sizes = _grids(active_effects(problem), int(levels.max()) + 1, node_width(problem))
    return Rule(levels, table, offsets[levels], sizes[levels] * wanted, np.arange(len(levels) + 1))


def _top_level(problem: Problem, most_nodes: int) -> int:
    return sum(order ** sum(active_effects(problem)) <= most_nodes for order in _ORDERS) - 1


def integrate(laplace: Laplace, anchor: Point, levels: np.ndarray, tolerance: float, top: int) -> tuple[NodeSum, float]:
    """Raises each unit's level until the one below agrees with it. Returns the sum and its total error."""
    problem, modes = laplace.problem, anchor.detail
    weights = anchor.shares.ravel() + 1e-3
    centre, covariance = modes.normal(problem.layout.units)
    below = NodeSum(
        problem,
        modes,
        centre,
        np.linalg.cholesky(covariance),
        _grid_rule(problem, levels - 1),
        Flow.of_modes(modes, problem.layout.units),
    )
    values = below(anchor.x).detail.values
    errors, unsettled = np.zeros(len(levels)), np.ones(len(levels), dtype=bool)
    while unsettled.any():
        finer = below.by(_grid_rule(problem, levels, unsettled))(anchor.x).detail.values
        errors = np.where(unsettled, np.nan_to_num(np.abs(finer - values)) * weights, errors)
        unsettled &= (errors > tolerance) & (levels < top)
        levels, values = levels + unsettled, finer
    return below.by(_grid_rule(problem, levels)), float(errors.sum())


def maximise(
    laplace: Laplace, anchor: Point, curvature: np.ndarray | None, allowed: float | None, sampling: float | None
) -> Optimum:
    """Maximises on nodes placed for the anchor, and places them again until that gains nothing.

    It approaches on few nodes. A finite `give_up` is the total error above which another method should take over.
    """
    problem, levels = laplace.problem, np.ones(laplace.problem.layout.units, dtype=int)
    subjects = len(anchor.values)
    tolerance = _TOLERANCES.get(sum(active_effects(problem)), 1e-3) if allowed is None else allowed / subjects
    give_up = math.inf if sampling is None else max((8 if allowed is None else 2) * sampling, tolerance * subjects)
    if (top := _top_level(problem, _MOST_NODES if math.isinf(give_up) else _WORTHWHILE_NODES)) < 1:
        count = sum(active_effects(problem))
        raise InputError(f"Quadrature over {count} random effects needs too many nodes. Use method='importance'.")
    ceiling, earlier = max(_top_level(problem, _NODES_TO_APPROACH), 1), math.inf
    for round in range(30):
        objective, error = integrate(laplace, anchor, levels, tolerance, ceiling)
        levels, start = objective.rule.levels, objective(anchor.x)
        final = ceiling == top or levels.max() < ceiling
        if not math.isfinite(start.value) or (final and error > give_up):
            return Optimum("quadrature", objective, start, np.eye(len(anchor.x)), False, math.inf)
        closeness = float(np.clip(error / 1000, 1e-6, 3e-4))
        descent = descend(objective, problem.coordinates, start, curvature, closeness, iterations=12)
        gain, curvature = start.value - descent.point.value, descent.curvature
        if settled := final and gain < max(0.02, error / 10) and descent.decrement < 1e-3:
            break
        if min(gain, earlier - start.value) < 0.03 or round >= 15:
            ceiling = top
        earlier = start.value
        anchor = laplace(descent.point.x, anchor)
    return Optimum("quadrature", objective, descent.point, descent.curvature, settled, error)
