"""Why a subject's compartments could not be worked out, in the user's terms."""

from collections.abc import Callable

import numpy as np

from trialwright.modeling.dynamics.clock import Fault
from trialwright.modeling.dynamics.regimens import MOST_SLOTS
from trialwright.modeling.dynamics.steady import MOST_CYCLES

_REASONS = {
    Fault.LAG: "The lag of the dose in {} is negative or undefined. Give its parameter lower=0.",
    Fault.INFUSION: "The infusion in {} has no positive rate and duration. Check those, and the bioavailability.",
    Fault.CROWDED: f"At the dose in {{}}, over the limit of {MOST_SLOTS} earlier ones are delayed or still running.",
    Fault.NO_STEADY_STATE: (
        "The dose in {} has no steady state: the amounts go on growing, as when more is given than can be eliminated, "
        f"or they have not settled after {MOST_CYCLES:,} intervals."
    ),
    Fault.UNDEFINED: (
        "An amount blows up or becomes undefined on the way to {}. Check the signs in m.derivative, and any logarithm, "
        "power or division of an amount or of time."
    ),
    Fault.TOO_MANY_STEPS: (
        "The differential equations need more steps than the limit on the way to {}. They may blow up, oscillate very "
        "fast, or switch back and forth."
    ),
    Fault.TOO_FAST: "On the way to {}, a rate constant times the time since the row before is over the limit of 1e11.",
}


def first_fault(faults: np.ndarray) -> tuple[int, Callable[[str], str]] | None:
    """From `FAULT` on each row: the first row that has one, and the message, given that row's place."""
    if not faults.any():
        return None
    row = int((faults > 0).argmax())
    return row, _REASONS[Fault(int(faults[row]))].format
