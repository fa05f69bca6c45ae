"""Special functions as CasADi formulas, each with its derivatives to third order.

Differentiating an approximation is slow and inexact, so each function returns its own derivatives, keyed by the
arguments that they are taken in: `()` is the value, and `(0, 0, 1)` is d3/dx0 dx0 dx1.
"""

import math
from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import casadi as ca
import numpy as np
from casadi import SX

from trialwright.expressions.precision import DOUBLE, SINGLE, Precision

Derivatives = dict[tuple[int, ...], SX]

# The Mills ratio (1 - Phi(x)) / phi(x) on [0, infinity), to a relative 4e-16 or 4e-8; from tools/fit_rational.py.
_MILLS_NUMERATOR = {
    DOUBLE: (
        1.2533141373154997, 2.01126016004239, 1.5907263785385262, 0.7990294119934784, 0.2785414866462702,
        0.06966557049226878, 0.01251152791094178, 0.0015630819547712074, 0.0001244366644919134, 4.899117339352184e-06,
    ),
    SINGLE: (1.2533141903494853, 1.1895464149370278, 0.5297016647341577, 0.12643090434677803, 0.014188941011754492),
}  # fmt: skip
_MILLS_DENOMINATOR = {
    DOUBLE: (
        1.0, 2.4026379902585164, 2.6862437755255817, 1.845488191615168, 0.865617851902366, 0.29080413994834114,
        0.07121885423819811, 0.012635964575118331, 0.0015679810721125561, 0.00012443666449190853, 4.899117339352186e-06,
    ),
    SINGLE: (
        1.0, 1.7470079100061564, 1.3165254681056813, 0.5438704611827865, 0.12643118357404232, 0.014188940410975518,
    ),
}  # fmt: skip
_BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510)  # B2, B4, ...
_FAR = {DOUBLE: 1e30, SINGLE: 1e6}  # stands for an open end; the denominator above is still finite there


def polynomial(coefficients: Sequence[float], x: Any) -> Any:
    total = coefficients[-1]
    for coefficient in coefficients[-2::-1]:
        total = total * x + coefficient
    return total


def softplus(x: SX) -> Derivatives:
    value = ca.if_else(x > 0, x, 0) + ca.log1p(ca.exp(-ca.fabs(x)))
    return {(): value} | {(0, *key): slope for key, slope in expit(x).items() if len(key) < 3}


def expit(x: SX) -> Derivatives:
    small = ca.exp(-ca.fabs(x))
    larger = 1 / (1 + small)
    p = ca.if_else(x > 0, larger, small * larger)
    slope = small * larger * larger
    return {(): p, (0,): slope, (0, 0): slope * (1 - 2 * p), (0, 0, 0): slope * (1 - 6 * slope)}


def log_gamma(x: SX) -> Derivatives:
    """Stirling's series at x + 8, brought down by gamma(x + 1) = x gamma(x)."""
    steps = [ca.if_else(x > 0, x, math.nan) + k for k in range(9)]
    z = steps.pop()
    inverse, inverses = 1 / z, [1 / step for step in steps]

    def series(weight: Any) -> SX:
        return polynomial([b * weight(2 * k) for k, b in enumerate(_BERNOULLI, start=1)], inverse**2)

    stirling = (z - 0.5) * ca.log(z) - z + math.log(2 * math.pi) / 2 + inverse * series(lambda n: 1 / (n * (n - 1)))
    return {
        (): stirling - ca.log(math.prod(steps)),
        (0,): ca.log(z) - inverse / 2 - inverse**2 * series(lambda n: 1 / n) - sum(inverses),
        (0, 0): inverse + inverse**2 / 2 + inverse**3 * series(lambda n: 1) + sum(r**2 for r in inverses),
        (0, 0, 0): -(inverse**2) - inverse**3 - inverse**4 * series(lambda n: n + 1) - 2 * sum(r**3 for r in inverses),
    }


class _End(NamedTuple):
    """A density f at one end of an interval."""

    density: SX  # in the unit of the interval's mass
    slope: SX  # f' / f
    bend: SX  # f'' / f


# Each link takes an interval with high >= |low|. It returns the log of a unit that keeps the numbers in range,
# the interval's probability in that unit, and its two ends.
_Interval = tuple[SX, SX, _End, _End]


def _mills(x: SX, precision: Precision = DOUBLE) -> SX:
    return polynomial(_MILLS_NUMERATOR[precision], x) / polynomial(_MILLS_DENOMINATOR[precision], x)


def _probit(low: SX, high: SX, precision: Precision) -> _Interval:
    def end(x: SX) -> _End:
        return _End(ca.exp((nearest - x) * (nearest + x) * 0.5), -x, x * x - 1)

    nearest = ca.if_else(low > 0, low, 0)  # the unit is the density there
    lower, upper = end(low), end(high)
    beyond_low, beyond_high = lower.density * _mills(ca.fabs(low), precision), upper.density * _mills(high, precision)
    mass = ca.if_else(low > 0, beyond_low, math.sqrt(2 * math.pi) - beyond_low) - beyond_high
    return -0.5 * nearest**2 - math.log(2 * math.pi) / 2, mass, lower, upper


def _logit(low: SX, high: SX, precision: Precision) -> _Interval:
    def end(tail: SX, below: SX) -> _End:
        return _End(tail * below, 1 - 2 * below, 1 - 6 * below * (1 - below))

    nearest = ca.if_else(low > 0, low, 0)  # the unit is exp(-nearest)
    small, ratio = ca.exp(-ca.fabs(low)), ca.exp(nearest - high)
    beyond_low = 1 / (1 + small)
    below_high = 1 / (1 + ratio * ca.if_else(low > 0, small, 1))
    lower = end(beyond_low, beyond_low * ca.if_else(low > 0, 1, small))
    return -nearest, beyond_low - ratio * below_high, lower, end(ratio * below_high, below_high)


def _student_tail(x: SX) -> SX:
    """Student's t on 4 degrees of freedom, whose upper tail is r^2 (3 - r) / 4 with r = 1 - x / sqrt(4 + x^2)."""
    root = ca.sqrt(4 + x * x)
    r = ca.if_else(x > 0, 4 / (root * (root + ca.fabs(x))), 1 - x / root)
    return r * r * (3 - r) / 4


def _student(low: SX, high: SX, precision: Precision) -> _Interval:
    def end(x: SX) -> _End:
        inverse = 1 / (4 + x * x)
        return _End(12 * inverse**2 / ca.sqrt(4 + x * x), -5 * x * inverse, (30 * x * x - 20) * inverse**2)

    return SX(0), _student_tail(low) - _student_tail(high), end(low), end(high)


_LINKS = {"probit": _probit, "logit": _logit, "t": _student}
_UPPER_TAILS = {
    "probit": lambda x: ca.exp(-0.5 * x * x) * _mills(x) * (2 * math.pi) ** -0.5,
    "logit": lambda x: expit(-x)[()],
    "t": _student_tail,
}


def cumulative(link: str, x: SX) -> SX:
    """F(x), which is not to be differentiated."""
    tail = _UPPER_TAILS[link](ca.fmin(ca.fabs(x), _FAR[DOUBLE]))
    return ca.if_else(x > 0, 1 - tail, tail)


def log_interval(link: str, precision: Precision, lower: SX, upper: SX, has_lower: SX, has_upper: SX) -> Derivatives:
    """log(F(upper) - F(lower)). The links are symmetric, so the interval is reflected to where the tail is small."""
    a, b = ca.if_else(has_lower, lower, -_FAR[precision]), ca.if_else(has_upper, upper, _FAR[precision])
    flip = a + b < 0
    log_unit, mass, low, high = _LINKS[link](ca.if_else(flip, -b, a), ca.if_else(flip, -a, b), precision)

    derivatives: Derivatives = {(): log_unit + ca.log(mass)}
    for index, sign, plain, reflected in ((0, -1, low, high), (1, 1, high, low)):
        first = sign * ca.if_else(flip, reflected.density, plain.density) / mass
        slope = ca.if_else(flip, -reflected.slope, plain.slope)
        bend = ca.if_else(flip, reflected.bend, plain.bend)
        derivatives[(index,)] = first
        derivatives[index, index] = first * (slope - first)
        derivatives[index, index, index] = first * (bend + first * (2 * first - 3 * slope))
    in_a, in_b = derivatives[(0,)], derivatives[(1,)]
    derivatives[0, 1] = -in_a * in_b
    derivatives[0, 0, 1] = in_b * (in_a * in_a - derivatives[0, 0])
    derivatives[0, 1, 1] = in_a * (in_b * in_b - derivatives[1, 1])
    return derivatives


def log_interval_of_numbers(link: str, *arguments: Any) -> Any:
    """`log_interval` on arrays, through CasADi's own evaluator."""
    arrays = np.broadcast_arrays(*arguments)
    if not arrays[0].size:
        return np.empty(arrays[0].shape)
    columns = np.stack([array.ravel() for array in arrays], axis=1).astype(float)
    result = np.empty(len(columns))
    buffer, run = _interval_function(link).map(len(columns)).buffer()
    buffer.set_arg(0, columns.data)
    buffer.set_res(0, result.data)
    run()
    return result.reshape(arrays[0].shape)[()]


@cache
def _interval_function(link: str) -> ca.Function:
    arguments = SX.sym("arguments", 4)
    return ca.Function("log_interval", [arguments], [log_interval(link, DOUBLE, *ca.vertsplit(arguments))[()]])
