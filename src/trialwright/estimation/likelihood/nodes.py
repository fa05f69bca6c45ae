"""The true likelihood as a sum over weighted nodes, which move with each unit's mode as the parameters change."""

import math
from copy import copy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from trialwright.estimation.likelihood.flows import Flow, bends, steadiest
from trialwright.estimation.likelihood.laplace import Modes
from trialwright.estimation.likelihood.node_kernel import (
    LEAST_SINGLE_WEIGHT,
    node_kernel,
    placement_sheet,
    totals_sheet,
)
from trialwright.estimation.likelihood.problem import Point, Problem
from trialwright.estimation.likelihood.rules import Rule
from trialwright.expressions.precision import DOUBLE, SINGLE, Precision

_Keeping = dict[str, Any] | None  # the kernel's arguments that make it keep its nodes


@dataclass(frozen=True, eq=False)
class NodeTotals:
    """The detail of a `NodeSum`'s point. The last axis is the units."""

    centre: np.ndarray
    stretch: np.ndarray  # of each effect's nodes
    each: np.ndarray  # the totals sheet of each replicate
    totals: np.ndarray
    values: np.ndarray
    replicates: np.ndarray  # each replicate's estimate of each unit's likelihood, over their mean


class NodeSum:
    """An `Objective`, good near the parameters of `modes`. Nodes are u = centre + root @ z, for the rule's z.

    As the parameters change, the nodes follow the `flow`. Each effect's nodes stretch as a normal posterior would when
    its standard deviation changes, and so does the way that their centre has gone. Where the data fix an individual
    parameter, its nodes then stay at the same values of it.
    """

    def __init__(
        self, problem: Problem, modes: Modes, centre: np.ndarray, root: np.ndarray, rule: Rule, flow: Flow
    ) -> None:
        self.problem, self.flow, self._learns = problem, flow, False
        formula, layout, size = problem.formula, problem.layout, problem.formula.effects
        self._take(rule)
        self._placement, self._totals = placement_sheet(formula), totals_sheet(formula)
        self._modes, self._centre, self._root = modes, centre.T, root
        self._bends = bends(problem, modes.shared)[modes.moving]
        self._cells = np.triu_indices(size)[::-1]
        self._packed_root = root[:, *self._cells].T

        self._owners = np.array([j for _, j in formula.factor_cells])  # the effect in u that each cell multiplies
        self._membership = np.eye(size)[:, self._owners]
        self._information, self._prior_share = self._informed(modes)
        self._motion = self._motion_of(flow, self._shrinking(modes.shared, np.ones_like(self._centre)))
        log_volume = np.log(root.diagonal(axis1=1, axis2=2)).sum(axis=1)
        self._constant = modes.joint[: layout.units] - log_volume + size * math.log(2 * math.pi) / 2

    def _take(self, rule: Rule) -> None:
        self.rule, self._width, layout = rule, rule.table.shape[2], self.problem.layout
        self.nodes = np.add.reduceat(rule.batches, rule.spans[:-1]) * self._width  # each unit's, in a replicate
        self._work = float(self.nodes @ layout.lengths[: layout.units]) * self.problem.formula.effort

    def _informed(self, modes: Modes) -> tuple[np.ndarray, np.ndarray]:
        """Takes u_j's posterior precision, over its present one, to be share_j + the sum of information_ij factor_ij^2.

        Returns the information, (cells, units), and the share, (effects, units). The data see u_j through every effect
        that it is correlated with, so each of those has its part.
        """
        formula, units, member = self.problem.formula, self.problem.layout.units, self._membership
        squares = modes.shared[len(formula.shared) :, None] ** 2
        diagonal = np.abs(np.nan_to_num(modes.curvature[self._cells[0] == self._cells[1], :units]))
        stiffness = diagonal[[i for i, _ in formula.factor_cells]]
        information = stiffness * (member.T @ (self.flow.learned / (member @ (stiffness * squares) + 1e-12)))
        return information, 1 - member @ (information * squares)

    def _motion_of(self, flow: Flow, shrinking: np.ndarray) -> np.ndarray:
        """Of the centre, (moving, effects, units). `shrinking` is -d log stretch / d each cell of the factor."""
        cells = self._modes.moving - len(self.problem.formula.shared)
        cells, motion = cells[cells >= 0], flow.motion.copy()
        motion[len(motion) - len(cells) :] += flow.drift[self._owners[cells]] * shrinking[cells, None]
        return motion

    def by(self, rule: Rule) -> "NodeSum":
        """The same placement with other nodes."""
        (other := copy(self))._take(rule)
        return other

    def learning(self) -> "NodeSum":
        """The same, with points that `moments` and `steadiest` can take. They cost a sixth more."""
        (other := copy(self))._learns = True
        return other

    def has_learned(self, point: Point) -> bool:
        return len(point.detail.totals) == self._totals.height

    def only(self, units: np.ndarray) -> "NodeSum":
        """With no nodes but for the units of this mask."""
        return self.by(replace(self.rule, batches=self.rule.batches * units.repeat(np.diff(self.rule.spans))))

    def for_problem(self, problem: Problem) -> "NodeSum":
        """The same nodes for the same model with more of its parameters held."""
        return NodeSum(problem, self._modes, self._centre.T, self._root, self.rule, self.flow)

    def __call__(self, x: np.ndarray, near: Point | None = None, tolerance: float = 0.0) -> Point:
        return self._point(x)

    def in_place_of(self, point: Point) -> Point:
        """A point of the same placement, with new sums for the units that have nodes here."""
        return self._point(point.x, point.detail)

    def _point(self, x: np.ndarray, others: NodeTotals | None = None) -> Point:
        shared, slopes = self.problem.coordinates.shared(x)
        sums = self._sums(shared, others=others)
        motion = self._motion * sums.stretch * self._travel(shared)[1][:, None, None]
        return self.problem.point(
            x,
            sums.values,
            slopes @ self._gradients(shared, sums, sums.totals, motion, self._centre),
            sums,
            self.rule.precision,
        )

    def steadied(self, x: np.ndarray) -> list[Point]:
        """Each of two replicates' points, with the gradient along the flow that the other one finds best at x itself.

        They are for a Hessian. Differences of the usual gradient have the noise of a flow that is right to first order.
        """
        shared, slopes = self.problem.coordinates.shared(x)
        sums, points = self.learning()._sums(shared), []
        shrinking = self._shrinking(shared, sums.stretch)
        for own, other, share in zip(sums.each, sums.each[::-1], sums.replicates, strict=True):
            flow = steadiest(self.problem, other, shared, self._modes.moving).completed_by(self.flow)
            gradients = self._gradients(shared, sums, own, self._motion_of(flow, shrinking), sums.centre)
            points.append(
                self.problem.point(x, sums.values - np.log(share), slopes @ gradients, sums, self.rule.precision)
            )
        return points

    def draws(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The last replicate's nodes in u, (effects, nodes), unit after unit; their weights; and the units' values."""
        size, width = self.problem.formula.effects, self._width
        kept = np.empty((self.nodes.sum() // width, size + 1, width))
        keeping = {"keep": 1, "kept": kept, "kept_from": (self.nodes.cumsum() - self.nodes) // width}
        values = self._sums(self.problem.coordinates.shared(x)[0], keeping).values
        rows = kept.transpose(1, 0, 2).reshape(size + 1, -1)
        return rows[:size], rows[size], values

    def _sums(self, shared: np.ndarray, keeping: _Keeping = None, others: NodeTotals | None = None) -> NodeTotals:
        factor = shared[len(self.problem.formula.shared) :, None]
        stretch = 1 / np.sqrt(self._prior_share + self._membership @ (self._information * factor**2))
        centre = self._centre + stretch * np.tensordot(self._travel(shared)[0], self._motion, 1)
        placed = shared, centre, self._packed_root * stretch[self._cells[0]], keeping
        each = self._sum(*placed, self.rule.precision)
        if self.rule.precision is SINGLE and (lost := self._out_of_range(each)).any():
            each = np.where(lost, self.only(lost)._sum(*placed, DOUBLE), each)
        each = each if others is None else np.where(self.nodes > 0, each, others.each)
        weights = each[:, self._totals.rows["weight"].start]
        values = self._constant - np.log(weights.mean(axis=0) * stretch.prod(axis=0))
        return NodeTotals(centre, stretch, each, each.sum(axis=0), values, weights / weights.mean(axis=0))

    def _out_of_range(self, each: np.ndarray) -> np.ndarray:
        """The units whose sums have overflowed or underflowed in single precision."""
        weights = each[:, self._totals.rows["weight"].start]
        inside = np.isfinite(each.sum(axis=1)) & (weights > math.sqrt(LEAST_SINGLE_WEIGHT))
        return (self.nodes > 0) & ~inside.all(axis=0)

    def _travel(self, shared: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """How far each moving entry has gone, and the derivative. To second order it is in the log or the logit."""
        change = (shared - self._modes.shared)[self._modes.moving]
        return change / (1 + self._bends * change), (1 + self._bends * change) ** -2

    def _shrinking(self, shared: np.ndarray, stretch: np.ndarray) -> np.ndarray:
        """-d log stretch / d each cell of the factor, (cells, units)."""
        return self._membership.T @ stretch**2 * self._information * shared[len(self.problem.formula.shared) :, None]

    def _gradients(
        self, shared: np.ndarray, sums: NodeTotals, totals: np.ndarray, motion: np.ndarray, about: np.ndarray
    ) -> np.ndarray:
        """The units' derivatives in the entries that the coordinates move, as the nodes stretch `about` some point."""
        part, moving = self._totals.rows, self._modes.moving
        weight = totals[part["weight"].start]
        gradients, slope = totals[part["gradients"]] / weight, totals[part["slope"]] / weight
        by_stretch = self._membership.T @ (1 - totals[part["stretch"]] / weight - (sums.centre - about) * slope)
        gradients[len(self.problem.formula.shared) :] += by_stretch * self._shrinking(shared, sums.stretch)
        gradients = gradients[moving] + np.einsum("meu,eu->mu", motion, slope)
        return gradients[moving.searchsorted(self.problem.coordinates.moving)]

    def _sum(
        self, shared: np.ndarray, centre: np.ndarray, root: np.ndarray, keeping: _Keeping, precision: Precision
    ) -> np.ndarray:
        """The totals sheet of each replicate."""
        formula = self.problem.formula.in_single if precision is SINGLE else self.problem.formula
        kernel = node_kernel(formula, self.problem.layout.width, self._width)
        rule, units, part = self.rule, self.problem.layout.units, self._placement.rows
        placed = self._placement.empty(units)
        placed[part["centre"]], placed[part["root"]], placed[part["level"]] = centre, root, self._modes.joint[:units]
        arguments: dict[str, Any] = self.problem.layout.arguments | {
            "shared": shared,
            "placement": placed,
            "stride": units,
        }
        arguments |= {"table": rule.table, "offsets": rule.offsets, "batches": rule.batches, "spans": rule.spans}
        arguments["components"] = np.empty(1) if rule.components is None else rule.components
        arguments |= keeping or {"keep": 0, "kept": 0, "kept_from": 0}
        shifts = [0.0] if rule.shifts is None else rule.shifts
        arguments |= {"lattice": int(rule.shifts is not None), "learn": int(self._learns)}
        each = np.empty((len(shifts), self._totals.height if self._learns else self._totals.rows["first"].start, units))
        for shift, totals in zip(shifts, each, strict=True):
            placed[part["shift"]] = shift
            kernel(arguments | {"totals": totals}, units, self._work)
        return each

    def effective(self, totals: np.ndarray) -> np.ndarray:
        """Each unit's effective number of nodes."""
        return totals[self._totals.rows["weight"].start] ** 2 / totals[self._totals.rows["square"].start]

    def steadiest(self, point: Point, centre: np.ndarray) -> Flow:
        """The best flow at a sampled point, for nodes around these centres, (units, effects)."""
        sums = point.detail
        flow = steadiest(self.problem, sums.totals, self.problem.coordinates.shared(point.x)[0], self._modes.moving)
        return replace(flow, drift=flow.drift - np.eye(len(sums.centre))[:, :, None] * (centre.T - sums.centre))

    def moments(self, point: Point) -> tuple[np.ndarray, np.ndarray]:
        """Each unit's posterior mean of u, (units, effects), and covariance."""
        sums, part = point.detail, self._totals.rows
        weight, root = sums.totals[part["weight"].start], self._root * sums.stretch.T[:, :, None]
        first = (sums.totals[part["first"]] / weight).T[:, :, None]
        second = np.empty_like(root)
        second[:, *self._cells] = second[:, *self._cells[::-1]] = (sums.totals[part["second"]] / weight).T
        return sums.centre.T + (root @ first)[:, :, 0], root @ (second - first * first.mT) @ root.mT
