"""The negative binomial distribution."""

import numpy as np
from scipy import special

from trialwright.expressions.functions import log_gamma
from trialwright.expressions.graph import Value
from trialwright.families.counts import Count, times_log
from trialwright.families.rising import log_rising_excess


class NegativeBinomial(Count):
    """A count with the variance mean + mean^2 / size. With `low` or `high`, both hold before truncation."""

    mean: Value
    size: Value
    low: int | None = None
    high: int | None = None
    noise_arguments = ("size",)

    def log_untruncated(self, score: Value) -> Value:
        if isinstance(score, int):  # a term of the sum that normalises
            excess = sum(np.log1p(k / self.size) for k in range(1, score))
        else:
            excess = log_rising_excess(self.size, score)
        decay = (score + self.size) * np.log1p(self.mean / self.size)
        return excess + times_log(score, np.log(self.mean)) - decay - log_gamma(score + 1)

    def untruncated_cumulative(self, count: np.ndarray) -> np.ndarray:
        return special.betaincc(count + 1, self.size, self.mean / (self.mean + self.size))

    def untruncated_variance(self) -> Value:
        return self.mean + self.mean**2 / self.size
