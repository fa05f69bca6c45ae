"""Sparse matrices of expressions, as mappings from (row, column). A cell that is always 0 is left out."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass

from trialwright.expressions.calculus import ZERO, plus, product
from trialwright.expressions.graph import Expression, Value

Cell = tuple[int, int]
Matrix = dict[Cell, Expression]


def multiplied(left: Mapping[Cell, Expression], right: Mapping[Cell, Expression]) -> Matrix:
    result: Matrix = {}
    rows = defaultdict(list)
    for row, column in right:
        rows[row].append(column)
    for (row, middle), first in left.items():
        for column in rows[middle]:
            result[row, column] = plus(result.get((row, column), ZERO), product(first, right[middle, column]))
    return result


def applied(matrix: Mapping[Cell, Expression], vector: Sequence[Expression]) -> list[Expression]:
    result = multiplied(matrix, {(row, 0): entry for row, entry in enumerate(vector)})
    return [result.get((row, 0), ZERO) for row in range(len(vector))]


def with_diagonal(matrix: Mapping[Cell, Expression], size: int, added: Value) -> Matrix:
    return {**matrix, **{(k, k): plus(matrix.get((k, k), ZERO), product(1, added)) for k in range(size)}}


def reachable(cells: Collection[Cell], size: int) -> list[Cell]:
    """The cells that any power of such a matrix can fill."""
    found = [{k, *(column for row, column in cells if row == k)} for k in range(size)]
    for middle in range(size):
        found = [own | found[middle] if middle in own else own for own in found]
    return [(row, column) for row, own in enumerate(found) for column in sorted(own)]


@dataclass(frozen=True)
class Elimination:
    """Gaussian elimination down the diagonal, without swapping rows: the caller must look at the `pivots`.

    The least connected compartment goes first (Markowitz 1957). Blood, which feeds every organ, would fill all cells.
    """

    cells: Matrix  # multipliers, the upper factor, and on the diagonal the pivots' reciprocals
    order: list[int]
    pivots: list[Expression]  # by compartment

    @classmethod
    def of(
        cls, matrix: Matrix, size: int, mend: Callable[[Expression], Expression] = lambda pivot: pivot
    ) -> "Elimination":
        cells, order, pivots, left = dict(matrix), [], [ZERO] * size, list(range(size))
        while left:
            k = min(left, key=lambda k: sum((k, j) in cells for j in left) * sum((i, k) in cells for i in left))
            left.remove(k)
            order.append(k)
            pivots[k] = cells[k, k]
            cells[k, k] = 1 / mend(pivots[k])
            later = [column for column in left if (k, column) in cells]
            for row in (row for row in left if (row, k) in cells):
                cells[row, k] = cells[row, k] * cells[k, k]
                for column in later:
                    cells[row, column] = plus(cells.get((row, column), ZERO), -cells[row, k] * cells[k, column])
        return cls(cells, order, pivots)

    def solve(self, vector: Sequence[Expression]) -> list[Expression]:
        result = list(vector)
        for position, row in enumerate(self.order):
            result[row] = self._less(result, row, self.order[:position])
        for position, row in reversed(list(enumerate(self.order))):
            result[row] = self._less(result, row, self.order[position + 1 :]) * self.cells[row, row]
        return result

    def _less(self, vector: list[Expression], row: int, columns: Sequence[int]) -> Expression:
        rest = vector[row]
        for column in columns:
            if (row, column) in self.cells:
                rest = rest - self.cells[row, column] * vector[column]
        return rest
