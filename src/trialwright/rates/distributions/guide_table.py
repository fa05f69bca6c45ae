"""Fast draws from a table of outcomes and their probabilities."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


class GuideTable:
    """Inverts the distribution function with a guide table (Chen and Asau), so that few draws need a search.

    Each of the `columns` has one value for each outcome.
    """

    def __init__(self, chances: NDArray[np.float64], *columns: NDArray[Any]) -> None:
        self._cumulative = chances.cumsum()
        self._cumulative /= self._cumulative[-1]
        buckets = 2**14 if chances.size < 2**16 else 2**16
        self._guide = np.searchsorted(self._cumulative, np.arange(buckets) / buckets, side="right")
        self._columns = columns

    def draw(self, shape: int | tuple[int, ...], generator: np.random.Generator) -> list[NDArray[Any]]:
        """The columns of random outcomes."""
        uniform = generator.random(shape).ravel()
        chosen = self._guide[(uniform * self._guide.size).astype(np.intp)]
        further = np.flatnonzero(self._cumulative[chosen] <= uniform)
        # In rising order, each search finds its part of a long table still in the processor's cache.
        further = further[uniform[further].argsort()]
        chosen[further] = np.searchsorted(self._cumulative, uniform[further], side="right")
        return [column[chosen].reshape(shape) for column in self._columns]
