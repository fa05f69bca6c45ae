"""A paired subject's two true rates: beta distributions, joined by a normal copula."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import betaincinv, ndtr

from trialwright.rates.distribution import ClusteredBinomial
from trialwright.rates.sizes import Floats

# Beta quantiles are slow, so they are computed at these normal scores and interpolated.
_SCORES, _STEP = np.linspace(-6, 6, 601, retstep=True)
_WEIGHTS = np.exp(-(_SCORES**2) / 2) / np.exp(-(_SCORES**2) / 2).sum()


@dataclass(frozen=True, eq=False)
class TrueRates:
    """Two true rates with the stated (Pearson) correlation.

    Beta distributions of different shapes cannot correlate fully; past what they can, they get as near as possible.
    """

    control: ClusteredBinomial
    treated: ClusteredBinomial
    correlation: float

    @property
    def _vary(self) -> bool:
        return bool(self.control.beta_shapes and self.treated.beta_shapes)

    @cached_property
    def _quantiles(self) -> list[Floats]:
        return [
            betaincinv(*arm.beta_shapes, ndtr(_SCORES)) if arm.beta_shapes else np.full(_SCORES.size, arm.p)
            for arm in (self.control, self.treated)
        ]

    @cached_property
    def _standardised(self) -> list[Floats]:
        centred = [quantiles - _WEIGHTS @ quantiles for quantiles in self._quantiles]
        return [values / math.sqrt(_WEIGHTS @ values**2) for values in centred]

    def _attained(self, angle: float) -> float:
        """The rates' correlation when their normal scores correlate by cos(angle)."""
        control, treated = self._standardised
        noise, weights = _SCORES[::5], _WEIGHTS[::5] / _WEIGHTS[::5].sum()
        given_control = _at(treated, math.cos(angle) * _SCORES[:, None] + math.sin(angle) * noise) @ weights
        return float(_WEIGHTS @ (control * given_control))

    @cached_property
    def covariance(self) -> float:
        if not self._vary:
            return 0.0
        attainable = min(max(self.correlation, self._attained(math.pi)), self._attained(0))
        return attainable * math.sqrt(self.control.true_variance * self.treated.true_variance)

    @cached_property
    def _angle(self) -> float:
        if not self._vary or self.correlation >= self._attained(0):
            return 0.0
        low, high = 0.0, math.pi
        for _ in range(12):
            middle = (low + high) / 2
            low, high = (middle, high) if self._attained(middle) > self.correlation else (low, middle)
        return (low + high) / 2

    def draw(self, shape: tuple[int, int], generator: np.random.Generator) -> tuple[Any, Any]:
        """The control and the treated rates of random subjects."""
        if not (self.control.beta_shapes or self.treated.beta_shapes):
            return self.control.p, self.treated.p
        first = second = generator.standard_normal(shape)
        if self._angle:
            second = math.cos(self._angle) * first + math.sin(self._angle) * generator.standard_normal(shape)
        return _at(self._quantiles[0], first), _at(self._quantiles[1], second)


def _at(values: Floats, scores: Floats) -> Floats:
    """Linear interpolation between the tabled scores; they are evenly spaced, so no search is needed."""
    place = ((scores - _SCORES[0]) / _STEP).clip(0, _SCORES.size - 1.000001)
    below = place.astype(np.intp)
    return values[below] + (place - below) * np.diff(values)[below]
