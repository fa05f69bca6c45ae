"""exp and log on whole vectors. LLVM would call the C library's once for each lane."""

import math
from collections.abc import Sequence

from trialwright.kernels.builder import Operand, Register

_LOG2_HIGH, _LOG2_LOW = 0.6931471803691238, 1.9082149292705877e-10  # n x the first part is exact
_SMALLEST_EXPONENT = -707.0

# Chebyshev fits (mpmath.chebyfit) of (exp(r) - 1 - r) / r^2 for |r| <= log(2) / 2,
# and of (2 atanh(s) / s - 2) / s^2, as a polynomial in s^2, for |s| <= 0.1716.
_EXP = (
    0.5000000000000001, 0.16666666666666669, 0.041666666666623824, 0.008333333333330039, 0.0013888888917367081,
    0.00019841269863171557, 2.4801521057868204e-05, 2.7557268276905696e-06, 2.7620201591031547e-07,
    2.5100472505694996e-08,
)  # fmt: skip
_LOG = (
    0.666666666666667, 0.3999999999989889, 0.28571428626253836, 0.22222211089379496, 0.1818289243253687,
    0.15331611722055008, 0.14617807153417325,
)  # fmt: skip


def _polynomial(coefficients: Sequence[Operand], x: Register) -> Operand:
    """Estrin's scheme, whose chain of dependent steps is short."""
    if len(coefficients) == 1:
        return coefficients[0]
    pairs = [x * high + low for low, high in zip(coefficients[::2], coefficients[1::2], strict=False)]
    return _polynomial([*pairs, *coefficients[2 * len(pairs) :]], x * x)


def _reduced(x: Register) -> tuple[Register, Register]:
    """(2^(n - 1), exp(r) - 1), where x = n log 2 + r. Half of 2^n stays finite where exp(x) barely does."""
    b = x.builder
    x = b.select(b.compare("ogt", x, 710.0), 710.0, x)
    x = b.select(b.compare("olt", x, _SMALLEST_EXPONENT), _SMALLEST_EXPONENT, x)
    rounder = 1.5 * 2**52 + 1022  # adding it leaves the biased exponent of 2^(n - 1) in the lowest bits
    shifted = x * (1 / math.log(2)) + rounder
    n = shifted - rounder
    r = n * -_LOG2_LOW + (n * -_LOG2_HIGH + x)
    half_scale = b.convert("bitcast", b.binary("shl", b.convert("bitcast", shifted, b.bits), 52), b.real)
    return half_scale, r * r * _polynomial(_EXP, r) + r


def exp(x: Register) -> Register:
    """Results below 1e-307 are 0: subnormal numbers would slow everything after them."""
    half_scale, excess = _reduced(x)
    return x.builder.select(x.builder.compare("olt", x, _SMALLEST_EXPONENT), 0.0, half_scale * (excess * 2 + 2))


def expm1(x: Register) -> Register:
    half_scale, excess = _reduced(x)
    return (half_scale * excess + (half_scale - 0.5)) * 2


def log(x: Register) -> Register:
    """With x = 2^k (1 + f) and 1 + f within a factor sqrt(2) of 1, log(1 + f) = 2 atanh(f / (2 + f))."""
    b = x.builder
    subnormal = b.compare("olt", x, 2.0**-1022)
    bits = b.convert("bitcast", b.select(subnormal, x * 2.0**54, x), b.bits)
    one, root_half = 0x3FF0000000000000, 0x3FE6A09E667F3BCD
    moved = bits + (one - root_half)
    f = b.convert("bitcast", b.binary("and", moved, 2**52 - 1) + root_half, b.real) - 1
    exponent = b.convert("bitcast", b.binary("or", b.binary("lshr", moved, 52), 0x4330000000000000), b.real)
    k = exponent - b.select(subnormal, 2.0**52 + 1023 + 54, 2.0**52 + 1023)
    s = f / (f + 2)
    square = s * s
    value = k * _LOG2_HIGH + (f - (s * (f - square * _polynomial(_LOG, square)) - k * _LOG2_LOW))
    otherwise = b.select(b.compare("oeq", x, 0.0), -math.inf, math.nan)
    return b.select(b.compare("ogt", x, 0.0), b.select(b.compare("oeq", x, math.inf), x, value), otherwise)


def log1p(x: Register) -> Register:
    rounded = x + 1
    lost = (x - (rounded - 1)) / rounded
    return log(rounded) + x.builder.select(x.builder.compare("ord", lost, 0.0), lost, 0.0)
