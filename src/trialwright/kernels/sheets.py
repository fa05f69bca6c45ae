"""One array that holds several named results for each item, as a kernel and NumPy both see it."""

from itertools import accumulate

import numpy as np

from trialwright.kernels.arrays import Array
from trialwright.kernels.builder import INTEGER, Builder, Register


class Sheet:
    """An array (all parts' sizes, stride), which the kernel gets as the argument `name`, beside `stride`."""

    def __init__(self, name: str, /, **sizes: int) -> None:
        self.name, self.sizes, self.height = name, sizes, sum(sizes.values())
        self.rows = {
            part: slice(end - sizes[part], end) for part, end in zip(sizes, accumulate(sizes.values()), strict=True)
        }

    def empty(self, stride: int) -> np.ndarray:
        return np.empty((self.height, stride))

    def parts(self, b: Builder, item: Register, uniform: bool = False) -> dict[str, Array]:
        """With the items from `item` on in the lanes or, if `uniform`, that one item in all."""
        whole = Array(b.argument(self.name) + item, b.argument("stride", INTEGER), (self.height,), uniform=uniform)
        return {part: whole.part(rows.start, self.sizes[part]) for part, rows in self.rows.items()}
