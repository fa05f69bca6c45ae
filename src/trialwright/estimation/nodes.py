"""The true likelihood as a sum over weighted nodes, which move with each unit's mode as the parameters change."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from trialwright.estimation.laplace import Modes
from trialwright.estimation.node_kernel import node_kernel, placement_sheet, totals_sheet
from trialwright.estimation.problem import Point, Problem


@dataclass(frozen=True, eq=False)
class Rule:
    """Which nodes each unit has: `batches` vectors of the table, from `offsets`. See `node_kernel`."""

    table: np.ndarray
    offsets: np.ndarray
    batches: np.ndarray
    shifts: np.ndarray | None = None  # for a lattice, (replicates, effects, units)


@dataclass(frozen=True, eq=False)
class Moments:
    """What the nodes say of each unit's posterior."""

    mean: np.ndarray  # of u, (units, effects)
    covariance: np.ndarray  # (units, effects, effects)
    effective: np.ndarray  # the effective number of nodes


def node_width(problem: Problem) -> int:
    """Two registers at a time keep the processor busy while each waits for its last result."""
    return 2 * problem.layout.width


def as_table(sets: list[np.ndarray], width: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Sets of nodes, each (nodes, effects + 1) with the log weight last, as a table and each set's offset and size."""
    sizes = np.array([-(-len(nodes) // width) for nodes in sets])
    offsets = sizes.cumsum() - sizes
    table = np.empty((sizes.sum() * width, sets[0].shape[1]))
    for nodes, offset, size in zip(sets, offsets, sizes, strict=True):
        table[offset * width : (offset + size) * width] = np.append(nodes[0, :-1], -np.inf)
        table[offset * width : offset * width + len(nodes)] = nodes
    return np.ascontiguousarray(table.reshape(-1, width, table.shape[1]).mT), offsets, sizes


def active_effects(problem: Problem) -> tuple[bool, ...]:
    """The effects that need integrating: not those held at 0, unless a fixed correlation passes through them."""
    model, cells = problem.coordinates.model, problem.formula.factor_cells
    present = [f"sd_{name}" not in model.fixed or model.values[f"sd_{name}"] > 0 for name in model.structure.effects]
    return tuple(
        own or (sum(j == k for _, j in cells) > 1 and bool(model.fixed & set(model.structure.correlations.values())))
        for k, own in enumerate(present)
    )


class NodeSum:
    """An `Objective`, good near the parameters of `modes`. Nodes are u = centre + root @ z, for the rule's z."""

    def __init__(self, problem: Problem, modes: Modes, centre: np.ndarray, root: np.ndarray, rule: Rule) -> None:
        self.problem, self.rule = problem, rule
        formula, layout, size = problem.formula, problem.layout, problem.formula.effects
        self._kernel, sweep = node_kernel(formula, layout.width, node_width(problem))
        self._scratch = 2 * len(formula.shared) + sweep.tape_width * int(layout.lengths[0])
        self._work = float(rule.batches @ layout.lengths[: layout.units]) * self._kernel.width
        self._placement, self._totals = placement_sheet(formula), totals_sheet(formula)
        self._modes, self._centre, self._root = modes, centre.T, root
        self._motion = modes.motion[:, :, : layout.units].copy()
        self._motion[:, :, modes.floored] = 0  # a nearly singular Hessian throws the mode about, and not the posterior
        self._cells = np.triu_indices(size)[::-1]

        self._placed = self._placement.empty(layout.units)
        self._placed[self._placement.rows["root"]] = root[:, *self._cells].T
        self._placed[self._placement.rows["level"]] = modes.joint[: layout.units]
        log_volume = np.log(root.diagonal(axis1=1, axis2=2)).sum(axis=1)
        self._constant = modes.joint[: layout.units] - log_volume + size * math.log(2 * math.pi) / 2

    def by(self, rule: Rule) -> "NodeSum":
        """The same placement with other nodes."""
        return NodeSum(self.problem, self._modes, self._centre.T, self._root, rule)

    def __call__(self, x: np.ndarray, near: Point | None = None, tolerance: float = 0.0) -> Point:
        problem, rule, part = self.problem, self.rule, self._totals.rows
        units, moving = problem.layout.units, problem.coordinates.moving
        shared, slopes = problem.coordinates.shared(x)
        placed = self._placed.copy()
        centre = placed[self._placement.rows["centre"]]
        centre[:] = self._centre + np.tensordot((shared - self._modes.shared)[moving], self._motion, 1)
        arguments: dict[str, Any] = problem.arguments | {"shared": shared, "placement": placed, "stride": units}
        arguments |= {
            "table": rule.table,
            "offsets": rule.offsets,
            "batches": rule.batches,
            "lattice": int(rule.shifts is not None),
        }

        replicates = []
        for shift in [0.0] if rule.shifts is None else rule.shifts:
            placed[self._placement.rows["shift"]] = shift
            replicates.append(self._totals.empty(units))
            self._kernel(arguments | {"totals": replicates[-1]}, units, self._work, self._scratch)
        totals = np.sum(replicates, axis=0)
        weight = totals[part["weight"].start]
        scores = totals[part["scores"]][moving] + np.einsum("meu,eu->mu", self._motion, totals[part["slope"]])
        values = self._constant - np.log(weight / len(replicates))
        shares = np.array([replicate[part["weight"].start] for replicate in replicates]) * len(replicates) / weight
        return problem.point(x, values, slopes @ (scores / weight), Sums(centre, totals, values, shares))

    def moments(self, point: Point) -> Moments:
        sums, part = point.detail, self._totals.rows
        weight = sums.totals[part["weight"].start]
        first = (sums.totals[part["first"]] / weight).T[:, :, None]
        second = np.empty_like(self._root)
        second[:, *self._cells] = second[:, *self._cells[::-1]] = (sums.totals[part["second"]] / weight).T
        covariance = self._root @ (second - first * first.mT) @ self._root.mT
        return Moments(
            sums.centre.T + (self._root @ first)[:, :, 0], covariance, weight**2 / sums.totals[part["square"].start]
        )


@dataclass(frozen=True, eq=False)
class Sums:
    centre: np.ndarray
    totals: np.ndarray
    values: np.ndarray  # (units,)
    replicates: np.ndarray  # each replicate's estimate of each unit's likelihood, over their mean


@dataclass(frozen=True, eq=False)
class Refined:
    """The maximum of the true likelihood."""

    objective: NodeSum
    point: Point
    curvature: np.ndarray
    error: float  # of the log-likelihood, from the integration
    converged: bool
