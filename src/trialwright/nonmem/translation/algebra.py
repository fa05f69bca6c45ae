"""Builds and rewrites expressions, leaving out what is plainly idle, such as a term times 0."""

from collections.abc import Iterable, Mapping, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from trialwright.expressions.calculus import ONE, ZERO
from trialwright.expressions.functions import compute
from trialwright.expressions.graph import Expression, Value, as_expression, is_constant, node, walk
from trialwright.nonmem.remarks import Refused

_MIRRORED = {"less": "greater", "less_equal": "greater_equal", "equal": "equal", "not_equal": "not_equal"}
_MIRRORED |= {after: before for before, after in _MIRRORED.items()}
_OPPOSITE = {"equal": "not_equal", "not_equal": "equal"}
CONDITIONS = frozenset({*_MIRRORED, "logical_and", "logical_or", "logical_not"})


class Name(NamedTuple):
    """The stream's variable for a value."""

    order: int
    text: str
    shown: bool = True  # if not, the value gets a line of its own only where it needs one


Names = dict[Expression, Name]


def value_of(item: Expression) -> float | None:
    """None, unless it is a constant."""
    if item.kinds:
        return None
    return item.label if item.operation == "constant" else float(compute([item], {})[0])


def is_condition(item: Expression) -> bool:
    return item.operation in CONDITIONS or (item.operation == "column" and item.label.kind == "first")


def make(operation: str, *inputs: Value, label: object = None) -> Expression:
    parts = [as_expression(item) for item in inputs]
    if not any(part.kinds for part in parts):
        return _folded(node(operation, parts, label))
    simpler = _simpler(operation, parts)
    return node(operation, parts, label) if simpler is None else simpler


def _folded(item: Expression) -> Expression:
    """A constant as a number, unless that is longer than its formula, as for log(2)."""
    value = value_of(item) or 0.0
    brief = not np.isfinite(value) or float(f"{value:.8g}") == value
    nested = any(inner.arguments for part in item.arguments for inner in part.arguments)
    return as_expression(value + 0.0) if brief or nested or item.operation == "where" else item


def _simpler(operation: str, parts: list[Expression]) -> Expression | None:
    first, last = parts[0], parts[-1]
    match operation:
        case "add" if first is ZERO or last is ZERO:
            return last if first is ZERO else first
        case "add" if last.operation == "negative":
            return make("subtract", first, last.arguments[0])
        case "subtract" if first is ZERO or last is ZERO:
            return make("negative", last) if first is ZERO else first
        case "multiply" if first is ZERO or last is ZERO:
            return ZERO
        case "multiply" if first is ONE or last is ONE:
            return last if first is ONE else first
        case "divide" if first is ZERO or last is ONE:
            return first
        case "divide" if last.operation == "add" and ONE in set(last.arguments):
            return _logistic(first, last.arguments[last.arguments[0] is ONE])
        case "power" if last is ONE or last is ZERO:
            return first if last is ONE else ONE
        case "sqrt" if first.operation == "power" and is_constant(first.arguments[1], 2):
            return make("absolute", first.arguments[0])
        case "log" if first.operation == "exp" and first.arguments[0].operation != "log_interval":
            return first.arguments[0]
        case "negative" | "logical_not" if first.operation == operation:
            return first.arguments[0]
        case "logical_not" if first.operation in _OPPOSITE:
            return make(_OPPOSITE[first.operation], *first.arguments)
        case "logical_and" | "logical_or" if not (first.kinds and last.kinds):
            constant, other = (last, first) if first.kinds else (first, last)
            return (
                other
                if bool(value_of(constant)) == (operation == "logical_and")
                else as_expression(operation == "logical_or")
            )
        case "where":
            return _choice(*parts)
        case _ if operation in _MIRRORED:
            return make(_MIRRORED[operation], last, first) if not first.kinds else _comparison(operation, first, last)
    return None


def _logistic(top: Expression, odds: Expression) -> Expression | None:
    """For top / (1 + odds), the inverse logit, which does not overflow."""
    if odds.operation != "exp" or (top is not odds and top is not ONE):
        return None
    return make("expit", odds.arguments[0] if top is odds else make("negative", odds.arguments[0]))


def _choice(condition: Expression, yes: Expression, no: Expression) -> Expression | None:
    if not condition.kinds or yes is no:
        return yes if value_of(condition) else no
    if condition.operation == "logical_not":
        return make("where", condition.arguments[0], no, yes)
    if any(part.operation == "where" and part.arguments[0] is condition for part in (yes, no)):
        yes = yes.arguments[1] if yes.operation == "where" and yes.arguments[0] is condition else yes
        no = no.arguments[2] if no.operation == "where" and no.arguments[0] is condition else no
        return yes if yes is no else node("where", [condition, yes, no])
    if {yes, no} == {ZERO, ONE}:
        return condition if yes is ONE else make("logical_not", condition)
    return None


def _comparison(operation: str, left: Expression, right: Expression) -> Expression | None:
    """A flag compared with a number is the flag's own condition, or its opposite."""
    if right.kinds:
        return None
    if is_condition(left):
        return make("where", left, make(operation, 1, right), make(operation, 0, right))
    if left.operation == "where" and not any(part.kinds for part in left.arguments[1:]):
        return make("where", left.arguments[0], *(make(operation, part, right) for part in left.arguments[1:]))
    return None


def total(terms: Iterable[Expression]) -> Expression:
    return reduce(lambda so_far, term: make("add", so_far, term), terms, ZERO)


def product(*factors: Value) -> Expression:
    return reduce(lambda so_far, factor: make("multiply", so_far, factor), factors, ONE)


def rewritten(roots: Sequence[Expression], replacements: Mapping[Expression, Value], names: Names) -> list[Expression]:
    """The roots after the replacements. What becomes of a named value takes its name."""
    new = {old: as_expression(value) for old, value in replacements.items()}
    for item in walk(roots, stop=replacements.__contains__):
        if item not in new:
            parts = [new[part] for part in item.arguments]
            unchanged = all(after is before for after, before in zip(parts, item.arguments, strict=True))
            new[item] = item if unchanged else make(item.operation, *parts, label=item.label)
        if item in names:
            give_name(names, new[item], names[item])
    return [new[root] for root in roots]


def give_name(names: Names, item: Expression, name: Name) -> None:
    """The first name stands."""
    if item.kinds and (item not in names or (name.shown and not names[item].shown)):
        names[item] = name


def slope(root: Expression, variable: Expression) -> Expression:
    """The derivative, as short as a person would write it, since it stands in converted code."""
    slopes = {variable: ONE}
    for item in walk([root], stop=lambda item: variable.operation not in item.kinds):
        inner = [slopes.get(part, ZERO) for part in item.arguments]
        if item.operation not in CONDITIONS and any(part is not ZERO for part in inner):
            slopes[item] = _chain(item, inner)
    return slopes.get(root, ZERO)


def _chain(item: Expression, inner: list[Expression]) -> Expression:
    x, y = item.arguments[0], item.arguments[-1]
    match item.operation:
        case "add" | "subtract" | "negative":
            return make(item.operation, *inner)
        case "where":
            return make("where", x, *inner[1:])
        case "multiply":
            return make("add", product(inner[0], y), product(x, inner[1]))
        case "divide":
            return make("divide", make("subtract", inner[0], product(item, inner[1])), y)
        case "exp":
            return product(item, inner[0])
        case "expit":
            return product(item, make("subtract", 1, item), inner[0])
        case "log":
            return make("divide", inner[0], x)
        case "sqrt":
            return make("divide", inner[0], product(2, item))
        case "absolute":
            return make("where", make("less", x, 0), make("negative", inner[0]), inner[0])
        case "power":
            in_base = product(y, make("power", x, make("subtract", y, 1)), inner[0])
            return make("add", in_base, product(item, make("log", x), inner[1]))
        case "minimum" | "maximum":
            return make("where", make("equal", item, x), *inner)
    raise Refused(
        "An EPS can pass through arithmetic, EXP, LOG, SQRT and ABS on its way to Y, and through no other function."
    )
