"""`np.searchsorted` for many values in a short table. With no branch to guess wrong, it is eight times as quick."""

from functools import cache

import numpy as np

from trialwright.kernels.builder import INTEGER, Builder
from trialwright.kernels.machine import Kernel

_TOGETHER = 6  # searches, since each step of one waits for the last


def count_below(table: np.ndarray, values: np.ndarray) -> np.ndarray:
    """How many of the table's rising entries are below each value; NaN for NaN."""
    depth, size, flat = len(table).bit_length(), np.size(values), np.ascontiguousarray(values, dtype=float).ravel()
    flat = flat if size >= _TOGETHER else np.resize(flat, _TOGETHER)
    padded, counts = np.append(table, np.full(2**depth - len(table), np.inf)), np.empty(len(flat))
    arrays = {"table": padded, "values": flat, "counts": counts}
    _kernel(depth)({**arrays, "size": len(flat)}, -(-size // _TOGETHER), size / 10)
    return counts[:size].reshape(np.shape(values))


@cache
def _kernel(depth: int) -> Kernel:
    b = Builder(1)
    with b.loop(b.begin, b.end) as block:
        first = b.integer("smin", block * _TOGETHER, b.argument("size", INTEGER) - _TOGETHER)  # the last one overlaps
        values = [b.load(b.argument("values") + (first + k)) for k in range(_TOGETHER)]
        counts = [b.cast(0, INTEGER)] * _TOGETHER
        for step in (1 << power for power in reversed(range(depth))):
            for k, value in enumerate(values):
                below = b.compare("olt", b.load(b.argument("table") + (counts[k] + (step - 1))), value)
                counts[k] += b.convert("zext", b.convert("bitcast", below, "i1"), INTEGER) * step
        for k, value in enumerate(values):
            whole = b.splat(b.convert("sitofp", counts[k], "double"))
            b.store(b.select(b.compare("ord", value, 0.0), whole, value), b.argument("counts") + (first + k))
    return Kernel(b)
