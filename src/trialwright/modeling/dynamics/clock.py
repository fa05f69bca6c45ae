"""The states that every part of the solver shares: where a subject is in time, and whether anything has failed."""

from enum import IntEnum

from trialwright.expressions.columns import Supplied
from trialwright.expressions.functions import held, where
from trialwright.expressions.graph import Expression, Value, leaf
from trialwright.modeling.structure import TIME, column


def own(*name: object) -> Expression:
    """A state of the solver's. A model's have text for labels, so the two never meet."""
    return leaf("state", name)


CLOCK = own("clock")
STOP = own("stop")  # the next dose, end of an infusion or switch, or else the row's time
FAULT = own("fault")  # a `Fault`, or 0. Once it is set, the subject's loop does no more work
STEPS = own("steps")  # since the previous row
TOLERANCE = column(Supplied("tolerance"))  # of a step's error, relative to the amounts

# Times that differ by no more than this are the same time.
ROUNDING = held(1e-11 * (abs(TIME) + abs(CLOCK)))

# The most steps between two rows, at a tolerance of 1e-4. A finer one needs, and is allowed, its fourth root more.
MOST_STEPS = 30_000


class Fault(IntEnum):
    LAG = 1
    INFUSION = 2
    CROWDED = 3
    NO_STEADY_STATE = 4
    UNDEFINED = 5
    TOO_MANY_STEPS = 6
    TOO_FAST = 7


def failing(*faults: tuple[Value, Fault]) -> Expression:
    """The next value of `FAULT`: what it is already, or the first of these whose condition holds."""
    found: Value = 0
    for condition, fault in reversed(faults):
        found = where(condition, int(fault), found)
    return held(where(FAULT, FAULT, found))


def over_budget() -> tuple[Value, Fault]:
    return STEPS > MOST_STEPS * (1e-4 / TOLERANCE) ** 0.25, Fault.TOO_MANY_STEPS
