"""Abbreviated code, parsed to statements."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from lark import Lark, Transformer, UnexpectedInput, v_args

from trialwright.nonmem.remarks import Refused, Remarks
from trialwright.nonmem.stream.options import number
from trialwright.nonmem.stream.records import Line

MOST_DEPTH, MOST_BLOCKS = 200, 30

# One line. As in Fortran, a sign binds more loosely than a power, and a power binds to the right.
_GRAMMAR = r"""
    ?line: _IF "(" any ")" _THEN      -> opens
         | _ELSEIF "(" any ")" _THEN  -> continues
         | _WHILE "(" any ")"         -> loops
         | _IF "(" any ")" simple     -> one_line
         | simple
    ?simple: variable "=" any         -> assigns
         | COMMAND                    -> commands

    ?any: all | any OR all            -> binary
    ?all: negation | all AND negation -> binary
    ?negation: test | NOT negation    -> unary
    ?test: sum | sum RELATION sum     -> binary
    ?sum: product | sum SIGN product  -> binary
    ?product: signed | product TIMES signed -> binary
    ?signed: power | SIGN signed      -> unary
    ?power: atom | atom POWER signed  -> binary
    ?atom: NUMBER                     -> constant
         | variable
         | "(" any ")"
    variable: NAME ("(" any ("," any)* ")")?

    _IF.2: /IF(?=\s*\()/
    _ELSEIF.2: /ELSE\s*IF(?=\s*\()/
    _WHILE.2: /DO\s*WHILE(?=\s*\()/
    _THEN.2: /THEN$/
    COMMAND.2: /(CALL|WRITE|PRINT|OPEN|CLOSE|REWIND|RETURN|EXIT)\b(?!\s*=).*/
    OR: ".OR."
    AND: ".AND."
    NOT: ".NOT."
    RELATION.2: /\.(EQN?|NEN?|LE|LT|GE|GT)\.|==|\/=|<=|>=|<|>/
    POWER.2: "**"
    TIMES: "*" | "/"
    SIGN: "+" | "-"
    NUMBER: /([0-9]+(\.(?!(EQN?|NEN?|LE|LT|GE|GT|AND|OR)\.)[0-9]*)?|\.[0-9]+)([ED][+-]?[0-9]+)?/
    NAME: /[A-Z][A-Z0-9_]*/
    %ignore " "
"""
RELATIONS = {
    **dict.fromkeys([".EQ.", ".EQN.", "=="], "equal"),
    **dict.fromkeys([".NE.", ".NEN.", "/="], "not_equal"),
    **dict.fromkeys([".LT.", "<"], "less"),
    **dict.fromkeys([".LE.", "<="], "less_equal"),
    **dict.fromkeys([".GT.", ">"], "greater"),
    **dict.fromkeys([".GE.", ">="], "greater_equal"),
}
_BINARY = RELATIONS | {"+": "add", "-": "subtract", "*": "multiply", "/": "divide", "**": "power"}
_BINARY |= {".AND.": "logical_and", ".OR.": "logical_or"}

# Verbatim lines that only raise the solver's limit on steps, or say where such lines go.
_SOLVER_SETTING = re.compile(
    r"(FIRST|MAIN|LAST|(IMAX|MXSTEP|MXSTP0[12]) *= *[0-9]+|COMMON */ *PRCOMG */[ A-Z0-9,]*|INTEGER( |,|IDUM[0-9]|IMAX)*"
    r"|USE +(PRDATA|PRCOM_INT|PRCOMG) *, *ONLY *:( |,|IMAX|MXSTEP|MXSTP0[12]|=>)*|[!*].*|C( .*)?|)"
)
# Other verbatim lines are harmless in a block that estimation never enters, unless they could end that block.
_PLAIN_FORTRAN = re.compile(r"(CALL|WRITE|PRINT|OPEN|CLOSE)\b.*|[\w(), ]+=.*")
VERBATIM = "Verbatim Fortran is never run. Write it as abbreviated code."
_CALLING_PHRASES = {"ONCE": 1, "NEW": 0, "OBS": 0, "EVERY": -1, "NON": -2, "ADDITIONAL": -2, "LAGGED": -2}


@dataclass(frozen=True)
class Formula:
    """An operation by NumPy's name; a "constant"; or a "variable", whose arguments are subscripts or a function's."""

    operation: str
    arguments: tuple["Formula", ...] = ()
    name: str = ""
    value: float = 0.0
    depth: int = 1


@dataclass(frozen=True)
class Assignment:
    line: int
    target: Formula
    value: Formula


@dataclass(frozen=True)
class Command:
    """Such as CALL or EXIT; or a quotation mark, for a line of verbatim Fortran."""

    line: int
    word: str


@dataclass(frozen=True)
class Branch:
    line: int
    condition: Formula | None  # None for ELSE
    body: list["Statement"] = field(default_factory=list)


@dataclass(frozen=True)
class Conditional:
    line: int
    branches: list[Branch]


@dataclass(frozen=True)
class Loop:
    line: int
    condition: Formula
    body: list["Statement"] = field(default_factory=list)


Statement = Assignment | Command | Conditional | Loop


@dataclass(frozen=True)
class Code:
    statements: list[Statement]
    calls: int | None  # CALLFL, which says on which records the code runs
    line: int
    words: frozenset[str]  # every name in it

    def mentions(self, *names: str) -> bool:
        return not self.words.isdisjoint(names)


def _formula(operation: str, *arguments: Formula, name: str = "") -> Formula:
    if (depth := 1 + max((argument.depth for argument in arguments), default=0)) > MOST_DEPTH:
        raise Refused(f"A formula can be at most {MOST_DEPTH} operations deep. Split it into several.")
    return Formula(operation, arguments, name, depth=depth)


@v_args(inline=True)
class _Formulas(Transformer[Any, Any]):
    def constant(self, text: str) -> Formula:
        return Formula("constant", value=number(str(text)))

    def variable(self, name: str, *subscripts: Formula) -> Formula:
        return _formula("variable", *subscripts, name=str(name))

    def binary(self, left: Formula, operator: str, right: Formula) -> Formula:
        return _formula(_BINARY[str(operator)], left, right)

    def unary(self, operator: str, operand: Formula) -> Formula:
        return operand if operator == "+" else _formula("negative" if operator == "-" else "logical_not", operand)


@cache
def _parser() -> Lark:
    return Lark(_GRAMMAR, start="line", parser="lalr", transformer=_Formulas())


def read_code(lines: list[Line], substituted: Callable[[str], str], remarks: Remarks) -> Code:
    """`substituted` applies $ABBREVIATED REPLACE to a line."""
    top: list[Statement] = []
    opened: list[Conditional | Loop] = []
    calls, words = None, set[str]()
    for line, text in _logical_lines(lines, remarks):
        if (flag := _calling_protocol(text)) is not None:
            calls = flag
        elif not re.fullmatch(r"\(? *COMRES *= *-1 *\)?|INCLUDE .*NONMEM_RESERVED\w*['\"]?", text):
            with remarks.at(line):
                text = re.sub(r"\bA_INITIAL(?= *\()", "A_0", substituted(text))
                words.update(re.findall(r"\w+", text))
                if re.search(r"\bPRED_IGNORE_DATA *= *[^0= ]", text):
                    raise Refused("PRED_IGNORE_DATA is not supported. Leave the records out with IGNORE in $DATA.")
                _add(line, text, top, opened)
    for block in opened:
        remarks.refuse(block.line, f"It has no {'ENDIF' if isinstance(block, Conditional) else 'ENDDO'}.")
    return Code(top, calls, lines[0][0] if lines else 0, frozenset(words))


def _logical_lines(lines: list[Line], remarks: Remarks) -> Iterator[Line]:
    """In capitals, without comments, and with continued lines joined. Of verbatim code only its mark is left."""
    begun, parts = 0, list[str]()
    for line, written in lines:
        text = written.partition(";")[0].strip().upper()
        if text.startswith('"'):
            if _SOLVER_SETTING.fullmatch(text[1:].strip()):
                remarks.note("The verbatim code only sets a limit of NONMEM's solver, and is left out.")
            elif _PLAIN_FORTRAN.fullmatch(text[1:].strip()):
                yield line, '"'
            else:
                remarks.refuse(line, VERBATIM)
        elif text:
            begun = begun if parts else line
            parts.append(text.removeprefix("&").removesuffix("&"))
            if not text.endswith("&"):
                yield begun, " ".join(parts).strip()
                parts = []
    if parts:
        remarks.refuse(begun, "The statement goes on with &, but no line follows.")


def _calling_protocol(text: str) -> int | None:
    if flag := re.fullmatch(r"\(? *CALLFL *= *(-[12]|[01]) *\)?", text):
        return int(flag[1])
    phrase = re.fullmatch(r"\(([A-Z .-]*)\)", text)
    return next((flag for word, flag in _CALLING_PHRASES.items() if word in phrase[1]), None) if phrase else None


def _add(line: int, text: str, top: list[Statement], opened: list[Conditional | Loop]) -> None:
    inner = opened[-1] if opened else None
    body = top if inner is None else inner.branches[-1].body if isinstance(inner, Conditional) else inner.body
    word = text.replace(" ", "")
    if word == '"':
        body.append(Command(line, word))
        return
    if word in ("ENDIF", "ENDDO"):
        if not isinstance(inner, Conditional if word == "ENDIF" else Loop):
            raise Refused(f"{word} has nothing to end.")
        opened.pop()
        return
    kind, parts = _parsed(text)
    if kind == "continues":
        if not isinstance(inner, Conditional) or inner.branches[-1].condition is None:
            raise Refused("ELSE has no IF.")
        inner.branches.append(Branch(line, parts[0]))
    elif kind in ("opens", "loops"):
        if len(opened) == MOST_BLOCKS:
            raise Refused(f"IF and DO WHILE can be nested at most {MOST_BLOCKS} deep.")
        opened.append(Conditional(line, [Branch(line, parts[0])]) if kind == "opens" else Loop(line, parts[0]))
        body.append(opened[-1])
    elif kind == "one_line":
        body.append(Conditional(line, [Branch(line, parts[0], [_simple(line, parts[1].data, parts[1].children)])]))
    else:
        body.append(_simple(line, kind, parts))


def _parsed(text: str) -> tuple[str, list[Any]]:
    if text == "ELSE":
        return "continues", [None]
    try:
        tree = _parser().parse(text)
    except UnexpectedInput as error:
        place = text[error.pos_in_stream or 0 :][:12]
        raise Refused(f"This is not abbreviated code{f', from {place!r} on' if place else ''}.") from None
    return str(tree.data), tree.children


def _simple(line: int, kind: str, parts: list[Any]) -> Statement:
    return Assignment(line, *parts) if kind == "assigns" else Command(line, re.split(r"[^A-Z]", parts[0])[0])
