"""Rank-1 lattices in the unit cube. Shifted at random, they integrate without bias and far better than draws."""

import math
from functools import lru_cache

import numpy as np

from trialwright.estimation.nodes import as_table

_CANDIDATES = 48
_WEIGHT = 0.1  # how much each further coordinate of an interaction is taken to matter


@lru_cache(maxsize=512)
def _generator(points: int, dimensions: int) -> tuple[int, ...]:
    """Chosen a component at a time, for the least worst-case error on smooth periodic functions."""
    if dimensions <= 1:
        return (1,)
    earlier, steps = _generator(points, dimensions - 1), np.arange(points)
    share = steps / points
    kernel = 1 + _WEIGHT * 2 * math.pi**2 * (share**2 - share + 1 / 6)
    so_far = np.prod([kernel[steps * component & (points - 1)] for component in earlier], axis=0)
    odd = np.arange(1, points // 2, 2)
    candidates = (
        odd if len(odd) <= _CANDIDATES else odd[(np.arange(_CANDIDATES) * 0.6180339887 % 1 * len(odd)).astype(int)]
    )
    errors = np.array([kernel[steps * candidate & (points - 1)] @ so_far for candidate in candidates])
    return (
        *earlier,
        int(candidates[np.argmax(errors <= errors.min() * (1 + 1e-12))]),
    )  # ties must not hang on rounding


@lru_cache(maxsize=64)
def lattice_table(active: tuple[bool, ...], top: int, width: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The lattices of 2^k points, for k up to `top`, as `as_table` gives them.

    An effect that is not active stays at 1/2, the logistic's centre, with the weight that makes its integral 1.
    """
    sets = []
    for level in range(top + 1):
        points = 2 ** max(level, 3)
        nodes = np.full((points, len(active) + 1), 0.5)
        nodes[:, np.flatnonzero(active)] = (
            np.outer(np.arange(points), _generator(points, sum(active))) % points / points
        )
        nodes[:, -1] = active.count(False) * math.log(math.sqrt(2 * math.pi) / 4) - math.log(points)
        sets.append(nodes)
    return as_table(sets, width)
