"""Vectors and matrices inside a kernel, one for each lane, and loops over them.

Algebra on them is written once, as loops. A short loop is written out, so that its values stay in registers; a long
one stays a loop, so that the time to compile does not grow with the size.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from trialwright.kernels.builder import INTEGER, Builder, Operand, Register

Index = int | Register
Cell = tuple[Index, Index, Index]  # its number, row and column

_LONGEST_WRITTEN_OUT = 8  # a loop over one index; nested loops multiply
_MOST_CELLS_WRITTEN_OUT = 36
_MOST_ENTRIES_WRITTEN_OUT = 100


def span(b: Builder, begin: Index, end: Index, most: int = _LONGEST_WRITTEN_OUT) -> Iterator[Index]:
    """`range`, for a `for` whose body writes instructions. The body must not break out."""
    if isinstance(begin, int) and isinstance(end, int) and end <= max(most, begin):
        yield from range(begin, end)
    else:
        with b.loop(begin, end) as index:
            yield index


def each_cell(b: Builder, cells: Sequence[tuple[int, int]]) -> Iterator[Cell]:
    if len(cells) <= _MOST_CELLS_WRITTEN_OUT:
        yield from ((number, row, column) for number, (row, column) in enumerate(cells))
        return
    table = b.table([index for cell in cells for index in cell])
    with b.loop(0, len(cells)) as number:
        yield number, b.load(table + 2 * number, INTEGER), b.load(table + (2 * number + 1), INTEGER)


def triangle(size: int) -> list[tuple[int, int]]:
    """The cells of a lower triangle, by columns."""
    return [(row, column) for column in range(size) for row in range(column, size)]


@dataclass(frozen=True)
class Array:
    """Entries `stride` numbers apart. Indexing loads one and assignment stores it; a matrix goes row by row.

    A `symmetric` matrix keeps only the cells of `triangle`. A `uniform` array has one number for all lanes. That,
    and an array that is `outside` the kernel, holds doubles whatever the kernel computes in.
    """

    address: Register
    stride: Index
    shape: tuple[int, ...]
    symmetric: bool = False
    uniform: bool = False
    outside: bool = False

    @classmethod
    def unset(cls, b: Builder, *shape: int, symmetric: bool = False) -> "Array":
        array = cls(b.scratch, b.stride, shape, symmetric)
        return replace(array, address=b.memory(array.size))

    @classmethod
    def new(cls, b: Builder, *shape: int, symmetric: bool = False) -> "Array":
        """All 0."""
        array = cls.unset(b, *shape, symmetric=symmetric)
        array.fill(-0.0)  # adding this is no operation, which adding 0.0 is not quite
        return array

    @classmethod
    def of(cls, b: Builder, values: Sequence[Operand]) -> "Array":
        array = cls.unset(b, len(values))
        for position, value in enumerate(values):
            array[position] = value
        return array

    @property
    def builder(self) -> Builder:
        return self.address.builder

    @property
    def size(self) -> int:
        return self.shape[0] * (self.shape[0] + 1) // 2 if self.symmetric else math.prod(self.shape)

    def part(self, first: Index, *shape: int, symmetric: bool = False) -> "Array":
        """The entries from `first` on, seen as another shape."""
        return replace(self, address=self.at(first), shape=shape, symmetric=symmetric)

    def column(self, index: Index) -> "Array":
        return replace(self.part(index, self.shape[0]), stride=self.stride * self.shape[1])

    def row(self, index: Index) -> "Array":
        return self.part(index * self.shape[1], self.shape[1])

    def at(self, index: Index | tuple[Index, Index]) -> Register:
        """The address of a cell, or of the entry with this number."""
        if isinstance(index, tuple):
            index = self._packed(*index) if self.symmetric else index[0] * self.shape[1] + index[1]
        return self.address + index * self.stride

    def _packed(self, row: Index, column: Index) -> Index:
        b, width = self.builder, 2 * self.shape[0] - 1
        if isinstance(row, int) and isinstance(column, int):
            return min(row, column) * (width - min(row, column)) // 2 + max(row, column)
        least = b.integer("smin", row, column)
        return b.binary("ashr", least * (width - least), 1) + b.integer("smax", row, column)

    def __getitem__(self, index: Index | tuple[Index, Index]) -> Register:
        b, address = self.builder, self.at(index)
        return (
            b.broadcast(address) if self.uniform else b.narrowed(b.load(address, b.doubles if self.outside else None))
        )

    def __setitem__(self, index: Index | tuple[Index, Index], value: Operand) -> None:
        b = self.builder
        b.store(b.widened(b.cast(value, b.real)) if self.outside else value, self.at(index))

    def entries(self) -> Iterator[Index]:
        """A loop over the entries' numbers."""
        return span(self.builder, 0, self.size, _MOST_ENTRIES_WRITTEN_OUT)

    def values(self) -> list[Register]:
        return [self[entry] for entry in range(self.size)]

    def fill(self, value: Operand) -> None:
        for entry in self.entries():
            self[entry] = value

    def take(self, source: "Array", lanes: Register | None = None) -> None:
        """Copies the source's entries, in all lanes or in those of a mask."""
        for entry in self.entries():
            self[entry] = source[entry] if lanes is None else self.builder.select(lanes, source[entry], self[entry])

    def copy(self) -> "Array":
        array = Array.unset(self.builder, *self.shape, symmetric=self.symmetric)
        array.take(self)
        return array


def dot(left: Array, right: Array) -> Register:
    total = Array.new(left.builder, 1)
    for entry in left.entries():
        total[0] += left[entry] * right[entry]
    return total[0]


def times(matrix: Array, vector: Array, transposed: bool = False) -> Array:
    """For a square matrix."""
    b, product = matrix.builder, Array.new(matrix.builder, matrix.shape[0])
    for row in span(b, 0, matrix.shape[0]):
        total = Array.new(b, 1)
        for column in span(b, 0, matrix.shape[1]):
            total[0] += matrix[(column, row) if transposed else (row, column)] * vector[column]
        product[row] = total[0]
    return product


@dataclass(frozen=True)
class Sparse:
    """A square matrix that is 0 but for these cells."""

    size: int
    cells: Sequence[tuple[int, int]]
    entries: Array

    def __iter__(self) -> Iterator[Cell]:
        return each_cell(self.entries.builder, self.cells)

    def times(self, vector: Array, transposed: bool = False) -> Array:
        product = Array.new(vector.builder, self.size)
        for number, row, column in self:
            row, column = (column, row) if transposed else (row, column)
            product[row] += self.entries[number] * vector[column]
        return product

    def times_symmetric(self, matrix: Array, transposed: bool = False) -> Array:
        product = Array.new(matrix.builder, self.size, self.size)
        for number, row, column in self:
            row, column = (column, row) if transposed else (row, column)
            for other in span(matrix.builder, 0, self.size):
                product[row, other] += self.entries[number] * matrix[column, other]
        return product

    def around(self, matrix: Array, transposed: bool = False) -> Array:
        """S M S', or S' M S, for a symmetric M."""
        b, half = matrix.builder, self.times_symmetric(matrix, transposed)
        product = Array.new(b, self.size, self.size, symmetric=True)
        for number, row, column in self:
            row, column = (column, row) if transposed else (row, column)
            for other in span(b, row, self.size):
                product[other, row] += half[other, column] * self.entries[number]
        return product
