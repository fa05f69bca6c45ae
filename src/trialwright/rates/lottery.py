"""Fast draws from a table of outcomes and their probabilities."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

_BUCKETS = 2**14


class Lottery:
    """Inverts the distribution function with a guide table (Chen and Asau), so that few draws need a search.

    Each of the `columns` has one value for each outcome.
    """

    def __init__(self, chances: NDArray[np.float64], *columns: NDArray[Any]) -> None:
        cumulative = chances.cumsum()
        self._cumulative = cumulative / cumulative[-1]
        self._guide = np.searchsorted(self._cumulative, np.arange(_BUCKETS) / _BUCKETS, side="right")
        self._columns = columns

    def draw(self, shape: int | tuple[int, ...], generator: np.random.Generator) -> list[NDArray[Any]]:
        """The columns of random outcomes."""
        uniform = generator.random(shape).ravel()
        chosen = self._guide[(uniform * _BUCKETS).astype(np.intp)]
        further = np.flatnonzero(self._cumulative[chosen] <= uniform)
        chosen[further] = np.searchsorted(self._cumulative, uniform[further], side="right")
        return [column[chosen].reshape(shape) for column in self._columns]
