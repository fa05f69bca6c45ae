"""`where=`: choosing rows by a condition. The condition is read as a formula and never run as code."""

import ast
import operator
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd

from trialwright.data.columns import as_numbers, encode, find_level, gaps, is_numeric, plain
from trialwright.data.dates import parse_dates
from trialwright.data.names import as_list, find_column, match_column
from trialwright.errors import InputError

_ORDERS = {ast.Lt: operator.lt, ast.LtE: operator.le, ast.Gt: operator.gt, ast.GtE: operator.ge}
# Python's words for the spellings of pandas, R, SQL and NONMEM.
_SPELLINGS = {"&": "and", "&&": "and", "|": "or", "||": "or", "~": "not", "!": "not", "=": "==", "<>": "!="}
_SPELLINGS |= {word: word for word in ("and", "or", "not", "in", "is")} | {"%in%": "in", "null": "None"}
_SPELLINGS |= {".eq.": "==", ".ne.": "!=", ".lt.": "<", ".le.": "<=", ".gt.": ">", ".ge.": ">="}
_TOKEN = re.compile(
    r"""(?i)"[^"]*"|'[^']*'|`[^`]*`|\.(?:eq|ne|[lg][te])\.|\d*\.\d+|[<>=!]=|<>|&&|\|\||%in%|[&|~!=]|\w+"""
)
_EXAMPLE = """Write it like: site != 3 and (arm == "placebo" or dose in [5, 10]) and `body weight` is not None"""


@dataclass(frozen=True, eq=False)
class Selection:
    rows: np.ndarray
    # The columns that the condition names; none for a function.
    columns: list[str]
    wording: str


def select(frame: pd.DataFrame, where: Any) -> Selection:
    """The rows that meet a condition: a formula, a mapping from column to levels, or a function of the table."""
    if isinstance(where, Mapping):
        wanted = {find_column(frame, name): as_list(levels) for name, levels in where.items()}
        rows = np.ones(len(frame), dtype=bool)
        for name, levels in wanted.items():
            rows &= _is_among(frame[name], levels)
        wording = " and ".join(f"{name} is {' or '.join(map(plain, levels))}" for name, levels in wanted.items())
        selection = Selection(rows, list(wanted), wording)
    elif isinstance(where, str):
        quoted: dict[str, str] = {}
        try:
            formula = ast.parse(_TOKEN.sub(lambda token: _respell(token[0], quoted), where).strip(), mode="eval")
        except (SyntaxError, ValueError) as error:
            raise InputError(f"The condition {where!r} cannot be read. {_EXAMPLE}") from error
        condition = _Condition(frame, quoted)
        rows = condition.rows(formula.body)
        selection = Selection(rows, list(dict.fromkeys(condition.columns)), _worded(where))
    else:
        rows = np.asarray(where(frame.copy(deep=False)) if callable(where) else None)
        if rows.dtype != bool or rows.shape != (len(frame),):
            raise InputError(
                "where= must be a formula, a mapping, or a function that gives true or false for each row."
            )
        selection = Selection(rows, [], "A condition given as a function")
    if not rows.any():
        raise InputError(f"No row meets the condition {where!r}.", anonymous="No row meets the condition.")
    return selection


def _worded(formula: str) -> str:
    """Such as "EFFFL is Y" for a single equality; any other formula as it was written."""
    simple = re.fullmatch(r"""\s*(\w+)\s*==?\s*(["']?)([\w.-]+|(?<=["'])[^"']+)\2\s*""", formula)
    return f"{simple[1]} is {simple[3]}" if simple else f"The condition {formula.strip()}"


def _respell(token: str, quoted: dict[str, str]) -> str:
    if token.startswith("`"):
        quoted[name := f"_quoted_{len(quoted)}"] = token.strip("`")
        return name
    if re.fullmatch(r"0\d+", token):
        return repr(token)
    return f" {_SPELLINGS[token.lower()]} " if token.lower() in _SPELLINGS else token


def _is_among(column: pd.Series, values: list[Any]) -> np.ndarray:
    """Which rows have one of these values. A label that no row has is an error, since it is likely misspelt."""
    codes, levels = encode(column)
    texts = [plain(level) for level in levels.tolist()]
    rows = np.zeros(len(column), dtype=bool)
    for value in values:
        if value is None or (value == "" and isinstance(value, str)):
            rows |= gaps(column)
        elif is_numeric(column) and not isinstance(value, str):
            rows |= column.to_numpy() == value
        else:
            rows |= codes == find_level(str(column.name), texts, value)
    return rows


@dataclass(frozen=True, eq=False)
class _Condition:
    frame: pd.DataFrame
    quoted: Mapping[str, str]
    columns: list[str] = field(default_factory=list)  # those met so far

    def rows(self, node: ast.expr) -> np.ndarray:
        match node:
            case ast.BoolOp(op=joint, values=parts):
                return reduce(operator.and_ if isinstance(joint, ast.And) else operator.or_, map(self.rows, parts))
            case ast.UnaryOp(op=ast.Not(), operand=part):
                return ~self.rows(part)
            case ast.Compare(left=left, ops=relations, comparators=rights):
                return reduce(operator.and_, map(self._compare, [left, *rights], relations, rights))
        raise InputError(f"In the condition, {ast.unparse(node)!r} is not a comparison. {_EXAMPLE}")

    def _compare(self, left: ast.expr, relation: ast.cmpop, right: ast.expr) -> np.ndarray:
        first, second = self._operand(left), self._operand(right)
        if not isinstance(first, pd.Series) and not isinstance(second, pd.Series):
            first = self.frame[find_column(self.frame, str(first))]  # SQL puts quotes around a name.
        self.columns.extend(str(operand.name) for operand in (first, second) if isinstance(operand, pd.Series))
        if type(relation) in _ORDERS:
            return _ORDERS[type(relation)](*_comparable(first, second))
        column, other = (first, second) if isinstance(first, pd.Series) else (second, first)
        if isinstance(other, pd.Series):
            same = (column == other).to_numpy()
        else:
            same = _is_among(column, other if isinstance(other, list) else [other])
        return ~same if isinstance(relation, ast.NotEq | ast.NotIn | ast.IsNot) else same

    def _operand(self, node: ast.expr, may_be_column: bool = True) -> Any:
        """A column, a value or a list of values. A bare word that names no column is a label."""
        match node:
            case ast.Constant(value=value):
                return value
            case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int() | float() as number)):
                return -number
            case ast.List(elts=items) | ast.Tuple(elts=items) | ast.Set(elts=items):
                return [self._operand(item, may_be_column=False) for item in items]
            case ast.Name() | ast.Attribute():
                word = self.quoted.get(ast.unparse(node), ast.unparse(node))
                name = match_column(self.frame, word) if may_be_column else None
                return word if name is None else self.frame[name]
        raise InputError(f"In the condition, {ast.unparse(node)!r} is neither a column nor a value. {_EXAMPLE}")


def _comparable(*operands: Any) -> list[np.ndarray]:
    """Two operands as numbers or else as dates."""
    columns = [operand if isinstance(operand, pd.Series) else pd.Series([plain(operand)]) for operand in operands]
    numbers = [as_numbers(column) for column in columns]
    if not any(text.any() for _, text in numbers):
        return [values for values, _ in numbers]
    dates = [parse_dates(column, "the condition", None) for column in columns]
    if dates[0] is None or dates[1] is None:
        text = next(column[rows].iloc[0] for column, (_, rows) in zip(columns, numbers, strict=True) if rows.any())
        raise InputError(f"The condition asks whether {plain(text)!r} is more or less, but only numbers and dates are.")
    return [dates[0], dates[1]]
