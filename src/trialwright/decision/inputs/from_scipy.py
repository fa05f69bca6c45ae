"""SciPy's distributions as inputs."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special

from trialwright.decision.inputs.quantiles import Distribution
from trialwright.errors import InputError

_DRAWS_FOR_MEAN = 100_000


class Univariate(Distribution):
    """A distribution of one number. It may be one of counts, so its quantiles are not interpolated."""

    def __init__(self, quantile: Callable[[Any], Any], frozen: Any) -> None:
        self.quantile, self._frozen = quantile, frozen

    def central(self) -> Any:
        from scipy import stats  # which is slow to load, but the user has done so

        if isinstance(getattr(self._frozen, "dist", None), stats.rv_discrete):
            return None
        mean = self._frozen.mean() if hasattr(self._frozen, "mean") else np.nan
        return np.atleast_1d(np.where(np.isfinite(mean), mean, self.quantile(0.5)))

    def ends(self, tail: float) -> dict[tuple[Any, ...], Any]:
        return {(): np.ravel([self.quantile(tail), self.quantile(1 - tail)])}

    def draw(self, deviates: np.ndarray) -> Any:
        return self.quantile(special.ndtr(np.clip(deviates[0], -8, 8)))


class Multivariate(Distribution):
    """A distribution of vectors or matrices. A draw is an array whose last axis is the draws, so `b[0]` is a part.

    It has no quantiles, so SciPy draws it, and the draws themselves are kept in the place of normal deviates.
    """

    def __init__(self, frozen: Any) -> None:
        self._frozen = frozen
        try:
            example = self._sample(2, np.random.default_rng(0))
        except (AttributeError, TypeError, ValueError):
            raise InputError(
                f"SciPy cannot make many draws from this {type(frozen).__name__.removesuffix('_frozen')}. "
                "Draw them yourself, and pass Samples() a table with a row for each."
            ) from None
        self._shape, self._dtype, self.width = example.shape[1:] or (1,), example.dtype, example[0].size

    def deviates(self, size: int, random: np.random.Generator) -> np.ndarray:
        """What `draw` takes: (width, size)."""
        return self._sample(size, random).reshape(size, self.width).T.astype(float)

    def draw(self, deviates: np.ndarray) -> Any:
        return deviates.reshape(*self._shape, -1).astype(self._dtype)

    def central(self) -> Any:
        if self._dtype.kind != "f":
            return None
        mean = getattr(self._frozen, "mean", None)
        if mean is None:
            mean = self._sample(_DRAWS_FOR_MEAN, np.random.default_rng(0)).mean(axis=0)
        return np.reshape(mean() if callable(mean) else mean, (*self._shape, 1))

    def _sample(self, size: int, random: np.random.Generator) -> np.ndarray:
        drawn = self._frozen.rvs(size=size, random_state=random)
        return np.stack(drawn, axis=-1) if isinstance(drawn, tuple) else np.asarray(drawn)


def from_scipy(source: Any) -> Distribution | None:
    """The input for a frozen distribution, or for a random variable such as `stats.Normal()`; None for other things."""
    if quantile := getattr(source, "ppf", None) or getattr(source, "icdf", None):
        return Univariate(quantile, source)
    return Multivariate(source) if any(hasattr(source, name) for name in ("rvs", "logpmf")) else None
