"""Checks of the numbers and names that users pass as options."""

import math
from collections.abc import Collection
from numbers import Real

from trialwright.errors import InputError, suggestion


def within(name: str, value: object, low: float, high: float, ends: str = "()") -> float:
    """The value, if it is a number in the interval whose brackets are `ends`."""
    if not isinstance(value, bool) and isinstance(value, Real):
        number = float(value)
        if low < number < high or (number == low and ends[0] == "[") or (number == high and ends[1] == "]"):
            return number
    above = f"at least {low:g}" if ends[0] == "[" else f"above {low:g}"
    below = f" and at most {high:g}" if ends[1] == "]" else f" and below {high:g}"
    raise InputError(f"{name} must be a number {above}{below if high < math.inf else ''}, not {_shown(value)}.")


def whole(name: str, value: object, low: int, high: int) -> int:
    """The value, if it is a whole number from `low` to `high`."""
    if not isinstance(value, bool) and isinstance(value, Real):
        number = float(value)
        if low <= number <= high and number.is_integer():
            return int(number)
    raise InputError(f"{name} must be a whole number from {low:,} to {high:,}, not {_shown(value)}.")


def one_of(name: str, value: object, known: Collection[str]) -> None:
    """Refuses a value that is none of the known names."""
    if not isinstance(value, str) or value not in known:
        raise InputError(f"There is no {name} {value!r}. {suggestion(str(value), known)}")


def _shown(value: object) -> str:
    return str(value) if isinstance(value, Real) else repr(value)
