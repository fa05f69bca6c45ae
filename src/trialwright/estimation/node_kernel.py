"""The kernel that sums the joint density, and its gradient, over weighted nodes around each unit's centre.

The lanes hold nodes of one unit, so each unit may have any number of them. A node is u = centre + root @ z.
For quadrature z and its log weight come from a table. For importance sampling the table holds the points of a
lattice in the unit cube; the unit's own shift moves them, and the logit makes each coordinate logistic.
"""

import math
from functools import lru_cache

import casadi as ca
from casadi import SX

from trialwright.estimation.algebra import triangle
from trialwright.estimation.formula import Formula
from trialwright.estimation.layout import rows_of
from trialwright.estimation.mode_kernel import load_factor, scaled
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
    """
    size = formula.effects
    shared = len(formula.shared) + len(formula.factor_cells)
    return Sheet(
        "totals", weight=1, square=1, first=size, second=size * (size + 1) // 2, slope=size, stretch=size, scores=shared
    )


@lru_cache(maxsize=128)
def node_kernel(formula: Formula, layout_width: int, width: int) -> tuple[Kernel, GradientSweep]:
    """A unit's nodes are `batches[unit]` vectors of `table`, (vectors, effects + 1, width), from `offsets[unit]`."""
    size, placement, totals = formula.effects, placement_sheet(formula), totals_sheet(formula)
    sweep = GradientSweep(formula.step, formula.term, SX(0, 1))
    to_logistic, place, weigh = _to_logistic(size), _place(size), _weigh(formula)
    tabled = len(formula.shared)

    b = Builder(width)
    with b.loop(b.begin, b.end) as unit:
        rows = rows_of(b, unit, layout_width, in_lanes=False)

        def placed(part: str) -> list[Register]:
            return [b.broadcast(address) for address in placement.addresses(b, part, unit)]

        sums = {
            name: [b.variable(0.0) for _ in range(count)] for name, count in totals.sizes.items() if name != "scores"
        }
        sums["scores"] = [b.variable(0.0) for _ in formula.factor_cells]
        with b.loop(0, tabled) as k:
            b.store(0.0, b.scratch + k * width)
        derivatives = b.scratch + tabled * width

        offset, batches = (b.load(b.argument(name) + unit, INTEGER) for name in ("offsets", "batches"))
        with b.loop(offset, offset + batches) as batch:
            node = [b.variable(b.load(b.argument("table") + (batch * (size + 1) + k) * width)) for k in range(size + 1)]
            with b.when(b.compare("ne", b.argument("lattice", INTEGER), 0)):
                moved = to_logistic.finish(b, {"node": [b.load(item) for item in node], "shift": placed("shift")})
                for address, value in zip(node, moved["node"], strict=True):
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

        with b.loop(0, tabled) as k:
            b.store_total(b.load(b.scratch + k * width), totals.address(b, "scores", unit, k))
        for name, addresses in sums.items():
            for row, address in enumerate(addresses, start=tabled if name == "scores" else 0):
                b.store_total(b.load(address), totals.address(b, name, unit, row))
    return Kernel(b), sweep


def _to_logistic(size: int) -> Program:
    node, shift = SX.sym("node", size + 1), SX.sym("shift", size)
    point = node[:size, 0] + shift
    point = ca.if_else(point >= 1, point - 1, point)
    density = math.prod(ca.vertsplit(point * (1 - point)), start=SX(1))
    return Program(
        {"node": node, "shift": shift}, {"node": column([ca.log(point / (1 - point)), node[size] - ca.log(density)])}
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
    given = {name: SX.sym(name, count) for name, count in counts.items()}
    z, standard = given["node"][:size, 0], given["standard"]
    weight = ca.exp(given["node"][size] + given["level"] - given["term"] - ca.sumsqr(standard) / 2)
    weighted_slope = weight * given["slope"]
    in_standard = formula.factor(given["factor"]).T @ weighted_slope + weight * standard
    outputs = {
        "weight": weight,
        "square": weight * weight,
        "first": weight * z,
        "second": triangle((weight * z) @ z.T),
        "slope": in_standard,
        "stretch": in_standard * given["offset"],
        "scores": column([weighted_slope[i] * standard[j] for i, j in formula.factor_cells]),
    }
    return Program(given, outputs)
