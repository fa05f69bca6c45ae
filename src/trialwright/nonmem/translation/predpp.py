"""$PK, $DES and $ERROR, run as PREDPP runs them for one record."""

from dataclasses import dataclass, replace

import numpy as np

from trialwright.data import Data
from trialwright.expressions.calculus import ONE, ZERO
from trialwright.expressions.graph import Expression, Value, leaves
from trialwright.modeling.structure import FIRST_ROW, TIME
from trialwright.nonmem.dataset.events import ADDED, DOSE_ITEMS, PREFIX, column_of, compartment_numbers, switches
from trialwright.nonmem.remarks import Remarks
from trialwright.nonmem.stream.code import Code
from trialwright.nonmem.stream.problem import Problem
from trialwright.nonmem.stream.subroutines import DIFFERENTIAL, Kinetics
from trialwright.nonmem.translation.algebra import Names, make, product, rewritten
from trialwright.nonmem.translation.equations import Compartment, Equations, finished, started
from trialwright.nonmem.translation.execution import Machine, assignments, element_name
from trialwright.nonmem.translation.individuals import individual_parameters
from trialwright.nonmem.translation.kinetics import derivatives
from trialwright.nonmem.translation.naming import Register, from_comment
from trialwright.nonmem.translation.rows import Rows, column_names
from trialwright.nonmem.translation.scope import StreamScope
from trialwright.nonmem.translation.symbols import Amount, Kept, Untranslated, data_column, found_in, item, symbol

NEW_TIMES, ONCE = 0, 1  # values of CALLFL in $PK
_OBSERVATIONS = 0  # and in $ERROR
_DOSE_OPTIONS = {"lag": ("ALAG", ZERO), "bioavailability": ("F", ONE), "rate": ("R", None), "duration": ("D", None)}
_ON_ARRIVAL = ("bioavailability", "rate", "duration")


@dataclass(frozen=True)
class _Switch:
    """For a compartment that is not always on: whether it was up to this row, and whether its amount is kept."""

    on: Expression = ONE
    kept: Expression = ONE


def of_predpp(
    problem: Problem, kinetics: Kinetics, scope: StreamScope, data: Data | None, remarks: Remarks
) -> tuple[Equations, Names]:
    machine, classes = started(problem, scope, remarks)
    variables, rows = machine.variables, scope.rows
    numbers = range(1, kinetics.output + 1)
    added = data_column(ADDED) if ADDED in rows.columns else ZERO
    begins = make("logical_or", FIRST_ROW, make("greater_equal", data_column("EVID"), 3) if _has_resets(rows) else ZERO)

    scope.reserved |= {("A", k): symbol(Kept(element_name("A", k))) for k in numbers}
    scope.reserved |= {"A_0FLG": begins, "TSTATE": symbol(Kept("TSTATE")), "DOSTIM": product(added, TIME)}
    scope.reserved |= {("MPAST", k): make("greater", TIME, symbol(Kept(f"MTIME({k})"))) for k in _model_times(problem)}
    _run_pk(machine, scope, problem.code["PK"], begins)
    of_pk = dict(variables)

    scope.reserved |= {("A", k): symbol(Amount(k)) for k in numbers} | {"T": TIME}
    if kinetics.advan in DIFFERENTIAL:
        if not problem.code["DES"].statements:
            remarks.refuse(kinetics.line, f"ADVAN{kinetics.advan} needs the equations of a $DES.")
        machine.run(problem.code["DES"].statements)
    slopes = [ZERO] * kinetics.output
    with remarks.at(kinetics.line):
        slopes = derivatives(kinetics, variables, machine.names)
    fraction = next((of_pk[name] for name in (f"F{kinetics.output}", "F0", "FO") if name in of_pk), ONE)
    slopes[-1] = product(fraction, slopes[-1])
    slopes = _without_memory(slopes, of_pk, machine)

    found = [_switch(k, kinetics, data, rows, element_name("A_0", k) in of_pk) for k in numbers]
    scope.reserved["F"] = _prediction(kinetics, of_pk, rows)
    _run_error(machine, problem.code["ERROR"])
    for k, switch in zip(numbers, found, strict=True):
        variables[element_name("A", k)] = product(symbol(Amount(k)), switch.kept)
    variables["TSTATE"] = TIME

    register, compartments = Register(), []
    for k, slope, switch in zip(numbers, slopes, found, strict=True):
        written = kinetics.compartments[k - 1].name if k < kinetics.output else "output"
        options = _options(k, kinetics, of_pk, begins, machine.names) | (
            {} if switch.kept is ONE else {"kept": switch.kept}
        )
        name = register.new(from_comment(written).lower() or f"a{k}", k)
        compartments.append(Compartment(k, name, product(switch.on, slope), options))
    _check_doses(compartments, rows, kinetics, remarks)
    compartments = [_as_on_arrival(own, rows, machine, problem.calls_at_doses, remarks) for own in compartments]

    equations = finished(machine, scope, problem.code["ERROR"], classes, compartments)
    y, y_is = rewritten([equations.y, equations.y_is], {make("equal", item("EVID"), 0): 1}, machine.names)
    equations = replace(equations, y=y, y_is=y_is, variables=individual_parameters(of_pk))
    equations = _with_model_times(equations, of_pk, machine)
    equations = equations.trimmed([equations.y, equations.y_is], last_dosed(rows, kinetics))
    if not problem.calls_at_doses:
        of_pk = {}
    # The code does not run at a dose that ADDL adds, so what it keeps stays as it is.
    moves = {own for own in equations.carried if own.label.name in of_pk or own.label.name.startswith(("A(", "TSTATE"))}
    carried = {
        own: make("where", added, of_pk.get(own.label.name, value) if own in moves else own, value)
        for own, value in equations.carried.items()
    }
    return replace(equations, carried=carried), machine.names


def last_dosed(rows: Rows, kinetics: Kinetics) -> int:
    """The highest number of a compartment with a dose."""
    if not len(rows):
        return kinetics.output - 1
    return int((np.isin(rows.columns["EVID"], (1, 4)) * rows.columns.get("CMT", 1)).max())


def _has_resets(rows: Rows) -> bool:
    return bool((rows.columns["EVID"][~rows.first] >= 3).any())


def _run_pk(machine: Machine, scope: StreamScope, code: Code, begins: Expression) -> None:
    """Where it runs on some records only, the others get the results for the items of the last of those."""
    if code.calls not in (NEW_TIMES, ONCE):
        machine.run(code.statements)
        return
    rows = scope.rows
    times = rows.columns["TIME"]
    runs = rows.values(begins) != 0
    if code.calls == NEW_TIMES:
        runs = runs | (np.diff(rows.columns[column_of("TIME")], prepend=np.nan) != 0)
    last = np.maximum.accumulate(np.where(runs, np.arange(len(times)), 0))
    for name in set(scope.labels.values()):
        values = rows.columns[column_of(name)]
        if (values[last] != values).any():
            rows.columns[f"{PREFIX}PK_{name}"] = values[last]
            scope.held[name] = data_column(f"{PREFIX}PK_{name}")
    before = dict(machine.variables)
    machine.run(code.statements)
    scope.held = {}
    rows.columns[f"{PREFIX}PK_RUNS"] = runs * 1.0
    for name, value in machine.variables.items():
        if value is not before.get(name) and (found_in([value], Kept) or FIRST_ROW in set(leaves([value], "column"))):
            machine.variables[name] = make("where", data_column(f"{PREFIX}PK_RUNS") == 1, value, symbol(Kept(name)))


def _run_error(machine: Machine, code: Code) -> None:
    if code.calls == ONCE:
        machine.remarks.refuse(code.line, "$ERROR that runs once for each subject (CALLFL=1) is not supported.")
    machine.run(code.statements, make("equal", item("EVID"), 0) if code.calls == _OBSERVATIONS else None)


def _without_memory(slopes: list[Expression], of_pk: dict[str, Expression], machine: Machine) -> list[Expression]:
    """What $DES leaves from one call to the next depends on the steps of NONMEM's solver."""
    replacements = {}
    for own, label in found_in(slopes, Kept).items():
        value = machine.variables.get(label.name, own)
        set_here = label.name in machine.lines and label.name not in of_pk
        if set_here and (found_in([value], Amount) or TIME in set(leaves([value], "column"))):
            reason = f"$DES can use {label.name} without setting it, and its value then depends on NONMEM's solver."
            replacements[own] = symbol(Untranslated(machine.lines[label.name], f"{reason} Add an ELSE."))
    return rewritten(slopes, replacements, machine.names)


def _model_times(problem: Problem) -> list[int]:
    targets = [own.target for own in assignments(problem.code["PK"].statements) if own.target.name == "MTIME"]
    return [int(target.arguments[0].value) for target in targets if target.arguments]


def _with_model_times(equations: Equations, of_pk: dict[str, Expression], machine: Machine) -> Equations:
    """MPAST may be read before its MTIME is set. It is a comparison with the time, which runs on between records."""
    replacements = {}
    for own in equations.carried:
        if (name := own.label.name).startswith("MTIME(") and name in of_pk:
            reason = "An MTIME that depends on earlier records, or on MPAST, is not supported."
            moving = any(label.name.startswith("MTIME(") for label in found_in([of_pk[name]], Kept).values())
            replacements[own] = symbol(Untranslated(machine.lines[name], reason)) if moving else of_pk[name]
    return equations.rewritten(replacements, machine.names) if replacements else equations


def _switch(number: int, kinetics: Kinetics, data: Data | None, rows: Rows, initialized: bool) -> _Switch:
    if data is None:
        return _Switch()
    is_output = number == kinetics.output
    begins_off = is_output or "INITIALOFF" in kinetics.compartments[number - 1].attributes
    before, after = switches(data, kinetics, number, initialized or not begins_off)
    found = {}
    idle = ~before & ~rows.first & (np.diff(data.times, prepend=0) > 0)
    if idle.any():
        rows.columns[f"{PREFIX}ON_{number}"] = before * 1.0
        found["on"] = data_column(f"{PREFIX}ON_{number}")
    if (before & ~after).any():
        rows.columns[f"{PREFIX}KEPT_{number}"] = (after | ~before) * 1.0
        found["kept"] = data_column(f"{PREFIX}KEPT_{number}")
    return _Switch(**found)


def _prediction(kinetics: Kinetics, of_pk: dict[str, Expression], rows: Rows) -> Expression:
    """F: the scaled amount in the compartment of CMT on an observation, and of PCMT on other records."""

    def scaled(number: int) -> Expression:
        spellings = [f"S{number}"]
        spellings += ["S0", "SO"] if number == kinetics.output else []
        spellings += ["SC"] if number < kinetics.output and kinetics.compartments[number - 1].name == "CENTRAL" else []
        return make("divide", symbol(Amount(number)), next((of_pk[name] for name in spellings if name in of_pk), ONE))

    prediction = scaled(kinetics.default_observation)
    observes = make("equal", item("EVID"), 0)
    for name, applies in (("PCMT", make("logical_not", observes)), ("CMT", observes)):
        if column_of(name) not in rows.columns:
            continue
        levels = np.unique(rows.columns[column_of(name)][rows.values(applies) != 0])
        levels = levels if len(rows) else np.arange(1.0, kinetics.output)
        for level, number in zip(levels, compartment_numbers(levels, kinetics), strict=True):
            if number != kinetics.default_observation and number in range(1, kinetics.output + 1):
                chosen = make("logical_and", applies, make("equal", item(name), level))
                prediction = make("where", chosen, scaled(int(number)), prediction)
    return prediction


def _options(
    number: int, kinetics: Kinetics, of_pk: dict[str, Expression], begins: Expression, names: Names
) -> dict[str, Expression]:
    if number == kinetics.output:
        return {}
    initial = rewritten([of_pk.get(element_name("A_0", number), ZERO)], {begins: 1}, names)[0]
    options = {} if initial is ZERO else {"initial": initial}
    for key, (letters, idle) in _DOSE_OPTIONS.items():
        if (value := of_pk.get(f"{letters}{number}", idle)) is not idle and value is not None:
            options[key] = value
    return options


def _check_doses(compartments: list[Compartment], rows: Rows, kinetics: Kinetics, remarks: Remarks) -> None:
    """Drops the options that no dose uses, since their names may be any variable's, and refuses those that lack."""
    if not len(rows):
        return
    columns = rows.columns
    for number, own in enumerate(compartments, start=1):
        doses = rows.doses(number)
        for key, code in (("rate", -1), ("duration", -2)):
            if not (doses & (columns.get("RATE", 0) == code)).any():
                own.options.pop(key, None)
            elif key not in own.options:
                name = f"{_DOSE_OPTIONS[key][0]}{number}"
                remarks.refuse(kinetics.line, f"A dose has RATE {code}, and $PK does not set {name}.")


def _as_on_arrival(
    compartment: Compartment, rows: Rows, machine: Machine, calls_at_doses: bool, remarks: Remarks
) -> Compartment:
    """A lagged dose has the bioavailability, rate and duration that $PK gives for the next record of a later time."""
    later = {key: value for key, value in compartment.options.items() if key in _ON_ARRIVAL}
    if "lag" not in compartment.options or not later or not len(rows):
        return compartment
    times, positions = rows.columns["TIME"], np.arange(len(rows))
    is_record = rows.columns.get(ADDED, 0 * times) == 0
    doses = rows.doses(compartment.number) & is_record
    moves_on = is_record & (times > rows.latest(times, is_record))
    following = rows.latest(positions, moves_on, backward=True)
    following = np.where(doses & (following > 0), following, positions)
    changes: dict[Expression, Value] = {FIRST_ROW: 0}
    for name in column_names(later.values()):
        values, item_name = rows.columns[name], name.removeprefix(PREFIX)
        if (values[following] != values).any() and not (calls_at_doses and item_name in DOSE_ITEMS):
            rows.columns[f"{PREFIX}NEXT_{item_name}"] = values[following]
            changes[data_column(name)] = data_column(f"{PREFIX}NEXT_{item_name}")
    if len(changes) == 1:
        return compartment
    remarks.note(
        f"As in NONMEM, a lagged dose into {compartment.name} takes its bioavailability, rate and duration from the "
        "next record, whose items are not those of its own. That record is taken to come after the lag."
    )
    changes |= {own: machine.variables.get(label.name, own) for own, label in found_in(later.values(), Kept).items()}
    delayed, arrived = make("greater", compartment.options["lag"], 0), rewritten(list(later.values()), changes, {})
    options = {key: make("where", delayed, new, later[key]) for key, new in zip(later, arrived, strict=True)}
    return replace(compartment, options=compartment.options | options)
