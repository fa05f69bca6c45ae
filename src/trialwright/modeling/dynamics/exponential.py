"""A linear system advanced exactly, by the exponential of its matrix.

With constant inputs c, y' = A y + c is linear in (y, 1). Its matrix is halved until a Taylor polynomial is exact to
rounding, and the result squared as many times (Moler and Van Loan 2003). Unlike a sum of exponentials, that needs no
eigenvalues, so equal rates are no special case. Flows between compartments are not negative, so nothing cancels in the
squares, and an amount keeps its relative accuracy however far it has decayed.
"""

import math
from collections.abc import Mapping

import numpy as np

from trialwright.expressions.calculus import ONE, ZERO, largest, plus, product, total
from trialwright.expressions.functions import held, where
from trialwright.expressions.graph import Expression, is_constant, substitute, walk
from trialwright.expressions.stages import Assign, Stage, While
from trialwright.modeling.decays import relative_expm1
from trialwright.modeling.dynamics.clock import CLOCK, FAULT, STOP, Fault, failing, own
from trialwright.modeling.dynamics.matrices import Matrix, applied, multiplied, reachable, with_diagonal
from trialwright.modeling.dynamics.system import System

_ORDER, _SMALL_NORM = 8, 1 / 8  # the polynomial's error is then 2e-13 for each unit of the whole step's norm
_MOST_SQUARES = 40  # each doubles the rounding error of the slowest rate, which is then 1e-4
_SQUARES = own("squares")


def flow_of(system: System) -> Matrix:
    """The states that hold the exponential of A for the last stretch of time."""
    return {cell: own("flow", *cell) for cell in reachable(system.jacobian, system.size)}


def exponential(system: System, infusions: Mapping[int, Expression]) -> list[Stage]:
    """From `CLOCK` to `STOP`."""
    size, length = system.size, STOP - CLOCK
    inputs = [plus(rate, infusions.get(k, ZERO)) for k, rate in enumerate(_without_amounts(system))]
    entries = system.jacobian | {(k, size): rate for k, rate in enumerate(inputs) if rate is not ZERO}
    stored = {entry: own("rate", k) for k, entry in enumerate(dict.fromkeys(entries.values()))}
    matrix = {cell: stored[entry] for cell, entry in entries.items()}
    flow = {cell: own("flow", *cell) for cell in reachable(matrix, size + 1) if cell != (size, size)}
    whole = flow | {(size, size): ONE}

    uncoupled = all(column in (row, size) for row, column in matrix)
    found = _of_numbers(matrix, flow, length) if uncoupled else _by_squaring(matrix, flow, length, size)
    amounts = applied(whole, [*system.amounts, ONE])[:size]
    undefined = ~(total(map(abs, amounts)) < math.inf)
    moved = dict(zip(system.amounts, amounts, strict=True)) | {
        CLOCK: STOP,
        FAULT: failing((undefined, Fault.UNDEFINED)),
    }
    return [Assign.of({state: entry for entry, state in stored.items()}), *found, Assign.of(moved, exact=False)]


def _of_numbers(matrix: Matrix, flow: Matrix, length: Expression) -> list[Stage]:
    """Where no compartment feeds another."""
    changes = {}
    for (row, column), state in flow.items():
        exponent = product(matrix.get((row, row), ZERO), length)
        changes[state] = np.exp(exponent) if row == column else matrix[row, column] * length * relative_expm1(exponent)
    return [Assign.of(changes, exact=False)]


def _by_squaring(matrix: Matrix, flow: Matrix, length: Expression, size: int) -> list[Stage]:
    # A flow that never comes back leaves the eigenvalues as they are, so its size, and its units, do not count.
    returning = [(row, column) for row, column in matrix if (column, row) in flow and row <= column]
    speeds = [
        abs(matrix[row, column]) if row == column else np.sqrt(abs(matrix[row, column] * matrix[column, row]))
        for row, column in returning
        if (column, row) in matrix
    ]
    speeds += [abs(entry) for (row, column), entry in matrix.items() if (column, row) in flow.keys() - matrix.keys()]
    norm = total(speeds) * abs(length)
    longest_chain = max(sum(own == row for own, _ in flow) for row in range(size))
    # Each link of a chain takes one order of the polynomial, or else further squares.
    needed = largest(
        np.ceil(np.log2(norm / _SMALL_NORM + 1e-300)), 0 if longest_chain <= 4 else min(longest_chain // 2, 6)
    )
    squares = held(where(needed <= _MOST_SQUARES, needed, 0))
    scaled = {cell: entry * (length * held(np.exp2(-squares))) for cell, entry in matrix.items()}

    polynomial = with_diagonal({}, size + 1, 1 / math.factorial(_ORDER))
    for order in reversed(range(_ORDER)):
        polynomial = with_diagonal(multiplied(scaled, polynomial), size + 1, 1 / math.factorial(order))
    square = multiplied(flow, flow | {(size, size): ONE})
    first = {state: polynomial.get(cell, ZERO) for cell, state in flow.items()}
    first |= {_SQUARES: squares, FAULT: failing((needed > _MOST_SQUARES, Fault.TOO_FAST))}
    again = {state: square[cell] for cell, state in flow.items()} | {_SQUARES: _SQUARES - 1}
    return [Assign.of(first, exact=False), While(_SQUARES > 0, (Assign.of(again, exact=False),))]


def _without_amounts(system: System) -> list[Expression]:
    """The rates when all amounts are 0, and `ZERO` for those that are then 0 whatever the parameters."""
    rates, vanishing = substitute(system.rates, dict.fromkeys(system.amounts, 0)), set()
    for item in walk(rates):
        zeros = [part in vanishing for part in item.arguments]
        if is_constant(item, 0) or {
            "multiply": any(zeros),
            **dict.fromkeys(["divide", "negative", "power"], any(zeros[:1])),
            **dict.fromkeys(["add", "subtract"], all(zeros)),
            **dict.fromkeys(["where", "lookup"], all(zeros[1:])),
        }.get(item.operation):
            vanishing.add(item)
    return [ZERO if rate in vanishing else rate for rate in rates]
