"""The loop over a subject's rows that a sweep's programs run in."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager

from trialwright.kernels.arrays import Array
from trialwright.kernels.builder import Operand, Register
from trialwright.kernels.legs import ROWS_A_RUN, last_leg, runs
from trialwright.kernels.program import Inputs, Program
from trialwright.kernels.rows import Row, Rows
from trialwright.kernels.steps import Step, Update
from trialwright.kernels.sums import RunningSums, Summands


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
        self._steady, self._sums = list(given), RunningSums(b, summands, ROWS_A_RUN)

    @contextmanager
    def rows(
        self, count: Register, backward: bool = False, states: Callable[[Register], Sequence[Operand]] | None = None
    ) -> Iterator[Row]:
        """The body is the last leg. The others are of the update that observes, as far as it needs no state, or else
        takes it from `states`, given the row's index.
        """
        step, last = self._step, self._step.updates[-1]
        started, names = self._known[last], [*self._steady, "columns", "entries", *["state"] * bool(states)]

        def row_at(place: Register) -> Row:
            index = count - 1 - first - place if backward else first + place
            return Row(self._rows, index, step.columns.numel(), step.positions)

        def inputs(place: Register) -> Inputs:
            row = row_at(place)
            return {"columns": row.column, "entries": row.entry, "state": states(row.index) if states else []}

        with runs(count) as (first, length):
            with last_leg(self._programs[last], started, names, length, inputs) as (self._place, self._known[last]):
                yield row_at(self._place)
            self._sums.end_run(length)
        self._known[last] = started

    def run(self, update: Update, row: Row, **inputs: Callable[[int], Operand]) -> dict[str, list[Register]]:
        given = {"columns": row.column, "entries": row.entry, "state": self._state.__getitem__, **inputs}
        results = self._programs[update].finish(self._state.builder, given, self._known[update])
        if "parts" in results:
            self._sums.add(self._place, row.present, results)
        return results

    def totals(self) -> list[Register]:
        """The sums, once the loop has ended."""
        return self._sums.totals(self._known[self._step.updates[-1]])
