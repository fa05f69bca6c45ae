"""How a distribution turns standard normal deviates into draws.

Strategies that share the deviates share their luck, and inputs are correlated by correlating their deviates.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

# Inverting a beta or gamma distribution costs microseconds a draw, so draws are interpolated between its quantiles
# at these deviates. The error is about 1e-5 of an SD.
_DEVIATES = np.linspace(-6, 6, 1025)


class Distribution:
    """What an input is drawn from."""

    width = 1  # normal deviates that one draw takes

    def draw(self, deviates: np.ndarray) -> Any:
        """Deviates (width, draws) -> draws (draws,), or a mapping of such arrays."""
        raise NotImplementedError

    def central(self) -> Any:
        """Its value in a base case, in the form of one draw; None if it has levels, and so no centre."""
        return None

    def ends(self, tail: float) -> dict[tuple[Any, ...], Any]:
        """By part, the two quantiles that leave this share beyond each, where they are known without drawing."""
        return {}


class Continuous(Distribution):
    """A distribution given by its quantile function. `centre` is its mean, or the median if it was given by that."""

    def __init__(self, quantile: Callable[[Any], Any], centre: Any) -> None:
        self.quantile, self._centre = quantile, centre

    def central(self) -> Any:
        return np.atleast_1d(self._centre)

    def ends(self, tail: float) -> dict[tuple[Any, ...], Any]:
        return {(): np.ravel([self.quantile(tail), self.quantile(1 - tail)])}

    @cached_property
    def _table(self) -> np.ndarray | None:
        """Quantiles at the fixed deviates, unless the parameters themselves differ between draws."""
        return None if np.ndim(self.quantile(0.5)) else self.quantile(special.ndtr(_DEVIATES))

    def draw(self, deviates: np.ndarray) -> Any:
        inside = np.clip(deviates[0], _DEVIATES[0], _DEVIATES[-1] - 1e-9)
        if self._table is None:
            return self.quantile(special.ndtr(inside))
        position = (inside - _DEVIATES[0]) / (_DEVIATES[1] - _DEVIATES[0])
        cell = position.astype(np.intp)
        return self._table[cell] + (position - cell) * np.diff(self._table)[cell]
