"""The derivatives of a unit's rows that Laplace's formula and its gradient need, by either of two ways.

Let t be the sum of the rows' terms, a function of eta, and K its curvature: the Hessian or, for FOCEI, its expectation.
`sums` gives t, its gradient, its Hessian and K. For a matrix W held constant, `slopes` gives the derivatives of
t + tr(W K) / 2, and those of t's gradient in the shared vector.
"""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import casadi as ca
from casadi import SX

from trialwright.estimation.likelihood.formula import Formula
from trialwright.expressions.lowering import column
from trialwright.kernels.arrays import Array, Sparse, span, triangle
from trialwright.kernels.builder import Builder
from trialwright.kernels.cholesky import Cholesky
from trialwright.kernels.rows import Rows
from trialwright.kernels.steps import Tangents
from trialwright.kernels.sweeps import GradientSweep, Sweep

_MOST_AT_ONCE = 12  # random effects


@dataclass(frozen=True)
class Sums:
    """Views of one array, which is t, the gradient, the Hessian, any other curvature, and what else a way keeps."""

    whole: Array
    gradient: Array
    hessian: Array
    curvature: Array
    rest: Array

    @staticmethod
    def size(formula: Formula) -> int:
        """Without the rest."""
        return 1 + formula.effects + (1 + formula.uses_information) * len(triangle(formula.effects))

    @classmethod
    def of(cls, formula: Formula, whole: Array) -> "Sums":
        size, end = formula.effects, cls.size(formula)
        matrices = (whole.part(first, size, size, symmetric=True) for first in (1 + size, end - len(triangle(size))))
        return cls(whole, whole.part(1, size), *matrices, whole.part(end, len(formula.shared), size))  # type: ignore[call-arg]


@dataclass(frozen=True)
class Slopes:
    in_effects: Array
    in_shared: Array
    of_gradient: Array  # (shared, effects)
    stride: int  # from one shared entry's row of that to the next


def _information(formula: Formula, first: SX, second: SX, sds: SX) -> SX:
    """FOCEI's curvature between two sets of directions, from the moments' derivatives along each.

    It is (d mean d mean' + 2 d sd d sd') / sd^2, summed over the endpoints.
    """
    total = SX.zeros(first.size2(), second.size2())
    for k in range(formula.moments.numel()):
        total += (1 + k % 2) * (first[k, :] / sds[k // 2]).T @ (second[k, :] / sds[k // 2])
    return total


def _lower(matrix: SX) -> SX:
    return column([matrix[k:, k] for k in range(matrix.size1())])


class AllAtOnce:
    """One loop over the rows carries every first and second derivative. It is the quicker for a short formula."""

    is_costly = False  # whether a Hessian takes as long as many gradients

    def __init__(self, formula: Formula) -> None:
        tangents = Tangents(formula.step, order=2)
        self._formula, self._step, self.size = formula, tangents.step, Sums.size(formula)
        self._gradient = tangents.of(formula.term).T
        self._matrices = [_lower(tangents.of(self._gradient))]
        if formula.uses_information:
            slopes = tangents.of(formula.moments)
            self._matrices.append(_lower(_information(formula, slopes, slopes, formula.moments[1::2])))

    def sums(self, b: Builder, rows: Rows, effects: Array) -> Array:
        sweep = Sweep(self._step, SX(0, 1), column([self._formula.term, self._gradient, *self._matrices]), SX(0, 1))
        return Array.of(b, sweep.write(b, rows, {"effects": effects.values()})[0])

    def slopes(self, b: Builder, rows: Rows, effects: Array, factor: Sparse, weights: Array, sums: Sums) -> Slopes:
        """W is factor @ weights @ factor'."""
        size, in_eta = self._formula.effects, factor.around(weights)
        symbols = SX.sym("weights", in_eta.size)
        objectives = column([self._formula.term + ca.dot(symbols, self._matrices[-1]), self._gradient])
        sweep = GradientSweep(self._step, SX(0, 1), objectives, symbols, in_shared=1 + size)
        given = [in_eta[row, other] * (0.5 if row == other else 1) for row, other in triangle(size)]
        table = Array.new(b, len(self._formula.shared), 1 + size)
        _, in_effects = sweep.write(b, rows, {"effects": effects.values(), "weights": given}, table)
        return Slopes(in_effects.row(0), table.column(0), table.part(1, table.size), 1 + size)


class ByDirection:
    """One loop forward and one back for each effect, so that the code does not grow with their number.

    The gradient of t's derivative along v is (the Hessian) v. With W = the sum of w v v', tr(W K) is the sum of
    w v'K v, which is a second derivative along v or, for FOCEI, a square of first ones.
    """

    def __init__(self, formula: Formula) -> None:
        self._formula, self._direction = formula, SX.sym("direction", formula.effects)
        self.is_costly = formula.effects > 2
        self.size = Sums.size(formula) + len(formula.shared) * formula.effects

    @cached_property
    def _first(self) -> Tangents:
        return Tangents(self._formula.step, 1, self._direction)

    def sums(self, b: Builder, rows: Rows, effects: Array) -> Array:
        formula, step, along = self._formula, self._first.step, self._first.of(self._formula.term)
        objectives = [along]
        if formula.uses_information:
            step, held = step.holding(column([self._first.of(formula.moments), formula.moments[1::2]]))
            count = formula.moments.numel()
            objectives.append(_information(formula, held[:count], formula.moments, held[count:]))
        sweep = GradientSweep(step, column([formula.term, along]), column(objectives), self._direction, len(objectives))

        sums = Sums.of(formula, Array.new(b, self.size))
        with b.loop(0, formula.effects) as k:
            direction, table = Array.new(b, formula.effects), Array.new(b, len(formula.shared), 1)
            direction[k] = 1.0
            terms, found = sweep.write(b, rows, {"effects": effects.values(), "weights": direction.values()}, table)
            sums.whole[0], sums.gradient[k] = terms.values()
            sums.rest.column(k).take(table)
            for row in span(b, k, formula.effects):
                sums.hessian[row, k], sums.curvature[row, k] = found[0, row], found[len(objectives) - 1, row]
        return sums.whole

    def slopes(self, b: Builder, rows: Rows, effects: Array, factor: Sparse, weights: Array, sums: Sums) -> Slopes:
        formula, weight = self._formula, SX.sym("weight")
        if formula.uses_information:
            tangents, slopes = self._first, self._first.of(formula.moments)
            curvature = _information(formula, slopes, slopes, formula.moments[1::2])
        else:
            tangents = Tangents(formula.step, 2, self._direction)
            curvature = tangents.of(tangents.of(formula.term))
        objective = formula.term / formula.effects + weight * curvature / 2
        sweep = GradientSweep(tangents.step, SX(0, 1), objective, column([self._direction, weight]))

        parts, in_effects = Cholesky(weights), Array.new(b, formula.effects)
        table = Array.new(b, len(formula.shared), 1)
        with b.loop(0, formula.effects) as k:
            given = [*factor.times(parts.column(k)).values(), parts.pivots[k]]
            _, found = sweep.write(b, rows, {"effects": effects.values(), "weights": given}, table)
            for row in in_effects.entries():
                in_effects[row] += found[row]
        return Slopes(in_effects, table.column(0), sums.rest, formula.effects)


@lru_cache(maxsize=128)
def derivatives_of(formula: Formula) -> AllAtOnce | ByDirection:
    long = formula.effects > _MOST_AT_ONCE or (formula.repeats and formula.effects > 0)
    return ByDirection(formula) if long else AllAtOnce(formula)
