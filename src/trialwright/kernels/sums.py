"""Sums over a subject's rows, with as little as can be left to do on each row.

A factor that no row changes waits until the sum is done, so sums that differ only by such factors are one. A sum of
logs is the log of a product, which takes one log for many rows.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import casadi as ca

from trialwright.kernels import elementary
from trialwright.kernels.arrays import Array
from trialwright.kernels.builder import Builder, Operand, Register
from trialwright.kernels.program import SELECT, Program

_DEEPEST = 12  # operations back from a sum's formula that are taken apart


@dataclass(frozen=True)
class _Term:
    """sign x the factors x a part or its log. The factors and the part are a program's instructions."""

    part: int
    is_log: bool = False
    sign: int = 1
    factors: tuple[int, ...] = ()


class Summands:
    """Takes apart a program's output "sums". In its place the program gives "parts" and "logs" on each row."""

    def __init__(self, program: Program, steady: Sequence[str]) -> None:
        """`steady` are the inputs that no row changes."""
        self._program, self._steady = program, set(program.decided_by(steady))
        self._found: dict[int, list[_Term]] = {}
        self.sums = [self._terms(position, _DEEPEST) for position in program.outputs["sums"]]
        terms = [term for own in self.sums for term in own]
        self.parts, self.logs = (
            list(dict.fromkeys(term.part for term in terms if term.is_log == kind)) for kind in (False, True)
        )
        factors = [factor for term in terms for factor in term.factors]
        program.give(sums=[], parts=self.parts, logs=self.logs, factors=factors)

    def _terms(self, position: int, depth: int) -> list[_Term]:
        if position not in self._found:
            terms = self._apart(position, depth - 1) if depth and position not in self._steady else []
            gains = len({term.part for term in terms}) == 1 or any(term.is_log for term in terms)
            self._found[position] = terms if gains else [_Term(position)]
        return self._found[position]

    def _apart(self, position: int, depth: int) -> list[_Term]:
        code, operands = self._program.code(position), self._program.operands(position)
        if code == ca.OP_LOG:
            return [_Term(operands[0], is_log=True)]
        if code in (ca.OP_ADD, ca.OP_SUB, ca.OP_NEG):
            signs = (1, 1) if code == ca.OP_ADD else (1, -1) if code == ca.OP_SUB else (-1,)
            pairs = zip(signs, operands, strict=True)
            return [replace(term, sign=sign * term.sign) for sign, own in pairs for term in self._terms(own, depth)]
        if code == ca.OP_MUL and not self._steady.isdisjoint(operands):
            other, factor = sorted(operands, key=self._steady.__contains__)
            return [replace(term, factors=(*term.factors, factor)) for term in self._terms(other, depth)]
        if code == ca.OP_IF_ELSE_ZERO:
            terms = self._terms(operands[1], depth)
            # Any other factor may be undefined for a subject on none of whose rows the condition holds.
            if all(self._program.code(factor) == ca.OP_CONST for term in terms for factor in term.factors):
                return [replace(term, part=self._only_if(operands[0], term)) for term in terms]
        return []

    def _only_if(self, condition: int, term: _Term) -> int:
        if term.is_log:
            return self._program.operation(SELECT, condition, term.part, self._program.constant(1.0))
        return self._program.operation(ca.OP_IF_ELSE_ZERO, condition, term.part)


class RunningSums:
    """Of `Summands`, over runs of at most so many rows."""

    def __init__(self, b: Builder, summands: Summands, rows: int) -> None:
        self._summands, self._of_logs = summands, Array.unset(b, rows, len(summands.logs))
        self._parts, self._logs = Array.of(b, [0.0] * len(summands.parts)), Array.new(b, len(summands.logs))

    def add(self, place: Register, present: Register | None, results: Mapping[str, Sequence[Register]]) -> None:
        """A row, at this place in its run, in the lanes that have it."""
        b = place.builder
        for k, value in enumerate(results["parts"]):
            self._parts[k] += b.select(present, value, 0.0) if present else value
        for k, value in enumerate(results["logs"]):
            self._of_logs[place, k] = b.select(present, value, 1.0) if present else value

    def end_run(self, rows: Register) -> None:
        if self._logs.size:
            with rows.builder.loop(0, self._logs.size) as k:
                self._logs[k] += _sum_of_logs(self._of_logs.column(k), rows)

    def totals(self, steady: Mapping[int, Operand]) -> list[Register]:
        """Given the values of the instructions that no row changes."""
        b, own = self._parts.builder, self._summands
        sums = {(part, False): self._parts[k] for k, part in enumerate(own.parts)}
        sums |= {(part, True): self._logs[k] for k, part in enumerate(own.logs)}
        totals = []
        for terms in own.sums:
            total = b.cast(-0.0, b.real)
            for term in terms:
                value = sums[term.part, term.is_log]
                for factor in term.factors:
                    value = value * steady[factor]
                total = total + value if term.sign > 0 else total - value
            totals.append(total)
        return totals


def _sum_of_logs(values: Array, count: Register) -> Register:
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
