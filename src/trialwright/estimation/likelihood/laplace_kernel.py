"""The kernel that gives Laplace's approximation and its exact gradient, at the modes.

A unit's value is V = f + log det(K) / 2, with f minus the joint log density and K the curvature in u. With
A = inv(K) held constant and s = tr(A K) / 2, V has the same first derivatives as f + s. The mode moves by
d mode = -inv(f's Hessian) x d(f's gradient), so dV = d(f + s) + (the u-gradient of f + s)' d mode.
"""

from functools import lru_cache

import casadi as ca
from casadi import SX

from trialwright.estimation.likelihood.algebra import symmetric, triangle
from trialwright.estimation.likelihood.formula import Formula
from trialwright.estimation.likelihood.layout import rows_of
from trialwright.estimation.likelihood.mode_kernel import load_factor, mode_sheet, scaled, split_sums
from trialwright.expressions.lowering import column
from trialwright.kernels.builder import Builder
from trialwright.kernels.machine import Kernel
from trialwright.kernels.program import Program
from trialwright.kernels.sheets import Sheet
from trialwright.kernels.sweeps import GradientSweep


def laplace_sheet(formula: Formula) -> Sheet:
    """Derivatives are in the shared vector; `motion` is the mode's, (shared, effects)."""
    size = len(formula.shared) + len(formula.factor_cells)
    return Sheet("results", value=1, mode=formula.effects, gradients=size, motion=size * formula.effects)


@lru_cache(maxsize=128)
def laplace_kernel(formula: Formula, width: int) -> tuple[Kernel, GradientSweep]:
    size, modes, results = formula.effects, mode_sheet(formula), laplace_sheet(formula)
    step, gradient, _, curvature = formula.derivatives
    weights = SX.sym("weights", size * (size + 1) // 2)
    sweep = GradientSweep(step, column([formula.term + ca.dot(weights, triangle(curvature)), gradient]), weights)
    given = {name: SX.sym(name, count) for name, count in modes.sizes.items()}
    given["factor"] = SX.sym("factor", len(formula.factor_cells))
    weigh, gather, entry = _weigh(formula, given), _gather(formula, given), _entry(size)

    b = Builder(width)
    with b.loop(b.begin, b.end) as block:
        unit = block * width

        def found() -> dict[str, list]:
            return {"factor": load_factor(b, formula)} | {name: modes.load(b, name, unit) for name in modes.sizes}

        before = found()
        inputs = {"effects": scaled(formula, before["factor"], before["mode"])} | weigh.finish(b, before)
        _, slope = sweep.write(b, rows_of(b, unit, width, in_lanes=True), inputs, b.scratch, len(formula.shared))
        gathered = gather.finish(b, found() | {"slope": slope})
        for name in ("value", "mode"):
            results.store(b, name, unit, gathered[name])
        for name, skipped in (("gradients", len(formula.shared)), ("motion", len(formula.shared) * size)):
            for row, value in enumerate(gathered[name], start=skipped):
                b.store(value, results.address(b, name, unit, row))
        with b.loop(0, len(formula.shared)) as k:
            derivatives = [b.load(b.scratch + (k * (1 + size) + j) * width) for j in range(1 + size)]
            outputs = entry.finish(b, gathered | {"derivatives": derivatives})
            b.store(outputs["gradient"][0], results.address(b, "gradients", unit, k))
            for j, value in enumerate(outputs["motion"]):
                b.store(value, results.address(b, "motion", unit, k * size + j))
    return Kernel(b), sweep


def _square(entries: SX, size: int) -> SX:
    return symmetric(triangle(ca.reshape(entries, size, size)), size)


def _weigh(formula: Formula, given: dict[str, SX]) -> Program:
    """The weights that make s of the lower triangle of the curvature in eta."""
    factor = formula.factor(given["factor"])
    in_eta = factor @ _square(given["weights"], formula.effects) @ factor.T
    return Program(given, {"weights": triangle(ca.densify(in_eta * (1 - ca.DM.eye(formula.effects) / 2)))})


def _gather(formula: Formula, given: dict[str, SX]) -> Program:
    """From `slope`, the eta-gradient of the rows' terms + s: the value, and the derivatives in the factor."""
    slope, mode, factor = SX.sym("slope", formula.effects), given["mode"], formula.factor(given["factor"])
    gradient, hessian, curvature = split_sums(formula, given["sums"])
    inverse = _square(given["inverse"], formula.effects)
    total_slope, response = factor.T @ slope + mode, -inverse @ factor.T
    through_hessian, through_trace = response @ hessian, curvature @ factor @ _square(given["weights"], formula.effects)
    motions = [through_hessian[:, i] * mode[j] - inverse[:, j] * gradient[i] for i, j in formula.factor_cells]
    gradients = [
        slope[i] * mode[j] + through_trace[i, j] + ca.dot(total_slope, motion)
        for (i, j), motion in zip(formula.factor_cells, motions, strict=True)
    ]
    # The value at the true mode, to first order in the step that was not taken. If that is no small correction, the
    # derivatives are rounding error, which must count against the point: it could make a likelihood of any height.
    remainder = ca.dot(total_slope - (factor.T @ gradient + mode) / 2, given["step"])
    outputs = {
        "value": given["joint"] + given["log_determinant"] / 2 + ca.if_else(remainder > -1, remainder, -remainder),
        "mode": mode + given["step"],
        "gradients": column(gradients),
        "motion": column(motions),
        "total_slope": total_slope,
        "response": ca.vec(response),
    }
    return Program(given | {"slope": slope}, outputs)


def _entry(size: int) -> Program:
    """One shared entry: from the derivatives of f + s and of the eta-gradient, those of V and the mode."""
    inputs = {
        name: SX.sym(name, count)
        for name, count in (("derivatives", 1 + size), ("total_slope", size), ("response", size * size))
    }
    motion = ca.reshape(inputs["response"], size, size) @ inputs["derivatives"][1:, 0]
    return Program(
        inputs, {"motion": motion, "gradient": inputs["derivatives"][0] + ca.dot(inputs["total_slope"], motion)}
    )
