"""One array that holds several named results for each item, as a kernel and NumPy both see it."""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from trialwright.kernels.builder import INTEGER, Builder, Register


class Sheet:
    """An array (all parts' sizes, stride), which the kernel gets as the argument `name`, beside `stride`."""

    def __init__(self, name: str, /, **sizes: int) -> None:
        self.name, self.sizes, self._height = name, sizes, sum(sizes.values())
        self.rows = {
            part: slice(end - sizes[part], end) for part, end in zip(sizes, accumulate(sizes.values()), strict=True)
        }

    def empty(self, stride: int) -> np.ndarray:
        return np.empty((self._height, stride))

    def address(self, b: Builder, part: str, item: Register, row: Register | int = 0) -> Register:
        stride = b.argument("stride", INTEGER)
        return b.argument(self.name) + (stride * (row + self.rows[part].start) + item)

    def addresses(self, b: Builder, part: str, item: Register) -> list[Register]:
        return [self.address(b, part, item, row) for row in range(self.sizes[part])]

    def load(self, b: Builder, part: str, item: Register) -> list[Register]:
        """A vector of items, from `item` on, for each of the part's rows."""
        return [b.load(address) for address in self.addresses(b, part, item)]

    def store(self, b: Builder, part: str, item: Register, values: Sequence[Register]) -> None:
        for address, value in zip(self.addresses(b, part, item), values, strict=True):
            b.store(value, address)
