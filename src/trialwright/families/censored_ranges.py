"""The probability that a continuous score lies in a range, as a formula that has derivatives."""

import math

import numpy as np

from trialwright.expressions.functions import expit, log_interval, where
from trialwright.expressions.graph import Value
from trialwright.families.beta import Beta
from trialwright.families.family import Family
from trialwright.families.gaussian import Gaussian

OPEN = 1e300  # stands for no end, where a formula's inputs must be finite
_FAR = 1e8  # standard deviations, which stands for any more

# The trapezoid rule in the log of the distance from a limit, which suits a tail of any width. Its points are even for
# distances from e^-10 to e^5 of a rough size, and then spread out as in the double exponential rules (Takahasi and
# Mori 1974), as far as floating point can follow.
_STEP = 0.36
_EVEN = np.arange(-13.6, 9.0, _STEP)
_BEYOND = np.exp((_EVEN - 5) / 1.25), np.exp((-10 - _EVEN) / 1.25)
_LOG_DISTANCES = (_EVEN + _BEYOND[0] - _BEYOND[1]).tolist()
_WEIGHTS = (_STEP * (1 + (_BEYOND[0] + _BEYOND[1]) / 1.25)).tolist()


def log_between(family: Family, lower: Value, upper: Value) -> Value:
    """log P(lower < Y < upper). One end may be OPEN. Unless Y is `Gaussian`, one must be out of `reach`."""
    if isinstance(family, Gaussian):
        return _normal(family, lower, upper)
    return _any(family, lower, upper)


def reach(family: Family) -> tuple[float, float]:
    """The ends of the density. That of a `Beta` goes half a point beyond its scores."""
    (low, high), margin = family.support(), 0.5 * isinstance(family, Beta)
    return low - margin, high + margin


def _normal(family: Gaussian, lower: Value, upper: Value) -> Value:
    mean, sd = family.normal_moments()

    def standardised(end: Value) -> tuple[Value, Value]:
        value = family.transformed(end)
        is_finite = abs(value) < OPEN
        gap = where(is_finite, value, 0) - mean
        # Before the first dose the mean is 0, and with a proportional error so is the standard deviation.
        return where(abs(gap) < _FAR * abs(sd), gap / abs(sd), where(gap > 0, _FAR, -_FAR)), is_finite

    (low, has_low), (high, has_high) = standardised(lower), standardised(upper)
    return log_interval("probit", low, high, has_low, has_high)


def _any(family: Family, lower: Value, upper: Value) -> Value:
    """From the density alone. Each tail is integrated where it is the smaller, and else is 1 less the other."""
    low, high = reach(family)
    has_high = upper < min(high, OPEN)
    limit = where(has_high, upper, lower)
    under, over = (_log_tail(family, limit, *ends) for ends in ((low, high), (high, low)))
    smaller = where(under < over, under, over)
    return where((under < over) == has_high, smaller, np.log1p(-np.exp(smaller)))


def _log_tail(family: Family, limit: Value, end: float, other_end: float) -> Value:
    """The log of the probability between the limit and one end of the support."""
    at_limit, total = family.log_probability(limit), 0.0
    if math.isfinite(end):
        size = abs(limit - end)
        points = [(end + (limit - end) * expit(-v), expit(v) * expit(-v)) for v in _LOG_DISTANCES]
    else:
        # With no end to go by: a tail is about as wide as the limit is large or, on a log scale, as 1. This is between.
        size = abs(limit - other_end) if math.isfinite(other_end) else where(limit == 0, 1, np.sqrt(abs(limit)))
        points = [(limit + size * math.copysign(math.exp(v), end), math.exp(v)) for v in _LOG_DISTANCES]
    for (point, slope), weight in zip(points, _WEIGHTS, strict=True):
        fall = family.log_probability(point) - at_limit
        total = total + weight * slope * where(fall > -700, np.exp(np.minimum(fall, 300)), 0)
    return at_limit + np.log(size * total)
