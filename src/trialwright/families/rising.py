"""The ratio of gamma functions that makes a Poisson or a binomial overdispersed."""

import numpy as np

from trialwright.expressions.functions import log_gamma, where
from trialwright.expressions.graph import Value


def log_rising_excess(x: Value, count: Value) -> Value:
    """The log of x (x + 1) ... (x + count - 1) / x^count, which tends to 0 as x grows.

    Data with no overdispersion send x toward infinity. There the two log gammas are huge and their difference is
    rounding error, which a search would climb; so their Stirling series are subtracted term by term.
    """
    top = x + count
    series = (top - 0.5) * np.log1p(count / x) - count + (1 / top - 1 / x) / 12 - (top**-3.0 - x**-3.0) / 360
    return where(x > 200, series, log_gamma(top) - log_gamma(x) - count * np.log(x))
