"""The kernel that finds each unit's most probable random effects, by Newton's method with step halving."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

import casadi as ca
from casadi import SX

from trialwright.estimation.likelihood.derivatives import Sums, derivatives_of
from trialwright.estimation.likelihood.formula import Formula
from trialwright.kernels import elementary
from trialwright.kernels.arrays import Array, Sparse, dot, each_cell, span, times, triangle
from trialwright.kernels.builder import INTEGER, Builder, Register
from trialwright.kernels.cholesky import Cholesky
from trialwright.kernels.machine import Kernel
from trialwright.kernels.program import Program
from trialwright.kernels.rows import Rows
from trialwright.kernels.sheets import Sheet
from trialwright.kernels.sweeps import GradientSweep
from trialwright.kernels.tape import had_room

EIGENVALUE_FLOOR = 0.5
_MOST_PASSES, _MOST_COSTLY_PASSES = 200, 30  # the second after BFGS, at parameters so wild that it has failed
_MOST_SECANTS = 20  # and three more for each effect
_WILD = 1e3  # a change in f, over which the gradients say little of the curvature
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
        guess=size * (size + 1) // 2 * derivatives_of(formula).is_costly,  # see `_approach`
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
    """Each block of units iterates until all of its lanes have a Newton decrement below `tolerance`.

    A block with an undefined unit lowers the integer `chances`, and none is begun once that is 0 or less.
    """
    derivatives, b = derivatives_of(formula), Builder(width)
    chances = b.argument("chances")
    with b.loop(b.begin, b.end) as block, b.when(b.compare("sgt", b.load(chances, INTEGER), 0)):
        sheet, factor = mode_sheet(formula).parts(b, block * width), factor_of(b, formula)
        rows, tolerance = Rows.of(b, block * width, width, whole_block=True), b.broadcast(b.argument("tolerance"))
        start = _approach(formula, factor, sheet, rows, tolerance) if derivatives.is_costly else sheet["start"]
        sums = Array.new(b, derivatives.size)

        def newton(trial: Array, _: _Best) -> _Look:
            found = Sums.of(formula, derivatives.sums(b, rows, factor.times(trial)))
            joint, downhill = _joint(factor, sheet, trial, found.whole[0], found.gradient)
            hessian = Cholesky(_in_u(factor, found.hessian, sheet["pull"]), _positive)
            return _Look(joint, downhill, hessian.solve(downhill), hessian.least, [(sums, found.whole)])

        best = _descend(
            formula, start, tolerance, _MOST_COSTLY_PASSES if derivatives.is_costly else _MOST_PASSES, newton
        )
        sheet["step"].take(best.last_step())
        sheet["mode"].take(best.mode)
        sheet["sums"].take(sums)
        sheet["joint"][0] = b.load(best.held["joint"])
        _conclude(formula, factor, sheet, Sums.of(formula, sums))
        with b.when(b.any(b.compare("uge", sheet["joint"][0], math.inf))), b.when(had_room(b)):
            b.store(b.load(chances, INTEGER) - 1, chances)
    return Kernel(b)


def _approach(formula: Formula, factor: Sparse, sheet: dict[str, Array], rows: Rows, tolerance: Register) -> Array:
    """A start so near the mode that one Hessian is enough, by BFGS (Nocedal and Wright 2006, equation 6.17).

    It begins with the sheet's guess at the rows' Hessian in eta, as from nearby parameters; 0 will do.
    """
    b, size = tolerance.builder, formula.effects
    guess = sheet["guess"].part(0, size, size, symmetric=True)
    inverse = Cholesky(_in_u(factor, guess, sheet["pull"]), _positive).inverse()
    sweep, before = GradientSweep(formula.step, formula.term, formula.term, SX(0, 1), in_shared=0), Array.new(b, size)

    def secant(trial: Array, best: _Best) -> _Look:
        given = {"effects": factor.times(trial).values(), "weights": []}
        term, gradient = sweep.write(b, rows, given, Array.new(b, 0))
        joint, downhill = _joint(factor, sheet, trial, term[0], gradient.row(0))
        move, change = Array.new(b, size), Array.new(b, size)
        for k in move.entries():
            move[k], change[k] = trial[k] - best.mode[k], before[k] - downhill[k]
        curving, image = dot(move, change), times(inverse, change)
        stretch, rise = dot(change, image) / curving + 1, joint - b.load(best.held["joint"])
        usable = b.select(b.compare("ogt", curving, 0.0), b.compare("olt", b.intrinsic("fabs", rise), _WILD), 0.0)
        usable, scale = b.cast(usable, b.mask), b.cast(1.0, b.real) / curving
        for cell, row, column in each_cell(b, triangle(size)):
            added = (stretch * move[row] - image[row]) * move[column] - move[row] * image[column]
            inverse[cell] += b.select(usable, added * scale, 0.0)
        return _Look(joint, downhill, times(inverse, downhill), b.cast(1.0, b.real), [(before, downhill)])

    best = _descend(formula, sheet["start"], tolerance, _MOST_SECANTS + 3 * size, secant)
    start = best.last_step()
    for k in start.entries():
        start[k] += best.mode[k]
    return start


@dataclass(frozen=True)
class _Look:
    """What a pass over the rows tells of a trial point."""

    joint: Register
    downhill: Array  # minus f's gradient
    step: Array
    least_pivot: Register
    kept: list[tuple[Array, Array]]  # if the point is accepted, the first of each pair takes the second's values


@dataclass(frozen=True)
class _Best:
    mode: Array
    step: Array
    held: dict[str, Register]  # the addresses of what `_verdict` hands on

    def last_step(self) -> Array:
        """0 at a kink, or after a failure, where the step that was not taken is no small correction."""
        b, step = self.step.builder, Array.new(self.step.builder, self.step.size)
        step.take(self.step, b.compare("olt", b.load(self.held["decrement"]), 1e-2))
        return step


def _descend(
    formula: Formula, start: Array, tolerance: Register, passes: int, look: Callable[[Array, _Best], _Look]
) -> _Best:
    """The start is the first step, from 0: where it is undefined, halving leads back toward 0."""
    b, initial = tolerance.builder, {"joint": math.inf, "decrement": math.inf, "share": 1.0, "going": 1.0}
    best = _Best(Array.new(b, start.size), start.copy(), {name: b.variable(value) for name, value in initial.items()})
    with b.loop(0, passes, going=best.held["going"]):
        trial = Array.new(b, start.size)
        for k in trial.entries():
            trial[k] = b.load(best.held["share"]) * best.step[k] + best.mode[k]
        seen = look(trial, best)
        squares = dot(trial, trial), dot(seen.step, seen.step)
        inputs = {name: [b.load(address)] for name, address in best.held.items()} | {"tolerance": [tolerance]}
        inputs["measures"] = [seen.joint, dot(seen.downhill, seen.step), seen.least_pivot, *squares]
        verdict = _verdict(formula).finish(b, inputs)
        for old, new in [(best.mode, trial), (best.step, seen.step), *seen.kept]:
            old.take(new, b.cast(verdict["accepted"][0], b.mask))
        for name, address in best.held.items():
            b.store(verdict[name][0], address)
    return best


def _joint(
    factor: Sparse, sheet: dict[str, Array], trial: Array, term: Register, gradient: Array
) -> tuple[Register, Array]:
    """f and minus its gradient in u, from the sum of the rows' terms and its gradient in eta."""
    downhill, joint = factor.times(gradient, transposed=True), Array.of(trial.builder, [term])
    for k in trial.entries():
        away = trial[k] - sheet["target"][k]
        downhill[k] = 0 - (downhill[k] + trial[k] + sheet["pull"][k] * away)
        joint[0] += (trial[k] * trial[k] + sheet["pull"][k] * away * away) * 0.5
    return joint[0], downhill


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
    least_share = 1e-4 if formula.repeats else 1e-9  # below that, a solver's value is no guide
    hopeful = ca.if_else(given["joint"] < math.inf, given["share"] > least_share, trial_square > 1e-6)
    outputs = {
        "accepted": accepted,
        "joint": ca.if_else(accepted, joint, given["joint"]),
        "decrement": decrement,
        "share": ca.if_else(accepted, ca.fmin(reach, 1), given["share"] * _SHORTER),
        "going": ca.logic_and(decrement > enough, ca.logic_or(accepted, hopeful * given["going"])),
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
