"""Runs abbreviated code on symbols, by NM-TRAN's rules. Both sides of an IF are taken, and their results joined."""

from collections import ChainMap
from collections.abc import Callable, Iterable, MutableMapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from typing import Protocol

import numpy as np
from scipy import special

from trialwright.expressions.calculus import ZERO
from trialwright.expressions.graph import Expression, Value, as_expression
from trialwright.modeling.structure import FIRST_ROW
from trialwright.nonmem.remarks import Refused, Remarks
from trialwright.nonmem.stream.code import VERBATIM, Assignment, Command, Conditional, Formula, Loop, Statement
from trialwright.nonmem.translation.algebra import Name, Names, give_name, make, product, value_of
from trialwright.nonmem.translation.symbols import Kept, Untranslated, symbol

MOST_OPERATIONS, MOST_TURNS = 200_000, 500
Variables = MutableMapping[str, Expression]


def _truncated(x: Expression) -> Expression:
    return make("where", make("less", x, 0), make("ceil", x), make("floor", x))


def _arcsine(x: Expression) -> Expression:
    return make("arctan", make("divide", x, make("sqrt", make("subtract", 1, product(x, x)))))


def _at_least(x: Expression, least: float) -> Expression:
    return make("where", make("less", x, least), least, x)


def _nonzero(x: Expression) -> Expression:
    return make("where", make("less", make("absolute", x), _SMALL), _SMALL, x)


_SMALL = 2.8e-103  # of NONMEM's protected functions
_FUNCTIONS: dict[str, Callable[..., Value]] = {
    "EXP": lambda x: make("exp", x),
    "LOG": lambda x: make("log", x),
    "LOG10": lambda x: make("divide", make("log", x), make("log", 10)),
    "SQRT": lambda x: make("sqrt", x),
    "ABS": lambda x: make("absolute", x),
    "SIN": lambda x: make("sin", x),
    "COS": lambda x: make("cos", x),
    "TAN": lambda x: make("divide", make("sin", x), make("cos", x)),
    "ATAN": lambda x: make("arctan", x),
    "ASIN": _arcsine,
    "ACOS": lambda x: make("subtract", np.pi / 2, _arcsine(x)),
    "TANH": lambda x: np.tanh(x),
    "INT": _truncated,
    "GAMLN": lambda x: make("gammaln", x),
    "PHI": lambda x: special.ndtr(x),
    "PEXP": lambda x: make("exp", make("minimum", x, 100)),
    "PLOG": lambda x: make("log", _at_least(x, _SMALL)),
    "PLOG10": lambda x: make("divide", make("log", _at_least(x, _SMALL)), make("log", 10)),
    "PSQRT": lambda x: make("sqrt", _at_least(x, 0)),
    "PNG": lambda x: _at_least(x, 0),
    "PNP": lambda x: _at_least(x, _SMALL),
    "PZR": _nonzero,
    "PDZ": lambda x: make("divide", 1, _nonzero(x)),
    "PHE": lambda x: make("minimum", x, 100),
}
_OF_SEVERAL: dict[str, Callable[..., Value]] = {
    "MIN": lambda x, y: make("minimum", x, y),
    "MAX": lambda x, y: make("maximum", x, y),
    "MOD": lambda x, y: make("subtract", x, product(y, _truncated(make("divide", x, y)))),
}
_OTHER_SPELLINGS = {f"D{name}": name for name in (*_FUNCTIONS, "MOD")} | {"DMIN1": "MIN", "DMAX1": "MAX"}


class Scope(Protocol):
    """What a block of code can read beyond its own variables. Each method may raise `Refused`."""

    def given(self, name: str) -> Expression | None:
        """A data item, or a variable of NONMEM's."""

    def element(self, name: str, subscripts: Sequence[int]) -> Expression | None:
        """Such as THETA(1)."""

    def subscript(self, array: str, label: str) -> Expression | None:
        """What a name means as a subscript of this array, as in THETA(CL)."""

    def possible(self, value: Expression) -> list[float] | None:
        """The values that it takes in the data, if they decide it."""

    def check_assignment(self, name: str) -> None:
        """Refuses a variable that may not be set."""


def element_name(name: str, *subscripts: int) -> str:
    return f"{name}({','.join(map(str, subscripts))})"


def assignments(statements: Iterable[Statement]) -> Iterable[Assignment]:
    for statement in statements:
        if isinstance(statement, Assignment):
            yield statement
        elif isinstance(statement, Conditional):
            yield from assignments(inner for branch in statement.branches for inner in branch.body)
        elif isinstance(statement, Loop):
            yield from assignments(statement.body)


@dataclass
class Machine:
    """One pass through a record's code. A variable that is read before it is set has the value of the record before."""

    scope: Scope
    remarks: Remarks
    settable: set[str]  # every name that the stream assigns to
    integers: set[str]
    variables: Variables = field(default_factory=dict)
    names: Names = field(default_factory=dict)
    lines: dict[str, int] = field(default_factory=dict)  # where each variable was first set
    _read_early: set[str] = field(default_factory=set)
    _operations: int = 0
    _line: int = 0

    def run(self, statements: Sequence[Statement], only_if: Expression | None = None) -> None:
        """With `only_if`, every variable keeps its value on the other records."""
        if only_if is None:
            self._run(statements, self.variables, True)
            return
        inner: ChainMap[str, Expression] = ChainMap({}, self.variables)
        self._run(statements, inner, True)
        for name, value in inner.maps[0].items():
            self.variables[name] = make("where", only_if, value, self.variables.get(name, symbol(Kept(name))))

    def _run(self, statements: Sequence[Statement], variables: Variables, outermost: bool) -> None:
        for statement in statements:
            self._line = statement.line
            with self.remarks.at(statement.line):
                self._count()
                if isinstance(statement, Assignment):
                    self._assign(statement, variables, outermost)
                elif isinstance(statement, Conditional):
                    self._choose(statement, variables, outermost)
                elif isinstance(statement, Loop):
                    self._repeat(statement, variables)
                else:
                    self._command(statement)

    def _count(self) -> None:
        self._operations += 1
        if self._operations > MOST_OPERATIONS:
            self.remarks.refuse(self._line, f"The code takes more than {MOST_OPERATIONS:,} operations for one record.")
            raise self.remarks.error()

    def _command(self, command: Command) -> None:
        if command.word == "EXIT":
            self.remarks.note("EXIT is left out: it steers NONMEM's search, and this one rejects what is undefined.")
        elif command.word == '"':
            raise Refused(VERBATIM)
        elif command.word in ("CALL", "RETURN"):
            raise Refused(f"{command.word} is not supported outside a block for simulation, IF (ICALL.EQ.4).")

    def _set(self, variables: Variables, name: str, value: Expression, shown: bool) -> None:
        variables[name] = value
        give_name(self.names, value, Name(self._operations, name, shown and not name.startswith(("DADT(", "A_0("))))

    def _assign(self, statement: Assignment, variables: Variables, outermost: bool) -> None:
        name, value = statement.target.name, self._value(statement.value, variables)
        self.scope.check_assignment(name)
        if name in self.integers:
            value = _truncated(value)
        if statement.target.arguments:
            subscripts = [value_of(self._subscript(name, part, variables)) for part in statement.target.arguments]
            if not all(each is not None and each.is_integer() for each in subscripts):
                raise Refused("An element that is set needs a subscript that is a constant.")
            name = element_name(name, *(int(each or 0) for each in subscripts))
        self.lines.setdefault(name, statement.line)
        self._set(variables, name, value, outermost)

    def _choose(self, choice: Conditional, variables: Variables, outermost: bool) -> None:
        taken: list[tuple[Expression, Variables]] = []
        otherwise: Variables = {}
        for branch in choice.branches:
            self._line = branch.line
            condition = as_expression(1) if branch.condition is None else self._value(branch.condition, variables)
            if value_of(condition) == 0:
                continue
            inner: ChainMap[str, Expression] = ChainMap({}, variables)
            self._run(branch.body, inner, False)
            if not condition.kinds:
                otherwise = inner.maps[0]
                break
            taken.append((condition, inner.maps[0]))
        for name in dict.fromkeys(name for own in (*(own for _, own in taken), otherwise) for name in own):
            values = [own[name] for _, own in taken if name in own]
            before = variables[name] if name in variables else self._unset(name, values)
            value = otherwise.get(name, before)
            for condition, own in reversed(taken):
                value = make("where", condition, own.get(name, before), value)
            self._count()
            self._set(variables, name, value, outermost)

    def _unset(self, name: str, values: list[Expression]) -> Expression:
        """Where no condition holds, a random variable is 0, unless code reads its old value. Others keep theirs."""
        is_random = any("effect" in value.kinds for value in values)
        return ZERO if is_random and name not in self._read_early else symbol(Kept(name))

    def _repeat(self, loop: Loop, variables: Variables) -> None:
        """Writes the loop out, for as many turns as any record takes."""
        guarded: list[str] = []
        for _ in range(MOST_TURNS):
            self._line = loop.line
            condition = self._value(loop.condition, variables)
            possible = self.scope.possible(condition)
            if possible is None:
                raise Refused("The turns of a DO WHILE must be decided by constants and the record's data items.")
            if not any(possible):
                # On other data, which need more turns, the result is undefined and not wrong.
                for name in dict.fromkeys(guarded):
                    self._set(variables, name, make("where", condition, np.nan, variables[name]), False)
                return
            inner: ChainMap[str, Expression] = ChainMap({}, variables)
            self._run(loop.body, inner, False)
            for name, value in inner.maps[0].items():
                self._set(variables, name, make("where", condition, value, variables.get(name, ZERO)), False)
                guarded.append(name)
        raise Refused(f"A DO WHILE can take at most {MOST_TURNS} turns.")

    def _value(self, formula: Formula, variables: Variables) -> Expression:
        self._count()
        if formula.operation == "constant":
            return as_expression(formula.value)
        if formula.operation == "variable":
            try:
                return self._variable(formula, variables)
            except Refused as refusal:
                return symbol(Untranslated(self._line, str(refusal)))
        parts = [self._value(part, variables) for part in formula.arguments]
        if formula.operation == "equal" and formula.arguments[0].name == "NEWIND" and parts[1] is ZERO:
            self.remarks.note("NEWIND.EQ.0 is taken to hold on the first record of every subject.")
            return FIRST_ROW
        return make(formula.operation, *parts)

    def _variable(self, formula: Formula, variables: Variables) -> Expression:
        name = formula.name
        if not formula.arguments:
            found = variables.get(name)
            found = self.scope.given(name) if found is None else found
            return self._earlier(name, name) if found is None else found
        if (function := _OTHER_SPELLINGS.get(name, name)) in _FUNCTIONS or function in _OF_SEVERAL:
            parts = [self._value(part, variables) for part in formula.arguments]
            if (len(parts) == 1) != (function in _FUNCTIONS) or (function == "MOD" and len(parts) > 2):
                raise Refused(f"{name} has the wrong number of arguments.")
            return _FUNCTIONS[function](*parts) if len(parts) == 1 else reduce(_OF_SEVERAL[function], parts)
        subscripts = [self._subscript(name, part, variables) for part in formula.arguments]
        if len(subscripts) > 2:
            raise Refused(f"{name} is no function that is supported, and an array has at most two subscripts.")
        return self._element(name, subscripts, [], variables)

    def _subscript(self, array: str, formula: Formula, variables: Variables) -> Expression:
        labelled = self.scope.subscript(array, formula.name) if formula.name and not formula.arguments else None
        return self._value(formula, variables) if labelled is None else labelled

    def _element(self, name: str, rest: list[Expression], chosen: list[int], variables: Variables) -> Expression:
        """A subscript that varies becomes a choice among the elements that it picks. 0 picks none."""
        self._count()
        if not rest:
            found = variables.get(key := element_name(name, *chosen))
            found = self.scope.element(name, chosen) if found is None else found
            return self._earlier(name, key) if found is None else found
        possible = self.scope.possible(rest[0])
        if possible is None or not all(each.is_integer() for each in possible):
            raise Refused(f"{name} is no function that is supported, nor an array whose subscript the data decide.")
        if not rest[0].kinds:
            return self._element(name, rest[1:], [*chosen, int(possible[0])], variables)
        value = ZERO
        for each in filter(None, reversed(possible)):
            own = self._element(name, rest[1:], [*chosen, int(each)], variables)
            value = make("where", make("equal", rest[0], each), own, value)
        return value

    def _earlier(self, name: str, key: str) -> Expression:
        if name not in self.settable:
            raise Refused(
                f"{name} is never set, and is neither a data item nor anything of NONMEM's that is supported."
            )
        self._read_early.add(key)
        return symbol(Kept(key))
