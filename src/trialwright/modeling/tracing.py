"""Runs a model function once, on expressions, to learn its structure."""

import inspect
import math
from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations
from numbers import Integral, Real
from types import FrameType
from typing import Any

import numpy as np

from trialwright.errors import InputError, suggestion
from trialwright.expressions.calculus import ZERO
from trialwright.expressions.columns import Membership, Number, Observed, Occasion, Previous, Score, Seen, Since
from trialwright.expressions.functions import expit, logit, lookup, where
from trialwright.expressions.graph import Expression, Value, as_expression, leaf, leaves, walk
from trialwright.expressions.guards import users_code
from trialwright.families.event import Event
from trialwright.families.family import MOST_CATEGORIES, Family, arguments_of, map_arguments, open_range
from trialwright.modeling.calls import recording
from trialwright.modeling.dynamics.loop import system_of
from trialwright.modeling.hazards.accumulation import with_hazards
from trialwright.modeling.structure import (
    ELAPSED,
    FIRST_ROW,
    MOST_COMPARTMENTS,
    MOST_EFFECTS,
    ROW_TIME,
    TIME,
    Compartment,
    Parameter,
    RandomEffect,
    Structure,
    column,
)

_MOST_MIXTURES = 6


class Tracer:
    """The `m` of a model function."""

    elapsed = ELAPSED
    """The time since the subject's previous row of any kind; 0 on the first."""
    first = FIRST_ROW
    """1 on the subject's first row, else 0."""
    row_time = ROW_TIME
    """The row's time. In a derivative it stays that of the row ahead, while `time` runs on."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._code = getattr(function, "__code__", None)
        self._frame: FrameType | None = None
        self._parameters: dict[str, Parameter] = {}
        self._values: dict[str, float] = {}
        self._effects: dict[str, RandomEffect] = {}
        self._correlations: dict[tuple[str, str], str] = {}
        self._cutpoints: dict[str, tuple[str, ...]] = {}
        self._individuals: dict[str, Expression] = {}
        self._tabulated: dict[str, Expression] | None = None
        self._mixtures: dict[str, Expression] = {}
        self._states: dict[str, Expression] = {}
        self._carried: dict[str, Expression] = {}
        self._compartments: dict[Expression, Compartment] = {}
        self._derivatives: dict[Expression, Expression] = {}
        self._outputs: dict[str, Expression] = {}

    def parameter(self, name: str, value: float, lower: float | None = None, upper: float | None = None) -> Expression:
        """A population parameter, starting at `value`."""
        low, high = open_range(lower, upper)
        if not (isinstance(low, Real) and isinstance(high, Real) and low < high):
            raise InputError(f"The bounds of {name} must be numbers with lower < upper, not {lower!r} and {upper!r}.")
        return self._declare(name, Parameter("population", float(low), float(high)), value)

    def random(self, name: str, sd: float = 0.3, per: str | None = None) -> Expression:
        """A normal random effect with mean 0. It adds the parameter `sd_<name>`.

        per: a column of occasions. The effect is drawn anew for each of its levels within a subject.
        """
        if per is not None and not (isinstance(per, str) and per):
            raise InputError('per= is the name of the column of occasions, as in per="OCC".')
        if len(self._effects) == MOST_EFFECTS:
            raise InputError(f"A model can have at most {MOST_EFFECTS} random effects.")
        effect = RandomEffect.named(name, per)
        self._declare(effect.sd, Parameter("sd", 0.0), sd)
        self._effects[name] = effect
        if per:
            return lookup([effect.leaf], column(Occasion(per)))
        self._individuals[name] = effect.leaf
        return effect.leaf

    def individual(
        self, name: str, value: float, sd: float = 0.3, lower: float | None = None, upper: float | None = None
    ) -> Expression:
        """A parameter that varies between subjects, with median `value`. It adds the parameter `sd_<name>`.

        It is normal without bounds, log-normal with one and logit-normal with both; `sd` is on that normal's scale.
        """
        median, effect = self.parameter(name, value, lower, upper), self.random(name, sd)
        low, high = self._parameters[name].lower, self._parameters[name].upper
        if math.isinf(low) and math.isinf(high):
            own = median + effect
        elif math.isinf(low) or math.isinf(high):
            bound = high if math.isinf(low) else low
            own = bound + (median - bound) * np.exp(effect) if bound else median * np.exp(effect)
        elif (low, high) == (0, 1):
            own = expit(logit(median) + effect)
        else:
            own = low + (high - low) * expit(logit((median - low) / (high - low)) + effect)
        self._individuals[name] = own
        return own

    def correlate(self, *names: str) -> None:
        """Adds `corr_a_b`, starting at 0, for each pair of these random effects."""
        if len(set(names)) < max(len(names), 2):
            raise InputError("m.correlate takes the names of two or more different random effects.")
        for name in names:
            if not isinstance(name, str):
                raise InputError('m.correlate takes names, as in m.correlate("base", "slope").')
            if name not in self._effects:
                raise InputError(f"No random effect so far is called {name!r}. {suggestion(name, self._effects)}")
        if len({self._effects[name].per for name in names}) > 1:
            raise InputError("Random effects can be correlated only if they have the same per=, or none.")
        for first, second in combinations(names, 2):
            earlier, later = sorted((first, second), key=list(self._effects).index)
            if (earlier, later) not in self._correlations:
                self._correlations[earlier, later] = f"corr_{first}_{second}"
                self._declare(f"corr_{first}_{second}", Parameter("correlation", -1.0, 1.0), 0.0)

    def cutpoints(self, name: str, n: int, values: Sequence[float] | None = None) -> tuple[Expression, ...]:
        """n increasing parameters, `<name>_1` to `<name>_n`. Without `values`, the data start them."""
        if not isinstance(n, Integral) or not 0 < n < MOST_CATEGORIES:
            raise InputError(f"The number of cutpoints must be from 1 to {MOST_CATEGORIES - 1:,}, not {n!r}.")
        if values is not None and len(values) != n:
            raise InputError(f"{name} has {n} cutpoints, but {len(values)} values.")
        self._cutpoints[name] = tuple(f"{name}_{k + 1}" for k in range(n))
        starts = [math.nan] * n if values is None else values
        pairs = zip(self._cutpoints[name], starts, strict=True)
        return tuple(self._declare(own, Parameter("cutpoint"), start) for own, start in pairs)

    def column(self, name: str) -> Expression:
        """A column of the data, whatever its name."""
        return TIME if name.casefold() == "time" else column(Number(name))

    def score(self, endpoint: str) -> Expression:
        """This row's score, and 0 where there is none: for `carry`, or for another endpoint."""
        return column(Score(endpoint))

    def previous(self, endpoint: str, first: Value = 0) -> Expression:
        """The subject's last score, and `first` until there is one."""
        return where(self.seen(endpoint), column(Previous(endpoint)), first)

    def since(self, endpoint: str) -> Expression:
        """The time since the subject's last score; 0 until there is one."""
        return column(Since(endpoint))

    def seen(self, endpoint: str) -> Expression:
        """1 once the subject has an earlier score, else 0."""
        return column(Seen(endpoint))

    def state(self, name: str, initial: Value) -> Expression:
        """What the previous row handed on with `carry`; `initial` on the subject's first row."""
        _check_name("state", name, [*self._states, *(item.label for item in self._compartments)])
        self._states[name] = as_expression(initial)
        return where(FIRST_ROW, self._states[name], leaf("state", name))

    def carry(self, name: str, value: Value) -> None:
        """Hands a value to the subject's next row, of any kind."""
        if name not in self._states:
            raise InputError(f"m.carry({name!r}, ...) needs m.state({name!r}, initial) first.")
        if name in self._carried:
            raise InputError(f"The state {name!r} is carried twice.")
        self._carried[name] = as_expression(value)

    def compartment(
        self,
        name: str,
        initial: Value = 0,
        lag: Value = 0,
        bioavailability: Value = 1,
        rate: Value = None,
        duration: Value = None,
        *,
        added: Value = 0,
        kept: Value = 1,
        takes_doses: bool = True,
    ) -> Expression:
        """Its amount: on a row, after that row's own dose. `derivative` says how it changes between rows.

        The data's CMT holds its name, or its number in the order of declaration. Without CMT, doses go to the first.

        initial: the amount on the subject's first row, and after a reset.
        lag, bioavailability: of a dose into it, taken on the dose's row.
        rate, duration: of an infusion whose RATE is -1 or -2.
        added: an amount that each row puts in at once, besides any dose record.
        kept: the share that stays after each row's observation; 0 empties it, as a collection of urine does.
        takes_doses: False makes a dose record for it an error.
        """
        _check_name("compartment", name, [*self._states, *(item.label for item in self._compartments)])
        if len(self._compartments) == MOST_COMPARTMENTS:
            raise InputError(f"A model can have at most {MOST_COMPARTMENTS} compartments.")
        arguments = [None if item is None else as_expression(item) for item in (rate, duration)]
        start, delay, share, more, left = map(as_expression, (initial, lag, bioavailability, added, kept))
        if not self._compartments.keys().isdisjoint(walk([start])):
            raise InputError(f"initial= of {name} uses an amount. Use the expression for that amount's start.")
        own = Compartment(name, ZERO, start, delay, share, arguments[0], arguments[1], more, left, bool(takes_doses))
        self._compartments[own.amount] = own
        return own.amount

    def derivative(self, compartment: Expression | str, value: Value) -> None:
        """The rate at which a compartment's amount changes, apart from doses.

        In it `time` runs on between rows, and any other column has the value of the row that ends the interval.
        """
        amount = leaf("state", compartment) if isinstance(compartment, str) else compartment
        if not isinstance(amount, Expression) or amount not in self._compartments:
            raise InputError(
                "m.derivative takes first what m.compartment gave, as in m.derivative(depot, -ka * depot)."
            )
        if amount in self._derivatives:
            raise InputError(f"{amount.label} has two derivatives. Give the sum of all its flows in one.")
        self._derivatives[amount] = as_expression(value)

    def output(self, name: str, value: Value) -> Expression:
        """Makes the value a column of predictions and of simulated trials, and gives it back."""
        _check_name("output", name, self._outputs)
        self._outputs[name] = as_expression(value)
        return self._outputs[name]

    def tabulate(self, /, **values: Value) -> None:
        """Makes each value a column of `fit.individuals`, as it is at the subject's first observation.

        The effects of `random` are then listed only as `eta_<name>`, which frees their names for what they act on.
        """
        self._tabulated = self._tabulated or {}
        for name, value in values.items():
            _check_name("tabulated value", name, self._tabulated)
            self._tabulated[name] = as_expression(value)

    def mixture(self, name: str, probability: Value) -> Expression:
        """1 for the subjects of a hidden class, else 0.

        A number is the start of a new parameter, `p_<name>`. An expression is taken on the subject's first row.
        """
        _check_name("mixture", name, self._mixtures)
        if len(self._mixtures) == _MOST_MIXTURES:
            raise InputError(f"A model can have at most {_MOST_MIXTURES} mixtures.")
        if not isinstance(probability, Expression):
            probability = self.parameter(f"p_{name}", probability, 0, 1)
        self._mixtures[name] = probability
        return column(Membership(name))

    def _declare(self, name: str, parameter: Parameter, value: float) -> Expression:
        _check_name("parameter", name, self._parameters)
        self._parameters[name], self._values[name] = parameter, value
        frame = inspect.currentframe()
        while frame and self._frame is None:  # kept to learn the function's names for its parts
            self._frame, frame = frame if frame.f_code is self._code else None, frame.f_back
        return leaf("parameter", name)

    def _listed(self) -> dict[str, Expression]:
        if self._tabulated is None:
            return self._individuals
        return {name: own for name, own in self._individuals.items() if own.operation != "effect"} | self._tabulated

    def _finish(
        self, name: str, endpoints: Any, calls: Mapping[Expression, Expression]
    ) -> tuple[Structure, dict[str, float]]:
        if not isinstance(endpoints, Mapping) or not endpoints:
            raise InputError(f'{name} must return a mapping of endpoints to distributions: {{"DV": tw.Normal(...)}}.')
        if forgotten := [state for state in self._states if state not in self._carried]:
            raise InputError(f"The state {forgotten[0]!r} is never handed on. Add m.carry({forgotten[0]!r}, value).")
        if taken := [(state, own) for state in self._states for own in endpoints if state.startswith(f"{own}.")]:
            raise InputError(
                f"Rename the state {taken[0][0]!r}: names that begin with '{taken[0][1]}.' are kept for what that "
                "endpoint's distribution carries."
            )
        if still := [item.label for item in self._compartments if item not in self._derivatives]:
            raise InputError(f"The compartment {still[0]!r} has no m.derivative. Give it 0 if it only takes doses.")
        if twice := {str(own).casefold() for own in endpoints}.intersection(map(str.casefold, self._outputs)):
            raise InputError(f"{min(twice)} is both an endpoint and an output. Give the output another name.")
        compartments = tuple(
            replace(own, derivative=self._derivatives[item]) for item, own in self._compartments.items()
        )
        if compartments:
            system_of(compartments).jacobian  # noqa: B018 (refuses a formula that has none, where it is written)
        named = {item: name for name, item in (self._outputs | self._individuals).items()}
        for local, item in (self._frame.f_locals if self._frame else {}).items():
            if isinstance(item, Expression) and local not in (*named.values(), *self._parameters, *self._states):
                named.setdefault(item, local)
        bare = Structure(
            name=name,
            parameters=self._parameters,
            effects=tuple(self._effects.values()),
            correlations=self._correlations,
            cutpoints=self._cutpoints,
            individuals=self._listed(),
            mixtures=self._mixtures,
            endpoints={},
            conditionals={},
            states=self._carried,
            names=tuple(named.items()),
            calls=tuple(calls.items()),
            compartments=compartments,
            outputs=self._outputs,
        )
        structure = with_endpoints(bare, endpoints)
        for read in leaves([*arguments_of(list(structure.conditionals.values())), *structure.states.values()], "state"):
            if read.label not in structure.states and read not in structure.worked_out():
                raise InputError(f"The state {read.label!r} is read, but its distribution never carries it.")
        return structure, self._values


def _check_name(kind: str, name: Any, taken: Container[str]) -> None:
    if not isinstance(name, str) or not name:
        raise InputError(f"The {kind}'s name comes first and is text, not {name!r}.")
    if name in taken:
        raise InputError(f"The {kind} {name!r} is declared twice.")


@dataclass(frozen=True, eq=False)
class _History:
    endpoint: str
    carried: dict[str, Expression]
    score: Expression
    seen: Expression
    previous: Expression
    since: Expression

    def state(self, name: str) -> Expression:
        return leaf("state", f"{self.endpoint}.{name}")

    def carry(self, name: str, value: Value) -> None:
        if f"{self.endpoint}.{name}" in self.carried:
            raise InputError(f"The distribution of {self.endpoint} carries {name!r} twice. Give one another name.")
        self.carried[f"{self.endpoint}.{name}"] = where(column(Observed(self.endpoint)), value, self.state(name))


def with_endpoints(structure: Structure, endpoints: Mapping[str, Family]) -> Structure:
    """The structure with these distributions for its endpoints."""
    written: dict[str, Family] = {}
    carried: dict[str, Expression] = {}
    conditionals = {}
    for name, family in endpoints.items():
        if not isinstance(name, str) or not isinstance(family, Family):
            raise InputError(f"The endpoint {name!r} needs a distribution such as tw.Normal(...), not {family!r}.")
        if name.casefold() in map(str.casefold, written):
            raise InputError(f"The endpoint {name!r} is there twice; letter case does not tell names apart.")
        written[name] = map_arguments(family, as_expression)
        if isinstance(family, Event):
            conditionals[name] = written[name]  # until `with_hazards` has seen the whole structure
            continue
        history: Any = _History(name, carried, *(column(kind(name)) for kind in (Score, Seen, Previous, Since)))
        with users_code():  # a mistake shows where the model is written
            conditionals[name] = written[name].given(history)
            as_expression(conditionals[name].log_probability(history.score))
            written[name].requirements(history.score)
    states = {**structure.states, **carried}
    return with_hazards(replace(structure, endpoints=written, conditionals=conditionals, states=states))


def trace(function: Callable[..., Any]) -> tuple[Structure, dict[str, float]]:
    """A model function's structure and starting values. Its arguments after `m` that have no default are columns."""
    name = getattr(function, "__name__", "model")
    arguments = list(inspect.signature(function).parameters.values())
    by_name = all(item.kind in (item.POSITIONAL_OR_KEYWORD, item.KEYWORD_ONLY) for item in arguments[1:])
    if not arguments or not by_name or arguments[0].kind in (arguments[0].VAR_POSITIONAL, arguments[0].VAR_KEYWORD):
        raise InputError(f"{name} must take `m` and then columns by name, as in def {name}(m, time, dose).")
    tracer = Tracer(function)
    columns = {item.name: tracer.column(item.name) for item in arguments[1:] if item.default is item.empty}
    with recording() as calls:
        with users_code():
            endpoints = function(tracer, **columns)
        structure, values = tracer._finish(name, endpoints, calls)
    given = function.keywords if isinstance(function, partial) else {}  # these were set on purpose
    defaults = tuple(
        item.name for item in arguments[1:] if item.name not in {*columns, *given} and not callable(item.default)
    )
    return replace(structure, defaults=defaults), values
