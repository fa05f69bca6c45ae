"""The kernel that gives Laplace's approximation and its exact gradient, at the modes.

A unit's value is V = f + log det(K) / 2, with f minus the joint log density and K the curvature in u. With
A = inv(K) held constant and s = tr(A K) / 2, V has the same first derivatives as f + s. The mode moves by
d mode = -inv(f's Hessian) x d(f's gradient), so dV = d(f + s) + (the u-gradient of f + s)' d mode.
"""

from functools import lru_cache

from trialwright.estimation.likelihood.derivatives import Sums, derivatives_of
from trialwright.estimation.likelihood.formula import Formula
from trialwright.estimation.likelihood.mode_kernel import factor_of, mode_sheet
from trialwright.kernels.arrays import Array, Index, dot, each_cell, span, times, triangle
from trialwright.kernels.builder import INTEGER, Builder, Register
from trialwright.kernels.machine import Kernel
from trialwright.kernels.rows import Rows
from trialwright.kernels.sheets import Sheet


def laplace_sheet(formula: Formula, wanted: int = 0) -> Sheet:
    """`slopes` has, for each entry of the shared vector that is wanted, the value's derivative and then the mode's.

    The kernel's argument `places` says where in it each entry goes. Those that are not wanted share one last place.
    """
    return Sheet("results", value=1, mode=formula.effects, slopes=(wanted + 1) * (1 + formula.effects))


@lru_cache(maxsize=128)
def laplace_kernel(formula: Formula, width: int) -> Kernel:
    size, shared, b = formula.effects, len(formula.shared), Builder(width)
    with b.loop(b.begin, b.end) as block:
        found, results = (sheet(formula).parts(b, block * width) for sheet in (mode_sheet, laplace_sheet))
        factor, mode, sums = factor_of(b, formula), found["mode"], Sums.of(formula, found["sums"])
        rows, weights = Rows.of(b, block * width, width, whole_block=True), _symmetric(found["weights"], size)
        slopes = derivatives_of(formula).slopes(b, rows, factor.times(mode), factor, weights, sums)

        total_slope = factor.times(slopes.in_effects, transposed=True)
        joint_slope, remainder = factor.times(sums.gradient, transposed=True), Array.new(b, 1)
        for k in mode.entries():
            total_slope[k] += mode[k]
            results["mode"][k] = mode[k] + found["step"][k]
            remainder[0] += (total_slope[k] - (joint_slope[k] + mode[k]) * 0.5) * found["step"][k]
        # The value at the true mode, to first order in the step that was not taken. If that is no small correction,
        # the derivatives are rounding error, which must count against the point: it could make any likelihood.
        correction = b.select(b.compare("ogt", remainder[0], -1.0), remainder[0], 0 - remainder[0])
        results["value"][0] = found["joint"][0] + found["log_determinant"][0] * 0.5 + correction

        inverse = _symmetric(found["inverse"], size)
        response = factor.times_symmetric(inverse)  # (eta, u): how far the mode gives way to the rows' gradient

        with b.loop(0, shared) as entry:
            change = slopes.of_gradient.part(entry * slopes.stride, size)
            _store(results, total_slope, entry, slopes.in_shared[entry], times(response, change, transposed=True))

        # A cell (i, j) of the factor moves eta_i by u_j, and stands in both f's gradient and K.
        pulled, curved = (factor.times_symmetric(matrix, transposed=True) for matrix in (sums.hessian, sums.curvature))
        for cell, i, j in factor:
            retreat, trace = times(inverse, pulled.column(i)), Array.new(b, 1)
            for k in span(b, 0, size):
                retreat[k] = retreat[k] * mode[j] + inverse[k, j] * sums.gradient[i]
                trace[0] += curved[k, i] * weights[k, j]
            _store(results, total_slope, shared + cell, slopes.in_effects[i] * mode[j] + trace[0], retreat)
    return Kernel(b)


def _store(results: dict[str, Array], total_slope: Array, entry: Index, direct: Register, retreat: Array) -> None:
    """One entry of the shared vector, from the derivative of f + s in it, and minus that of the mode."""
    b = direct.builder
    own = results["slopes"].part(b.load(b.argument("places") + entry, INTEGER) * (1 + retreat.size), 1 + retreat.size)
    own[0] = direct - dot(total_slope, retreat)
    for k in retreat.entries():
        own[1 + k] = 0 - retreat[k]


def _symmetric(whole: Array, size: int) -> Array:
    matrix = Array.new(whole.builder, size, size, symmetric=True)
    for cell, row, column in each_cell(whole.builder, triangle(size)):
        matrix[cell] = whole[row * size + column]
    return matrix
