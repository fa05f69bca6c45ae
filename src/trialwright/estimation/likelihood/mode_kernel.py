"""The kernel that finds each unit's most probable random effects, by Newton's method with step halving."""

import math
from functools import lru_cache

import casadi as ca
from casadi import SX

from trialwright.estimation.likelihood.derivatives import Sums, derivatives_of
from trialwright.estimation.likelihood.formula import Formula
from trialwright.kernels import elementary
from trialwright.kernels.arrays import Array, Sparse, dot, span
from trialwright.kernels.builder import Builder, Register
from trialwright.kernels.cholesky import Cholesky
from trialwright.kernels.machine import Kernel
from trialwright.kernels.program import Program
from trialwright.kernels.rows import Rows
from trialwright.kernels.sheets import Sheet

EIGENVALUE_FLOOR = 0.5
_MOST_PASSES = 200
_SHORTER = 0.35  # the share of a failed step that is tried next
_REACH = 3.0  # the longest step from u = 0, in standard deviations


def mode_sheet(formula: Formula) -> Sheet:
    """With f(u) = the sum of the rows' terms + u'u / 2. Matrices are whole, but for those in `Sums`.

    To explore a posterior away from its mode, f may have a window added: the sum of pull (u - target)^2 / 2.
    """
    size = formula.effects
    return Sheet(
        "modes",
        start=size,
        pull=size,
        target=size,
        mode=size,
        step=size,  # Newton's next step, too small to be worth a pass
        joint=1,  # f
        sums=derivatives_of(formula).size,
        inverse=size * size,  # of f's Hessian
        weights=size * size,  # the inverse of the curvature, which is that Hessian or its expectation
        log_determinant=1,  # of the curvature
        floored=1,  # whether the curvature has an eigenvalue below the floor
    )


def factor_of(b: Builder, formula: Formula) -> Sparse:
    entries = Array(b.argument("shared") + len(formula.shared), 1, (len(formula.factor_cells),), uniform=True)
    return Sparse(formula.effects, formula.factor_cells, entries)


def _positive(pivot: Register) -> Register:
    """Makes an indefinite Hessian positive definite, so that Newton's step goes downhill. Others stay as they are."""
    b = pivot.builder
    return b.select(b.compare("ogt", pivot, 1e-3), pivot, b.select(b.compare("olt", pivot, -1.0), 0 - pivot, 1.0))


def _in_u(factor: Sparse, matrix: Array, pull: Array, prior: float = 1.0) -> Array:
    """f's curvature, from that of the rows' terms in eta."""
    result = factor.around(matrix, transposed=True)
    for k in span(matrix.builder, 0, factor.size):
        result[k, k] += pull[k] + prior
    return result


@lru_cache(maxsize=128)
def mode_kernel(formula: Formula, width: int) -> Kernel:
    """Each block of units iterates until all of its lanes have a Newton decrement below `tolerance`."""
    size, derivatives, b = formula.effects, derivatives_of(formula), Builder(width)
    with b.loop(b.begin, b.end) as block:
        sheet, factor = mode_sheet(formula).parts(b, block * width), factor_of(b, formula)
        rows = Rows.of(b, block * width, width, whole_block=True)
        # The start is the first step, from 0: where it is undefined, halving leads back toward 0.
        mode, step, sums = Array.new(b, size), sheet["start"].copy(), Array.new(b, derivatives.size)
        initial = {"joint": math.inf, "decrement": math.inf, "share": 1.0, "going": 1.0}
        held = {name: b.variable(value) for name, value in initial.items()}

        with b.loop(0, _MOST_PASSES, going=held["going"]):
            trial = Array.new(b, size)
            for k in trial.entries():
                trial[k] = b.load(held["share"]) * step[k] + mode[k]
            found = Sums.of(formula, derivatives.sums(b, rows, factor.times(trial)))
            newton, measures = _newton(factor, sheet, trial, found)
            inputs = {name: [b.load(address)] for name, address in held.items()} | {"measures": measures}
            verdict = _verdict(formula).finish(b, inputs | {"tolerance": [b.broadcast(b.argument("tolerance"))]})
            for best, new in ((mode, trial), (step, newton), (sums, found.whole)):
                best.take(new, b.cast(verdict["accepted"][0], b.mask))
            for name, address in held.items():
                b.store(verdict[name][0], address)

        # At a kink, or after a failure, the step that was not taken is no small correction.
        sheet["step"].fill(0.0)
        sheet["step"].take(step, b.compare("olt", b.load(held["decrement"]), 1e-2))
        sheet["mode"].take(mode)
        sheet["sums"].take(sums)
        sheet["joint"][0] = b.load(held["joint"])
        _conclude(formula, factor, sheet, Sums.of(formula, sums))
    return Kernel(b)


def _newton(factor: Sparse, sheet: dict[str, Array], trial: Array, found: Sums) -> tuple[Array, list[Register]]:
    """Newton's step from a trial point, and what `_verdict` asks about the two."""
    downhill, joint = factor.times(found.gradient, transposed=True), Array.of(trial.builder, [found.whole[0]])
    for k in trial.entries():
        away = trial[k] - sheet["target"][k]
        downhill[k] = 0 - (downhill[k] + trial[k] + sheet["pull"][k] * away)
        joint[0] += (trial[k] * trial[k] + sheet["pull"][k] * away * away) * 0.5
    hessian = Cholesky(_in_u(factor, found.hessian, sheet["pull"]), _positive)
    step = hessian.solve(downhill)
    return step, [joint[0], dot(downhill, step), hessian.least, dot(trial, trial), dot(step, step)]


def _verdict(formula: Formula) -> Program:
    """Takes a trial point that is no worse, and plans the step from it; or else shortens the step."""
    given = {name: SX.sym(name) for name in ("joint", "decrement", "share", "going", "tolerance")}
    measures = SX.sym("measures", 5)
    joint, decrement, least_pivot, trial_square, step_square = ca.vertsplit(measures)
    slack = 1e-12 * (1 + ca.fabs(given["joint"]))
    if formula.repeats:  # a solver's steps move with eta, so near a mode the gradient is surer than the value
        slack += ca.if_else(decrement < given["decrement"] / 2, 0.05 * ca.sqrt(given["decrement"]), 0)
    # A lane that has finished stays put, so that no subject's result depends on its neighbours.
    no_worse = ca.logic_and(given["going"], joint <= given["joint"] + slack)
    accepted = ca.logic_and(no_worse, ca.fabs(joint) + decrement < math.inf)
    decrement = ca.if_else(accepted, decrement, given["decrement"])
    reach = (_REACH + ca.sqrt(trial_square)) / ca.sqrt(step_square + 1e-300)
    # On a shoulder of the density the decrement is small too. Only going on tells a shoulder from a mode.
    firm = ca.logic_and(accepted, least_pivot > EIGENVALUE_FLOOR)
    enough = ca.if_else(firm, given["tolerance"], ca.fmin(given["tolerance"], 1e-12))
    outputs = {
        "accepted": accepted,
        "joint": ca.if_else(accepted, joint, given["joint"]),
        "decrement": decrement,
        "share": ca.if_else(accepted, ca.fmin(reach, 1), given["share"] * _SHORTER),
        "going": ca.logic_and(decrement > enough, ca.logic_or(accepted, given["share"] * given["going"] > 1e-9)),
    }
    return Program(given | {"measures": measures}, outputs)


def _conclude(formula: Formula, factor: Sparse, sheet: dict[str, Array], sums: Sums) -> None:
    b, size = sums.whole.builder, formula.effects
    curvature = Cholesky(_in_u(factor, sums.curvature, sheet["pull"]), _positive)
    weights = inverse = curvature.inverse()
    if formula.uses_information:
        inverse = Cholesky(_in_u(factor, sums.hessian, sheet["pull"]), _positive).inverse()
    sheet["log_determinant"][0] = 0.0
    for row in span(b, 0, size):
        sheet["log_determinant"][0] += elementary.log(curvature.pivots[row])
        for column in span(b, 0, size):
            sheet["weights"][row * size + column] = weights[row, column]
            sheet["inverse"][row * size + column] = inverse[row, column]
    lowered = Cholesky(_in_u(factor, sums.curvature, sheet["pull"], prior=1 - EIGENVALUE_FLOOR))
    sheet["floored"][0] = b.compare("ole", lowered.least, 0.0)
