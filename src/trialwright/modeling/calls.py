"""Remembers which named functions a model called, so that its printout can show them by name."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from inspect import signature
from numbers import Real
from typing import ParamSpec

from trialwright.expressions.graph import Expression, Value, as_expression, node

_Arguments = ParamSpec("_Arguments")
_calls: ContextVar[dict[Expression, Expression] | None] = ContextVar("calls", default=None)


@contextmanager
def recording() -> Iterator[dict[Expression, Expression]]:
    """Yields a mapping that fills with each call's result and, as a node for printing only, the call."""
    calls: dict[Expression, Expression] = {}
    token = _calls.set(calls)
    try:
        yield calls
    finally:
        _calls.reset(token)


def shown_by_name(function: Callable[_Arguments, Value]) -> Callable[_Arguments, Value]:
    @wraps(function)
    def call(*arguments: _Arguments.args, **options: _Arguments.kwargs) -> Value:
        result, calls = function(*arguments, **options), _calls.get()
        if calls is not None and isinstance(result, Expression):
            given = signature(function).bind(*arguments, **options)
            given.apply_defaults()
            if all(isinstance(item, Expression | Real) and item is not result for item in given.args):
                calls[result] = node("call", [as_expression(item) for item in given.args], function.__name__)
        return result

    return call
