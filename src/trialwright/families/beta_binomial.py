"""Events among trials that are alike within a row."""

import numpy as np

from trialwright.expressions.functions import where
from trialwright.expressions.graph import Value
from trialwright.families.binomial import Binomial, trial_requirements
from trialwright.families.family import Family
from trialwright.families.rising import log_rising_excess


class BetaBinomial(Family):
    """A binomial whose probability is drawn, for each row, from a beta distribution with this mean.

    Two trials of one row have the correlation 1 / (1 + precision).
    """

    probability: Value
    trials: Value
    precision: Value
    noise_arguments = ("precision",)

    def requirements(self, score: Value) -> dict[str, Value]:
        return trial_requirements(score, self.trials)

    def log_probability(self, score: Value) -> Value:
        a, b = self.probability * self.precision, (1 - self.probability) * self.precision
        excess = log_rising_excess(a, score) + log_rising_excess(b, self.trials - score)
        binomial = Binomial(self.probability, self.trials).log_probability(score)
        return binomial + where(score <= self.trials, excess - log_rising_excess(self.precision, self.trials), 0)

    def expectation(self) -> np.ndarray:
        return self.trials * self.probability + np.zeros(self.shape())

    def variance(self) -> np.ndarray:
        return self.expectation() * (1 - self.probability) * (self.precision + self.trials) / (self.precision + 1)
