"""Beta regression of a bounded score."""

from typing import ClassVar

import numpy as np
from scipy import special

from trialwright.errors import InputError
from trialwright.expressions.functions import log_gamma, softplus, where
from trialwright.expressions.graph import Value
from trialwright.families.family import Family, check_range
from trialwright.families.logit_normal import score_at_share, share_of_scale

# The tanh-sinh rule on (0, 1), as logits of its points and logs of its weights. Singular ends do not trouble it.
_STEPS = np.arange(-30, 31) / 5
_LOGITS = np.pi * np.sinh(_STEPS)
_LOG_WEIGHTS = np.log(np.pi * np.cosh(_STEPS) / 5) - softplus(_LOGITS) - softplus(-_LOGITS)


def log_beta(a: Value, b: Value) -> Value:
    return log_gamma(a) + log_gamma(b) - log_gamma(a + b)


class Beta(Family):
    """(y - low + 0.5) / (high - low + 1) has a beta distribution. The density is that of y itself.

    `mean` is that share's mean, between 0 and 1. Its variance is mean (1 - mean) / (1 + precision).
    """

    discrete: ClassVar[bool] = False
    mean: Value
    precision: Value
    low: Value = None
    high: Value = None
    noise_arguments = ("precision",)

    def __post_init__(self) -> None:
        check_range(self, self.low, self.high)

    def support(self) -> tuple[float, float]:
        return self.low, self.high

    def shapes(self) -> tuple[Value, Value]:
        return self.mean * self.precision, (1 - self.mean) * self.precision

    def as_recorded(self, low: int, high: int) -> Family:
        if (low, high) != self.support():
            raise InputError(f"This Beta is on {self.low} to {self.high}, not {low} to {high}.")
        return RoundedBeta(self)

    def log_probability(self, score: Value) -> Value:
        a, b = self.shapes()
        share = share_of_scale(score, self.low, self.high)
        return (a - 1) * np.log(share) + (b - 1) * np.log1p(-share) - log_beta(a, b) - np.log(self.high - self.low + 1)

    def cumulative(self, score: Value) -> np.ndarray:
        return special.betainc(*self.shapes(), np.clip(share_of_scale(score, self.low, self.high), 0, 1))

    def expectation(self) -> np.ndarray:
        return score_at_share(self.mean + np.zeros(self.shape()), self.low, self.high)

    def variance(self) -> np.ndarray:
        return np.asarray(self.mean * (1 - self.mean) / (1 + self.precision) * (self.high - self.low + 1) ** 2)

    def draw(self, uniform: np.ndarray) -> np.ndarray:
        return score_at_share(special.betaincinv(*self.shapes(), uniform), self.low, self.high)


class RoundedBeta(Family):
    """A `Beta` score rounded to a whole number: its density integrated over the score's cell."""

    continuous: Beta

    def __post_init__(self) -> None:
        check_range(self, *self.support())

    def support(self) -> tuple[float, float]:
        return self.continuous.support()

    def log_probability(self, score: Value) -> Value:
        (low, high), (a, b) = self.support(), self.continuous.shapes()
        below, above = score - low, high - score

        def log_ratio(cells: Value, logit: float) -> Value:
            """The log of a point's distance from one end of the scale, over that of the cell's middle."""
            log_part = -softplus(-logit)
            return where(cells == 0, log_part, np.log(np.maximum(cells, 1) + np.exp(log_part))) - np.log(cells + 0.5)

        terms = [
            np.exp((a - 1) * log_ratio(below, logit) + (b - 1) * log_ratio(above, -logit) + log_weight)
            for logit, log_weight in zip(_LOGITS, _LOG_WEIGHTS, strict=True)
        ]
        return self.continuous.log_probability(score) + np.log(sum(terms))
