"""What the families of counts share: truncation to a scale, and draws."""

import math
from collections.abc import Sequence
from functools import reduce
from operator import itemgetter

import numpy as np

from trialwright.errors import InputError
from trialwright.expressions.functions import lookup, where
from trialwright.expressions.graph import Value
from trialwright.families.family import Family, check_range, map_arguments

_MOST_TERMS = 101  # the sum that normalises is written out in full
_MOST_STEPS, _STEPS_AT_ONCE = 256, 8


def times_log(count: Value, logarithm: Value) -> Value:
    """count x logarithm, where 0 x log(0) is 0."""
    return where(count == 0, 0, count * logarithm)


def log_sum_exp(terms: Sequence[Value]) -> Value:
    # Any shift gives the same sum. A whole number has no derivatives to cancel, which keeps the kernels small.
    shift = np.floor(reduce(np.maximum, terms))
    return shift + np.log(reduce(np.add, [np.exp(term - shift) for term in terms]))


@np.errstate(all="ignore")
def search_quantile(family: Family, uniform: np.ndarray) -> np.ndarray:
    """The least count whose cumulative probability reaches the uniform number.

    Small counts come from adding up probabilities, on the rows that are still open. Large ones take bisection.
    """
    shape = np.broadcast_shapes(family.shape(), uniform.shape)
    family = map_arguments(family, lambda values: np.broadcast_to(values, shape).ravel())
    uniform = np.broadcast_to(uniform, shape).ravel()
    low = float(family.support()[0])
    counts, rows, total = np.full(len(uniform), low), np.arange(len(uniform)), np.zeros(len(uniform))
    for first in range(0, _MOST_STEPS, _STEPS_AT_ONCE):
        scores = low + np.arange(first, first + _STEPS_AT_ONCE, dtype=float)[:, None]
        passed = np.zeros(len(rows))
        for probabilities in np.exp(family.log_probability(scores)):
            total += probabilities
            passed += total < uniform
        counts[rows] += passed
        still = np.flatnonzero(~(total >= uniform))  # an undefined probability is left to bisection
        if not len(still):
            return counts.reshape(shape)
        family, rows, total, uniform = (
            map_arguments(family, itemgetter(still)),
            rows[still],
            total[still],
            uniform[still],
        )
    counts[rows] = _bisect(family, uniform)
    return counts.reshape(shape)


def _bisect(family: Family, uniform: np.ndarray) -> np.ndarray:
    mean, sd = family.expectation(), np.sqrt(family.variance())
    # Cantelli's inequality brackets the quantile.
    below = np.maximum(np.floor(mean - sd * np.sqrt((1 - uniform) / uniform)) - 1, -1)
    above = np.ceil(mean + sd * np.sqrt(uniform / (1 - uniform)))
    while (above - below > np.maximum(1, 1e-15 * above)).any():
        middle = np.ceil((below + above) / 2)
        reached = family.cumulative(middle) >= uniform
        below, above = np.where(reached, below, middle), np.where(reached, middle, above)
    return above


class Count(Family):
    """A subclass has the fields `mean`, `low` and `high`, and gives the distribution before truncation."""

    def log_untruncated(self, score: Value) -> Value:
        raise NotImplementedError

    def untruncated_cumulative(self, count: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def untruncated_variance(self) -> Value:
        raise NotImplementedError

    def __post_init__(self) -> None:
        check_range(self, vars(self)["low"], vars(self)["high"], optional=True)
        low, high = self.support()
        if not 0 <= low < high:
            raise InputError(f"{type(self).__name__} needs 0 <= low < high, not {low} and {high}.")
        if (low if math.isinf(high) else high - low + 1) > _MOST_TERMS:
            raise InputError(f"{type(self).__name__} can be truncated to, or by, at most {_MOST_TERMS} counts.")

    def support(self) -> tuple[float, float]:
        low, high = vars(self)["low"], vars(self)["high"]
        return low or 0, math.inf if high is None else high

    def has_closed_forms(self) -> bool:
        """If not, the distribution function, moments and draws come from summing the probabilities."""
        return self.support() == (0, math.inf)

    def log_probability(self, score: Value) -> Value:
        low, high = self.support()
        if math.isfinite(high):
            terms = [self.log_untruncated(k) for k in range(int(low), int(high) + 1)]
            return lookup(terms, score - low) - log_sum_exp(terms)
        return self.log_untruncated(score) - self._log_share_from(int(low)) if low else self.log_untruncated(score)

    def _log_share_from(self, low: int) -> Value:
        """log P(Y >= low). Where the complement would cancel, the first terms of the tail are nearly all of it."""
        below = np.exp(log_sum_exp([self.log_untruncated(k) for k in range(low)]))
        tail = log_sum_exp([self.log_untruncated(k) for k in range(low, low + 8 + low // 2)])
        return where(below < 1 - 1e-7, np.log1p(-below), tail)

    def cumulative(self, score: Value) -> np.ndarray:
        if not self.has_closed_forms():
            return super().cumulative(score)
        return np.where(score < 0, 0.0, self.untruncated_cumulative(np.maximum(np.floor(score), 0)))

    def expectation(self) -> np.ndarray:
        return super().expectation() if not self.has_closed_forms() else vars(self)["mean"] + np.zeros(self.shape())

    def variance(self) -> np.ndarray:
        return (
            super().variance() if not self.has_closed_forms() else self.untruncated_variance() + np.zeros(self.shape())
        )

    def draw(self, uniform: np.ndarray) -> np.ndarray:
        return super().draw(uniform) if not self.has_closed_forms() else search_quantile(self, uniform)
