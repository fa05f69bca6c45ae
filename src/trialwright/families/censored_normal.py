"""A normal score that piles up at the ends of its scale (the Tobit model)."""

import math
from collections.abc import Hashable
from typing import ClassVar

import numpy as np
from scipy import special

from trialwright.errors import InputError
from trialwright.expressions.functions import log_interval, where
from trialwright.expressions.graph import Value
from trialwright.families.family import Family, check_range, open_range
from trialwright.families.gaussian import log_normal_density
from trialwright.families.normal import Normal


class CensoredNormal(Family):
    """A normal value that is recorded as `low` when it is below, and as `high` when above. Give either, or both."""

    discrete: ClassVar[bool] = False
    mean: Value
    sd: Value
    low: float | None = None
    high: float | None = None
    noise_arguments = ("sd",)

    def __post_init__(self) -> None:
        if self.low is None and self.high is None:
            raise InputError("CensoredNormal needs low=, high= or both.")
        check_range(self, self.low, self.high, optional=True)

    def support(self) -> tuple[float, float]:
        return open_range(self.low, self.high)

    def measure(self) -> Hashable:
        return "density", self.low, self.high

    def as_recorded(self, low: int, high: int) -> Family:
        return Normal(self.mean, self.sd).as_recorded(low, high)

    def is_normal_record(self, score: Value) -> Value:
        low, high = self.support()
        return (score > low) & (score < high)

    def log_probability(self, score: Value) -> Value:
        low, high = self.support()
        z = (score - self.mean) / abs(self.sd)
        beyond = log_interval("probit", 0, where(score <= low, z, -z), has_lower=0)
        return where((score <= low) | (score >= high), beyond, log_normal_density(score, self.mean, self.sd))

    def cumulative(self, score: Value) -> np.ndarray:
        low, high = self.support()
        return np.where(score < low, 0.0, np.where(score >= high, 1.0, Normal(self.mean, self.sd).cumulative(score)))

    def draw(self, uniform: np.ndarray) -> np.ndarray:
        return np.clip(Normal(self.mean, self.sd).draw(uniform), *self.support())

    def expectation(self) -> np.ndarray:
        return self.mean + abs(self.sd) * self._standard_moments()[0]

    def variance(self) -> np.ndarray:
        first, second = self._standard_moments()
        return self.sd**2 * np.maximum(second - first**2, 0)

    def _standard_moments(self) -> tuple[np.ndarray, np.ndarray]:
        """E[Z] and E[Z^2] of a standard normal clipped to the scale."""
        first, second = np.zeros(self.shape()), np.ones(self.shape())
        for end, side in ((self.low, -1), (self.high, 1)):
            if end is not None:
                z = side * (end - self.mean) / abs(self.sd)
                density, tail = np.exp(-(z**2) / 2) / math.sqrt(2 * math.pi), special.ndtr(-z)
                first, second = first - side * (density - z * tail), second + (z**2 - 1) * tail - z * density
        return first, second
