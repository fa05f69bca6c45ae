"""How an expression depends on the running time: as a sum, as a product, and between knots."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
from scipy import special

from trialwright.expressions.calculus import ONE, dependents
from trialwright.expressions.functions import compute, expit, softplus, where
from trialwright.expressions.graph import Expression, Value, as_expression, leaf, node, substitute, walk
from trialwright.modeling.hazards.baselines import normal_hazard

CLOCK = leaf("state", ("hazard", "clock"))
# Any time between two knots. What changes only at knots is written in it, and so counts as constant.
BETWEEN = leaf("state", ("hazard", "between knots"))

COMPARISONS = ("less", "less_equal", "greater", "greater_equal")
# Functions of a linear function of log time, with their integrals: the hazards of log-logistic and log-normal times.
SHAPES: dict[Callable[[Value], Value], Callable[[Value], Value]] = {
    expit: softplus,
    normal_hazard: lambda z: -special.log_ndtr(-z),
}

Terms = dict[Expression, Value]  # a sum: the coefficient, free of the clock, of ONE and of each part that runs


def runs(item: Expression) -> bool:
    return item in dependents([item], {CLOCK})


def folded(root: Expression, replacements: Mapping[Expression, Value]) -> Expression:
    """With these replacements, and without the branches that they rule out."""
    (root,) = substitute([root], replacements)
    rebuilt: dict[Expression, Expression] = {}
    for item in walk([root]):
        arguments = [rebuilt[argument] for argument in item.arguments]
        if item.operation == "where" and not arguments[0].kinds:
            rebuilt[item] = arguments[1 if _plain(arguments[0]) else 2]
        else:
            rebuilt[item] = as_expression(_plain(node(item.operation, arguments, item.label)))
    return rebuilt[root]


def terms_of(item: Expression) -> Terms:
    if not runs(item):
        return {ONE: _plain(item)}
    first, last = (item.arguments or [item])[0], (item.arguments or [item])[-1]
    match item.operation:
        case "add" | "subtract":
            return _added(terms_of(first), _scaled(terms_of(last), 1 if item.operation == "add" else -1))
        case "negative":
            return _scaled(terms_of(first), -1)
        case "multiply" if not (runs(first) and runs(last)):
            return _scaled(terms_of(first), _plain(last)) if runs(first) else _scaled(terms_of(last), _plain(first))
        case "divide" if not runs(last):
            return _scaled(terms_of(first), 1 / _plain(last))
        case "where" if not runs(first):
            return _either(first, terms_of(item.arguments[1]), terms_of(last))
        case "log":
            factor, logs = product_of(first)
            return logs if is_number(factor, 1) else _added({ONE: np.log(factor)}, logs)
    return {item: 1.0}


def product_of(item: Expression) -> tuple[Value, Terms]:
    """A factor that is free of the clock, and the terms of the log of the rest."""
    if not runs(item):
        return _plain(item), {}
    first, last = (item.arguments or [item])[0], (item.arguments or [item])[-1]
    match item.operation:
        case "multiply" | "divide":
            (left, upper), (right, lower) = product_of(first), product_of(last)
            if item.operation == "multiply":
                return _times(left, right), _added(upper, lower)
            return left / right, _added(upper, _scaled(lower, -1))
        case "power" | "sqrt" if item.operation == "sqrt" or not runs(last):
            (factor, logs), exponent = product_of(first), 0.5 if item.operation == "sqrt" else _plain(last)
            return 1.0 if is_number(factor, 1) else np.power(factor, exponent), _scaled(logs, exponent)
        case "power" if not runs(first):
            return 1.0, _scaled(terms_of(last), np.log(_plain(first)))
        case "exp" if shape_of(item) is None:
            return 1.0, terms_of(first)
        case "where" if not runs(first):
            (yes, on), (no, off) = product_of(item.arguments[1]), product_of(last)
            return where(first, yes, no), _either(first, on, off)
    return 1.0, {np.log(item): 1.0}


def shape_of(item: Expression) -> tuple[Callable[[Value], Value], Expression] | None:
    """If the item is one of the SHAPES: its integral, and its argument."""
    inner = [part for part in walk([item]) if part is not item and runs(part)]
    return next(((SHAPES[shape], part) for shape in SHAPES for part in inner if shape(part) is item), None)


@dataclass(frozen=True)
class Piecewise:
    """A function of the clock that is smooth between its knots, as far as those could be found."""

    formula: Expression  # of CLOCK and BETWEEN
    knots: tuple[Value, ...]  # numbers above 0, or expressions

    @classmethod
    def of(cls, root: Expression) -> "Piecewise":
        """A knot lies where a comparison, a minimum or an absolute value that is linear in the clock turns."""
        rebuilt: dict[Expression, Expression] = {}
        knots: dict[Value, None] = {}

        def settled(comparison: Expression) -> Expression | None:
            terms = terms_of(comparison.arguments[0] - comparison.arguments[1])
            if CLOCK not in terms or not terms.keys() <= {ONE, CLOCK}:
                return None
            slope, offset = terms[CLOCK], terms.get(ONE, 0.0)
            if isinstance(slope, Expression):
                knot = where(slope == 0, 0, -offset / where(slope == 0, 1, slope))
            else:
                knot = _times(offset, -1 / slope) if slope else 0.0
            if isinstance(knot, Expression) and BETWEEN in set(walk([knot])):
                return None
            if not isinstance(knot, Expression) and knot <= 0:
                return folded(comparison, {CLOCK: 1})
            knots[knot] = None
            return folded(comparison, {CLOCK: BETWEEN})

        for item in walk([root]):
            parts = [rebuilt[argument] for argument in item.arguments]
            rebuilt[item] = own = folded(node(item.operation, parts, item.label), {})
            if item.operation in COMPARISONS and runs(own) and (test := settled(own)) is not None:
                rebuilt[item] = test
            elif item.operation in ("minimum", "maximum", "absolute") and runs(own):
                one, other = (parts[0], -parts[0]) if item.operation == "absolute" else parts
                if (test := settled(one < other if item.operation == "minimum" else one > other)) is not None:
                    rebuilt[item] = as_expression(where(test, one, other))
        return cls(rebuilt[root], tuple(knots))

    def pieces(self, start: Value, end: Value) -> list[tuple[Expression, Value, Value]]:
        """The formula between each two knots, with its part of the interval, which may be empty."""
        if not any(isinstance(knot, Expression) for knot in self.knots):
            knots = sorted(self.knots)
            middles = [
                (low + high) / 2 for low, high in zip([0, *knots], [*knots, 2 * max(knots, default=1)], strict=True)
            ]
            ends = [start, *(np.clip(knot, start, end) for knot in knots), end]
        else:
            ends = [start, *_in_order([np.clip(knot, start, end) for knot in self.knots]), end]
            middles = [(ends[k] + ends[k + 1]) / 2 for k in range(len(ends) - 1)]
        return [(folded(self.formula, {BETWEEN: middle}), ends[k], ends[k + 1]) for k, middle in enumerate(middles)]


def _in_order(values: list[Value]) -> list[Value]:
    for done in range(1, len(values)):
        for k in range(done, 0, -1):
            low, high = values[k - 1 : k + 1]
            values[k - 1 : k + 1] = where(low > high, high, low), where(low > high, low, high)
    return values


def _plain(item: Expression) -> Value:
    """A number in the place of an expression that is one."""
    return item if item.kinds else np.float64(compute([item], {})[0])


def is_number(value: Value, number: float) -> bool:
    return not isinstance(value, Expression) and bool(value == number)


def _plus(one: Value, other: Value) -> Value:
    return other if is_number(one, 0) else one if is_number(other, 0) else one + other


def _times(one: Value, other: Value) -> Value:
    if is_number(one, 0) or is_number(other, 0):
        return 0.0
    return other if is_number(one, 1) else one if is_number(other, 1) else one * other


def _added(one: Terms, other: Terms) -> Terms:
    return {part: _plus(one.get(part, 0.0), other.get(part, 0.0)) for part in one | other}


def _scaled(terms: Terms, factor: Value) -> Terms:
    return {part: _times(coefficient, factor) for part, coefficient in terms.items()}


def _either(condition: Expression, yes: Terms, no: Terms) -> Terms:
    pairs = {part: (yes.get(part, 0.0), no.get(part, 0.0)) for part in yes | no}
    same = {part for part, (on, off) in pairs.items() if as_expression(on) is as_expression(off)}
    return {part: on if part in same else where(condition, on, off) for part, (on, off) in pairs.items()}
