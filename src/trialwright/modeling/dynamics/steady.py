"""The steady state of a dose: the amounts that one more interval of it leaves as they are.

The loop goes back one interval, gives the dose, and advances to the row's time, as often as it takes. A linear system's
cycle is y -> M y + b once all the doses that overlap it are under way, so one solve finds its fixed point. Any other
repeats the cycle until the amounts have settled.
"""

from collections.abc import Sequence

import numpy as np

from trialwright.expressions.calculus import largest, total
from trialwright.expressions.functions import held, where
from trialwright.expressions.graph import Expression, Value
from trialwright.expressions.stages import Assign, Stage, when
from trialwright.modeling.dynamics.clock import CLOCK, FAULT, ROUNDING, TOLERANCE, Fault, failing, own
from trialwright.modeling.dynamics.doses import AMOUNT, PERIOD, STEADY, Queue, place_of
from trialwright.modeling.dynamics.exponential import flow_of
from trialwright.modeling.dynamics.matrices import Elimination, Matrix, multiplied, with_diagonal
from trialwright.modeling.dynamics.rosenbrock import PROPOSAL, floors_of
from trialwright.modeling.dynamics.system import PASSED, System
from trialwright.modeling.structure import TIME, Compartment

MOST_CYCLES = 2_000
_SETTLED = 0.01  # of the solver's tolerance, since the number of cycles jumps as the parameters change
_LEAST_LOSS = 1e-12  # of a compartment's amount in one cycle; less is rounding, and the amount grows without end

CYCLES = own("cycles")  # begun so far; 0 outside the search for a steady state
_CHANGE = own("change")  # in the last cycle, relative to the amounts


class SteadyState:
    def __init__(self, compartments: Sequence[Compartment], system: System, queue: Queue, linear: bool) -> None:
        self._compartments, self._system, self._queue, self._linear = compartments, system, queue, linear
        self._cycling = [k for k in range(system.size) if k not in system.totals]
        self._earlier = [own("earlier", k) for k in range(system.size)]  # what the earlier doses had left
        self._start = [own("start", k) for k in range(system.size)]  # of the cycle
        self._cycle: Matrix = {cell: own("cycle", *cell) for cell in flow_of(system)} if linear else {}

    def after_stretch(self) -> list[Stage]:
        """Builds up a linear system's M."""
        product = multiplied(flow_of(self._system), self._cycle)
        changes = {state: product[cell] for cell, state in self._cycle.items()}
        return [when(CYCLES > 0, Assign.of(changes, exact=False))] if self._linear else []

    def at_row(self) -> Stage:
        """Each time that the clock reaches the row: begins the first cycle or another, or else ends the search."""
        settled = own("settled")
        judged, done = self._solved() if self._linear else self._repeated()
        return when(
            STEADY > 0,
            when(CYCLES > 0, Assign.of(judged | {settled: done}, exact=False)),
            when(CYCLES == 0, Assign.of(self._begin() | {settled: 0})),
            when(~settled, Assign.of(self._go_back())),
            when(settled, Assign.of(self._end())),
        )

    def _begin(self) -> dict[Expression, Value]:
        """SS 1 starts afresh. SS 2 sets aside what is there, to add it back at the end."""
        changes = self._queue.emptied(STEADY == 1)
        changes |= {slot.parked: (STEADY == 2) & slot.is_active for slot in self._queue.slots}
        for compartment, earlier in zip(self._compartments, self._earlier, strict=True):
            changes |= {earlier: compartment.amount, compartment.amount: where(STEADY == 1, compartment.initial, 0)}
        never_leaves = place_of(self._compartments).isin(sorted(self._system.totals)) & (AMOUNT > 0)
        return changes | {_CHANGE: np.inf, FAULT: failing((never_leaves, Fault.NO_STEADY_STATE))}

    def _go_back(self) -> dict[Expression, Value]:
        changes: dict[Expression, Value] = dict(zip(self._start, self._system.amounts, strict=True))
        changes |= {state: row == column for (row, column), state in self._cycle.items()}
        changes |= {slot.time: where(slot.parked, slot.time, slot.time - PERIOD) for slot in self._queue.slots}
        changes |= {CLOCK: TIME - PERIOD, PASSED: -np.inf, PROPOSAL: 0, CYCLES: CYCLES + 1}
        return changes | {FAULT: failing((CYCLES >= MOST_CYCLES, Fault.NO_STEADY_STATE))}

    def _end(self) -> dict[Expression, Value]:
        """A total, such as an area under the curve, has no steady state, and goes on from where it was."""
        changes: dict[Expression, Value] = {slot.parked: 0 for slot in self._queue.slots}
        for k, (amount, earlier) in enumerate(zip(self._system.amounts, self._earlier, strict=True)):
            changes[amount] = amount + where(STEADY == 2, earlier, 0) if k in self._cycling else earlier
        return changes | {CYCLES: 0, PROPOSAL: 0}

    def _overlaps_done(self) -> Expression:
        return self._queue.given.lag + self._queue.given.duration + ROUNDING < CYCLES * PERIOD

    def _changes(self) -> list[Expression]:
        return [self._system.amounts[k] - self._start[k] for k in self._cycling]

    def _solved(self) -> tuple[dict[Expression, Value], Value]:
        """y = start + inv(I - M) (y - start). It exists if every pivot is positive where anything changes."""
        number, size = {k: position for position, k in enumerate(self._cycling)}, len(self._cycling)
        matrix = {(number[i], number[j]): -entry for (i, j), entry in self._cycle.items() if {i, j} <= number.keys()}
        losses = Elimination.of(with_diagonal(matrix, size, 1), size, lambda own: where(own > _LEAST_LOSS, own, 1))
        moves = losses.solve(self._changes())
        endless = [~(pivot > _LEAST_LOSS) & (move != 0) for pivot, move in zip(losses.pivots, moves, strict=True)]
        changes = {self._system.amounts[k]: self._start[k] + move for k, move in zip(self._cycling, moves, strict=True)}
        fault = failing((total(endless), Fault.NO_STEADY_STATE))
        return changes | {FAULT: fault}, self._overlaps_done()

    def _repeated(self) -> tuple[dict[Expression, Value], Value]:
        """Changes that shrink by a ratio r each cycle still add up to 1 / (1 - r) times the last."""
        sizes = [abs(self._system.amounts[k]) + floors_of(self._system)[k] + 1e-300 for k in self._cycling]
        change = total([abs(own) / size for own, size in zip(self._changes(), sizes, strict=True)])
        small = change <= _SETTLED * TOLERANCE * largest(1 - change / (_CHANGE + 1e-300), 1 / MOST_CYCLES)
        return {_CHANGE: held(change)}, small & (CYCLES > 1) & self._overlaps_done()
