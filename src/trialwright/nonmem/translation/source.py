"""A program as Python source. Nothing of the stream reaches it but numbers, and names of letters and digits."""

import builtins
import json
import keyword
import math
import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from trialwright.expressions.columns import Number
from trialwright.expressions.graph import Expression, is_constant, walk
from trialwright.modeling.structure import FIRST_ROW, ROW_TIME, TIME
from trialwright.nonmem.translation.algebra import Name
from trialwright.nonmem.translation.program import Call, Program, Step, call

WIDTH = 120
_INDENT = "    "
_LONGEST_FORMULA = 92  # leaves room for a name or a keyword before it
_LONGEST_REPEATED = 28
_USUAL_NAME = 8  # characters, when a formula's length is judged before its names are chosen
_RESERVED = {*keyword.kwlist, *dir(builtins), "m", "np", "tw", "special", "l"}
_COMPARISON, _OR, _AND, _SUM, _PRODUCT, _SIGN, _POWER, _ATOM = range(8)
_OPERATORS = {
    "add": ("+", _SUM),
    "subtract": ("-", _SUM),
    "multiply": ("*", _PRODUCT),
    "divide": ("/", _PRODUCT),
    "logical_and": ("&", _AND),
    "logical_or": ("|", _OR),
    **{
        name: (sign, _COMPARISON)
        for name, sign in zip(
            ["less", "less_equal", "greater", "greater_equal", "equal", "not_equal"],
            ["<", "<=", ">", ">=", "==", "!="],
            strict=True,
        )
    },
}
_FUNCTIONS = {"where": "tw.where", "expit": "tw.expit", "gammaln": "tw.log_gamma", "absolute": "abs"}
_Text = tuple[str, int]  # and how tightly it binds


@dataclass(frozen=True, eq=False)
class _Line:
    gives: Expression | None
    value: Expression | Call

    def inputs(self) -> list[Expression]:
        return self.value.expressions() if isinstance(self.value, Call) else _parts(self.value)


def identifier(text: str) -> str:
    name = re.sub(r"[^a-z0-9]+", "_", text.lower()).strip("_")[:24].rstrip("_") or "value"
    name = f"x{name}" if name[0].isdigit() else name
    return f"{name}_" if name in _RESERVED else name


def _special(item: Expression) -> tuple[str, list[Expression]] | None:
    """The functions that a graph holds in other terms."""
    inner = item.arguments[0] if item.arguments else item
    if item.operation == "exp" and inner.operation == "log_interval":
        return "special.ndtr", [inner.arguments[1]]
    if item.operation == "log_interval":
        return "special.log_ndtr", [item.arguments[1]]
    squares = (part.operation == "power" and is_constant(part.arguments[1], 2) for part in inner.arguments)
    if item.operation == "sqrt" and inner.operation == "add" and all(squares):
        return "np.hypot", [part.arguments[0] for part in inner.arguments]
    return None


def _parts(item: Expression) -> list[Expression]:
    return special[1] if (special := _special(item)) else list(item.arguments)


def _number(value: float) -> _Text:
    size = abs(float(value))
    text = str(int(size)) if size < 1e15 and size.is_integer() else repr(size).replace("e+", "e")
    text = text if math.isfinite(size) else f"np.{text}"
    return (f"-{text}", _SIGN) if value < 0 else (text, _ATOM)


def _formula(item: Expression, parts: list[_Text]) -> _Text:
    def bound(k: int, least: int) -> str:
        return parts[k][0] if parts[k][1] >= least else f"({parts[k][0]})"

    if item.operation == "constant":
        return _number(item.label)
    if item is FIRST_ROW or item is ROW_TIME:
        return "m.first" if item is FIRST_ROW else "m.row_time", _ATOM
    if item.operation in ("negative", "logical_not"):
        return f"{'-' if item.operation == 'negative' else '~'}{bound(0, _ATOM)}", _SIGN
    if item.operation == "power":
        base, exponent = bound(0, _ATOM), bound(1, _SIGN)
        simple = all(re.fullmatch(r"-?[\w.]+|-?[0-9.]+e-[0-9]+", text) for text in (base, exponent))
        return (f"{base}**{exponent}" if simple else f"{base} ** {exponent}"), _POWER
    if item.operation in _OPERATORS:
        sign, level = _OPERATORS[item.operation]
        left = level + (level == _COMPARISON) if level != _OR else _OR + 2 * (parts[0][1] == _AND)
        return f"{bound(0, left)} {sign} {bound(1, level + 1 + (level == _OR))}", level
    function = special[0] if (special := _special(item)) else _FUNCTIONS.get(item.operation, f"np.{item.operation}")
    return f"{function}({', '.join(text for text, _ in parts)})", _ATOM


class _Writer:
    def __init__(self, program: Program) -> None:
        self.names = dict(program.names)
        self.result = call("", *program.endpoints.values())
        roots = [root for own in (*(step.call for step in program.steps), self.result) for root in own.expressions()]
        self.items = [item for item in walk(roots) if item.kinds]
        self.columns = {item: item.label.name for item in self.items if isinstance(item.label, Number)}
        self.columns |= {TIME: "time"} if TIME in set(self.items) else {}
        # A column is an argument, unless its name cannot be one.
        self.arguments = {item: name.lower() for item, name in self.columns.items() if identifier(name) == name.lower()}
        steps = [
            Step(call("m.column", name), item) for item, name in self.columns.items() if item not in self.arguments
        ]
        self.names |= {item: Name(0, name) for item, name in self.columns.items()}
        self.names |= {
            own.gives: Name(0, own.call.arguments[0])
            for own in program.steps
            if own.gives is not None and own.call.function == "m.score"
        }
        self.steps = [*steps, *program.steps]
        self.apart = self._needing_lines(roots)
        self.lines = self._ordered()
        self.variables = self._variables()

    def _needing_lines(self, roots: list[Expression]) -> set[Expression]:
        """What the stream names, and what would be repeated or too long."""
        uses = Counter(roots)
        for item in reversed(self.items):
            uses.update(_parts(item) if uses[item] else ())
        apart, texts = set(), dict[Expression, _Text]()

        def text(item: Expression) -> _Text:
            if item in apart or (item.kinds and not item.arguments):
                return "x" * (len(identifier(self.names[item].text)) + 2 if item in self.names else _USUAL_NAME), _ATOM
            return texts[item] if item in texts else _formula(item, [text(part) for part in item.arguments])

        for item in (item for item in self.items if item.arguments and uses[item]):
            while len((own := _formula(item, [text(part) for part in _parts(item)]))[0]) > _LONGEST_FORMULA:
                inline = [part for part in _parts(item) if part in texts and part not in apart]
                if not inline:
                    break
                apart.add(max(inline, key=lambda part: len(texts[part][0])))
            texts[item] = own
            name = self.names.get(item)
            if (name and name.shown) or (
                uses[item] > 1 and ((name and "(" not in name.text) or len(own[0]) > _LONGEST_REPEATED)
            ):
                apart.add(item)
        return apart

    def _ordered(self) -> list[_Line]:
        """The stream's own order. A declaration comes as soon as it can, or, for a compartment, when it is needed."""
        lines: list[_Line] = []
        done: set[Expression] = set(self.arguments)
        waiting = self.steps[::-1]

        def write(roots: list[Expression]) -> None:
            for item in walk(roots, stop=done.__contains__):
                while item not in done and any(step.gives is item for step in waiting) and not item.arguments:
                    declare()
                if item not in done and item in self.apart:
                    lines.append(_Line(item, item))
                done.add(item)

        def declare() -> None:
            step = waiting.pop()
            write(step.call.expressions())
            lines.append(_Line(step.gives, step.call))
            done.update([] if step.gives is None else [step.gives])

        while waiting and waiting[-1].call.function not in ("m.compartment", "m.carry", "m.tabulate"):
            declare()
        for item in sorted(
            (item for item in self.items if item in self.apart and item in self.names), key=self.names.__getitem__
        ):
            write([item])
        while waiting:
            declare()
        write(self.result.expressions())
        return lines

    def _variables(self) -> dict[Expression, str]:
        """A name is used again once its earlier value is no longer needed."""
        given = {line.gives for line in self.lines} | set(self.arguments)
        last: dict[Expression, int] = {}
        for k, line in enumerate([*self.lines, _Line(None, self.result)]):
            last |= dict.fromkeys(walk(line.inputs(), stop=given.__contains__), k)
        variables = dict(self.arguments)
        busy = dict.fromkeys(variables.values(), math.inf)
        for k, line in enumerate(self.lines):
            if line.gives is not None and line.gives in last:
                wanted = identifier(self.names[line.gives].text if line.gives in self.names else _usual_name(line))
                name, count = wanted, 1
                while busy.get(name, 0) > k:
                    count += 1
                    name = f"{wanted.rstrip('_')}_{count}"
                variables[line.gives], busy[name] = name, last[line.gives]
        return variables

    def text(self, item: Expression, defining: bool = False) -> _Text:
        if item in self.variables and not defining:
            return self.variables[item], _ATOM
        return _formula(item, [self.text(part) for part in _parts(item)])

    def body(self) -> Iterator[str]:
        for line in self.lines:
            target = f"{self.variables[line.gives]} = " if line.gives in self.variables else ""
            if isinstance(line.value, Call):
                yield from _wrapped(target, line.value, "", 1, lambda item: self.text(item)[0])
            else:
                yield f"{_INDENT}{target}{self.text(line.value, defining=True)[0]}"


def _usual_name(line: _Line) -> str:
    return str(line.value.arguments[0]) if isinstance(line.value, Call) else "part"


def _members(value: Any) -> tuple[str, list[tuple[str, Any]], str] | None:
    """What opens a call, list or dictionary; its members, each with what stands before it; and what closes it."""
    if isinstance(value, Call):
        members = [("", own) for own in value.arguments] + [(f"{key}=", own) for key, own in value.keywords.items()]
        return f"{value.function}(", members, ")"
    if isinstance(value, dict):
        return "{", [(f"{json.dumps(key)}: ", own) for key, own in value.items()], "}"
    return ("[", [("", own) for own in value], "]") if isinstance(value, list) else None


def _flat(value: Any, formula: Callable[[Expression], str]) -> str:
    if found := _members(value):
        return f"{found[0]}{', '.join(before + _flat(own, formula) for before, own in found[1])}{found[2]}"
    if isinstance(value, Expression):
        return formula(value)
    return json.dumps(value) if isinstance(value, str) else str(value) if isinstance(value, bool) else _number(value)[0]


def _wrapped(
    before: str, value: Any, after: str, depth: int, formula: Callable[[Expression], str] = str
) -> Iterator[str]:
    line, found = f"{_INDENT * depth}{before}{_flat(value, formula)}{after}", _members(value)
    if len(line) <= WIDTH or not found:
        yield line
        return
    yield f"{_INDENT * depth}{before}{found[0]}"
    for label, member in found[1]:
        yield from _wrapped(label, member, ",", depth + 1, formula)
    yield f"{_INDENT * depth}{found[2]}{after}"


def python_source(program: Program, heading: list[str]) -> str:
    """`heading` is lines for a comment."""
    writer, name = _Writer(program), program.name
    body = [*writer.body(), *_wrapped("return ", program.endpoints, "", 1, lambda item: writer.text(item)[0])]
    arguments = ["m", *writer.arguments.values()]
    opening = [f"def {name}({', '.join(arguments)}):"]
    if len(opening[0]) > WIDTH:
        opening = [f"def {name}(", *(f"{_INDENT}{own}," for own in arguments), "):"]
    closing = [*_wrapped(f"{name} = ", Call(f"{name}.update", (), program.values), "", 0)] if program.values else []
    closing += _wrapped(f"{name} = ", call(f"{name}.fix", *program.fixed), "", 0) if program.fixed else []
    imports = [
        line
        for module, line in (("np", "import numpy as np"), ("special", "from scipy import special"))
        if re.search(rf"\b{module}\.", "\n".join(body))
    ]
    lines = [
        *(f"# {line}".rstrip() for line in heading),
        "",
        *imports,
        *(["", "# isort: split"] if imports else []),  # or its place would depend on where a linter is run
        "import trialwright as tw",
    ]
    lines += ["", "", "@tw.model", *opening, *body, *(["", "", *closing] if closing else [])]
    return "\n".join(lines) + "\n"
