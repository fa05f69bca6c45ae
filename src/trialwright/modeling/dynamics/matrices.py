"""Sparse matrices of expressions, as mappings from (row, column). A cell that is always 0 is left out."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass

from trialwright.expressions.calculus import ZERO, plus, product
from trialwright.expressions.graph import Expression, Value

Cell = tuple[int, int]
Matrix = dict[Cell, Expression]


def multiplied(left: Mapping[Cell, Expression], right: Mapping[Cell, Expression]) -> Matrix:
    result: Matrix = {}
    for (row, middle), first in left.items():
        for (other, column), second in right.items():
            if middle == other:
                result[row, column] = plus(result.get((row, column), ZERO), product(first, second))
    return result


def applied(matrix: Mapping[Cell, Expression], vector: Sequence[Expression]) -> list[Expression]:
    result = multiplied(matrix, {(row, 0): entry for row, entry in enumerate(vector)})
    return [result.get((row, 0), ZERO) for row in range(len(vector))]


def with_diagonal(matrix: Mapping[Cell, Expression], size: int, added: Value) -> Matrix:
    return {**matrix, **{(k, k): plus(matrix.get((k, k), ZERO), product(1, added)) for k in range(size)}}


def reachable(cells: Collection[Cell], size: int) -> list[Cell]:
    """The cells that any power of such a matrix can fill."""
    found = {*cells, *((k, k) for k in range(size))}
    for middle in range(size):
        found |= {(row, column) for row, own in found if own == middle for other, column in found if other == middle}
    return sorted(found)


@dataclass(frozen=True)
class Elimination:
    """Gaussian elimination in the order given, without swapping rows: the caller must look at the `pivots`."""

    cells: Matrix  # multipliers below the diagonal, the upper factor above it, and the pivots' reciprocals on it
    pivots: list[Expression]

    @classmethod
    def of(
        cls, matrix: Matrix, size: int, mend: Callable[[Expression], Expression] = lambda pivot: pivot
    ) -> "Elimination":
        cells, pivots = dict(matrix), []
        for k in range(size):
            pivots.append(cells[k, k])
            cells[k, k] = 1 / mend(pivots[k])
            later = [column for column in range(k + 1, size) if (k, column) in cells]
            for row in (row for row in range(k + 1, size) if (row, k) in cells):
                cells[row, k] = cells[row, k] * cells[k, k]
                for column in later:
                    cells[row, column] = plus(cells.get((row, column), ZERO), -cells[row, k] * cells[k, column])
        return cls(cells, pivots)

    def solve(self, vector: Sequence[Expression]) -> list[Expression]:
        size, result = len(vector), list(vector)
        for row in range(size):
            result[row] = self._less(result, row, range(row))
        for row in reversed(range(size)):
            result[row] = self._less(result, row, range(row + 1, size)) * self.cells[row, row]
        return result

    def _less(self, vector: list[Expression], row: int, columns: range) -> Expression:
        rest = vector[row]
        for column in columns:
            if (row, column) in self.cells:
                rest = rest - self.cells[row, column] * vector[column]
        return rest
