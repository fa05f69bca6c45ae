"""Expected values are the curves' closed forms, worked out by hand."""

import casadi as ca
import numpy as np
import pytest

from trialwright import curves
from trialwright.expressions.graph import leaf
from trialwright.expressions.lowering import lower
from trialwright.expressions.rewriting import prepared

# Each takes the time or dose and a positive parameter. The value is that at 4, with the parameter at 2.
CURVES = {
    "step": (lambda x, p: curves.step(x, p), 2),
    "linear": (lambda x, p: curves.linear(x, p), 8),
    "drift": (lambda x, p: curves.drift(x, p, 16), 0.5),
    "bilinear": (lambda x, p: curves.bilinear(x, 3, -1, p), 4),
    "power": (lambda x, p: curves.power(x, 3, p / 4), 6),
    "exponential": (lambda x, p: curves.exponential(x, 4, p), 3),
    "weibull": (lambda x, p: curves.weibull(x, 16, p, p), 15),
    "inverse bateman": (lambda x, p: curves.inverse_bateman(x, 4, p, 4), 4 * 2 * (1 / 2 - 1 / 4)),
    "flipped bateman": (lambda x, p: curves.inverse_bateman(x, 4, 4, p), 4 * -1 * (1 / 4 - 1 / 2)),
    "equal half-lives": (lambda x, p: curves.inverse_bateman(x, 4, p, 2), 2 * np.log(2)),
    "offset": (lambda x, p: curves.offset_effect(x, p), 2),
    "linear effect": (lambda x, p: curves.linear_effect(x, p, 8), 1),
    "onset": (lambda x, p: curves.onset_effect(x, 4, p), 3),
    "linear response": (lambda x, p: curves.linear_response(x, p), 8),
    "emax": (lambda x, p: curves.emax(x, 3, p), 2),
    "sigmoid": (lambda x, p: curves.sigmoid(x, 5, p, p), 4),
    "a user's own power": (lambda x, p: (x / p) ** (p / 4), np.sqrt(2)),
    "a user's own root": (lambda x, p: np.sqrt(x * p * p), 4),
}


def with_derivatives(curve):
    """A function of (x, p) that gives the value and three derivatives in p."""
    symbols = {leaf("state", "x"): ca.SX.sym("x"), leaf("effect", "p"): ca.SX.sym("p")}
    lowered = lower(prepared([curve(*symbols)]), symbols)
    found = [lowered.formulas]
    for _ in range(3):
        found.append(ca.gradient(found[-1], symbols[leaf("effect", "p")]))
    function = ca.Function("curve", list(symbols.values()), lowered.resolve([ca.vertcat(*found)]))
    return lambda x, p: function(x, p).full().ravel()


@pytest.mark.parametrize(("curve", "expected"), CURVES.values(), ids=CURVES)
def test_values_and_slopes(curve, expected):
    np.testing.assert_allclose(curve(np.array([0.0, 4.0]), 2.0), [0, expected])
    function = with_derivatives(curve)
    np.testing.assert_array_equal(function(0, 2), 0)
    differences = (function(4, 2 + 1e-5) - function(4, 2 - 1e-5)) / 2e-5
    np.testing.assert_allclose(function(4, 2), [expected, *differences[:3]], rtol=1e-6, atol=1e-8)


@pytest.mark.parametrize("name", list(CURVES)[:13])
def test_time_courses_are_zero_before_treatment(name):
    np.testing.assert_array_equal(with_derivatives(CURVES[name][0])(-14, 2), 0)


@pytest.mark.parametrize("shape", [-1.0, 1e-3, 0.07, 0.08, 2.0])
def test_box_cox(shape):
    assert curves.box_cox(0.7, shape) == pytest.approx((np.exp(0.7) ** shape - 1) / shape, rel=1e-11)


def test_box_cox_is_smooth_through_zero():
    """Its series is eta + shape eta^2 / 2 + shape^2 eta^3 / 6 + ..."""
    np.testing.assert_allclose(with_derivatives(curves.box_cox)(0.7, 0), [0.7**k / k for k in (1, 2, 3, 4)])
