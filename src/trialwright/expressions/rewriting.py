"""Rewrites that keep an expression's value, and make it and its derivatives safe to compute."""

import operator
from collections.abc import Callable, Sequence
from functools import lru_cache, reduce

import numpy as np

from trialwright.expressions.functions import compute, positions_in, softplus, where
from trialwright.expressions.graph import Expression, Value, as_expression, is_constant, node, walk

# A node is needed when any of several conjunctions holds; each is a set of (condition, whether it must hold).
_Need = set[frozenset[tuple[Expression, bool]]]
_MOST_CONJUNCTIONS = 64

# Harmless values for the arguments at which an operation can fail, by position.
_HARMLESS = {
    **{operation: {0: 1.0} for operation in ("log", "log1p", "sqrt", "exp", "expm1", "gammaln")},
    "divide": {1: 1.0},
    "log_interval": {0: 0.0, 1: 1.0},
}


JUMPS = {"floor", "ceil", "sign", "less", "less_equal", "greater", "greater_equal", "equal", "not_equal"}


def prepared(roots: Sequence[Expression]) -> list[Expression]:
    """The roots, ready to differentiate."""
    rebuilt: dict[Expression, Expression] = {}
    compared: dict[Expression, Expression] = {}  # where it differs, the form to use under a jump
    for item in walk(roots):
        arguments = [rebuilt[part] for part in item.arguments]
        exact = [compared.get(part, rebuilt[part]) for part in item.arguments]
        rebuilt[item] = _stable(node(item.operation, exact if item.operation in JUMPS else arguments, item.label))
        if "effect" not in item.kinds and not of_data(item):
            if item.operation == "power":
                compared[item] = _whole_power(*exact)
            elif any(part in compared for part in item.arguments):
                compared[item] = _stable(node(item.operation, exact, item.label))
    return _guarded([rebuilt[root] for root in roots])


def of_data(item: Expression) -> bool:
    """Whether the data alone decide it."""
    return item.kinds == {"column"}


def jumps_on_arithmetic(roots: Sequence[Expression]) -> bool:
    """Whether a kernel, and not NumPy, works out a product, quotient or power that decides a jump."""
    jumps = [item for item in walk(roots) if item.operation in JUMPS and "effect" not in item.kinds]
    parts = walk(jumps, stop=of_data)
    return any(item.operation in ("multiply", "divide", "power") and item.kinds - {"column"} for item in parts)


def _stable(item: Expression) -> Expression:
    if item.arguments and not item.kinds:
        return as_expression(compute([item], {})[0])
    if not item.arguments or of_data(item):
        return item
    first = item.arguments[0]
    match item.operation:
        case "log":
            return _log(first)
        case "log1p" if first.operation == "negative":
            return _log_complement(first.arguments[0])
        case "logit":
            return first.arguments[0] if first.operation == "expit" else _log(first) - _log_complement(first)
        case "subtract" if is_constant(first, 1) and item.arguments[1].operation == "expit":
            return node("expit", [-item.arguments[1].arguments[0]])
        case "subtract" if is_constant(first, 1) and (inner := _complemented(item.arguments[1])) is not None:
            return inner
        case "power":
            return _power(*item.arguments)
        case "sqrt":
            return where(first == 0, 0, item)
        case "where" if first.operation == "constant":
            return where(*item.arguments)
        case "lookup" if first.operation == "constant":
            return item.arguments[1 + positions_in(first.label, len(item.arguments) - 1)]
    return item


def _log(x: Expression) -> Expression:
    if x.operation == "exp":
        return x.arguments[0]
    if x.operation == "multiply" and any(_is_exponential(factor) for factor in x.arguments):
        return _log(x.arguments[0]) + _log(x.arguments[1])
    return -softplus(-x.arguments[0]) if x.operation == "expit" else node("log", [x])


def _complemented(x: Expression) -> Expression | None:
    """y, if x is 1 - y."""
    return x.arguments[1] if x.operation == "subtract" and is_constant(x.arguments[0], 1) else None


def _is_exponential(x: Expression) -> bool:
    return x.operation in ("exp", "expit")


def _log_complement(p: Expression) -> Expression:
    if (inner := _complemented(p)) is not None:
        return _log(inner)
    return -softplus(p.arguments[0]) if p.operation == "expit" else node("log1p", [-p])


def _power(base: Expression, exponent: Expression) -> Value:
    """A curve such as (time / scale) ** shape reaches 0 ** shape, where the derivatives' formulas are 0 x infinity."""
    if exponent.operation == "constant" and exponent.label.is_integer() and abs(exponent.label) <= 64:
        whole = node("power", [base, as_expression(abs(exponent.label))])
        return whole if exponent.label >= 0 else 1 / whole
    if _is_exponential(base) or (base.operation == "constant" and base.label > 0):
        return np.exp(exponent * _stable(np.log(base)))
    size = where(base == 0, exponent == 0, np.exp(exponent * np.log(abs(base))))
    signed = where((base < 0) & (exponent % 2 == 1), -size, size)
    return where((base < 0) & (exponent % 1 != 0), np.nan, where((base == 0) & (exponent < 0), np.inf, signed))


def _whole_power(base: Expression, exponent: Expression) -> Expression:
    """As exp(3 log 2), 2 ** 3 falls short of 8. Rounding mends that, but has no slope: use it under a jump."""
    value = _stable(node("power", [base, exponent]))
    if exponent.operation == "constant":
        return _stable(np.sqrt(base)) if exponent.label == 0.5 else value
    return as_expression(where((base % 1 == 0) & (exponent % 1 == 0) & (exponent >= 0), np.floor(value + 0.5), value))


def _guarded(roots: Sequence[Expression]) -> list[Expression]:
    """Gives harmless arguments to whatever feeds only a branch that is not taken.

    Selection drops such a branch's NaN from a value, but a derivative multiplies it by 0, and that is NaN.
    """
    ordered = walk(roots, stop=of_data)
    needs: dict[Expression, _Need] = {root: {frozenset()} for root in roots}
    for item in reversed(ordered):
        need = needs[item] = _simplest(needs[item])
        for position, argument in enumerate(() if of_data(item) else item.arguments):
            branch = {(item.arguments[0], position == 1)} if item.operation == "where" and position else set()
            needs.setdefault(argument, set()).update(conjunction | branch for conjunction in need)

    order = {item: position for position, item in enumerate(ordered)}
    rebuilt: dict[Expression, Expression] = {}

    def safe(condition: Expression) -> Expression:
        return rebuilt[condition] if condition in rebuilt else _guarded_alone(condition)

    for item in ordered:
        if of_data(item):
            needed = _condition(item, needs[item], order, safe) if _can_fail(item) else None
            rebuilt[item] = item if needed is None else where(needed, item, 1)
            continue
        arguments = [rebuilt[argument] for argument in item.arguments]
        for position, harmless in _HARMLESS.get(item.operation, {}).items():
            if (needed := _condition(item.arguments[position], needs[item], order, safe)) is not None:
                arguments[position] = where(needed, arguments[position], harmless)
        rebuilt[item] = node(item.operation, arguments, item.label)
        undefined = any(part.operation == "constant" and not np.isfinite(part.label) for part in item.arguments)
        if (
            undefined
            and item.operation == "where"
            and (needed := _condition(item, needs[item], order, safe)) is not None
        ):
            rebuilt[item] = where(needed, rebuilt[item], 1)
    return [rebuilt[root] for root in roots]


@lru_cache(maxsize=4096)
def _guarded_alone(condition: Expression) -> Expression:
    return _guarded([condition])[0]


def _by_row(item: Expression) -> bool:
    return bool(item.kinds & {"column", "state"})


def _can_fail(item: Expression) -> bool:
    return any(part.operation in (*_HARMLESS, "power", "logit") for part in walk([item]))


def _simplest(need: _Need) -> _Need:
    if len(need) > _MOST_CONJUNCTIONS:
        return {frozenset.intersection(*need)}
    # What both branches of a condition need is needed whatever the condition.
    either = {own - {(item, True)} for own in need for item, _ in own if own ^ {(item, True), (item, False)} in need}
    if added := {own for own in either if own not in need}:
        return _simplest({own for own in need if not any(other < own for other in added)} | added)
    return {conjunction for conjunction in need if not any(other < conjunction for other in need)}


def _condition(
    item: Expression, need: _Need, order: dict[Expression, int], safe: Callable[[Expression], Expression]
) -> Expression | None:
    """The need as a condition to guard the item with, or None for always.

    Conditions on a row are left out for an item that is the same on all rows, so that it stays out of their loop.
    What the data alone decide is computed before that loop, where only conditions on the data are known.
    """
    conjunctions = [
        sorted(
            (order[condition], holds, condition)
            for condition, holds in conjunction
            if (of_data(condition) if of_data(item) else _by_row(item) >= _by_row(condition))
        )
        for conjunction in need
    ]
    if not all(conjunctions):
        return None
    conjunctions.sort(key=lambda literals: [literal[:2] for literal in literals])
    literals = [[safe(own) if holds else ~safe(own) for _, holds, own in row] for row in conjunctions]
    return reduce(operator.or_, [reduce(operator.and_, row) for row in literals])
