"""A normal model of a bounded score's logit."""

from typing import ClassVar

import numpy as np

from trialwright.expressions.functions import expit, logit
from trialwright.expressions.graph import Value
from trialwright.families.family import check_range
from trialwright.families.gaussian import Gaussian
from trialwright.families.serial import Serial

# The trapezoid rule over a standard normal. Unlike Gauss-Hermite, it stays accurate when a wide logistic nears a step.
_POINTS = np.linspace(-7.5, 7.5, 151)
_WEIGHTS = np.exp(-(_POINTS**2) / 2) / np.exp(-(_POINTS**2) / 2).sum()


def share_of_scale(score: Value, low: float, high: float) -> Value:
    """A score as a share strictly between 0 and 1: the middle of its cell, where all cells are equally wide."""
    return (score - low + 0.5) / (high - low + 1)


def score_at_share(share: Value, low: float, high: float) -> Value:
    return low - 0.5 + share * (high - low + 1)


class LogitNormal(Gaussian):
    """logit((y - low + 0.5) / (high - low + 1)) is normal about `latent`. The density is that of y itself."""

    location: ClassVar[str] = "latent"
    latent: Value
    sd: Value
    low: Value = None
    high: Value = None
    serial: Serial | None = None

    def __post_init__(self) -> None:
        check_range(self, self.low, self.high)

    def support(self) -> tuple[float, float]:
        return self.low, self.high

    def transformed(self, score: Value) -> Value:
        return logit(np.clip(share_of_scale(score, self.low, self.high), 0, 1))

    def untransformed(self, value: Value) -> Value:
        return score_at_share(expit(value), self.low, self.high)

    def log_slope(self, score: Value) -> Value:
        share = share_of_scale(score, self.low, self.high)
        return -np.log(share * (1 - share) * (self.high - self.low + 1))

    def expectation(self) -> np.ndarray:
        return self._moment(0.0, 1)

    def variance(self) -> np.ndarray:
        return self._moment(self.expectation(), 2)

    def _moment(self, about: Value, power: int) -> np.ndarray:
        terms = zip(_POINTS, _WEIGHTS, strict=True)
        return np.asarray(sum(w * (self.untransformed(self.latent + self.sd * z) - about) ** power for z, w in terms))
