"""The usual baseline hazards. Each is 0 up to and at time 0, and has a closed form for its integral."""

import math
from collections.abc import Sequence
from itertools import pairwise
from numbers import Real

import numpy as np
from scipy import special

from trialwright.errors import InputError
from trialwright.expressions.functions import expit, where
from trialwright.expressions.graph import Value
from trialwright.modeling.calls import shown_by_name


@shown_by_name
def weibull_hazard(time: Value, scale: Value, shape: Value) -> Value:
    """That of the survival exp(-(time / scale)^shape). It falls if the shape is below 1, and rises if above."""
    return where(time > 0, shape / scale * np.exp((shape - 1) * _log_ratio(time, scale)), 0)


@shown_by_name
def gompertz_hazard(time: Value, rate: Value, growth: Value) -> Value:
    """rate x exp(growth x time)."""
    return where(time > 0, rate * np.exp(growth * time), 0)


@shown_by_name
def log_logistic_hazard(time: Value, median: Value, shape: Value) -> Value:
    """That of the survival 1 / (1 + (time / median)^shape). With a shape above 1 it rises and then falls."""
    return where(time > 0, shape / _positive(time) * expit(shape * _log_ratio(time, median)), 0)


@shown_by_name
def log_normal_hazard(time: Value, median: Value, sd: Value) -> Value:
    """That of a time whose log is normal, with this standard deviation."""
    return where(time > 0, 1 / (sd * _positive(time)) * normal_hazard(_log_ratio(time, median) / sd), 0)


def piecewise_hazard(time: Value, rates: Sequence[Value], knots: Sequence[Value]) -> Value:
    """The first rate up to and at the first knot, the next up to the next, and the last rate after the last knot."""
    if len(rates) != len(knots) + 1:
        raise InputError(f"{len(knots)} knots part {len(knots) + 1} rates, not {len(rates)}. Time 0 is no knot.")
    if any(
        later <= earlier for earlier, later in pairwise([0, *(float(knot) for knot in knots if isinstance(knot, Real))])
    ):
        raise InputError("The knots of a piecewise hazard must be above 0, and increase.")
    hazard = 0.0
    for knot, rate in zip([0, *knots], rates, strict=True):
        hazard = where(time > knot, rate, hazard)
    return hazard


def normal_hazard(z: Value) -> Value:
    """The standard normal density over its upper tail."""
    return np.exp(-(z * z + math.log(2 * math.pi)) / 2 - special.log_ndtr(-z))


def _positive(time: Value) -> Value:
    return where(time > 0, time, 1)


def _log_ratio(time: Value, scale: Value) -> Value:
    return np.log(_positive(time)) - np.log(scale)
