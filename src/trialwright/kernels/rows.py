"""Subjects' rows side by side in the lanes of a vector: how NumPy lays them out, and how a kernel reads them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from trialwright.kernels.builder import INTEGER, Builder, Operand, Register


class Lanes:
    """Series of these lengths, which must not increase, in blocks of `width`. A block is as long as its first lane.

    A table of them is (rows of all blocks, columns, width). Padding repeats the last series, and a series' last row,
    so that it gives no NaN or subnormal number to slow the others.
    """

    def __init__(self, lengths: np.ndarray, width: int) -> None:
        self.width = width
        padded = np.minimum(np.arange(-(-len(lengths) // width) * width), len(lengths) - 1).reshape(-1, width)
        lengths = lengths[padded]
        self._block_starts = lengths[:, 0].cumsum() - lengths[:, 0]
        blocks = np.repeat(np.arange(len(padded)), lengths[:, 0])
        self.lengths = lengths.ravel().astype(np.int64)
        # For each cell of a table's column, (rows of all blocks, width): its series, and its row in that series.
        self.series = padded[blocks]
        self._positions = (np.arange(len(blocks)) - self._block_starts[blocks])[:, None]
        self.within = np.minimum(self._positions, lengths[blocks] - 1)

    def real(self) -> np.ndarray:
        """Which cells are not past the end of their series."""
        return self.within == self._positions

    def firsts(self, columns: int) -> np.ndarray:
        """Where each series begins in a table of so many columns."""
        return (self._block_starts[:, None] * (columns * self.width) + np.arange(self.width)).ravel().astype(np.int64)


@dataclass(frozen=True)
class Rows:
    """A kernel's view of a table of `Lanes`, from the arguments `rows`, `firsts`, `counts`, `lengths` and `shared`.

    With `lengths`, each lane has a subject of its own with that many rows. Without, all lanes share one subject,
    and only then may the kernel be in single precision.
    """

    first: Register
    count: Register
    lanes: int
    shared: Register  # the address of the shared vector
    lengths: Register | None = None

    @classmethod
    def of(cls, b: Builder, series: Register, lanes: int, whole_block: bool) -> "Rows":
        """The block that begins at this series, or else the series alone."""
        first, count = (b.load(b.argument(name) + series, INTEGER) for name in ("firsts", "counts"))
        lengths = b.load(b.argument("lengths") + series) if whole_block else None
        return cls(b.argument("rows") + first, count, lanes, b.argument("shared"), lengths)


class Row:
    """One row's columns, and the entries of the shared vector whose indexes some of them hold.

    Each is loaded where it is asked for, so that a small loop has no code for the others.
    """

    def __init__(self, rows: Rows, index: Register, columns: int, positions: Sequence[tuple[int, int]]) -> None:
        b = self._builder = index.builder
        self.index, self._rows, self._positions = index, rows, positions
        self._first = rows.first + index * (columns * rows.lanes)
        # The lanes whose subject has this row; None for all.
        self.present = rows.lengths and b.compare("olt", b.splat(b.convert("sitofp", index, "double")), rows.lengths)

    def column(self, k: int) -> Register:
        b = self._builder
        return (b.load if self._rows.lengths else b.broadcast)(self._first + k * self._rows.lanes)

    def entry(self, k: int) -> Register:
        b, lanes = self._builder, [self._rows.shared + position for position in self._lanes_of(k)]
        return b.broadcast(lanes[0]) if len(lanes) == 1 else b.vector([b.load(own, "double") for own in lanes])

    def _lanes_of(self, entry: int) -> list[Register]:
        """Its position in the shared vector, in each lane or in all."""
        b, (column, offset) = self._builder, self._positions[entry]
        cells = [self._first + (column * self._rows.lanes + lane) for lane in range(b.width if self.present else 1)]
        return [b.convert("fptosi", b.load(cell, "double"), INTEGER) + offset for cell in cells]

    def add_to_entry(self, table: Register, depth: int, entry: int, amount: Operand) -> None:
        """Adds to the first column of a table, (shared, depth), in the row that this entry was loaded from."""
        b = self._builder
        addresses = [table + position * (depth * b.stride) for position in self._lanes_of(entry)]
        if len(addresses) == 1:
            b.accumulate(addresses[0], amount)
            return
        for lane, address in enumerate(addresses):
            total = b.load(address + lane, "double")
            b.store(b.write("double", f"fadd {total}, {b.lane(b.cast(amount, b.real), lane).name}"), address + lane)
