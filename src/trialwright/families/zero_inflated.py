"""Counts with more zeros than their distribution explains."""

from dataclasses import replace

import numpy as np

from trialwright.errors import InputError
from trialwright.expressions.functions import where
from trialwright.expressions.graph import Value
from trialwright.families.family import Family, History
from trialwright.families.inflation import Inflated, check_share


class ZeroInflated(Inflated):
    """0 with this `probability`, and otherwise a draw from `distribution`.

    If that cannot be 0, as with `low=1`, this is a hurdle model, and `probability` is that of all zeros.
    """

    probability: Value

    def __post_init__(self) -> None:
        super().__post_init__()
        check_share("The probability of an extra zero", self.probability)
        if (low := self.distribution.support()[0]) not in (0, 1):
            raise InputError(f"ZeroInflated needs a distribution that starts at 0, or at 1 for a hurdle, not {low:g}.")

    def support(self) -> tuple[float, float]:
        return 0, self.distribution.support()[1]

    def given(self, history: History) -> Family:
        return replace(self, distribution=self.distribution.given(history))

    def atoms(self) -> tuple[list[tuple[Value, Value]], Value]:
        return [(0, self.probability)], 1 - self.probability

    def log_probability(self, score: Value) -> Value:
        if self.distribution.support()[0]:
            above = np.log1p(-self.probability) + self.distribution.log_probability(np.maximum(score, 1))
            return where(score == 0, np.log(self.probability), above)
        return self.log_mixture(score, score == 0, self.probability, 1 - self.probability)
