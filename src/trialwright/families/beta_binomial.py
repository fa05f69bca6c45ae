"""Events among trials that are alike within a row."""

import numpy as np

from trialwright.expressions.functions import where
from trialwright.expressions.graph import Value
from trialwright.families.beta import log_beta
from trialwright.families.binomial import log_choose, trial_requirements
from trialwright.families.family import Family


class BetaBinomial(Family):
    """A binomial whose probability is drawn, for each row, from a beta distribution with this mean.

    Two trials of one row have the correlation 1 / (1 + precision).
    """

    probability: Value
    trials: Value
    precision: Value

    def requirements(self, score: Value) -> dict[str, Value]:
        return trial_requirements(score, self.trials)

    def log_probability(self, score: Value) -> Value:
        a, b = self.probability * self.precision, (1 - self.probability) * self.precision
        inside = log_choose(self.trials, score) + log_beta(a + score, b + (self.trials - score)) - log_beta(a, b)
        return where(score <= self.trials, inside, -np.inf)

    def expectation(self) -> np.ndarray:
        return self.trials * self.probability + np.zeros(self.shape())

    def variance(self) -> np.ndarray:
        return self.expectation() * (1 - self.probability) * (self.precision + self.trials) / (self.precision + 1)
