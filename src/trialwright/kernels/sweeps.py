"""The loop over a subject's rows, forward for values and their sums, and back for the derivatives of sums."""

import math
from collections.abc import Callable, Iterator, Sequence

import casadi as ca
from casadi import SX

from trialwright.expressions.lowering import column
from trialwright.kernels.arrays import Array
from trialwright.kernels.builder import INTEGER, Builder, Operand, Register
from trialwright.kernels.program import Inputs, Program
from trialwright.kernels.row_loop import RowLoop
from trialwright.kernels.rows import Row, Rows
from trialwright.kernels.steps import Adjoints, Repeat, Step, Update, nonzero, varying_state
from trialwright.kernels.sums import Summands
from trialwright.kernels.tape import Tape

_ENDLESS = 2**62  # a loop's own condition has to end it
_STEADY = ("shared", "effects", "weights")  # the inputs that no row changes
Mask = Register | None  # None for all lanes


def _program(step: Step, update: Update, inputs: dict[str, SX], outputs: dict[str, SX]) -> Program:
    symbols = {name: getattr(step, name) for name in ("shared", "entries", "effects", "columns", "state")}
    resolved = dict(zip(outputs, update.resolve(list(outputs.values())), strict=True))
    # The next state is exact too, since a later row may compare it.
    exact = {"next"} & outputs.keys() if update.exact else None
    return Program(symbols | inputs, resolved, exact=exact, continuous="effects")


def _assign(array: Array, position: int, value: Operand, lanes: Mask) -> None:
    """Selects, since 0 x NaN is NaN."""
    array[position] = value if lanes is None else array.builder.select(lanes, value, array[position])


def _conditions(stages: Sequence[Update | Repeat]) -> Iterator[Update]:
    for stage in stages:
        if isinstance(stage, Repeat):
            yield from (stage.condition, *_conditions(stage.body))


class Sweep:
    """Some `terms` on each row, and the sums of others. `weights` are further symbols, which no row changes."""

    def __init__(self, step: Step, terms: SX, sums: SX, weights: SX) -> None:
        self._step, self._last, self._programs = step, step.updates[-1], dict[Update, Program]()
        for update in (*step.updates, *_conditions(step.stages)):
            observed = {"terms": terms, "sums": sums} if update is self._last else {}
            following = {"next": column(list(update.values.values()))}
            self._programs[update] = _program(step, update, {"weights": weights}, following | observed)
        self._summands = Summands(self._programs[self._last], _STEADY)

    def write(
        self,
        b: Builder,
        rows: Rows,
        inputs: Inputs,
        observe: Callable[[Row, list[Register]], None] = lambda row, terms: None,
        tape: Tape | None = None,
    ) -> tuple[list[Register], Array]:
        """`observe` writes what becomes of a row's terms. Returns the sums, and the state after the last row."""
        state = Array.of(b, [0.0] * self._step.state.numel())
        loop = RowLoop(self._step, self._programs, rows, inputs, state, self._summands)

        def run(stages: Sequence[Update | Repeat], row: Row, lanes: Mask) -> None:
            for stage in stages:
                if isinstance(stage, Repeat):
                    repeat(stage, row, lanes or row.present)
                    continue
                results = loop.run(stage, row)
                if stage is self._last:
                    observe(row, results["terms"])
                if tape:
                    tape.push([state[position] for position in stage.values])
                for position, value in zip(stage.values, results["next"], strict=True):
                    _assign(state, position, value, lanes)

        def repeat(stage: Repeat, row: Row, lanes: Mask) -> None:
            def holds(among: Mask) -> Register:
                (condition,) = loop.run(stage.condition, row)["next"]
                return condition if among is None else b.select(among, condition, 0.0)

            going, count = b.variable(holds(lanes)), b.variable(0, INTEGER)
            with b.loop(0, 1 if stage.once else _ENDLESS, going) as done:
                now = b.cast(b.load(going), b.mask)
                run(stage.body, row, now)
                if tape:
                    tape.push([now])
                b.store(holds(now), going)
                b.store(done + 1, count)
            if tape:
                tape.push([b.load(count, INTEGER)])

        with loop.rows(rows.count) as row:
            run(self._step.stages, row, None)
        return loop.totals(), state


class GradientSweep:
    """The sums of some `terms`, and the derivatives of the sums of some objectives, by adjoints.

    The first `in_effects` objectives are differentiated in the effects, and the first `in_shared` in the shared vector.
    """

    def __init__(
        self, step: Step, terms: SX, objectives: SX, weights: SX, in_effects: int = 1, in_shared: int = 1
    ) -> None:
        self._step, self._shape = step, (terms.numel(), in_effects, in_shared)
        self._forward = Sweep(step, SX(0, 1), SX(0, 1), weights) if step.state.numel() else None
        varying = varying_state(step)
        adjoints = [Adjoints(step, objective, varying) for objective in ca.vertsplit(objectives)]
        keys = [(own, k) for own in adjoints for k in own.arriving]
        inputs = {"weights": weights, "arriving": column([own.arriving[k] for own, k in keys])}
        self._adjoints = len(keys)
        self._programs: dict[Update, Program] = {}
        self._targets: dict[Update, dict[str, list[int]]] = {}  # where each of a program's outputs goes
        for update in step.updates:
            totals = column([own.totals[update] for own in adjoints])
            sums, entries = self._slopes(totals, terms if update is step.updates[-1] else SX(terms.numel(), 1))
            leaving = {
                position: own.leaving[update][k] for position, (own, k) in enumerate(keys) if k in own.leaving[update]
            }
            outputs = {"sums": nonzero(sums), "entries": nonzero(entries), "leaving": leaving}
            self._targets[update] = {name: list(own) for name, own in outputs.items()}
            formulas = {name: column(list(own.values())) for name, own in outputs.items()}
            self._programs[update] = _program(step, update, inputs, formulas)
        self._summands = Summands(self._programs[step.updates[-1]], _STEADY)

    def _slopes(self, totals: SX, terms: SX) -> tuple[SX, SX]:
        """What a stage adds to the sums: terms, (objectives, effects) and (shared, objectives); and to its entries."""
        step, (_, in_effects, in_shared) = self._step, self._shape
        shared = column([step.shared, step.entries])
        count, inputs = shared.numel(), column([shared, step.effects])
        both = ca.horzcat(*(ca.gradient(totals[k], inputs) for k in range(in_effects)))
        rest = ca.jacobian(totals[in_effects:], shared).T if in_shared > in_effects else SX(count, 0)
        slopes, direct = (
            ca.vec(ca.horzcat(both[:count, : min(in_shared, in_effects)], rest).T),
            step.shared.numel() * in_shared,
        )
        return column([terms, ca.vec(both[count:, :]), slopes[:direct, 0]]), slopes[direct:, 0]

    def write(self, b: Builder, rows: Rows, inputs: Inputs, table: Array) -> tuple[Array, Array]:
        """Returns the terms' sums and the derivatives in the effects, (objectives, effects).

        Those in the shared vector are added to the table, which is (shared, objectives).
        """
        step, (terms, in_effects, depth) = self._step, self._shape
        own, direct = terms + in_effects * step.effects.numel(), step.shared.numel() * depth
        totals, adjoints = Array.of(b, [0.0] * (own + direct)), Array.of(b, [0.0] * self._adjoints)
        state, tape, count = Array.of(b, []), Tape(b, step.state.numel()), rows.count
        if self._forward:
            state, whole = self._forward.write(b, rows, inputs, tape=tape)[1], tape.close()
            count = b.write(INTEGER, f"select {whole}, {count}, i64 0")
            totals[0] = b.select(b.splat(whole), 0.0, math.nan)
        loop, last = RowLoop(step, self._programs, rows, inputs, state, self._summands), step.updates[-1]

        def undo(stages: Sequence[Update | Repeat], row: Row, lanes: Mask) -> None:
            for stage in reversed(stages):
                if isinstance(stage, Repeat):
                    with b.loop(0, tape.pop(1, INTEGER)[0]):
                        undo(stage.body, row, b.cast(tape.pop(1)[0], b.mask))
                    continue
                among = lanes
                if stage.unless_zero is not None:
                    among = b.cast(b.select(lanes or 1, state[stage.unless_zero], 0.0), b.mask)
                for position, value in zip(stage.values, tape.pop(len(stage.values)), strict=True):
                    state[position] = value
                results, targets = loop.run(stage, row, arriving=adjoints.__getitem__), self._targets[stage]
                for position, amount in zip(() if stage is last else targets["sums"], results["sums"], strict=True):
                    _assign(totals, position, totals[position] + amount, among)
                for cell, amount in zip(targets["entries"], results["entries"], strict=True):
                    amount = amount if among is None else b.select(among, amount, 0.0)
                    row.add_to_entry(table.at(cell % depth), depth, cell // depth, amount)
                for position, value in zip(targets["leaving"], results["leaving"], strict=True):
                    _assign(adjoints, position, value, among)

        def state_before(index: Register) -> list[Operand]:
            taped = dict(zip(last.values, tape.entry(index, len(last.values)), strict=True))
            return [taped.get(position, 0.0) for position in range(state.size)]

        with loop.rows(count, bool(self._forward), state_before if len(step.stages) == 1 else None) as row:
            undo(step.stages, row, row.present)
        for position, amount in zip(self._targets[last]["sums"], loop.totals(), strict=True):
            totals[position] += amount
        for cell in range(direct):
            table[cell] += totals[own + cell]
        found = Array.of(b, totals.part(0, own).values())  # a copy, which a loop may index
        return found.part(0, terms), found.part(terms, in_effects, step.effects.numel())
