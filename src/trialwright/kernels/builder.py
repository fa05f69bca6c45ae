"""Writes a kernel as LLVM IR text, which is many times quicker than building it with `llvmlite.ir`."""

import ctypes
import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from trialwright.expressions.precision import DOUBLE, Precision

INTEGER, POINTER, FLAG = "i64", "ptr", "i1"
_HEADER = 16  # numbers at the start of the scratch: whole vectors of any width
_MOST_ON_STACK = 256  # vectors in one array


@dataclass(slots=True, eq=False)  # a frozen one takes three times as long to make
class Register:
    """A value in the kernel. Arithmetic on it writes an instruction; a pointer plus n is n doubles further on."""

    builder: "Builder"
    type: str
    name: str

    def __str__(self) -> str:
        return f"{self.type} {self.name}"

    def __add__(self, other: "Operand") -> "Register":
        if self.type == POINTER:
            return self.builder.write(POINTER, f"getelementptr double, {self}, {self.builder.cast(other, INTEGER)}")
        return self.builder.arithmetic("add", self, other)

    def __sub__(self, other: "Operand") -> "Register":
        return self.builder.arithmetic("sub", self, other)

    def __mul__(self, other: "Operand") -> "Register":
        return self.builder.arithmetic("mul", self, other)

    def __truediv__(self, other: "Operand") -> "Register":
        return self.builder.arithmetic("div", self, other)

    def __rsub__(self, other: float) -> "Register":
        return self.builder.cast(other, self.type) - self

    __radd__, __rmul__ = __add__, __mul__


Operand = Register | float


class Builder:
    """One function, `kernel(arguments, begin, end, scratch)`, on vectors of `width` numbers.

    `arguments` is a table of the addresses and integers that the kernel asks for by name. It does the items from
    `begin` to `end`, with `scratch` as working memory of its own. That starts with two integers: how many numbers the
    tape has room for, and a flag that the kernel sets if that was too few. The reserved memory follows, then the tape.
    A vector in the kernel's own memory has its `precision`, and takes the room of `stride` doubles.
    """

    def __init__(self, width: int, precision: Precision = DOUBLE) -> None:
        self.width, self.precision, self.stride = width, precision, width * precision.bits // DOUBLE.bits
        self.real, self.doubles = f"<{width} x {precision.name}>", f"<{width} x double>"
        self.bits, self.indexes, self.mask = (f"<{width} x i{bits}>" for bits in (precision.bits, 32, 1))
        self.begin, self.end = Register(self, INTEGER, "%begin"), Register(self, INTEGER, "%end")
        self.scratch = Register(self, POINTER, "%scratch")
        self.tape = Register(self, POINTER, "%tape")
        self.reserved, self.overrun = _HEADER, 0  # numbers before the tape, and that may be written past its end
        self.arguments: dict[str, Register] = {}
        self._entry: list[str] = []
        self._lines: list[str] = []
        self._declarations: dict[str, None] = {}

    def text(self) -> str:
        return "\n".join(
            [
                "define void @kernel(ptr %arguments, i64 %begin, i64 %end, ptr %scratch) nounwind {",
                f"%tape = getelementptr double, ptr %scratch, i64 {self.reserved}",
                *self._entry,
                *self._lines,
                "ret void\n}",
                *self._declarations,
            ]
        )

    def write(self, type: str, instruction: str) -> Register:
        name = f"%v{len(self._lines)}"
        self._lines.append(f"{name} = {instruction}")
        return Register(self, type, name)

    def argument(self, name: str, type: str = POINTER) -> Register:
        if name not in self.arguments:
            self._entry.append(f"%at.{name} = getelementptr i64, ptr %arguments, i64 {len(self.arguments)}")
            self._entry.append(f"%given.{name} = load {type}, ptr %at.{name}")
            self.arguments[name] = Register(self, type, f"%given.{name}")
        return self.arguments[name]

    def cast(self, value: Operand, type: str) -> Register:
        """A constant of this type; or a mask as 0 and 1; or a vector as the mask of its lanes that are not 0."""
        if not isinstance(value, Register):
            if type == self.real:
                rounded = value if self.precision is DOUBLE else ctypes.c_float(value).value
                return Register(self, type, f"splat ({self.precision.name} 0x{struct.pack('>d', rounded).hex()})")
            if type == self.mask:
                return Register(self, type, f"splat (i1 {int(bool(value))})")
            return Register(self, type, str(int(value)) if type == INTEGER else f"splat ({type[-4:-1]} {int(value)})")
        if value.type == type:
            return value
        return self.select(value, 1.0, 0.0) if value.type == self.mask else self.compare("une", value, 0.0)

    def convert(self, instruction: str, value: Register, type: str) -> Register:
        return self.write(type, f"{instruction} {value} to {type}")

    def narrowed(self, value: Register) -> Register:
        """A double, or a vector of them, in the kernel's precision."""
        type = value.type.replace("double", self.precision.name)
        return value if type == value.type else self.convert("fptrunc", value, type)

    def widened(self, value: Register) -> Register:
        type = value.type.replace(self.precision.name, "double")
        return value if type == value.type else self.convert("fpext", value, type)

    def binary(self, instruction: str, left: Register, right: Operand) -> Register:
        return self.write(left.type, f"{instruction} {left}, {self.cast(right, left.type).name}")

    def arithmetic(self, instruction: str, left: Register, right: Operand) -> Register:
        # `contract` lets a product and a sum fuse. No flag may assume finite values: NaN marks a failed trial step.
        return self.binary(f"f{instruction} contract" if left.type == self.real else instruction, left, right)

    def compare(self, predicate: str, left: Operand, right: Operand) -> Register:
        if isinstance(left, Register) and left.type == INTEGER:
            return self.write(FLAG, f"icmp {predicate} {left}, {self.cast(right, INTEGER).name}")
        return self.write(
            self.mask, f"fcmp {predicate} {self.cast(left, self.real)}, {self.cast(right, self.real).name}"
        )

    def select(self, condition: Operand, yes: Operand, no: Operand) -> Register:
        operands = self.cast(condition, self.mask), self.cast(yes, self.real), self.cast(no, self.real)
        return self.write(self.real, "select {}, {}, {}".format(*operands))

    def call(self, type: str, function: str, *arguments: Register) -> Register:
        self._declarations[f"declare {type} @{function}({', '.join(item.type for item in arguments)})"] = None
        return self.write(type, f"call {type} @{function}({', '.join(map(str, arguments))})")

    def intrinsic(self, name: str, *arguments: Operand) -> Register:
        operands = [self.cast(argument, self.real) for argument in arguments]
        return self.call(self.real, f"llvm.{name}.v{self.width}f{self.precision.bits}", *operands)

    def any(self, lanes: Register) -> Register:
        return self.call(FLAG, f"llvm.vector.reduce.or.v{self.width}i1", self.cast(lanes, self.mask))

    def splat(self, scalar: Register) -> Register:
        type = f"<{self.width} x {scalar.type}>"
        first = self.write(type, f"insertelement {type} poison, {scalar}, i32 0")
        return self.write(type, f"shufflevector {first}, {type} poison, {self.indexes} zeroinitializer")

    def load(self, address: Register, type: str | None = None) -> Register:
        return self.write(type or self.real, f"load {type or self.real}, {address}, align 8")

    def broadcast(self, address: Register) -> Register:
        """One double from memory, in every lane."""
        return self.splat(self.narrowed(self.load(address, "double")))

    def store(self, value: Operand, address: Register) -> None:
        numeric = not isinstance(value, Register) or value.type == self.mask
        self._lines.append(f"store {self.cast(value, self.real) if numeric else value}, {address}, align 8")

    def store_total(self, vector: Register, address: Register) -> None:
        """Stores the sum of the lanes, as a double."""
        function, type = f"llvm.vector.reduce.fadd.v{self.width}f{self.precision.bits}", self.precision.name
        self._declarations[f"declare {type} @{function}({type}, {self.real})"] = None
        self.store(self.widened(self.write(type, f"call reassoc {type} @{function}({type} -0.0, {vector})")), address)

    def lane(self, vector: Register, position: int) -> Register:
        """As a double."""
        return self.widened(self.write(self.precision.name, f"extractelement {vector}, i32 {position}"))

    def vector(self, scalars: Sequence[Register]) -> Register:
        """From doubles."""
        vector = Register(self, self.doubles, "poison")
        for position, scalar in enumerate(scalars):
            vector = self.write(self.doubles, f"insertelement {vector}, {scalar}, i32 {position}")
        return self.narrowed(vector)

    def variable(self, initial: Operand, type: str | None = None) -> Register:
        """The address of a value that may change; LLVM keeps it in a register if it can."""
        address = Register(self, POINTER, f"%variable{len(self._entry)}")
        self._entry.append(f"{address.name} = alloca {type or self.real}")
        self.store(self.cast(initial, type or self.real), address)
        return address

    def memory(self, vectors: int) -> Register:
        """The address of room for these vectors. LLVM keeps a few in registers, if no index into them varies."""
        if vectors > _MOST_ON_STACK:
            self.reserved += vectors * self.stride
            return self.scratch + (self.reserved - vectors * self.stride)
        address = Register(self, POINTER, f"%variable{len(self._entry)}")
        self._entry.append(f"{address.name} = alloca [{max(vectors, 1)} x {self.real}]")
        return address

    def table(self, integers: Sequence[int]) -> Register:
        """The address of these constants."""
        name = f"@table{len(self._declarations)}"
        entries = ", ".join(f"i64 {integer}" for integer in integers)
        self._declarations[f"{name} = private constant [{len(integers)} x i64] [{entries}]"] = None
        return Register(self, POINTER, name)

    def integer(self, function: str, left: Operand, right: Operand) -> Register:
        """The "smin" or "smax" of two integers."""
        return self.call(INTEGER, f"llvm.{function}.i64", self.cast(left, INTEGER), self.cast(right, INTEGER))

    def accumulate(self, address: Register, amount: Operand) -> None:
        self.store(self.load(address) + amount, address)

    def accumulate_folded(self, address: Register, left: Register, right: Register) -> None:
        """Adds a product, with the upper half of its lanes on the lower, so that a wide sum takes half the stores."""
        half = self.width // 2
        type = f"<{half} x {self.precision.name}>"
        total = self.load(address, type)
        for first in (0, half):
            lanes = f"<{half} x i32> <{', '.join(f'i32 {first + k}' for k in range(half))}>"
            x, y = (self.write(type, f"shufflevector {own}, {own.type} poison, {lanes}") for own in (left, right))
            total = self.binary("fadd contract", total, self.binary("fmul contract", x, y))
        self.store(total, address)

    @contextmanager
    def when(self, condition: Register) -> Iterator[None]:
        """Code that runs only if the flag is set."""
        label = f"block{len(self._lines)}"
        self._lines += [f"br {condition}, label %{label}, label %{label}.after", f"{label}:"]
        yield
        self._lines += [f"br label %{label}.after", f"{label}.after:"]

    @contextmanager
    def loop(self, begin: Operand, end: Operand, going: Register | None = None) -> Iterator[Register]:
        """Yields the counter of a loop, which also stops when no lane of the variable `going` is set."""
        counter, label = self.variable(begin, INTEGER), f"loop{len(self._lines)}"
        self._lines += [f"br label %{label}", f"{label}:"]
        index = self.load(counter, INTEGER)
        more = self.compare("slt", index, end)
        with self.when(more if going is None else self.binary("and", more, self.any(self.load(going)))):
            yield index
            self.store(index + 1, counter)
            self._lines += [f"br label %{label}", f"{label}.unreached:"]
