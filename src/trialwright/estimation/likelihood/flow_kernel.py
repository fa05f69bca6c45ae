"""The kernel that finds, from each unit's draws, the flow that leaves the gradient the least variance.

With g = df/du and s_j = (u_j - centre_j) g_j, the derivative of f along a flow is df/dshared + a'g + b's, and g and
s - 1 have a mean of 0 under the posterior (Stein's identity). So a and b are found by regression, as for control
variates.
"""

import math
from functools import lru_cache

from trialwright.estimation.likelihood.formula import Formula
from trialwright.estimation.likelihood.mode_kernel import factor_of
from trialwright.estimation.likelihood.node_kernel import totals_sheet
from trialwright.kernels.arrays import Array, Index, dot, span
from trialwright.kernels.builder import INTEGER, Builder, Register
from trialwright.kernels.cholesky import Cholesky
from trialwright.kernels.machine import Kernel
from trialwright.kernels.sheets import Sheet


def flow_sheet(formula: Formula) -> Sheet:
    """The parts of a `Flow`, with a motion for every entry of the shared vector."""
    size = formula.effects
    return Sheet("flows", motion=(len(formula.shared) + len(formula.factor_cells)) * size, learned=size, drift=size**2)


@lru_cache(maxsize=128)
def flow_kernel(formula: Formula, width: int) -> Kernel:
    """From a `totals_sheet` of at least `width` units. One with under `fewest` effective draws gets NaN."""
    size, tabled, cells, b = formula.effects, len(formula.shared), len(formula.factor_cells), Builder(width)
    with b.loop(b.begin, b.end) as block:
        first = b.integer("smin", block * width, b.argument("stride", INTEGER) - width)  # the last block overlaps
        totals, flow = (sheet(formula).parts(b, first) for sheet in (totals_sheet, flow_sheet))
        weight = totals["weight"][0]
        enough = b.compare("ogt", weight * weight / totals["square"][0], b.broadcast(b.argument("fewest")))
        regression = _Regression(totals, b.select(enough, 1.0, math.nan) / weight)

        of_stretch, variance, covariance = Array.unset(b, size, size), Array.unset(b, size), Array.unset(b, size)
        for k in span(b, 0, size, most=0):
            stretch = regression.mean("stretch", k)
            of_stretch.row(k).take(regression.with_slope(size + k, stretch))
            flow["drift"].part(k * size, size).take(drift := regression.fitted(of_stretch.row(k)))
            variance[k] = regression.mean("stretch_square", k) - stretch * stretch - dot(drift, of_stretch.row(k))
            covariance[k] = regression.mean("stretch_scale", k)

        with b.loop(0, tabled + cells) as entry:
            feature = 2 * size + b.binary("urem", entry + cells, tabled + cells)  # the factor's come first there
            fitted = regression.fitted(regression.with_slope(feature, regression.mean("gradients", entry)))
            for k in fitted.entries():
                flow["motion"][entry * size + k] = 0 - fitted[k]

        # The gradient in a log standard deviation is the sum of those in its cells of the factor, each times the cell.
        factor = factor_of(b, formula)
        for cell, _, k in factor:
            explained = regression.mean("stretch", k) * regression.mean("gradients", tabled + cell)
            motion = flow["motion"].part((tabled + cell) * size, size)
            covariance[k] -= factor.entries[cell] * (explained - dot(motion, of_stretch.row(k)))
        for k in span(b, 0, size):
            flow["learned"][k] = covariance[k] / (b.intrinsic("fabs", variance[k]) + 1e-9)
    return Kernel(b)


class _Regression:
    """On the slope g, under the posterior. `scale` turns the weighted sums into means."""

    def __init__(self, totals: dict[str, Array], scale: Register) -> None:
        b, size = scale.builder, totals["slope"].size
        self._totals, self._scale, gram = totals, scale, Array.unset(b, size, size, symmetric=True)
        self._slope = Array.of(b, [self.mean("slope", k) for k in range(size)])
        for row in span(b, 0, size):
            own = self.with_slope(row, self._slope[row])
            own[row] += b.intrinsic("fabs", own[row]) * 1e-10 + 1e-9
            for column in span(b, row, size):
                gram[row, column] = own[column]
        self.fitted = Cholesky(gram).solve

    def mean(self, part: str, index: Index) -> Register:
        return self._totals[part][index] * self._scale

    def with_slope(self, feature: Index, mean: Register) -> Array:
        """The covariances of one of the features of `products`, which has this mean."""
        found = Array.unset(mean.builder, self._slope.size)
        for k in found.entries():
            found[k] = self.mean("products", feature * found.size + k) - mean * self._slope[k]
        return found
