"""Time courses, drug effects and dose-response shapes, as plain functions of a model's values or of arrays.

Treatment starts at time 0, so every function of time is 0 up to and at time 0.
"""

import numpy as np

from trialwright.expressions.functions import expit, where
from trialwright.expressions.graph import Value
from trialwright.modeling.calls import shown_by_name
from trialwright.modeling.decays import mean_decay, relative_expm1
from trialwright.modeling.hazards.baselines import (
    gompertz_hazard,
    log_logistic_hazard,
    log_normal_hazard,
    piecewise_hazard,
    weibull_hazard,
)
from trialwright.modeling.pharmacokinetics import bolus, effect_compartment, first_order_absorption, turnover

__all__ = [
    "bilinear",
    "bolus",
    "box_cox",
    "drift",
    "effect_compartment",
    "emax",
    "exponential",
    "first_order_absorption",
    "gompertz_hazard",
    "inverse_bateman",
    "linear",
    "linear_effect",
    "linear_response",
    "log_logistic_hazard",
    "log_normal_hazard",
    "offset_effect",
    "onset_effect",
    "piecewise_hazard",
    "power",
    "sigmoid",
    "step",
    "turnover",
    "weibull",
    "weibull_hazard",
]


@shown_by_name
def step(time: Value, size: Value = 1.0) -> Value:
    """`size` at every time after 0."""
    return size * (time > 0)


@shown_by_name
def linear(time: Value, slope: Value) -> Value:
    """slope x time."""
    return slope * np.maximum(time, 0)


@shown_by_name
def drift(time: Value, change: Value, duration: float = 1.0) -> Value:
    """A steady relapse or remission of `change` in each `duration`; usually `change` is a random effect."""
    return linear(time / duration, change)


@shown_by_name
def bilinear(time: Value, first_slope: Value, second_slope: Value, knot: Value) -> Value:
    """A line whose slope changes at the time `knot`."""
    return linear(np.minimum(time, knot), first_slope) + linear(time - knot, second_slope)


@shown_by_name
def power(time: Value, size: Value, exponent: Value) -> Value:
    """size x time^exponent."""
    return where(time > 0, size * np.exp(exponent * _log_of_positive(time)), 0)


@shown_by_name
def exponential(time: Value, maximum: Value, half_life: Value) -> Value:
    """maximum x (1 - 2^(-time / half_life))."""
    return -maximum * np.expm1(-np.log(2) * np.maximum(time, 0) / half_life)


@shown_by_name
def weibull(time: Value, maximum: Value, half_life: Value, shape: Value) -> Value:
    """maximum x (1 - 2^(-(time / half_life)^shape)): half-way at `half_life`, whatever the shape."""
    scaled = np.exp(shape * (_log_of_positive(time) - np.log(half_life)))
    return where(time > 0, exponential(scaled, maximum, 1.0), 0)


@shown_by_name
def inverse_bateman(time: Value, size: Value, onset_half_life: Value, recovery_half_life: Value) -> Value:
    """A response that sets in and wears off: size x a / (a - b) x (exp(-b time) - exp(-a time)).

    a and b are log(2) over the two half-lives, which may be equal. An improvement has a negative `size` on a scale
    of symptoms. It would reach `size` if there were no recovery.
    """
    onset, recovery = (
        np.log(2) * np.maximum(time, 0) / half_life for half_life in (onset_half_life, recovery_half_life)
    )
    return size * onset * mean_decay(onset, recovery)


@shown_by_name
def offset_effect(time: Value, effect: Value) -> Value:
    """A drug effect that is whole at once. `effect` holds the arm or dose, as in `drug * TRT`."""
    return step(time, effect)


@shown_by_name
def linear_effect(time: Value, effect: Value, duration: float = 1.0) -> Value:
    """A drug effect that grows steadily, to reach `effect` at the time `duration`."""
    return drift(time, effect, duration)


@shown_by_name
def onset_effect(time: Value, effect: Value, half_life: Value) -> Value:
    """A drug effect that approaches `effect`, and is half-way there at `half_life`."""
    return exponential(time, effect, half_life)


@shown_by_name
def linear_response(dose: Value, slope: Value) -> Value:
    """slope x dose. Here and below, `dose` may be any measure of exposure."""
    return slope * dose


@shown_by_name
def emax(dose: Value, maximum: Value, ed50: Value) -> Value:
    """maximum x dose / (ed50 + dose)."""
    return maximum * dose / (ed50 + dose)


@shown_by_name
def sigmoid(dose: Value, maximum: Value, ed50: Value, hill: Value) -> Value:
    """maximum x dose^hill / (ed50^hill + dose^hill)."""
    return where(dose > 0, maximum * expit(hill * (_log_of_positive(dose) - np.log(ed50))), 0)


@shown_by_name
def box_cox(effect: Value, shape: Value) -> Value:
    """A skewed random effect, (exp(effect)^shape - 1) / shape. At shape 0 it is the effect itself."""
    return effect * relative_expm1(shape * effect)


def _log_of_positive(x: Value) -> Value:
    return np.log(where(x > 0, x, 1))
