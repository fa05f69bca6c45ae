"""The generalised Poisson distribution (Consul and Jain 1973)."""

import math
from numbers import Real

import numpy as np

from trialwright.errors import InputError
from trialwright.expressions.functions import expit, log_gamma, where
from trialwright.expressions.graph import Expression, Value
from trialwright.families.counts import Count, log_sum_exp
from trialwright.families.family import Family

_PLAIN_COUNTS = 11  # a rate is below 1e18, so these powers of it and their derivatives are finite
_REACH = 10  # counts on either side of the mean that hold a narrow distribution, to 1e-9


class GeneralizedPoisson(Count):
    """A count whose variance may be above or below its mean. Give either `dispersion` or `tightness`.

    P(k) is proportional to rate^(k - 1) exp(-rate) / k!, with rate = mean (1 - d) + d k, and is 0 where the rate is
    not positive. `dispersion`, the variance over the mean, is 1 / (1 - d)^2. `tightness` is any real number, and
    narrows the distribution on a bounded scale as far as it can while every score stays possible:
    d = -expit(tightness) mean / (high - mean), for 0 < mean < high. The mean and the dispersion are those before
    truncation. The probabilities are normalised, to 1e-9. So where the variance is below about 0.5, the true mean and
    variance differ visibly from the arguments; predictions use the true ones.
    """

    mean: Value
    dispersion: Value = None
    tightness: Value = None
    low: int | None = None
    high: int | None = None
    noise_arguments = ("dispersion",)

    def __post_init__(self) -> None:
        super().__post_init__()
        if (self.dispersion is None) == (self.tightness is None):
            raise InputError("GeneralizedPoisson takes either dispersion= (variance over mean) or tightness=.")
        if self.tightness is not None and self.high is None:
            raise InputError("tightness= needs the top of the scale, high=. For an open count, give dispersion=.")
        if isinstance(self.dispersion, Real) and not float(self.dispersion) > 0:
            raise InputError(f"dispersion= is the variance over the mean, so above 0, not {self.dispersion}.")

    def log_probability(self, score: Value) -> Value:
        low = int(self.low or 0)
        if self.high is None:
            result = super().log_probability(score)
        else:
            result = self._log_weight(score, log_gamma(score + 1)) - self._log_sum(range(low, int(self.high) + 1))
        if self.tightness is not None:
            return result
        return where((self.mean == 0) & (score == low), 0, where(self.mean == 0, -np.inf, result))

    def log_untruncated(self, score: Value) -> Value:
        return self._log_weight(score, log_gamma(score + 1)) - self._log_total()

    def _rate(self, count: Value) -> Value:
        if self.tightness is None:
            return count + (self.mean - count) / np.sqrt(self.dispersion)
        # As two positive terms, since mean (1 - d) + d k cancels at the top of the scale when it is very tight.
        return self.mean * expit(-self.tightness) + self._slope() * (self.high - count)

    def _slope(self) -> Value:
        """-d, from the tightness."""
        return expit(self.tightness) * self.mean / where(self.mean < self.high, self.high - self.mean, np.nan)

    def _log_sum(self, counts: range) -> Value:
        """Of their weights. Where the powers are sure to stay in range, the first counts need no log and exp each."""
        first = counts[:-1][:_PLAIN_COUNTS] if self.tightness is not None and counts[0] <= 1 else range(0)
        weights = [self._log_weight(k, math.lgamma(k + 1)) for k in counts[len(first) :]]
        if first:
            total, ratio = 0, np.exp(-self._slope())  # of exp(-rate), from one count to the one below
            for k in first:
                total = total * ratio + self._rate(k) ** (k - 1) / math.factorial(k)
            weights.append(np.log(total) - self._rate(first[-1]))
        return log_sum_exp(weights)

    def _log_weight(self, count: Value, log_factorial: Value) -> Value:
        rate = self._rate(count)
        if self.tightness is not None:
            return (count - 1) * np.log(rate) - rate - log_factorial
        return where(rate <= 0, -np.inf, (count - 1) * np.log(where(rate <= 0, 1, rate)) - rate - log_factorial)

    def _log_total(self) -> Value:
        """The log of the sum of the weights over all counts.

        Without under-dispersion the sum is 1 / rate(0). With it the counts end at T = rate(0) / -d, and the sum is
        that times 1 + the sum of exp(T (W(-d exp(-d)) + d)) over the complex branches of Lambert's W. Those terms
        are below 1e-10 if the variance is above 2, or if d > -1 and T > 20. Otherwise few counts matter.
        """
        narrow = self._is_narrow()
        if not isinstance(narrow, Expression) and not np.any(narrow):
            return -np.log(self._rate(0))
        first = np.maximum(np.floor(self.mean + 0.5) - _REACH, 0)
        weights, log_factorial = [], log_gamma(first + 1)
        for step in range(2 * _REACH + 1):
            weights.append(self._log_weight(first + step, log_factorial))
            log_factorial = log_factorial + np.log(first + step + 1)
        return where(narrow, log_sum_exp(weights), -np.log(self._rate(0)))

    def _is_narrow(self) -> Value:
        return (self.mean * self.dispersion < 2) & ((self.dispersion < 0.25) | (self._rate(2 * _REACH) < 0))

    def has_closed_forms(self) -> bool:
        return super().has_closed_forms() and not np.any(self._is_narrow())

    def untruncated_cumulative(self, count: np.ndarray) -> np.ndarray:
        return Family.cumulative(self, count)

    def untruncated_variance(self) -> Value:
        return self.mean * self.dispersion
