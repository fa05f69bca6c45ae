"""What a stream's code works out for one record: Y, the compartments, and what it leaves for the next record."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from trialwright.data.columns import changes
from trialwright.expressions.calculus import ONE, ZERO
from trialwright.expressions.graph import Expression, Value, as_expression, leaves, walk
from trialwright.modeling.structure import FIRST_ROW
from trialwright.nonmem.dataset.events import PREFIX, REPLICATES
from trialwright.nonmem.remarks import Refused, Remarks
from trialwright.nonmem.stream.code import VERBATIM, Code
from trialwright.nonmem.stream.estimation import PREDICTION
from trialwright.nonmem.stream.problem import Problem
from trialwright.nonmem.translation.algebra import Names, make, rewritten, total, value_of
from trialwright.nonmem.translation.execution import Machine, assignments, element_name
from trialwright.nonmem.translation.individuals import individual_parameters
from trialwright.nonmem.translation.residuals import with_ranges
from trialwright.nonmem.translation.rows import Needs, Rows, agree
from trialwright.nonmem.translation.scope import ESTIMATION_CALL, StreamScope
from trialwright.nonmem.translation.symbols import Amount, InClass, Kept, Untranslated, data_column, found_in, symbol

MOST_SUBPOPULATIONS = 7
Wanted = list[tuple[Expression, np.ndarray]]


@dataclass(frozen=True, eq=False)
class Compartment:
    number: int
    name: str
    derivative: Expression
    options: dict[str, Expression]  # those of m.compartment

    @property
    def amount(self) -> Expression:
        return symbol(Amount(self.number))

    def mapped(self, change: Callable[[Expression], Expression]) -> "Compartment":
        options = {key: change(value) for key, value in self.options.items()}
        return replace(self, derivative=change(self.derivative), options=options)


@dataclass(frozen=True, eq=False)
class Equations:
    y: Expression
    y_is: Expression  # a prediction, a likelihood or -2 log of one, by the values of F_FLAG
    line: int  # where Y is set
    carried: dict[Expression, Expression]  # what the next record will see as each symbol of Kept
    initial: dict[Expression, Expression]  # and what the first sees, unless that is 0
    classes: list[Expression]  # the probability of each symbol of InClass
    compartments: list[Compartment] = field(default_factory=list)
    variables: dict[str, Expression] = field(default_factory=dict)  # for `fit.individuals`; they are no roots

    def mapped(self, change: Callable[[Expression], Expression]) -> "Equations":
        return replace(
            self,
            y=change(self.y),
            y_is=change(self.y_is),
            carried={own: change(value) for own, value in self.carried.items()},
            initial={own: change(value) for own, value in self.initial.items()},
            classes=list(map(change, self.classes)),
            compartments=[own.mapped(change) for own in self.compartments],
        )

    def roots(self) -> list[Expression]:
        found = [self.y, self.y_is, *self.carried.values(), *self.initial.values(), *self.classes]
        return found + [root for own in self.compartments for root in (own.derivative, *own.options.values())]

    def trimmed(self, roots: list[Expression], last_dosed: int) -> "Equations":
        """Without the states and compartments that the roots do not need. Up to the last dosed they stay, inert."""
        formulas = {own: [value, self.initial.get(own, ZERO)] for own, value in self.carried.items()}
        formulas |= {own.amount: [own.derivative, *own.options.values()] for own in self.compartments}
        dosed = [own for own in self.compartments if own.number <= last_dosed]
        todo = [*roots, *self.classes, *(value for own in dosed for value in own.options.values())]
        seen: set[Expression] = set()
        while todo:
            found = [part for part in walk(todo, stop=seen.__contains__) if part not in seen]
            seen.update(found)
            todo = [formula for part in found for formula in formulas.get(part, ())]
        return replace(
            self,
            carried={own: value for own, value in self.carried.items() if own in seen},
            initial={own: value for own, value in self.initial.items() if own in seen},
            compartments=[
                own if own.amount in seen else replace(own, derivative=ZERO)
                for own in self.compartments
                if own.amount in seen or own in dosed
            ],
        )

    def rewritten(self, replacements: dict[Expression, Value], names: Names) -> "Equations":
        roots = self.roots()
        new = self.mapped(dict(zip(roots, rewritten(roots, replacements, names), strict=True)).__getitem__)
        values = rewritten(list(self.variables.values()), replacements, {})
        return replace(new, variables=dict(zip(self.variables, values, strict=True)))

    def needs(self, observations: Wanted, rows: Rows) -> Needs:
        """The rows on which each leaf affects the likelihood, given those on which the observations' formulas do."""
        return rows.needs_with_memory([*observations, *self._wanted(rows)], self.carried)

    def _wanted(self, rows: Rows) -> Iterator[tuple[Expression, np.ndarray]]:
        yield from ((value, rows.first) for value in (*self.classes, *self.initial.values()))
        if self.compartments:
            kinds = rows.columns["EVID"]
            when = {"initial": rows.first | (kinds >= 3), "kept": rows.first | True}
            advances = ~rows.first | (rows.columns.get("SS", 0) != 0)
            for own in self.compartments:
                yield own.derivative, advances
                yield from ((value, when.get(key, np.isin(kinds, (1, 4)))) for key, value in own.options.items())


def started(problem: Problem, scope: StreamScope, remarks: Remarks) -> tuple[Machine, list[Expression]]:
    """A machine that is ready for a record's code, and the probabilities of the classes of a mixture."""
    settable = {own.target.name for code in problem.code.values() for own in assignments(code.statements)}
    machine = Machine(scope, remarks, settable, problem.abbreviations.integers)
    scope.reserved |= {"NEWIND": make("where", FIRST_ROW, 1, 2), "ICALL": as_expression(ESTIMATION_CALL)}
    if "L2" in scope.labels:
        scope.rows.columns[f"{PREFIX}NEWL2"] = 2.0 - changes(scope.rows.columns.get(REPLICATES, scope.rows.subjects))
        scope.reserved["NEWL2"] = data_column(f"{PREFIX}NEWL2")
    classes: list[Expression] = []
    if (code := problem.code["MIX"]).statements:
        mixing = Machine(scope, remarks, settable, machine.integers, names=machine.names)
        mixing.run(code.statements)
        with remarks.at(code.line):
            classes = _mixture(mixing, scope)
    machine.variables["F_FLAG"] = as_expression(problem.estimation.y_is if problem.estimation else PREDICTION)
    return machine, classes


def _mixture(machine: Machine, scope: StreamScope) -> list[Expression]:
    """Each class in turn takes its share of the subjects that the earlier ones left."""
    count = value_of(machine.variables.get("NSPOP", ZERO))
    if count not in range(1, MOST_SUBPOPULATIONS + 1):
        raise Refused(f"$MIX must set NSPOP to a constant from 1 to {MOST_SUBPOPULATIONS}.")
    numbers = range(1, int(count or 0) + 1)
    shares = [machine.variables.get(element_name("P", k), ZERO) for k in numbers]
    can_check = not leaves(shares, "state") and len(scope.rows)
    if can_check and not agree(scope.rows.probe([total(shares)], scope.rows.first, scope.parameters)[0], 1.0, 1e-6):
        raise Refused("The probabilities P of $MIX must sum to 1.")
    number = as_expression(len(shares))
    for k in reversed(numbers[:-1]):
        number = make("where", make("equal", symbol(InClass(k)), 1), k, number)
    scope.reserved["MIXNUM"] = number
    scope.reserved |= {("MIXP", k): share for k, share in zip(numbers, shares, strict=True)}
    return [make("divide", share, make("subtract", ONE, total(shares[:k]))) for k, share in enumerate(shares[:-1])]


def finished(
    machine: Machine, scope: StreamScope, code: Code, classes: list[Expression], compartments: list[Compartment]
) -> Equations:
    """The equations, once a record's code has run."""
    variables, line = machine.variables, machine.lines.get("Y", code.line)
    y = variables.get("Y", symbol(Untranslated(code.line, "The code never sets Y.")))
    y_is = variables["F_FLAG"]
    with machine.remarks.at(line):
        y, y_is = with_ranges(y, y_is, variables, scope)
    equations = Equations(y, y_is, line, {}, {}, classes, compartments)
    todo = equations.roots()
    while new := {own: label for own, label in found_in(todo, Kept).items() if own not in equations.carried}:
        todo = [variables.get(label.name, own) for own, label in new.items()]
        equations.carried.update(zip(new, todo, strict=True))
    return equations


def of_pred(problem: Problem, scope: StreamScope, remarks: Remarks) -> tuple[Equations, Names]:
    machine, classes = started(problem, scope, remarks)
    machine.run(problem.code["PRED"].statements)
    equations = finished(machine, scope, problem.code["PRED"], classes, [])
    return replace(equations, variables=individual_parameters(machine.variables, timeless=True)), machine.names


def with_initialization(equations: Equations, problem: Problem, scope: StreamScope, remarks: Remarks) -> Equations:
    """With the values that the code sets once, before any record: in $INFN, or where ICALL is 0 or 1."""
    if not (problem.code["INFN"].statements or any(code.mentions("ICALL") for code in problem.code.values())):
        return equations
    quiet = Remarks(remarks.name, remarks.lines)
    machine = started(problem, scope, quiet)[0]
    for call in (0, 1):
        scope.reserved["ICALL"] = as_expression(call)
        for name in ("INFN", "PRED", "PK", "ERROR"):
            machine.run(problem.code[name].statements)
    for line, reason in quiet.refusals:
        if "changes the data item" in reason or reason == VERBATIM:
            remarks.refuse(line, reason)
    initial = dict(equations.initial)
    for own, value in equations.carried.items():
        if value is own and own not in initial:
            given = machine.variables.get(own.label.name, ZERO)
            reason = f"{own.label.name} is set before estimation, and not to a constant."
            initial[own] = symbol(Untranslated(machine.lines[own.label.name], reason)) if given.kinds else given
    return replace(equations, initial=initial)
