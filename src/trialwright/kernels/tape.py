"""What a loop forward keeps for the loop back: a stack of the values that it overwrote."""

from collections.abc import Sequence

from trialwright.kernels.builder import INTEGER, Builder, Register


class Tape:
    """Once it is full, further values overwrite the last ones. `close` then tells the caller, who gives more room."""

    def __init__(self, b: Builder, most_at_once: int) -> None:
        self._builder, self._top = b, b.variable(0, INTEGER)
        self._full, b.overrun = b.load(b.scratch, INTEGER), max(b.overrun, (most_at_once + 1) * b.stride)

    def push(self, values: Sequence[Register]) -> None:
        """Vectors or integers."""
        b = self._builder
        if values:
            top = b.load(self._top, INTEGER)
            for k, value in enumerate(values):
                b.store(value, b.tape + top + k * b.stride)
            b.store(b.integer("smin", top + len(values) * b.stride, self._full), self._top)

    def pop(self, count: int, type: str | None = None) -> list[Register]:
        """The values of the last push, in their order."""
        b = self._builder
        top = b.load(self._top, INTEGER) - count * b.stride
        b.store(top, self._top)
        return [b.load(b.tape + top + k * b.stride, type) for k in range(count)]

    def entry(self, number: Register, count: int) -> list[Register]:
        """The values of one push, where all had so many."""
        b = self._builder
        return [b.load(b.tape + (number * count + k) * b.stride) for k in range(count)]

    def close(self) -> Register:
        """The flag that nothing was lost."""
        b = self._builder
        with b.when(b.compare("sge", b.load(self._top, INTEGER), self._full)):
            b.store(b.cast(1, INTEGER), b.scratch + 1)
        return b.compare("slt", b.load(self._top, INTEGER), self._full)


def had_room(b: Builder) -> Register:
    """The flag that no tape has been full so far. If one has, the kernel's results are void, and it is called again."""
    return b.compare("eq", b.load(b.scratch + 1, INTEGER), 0)
