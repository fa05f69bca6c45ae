"""A sum of logs as the log of a product, which takes one log for many rows."""

import math

import casadi as ca
from casadi import SX

from trialwright.kernels import elementary
from trialwright.kernels.arrays import Array
from trialwright.kernels.builder import Register

_DEEPEST = 12  # additions that are searched for logs


def apart_from_logs(term: SX, depth: int = _DEEPEST) -> tuple[SX, list[tuple[float, SX]]]:
    """The rest, and the pairs (c, x), for which the term is the rest plus the sum of c log(x)."""
    code = term.op() if term.nnz() and depth else ca.OP_CONST
    if code == ca.OP_LOG:
        return SX(0), [(1.0, term.dep(0))]
    if code == ca.OP_IF_ELSE_ZERO:
        rest, logs = apart_from_logs(term.dep(1), depth - 1)
        logs = [(factor, ca.if_else(term.dep(0), x, 1)) for factor, x in logs]
        return (ca.if_else(term.dep(0), rest, 0), logs) if logs else (term, [])
    rest, logs = SX(0), []
    for factor, part in _summands(term, code):
        own, found = apart_from_logs(part, depth - 1)
        rest, logs = rest + factor * own, logs + [(factor * inner, x) for inner, x in found]
    return (rest, logs) if logs else (term, [])


def _summands(term: SX, code: int) -> list[tuple[float, SX]]:
    if code in (ca.OP_ADD, ca.OP_SUB):
        return [(1, term.dep(0)), (1 if code == ca.OP_ADD else -1, term.dep(1))]
    if code == ca.OP_MUL:
        return [(float(term.dep(k)), term.dep(1 - k)) for k in range(2) if term.dep(k).is_constant()]
    return [(-1, term.dep(0))] if code == ca.OP_NEG else []


def sum_of_logs(values: Array, count: Register) -> Register:
    """Of the first so many. In a lane where the product leaves the range of normal numbers, each log is taken."""
    b = values.builder
    product, least = Array.of(b, [1.0]), Array.of(b, [1.0])
    with b.loop(0, count) as k:
        product[0] *= values[k]
        least[0] = b.select(b.compare("olt", least[0], product[0]), least[0], product[0])
    unsafe = b.binary("or", b.compare("ult", least[0], b.precision.least), b.compare("uge", product[0], math.inf))
    total = Array.of(b, [b.select(unsafe, 0.0, elementary.log_of_normal(product[0]))])
    with b.when(b.any(unsafe)), b.loop(0, count) as k:
        total[0] += b.select(unsafe, elementary.log(values[k]), 0.0)
    return total[0]
