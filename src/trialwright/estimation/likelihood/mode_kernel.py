"""The kernel that finds each unit's most probable random effects, by Newton's method with step halving."""

import math
from functools import lru_cache

import casadi as ca
from casadi import SX

from trialwright.estimation.likelihood.algebra import decompose, invert, positive, symmetric, triangle
from trialwright.estimation.likelihood.formula import Formula
from trialwright.estimation.likelihood.layout import rows_of
from trialwright.expressions.lowering import column
from trialwright.kernels.builder import Builder, Register
from trialwright.kernels.machine import Kernel
from trialwright.kernels.program import Program
from trialwright.kernels.sheets import Sheet
from trialwright.kernels.sweeps import Sweep

EIGENVALUE_FLOOR = 0.5
_MOST_PASSES = 200


def mode_sheet(formula: Formula) -> Sheet:
    """With f(u) = the sum of the rows' terms + u'u / 2. Matrices are whole, and `sums` is as `split_sums` reads it.

    To explore a posterior away from its mode, f may have a window added: the sum of pull (u - target)^2 / 2.
    """
    size = formula.effects
    return Sheet(
        "modes",
        mode=size,  # the start, on the way in
        pull=size,
        target=size,
        step=size,  # Newton's next step, too small to be worth a pass
        joint=1,  # f
        decrement=1,
        sums=size + (1 + formula.uses_information) * size * (size + 1) // 2,
        inverse=size * size,  # of f's Hessian
        weights=size * size,  # the inverse of the curvature, which is that Hessian or its expectation
        log_determinant=1,  # of the curvature
        floored=1,  # whether the curvature has an eigenvalue below the floor
    )


def split_sums(formula: Formula, sums: SX) -> tuple[SX, SX, SX]:
    """The gradient, Hessian and curvature, in eta, of the sum of the rows' terms."""
    size = formula.effects
    cells = size * (size + 1) // 2
    gradient, hessian = sums[:size, 0], symmetric(sums[size : size + cells, 0], size)
    return gradient, hessian, symmetric(sums[size + cells :, 0], size) if formula.uses_information else hessian


def load_factor(b: Builder, formula: Formula) -> list[Register]:
    return [b.broadcast(b.argument("shared") + (len(formula.shared) + k)) for k in range(len(formula.factor_cells))]


def scaled(formula: Formula, factor: list[Register], standard: list[Register]) -> list[Register]:
    """eta = factor @ u."""
    effects: dict[int, Register] = {}
    for (i, j), entry in zip(formula.factor_cells, factor, strict=True):
        effects[i] = entry * standard[j] + effects[i] if i in effects else entry * standard[j]
    return list(effects.values())


def _standardised(factor: SX, matrix: SX, pull: SX) -> SX:
    return ca.densify(factor.T @ matrix @ factor + ca.diag(1 + pull))


@lru_cache(maxsize=128)
def mode_kernel(formula: Formula, width: int) -> Kernel:
    """Each block of units iterates until all of its lanes have a Newton decrement below `tolerance`."""
    sheet = mode_sheet(formula)
    step, gradient, hessian, curvature = formula.derivatives
    matrices = [hessian, curvature] if formula.uses_information else [hessian]
    sweep = Sweep(step, column([formula.term, gradient, *map(triangle, matrices)]))
    best = {name: SX.sym(name, sheet.sizes[name]) for name in ("mode", "step", "joint", "decrement", "sums")}
    entries = SX.sym("factor", len(formula.factor_cells))
    window = {name: SX.sym(name, formula.effects) for name in ("pull", "target")}
    advance, conclude = _advance(formula, entries, window, best), _conclude(formula, entries, window, best)

    b = Builder(width)
    with b.loop(b.begin, b.end) as block:
        unit, factor = block * width, load_factor(b, formula)
        rows = rows_of(b, unit, width, in_lanes=True)
        # The start is the first step, from 0: where it is undefined, halving leads back toward 0.
        held = {name: [b.variable(0.0) for _ in range(sheet.sizes[name])] for name in ("mode", "sums")}
        held |= {name: [b.variable(math.inf)] for name in ("joint", "decrement")}
        held |= {name: [b.variable(1.0)] for name in ("share", "going")}
        held["step"] = [b.variable(start) for start in sheet.load(b, "mode", unit)]

        def current() -> dict[str, list[Register]]:
            given = {"factor": factor} | {name: sheet.load(b, name, unit) for name in window}
            return given | {name: [b.load(address) for address in held[name]] for name in held}

        with b.loop(0, _MOST_PASSES, going=held["going"][0]):
            now = current()
            trial = [now["share"][0] * move + mode for mode, move in zip(now["mode"], now["step"], strict=True)]
            found = sweep.write(b, rows, scaled(formula, factor, trial))
            inputs = current() | {"trial": trial, "found": found, "tolerance": [b.broadcast(b.argument("tolerance"))]}
            for name, values in advance.finish(b, inputs).items():
                for address, value in zip(held[name], values, strict=True):
                    b.store(value, address)
        for name, values in conclude.finish(b, current()).items():
            sheet.store(b, name, unit, values)
    return Kernel(b)


def _advance(formula: Formula, entries: SX, window: dict[str, SX], best: dict[str, SX]) -> Program:
    """Takes a trial point that is no worse and plans the next step from it, or else halves the step."""
    trial, found = SX.sym("trial", formula.effects), SX.sym("found", 1 + best["sums"].numel())
    share, going, tolerance, factor = SX.sym("share"), SX.sym("going"), SX.sym("tolerance"), formula.factor(entries)
    gradient, hessian, _ = split_sums(formula, found[1:, 0])
    hessian, away = _standardised(factor, hessian, window["pull"]), trial - window["target"]
    inverse_lower, pivots = decompose(hessian, positive)
    whitened = inverse_lower @ (factor.T @ gradient + trial + window["pull"] * away)
    step = -inverse_lower.T @ (whitened / pivots)
    joint = found[0] + (ca.sumsqr(trial) + ca.dot(window["pull"], away**2)) / 2
    new = {"mode": trial, "step": step, "joint": joint, "sums": found[1:, 0]}
    new["decrement"] = ca.dot(whitened, whitened / pivots)

    # A lane that has finished stays put, so that no subject's result depends on its neighbours.
    no_worse = ca.logic_and(going, new["joint"] <= best["joint"] + 1e-12 * (1 + ca.fabs(best["joint"])))
    accepted = ca.logic_and(no_worse, ca.fabs(new["joint"]) + new["decrement"] < math.inf)
    outputs = {name: ca.if_else(accepted, new[name], best[name]) for name in best}
    reach = (3 + ca.sqrt(ca.sumsqr(trial))) / ca.sqrt(ca.sumsqr(step) + 1e-300)
    outputs["share"] = ca.if_else(accepted, ca.fmin(reach, 1), share * 0.35)
    # On a shoulder of the density the decrement is small too. Only going on tells a shoulder from a mode.
    firm = ca.mmin(column([1, decompose(hessian)[1]])) > EIGENVALUE_FLOOR
    enough = ca.if_else(ca.logic_and(accepted, firm), tolerance, ca.fmin(tolerance, 1e-12))
    outputs["going"] = ca.logic_and(outputs["decrement"] > enough, ca.logic_or(accepted, share * going > 1e-9))
    inputs = {"factor": entries, "trial": trial, "found": found, "share": share, "going": going, "tolerance": tolerance}
    return Program(inputs | window | best, outputs)


def _conclude(formula: Formula, entries: SX, window: dict[str, SX], best: dict[str, SX]) -> Program:
    factor = formula.factor(entries)
    hessian, curvature = (
        _standardised(factor, matrix, window["pull"]) for matrix in split_sums(formula, best["sums"])[1:]
    )
    inverse_lower, pivots = decompose(curvature, positive)
    weights = invert(inverse_lower, pivots)
    floored = SX(0)
    for pivot in ca.vertsplit(decompose(curvature - EIGENVALUE_FLOOR * SX.eye(formula.effects))[1]):
        floored = ca.logic_or(floored, pivot <= 0)
    outputs = {
        "step": ca.if_else(best["decrement"] < 1e-2, best["step"], 0 * best["step"]),  # not at a kink, or a failure
        "inverse": ca.vec(invert(*decompose(hessian, positive)) if formula.uses_information else weights),
        "weights": ca.vec(weights),
        "log_determinant": ca.sum1(column([0, ca.log(pivots)])),
        "floored": floored,
    }
    return Program({"factor": entries} | window | best, best | outputs)
