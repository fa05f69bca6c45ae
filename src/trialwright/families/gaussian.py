"""What all families share in which a fixed, increasing function of the score is normal."""

import math
from dataclasses import replace
from typing import ClassVar

import numpy as np
from scipy import special

from trialwright.errors import InputError
from trialwright.expressions.functions import where
from trialwright.expressions.graph import Value
from trialwright.families.bounded_integer import BoundedInteger
from trialwright.families.family import Family, History
from trialwright.families.serial import Serial

_LAST_LOGIT = 37.0  # beyond it, the inverse logit is 1 in floating point


def log_normal_density(value: Value, mean: Value, sd: Value) -> Value:
    """The sign of `sd` plays no part, so a proportional error works where the mean is negative."""
    return -0.5 * ((value - mean) / sd) ** 2 - np.log(abs(sd)) - math.log(2 * math.pi) / 2


class Gaussian(Family):
    """A subclass has the fields `sd` and `serial`, and one for the normal's mean, which `location` names."""

    discrete: ClassVar[bool] = False
    location: ClassVar[str]
    noise_arguments = ("sd",)

    def transformed(self, score: Value) -> Value:
        return score

    def untransformed(self, value: Value) -> Value:
        return value

    def log_slope(self, score: Value) -> Value:
        """The log of the derivative of `transformed`."""
        return 0.0

    def normal_moments(self) -> tuple[Value, Value]:
        return getattr(self, self.location), vars(self)["sd"]

    def process(self) -> Serial | None:
        serial = vars(self)["serial"]
        if serial is not None and not isinstance(serial, Serial):
            raise InputError(f"serial= takes tw.AR1, tw.Wiener or tw.OrnsteinUhlenbeck, not {serial!r}.")
        return serial

    def given(self, history: History) -> Family:
        if (process := self.process()) is None:
            return self
        mean, sd = self.normal_moments()
        value = self.transformed(history.score)
        # A simulated walk can stray so far that its score rounds to the very end of a bounded scale.
        value = where(abs(value) == math.inf, np.sign(value) * _LAST_LOGIT, value)
        shift, sd = process.predict(history, value - mean, sd)
        return replace(self, **{self.location: mean + shift, "sd": sd, "serial": None})  # type: ignore[type-var]

    def as_recorded(self, low: int, high: int) -> Family:
        if self.process() is not None:
            raise InputError(
                "With serial correlation, the probability of a series of rounded scores is an integral over all of "
                "them at once, which has no exact form. Its density cannot stand in for a probability."
            )
        mean, sd = self.normal_moments()
        scale = BoundedInteger(mean, abs(sd), low, high)  # refuses too many categories before they are listed
        return replace(scale, cutpoints=self.transformed(np.arange(low, high) + 0.5))

    def log_probability(self, score: Value) -> Value:
        return log_normal_density(self.transformed(score), *self.normal_moments()) + self.log_slope(score)

    def cumulative(self, score: Value) -> np.ndarray:
        mean, sd = self.normal_moments()
        return special.ndtr((self.transformed(score) - mean) / abs(sd))

    def draw(self, uniform: np.ndarray) -> np.ndarray:
        return self.with_noise(self.noise_at(uniform))

    def noise_at(self, uniform: np.ndarray) -> np.ndarray:
        return special.ndtri(uniform)

    def with_noise(self, standard: Value) -> Value:
        """The score, for arrays and expressions alike."""
        mean, sd = self.normal_moments()
        return self.untransformed(mean + abs(sd) * standard)
