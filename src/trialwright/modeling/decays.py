"""Differences of exponentials, which stay accurate, as do their derivatives, where the rates meet."""

import numpy as np

from trialwright.expressions.functions import where
from trialwright.expressions.graph import Value

_NEAR = 0.05
_TERMS = 10


def relative_expm1(x: Value) -> Value:
    """(exp(x) - 1) / x, by its series near 0, where the quotient's derivatives cancel."""
    series = 1.0
    for k in range(_TERMS, 1, -1):
        series = 1 + x / k * series
    near = abs(x) < _NEAR
    return where(near, series, np.expm1(x) / where(near, 1, x))


def mean_decay(a: Value, b: Value) -> Value:
    """(exp(-a) - exp(-b)) / (b - a): the mean of exp(-x) from a to b."""
    least, most = _in_order(a, b)
    return np.exp(-least) * relative_expm1(least - most)


def _in_order(a: Value, b: Value) -> tuple[Value, Value]:
    """One comparison decides both, so that at a tie each keeps its own derivative."""
    return where(a > b, b, a), where(a > b, a, b)
