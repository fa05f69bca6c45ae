"""An expression's derivative as an expression, for a solver's Jacobian. (Kernels take theirs from CasADi.)"""

import math
from collections.abc import Container, Iterable, Mapping, Sequence
from functools import partial, reduce

import numpy as np

from trialwright.errors import InputError
from trialwright.expressions.functions import expit, lookup, where
from trialwright.expressions.graph import Expression, Value, apply, as_expression, is_constant, walk
from trialwright.expressions.rewriting import JUMPS

ZERO, ONE = as_expression(0), as_expression(1)


def plus(left: Expression, right: Expression) -> Expression:
    return right if left is ZERO else left if right is ZERO else left + right


def product(left: Value, right: Value) -> Expression:
    left, right = as_expression(left), as_expression(right)
    if left is ZERO or right is ZERO:
        return ZERO
    return right if left is ONE else left if right is ONE else left * right


def total(terms: Iterable[Expression]) -> Expression:
    return reduce(plus, terms, ZERO)


def largest(*values: Value) -> Expression:
    return reduce(partial(apply, "maximum"), values)


def least(*values: Value) -> Expression:
    return reduce(partial(apply, "minimum"), values)


def dependents(roots: Sequence[Expression], sources: Container[Expression]) -> set[Expression]:
    """The nodes under the roots that are among the sources, or are computed from one."""
    found: set[Expression] = set()
    for item in walk(roots):
        if item in sources or not found.isdisjoint(item.arguments):
            found.add(item)
    return found


def derivatives(roots: Sequence[Expression], variable: Expression) -> list[Expression]:
    """Of roots that `rewriting.prepared` has seen. One that cannot differ from 0 is `ZERO` itself."""
    return derivatives_along(roots, {variable: ONE})


def derivatives_along(roots: Sequence[Expression], rates: Mapping[Expression, Expression]) -> list[Expression]:
    """As `derivatives`, while these leaves change at these rates."""
    slopes: dict[Expression, Expression] = {}
    for item in walk(roots):
        flat = all(slopes[part] is ZERO for part in item.arguments)
        slopes[item] = rates[item] if item in rates else ZERO if flat else _chain_rule(item, slopes)
    return [slopes[root] for root in roots]


def _chain_rule(item: Expression, slopes: Mapping[Expression, Expression]) -> Expression:
    parts, own = item.arguments, [slopes[part] for part in item.arguments]
    match item.operation:
        case "where":
            return ZERO if own[1] is ZERO and own[2] is ZERO else where(parts[0], own[1], own[2])
        case "lookup":
            return ZERO if all(slope is ZERO for slope in own[1:]) else lookup(own[1:], parts[0])
        case "minimum" | "maximum":
            return where(parts[1] < parts[0] if item.operation == "minimum" else parts[0] < parts[1], own[1], own[0])
        case operation if operation in JUMPS or operation.startswith("logical") or operation == "held":
            return ZERO
    return total(map(product, _partials(item), own))


def _partials(item: Expression) -> Sequence[Value]:
    x, y = item.arguments[0], item.arguments[-1]
    match item.operation:
        case "add":
            return 1, 1
        case "subtract":
            return 1, -1
        case "negative":
            return (-1,)
        case "multiply":
            return y, x
        case "divide":
            return 1 / y, -item / y
        case "power":  # a whole one, once prepared
            return (0 if is_constant(y, 0) else y * x ** (y.label - 1),)
        case "log_interval" if item.label == "probit":
            ends = zip(item.arguments[:2], item.arguments[2:], (-1, 1), strict=True)
            return [where(has, sign * np.exp(-(end**2) / 2 - item) / math.sqrt(math.tau), 0) for end, has, sign in ends]
        case operation if operation in _OF_ONE:
            return (_OF_ONE[operation](x, item),)
    raise InputError(f"A derivative cannot take {item.operation}() of an amount or of time.")


# The slope of a function of one argument, from that argument and the function's value.
_OF_ONE = {
    "absolute": lambda x, _: np.sign(x),
    "sqrt": lambda _, value: 0.5 / value,
    "exp": lambda _, value: value,
    "expm1": lambda _, value: value + 1,
    "log": lambda x, _: 1 / x,
    "log1p": lambda x, _: 1 / (1 + x),
    "sin": lambda x, _: np.cos(x),
    "cos": lambda x, _: -np.sin(x),
    "arctan": lambda x, _: 1 / (1 + x**2),
    "expit": lambda x, value: value * expit(-x),
    "softplus": lambda x, _: expit(x),
}
