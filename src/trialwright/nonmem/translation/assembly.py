"""From a stream's problem to a model function and the data that it reads."""

import math
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from trialwright.data import Data
from trialwright.data.columns import changes
from trialwright.data.names import counted, listed
from trialwright.expressions.calculus import ZERO
from trialwright.expressions.graph import Expression, Value, leaves, walk
from trialwright.modeling.structure import FIRST_ROW, ROW_TIME, TIME
from trialwright.nonmem.dataset.events import ADDED, COPIED, REPLICATES, column_of
from trialwright.nonmem.remarks import Remarks
from trialwright.nonmem.stream.estimation import PREDICTION
from trialwright.nonmem.stream.problem import Problem
from trialwright.nonmem.translation.algebra import Name, Names, rewritten, total
from trialwright.nonmem.translation.effects import Effects
from trialwright.nonmem.translation.endpoints import Endpoint, Observations
from trialwright.nonmem.translation.equations import Equations, of_pred, with_initialization
from trialwright.nonmem.translation.execution import assignments
from trialwright.nonmem.translation.individuals import of_all_occasions, set_when_observed
from trialwright.nonmem.translation.naming import from_code
from trialwright.nonmem.translation.parameters import Parameters
from trialwright.nonmem.translation.predpp import last_dosed, of_predpp
from trialwright.nonmem.translation.program import Program, Step, call
from trialwright.nonmem.translation.rows import Needs, Rows, column_names
from trialwright.nonmem.translation.scope import StreamScope
from trialwright.nonmem.translation.symbols import (
    Eps,
    InClass,
    ThisScore,
    Untranslated,
    data_column,
    found_in,
    item,
    symbol,
)


@dataclass(frozen=True, eq=False)
class Translation:
    program: Program
    parameters: Parameters
    data: Data | None
    observations: int  # as NONMEM counts them
    penalty: float  # what NONMEM's OFV has more, for observations that have no likelihood


@dataclass
class _Draft:
    equations: Equations
    endpoints: list[Endpoint]
    names: Names
    rows: Rows

    def observed(self) -> list[tuple[Expression, np.ndarray]]:
        return [(root, own.rows | own.is_event) for own in self.endpoints for root in own.family.expressions()]

    def needs(self) -> Needs:
        return self.equations.needs(self.observed(), self.rows)

    def replace(self, replacements: dict[Expression, Value]) -> None:
        self.equations = self.equations.rewritten(replacements, self.names)
        roots = [root for root, _ in self.observed()]
        new = dict(zip(roots, rewritten(roots, replacements, self.names), strict=True)).__getitem__
        self.endpoints = [replace(own, family=own.family.mapped(new)) for own in self.endpoints]


def translate(name: str, problem: Problem, labels: dict[str, str], data: Data | None, remarks: Remarks) -> Translation:
    statements = [own for code in problem.code.values() for own in assignments(code.statements)]
    called = from_code(statements) | problem.abbreviations.labels
    parameters = Parameters(problem.thetas, problem.omega, problem.sigma, called)
    rows = _rows(data, labels)
    scope = StreamScope(labels, parameters, problem.abbreviations, problem.kinetics, rows, _is_single_subject(problem))
    if problem.kinetics:
        equations, names = of_predpp(problem, problem.kinetics, scope, data, remarks)
    else:
        equations, names = of_pred(problem, scope, remarks)
    equations = with_initialization(equations, problem, replace(scope, reserved=dict(scope.reserved)), remarks)
    equations = equations.rewritten(dict.fromkeys(scope.always_zero, 0), names)
    equations = _with_memory_pruned(equations, rows, names, remarks)
    draft = _Draft(equations, [], names, rows)
    observations = Observations(equations, scope, names, remarks, problem.estimation is not None)
    if not remarks.refusals:
        with remarks.at(equations.line):
            draft.endpoints = observations.endpoints()
    remarks.check()

    dosed = last_dosed(rows, problem.kinetics) if problem.kinetics else 0
    draft.equations = replace(equations, y=ZERO, y_is=ZERO).trimmed([root for root, _ in draft.observed()], dosed)
    needs = draft.needs()
    if found_in(draft.equations.roots(), Eps):
        remarks.refuse(
            equations.line, "An EPS reaches a later record or a compartment, and can only be a residual error."
        )
        raise remarks.error()
    effects = Effects(parameters, rows, needs, names)
    for variances in parameters.omega:
        effects.add(variances)
    draft.equations = replace(draft.equations, variables=of_all_occasions(draft.equations.variables, effects.joined))
    draft.replace(effects.replacements | _plain_items(draft, needs, remarks))
    program = _program(name, draft, parameters, effects, remarks)
    data = None if data is None else _with_endpoints(data, draft, program)
    return Translation(program, parameters, data, int(rows.observed.sum()), observations.penalty)


def _rows(data: Data | None, labels: dict[str, str]) -> Rows:
    if data is not None:
        return Rows(data.frame, changes(data.row_subjects), data.observation_rows)
    items = {*labels.values(), "TIME", "EVID", "MDV"}
    names = sorted({*items, *map(column_of, items)})
    return Rows(pd.DataFrame(columns=names, dtype=float), *np.zeros((2, 0), dtype=bool))


def _is_single_subject(problem: Problem) -> bool:
    """NM-TRAN's inference for a stream with ETAs alone, and a Y that is a prediction."""
    is_prediction = problem.estimation is None or problem.estimation.y_is == PREDICTION
    targets = {own.target.name for code in problem.code.values() for own in assignments(code.statements)}
    return not problem.sigma and is_prediction and "F_FLAG" not in targets and not problem.code["PK"].mentions("ETA")


def _with_memory_pruned(equations: Equations, rows: Rows, names: Names, remarks: Remarks) -> Equations:
    """Without the variables that could keep a value for the next record, but are always set again before their use."""
    needs = equations.needs([(equations.y, rows.observed), (equations.y_is, rows.observed)], rows)
    for label in found_in(needs, Untranslated).values():
        if needs[symbol(label)].any() or not len(rows):
            remarks.refuse(label.line, label.reason)
    idle: dict[Expression, Value] = dict.fromkeys(found_in(equations.roots(), Untranslated), 0)
    for own, value in equations.carried.items():
        if value is own or own not in needs or (len(rows) and not (needs[own] & ~rows.first).any()):
            idle[own] = equations.initial.get(own, 0)
        unset = int((needs.get(own, False) & rows.first).sum())
        if unset and value is not own and not own.label.name.startswith("A("):
            remarks.note(
                f"{own.label.name} is used before it is set, in {counted(unset, 'subject')}. It is 0 there, where "
                "NONMEM may have kept the value of the subject before."
            )
    forgotten = [own for own, value in equations.carried.items() if own in idle and value is not own]
    equations = replace(equations, variables=set_when_observed(equations.variables, forgotten, rows))
    equations = equations.rewritten(idle, names)
    return replace(equations, carried={own: value for own, value in equations.carried.items() if own not in idle})


def _plain_items(draft: _Draft, needs: Needs, remarks: Remarks) -> dict[Expression, Value]:
    """The data's own items for the code's copies of them, wherever the two agree."""
    columns, found = draft.rows.columns, dict[Expression, Value]()
    hazards = [root for own in draft.endpoints if own.is_event for root in own.family.expressions()]
    in_derivatives = column_names([*hazards, *(own.derivative for own in draft.equations.compartments)])
    for name in COPIED:
        if (copy := item(name)) not in needs or name not in columns:
            continue
        plain: Expression = TIME if name == "TIME" else data_column(name)
        values = columns[name]
        if name == "DV":  # by m.score, so that a simulation goes on from its own scores
            read = [own for own in draft.endpoints if (own.rows & needs[copy]).any() or not len(draft.rows)]
            plain = total(symbol(ThisScore(own.name)) for own in read)
            values = sum((np.where(own.rows, own.scores, 0) for own in read), np.zeros(len(values)))
        if name == "TIME" and column_of(name) in in_derivatives:
            plain = ROW_TIME
        if (
            not (name == "DV" and column_of(name) in in_derivatives)
            and (values == columns[column_of(name)])[needs[copy]].all()
        ):
            found[copy] = plain
    predictions = [
        root for own in draft.endpoints if own.family.function != "tw.Likelihood" for root in own.family.expressions()
    ]
    if column_of("DV") in column_names(predictions):
        found.pop(item("DV"), None)
    simulates = any(own.family.function != "tw.Likelihood" for own in draft.endpoints)
    if item("DV") in needs and item("DV") not in found and simulates:
        remarks.note(
            f"The code uses DV as a covariate, {column_of('DV')}. A simulation keeps its observed values there."
        )
    return found


def _program(name: str, draft: _Draft, parameters: Parameters, effects: Effects, remarks: Remarks) -> Program:
    starts = _starts(draft)
    equations, names = draft.equations, draft.names
    roots = [*equations.roots(), *starts.values(), *(root for root, _ in draft.observed())]
    used = {own.label: own for own in leaves(roots, "parameter")}
    steps = []
    for label, value in parameters.initial.items():
        if label in used:
            ends = {
                key: end
                for key, end in zip(("lower", "upper"), parameters.bounds[label], strict=True)
                if math.isfinite(end)
            }
            steps.append(Step(call("m.parameter", label, value, **ends), used[label]))
            names.setdefault(used[label], Name(0, label))
    steps += effects.steps
    steps += [Step(call("m.score", label.endpoint), own) for own, label in found_in(roots, ThisScore).items()]
    for k, probability in enumerate(equations.classes, start=1):
        steps.append(Step(call("m.mixture", f"class{k}", probability), symbol(InClass(k))))
        names.setdefault(symbol(InClass(k)), Name(0, f"class{k}"))
    steps += [Step(call("m.state", own.label.name, starts[own]), own) for own in equations.carried]
    steps += [Step(call("m.compartment", own.name, **own.options), own.amount) for own in equations.compartments]
    steps += [Step(call("m.derivative", own.amount, own.derivative)) for own in equations.compartments]
    names |= {own.amount: Name(0, own.name) for own in equations.compartments}
    steps += [Step(call("m.carry", own.label.name, value)) for own, value in equations.carried.items()]
    if effects.steps:
        parts = set(walk(roots))
        steps.append(Step(call("m.tabulate", **{key: own for key, own in equations.variables.items() if own in parts})))
    names |= {own: Name(0, f"last_{own.label.name}") for own in equations.carried}

    declared = [*used, *effects.declared]
    unused = [own.label for own in parameters.elements() if not own.fixed and own.factors[-1] not in declared]
    if unused:
        remarks.note(f"Left out, since the likelihood does not depend on them: {listed(unused, 20)}.")
    if written := [own.name for own in draft.endpoints if own.family.function == "tw.Likelihood"]:
        remarks.note(f"The likelihood of {listed(written)} is written by hand. It fits, but cannot be simulated.")
    values = {label: parameters.initial[label] for label in effects.declared if label.startswith("corr_")}
    fixed = [label for label in parameters.initial if label in declared and label in parameters.fixed]
    families = {own.name: own.family for own in draft.endpoints}
    return Program(name, steps, families, names, values, [*fixed, *effects.standard])


def _starts(draft: _Draft) -> dict[Expression, Expression]:
    """What each state is on a subject's first row. Where the code sets that by NEWIND, m.state can do it instead."""
    equations = draft.equations
    starts = {own: equations.initial.get(own, ZERO) for own in equations.carried}
    roots = [*equations.roots(), *(root for root, _ in draft.observed())]
    users: dict[Expression, list[Expression]] = {own: [] for own in starts}
    for part in walk(roots):
        for own in set(part.arguments) & set(users):
            users[own].append(part)
    replacements: dict[Expression, Value] = {}
    for own, (user, *others) in ((own, found) for own, found in users.items() if found and own not in set(roots)):
        sets_it = user.operation == "where" and user.arguments[0] is FIRST_ROW and user.arguments[2] is own
        if sets_it and not others and user.arguments[1].kinds <= {"column", "parameter"}:
            starts[own], replacements[user] = user.arguments[1], own
    draft.replace(replacements)
    return starts


def _with_endpoints(data: Data, draft: _Draft, program: Program) -> Data:
    """With a column for each endpoint, and of the code's own columns only those that the model reads."""
    roots = [
        root
        for own in (*(step.call for step in program.steps), *program.endpoints.values())
        for root in own.expressions()
    ]
    occasions = [step.call.keywords["per"] for step in program.steps if "per" in step.call.keywords]
    frame, read = data.frame, [*column_names(roots), *occasions]
    spare = [ADDED, REPLICATES, *(column_of(name) for name in COPIED if name in frame)]
    frame = frame.drop(columns=[name for name in spare if name in frame and name not in read])
    columns = {name: draft.rows.columns[name] for name in read if name not in frame}
    columns |= {name: draft.rows.columns[name] for name in ("MDV", "EVID") if name in frame}
    if all(own.name != "DV" for own in draft.endpoints):
        frame = frame.drop(columns="DV")
    columns |= {own.name: np.where(own.rows, own.scores, np.nan) for own in draft.endpoints}
    return replace(data, frame=frame.assign(**columns), endpoints=tuple(own.name for own in draft.endpoints))
