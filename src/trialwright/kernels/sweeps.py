"""The loop over a subject's rows: sums, and the derivatives of sums."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import casadi as ca
from casadi import SX

from trialwright.expressions.lowering import column
from trialwright.kernels.builder import INTEGER, Builder, Operand, Register
from trialwright.kernels.program import Inputs, Program
from trialwright.kernels.steps import Step, adjoints


@dataclass(frozen=True)
class Rows:
    """Where a loop finds its data, which are laid out as (rows, columns, `lanes`).

    With `lengths`, each lane has a subject of its own with that many rows. Without, all lanes share one subject.
    """

    first: Register
    count: Register
    lanes: int
    shared: Register  # the address of the shared vector
    lengths: Register | None = None


class _Loop:
    """A program that runs once for each row."""

    def __init__(self, step: Step, inputs: dict[str, SX], outputs: dict[str, SX]) -> None:
        self._positions = step.positions
        symbols = {name: getattr(step, name) for name in ("shared", "entries", "effects", "columns", "state")}
        resolved = dict(zip(outputs, step.resolve(list(outputs.values())), strict=True))
        # The next state is exact too, since a later row may compare it.
        self.program = Program(symbols | inputs, resolved, exact={"next"} & outputs.keys(), continuous="effects")

    @contextmanager
    def over(self, b: Builder, rows: Rows, inputs: Inputs, backward: bool = False) -> Iterator["_Row"]:
        shared = [b.broadcast(rows.shared + k) for k in range(self.program.sizes["shared"])]
        started = self.program.start(b, {"shared": shared, **inputs})
        with b.loop(0, rows.count) as counter:
            index = rows.count - 1 - counter if backward else counter
            yield _Row(b, rows, index, self.program, started, self._positions)


class _Row:
    def __init__(
        self,
        b: Builder,
        rows: Rows,
        index: Register,
        program: Program,
        started: dict[int, Operand],
        positions: Sequence[int],
    ) -> None:
        self.index, self._builder, self._rows, self._program, self._started = index, b, rows, program, started
        count = program.sizes["columns"]
        addresses = [rows.first + (index * count + k) * rows.lanes for k in range(count)]
        if rows.lengths is None:
            self._columns = [b.broadcast(address) for address in addresses]
            self._present = None
        else:
            self._columns = [b.load(address) for address in addresses]
            self._present = b.compare("olt", b.splat(b.convert("sitofp", index, "double")), rows.lengths)
        lanes = 1 if rows.lengths is None else b.width
        self._positions = [
            [b.convert("fptosi", b.load(addresses[k] + lane, "double"), INTEGER) for lane in range(lanes)]
            for k in positions
        ]

    def run(self, inputs: Inputs) -> dict[str, list[Register]]:
        b = self._builder
        loaded = [[b.load(self._rows.shared + position, "double") for position in lanes] for lanes in self._positions]
        entries = [b.splat(lanes[0]) if len(lanes) == 1 else b.vector(lanes) for lanes in loaded]
        return self._program.finish(b, {"columns": self._columns, "entries": entries, **inputs}, self._started)

    def masked(self, value: Register, otherwise: Operand) -> Register:
        """Selects, since 0 x NaN is NaN."""
        return value if self._present is None else self._builder.select(self._present, value, otherwise)

    def add(self, totals: Sequence[Register], amounts: Sequence[Register]) -> None:
        for address, amount in zip(totals, amounts, strict=True):
            total = self._builder.load(address)
            self._builder.store(self.masked(total + amount, total), address)

    def add_to_entries(self, table: Register, depth: int, amounts: Sequence[Register]) -> None:
        """Adds amounts, (entries, depth), to the rows of a table, (shared, depth), that this row loaded."""
        b = self._builder
        for number, amount in enumerate(amounts):
            lanes, amount = self._positions[number // depth], self.masked(amount, 0.0)
            addresses = [table + (position * depth + number % depth) * b.width for position in lanes]
            if len(lanes) == 1:
                b.accumulate(addresses[0], amount)
                continue
            for lane, address in enumerate(addresses):
                total = b.load(address + lane, "double")
                b.store(b.write("double", f"fadd {total}, {b.lane(amount, lane).name}"), address + lane)


class Sweep:
    """The sums of some terms over the rows."""

    def __init__(self, step: Step, terms: SX) -> None:
        self._count = terms.numel()
        self._loop = _Loop(step, {}, {"terms": terms, "next": step.next_state})

    def write(
        self, b: Builder, rows: Rows, effects: Sequence[Register], tape: Register | None = None
    ) -> list[Register]:
        """The state that each row began with is stored on the tape, if there is one."""
        totals = [b.variable(0.0) for _ in range(self._count)]
        carried = [b.variable(0.0) for _ in range(self._loop.program.sizes["state"])]
        with self._loop.over(b, rows, {"effects": effects}) as row:
            state = [b.load(address) for address in carried]
            if tape:
                for k, value in enumerate(state):
                    b.store(value, tape + (row.index * len(state) + k) * b.width)
            results = row.run({"state": state})
            row.add(totals, results["terms"])
            for address, value in zip(carried, results["next"], strict=True):
                b.store(value, address)
        return [b.load(address) for address in totals]


class GradientSweep:
    """Sums of some objectives, with all their derivatives in the shared vector, and the first one's in the effects.

    `weights` are further symbols that are the same on all of a subject's rows, and are held constant.
    """

    def __init__(self, step: Step, objectives: SX, weights: SX) -> None:
        self._depth, self.tape_width = objectives.numel(), step.state.numel()
        self._forward = Sweep(step, SX(0, 1)) if self.tape_width else None
        arriving, leaving, totals = adjoints(step, objectives)
        inputs = column([step.shared, step.entries])
        first = ca.gradient(totals[0], column([inputs, step.effects]))
        rest = ca.jacobian(totals[1:], inputs) if self._depth > 1 else SX(0, inputs.numel())
        slopes = ca.vec(ca.vertcat(first[: inputs.numel(), 0].T, rest))
        direct = step.shared.numel() * self._depth
        outputs = {
            "sums": column([objectives[0], first[inputs.numel() :, 0], slopes[:direct, 0]]),
            "entries": slopes[direct:, 0],
            "leaving": leaving,
        }
        self._loop = _Loop(step, {"weights": weights, "arriving": arriving}, outputs)

    def write(
        self, b: Builder, rows: Rows, inputs: Inputs, table: Register, size: int
    ) -> tuple[Register, list[Register]]:
        """Returns the first objective and its gradient in `inputs["effects"]`, and fills the table.

        The table is (`size` entries of the shared vector, objectives). The memory after it must hold
        `tape_width` vectors for each row.
        """
        sizes = self._loop.program.sizes
        with b.loop(sizes["shared"] * self._depth, size * self._depth) as cell:
            b.store(0.0, table + cell * b.width)
        tape = table + size * self._depth * b.width
        if self._forward:
            self._forward.write(b, rows, [b.cast(effect, b.real) for effect in inputs["effects"]], tape)

        totals = [b.variable(0.0) for _ in range(1 + sizes["effects"] + sizes["shared"] * self._depth)]
        carried = [b.variable(0.0) for _ in range(sizes["arriving"])]
        with self._loop.over(b, rows, inputs, backward=bool(self._forward)) as row:
            state = [b.load(tape + (row.index * self.tape_width + k) * b.width) for k in range(self.tape_width)]
            results = row.run({"state": state, "arriving": [b.load(address) for address in carried]})
            row.add(totals, results["sums"])
            row.add_to_entries(table, self._depth, results["entries"])
            for address, value in zip(carried, results["leaving"], strict=True):
                b.store(row.masked(value, 0.0), address)

        sums = [b.load(address) for address in totals]
        for cell_number, value in enumerate(sums[1 + sizes["effects"] :]):
            b.store(value, table + cell_number * b.width)
        return sums[0], sums[1 : 1 + sizes["effects"]]
