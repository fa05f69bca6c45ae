"""Adaptive importance sampling, for more random effects than quadrature can take.

Each unit's proposal is logistic, so heavier in the tails than any normal posterior, with the mean and covariance
that the previous round's draws gave. No round is adapted on its own draws.
"""

import math
from dataclasses import dataclass

import numpy as np

from trialwright.estimation.descent import descend
from trialwright.estimation.laplace import Laplace
from trialwright.estimation.lattices import lattice_table
from trialwright.estimation.nodes import NodeSum, Refined, Rule, active_effects, node_width
from trialwright.estimation.problem import Point, Problem

_SEED = 20_210_225
SPREAD = 0.65  # of a standard logistic, per standard deviation of the posterior
_LEAST_LEVEL, _TOP_LEVEL = 4, 15  # a unit has 2^level draws in each replicate
FIRST_LEVEL = 6


@dataclass(frozen=True, eq=False)
class Proposal:
    mean: np.ndarray  # (units, effects)
    covariance: np.ndarray
    roughness: np.ndarray  # the relative variance of each unit's weights


def first_proposal(problem: Problem, anchor: Point) -> Proposal:
    mean, covariance = anchor.detail.normal(problem.layout.units)
    return Proposal(mean, covariance, np.ones(len(mean)))


def sample(
    problem: Problem, anchor: Point, proposal: Proposal, levels: np.ndarray, round: int, replicates: int
) -> NodeSum:
    root = np.linalg.cholesky(proposal.covariance) * np.where(active_effects(problem), SPREAD, 1)
    return NodeSum(problem, anchor.detail, proposal.mean, root, lattice_rule(problem, levels, round, replicates))


def lattice_rule(problem: Problem, levels: np.ndarray, round: int, replicates: int) -> Rule:
    """A subject's draws depend on its position in the data and on the round, so models can share them."""
    layout, active = problem.layout, active_effects(problem)
    table, offsets, sizes = lattice_table(active, int(levels.max()), node_width(problem))
    shape = (len(active), layout.subjects.max() + 1, replicates)
    shifts = np.random.default_rng([_SEED, round]).random(shape)[:, np.repeat(layout.subjects, layout.classes)]
    shifts = np.moveaxis(shifts, 2, 0) * np.array(active)[:, None]
    return Rule(table, offsets[levels], sizes[levels], shifts)


def adapted(objective: NodeSum, point: Point, old: Proposal, levels: np.ndarray) -> Proposal:
    """The posterior's moments, drawn toward the old ones where few nodes carry the weight."""
    moments, active = objective.moments(point), np.array(active_effects(objective.problem))
    usable = np.isfinite(moments.covariance).all(axis=(1, 2)) & (moments.effective > 0)
    trust = np.where(usable, moments.effective / (moments.effective + 2 * active.sum()), 0)[:, None]
    shift = np.nan_to_num(moments.mean - point.detail.centre.T)
    weight = trust[:, :, None] * np.outer(active, active)
    covariance = (
        weight * (np.nan_to_num(moments.covariance) + (1 - weight) * shift[:, None] * shift[:, :, None])
        + (1 - weight) * old.covariance
    )
    draws = 2.0**levels * len(point.detail.replicates)
    roughness = np.where(usable, draws / moments.effective - 1, 1)
    return Proposal(point.detail.centre.T + trust * shift, covariance, (2 * roughness + old.roughness) / 3)


def deviations(point: Point) -> np.ndarray:
    """Half the difference between two replicates, in each subject's log-likelihood: one draw of its error."""
    return (np.nan_to_num(point.detail.replicates[0] - 1).reshape(point.shares.shape) * point.shares).sum(axis=1)


def allocate(proposal: Proposal, point: Point, levels: np.ndarray, tolerance: float) -> np.ndarray:
    """The cheapest levels that should bring the error per subject down to the tolerance.

    A unit's variance is taken as a multiple of its roughness over its draws; the last round shows the multiple.
    """
    need = (proposal.roughness + 0.02) * (point.shares.ravel() + 0.02) ** 2
    multiple = (deviations(point) ** 2).sum() / (need / 2.0**levels).sum()
    draws = need**POWER * multiple * (need ** (1 - POWER)).sum() / (len(point.values) * tolerance**2)
    return np.clip(np.round(np.log2(draws + 1)), _LEAST_LEVEL, _TOP_LEVEL).astype(int)


POWER = 0.6
DEBUG = False


def refine(laplace: Laplace, anchor: Point, curvature: np.ndarray | None, tolerance: float) -> Refined:
    """Approaches the maximum on few draws, then adds draws until the error per subject is within the tolerance."""
    problem, coordinates = laplace.problem, laplace.problem.coordinates
    proposal, levels = first_proposal(problem, anchor), np.full(problem.layout.units, FIRST_LEVEL)
    goal, approaching = tolerance * math.sqrt(len(anchor.values)), True
    for round in range(30):
        objective = sample(problem, anchor, proposal, levels, round, 1 if approaching else 2)
        start = objective(anchor.x)
        if not math.isfinite(start.value):
            return Refined(objective, start, np.eye(len(anchor.x)), math.inf, False)
        error = math.inf if approaching else math.sqrt((deviations(start) ** 2).sum())
        final = error < 1.25 * goal or (not approaching and round >= 20)
        closeness = 0.5 if approaching else 0.01 if final else 0.1
        descent = descend(objective, coordinates, start, curvature, closeness, iterations=8 if final else 4)
        gain, curvature = start.value - descent.point.value, descent.curvature
        if DEBUG:
            print(
                round,
                (2.0**levels).mean(),
                start.value,
                gain,
                descent.decrement,
                error,
                proposal.roughness.mean(),
                np.round(descent.point.x, 3),
            )
        if settled := final and gain < 1 and descent.decrement < 0.05:
            break
        proposal = adapted(objective, descent.point, proposal, levels)
        if not approaching:
            wanted = max(tolerance, error / math.sqrt(len(anchor.values)) / 3)
            levels = np.maximum(allocate(proposal, descent.point, levels, wanted), levels - 1)
        approaching = approaching and round < 10 and (gain > 2 or descent.decrement > 2)
        anchor = laplace(descent.point.x, anchor, 1e-6)
    variance = float((deviations(descent.point) ** 2).sum())
    return Refined(objective, descent.point, descent.curvature, math.sqrt(variance), settled)


def levels_of(objective: NodeSum) -> np.ndarray:
    return np.log2(objective.rule.batches * node_width(objective.problem)).astype(int)
