"""Functions that take a model's expressions and plain numbers alike."""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np

from trialwright.expressions.graph import Expression, Value, apply, as_expression, node, walk
from trialwright.expressions.special import log_interval_of_numbers


def where(condition: Value, yes: Value, no: Value) -> Value:
    """`yes` where the condition holds, else `no`. The branch not taken may be undefined there."""
    return _either("where", condition, yes, no)


def expit(x: Value) -> Value:
    """1 / (1 + exp(-x)), the inverse of `logit`."""
    return _either("expit", x)


def logit(p: Value) -> Value:
    """log(p / (1 - p))."""
    return _either("logit", p)


def softplus(x: Value) -> Value:
    """log(1 + exp(x)), without overflow."""
    return _either("softplus", x)


def log_gamma(x: Value) -> Value:
    """The logarithm of the gamma function, for x > 0."""
    return _either("gammaln", x)


def log_interval(link: str, lower: Value, upper: Value, has_lower: Value = 1, has_upper: Value = 1) -> Value:
    """log(F(upper) - F(lower)) for the link's distribution F, accurate far into the tails.

    An end whose flag is 0 is open, and its value is ignored.
    """
    arguments = (lower, upper, has_lower, has_upper)
    if _traced(arguments):
        return node("log_interval", [as_expression(item) for item in arguments], link)
    return log_interval_of_numbers(link, *arguments)


def lookup(entries: Sequence[Value], index: Value) -> Value:
    """`entries[index]`, where an index beyond either end gives the entry at that end."""
    if _traced([index, *entries]):
        return node("lookup", [as_expression(item) for item in (index, *entries)])
    return _look_up(index, *entries)


def held(value: Value) -> Expression:
    """The same value, which counts as a constant under differentiation."""
    return node("held", [as_expression(value)])


def positions_in(index: Value, size: int) -> np.ndarray:
    """The positions that `lookup` reads for these indexes in a table of this size."""
    return np.fmin(np.fmax(index, 0), size - 1).astype(np.intp)


def _look_up(index: Value, *entries: Value) -> Value:
    positions = positions_in(index, len(entries))
    if all(np.ndim(entry) == 0 for entry in entries):
        return np.array(entries, dtype=float)[positions]
    positions, *columns = np.broadcast_arrays(positions, *entries)
    return np.take_along_axis(np.array(columns), positions[None], axis=0)[0]


def _traced(inputs: Sequence[Value]) -> bool:
    return any(isinstance(item, Expression) for item in inputs)


def _either(operation: str, *inputs: Value) -> Value:
    return apply(operation, *inputs) if _traced(inputs) else _on_numbers(operation)(*inputs)


def _on_numbers(operation: str) -> Callable[..., Any]:
    if operation in ("expit", "logit", "gammaln"):
        from scipy import special

        return getattr(special, operation)
    return _OWN.get(operation) or getattr(np, operation)


_OWN: dict[str, Callable[..., Any]] = {
    "softplus": lambda x: np.logaddexp(0, x),
    "where": lambda condition, yes, no: np.asarray(np.where(condition, yes, no))[()],
    "lookup": _look_up,
    "held": lambda value: value,
}


def compute(roots: Sequence[Expression], given: Mapping[Expression, Value]) -> list[Value]:
    """The roots' values by NumPy, from those of their leaves. For what is computed once, not in every iteration."""
    known = dict(given)
    with np.errstate(all="ignore"):
        for item, function in _steps(tuple(roots), frozenset(given)):
            known[item] = np.asarray(function(*[known[argument] for argument in item.arguments]), dtype=float)
    return [known[root] for root in roots]


@lru_cache(maxsize=256)
def _steps(roots: tuple[Expression, ...], given: frozenset[Expression]) -> list[tuple[Expression, Callable[..., Any]]]:
    """Remembered, since a simulation asks the same at every step in time."""

    def function(item: Expression) -> Callable[..., Any]:
        if item.operation == "constant":
            return partial(float, item.label)
        if item.operation == "log_interval":
            return partial(log_interval_of_numbers, item.label)
        return _on_numbers(item.operation)

    return [(item, function(item)) for item in walk(roots, stop=given.__contains__) if item not in given]
