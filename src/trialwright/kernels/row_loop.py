"""The loop over a subject's rows, arranged so that the processor seldom waits.

A row's formula is a long chain of steps, each of which waits for the last, and is too long for the processor to see the
next row. So the rows go in short runs, and a run goes in legs: small loops that each take one slow link of the chain
through all of its rows.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import groupby

import casadi as ca

from trialwright.kernels.arrays import Array
from trialwright.kernels.builder import Operand, Register
from trialwright.kernels.program import MASKS, Inputs, Program
from trialwright.kernels.rows import Row, Rows
from trialwright.kernels.steps import Step, Update
from trialwright.kernels.sums import RunningSums, Summands

_ROWS_A_RUN = 8
_SLOW = {ca.OP_EXP, ca.OP_EXPM1, ca.OP_LOG, ca.OP_LOG1P, ca.OP_INV, ca.OP_SQRT}
_SLOW_A_LEG = 2
_LONG_WAY = 20  # instructions that lead to a slow one, and are then a leg of their own
_CHEAPER_AGAIN = {ca.OP_INPUT, ca.OP_CONST, *MASKS}  # than to keep


@dataclass(frozen=True)
class _Leg:
    """Instructions of a program: its own; those that it takes from earlier legs; and those that later ones take."""

    written: list[int]
    taken: list[int]
    kept: list[int]


def _slow_links(program: Program, started: Collection[int], inputs: Iterable[str]) -> Iterator[list[int]]:
    """The slow instructions that these inputs decide, a few at a time that do not wait for each other."""
    depths, slow = dict[int, int](), list[int]()
    for position in program.decided_by(inputs):
        depths[position] = max((depths[k] for k in program.operands(position)), default=0)
        if program.code(position) in _SLOW and position not in started:
            depths[position] += 1
            slow.append(position)
    for _, group in groupby(sorted(slow, key=lambda k: (depths[k], program.operands(k))), depths.__getitem__):
        alike = list(group)
        yield from (alike[k : k + _SLOW_A_LEG] for k in range(0, len(alike), _SLOW_A_LEG))


def _legs(program: Program, started: Collection[int], inputs: Iterable[str]) -> list[_Leg]:
    """The last has whatever is left."""
    known, written, taken = set(started), list[list[int]](), list[set[int]]()

    def worth_keeping(positions: Iterable[int]) -> list[int]:
        return [position for position in positions if program.code(position) not in _CHEAPER_AGAIN]

    def add(wanted: list[int]) -> None:
        written.append(own := program.leading_to(wanted, known))
        taken.append(set(wanted).union(*map(program.operands, own)).difference(own, started))
        known.update(worth_keeping(own))

    for link in _slow_links(program, started, inputs):
        if len(worth_keeping(program.leading_to(link, known))) > _LONG_WAY:
            add(worth_keeping(operand for position in link for operand in program.operands(position)))
        add(link)
    add(program.results)
    kept = set[int]().union(*taken)
    return [_Leg(own, sorted(given), sorted(kept.intersection(own))) for own, given in zip(written, taken, strict=True)]


@dataclass(frozen=True)
class Loaded:
    """An array's entries, of which a program loads only those that it uses."""

    array: Array

    def __getitem__(self, position: int) -> Register:
        return self.array[position]


class RowLoop:
    """A program for each update, as they run in one loop over the rows. What no row changes is worked out before it.

    It sums the `summands`, which are of the update that observes.
    """

    def __init__(
        self,
        step: Step,
        programs: Mapping[Update, Program],
        rows: Rows,
        inputs: Inputs,
        state: Array,
        summands: Summands,
    ) -> None:
        b = state.builder
        self._step, self._programs, self._rows, self._state = step, programs, rows, state
        given = {"shared": [b.broadcast(rows.shared + k) for k in range(step.shared.numel())], **inputs}
        self._known = {update: program.start(b, given) for update, program in programs.items()}
        self._steady, self._sums = list(given), RunningSums(b, summands, _ROWS_A_RUN)

    @contextmanager
    def rows(
        self, count: Register, backward: bool = False, states: Callable[[Register], Sequence[Operand]] | None = None
    ) -> Iterator[Row]:
        """The body is the last leg. The others are of the update that observes, as far as it needs no state, or else
        takes it from `states`, given the row's index.
        """
        b, step, last = count.builder, self._step, self._step.updates[-1]
        program, started = self._programs[last], self._known[last]
        *ahead, rest = _legs(program, started, [*self._steady, "columns", "entries", *["state"] * bool(states)])
        slots = {position: k for k, position in enumerate(position for leg in ahead for position in leg.kept)}
        kept = Array.unset(b, _ROWS_A_RUN, len(slots))

        @contextmanager
        def through(leg: _Leg) -> Iterator[tuple[Row, dict[int, Operand]]]:
            with b.loop(0, length) as self._place:
                index = count - 1 - first - self._place if backward else first + self._place
                taken = {position: kept[self._place, slots[position]] for position in leg.taken}
                yield Row(self._rows, index, step.columns.numel(), step.positions), started | taken

        with b.loop(0, b.binary("udiv", count + (_ROWS_A_RUN - 1), _ROWS_A_RUN)) as run:
            first = run * _ROWS_A_RUN
            length = b.integer("smin", count - first, _ROWS_A_RUN)
            for leg in ahead:
                with through(leg) as (row, known):
                    given = {
                        "columns": row.columns,
                        "entries": row.entries(),
                        "state": states(row.index) if states else [],
                    }
                    values = program.write(b, leg.written, given, known)
                    for position in leg.kept:
                        kept[self._place, slots[position]] = values[position]
            with through(rest) as (row, self._known[last]):
                yield row
            self._sums.end_run(length)
        self._known[last] = started

    def run(self, update: Update, row: Row, **inputs: Sequence[Operand]) -> dict[str, list[Register]]:
        given = {"columns": row.columns, "entries": row.entries(), "state": Loaded(self._state), **inputs}
        results = self._programs[update].finish(self._state.builder, given, self._known[update])  # type: ignore[arg-type]
        if "parts" in results:
            self._sums.add(self._place, row.present, results)
        return results

    def totals(self) -> list[Register]:
        """The sums, once the loop has ended."""
        return self._sums.totals(self._known[self._step.updates[-1]])
