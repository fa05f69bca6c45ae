"""Expressions as readable formulas."""

from collections import Counter
from collections.abc import Mapping, Sequence

from trialwright.expressions.columns import Level, Number, Supplied
from trialwright.expressions.graph import Expression, walk

_ATOM = 9
_INFIX = {
    "less": ("<", 1), "less_equal": ("<=", 1), "greater": (">", 1), "greater_equal": (">=", 1),
    "equal": ("==", 1), "not_equal": ("!=", 1), "logical_or": ("|", 2), "logical_and": ("&", 3),
    "add": ("+", 4), "subtract": ("-", 4), "multiply": ("*", 5), "divide": ("/", 5), "power": ("**", 7),
}  # fmt: skip
_PREFIX = {"negative": "-", "logical_not": "~"}
_LONGEST_REPEAT = 50


def formulas(roots: Sequence[Expression], names: Mapping[Expression, str]) -> tuple[dict[str, str], list[str]]:
    """The definitions of the named parts, in the order in which they are needed, and the roots in terms of them.

    A long part that is used more than once gets a name too.
    """
    ordered = walk(roots)
    uses = Counter(argument for item in ordered for argument in item.arguments)
    texts: dict[Expression, tuple[str, int]] = {}
    definitions: dict[str, str] = {}
    for item in ordered:
        text, precedence = _text(item, [texts[argument] for argument in item.arguments])
        repeated = uses[item] > 1 and len(text) > _LONGEST_REPEAT
        if item.arguments and (item in names or repeated):
            name = names.get(item, f"part_{len(definitions) + 1}")
            definitions[name] = text
            text, precedence = name, _ATOM
        texts[item] = text, precedence
    return definitions, [texts[root][0] for root in roots]


def _text(item: Expression, arguments: list[tuple[str, int]]) -> tuple[str, int]:
    def operand(position: int, least: int) -> str:
        text, precedence = arguments[position]
        return text if precedence >= least else f"({text})"

    if item.operation in _INFIX:
        sign, precedence = _INFIX[item.operation]
        left = precedence + (item.operation == "power" or precedence == 1)
        return f"{operand(0, left)} {sign} {operand(1, precedence + 1)}", precedence
    if item.operation in _PREFIX:
        return _PREFIX[item.operation] + operand(0, 7), 6
    if item.arguments:
        function = item.label if item.operation == "call" else item.operation
        return f"{function}({', '.join(text for text, _ in arguments)})", _ATOM
    if item.operation == "constant":
        return f"{item.label:.6g}", 6 if item.label < 0 else _ATOM
    if item.operation != "column":
        return (f"eta_{item.label}" if item.operation == "effect" else item.label), _ATOM
    match item.label:
        case Level(name, level):
            return f"{name} == {level!r}", 1
        case Number(name) | Supplied(name):
            return name, _ATOM
    kind, *names = item.label.stored()
    return f"{kind}({names[0]})" if names else kind, _ATOM
