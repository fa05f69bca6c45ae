"""The integral of any hazard that reads no compartment, by adaptive steps inside the subject loop.

A step is the four-point Lobatto rule with its seven-point Kronrod extension (Gander and Gautschi 2000). Both have the
step's ends among their nodes, so neither a jump nor a brief peak after a dose can hide there. Steps run back from the
end of the interval, and stop at each knot.

A hazard that may be infinite where its time begins, as a Weibull's is, is integrated over the log of that time. A power
of time is then an exponential, which is followed down until what is left of it is negligible.
"""

import math
from collections.abc import Mapping
from functools import reduce

import numpy as np

from trialwright.expressions.calculus import dependents
from trialwright.expressions.functions import held, where
from trialwright.expressions.graph import Expression, Value, leaf
from trialwright.expressions.rewriting import JUMPS
from trialwright.expressions.stages import Assign, Stage, While
from trialwright.modeling.hazards.forms import BETWEEN, CLOCK, Piecewise, folded, runs

TOLERANCE = 1e-8  # of a step, relative to the integral so far
_INNER = (math.sqrt(2 / 3), math.sqrt(1 / 5))
_NODES = (-1, -_INNER[0], -_INNER[1], 0, _INNER[1], _INNER[0], 1)
_KRONROD = np.array([77, 432, 625, 672, 625, 432, 77]) / 2940
_LOBATTO = np.array([1, 0, 5, 0, 5, 0, 1]) / 12

_FIRST_STEP = 1.5  # in log time: what a power near 1 allows
_SAFETY, _MOST_SHRINKAGE, _MOST_GROWTH = 0.8, 0.2, 4.0
_SHORTEST = 1e-11  # of the first step; one that straddles a jump is accepted at this length
_LEAST_DEPTH, _MOST_DEPTH = 12.0, 650.0  # in log time; further down, the time itself would underflow
_MOST_STEPS = 20_000


def may_be_singular(hazard: Expression) -> bool:
    """Whether it takes a log, a root or a quotient of what depends on the clock."""
    return any(
        (item.operation in ("log", "sqrt", "logit") and runs(item.arguments[0]))
        or (item.operation == "divide" and runs(item.arguments[1]))
        or (item.operation == "power" and runs(item.arguments[0]) and not _is_whole(item.arguments[1]))
        for item in dependents([hazard], {CLOCK})
    )


def quadrature(
    name: str, hazard: Piecewise, start: Value, end: Value, at_risk: Expression, ages: Mapping[Expression, Value]
) -> tuple[list[Stage], Expression]:
    """The stages, and the state in which they leave the integral: NaN if the hazard is negative or undefined.

    `ages` are the clock and any times since an event, each with the time at which it is 0.
    """
    total, upper, proposal, going, steps = (
        leaf("state", ("hazard", name, part)) for part in ("total", "upper", "proposal", "going", "steps")
    )
    in_logs = may_be_singular(hazard.formula)
    origin = reduce(np.maximum, ages.values())

    def position(time: Value) -> Value:
        if not in_logs:
            return time
        return where(time > origin, np.log(where(time > origin, time - origin, 1)), -_MOST_DEPTH)

    def times_at(x: Value) -> dict[Expression, Value]:
        if not in_logs:
            return {CLOCK: x}
        # An age that begins at the origin is the exponential itself, however small that is beside the clock.
        return {age: np.exp(x) if len(ages) == 1 else (origin - zero) + np.exp(x) for age, zero in ages.items()}

    bottom, top = position(start), position(end)
    stop = bottom
    for knot in map(position, hazard.knots):
        stop = where((knot > stop) & (knot < upper), knot, stop)
    reaches = upper - stop <= proposal
    lower = where(reaches, stop, upper - proposal)
    length, middle = upper - lower, (upper + lower) / 2
    between = {BETWEEN: times_at(middle)[CLOCK]}
    points = [lower, *(middle + length * (node / 2) for node in _NODES[1:-1]), upper]
    formula = where(at_risk, hazard.formula, 0)  # on other rows, a column that it reads may be missing
    values = [folded(formula, times_at(x) | between) * (np.exp(x) if in_logs else 1) for x in points]
    part = length * reduce(np.add, [weight * value for weight, value in zip(_KRONROD, values, strict=True)])

    fixed: list[Value] = list(map(held, values))
    size, whole = abs(held(part)) + 1e-300, abs(held(total + part)) + 1e-300
    gap = abs(
        held(length) * reduce(np.add, [own * value for own, value in zip(_KRONROD - _LOBATTO, fixed, strict=True)])
    )
    # The gap is the error of the rule of order 6. That of the rule of order 10 is about its 5/3 power, as in QUADPACK.
    error = (gap if _is_rough(hazard.formula) else gap * np.sqrt(gap / size) / 30) / (TOLERANCE * whole)
    first = np.minimum(top - bottom, _FIRST_STEP) if in_logs else top - bottom
    accepted = (error <= 1) | (proposal < _SHORTEST * first)
    defined = (reduce(np.minimum, fixed) >= 0) & (size < np.inf) & (steps < _MOST_STEPS)
    finished = accepted & (lower <= bottom)
    if in_logs:
        faded = (fixed[0] <= TOLERANCE * whole / 100) & (bottom == -_MOST_DEPTH) & (lower < top - _LEAST_DEPTH)
        defined &= ~(accepted & (lower <= -_MOST_DEPTH) & ~faded)
        finished |= accepted & faded
    growth = np.clip(_SAFETY / np.sqrt(np.sqrt(np.sqrt(error + 1e-30))), _MOST_SHRINKAGE, _MOST_GROWTH)
    step = {
        total: where(defined, total + where(accepted, part, 0), math.nan),
        upper: where(accepted, lower, upper),
        proposal: held(where(accepted & reaches, proposal, length * growth)),
        going: defined & ~finished,
        steps: steps + 1,
    }
    begin = {total: 0, upper: top, proposal: held(first), going: at_risk, steps: 0}
    return [Assign.of(begin), While(going, (Assign.of(step, exact=False),))], total


def _is_whole(exponent: Expression) -> bool:
    return exponent.operation == "constant" and exponent.label >= 0 and exponent.label.is_integer()


def _is_rough(hazard: Expression) -> bool:
    """Whether it has jumps or kinks whose places are not known."""
    return any(item.operation in (*JUMPS, "minimum", "maximum", "absolute") for item in dependents([hazard], {CLOCK}))
