"""Straight-line CasADi formulas as vector instructions."""

from collections.abc import Callable, Collection, Container, Iterable, Mapping, Sequence
from functools import reduce
from operator import or_
from typing import Any

import casadi as ca
from casadi import SX

from trialwright.kernels import elementary
from trialwright.kernels.builder import Builder, Operand, Register

SELECT = -1  # CasADi writes a selection as the sum of two terms that are each zero half the time

Inputs = Mapping[str, Sequence[Operand] | Callable[[int], Operand]]  # a function is asked only for those that are used


def _real(function: Callable[..., Register]) -> Callable[..., Register]:
    return lambda b, *operands: function(*(b.cast(operand, b.real) for operand in operands))


def _logical(instruction: str) -> Callable[..., Register]:
    return lambda b, x, y=True: b.binary(instruction, b.cast(x, b.mask), y)


def _lane_by_lane(name: str) -> Callable[..., Register]:
    def call(x: Register) -> Register:
        b = x.builder
        return b.vector([b.call("double", name, b.lane(x, position)) for position in range(b.width)])

    return _real(call)


_INSTRUCTIONS: dict[int, Callable[..., Register]] = {
    ca.OP_ADD: _real(Register.__add__),
    ca.OP_SUB: _real(Register.__sub__),
    ca.OP_MUL: _real(Register.__mul__),
    ca.OP_INV: lambda b, x: b.cast(1.0, b.real) / x,
    ca.OP_SQ: _real(lambda x: x * x),
    ca.OP_TWICE: _real(lambda x: x + x),
    ca.OP_NEG: lambda b, x: b.write(b.real, f"fneg {b.cast(x, b.real)}"),
    ca.OP_EXP: _real(elementary.exp),
    ca.OP_EXPM1: _real(elementary.expm1),
    ca.OP_LOG: _real(elementary.log),
    ca.OP_LOG1P: _real(elementary.log1p),
    ca.OP_SQRT: lambda b, x: b.intrinsic("sqrt", x),
    ca.OP_FABS: lambda b, x: b.intrinsic("fabs", x),
    ca.OP_FLOOR: lambda b, x: b.intrinsic("floor", x),
    ca.OP_CEIL: lambda b, x: b.intrinsic("ceil", x),
    ca.OP_FMAX: lambda b, x, y: b.select(b.compare("ogt", x, y), x, y),
    ca.OP_FMIN: lambda b, x, y: b.select(b.compare("olt", x, y), x, y),
    ca.OP_SIGN: lambda b, x: b.select(b.compare("ogt", x, 0.0), 1.0, b.select(b.compare("olt", x, 0.0), -1.0, x)),
    ca.OP_LT: lambda b, x, y: b.compare("olt", x, y),
    ca.OP_LE: lambda b, x, y: b.compare("ole", x, y),
    ca.OP_EQ: lambda b, x, y: b.compare("oeq", x, y),
    ca.OP_NE: lambda b, x, y: b.compare("une", x, y),
    ca.OP_NOT: _logical("xor"),
    ca.OP_AND: _logical("and"),
    ca.OP_OR: _logical("or"),
    ca.OP_IF_ELSE_ZERO: lambda b, condition, x: b.select(condition, x, 0.0),
    SELECT: Builder.select,
    ca.OP_SIN: _lane_by_lane("sin"),
    ca.OP_COS: _lane_by_lane("cos"),
    ca.OP_ATAN: _lane_by_lane("atan"),
}
# Rounded once each, as NumPy rounds them: with no reciprocal, and no product fused with a sum.
_EXACT = {ca.OP_ADD: "fadd", ca.OP_SUB: "fsub", ca.OP_MUL: "fmul", ca.OP_DIV: "fdiv"}
# Operations whose result jumps, so that the last digit of an operand can decide it.
MASKS = {ca.OP_LT, ca.OP_LE, ca.OP_EQ, ca.OP_NE, ca.OP_NOT, ca.OP_AND, ca.OP_OR}
_JUMPS = {ca.OP_FLOOR, ca.OP_CEIL, ca.OP_SIGN, *MASKS}


class Program:
    """Named vectors of outputs from named vectors of inputs, which may arrive in stages.

    For speed, x / y is x * (1 / y), and products fuse with sums. A model's formulas cannot always bear that: it makes
    floor(49 / 49) zero. Given `exact`, those outputs and whatever leads to a jump are rounded as NumPy rounds them,
    unless they depend on the input `continuous`, whose values fall on a jump with probability 0.
    """

    def __init__(
        self,
        inputs: Mapping[str, SX],
        outputs: Mapping[str, SX],
        exact: Collection[str] | None = None,
        continuous: str = "",
    ) -> None:
        self.sizes = {name: symbols.numel() for name, symbols in inputs.items()}
        self._instructions: list[tuple[int, Any]] = []
        self._needs: list[int] = []  # the inputs that each instruction depends on, as a bit for each
        self._known: dict[tuple[int, Any], int] = {}
        self._quotients: dict[int, tuple[int, ...]] = {}  # the dividend and divisor of each product with a reciprocal
        self.outputs = {name: [0] * formulas.numel() for name, formulas in outputs.items()}
        function = ca.Function("program", list(inputs.values()), [ca.densify(item) for item in outputs.values()])
        self._read(function, list(inputs), list(outputs))
        self._exact = set() if exact is None else self._make_exact(exact, continuous)
        self.give()

    def give(self, **outputs: list[int]) -> None:
        """Adds or replaces outputs, by their instructions."""
        self.outputs |= outputs
        self.results = [position for positions in self.outputs.values() for position in positions]
        self._live = self.leading_to(self.results, ())

    def constant(self, value: float) -> int:
        return self._add(ca.OP_CONST, value, 0)

    def _read(self, function: ca.Function, inputs: list[str], outputs: list[str]) -> None:
        slots: dict[int, int] = {}
        for k in range(function.n_instructions()):
            code = function.instruction_id(k)
            given, target = function.instruction_input(k), function.instruction_output(k)
            if code == ca.OP_OUTPUT:
                self.outputs[outputs[target[0]]][target[1]] = slots[given[0]]
            elif code == ca.OP_INPUT:
                slots[target[0]] = self._add(code, (inputs[given[0]], given[1]), 1 << given[0])
            elif code == ca.OP_CONST:
                slots[target[0]] = self.constant(function.instruction_constant(k))
            else:
                slots[target[0]] = self.operation(code, *(slots[slot] for slot in given))

    def operation(self, code: int, *operands: int) -> int:
        if code == ca.OP_DIV:  # derivatives divide by the same thing again and again
            product = self.operation(ca.OP_MUL, operands[0], self.operation(ca.OP_INV, operands[1]))
            self._quotients[product] = operands
            return product
        if code == ca.OP_IF_ELSE_ZERO and self._is_zero_unless(*operands):
            return operands[1]
        if code in (ca.OP_ADD, ca.OP_MUL):
            operands = tuple(sorted(operands))
        if code == ca.OP_ADD and (selection := self._selection(*operands) or self._selection(*operands[::-1])):
            code, operands = SELECT, selection
        return self._add(code, operands, reduce(or_, map(self._needs.__getitem__, operands)))

    def _is_zero_unless(self, condition: int, value: int) -> bool:
        """Derivatives pass back through the same conditions again and again."""
        while self.code(value) in (ca.OP_IF_ELSE_ZERO, ca.OP_NEG):
            *conditions, value = self.operands(value)
            if condition in conditions:
                return True
        return False

    def _selection(self, yes: int, no: int) -> tuple[int, int, int] | None:
        (yes_code, when_yes), (no_code, when_no) = self._instructions[yes], self._instructions[no]
        if yes_code == no_code == ca.OP_IF_ELSE_ZERO and self._instructions[when_no[0]] == (ca.OP_NOT, when_yes[:1]):
            return when_yes[0], when_yes[1], when_no[1]
        return None

    def _add(self, code: int, detail: Any, needs: int) -> int:
        if (code, detail) not in self._known:
            self._known[code, detail] = len(self._instructions)
            self._instructions.append((code, detail))
            self._needs.append(needs)
        return self._known[code, detail]

    def _make_exact(self, outputs: Collection[str], continuous: str) -> set[int]:
        """Turns products with reciprocals back into quotients, and gives the instructions that must not fuse."""
        roots = [position for name in outputs for position in self.outputs[name]]
        for code, detail in self._instructions:
            roots += detail if code in _JUMPS else detail[:1] if code == ca.OP_IF_ELSE_ZERO else ()
        spared = self._bits([continuous])
        exact = {position for position in roots if not self._needs[position] & spared}
        for position in reversed(range(len(self._instructions))):
            if position in exact and position in self._quotients:
                self._instructions[position] = ca.OP_DIV, self._quotients[position]
            code, detail = self._instructions[position]
            if position in exact and code not in (ca.OP_INPUT, ca.OP_CONST):
                exact.update(detail)
        return exact

    def code(self, position: int) -> int:
        """CasADi's, of the instruction's operation."""
        return self._instructions[position][0]

    def operands(self, position: int) -> Sequence[int]:
        code, detail = self._instructions[position]
        return () if code in (ca.OP_INPUT, ca.OP_CONST) else detail

    def leading_to(self, wanted: Iterable[int], known: Container[int]) -> list[int]:
        """The instructions to write for these, in order."""
        found, waiting = set[int](), list(wanted)
        while waiting:
            if (position := waiting.pop()) not in found and position not in known:
                found.add(position)
                waiting += self.operands(position)
        return sorted(found)

    def decided_by(self, inputs: Iterable[str]) -> list[int]:
        """The instructions that need no other inputs, in order."""
        others = ~self._bits(list(inputs))
        return [position for position in self._live if not self._needs[position] & others]

    def _bits(self, inputs: Container[str]) -> int:
        return sum(1 << k for k, name in enumerate(self.sizes) if name in inputs)

    def start(self, builder: Builder, inputs: Inputs) -> dict[int, Operand]:
        """Writes whatever these inputs alone decide, for `finish` to use later inside a loop."""
        return self.write(builder, self.decided_by(inputs), inputs, {})

    def finish(
        self, builder: Builder, inputs: Inputs, started: Mapping[int, Operand] | None = None
    ) -> dict[str, list[Register]]:
        values = self.write(builder, self.leading_to(self.results, started or {}), inputs, started or {})
        return {
            name: [builder.cast(values[position], builder.real) for position in positions]
            for name, positions in self.outputs.items()
        }

    def write(
        self, builder: Builder, positions: Iterable[int], inputs: Inputs, known: Mapping[int, Operand]
    ) -> dict[int, Operand]:
        """The values of these instructions, beside the known ones."""
        values = dict(known)
        for position in positions:
            code, detail = self._instructions[position]
            if code == ca.OP_INPUT:
                given = inputs[detail[0]]
                values[position] = given(detail[1]) if callable(given) else given[detail[1]]
            elif code == ca.OP_CONST:
                values[position] = detail
            elif code in _EXACT and position in self._exact:
                left, right = (builder.cast(values[operand], builder.real) for operand in detail)
                values[position] = builder.binary(_EXACT[code], left, right)
            else:
                values[position] = _INSTRUCTIONS[code](builder, *[values[operand] for operand in detail])
        return values
