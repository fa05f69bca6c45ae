"""The negative binomial distribution."""

import numpy as np
from scipy import special

from trialwright.expressions.functions import log_gamma
from trialwright.expressions.graph import Value
from trialwright.families.counts import Count, times_log


class NegativeBinomial(Count):
    """A count with the variance mean + mean^2 / size. With `low` or `high`, both hold before truncation."""

    mean: Value
    size: Value
    low: int | None = None
    high: int | None = None

    def log_untruncated(self, score: Value) -> Value:
        if isinstance(score, int):  # a term of the sum that normalises
            rising = sum(np.log(self.size + k) for k in range(score))
        else:
            rising = log_gamma(score + self.size) - log_gamma(self.size)
        chances = times_log(score, np.log(self.mean) - np.log(self.size))
        return rising - log_gamma(score + 1) + chances - (score + self.size) * np.log1p(self.mean / self.size)

    def untruncated_cumulative(self, count: np.ndarray) -> np.ndarray:
        return special.betaincc(count + 1, self.size, self.mean / (self.mean + self.size))

    def untruncated_variance(self) -> Value:
        return self.mean + self.mean**2 / self.size
