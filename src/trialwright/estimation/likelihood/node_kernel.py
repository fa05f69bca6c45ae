"""The kernel that sums the joint density, and its gradient, over weighted nodes around each unit's centre.

The lanes hold nodes of one unit, so each unit may have any number of them. A node is u = centre + root @ z.
For quadrature z and its log weight come from a table. For importance sampling the table holds the points of a
lattice in the unit cube; the unit's own shift moves them, and the logit makes each coordinate logistic.
A unit may have several such lattices, each moved and shaped in its own way. Every draw is then weighted by the density
of their mixture (the balance heuristic of Veach and Guibas 1995), so the sum is unbiased however they overlap.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache
from itertools import accumulate

from casadi import SX

from trialwright.estimation.likelihood.formula import Formula
from trialwright.estimation.likelihood.mode_kernel import factor_of
from trialwright.expressions.precision import DOUBLE
from trialwright.kernels import elementary
from trialwright.kernels.arrays import Array, Index, Sparse, dot, each_cell, span, triangle
from trialwright.kernels.builder import INTEGER, Builder, Register
from trialwright.kernels.machine import Kernel
from trialwright.kernels.rows import Rows
from trialwright.kernels.sheets import Sheet
from trialwright.kernels.sweeps import GradientSweep

LEAST_SINGLE_WEIGHT = 1e-18  # the square of a smaller one would be subnormal, and slow
_FEW = 36  # sums that are worth keeping in registers, where no loop can index them


def placement_sheet(formula: Formula) -> Sheet:
    """`root` is the lower triangle, by columns. Weights are relative to exp(-level), to keep them in range."""
    size = formula.effects
    return Sheet("placement", centre=size, root=size * (size + 1) // 2, shift=size, level=1)


def totals_sheet(formula: Formula) -> Sheet:
    """Weighted sums of: 1; the weight; f's gradient in u, alone and times u - centre; and f's gradient in the shared
    vector. The rest are summed only to `learn` a better proposal and flow.

    They are z; z z' (lower triangle); and three parts for `flow_kernel`. `products` are those of the slope with the
    slope, the stretch, the factor's gradients and the other gradients. `stretch_scale` is the stretch times the
    gradient in the log standard deviation.
    """
    size = formula.effects
    shared = len(formula.shared) + len(formula.factor_cells)
    moments = {"first": size, "second": size * (size + 1) // 2}
    for_flows = {"stretch_square": size, "stretch_scale": size, "products": (2 * size + shared) * size}
    return Sheet("totals", weight=1, square=1, slope=size, stretch=size, gradients=shared, **moments, **for_flows)


def component_sizes(size: int) -> dict[str, int]:
    """A row of `components`: z = centre + root @ a logistic draw. `crowding` is the draws over det(root)."""
    cells = size * (size + 1) // 2
    return {"centre": size, "root": cells, "inverse": cells, "crowding": 1, "draws": 1}


@lru_cache(maxsize=128)
def node_kernel(formula: Formula, layout_width: int, width: int) -> Kernel:
    """A unit has the components from `spans[unit]` to `spans[unit + 1]`; for quadrature, one.

    A component's nodes are `batches[component]` vectors of `table`, (vectors, effects + 1, width), from its `offsets`.
    With `keep`, each vector's u and weight go to `kept`, which is shaped like the table, from `kept_from[unit]` on.
    """
    size, tabled, b = formula.effects, len(formula.shared), Builder(width, formula.precision)
    sweep = GradientSweep(formula.step, formula.term, formula.term, SX(0, 1))
    with b.loop(b.begin, b.end) as unit:
        rows, factor = Rows.of(b, unit, layout_width, whole_block=False), factor_of(b, formula)
        placed, totals = placement_sheet(formula).parts(b, unit, uniform=True), totals_sheet(formula).parts(b, unit)
        placed = {name: part.copy() for name, part in placed.items()}
        factor = replace(factor, entries=factor.entries.copy())
        sampled, learn, keep = (b.compare("ne", b.argument(name, INTEGER), 0) for name in ("lattice", "learn", "keep"))
        sums = {name: Array.new(b, totals[name].size) for name in ("weight", "square", "slope", "stretch")}
        lessons = {name: Array.unset(b, part.size) for name, part in totals.items() if name not in (*sums, "gradients")}
        with b.when(learn):
            for own in lessons.values():
                own.fill(0.0)
        in_shared, in_factor = Array.new(b, tabled), Array.new(b, len(formula.factor_cells))
        components, done = [b.load(b.argument("spans") + unit + k, INTEGER) for k in range(2)], b.variable(0, INTEGER)

        with _batches(b, components) as (component, batch):
            node, density = _vectors(b, "table", batch, size + 1).copy(), Array.of(b, [1.0])
            with b.when(sampled):
                density[0] = _draw(node, placed["shift"], component, components)
            offset, standard = Sparse(size, triangle(size), placed["root"]).times(node), Array.new(b, size)
            for k in standard.entries():
                standard[k] = placed["centre"][k] + offset[k]
            table = Array.new(b, tabled, 1)
            term, slopes = sweep.write(b, rows, {"effects": factor.times(standard).values(), "weights": []}, table)
            weight = (
                elementary.exp(node[size] + placed["level"][0] - term[0] - dot(standard, standard) * 0.5) / density[0]
            )
            counts = _counts(weight)
            weight = b.select(counts, weight, 0.0)
            for k in slopes.entries():
                slopes[k] = b.select(counts, slopes[k], 0.0)
            features = _add_gradients(sums, in_factor, factor, weight, standard, offset, slopes)
            counted = Array.unset(b, tabled)
            for k in span(b, 0, tabled, _FEW):
                counted[k] = b.select(counts, table[k], 0.0)
                in_shared[k] += weight * counted[k]
            with b.when(learn):
                _add_moments(lessons, weight, node, standard, features)
                _add_products(lessons["products"], [features.copy(), counted], features.part(0, size), weight)
            with b.when(keep):
                number = b.load(b.argument("kept_from") + unit, INTEGER) + b.load(done, INTEGER)
                kept = _vectors(b, "kept", number, size + 1)
                kept.part(0, size).take(standard)
                kept[size] = weight
                b.store(b.load(done, INTEGER) + 1, done)

        with b.when(learn):
            for name, own in lessons.items():
                _store_totals(own, totals[name])
        for name, own in sums.items():
            _store_totals(own, totals[name])
        _store_totals(in_shared, totals["gradients"])
        _store_totals(in_factor, totals["gradients"], tabled)
    return Kernel(b)


def _vectors(b: Builder, name: str, batch: Register, size: int) -> Array:
    """One batch of an argument that is (batches, size, width)."""
    return Array(b.argument(name) + batch * (size * b.width), b.width, (size,), outside=True)


def _counts(weight: Register) -> Register:
    """Far out, the density may be 0 or undefined, and its gradient NaN. Such a node is left out.

    In single precision, though, NaN may come of an overflow. So it stays, and spoils the unit's sums for all to see.
    """
    b = weight.builder
    return b.compare("ogt", weight, 0.0) if b.precision is DOUBLE else b.compare("ugt", weight, LEAST_SINGLE_WEIGHT)


def _add_gradients(
    sums: dict[str, Array], in_factor: Array, factor: Sparse, weight: Register, u: Array, offset: Array, in_eta: Array
) -> Array:
    """Adds a node to the sums. Returns its slope, its stretch and its gradient in the factor, as one array."""
    b, size = weight.builder, factor.size
    features, of_rows = Array.unset(b, 2 * size + in_factor.size), factor.times(in_eta, transposed=True)
    sums["weight"][0] += weight
    sums["square"][0] += weight * weight
    for k in span(b, 0, size):
        features[k] = slope = of_rows[k] + u[k]
        features[size + k] = stretch = slope * offset[k]
        sums["slope"][k] += weight * slope
        sums["stretch"][k] += weight * stretch
    for cell, row, column in factor:
        features[2 * size + cell] = in_eta[row] * u[column]
        in_factor[cell] += weight * features[2 * size + cell]
    return features


def _add_moments(sums: dict[str, Array], weight: Register, z: Array, u: Array, features: Array) -> None:
    b, size = weight.builder, u.size
    for k in span(b, 0, size):
        stretch = features[size + k]
        b.accumulate_folded(sums["first"].at(k), weight, z[k])
        b.accumulate_folded(sums["stretch_square"].at(k), weight * stretch, stretch)
        b.accumulate_folded(sums["stretch_scale"].at(k), weight * stretch, (features[k] - u[k]) * u[k])
    for cell, row, column in each_cell(b, triangle(size)):
        b.accumulate_folded(sums["second"].at(cell), weight * z[column], z[row])


def _add_products(sums: Array, features: list[Array], slope: Array, weight: Register) -> None:
    """Adds each feature times each weighted slope."""
    b, weighted = weight.builder, slope.copy()
    for k in weighted.entries():
        weighted[k] *= weight
    for first, part in zip(accumulate((part.size for part in features), initial=0), features, strict=False):
        with b.loop(0, part.size) as feature:
            value, row = part[feature], sums.part((first + feature) * slope.size, slope.size)
            for k in span(b, 0, slope.size):
                b.accumulate_folded(row.at(k), value, weighted[k])


def _store_totals(sums: Array, totals: Array, first: int = 0) -> None:
    """The sum over the lanes of each entry."""
    b, sums = sums.builder, sums.copy() if sums.size <= _FEW else sums
    with b.loop(0, sums.size) as k:
        b.store_total(sums[k], totals.at(first + k))


@contextmanager
def _batches(b: Builder, components: list[Register]) -> Iterator[tuple[Register, Register]]:
    with b.loop(components[0], components[1]) as component:
        offset, batches = (b.load(b.argument(name) + component, INTEGER) for name in ("offsets", "batches"))
        with b.loop(offset, offset + batches) as batch:
            yield component, batch


def _component(b: Builder, index: Index, size: int) -> dict[str, Array]:
    sizes = component_sizes(size)
    row = Array(b.argument("components") + index * sum(sizes.values()), 1, (), uniform=True)
    return {
        name: row.part(end - sizes[name], sizes[name])
        for name, end in zip(sizes, accumulate(sizes.values()), strict=True)
    }


def _draw(node: Array, shift: Array, component: Register, components: list[Register]) -> Register:
    """From a lattice's point to the component's z. Returns the whole mixture's density, for each of its draws."""
    b, size = node.builder, shift.size
    own, logistic = _component(b, component, size), Array.new(b, size)
    total = Array.of(b, [own["crowding"][0]])  # of the components' densities, times their draws
    for k in span(b, 0, size):
        moved = node[k] + shift[k]
        point = b.select(b.compare("oge", moved, 1.0), moved - 1, moved)
        logistic[k] = elementary.log_of_normal(point / (1 - point))
        total[0] *= point * (1 - point)
    spread = Sparse(size, triangle(size), own["root"]).times(logistic)
    for k in span(b, 0, size):
        node[k] = own["centre"][k] + spread[k]
    with b.loop(components[0], components[1]) as other, b.when(b.compare("ne", other, component)):
        total[0] += _density(_component(b, other, size), node.part(0, size))
    return total[0] / own["draws"][0]


def _density(component: dict[str, Array], z: Array) -> Register:
    b, away = z.builder, z.copy()
    for k in span(b, 0, z.size):
        away[k] -= component["centre"][k]
    logistic = Sparse(z.size, triangle(z.size), component["inverse"]).times(away)
    quotient = Array.of(b, [component["crowding"][0], 1.0])
    for k in span(b, 0, z.size):
        tail = elementary.exp(0 - b.intrinsic("fabs", logistic[k]))
        quotient[0] *= tail
        quotient[1] *= tail + 1
    return quotient[0] / (quotient[1] * quotient[1])
