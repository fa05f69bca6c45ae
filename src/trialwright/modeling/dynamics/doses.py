"""Doses by NONMEM's rules, and the queue of those that are still to arrive or are being infused."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from trialwright.data.tidy.dosing import MODEL_GIVES_DURATION, MODEL_GIVES_RATE
from trialwright.expressions.calculus import ZERO, product, total
from trialwright.expressions.columns import Dose, Input, Place, Supplied
from trialwright.expressions.functions import held, where
from trialwright.expressions.graph import Expression, Value, as_expression, is_constant, leaves, substitute
from trialwright.modeling.dynamics.clock import CLOCK, FAULT, ROUNDING, Fault, failing, own
from trialwright.modeling.structure import Compartment, column

AMOUNT, RATE, DURATION, STEADY, INTERVAL, RESET, _ROWS_BACK = (
    column(Dose(item)) for item in ("amount", "rate", "duration", "steady", "interval", "reset", "rows_back")
)
# A constant infusion at steady state is taken as infusions of this length, back to back.
_CONSTANT_INTERVAL = 1024.0
IS_CONSTANT = (STEADY > 0) & (AMOUNT == 0) & (RATE != 0)
PERIOD = where(INTERVAL > 0, INTERVAL, _CONSTANT_INTERVAL)

_FREE, _WAITING, _RUNNING = 0, 1, 2


@dataclass(frozen=True)
class Regimen:
    """What a data set's doses ask of the loop, which is compiled without the rest. Compartments go by position."""

    dosed: tuple[int, ...] = ()
    infused: tuple[int, ...] = ()
    steady: bool = False
    slots: int = 0  # the most doses that can be under way at once


def place_of(compartments: Sequence[Compartment]) -> Expression:
    """The column with the position of each dose's compartment, and -1 on other rows."""
    return column(Place(tuple(compartment.name for compartment in compartments)))


def dose_columns(compartments: Sequence[Compartment]) -> list[Expression]:
    """Empty unless the data's dose records go to these compartments."""
    takes = any(compartment.takes_doses for compartment in compartments)
    return [place_of(compartments), AMOUNT, RATE, DURATION, STEADY, INTERVAL, RESET, _ROWS_BACK] if takes else []


def _initiating(item: Expression) -> Expression:
    return column(Supplied(f"{item.label} of the initiating dose"))


def _as_initiated(lag: Expression) -> Expression:
    """A dose that ADDL adds has the lag of the row that initiated it, though all else is as on the row ahead."""
    read = [item for item in leaves([lag], "column") if isinstance(item.label, Input)]
    return substitute([lag], {item: _initiating(item) for item in read})[0]


def with_initiating(
    compartments: Sequence[Compartment], columns: Mapping[Expression, np.ndarray]
) -> dict[Expression, np.ndarray]:
    """The columns, and those that lags read as each dose's initiating row has them."""
    read = [item for item in leaves([own.lag for own in compartments], "column") if isinstance(item.label, Input)]
    if not read or _ROWS_BACK not in columns:
        return dict(columns)
    rows = np.arange(len(columns[_ROWS_BACK])) - columns[_ROWS_BACK].astype(np.intp)
    return {**columns, **{_initiating(item): columns[item][rows] for item in read}}


@dataclass(frozen=True, eq=False)
class Given:
    """A row's dose as its compartment receives it."""

    lag: Expression
    amount: Expression
    infused: Expression
    duration: Expression  # 0 for a bolus

    @classmethod
    def of(cls, compartments: Sequence[Compartment], regimen: Regimen) -> "Given":
        place = place_of(compartments)

        def there(argument: Callable[[Compartment], Expression | None], otherwise: float) -> Expression:
            chosen = as_expression(otherwise)
            for k in regimen.dosed:
                if (value := argument(compartments[k])) is not None and not is_constant(value, otherwise):
                    chosen = where(place == k, value, chosen)
            return chosen

        lag, amount = (
            there(lambda item: _as_initiated(item.lag), 0),
            product(AMOUNT, there(lambda item: item.bioavailability, 1)),
        )
        if not regimen.infused:
            return cls(lag, amount, ZERO, ZERO)
        rate = where(RATE == MODEL_GIVES_RATE, there(lambda item: item.rate, 0), RATE)
        given = where(RATE == MODEL_GIVES_DURATION, there(lambda item: item.duration, 0), DURATION)
        duration = where((RATE > 0) | (RATE == MODEL_GIVES_RATE), amount / where(rate > 0, rate, -1), given)
        if regimen.steady:
            amount, duration = where(IS_CONSTANT, rate * PERIOD, amount), where(IS_CONSTANT, PERIOD, duration)
            lag = lag if lag is ZERO else where(IS_CONSTANT, 0, lag)
        return cls(lag, amount, (RATE != 0) | (DURATION > 0), duration)


class Slot:
    """The states of one dose that is under way."""

    def __init__(self, number: int) -> None:
        self.phase, self.place = own("phase", number), own("place", number)
        self.time = own("due", number)  # when it arrives or, once it is running, ends
        self.size = own("size", number)  # a bolus's amount, or an infusion's rate
        self.duration = own("duration", number)
        self.parked = own("parked", number)  # while another dose's steady state is being found

    @property
    def is_active(self) -> Expression:
        return (self.phase != _FREE) & ~self.parked


class Queue:
    def __init__(self, compartments: Sequence[Compartment], regimen: Regimen) -> None:
        self._amounts = [compartment.amount for compartment in compartments]
        self._regimen, self._place = regimen, place_of(compartments)
        self.given, self.slots = Given.of(compartments, regimen), [Slot(number) for number in range(regimen.slots)]

    def infusions(self) -> dict[int, Expression]:
        """The rate into each compartment."""

        def rate(slot: Slot, place: int) -> Expression:
            return where((slot.phase == _RUNNING) & ~slot.parked & (slot.place == place), slot.size, 0)

        return {place: total(rate(slot, place) for slot in self.slots) for place in self._regimen.infused}

    def emptied(self, condition: Value) -> dict[Expression, Value]:
        return {slot.phase: where(condition, _FREE, slot.phase) for slot in self.slots}

    def give(self) -> dict[Expression, Value]:
        """The row's dose at `CLOCK`: into its compartment at once, or into the first free slot."""
        given, changes = self.given, {}
        delayed = ZERO if given.lag is ZERO else given.lag > ROUNDING
        left = queued = (delayed | given.infused) & (given.amount != 0) if self.slots else ZERO
        for k in self._regimen.dosed:
            changes[self._amounts[k]] = self._amounts[k] + where((self._place == k) & ~queued, given.amount, 0)
        entry = {
            "phase": where(delayed, _WAITING, _RUNNING),
            "place": self._place,
            "time": CLOCK + given.lag + where(delayed, 0, given.duration),
            "size": given.amount / where(given.duration > 0, given.duration, 1),
            "duration": given.duration,
        }
        for slot in self.slots:
            takes, left = left & (slot.phase == _FREE), left & (slot.phase != _FREE)
            changes |= {getattr(slot, part): where(takes, value, getattr(slot, part)) for part, value in entry.items()}
        no_duration = given.infused & queued & ~((given.duration > 0) & (given.duration < np.inf))
        faults = [(~(given.lag >= 0), Fault.LAG), (no_duration, Fault.INFUSION), (left, Fault.CROWDED)]
        return changes | {FAULT: failing(*faults, (~(abs(given.amount) < np.inf), Fault.UNDEFINED))}

    def fire(self, due: Sequence[Expression]) -> dict[Expression, Value]:
        """For the slots that are due: a bolus arrives, or an infusion starts or ends."""
        changes: dict[Expression, Value] = {}
        for slot, now in zip(self.slots, due, strict=True):
            arrives = ZERO if self.given.lag is ZERO else now & (slot.phase == _WAITING)
            starts = arrives & (slot.duration > 0) if self._regimen.infused else ZERO
            changes[slot.phase] = held(where(starts, _RUNNING, where(now, _FREE, slot.phase)))
            if arrives is not ZERO:
                changes[slot.time] = where(starts, slot.time + slot.duration, slot.time)
                for k in self._regimen.dosed:
                    bolus = where(arrives & ~starts & (slot.place == k), slot.size, 0)
                    changes[self._amounts[k]] = changes.get(self._amounts[k], self._amounts[k]) + bolus
        return changes
