"""A symmetric matrix in each lane as L diag(D) L', with L unit lower triangular."""

from collections.abc import Callable

from trialwright.kernels.arrays import Array, Index, span
from trialwright.kernels.builder import Register


class Cholesky:
    """`pivots` is D, once each has been mended. `least` is the lowest before that, or 1 if that is lower."""

    def __init__(self, matrix: Array, mend: Callable[[Register], Register] = lambda pivot: pivot) -> None:
        b, size = matrix.builder, matrix.shape[0]
        self._builder, self._size, self._lower = b, size, matrix.copy()
        self.pivots, self._reciprocals, least = Array.new(b, size), Array.new(b, size), Array.of(b, [1.0])
        for j in span(b, 0, size):
            column = self._column(j)
            least[0] = b.select(b.compare("ult", column[j], least[0]), column[j], least[0])
            self.pivots[j] = mend(column[j])
            self._reciprocals[j] = b.cast(1.0, b.real) / self.pivots[j]
            for k in span(b, j + 1, size):
                multiplier, later = column[k] * self._reciprocals[j], self._column(k)
                for i in span(b, k, size):
                    later[i] -= column[i] * multiplier
                column[k] = multiplier
        self.least = least[0]

    def _column(self, j: Index) -> Array:
        """Indexed by row, from j on."""
        return Array(self._lower.at((j, j)) + j * -self._builder.stride, self._builder.stride, (self._size,))

    def column(self, j: Index) -> Array:
        """Of L."""
        whole, stored = Array.new(self._builder, self._size), self._column(j)
        whole[j] = 1.0
        for i in span(self._builder, j + 1, self._size):
            whole[i] = stored[i]
        return whole

    def solve(self, vector: Array, first: Index = 0) -> Array:
        """The solution from row `first` on, for a vector that is 0 before it."""
        b, size, solution = self._builder, self._size, vector.copy()
        for j in span(b, first, size):
            column, known = self._column(j), solution[j]
            for i in span(b, j + 1, size):
                solution[i] -= column[i] * known
        for back in span(b, first, size):
            j = size - 1 - back + first
            column, total = self._column(j), Array.of(b, [solution[j] * self._reciprocals[j]])
            for i in span(b, j + 1, size):
                total[0] -= column[i] * solution[i]
            solution[j] = total[0]
        return solution

    def inverse(self) -> Array:
        b, size = self._builder, self._size
        inverse = Array.new(b, size, size, symmetric=True)
        for j in span(b, 0, size):
            unit = Array.new(b, size)
            unit[j] = 1.0
            solution = self.solve(unit, j)
            for i in span(b, j, size):
                inverse[i, j] = solution[i]
        return inverse
