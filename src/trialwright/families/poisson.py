"""The Poisson distribution."""

import numpy as np
from scipy import special

from trialwright.expressions.functions import log_gamma
from trialwright.expressions.graph import Value
from trialwright.families.counts import Count, times_log


class Poisson(Count):
    """A count whose variance equals its mean. With `low` or `high`, `mean` is the mean before truncation."""

    mean: Value
    low: int | None = None
    high: int | None = None

    def log_untruncated(self, score: Value) -> Value:
        return times_log(score, np.log(self.mean)) - self.mean - log_gamma(score + 1)

    def untruncated_cumulative(self, count: np.ndarray) -> np.ndarray:
        return special.gammaincc(count + 1, self.mean)

    def untruncated_variance(self) -> Value:
        return self.mean
