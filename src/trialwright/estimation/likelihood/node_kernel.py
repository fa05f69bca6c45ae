"""The kernel that sums the joint density, and its gradient, over weighted nodes around each unit's centre.

The lanes hold nodes of one unit, so each unit may have any number of them. A node is u = centre + root @ z.
For quadrature z and its log weight come from a table. For importance sampling the table holds the points of a
lattice in the unit cube; the unit's own shift moves them, and the logit makes each coordinate logistic.
A unit may have several such lattices, each moved and shaped in its own way. Every draw is then weighted by the density
of their mixture (the balance heuristic of Veach and Guibas 1995), so the sum is unbiased however they overlap.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from itertools import count, islice

import casadi as ca
from casadi import SX

from trialwright.estimation.likelihood.algebra import triangle
from trialwright.estimation.likelihood.formula import Formula
from trialwright.estimation.likelihood.layout import rows_of
from trialwright.estimation.likelihood.mode_kernel import load_factor, scaled
from trialwright.expressions.lowering import column
from trialwright.kernels.builder import INTEGER, Builder, Register
from trialwright.kernels.machine import Kernel
from trialwright.kernels.program import Program
from trialwright.kernels.sheets import Sheet
from trialwright.kernels.sweeps import GradientSweep


def placement_sheet(formula: Formula) -> Sheet:
    """`root` is the lower triangle, by columns. Weights are relative to exp(-level), to keep them in range."""
    size = formula.effects
    return Sheet("placement", centre=size, root=size * (size + 1) // 2, shift=size, level=1)


def totals_sheet(formula: Formula) -> Sheet:
    """Weighted sums of: 1; the weight; z; z z' (lower triangle); f's gradient in u, alone and times u - centre; and
    f's gradient in the shared vector.

    The last three parts are for `flows.steadiest`, and only lattices give `products`: those of the slope with the
    slope, the stretch, the factor's gradients and the other gradients. `stretch_scale` is the stretch times the
    gradient in the log standard deviation.
    """
    size = formula.effects
    shared = len(formula.shared) + len(formula.factor_cells)
    moments = {"weight": 1, "square": 1, "first": size, "second": size * (size + 1) // 2}
    for_flows = {"stretch_square": size, "stretch_scale": size, "products": (2 * size + shared) * size}
    return Sheet("totals", **moments, slope=size, stretch=size, gradients=shared, **for_flows)


def scratch_size(formula: Formula) -> int:
    """In vectors, without the sweep's tape."""
    features = 2 * formula.effects + len(formula.shared) + len(formula.factor_cells)
    return len(formula.shared) + features * (formula.effects + 1)


def component_sizes(size: int) -> dict[str, int]:
    """A row of `components`: z = centre + root @ a logistic draw. `crowding` is the draws over det(root)."""
    cells = size * (size + 1) // 2
    return {"centre": size, "root": cells, "inverse": cells, "crowding": 1, "draws": 1}


@lru_cache(maxsize=128)
def node_kernel(formula: Formula, layout_width: int, width: int) -> tuple[Kernel, GradientSweep]:
    """A unit has the components from `spans[unit]` to `spans[unit + 1]`; for quadrature, one.

    A component's nodes are `batches[component]` vectors of `table`, (vectors, effects + 1, width), from its `offsets`.
    """
    size, placement, totals = formula.effects, placement_sheet(formula), totals_sheet(formula)
    sweep = GradientSweep(formula.step, formula.term, SX(0, 1))
    place, weigh = _place(size), _weigh(formula)
    tabled, cells = len(formula.shared), len(formula.factor_cells)

    b = Builder(width)
    with b.loop(b.begin, b.end) as unit:
        rows = rows_of(b, unit, layout_width, in_lanes=False)

        def placed(part: str) -> list[Register]:
            return [b.broadcast(address) for address in placement.addresses(b, part, unit)]

        sums = {
            name: [b.variable(0.0) for _ in range(height)]
            for name, height in totals.sizes.items()
            if name not in ("gradients", "products")
        }
        sums["gradients"] = [b.variable(0.0) for _ in formula.factor_cells]
        products = b.scratch + tabled * width  # the scratch is the gradients' sums, these, the features, and the tape
        features = products + totals.sizes["products"] * width
        derivatives = features + (2 * size + cells) * width
        sampled = b.compare("ne", b.argument("lattice", INTEGER), 0)
        product_rows = b.argument("lattice", INTEGER) * totals.sizes["products"]
        with b.loop(0, product_rows + tabled) as k:
            b.store(0.0, b.scratch + k * width)

        span = [b.load(b.argument("spans") + unit + k, INTEGER) for k in range(2)]
        with _batches(b, span) as (component, batch):
            node = [b.variable(b.load(b.argument("table") + (batch * (size + 1) + k) * width)) for k in range(size + 1)]
            with b.when(sampled):
                drawn = _drawn(b, [b.load(item) for item in node], placed("shift"), component, span)
                for address, value in zip(node, drawn, strict=True):
                    b.store(value, address)
            inputs = {"node": [b.load(item) for item in node], "factor": load_factor(b, formula)}
            inputs |= place.finish(b, inputs | {"centre": placed("centre"), "root": placed("root")})
            effects = {"effects": scaled(formula, inputs["factor"], inputs["standard"]), "weights": []}
            term, slope = sweep.write(b, rows, effects, derivatives, tabled)
            amounts = weigh.finish(b, inputs | {"term": [term], "slope": slope, "level": placed("level")})
            weight = amounts["weight"][0]
            counts = b.compare("ogt", weight, 0.0)  # far out, the density may be 0 and its gradient NaN
            for name, addresses in sums.items():
                for address, amount in zip(addresses, amounts[name], strict=True):
                    b.store(b.select(counts, b.load(address) + amount, b.load(address)), address)
            with b.loop(0, tabled) as k:
                b.accumulate(b.scratch + k * width, b.select(counts, weight * b.load(derivatives + k * width), 0.0))
            with b.when(sampled):
                for cell, feature in enumerate(amounts["features"]):
                    b.store(feature, features + cell * width)
                _add_products(b, products, features, 2 * size + cells + tabled, amounts["slope"], counts)

        with b.loop(0, product_rows) as k:
            b.store_total(b.load(products + k * width), totals.address(b, "products", unit, k))
        with b.loop(0, tabled) as k:
            b.store_total(b.load(b.scratch + k * width), totals.address(b, "gradients", unit, k))
        for name, addresses in sums.items():
            for row, address in enumerate(addresses, start=tabled if name == "gradients" else 0):
                b.store_total(b.load(address), totals.address(b, name, unit, row))
    return Kernel(b), sweep


def _add_products(
    b: Builder, sums: Register, features: Register, size: int, slopes: list[Register], counts: Register
) -> None:
    """Adds each feature times each weighted slope, in the lanes that count. A loop keeps the code short."""
    slopes = [b.select(counts, slope, 0.0) for slope in slopes]
    with b.loop(0, size) as k:
        feature = b.select(counts, b.load(features + k * b.width), 0.0)
        for j, slope in enumerate(slopes):
            b.accumulate(sums + (k * len(slopes) + j) * b.width, feature * slope)


@contextmanager
def _batches(b: Builder, span: list[Register]) -> Iterator[tuple[Register, Register]]:
    with b.loop(span[0], span[1]) as component:
        offset, batches = (b.load(b.argument(name) + component, INTEGER) for name in ("offsets", "batches"))
        with b.loop(offset, offset + batches) as batch:
            yield component, batch


def _drawn(
    b: Builder, node: list[Register], shift: list[Register], component: Register, span: list[Register]
) -> list[Register]:
    """From a lattice's point and its log weight, the component's z and its log weight under the whole mixture."""
    sizes = component_sizes(len(shift))
    to_logistic, density, log_weight = _mixture_programs(len(shift))

    def row(index: Register) -> dict[str, list[Register]]:
        cells = (b.broadcast(b.argument("components") + (index * sum(sizes.values()) + k)) for k in count())
        return {name: list(islice(cells, size)) for name, size in sizes.items()}

    own = row(component)
    drawn = to_logistic.finish(b, own | {"point": node[:-1], "shift": shift})
    total = b.variable(drawn["density"][0])
    with b.loop(span[0], span[1]) as other, b.when(b.compare("ne", other, component)):
        b.accumulate(total, density.finish(b, row(other) | drawn)["density"][0])
    inputs = {"tabled": node[-1:], "draws": own["draws"], "total": [b.load(total)]}
    return [*drawn["z"], *log_weight.finish(b, inputs)["log_weight"]]


def _mixture_programs(size: int) -> tuple[Program, Program, Program]:
    """A component's draw, its density at another's draw, and the log weight. Densities are times the draws."""
    row = {name: SX.sym(name, cells) for name, cells in component_sizes(size).items()}
    given, shift, z = (SX.sym(name, size) for name in ("point", "shift", "z"))
    point = ca.if_else(given + shift >= 1, given + shift - 1, given + shift)
    drawn = {
        "z": row["centre"] + SX(ca.Sparsity.lower(size), row["root"]) @ ca.log(point / (1 - point)),
        "density": math.prod(ca.vertsplit(point * (1 - point)), start=row["crowding"]),
    }
    tails = ca.vertsplit(ca.exp(-ca.fabs(SX(ca.Sparsity.lower(size), row["inverse"]) @ (z - row["centre"]))))
    density = math.prod(tails, start=row["crowding"]) / math.prod(1 + tail for tail in tails) ** 2
    parts = {name: SX.sym(name) for name in ("tabled", "draws", "total")}
    return (
        Program(row | {"point": given, "shift": shift}, drawn),
        Program(row | {"z": z}, {"density": density}),
        Program(parts, {"log_weight": parts["tabled"] + ca.log(parts["draws"] / parts["total"])}),
    )


def _place(size: int) -> Program:
    node, centre, root = SX.sym("node", size + 1), SX.sym("centre", size), SX.sym("root", size * (size + 1) // 2)
    offset = SX(ca.Sparsity.lower(size), root) @ node[:size, 0]
    return Program({"node": node, "centre": centre, "root": root}, {"offset": offset, "standard": centre + offset})


def _weigh(formula: Formula) -> Program:
    size = formula.effects
    counts = {
        "node": size + 1,
        "offset": size,
        "standard": size,
        "factor": len(formula.factor_cells),
        "term": 1,
        "slope": size,
        "level": 1,
    }
    given = {name: SX.sym(name, cells) for name, cells in counts.items()}
    z, standard = given["node"][:size, 0], given["standard"]
    weight = ca.exp(given["node"][size] + given["level"] - given["term"] - ca.sumsqr(standard) / 2)
    of_rows = formula.factor(given["factor"]).T @ given["slope"]
    slope = of_rows + standard
    stretch = slope * given["offset"]
    gradients = column([given["slope"][i] * standard[j] for i, j in formula.factor_cells])
    outputs = {
        "weight": weight,
        "square": weight * weight,
        "first": weight * z,
        "second": triangle((weight * z) @ z.T),
        "slope": weight * slope,
        "stretch": weight * stretch,
        "gradients": weight * gradients,
        "stretch_square": weight * stretch * stretch,
        "stretch_scale": weight * stretch * of_rows * standard,
        "features": column([slope, stretch, gradients]),
    }
    return Program(given, outputs)
