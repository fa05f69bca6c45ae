"""Intervals as papers print them, and the spreads that they imply."""

from collections.abc import Callable
from typing import Any

import numpy as np

from trialwright.decision.checks import numbers
from trialwright.errors import InputError

Span = tuple[float, float]


def checked_span(span: Any, name: str, center: Any = None, bounds: Span = (-np.inf, np.inf)) -> Span:
    ends = numbers(span, f"Each end of the {name}", *bounds)
    if np.shape(ends) != (2,) or ends[0] >= ends[1]:
        raise InputError(f"The {name} must be (low, high), with low below high, not {span}.")
    if center is not None:
        numbers(center, f"The centre of the {name}", ends[0], ends[1], strict=True)
    return ends[0], ends[1]


def tails(coverage: float) -> Span:
    outside = (1 - numbers(coverage, "The coverage", 0, 1, strict=True)) / 2
    return outside, 1 - outside


def sd_for_interval(quantile: Callable[[Any, Any], Any], interval: Span, coverage: float, widest: float) -> float:
    """The least SD at which the central interval is as wide as the one given."""
    lower, upper = tails(coverage)
    width = interval[1] - interval[0]
    candidates = np.geomspace(min(width, widest) / 30, min(10 * width, 0.999 * widest), 300)
    widths = quantile(upper, candidates) - quantile(lower, candidates)
    wider = np.flatnonzero(widths >= width)
    if not wider.size:
        raise InputError(f"No such distribution has that mean and an interval as wide as {width:g}. Try LogNormal.")
    around = slice(max(wider[0] - 1, 0), wider[0] + 1)
    return float(np.interp(width, widths[around], candidates[around]))
