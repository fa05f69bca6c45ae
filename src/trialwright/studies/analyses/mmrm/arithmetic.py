"""Arithmetic on columns, such as log(dose + 1) or age >= 65. It is read as a tree, and never run as Python."""

import ast
import re
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from trialwright.data.names import listed
from trialwright.errors import InputError

_FUNCTIONS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "I": np.positive,
    "abs": np.abs,
    "exp": np.exp,
    "log": np.log,
    "log2": np.log2,
    "log10": np.log10,
    "sqrt": np.sqrt,
}
_OPERATORS = {ast.Add: np.add, ast.Sub: np.subtract, ast.Mult: np.multiply, ast.Div: np.divide, ast.Pow: np.power}
_RELATIONS = {ast.Lt: np.less, ast.LtE: np.less_equal, ast.Gt: np.greater, ast.GtE: np.greater_equal}
_RELATIONS |= {ast.Eq: np.equal, ast.NotEq: np.not_equal}
_LONGEST = 300  # characters, which also limits the depth of the tree


@dataclass(frozen=True)
class Arithmetic:
    text: str
    tree: ast.expr
    quoted: dict[str, str]  # the names in backticks, by the words that stand for them in the tree

    @classmethod
    def of(cls, text: str) -> "Arithmetic":
        names = dict.fromkeys(re.findall("`([^`]*)`", text))
        words = {name: f"_quoted_{k}" for k, name in enumerate(names)}
        python = re.sub("`([^`]*)`", lambda match: words[match[1]], text).replace("^", "**").strip()
        if len(text) > _LONGEST:
            raise InputError(f"{text[:40]}... is longer than {_LONGEST} characters. Make it a column of the data.")
        try:
            return cls(text, ast.parse(python, mode="eval").body, {word: name for name, word in words.items()})
        except (SyntaxError, ValueError):
            raise InputError(f"{text!r} cannot be read. Write it like log(dose + 1) or age >= 65.") from None

    @property
    def is_condition(self) -> bool:
        tree = self.tree
        while isinstance(tree, ast.Call) and ast.unparse(tree.func) == "I" and tree.args:
            tree = tree.args[0]
        return isinstance(tree, ast.Compare)

    @property
    def factor(self) -> str | None:
        """The column in C(column) or factor(column)."""
        match self.tree:
            case ast.Call(func=function, args=[ast.Name() | ast.Attribute() as name], keywords=[]):
                return self._name(name) if ast.unparse(function) in ("C", "factor", "as.factor") else None
        return None

    @property
    def words(self) -> list[str]:
        """The names in it."""
        found: list[str] = []

        def note(word: str) -> np.ndarray:
            found.append(word)
            return np.ones(1)

        self(note)
        return found

    def __call__(self, column: Callable[[str], np.ndarray]) -> np.ndarray:
        """`column` gives the numbers that a name stands for. A condition is 1 or 0, and NaN where a number is."""
        with np.errstate(all="ignore"):
            return self._value(self.tree, column)

    def _name(self, node: ast.expr) -> str:
        return self.quoted.get(word := ast.unparse(node), word)

    def _value(self, node: ast.expr, column: Callable[[str], np.ndarray]) -> np.ndarray:
        match node:
            case ast.Constant(value=int() | float() as number):
                return np.array(float(number))
            case ast.Name() | ast.Attribute():
                return column(self._name(node))
            case ast.UnaryOp(op=ast.USub(), operand=operand):
                return -self._value(operand, column)
            case ast.BinOp(left=left, op=operator, right=right) if type(operator) in _OPERATORS:
                return _OPERATORS[type(operator)](self._value(left, column), self._value(right, column))
            case ast.Compare(left=left, ops=[relation], comparators=[right]) if type(relation) in _RELATIONS:
                first, second = self._value(left, column), self._value(right, column)
                # A score that is exactly on a limit such as 0.7 * baseline must not fall to either side by rounding.
                gap = np.where(np.abs(first - second) > 1e-12 * np.abs(second), first - second, 0)
                return np.where(np.isnan(first + second), np.nan, _RELATIONS[type(relation)](gap, 0))
            case ast.Call(func=ast.Name(id=name), args=[argument], keywords=[]) if name in _FUNCTIONS:
                return _FUNCTIONS[name](self._value(argument, column))
        raise InputError(
            f"{self.text} cannot be worked out. Only columns, numbers, + - * / ^, one comparison and the functions "
            f"{listed(_FUNCTIONS)} are known. Make anything else a column of the data."
        )
