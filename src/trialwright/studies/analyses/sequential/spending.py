"""How much of an error rate may have been spent by each share of the information (Lan and DeMets 1983)."""

import inspect
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special

from trialwright.data.names import listed
from trialwright.errors import InputError

NAMED: dict[str | None, Callable[[float, float], float]] = {
    "obrien-fleming": lambda fraction, total: 2 * special.ndtr(special.ndtri(total / 2) / math.sqrt(fraction)),
    "pocock": lambda fraction, total: total * math.log1p((math.e - 1) * fraction),
    None: lambda fraction, total: 0.0,
}


def spent(spending: Any, fraction: float, total: float) -> float:
    """A function of the fraction alone is scaled to end at the total."""
    if fraction >= 1:
        return total
    if not callable(spending):
        return float(NAMED[spending](fraction, total))
    wanted = [item for item in inspect.signature(spending).parameters.values() if item.default is item.empty]
    return float(spending(fraction, total) if len(wanted) > 1 else total * spending(fraction) / spending(1.0))


def check_spending(option: str, spending: Any, total: float) -> None:
    if not callable(spending) and not (isinstance(spending, str | None) and spending in NAMED):
        raise InputError(f"{option}= is {listed(map(repr, NAMED))} or a function, not {spending!r}.")
    try:
        steps = np.diff([0, *(spent(spending, k / 50, total) for k in range(1, 51))])
    except ZeroDivisionError:
        steps = np.array([math.nan])
    if not (steps >= -1e-12).all():
        raise InputError(f"The function for {option}= must rise from 0 to {total:g} as the fraction goes from 0 to 1.")
