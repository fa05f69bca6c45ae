"""Adaptive Gauss-Hermite quadrature (Liu and Pierce 1994), with nodes added to each unit until its sum settles."""

import math
from collections.abc import Iterator
from functools import lru_cache

import numpy as np

from trialwright.errors import InputError
from trialwright.estimation.likelihood.flows import Flow
from trialwright.estimation.likelihood.laplace import Laplace
from trialwright.estimation.likelihood.nodes import NodeSum
from trialwright.estimation.likelihood.problem import Point, Problem
from trialwright.estimation.likelihood.rules import Rule, active_effects, as_table, node_width
from trialwright.estimation.search.descent import descend, descend_in_logs
from trialwright.estimation.search.optimum import Optimum

MOST_EFFECTS = 3  # beyond which the default method samples
# With 4 nodes for each effect, the error first falls faster in a subject's scores than Laplace's does.
_ORDERS = (3, 4, 6, 8, 12, 16, 24, 32, 48, 72, 112, 176)
_TOLERANCES, _COARSEST = {1: 1e-6, 2: 2e-5}, 1e-3  # of a subject's log-likelihood, by the number of effects
# A unit's nodes: while the maximum is far; beyond which sampling is the quicker; and at most.
_NODES_TO_APPROACH, _WORTHWHILE_NODES, _MOST_NODES = 600, 5200, 120_000
_LOOSE_BOUND = 8  # about how far the sum of the last differences lies above the true error
_LEAST_SHARE = 1e-3  # of a class, which may grow as the parameters move
_SAMPLE = 1000  # units
_MOST_ROUNDS, _STEPS_A_ROUND = 30, 12
_CLOSEST, _CLOSE, _ARRIVED = 1e-6, 3e-4, 1e-3  # decrements: the range aimed for, as the error allows; and accepted
_LITTLE, _LITTLE_A_SUBJECT = 0.02, 1e-4  # a gain that has not moved the posteriors off their nodes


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


def coarser(nodes: NodeSum) -> Iterator[NodeSum]:
    """The same placement with ever more nodes, up to half of these."""
    for level in range(1, int(nodes.rule.levels.max())):
        fewer = nodes.by(_grid_rule(nodes.problem, np.minimum(nodes.rule.levels, level)))
        if fewer.nodes.sum() > nodes.nodes.sum() / 2:
            return
        yield fewer


def _top_level(problem: Problem, most_nodes: int) -> int:
    return sum(order ** sum(active_effects(problem)) <= most_nodes for order in _ORDERS) - 1


def integrate(
    laplace: Laplace, anchor: Point, levels: np.ndarray, tolerance: float, top: int
) -> tuple[NodeSum, Point, float]:
    """Raises each unit's level until the one below agrees with it. Returns the sum, its point and its total error."""
    problem, modes, units = laplace.problem, anchor.detail, laplace.problem.layout.units
    (centre, covariance), flow = modes.normal(units), Flow.of_modes(modes, units)
    nodes = NodeSum(problem, modes, centre, np.linalg.cholesky(covariance), _grid_rule(problem, levels), flow)
    point, weights = nodes(anchor.x), anchor.shares.ravel() + _LEAST_SHARE

    def gaps(values: np.ndarray) -> np.ndarray:
        return np.abs(point.detail.values - values) * weights

    # Where Laplace's formula agrees already, a sample of a large trial's subjects gives the error of the rest.
    agreeing = (levels == 1) & (gaps(modes.values[:units]) < tolerance)
    spared = agreeing & (agreeing.cumsum() // problem.layout.classes % max(agreeing.sum() // _SAMPLE, 1) > 0)
    errors = np.nan_to_num(gaps(nodes.by(_grid_rule(problem, levels - 1, ~spared)).in_place_of(point).detail.values))
    errors[spared] = errors[agreeing & ~spared].mean() if spared.any() else 0
    while (unsettled := (errors > tolerance) & (levels < top)).any():
        levels, below = levels + unsettled, point.detail.values
        point = nodes.by(_grid_rule(problem, levels, unsettled)).in_place_of(point)
        errors = np.where(unsettled, np.nan_to_num(gaps(below)), errors)
    return nodes.by(_grid_rule(problem, levels)), point, float(errors.sum())


def maximise(
    laplace: Laplace,
    anchor: Point,
    curvature: np.ndarray | None,
    allowed: float | None,
    sampling: float | None,
    worst: float,
) -> Optimum:
    """Maximises on nodes placed for the anchor, and places them again until that gains nothing.

    allowed: the total error that the user asked for, if any.
    sampling: the error that importance sampling would have, if it may take over. This search gives up if it is worse.
    worst: a value above which the start is not worth following.
    """
    problem, levels = laplace.problem, np.ones(laplace.problem.layout.units, dtype=int)
    subjects, effects = len(anchor.values), sum(active_effects(problem))
    tolerance = _TOLERANCES.get(effects, _COARSEST) if allowed is None else allowed / subjects
    give_up = max((2 if allowed else _LOOSE_BOUND) * (sampling or math.inf), tolerance * subjects)
    if (top := _top_level(problem, _WORTHWHILE_NODES if sampling else _MOST_NODES)) < 1:
        raise InputError(f"Quadrature over {effects} random effects needs too many nodes. Use method='importance'.")
    ceiling, earlier = max(_top_level(problem, _NODES_TO_APPROACH), 1), math.inf
    little, in_valley = max(_LITTLE, _LITTLE_A_SUBJECT * subjects), False
    for round in range(_MOST_ROUNDS):
        nodes, start, error = integrate(laplace, anchor, levels, tolerance, ceiling)
        levels = nodes.rule.levels
        final = ceiling == top or levels.max() < ceiling
        if not start.value < worst or (final and error > give_up):
            return Optimum("quadrature", nodes, start, np.eye(len(anchor.x)), False, math.inf)
        closeness = float(np.clip(error / 1000, _CLOSEST, _CLOSE))
        if in_valley and curvature is not None:
            descent = descend_in_logs(nodes, problem.coordinates, start, curvature, closeness, _STEPS_A_ROUND)
        else:
            descent = descend(nodes, problem.coordinates, start, curvature, closeness, _STEPS_A_ROUND)
        in_valley |= descent.cut_short  # so it may be curved
        gain, curvature = start.value - descent.point.value, descent.curvature
        if settled := final and gain < max(little, error / 10) and descent.decrement < _ARRIVED:
            break
        if min(gain, earlier - start.value) < 1.5 * little or round >= _MOST_ROUNDS / 2:  # as near as few nodes lead
            ceiling = top
        earlier, anchor = start.value, laplace(descent.point.x, anchor)
    return Optimum("quadrature", nodes, descent.point, descent.curvature, settled, error)
