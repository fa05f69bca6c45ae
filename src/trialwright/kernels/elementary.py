"""exp and log on whole vectors. LLVM would call the C library's once for each lane."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from trialwright.expressions.precision import DOUBLE, SINGLE
from trialwright.kernels.builder import Operand, Register


@dataclass(frozen=True)
class _Constants:
    """The polynomials are Chebyshev fits, by mpmath.chebyfit."""

    log2_high: float  # n times this is exact
    log2_low: float  # the rest of log 2
    least: float  # an x whose exp is taken as 0
    most: float  # one whose exp is infinite
    root_half: int  # the bits of sqrt(1 / 2)
    exp: tuple[float, ...]  # (exp(r) - 1 - r) / r^2, for |r| <= log(2) / 2
    log: tuple[float, ...]  # (2 atanh(s) / s - 2) / s^2, in s^2, for |s| <= 0.1716


_CONSTANTS = {
    DOUBLE: _Constants(
        0.6931471803691238, 1.9082149292705877e-10, -708.4, 710.0, 0x3FE6A09E667F3BCD,
        exp=(
            0.5000000000000001, 0.16666666666666669, 0.041666666666623824, 0.008333333333330039, 0.0013888888917367081,
            0.00019841269863171557, 2.4801521057868204e-05, 2.7557268276905696e-06, 2.7620201591031547e-07,
            2.5100472505694996e-08,
        ),
        log=(
            0.666666666666667, 0.3999999999989889, 0.28571428626253836, 0.22222211089379496, 0.1818289243253687,
            0.15331611722055008, 0.14617807153417325,
        ),
    ),
    SINGLE: _Constants(
        0.693359375, -2.1219444005469057e-4, -87.3, 89.0, 0x3F3504F3,
        exp=(0.5, 0.1666657702559799, 0.041666554662050534, 0.008363173074513711, 0.001392617611993558),
        log=(0.6666668505722507, 0.3998877334331246, 0.2958027715380554),
    ),
}  # fmt: skip


def _polynomial(coefficients: Sequence[float], x: Register) -> Register:
    """Horner's scheme on the even and the odd powers side by side, which halves its chain of dependent steps."""
    square, halves = x * x, []
    for own in (coefficients[::2], coefficients[1::2]):
        total: Operand = own[-1]
        for coefficient in own[-2::-1]:
            total = square * total + coefficient
        halves.append(total)
    return x * halves[1] + halves[0]


def _reduced(x: Register) -> tuple[Register, Register, Register]:
    """(2^(n - 1), r, 2 (exp(r) - 1) / r), where x = n log 2 + r. Half of 2^n stays finite where exp(x) barely does.

    It is 0 where it would be subnormal, since subnormal numbers would slow everything after them.
    """
    b = x.builder
    own, fraction = _CONSTANTS[b.precision], b.precision.fraction
    x = b.select(b.compare("ogt", x, own.most), own.most, x)
    x = b.select(b.compare("olt", x, own.least), own.least, x)
    rounder = 1.5 * 2**fraction + b.precision.bias - 1  # adding it leaves 2^(n - 1)'s exponent in the lowest bits
    shifted = x * (1 / math.log(2)) + rounder
    n = shifted - rounder
    r = n * -own.log2_low + (n * -own.log2_high + x)
    half_scale = b.convert("bitcast", b.binary("shl", b.convert("bitcast", shifted, b.bits), fraction), b.real)
    return half_scale, r, _polynomial([2, *(2 * coefficient for coefficient in own.exp)], r)


def exp(x: Register) -> Register:
    half_scale, r, slope = _reduced(x)
    return half_scale * (r * slope + 2)


def expm1(x: Register) -> Register:
    half_scale, r, slope = _reduced(x)
    return (half_scale * (r * (slope * 0.5)) + (half_scale - 0.5)) * 2


def log_of_normal(x: Register, doublings: Operand = 0.0) -> Register:
    """log(x / 2^doublings), for x that is positive, finite and not subnormal.

    With x = 2^k (1 + f) and 1 + f within a factor sqrt(2) of 1, log(1 + f) = 2 atanh(f / (2 + f)).
    """
    b = x.builder
    own, fraction, bias = _CONSTANTS[b.precision], b.precision.fraction, b.precision.bias
    moved = b.convert("bitcast", x, b.bits) + ((bias << fraction) - own.root_half)
    f = b.convert("bitcast", b.binary("and", moved, 2**fraction - 1) + own.root_half, b.real) - 1
    # The exponent's bits, put under those of 2^fraction, make the sum of the two.
    exponent = b.binary("or", b.binary("lshr", moved, fraction), (bias + fraction) << fraction)
    k = b.convert("bitcast", exponent, b.real) - (doublings + (2.0**fraction + bias))
    s = f / (f + 2)
    square = s * s
    return k * own.log2_high + (f - (s * (f - square * _polynomial(own.log, square)) - k * own.log2_low))


def log(x: Register) -> Register:
    b, doublings = x.builder, x.builder.precision.fraction + 2
    subnormal = b.compare("olt", x, b.precision.least)
    value = log_of_normal(b.select(subnormal, x * 2.0**doublings, x), b.select(subnormal, doublings, 0.0))
    otherwise = b.select(b.compare("oeq", x, 0.0), -math.inf, math.nan)
    return b.select(b.compare("ogt", x, 0.0), b.select(b.compare("oeq", x, math.inf), x, value), otherwise)


def log1p(x: Register) -> Register:
    rounded = x + 1
    lost = (x - (rounded - 1)) / rounded
    return log(rounded) + x.builder.select(x.builder.compare("ord", lost, 0.0), lost, 0.0)
