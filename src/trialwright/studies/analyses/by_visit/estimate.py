"""A number with each subject's influence on it, so that the delta method is ordinary arithmetic."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Estimate:
    value: float
    influence: np.ndarray  # (subjects,): what each adds to the error
    weights: np.ndarray  # (subjects,): how much of the number rests on each one's scores, whatever those were

    def __add__(self, other: "Estimate") -> "Estimate":
        return Estimate(self.value + other.value, self.influence + other.influence, self.weights + other.weights)

    def __sub__(self, other: "Estimate") -> "Estimate":
        return self + other * -1

    def __mul__(self, factor: "float | Estimate") -> "Estimate":
        """An estimated factor adds its error, and leaves the weights in their proportions.

        That error counts by this number's true size. Its square less its variance estimates that without bias; the
        number itself would widen an interval just when it is far out by chance.
        """
        if not isinstance(factor, Estimate):
            return self.mapped(self.value * factor, factor)
        scaled = self * factor.value
        size = math.copysign(math.sqrt(max(self.value**2 - self.se**2, 0)), self.value)
        return Estimate(scaled.value, scaled.influence + factor.influence * size, scaled.weights)

    def mapped(self, value: float, slope: float) -> "Estimate":
        """A function of it, which has this value and derivative."""
        return Estimate(value, self.influence * slope, self.weights * slope)

    @property
    def se(self) -> float:
        return math.sqrt(self.influence @ self.influence)


def mean_of(estimates: Sequence[Estimate]) -> Estimate:
    return sum(estimates[1:], estimates[0]) * (1 / len(estimates))
