"""Refuses Python that would treat a traced value as one number or one label.

A traced value is hashed by identity, as graphs need. In a model function that would make `arm in {"low", "high"}`
plain False for every row, so there the hash is refused to all code but this package's. So is the value's text.
"""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from numbers import Integral
from typing import Any

from trialwright.errors import InputError
from trialwright.expressions.graph import Expression

_NO_KEY = (
    "A value of the model differs between rows, so a set or a dictionary cannot look it up. In place of "
    '`arm in {"low", "high"}` write arm.isin(["low", "high"]), and in place of a dictionary, tw.where or a sum such as '
    '10 * (arm == "low") + 20 * (arm == "high").'
)
_NO_TEXT = (
    'A value of the model differs between rows, so it has no text. Compare the column itself, as in arm == "low". To '
    "see the formulas, print the model."
)
_NO_BRACKETS = "`&` and `|` join conditions, and bind before comparisons. Add brackets: (dose == 10) & (time > 0)."
_NO_METHOD = (
    "A value of the model stands for one row at a time, and takes arithmetic and NumPy's functions. Write ** for a "
    "power, and np.floor(x + 0.5) to round. Work out anything else, such as a column's mean, from the data beforehand."
)
_ARRAY_INDEX = "are valid indices"  # NumPy's complaint does not name the type of the index


def _is_integer(*operands: Any) -> bool:
    return isinstance(operands[0], Integral) and not isinstance(operands[0], bool)


# The methods to guard: the message, and which of their calls are mistakes.
_GUARDS: dict[str, tuple[str, Callable[..., bool]]] = {
    "__hash__": (_NO_KEY, lambda *_: True),
    **dict.fromkeys(["__str__", "__format__"], (_NO_TEXT, lambda *_: True)),
    **dict.fromkeys(
        ["__and__", "__rand__", "__or__", "__ror__"],
        (_NO_BRACKETS, _is_integer),
    ),
}
_refusals: ContextVar[list[InputError] | None] = ContextVar("refusals", default=None)
_lock = threading.Lock()
_tracing = 0  # how many model functions are running, on any thread


def _called_by_user() -> bool:
    """Whether the guarded method was called from outside this package. The standard library acts for its caller."""
    frame = sys._getframe(2)
    while (package := frame.f_globals.get("__name__", "").partition(".")[0]) in sys.stdlib_module_names:
        if frame.f_back is None:
            break
        frame = frame.f_back
    return bool(package != "trialwright")


def _guarded(method: Callable[..., Any], message: str, is_mistake: Callable[..., bool]) -> Callable[..., Any]:
    def guard(self: Expression, *arguments: Any) -> Any:
        if (refusals := _refusals.get()) is not None and is_mistake(*arguments) and _called_by_user():
            refusals.append(InputError(message))
            raise refusals[-1]
        return method(self, *arguments)

    return guard


_PLAIN = {name: getattr(Expression, name) for name in _GUARDS}
_GUARDED = {name: _guarded(_PLAIN[name], *guard) for name, guard in _GUARDS.items()}


def _count_tracing(change: int) -> None:
    """The guards are in place only while needed: a hash written in Python would slow every walk through a graph."""
    global _tracing
    with _lock:
        _tracing += change
        for name, method in (_GUARDED if _tracing else _PLAIN).items():
            setattr(Expression, name, method)


@contextmanager
def users_code() -> Iterator[None]:
    """Around a user's model function, or a method of their family, as it runs on traced values."""
    refusals: list[InputError] = []
    token = _refusals.set(refusals)
    _count_tracing(1)
    try:
        yield
    except (TypeError, AttributeError, IndexError) as error:
        if Expression.__name__ not in str(error) and _ARRAY_INDEX not in str(error):
            raise
        cause = str(error).replace(Expression.__name__, "model value")
        raise InputError(f"{_NO_METHOD} Python said: {cause}.").with_traceback(error.__traceback__) from None
    finally:
        _count_tracing(-1)
        _refusals.reset(token)
    if refusals:  # it was caught on the way, as pandas' `get` would, and a default took the value's place
        raise refusals[0]
