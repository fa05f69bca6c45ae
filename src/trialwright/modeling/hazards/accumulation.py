"""What an event adds to a model: its hazard, accumulated over every row until the event's next record."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, reduce

import numpy as np

from trialwright.errors import InputError
from trialwright.expressions.calculus import ONE, ZERO, dependents, derivatives_along
from trialwright.expressions.columns import Observed, Seen, Since
from trialwright.expressions.functions import where
from trialwright.expressions.graph import Expression, Value, as_expression, leaf, leaves, substitute, walk
from trialwright.expressions.rewriting import prepared
from trialwright.expressions.stages import Stage
from trialwright.families.event import Event, EventRecord
from trialwright.modeling.hazards.closed_forms import NoClosedForm, difference, integral
from trialwright.modeling.hazards.forms import BETWEEN, CLOCK, Piecewise, folded, runs
from trialwright.modeling.hazards.past_events import past_of, remembered, with_past_events
from trialwright.modeling.hazards.quadrature import may_be_singular, quadrature
from trialwright.modeling.structure import ELAPSED, FIRST_ROW, OF_HAZARD, ROW_TIME, TIME, Compartment, Structure, column

_PREVIOUS_TIME = where(FIRST_ROW, 0, TIME - ELAPSED)
_TIME_AT_RISK = where(TIME > 0, TIME, 1)  # on other rows a hazard is not needed, and may be undefined
_ROUNDING = 1e-12  # by which a cumulative hazard that is flat may seem to fall


@dataclass(frozen=True)
class _Accumulation:
    record: EventRecord
    waiting: Expression  # what the row hands on
    stages: Sequence[Stage] = ()
    compartments: Sequence[Compartment] = ()


def events_of(structure: Structure) -> dict[str, Event]:
    return {name: family for name, family in structure.endpoints.items() if isinstance(family, Event)}


def record_of(structure: Structure, endpoint: str) -> EventRecord:
    record = structure.conditionals[endpoint]
    assert isinstance(record, EventRecord)
    return record


def waiting_state(endpoint: str) -> Expression:
    """The hazard accumulated from the last record to the previous row."""
    return leaf("state", f"{endpoint}.hazard")


def risk_start(event: Event) -> Expression:
    """The time from which a row adds to the hazard, if that is before its own."""
    start = np.maximum(_PREVIOUS_TIME, 0)
    return as_expression(start if event.entry is None else np.maximum(start, event.entry))


@lru_cache(maxsize=256)
def row_hazard(structure: Structure, endpoint: str) -> tuple[Expression, Expression]:
    """The hazard's integral since the previous row, and its value at the row."""
    record = record_of(structure, endpoint)
    return substitute([record.accumulated], {waiting_state(endpoint): 0})[0], record.hazard


def with_hazards(structure: Structure) -> Structure:
    """The structure with what its events need, in the place of what any earlier ones did."""
    structure = with_past_events(replace(structure, compartments=structure.declared_compartments))
    parts = {name: _accumulation(name, event, structure) for name, event in events_of(structure).items()}
    solved = [compartment for part in parts.values() for compartment in part.compartments]
    return replace(
        structure,
        conditionals={
            name: parts[name].record if name in parts else own for name, own in structure.conditionals.items()
        },
        states={**structure.states, **{waiting_state(name).label: part.waiting for name, part in parts.items()}},
        integrals=tuple(stage for part in parts.values() for stage in part.stages),
        compartments=(*structure.compartments, *solved),
        starts_at_zero=bool(solved),
    )


def _accumulation(name: str, event: Event, structure: Structure) -> _Accumulation:
    """By a closed form if there is one, by the solver if the hazard reads a compartment, and else by quadrature."""
    start = risk_start(event)
    at_risk, amounts = start < TIME, {compartment.amount for compartment in structure.compartments}
    written = [None if part is None else as_expression(part) for part in (event.hazard, event.cumulative_hazard)]
    clocks, ages = _clocks([part for part in written if part is not None], structure)
    given, cumulative = (None if part is None else folded(part, clocks) for part in written)
    hazard = Piecewise.of(_hazard_from(name, cumulative, structure.compartments) if given is None else given)
    stages: Sequence[Stage] = ()
    compartments: Sequence[Compartment] = ()
    if cumulative is not None and not dependents([cumulative], amounts):
        if not runs(cumulative):
            raise InputError(f"The cumulative hazard of {name} does not depend on time. Give the hazard instead.")
        before, now = (folded(cumulative, {CLOCK: where(time > 0, time, 1)}) for time in (start, TIME))
        increment = difference(now, where(start > 0, before, 0))
        increment = _undefined_if(increment < -_ROUNDING, increment)
    elif dependents([hazard.formula], amounts):
        compartments = [_as_compartment(name, hazard, start)]
        increment = _undefined_if(compartments[0].amount < -_ROUNDING, compartments[0].amount)
    else:
        try:
            increment = reduce(np.add, [_piece(*piece, ages) for piece in hazard.pieces(start, TIME)])
        except NoClosedForm:
            stages, increment = quadrature(name, hazard, start, TIME, at_risk, ages)
    accumulated = waiting_state(name) + where(at_risk, increment, 0)
    # Also where the row adds no time at risk, since an event may share its time with a last visit. As a plain product,
    # its log needs no exponentials.
    now = folded(hazard.formula, dict.fromkeys([CLOCK, BETWEEN], _TIME_AT_RISK))
    waiting = where(column(Observed(name)), 0, accumulated)
    return _Accumulation(EventRecord(now, accumulated, event.interval), waiting, stages, compartments)


def _clocks(roots: list[Expression], structure: Structure) -> tuple[dict[Expression, Value], dict[Expression, Value]]:
    """What runs on between rows, in terms of the clock; and the ages among those, each with the time of its 0."""
    clocks: dict[Expression, Value] = {TIME: CLOCK, ELAPSED: where(FIRST_ROW, 0, CLOCK - _PREVIOUS_TIME)}
    lasts = {past_of(name)[1] for name in remembered(structure)}
    ages: dict[Expression, Value] = {CLOCK - last: last for last in leaves(roots, "state") if last in lasts}
    for item in leaves(roots, "column"):
        if isinstance(item.label, Since):
            seen = column(Seen(item.label.name))
            last = where(seen, TIME - item, 0)
            clocks[item], ages[CLOCK - last] = where(seen, CLOCK - last, 0), last
    # What a row adds to a state that decays, such as its dose, comes after the interval that the row ends.
    for state, following in structure.states.items():
        if following.operation == "add":
            for left, added in (following.arguments, following.arguments[::-1]):
                decays = {leaf("state", state), ELAPSED} <= set(walk([left]))
                if decays and "state" not in added.kinds and {TIME, ELAPSED}.isdisjoint(walk([added])):
                    clocks[following] = substitute([left], clocks)[0]
    return clocks, {CLOCK: 0, **ages}


def _hazard_from(name: str, cumulative: Expression | None, compartments: Sequence[Compartment]) -> Expression:
    """The slope of a cumulative hazard, which may move with the amounts as well as with the clock."""
    assert cumulative is not None
    rates = {own.amount: substitute([own.derivative], {TIME: CLOCK})[0] for own in compartments}
    (slope,) = derivatives_along(prepared([cumulative]), {CLOCK: ONE, **rates})
    if slope is ZERO:
        raise InputError(f"The cumulative hazard of {name} does not grow with time. Give the hazard instead.")
    return slope


def _piece(hazard: Expression, start: Value, end: Value, ages: Mapping[Expression, Value]) -> Value:
    """NaN where the hazard is negative. A sum, such as a line, can be so at one end and still have a positive area."""
    area = integral(hazard, start, end, ages)
    negative = area < 0
    if _has_sum(hazard):
        for time in [where(end > 0, end, 1)] if may_be_singular(hazard) else [start, end]:
            negative |= folded(hazard, {CLOCK: time}) < 0
    return where(end > start, _undefined_if(negative, area), 0)


def _undefined_if(condition: Value, value: Value) -> Value:
    """As a sum, so that whether the value is needed on a row stays a matter of the data alone."""
    return value + where(condition, math.nan, 0)


def _has_sum(item: Expression) -> bool:
    if not runs(item) or item.operation not in ("add", "subtract", "multiply", "divide", "where"):
        return False
    return item.operation in ("add", "subtract") or any(map(_has_sum, item.arguments))


def _as_compartment(name: str, hazard: Piecewise, start: Value) -> Compartment:
    """One that each row empties."""
    rate = where(start < CLOCK, folded(hazard.formula, {BETWEEN: CLOCK}), 0)
    (rate,) = substitute([rate], {TIME: ROW_TIME, CLOCK: TIME})
    return Compartment(name + OF_HAZARD, rate, ZERO, ZERO, ONE, None, None, ZERO, ZERO, takes_doses=False)
