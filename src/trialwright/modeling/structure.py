"""A traced model apart from its values: what `update`, `fix` and `free` share, and what is compiled."""

import math
from collections.abc import Container, Mapping
from dataclasses import dataclass, field
from typing import Literal

from trialwright.expressions.columns import Column, Elapsed, FirstRow, RowTime, Time
from trialwright.expressions.graph import Expression, is_constant, leaf
from trialwright.expressions.stages import Assign, Stage
from trialwright.families.family import Family, arguments_of

MOST_EFFECTS = 30
MOST_COMPARTMENTS = 50
OF_HAZARD = ".hazard since the row before"  # ends the name of a compartment that an event has added


def column(label: Column) -> Expression:
    """The leaf that takes this value from each row."""
    return leaf("column", label)


TIME, ELAPSED, FIRST_ROW = column(Time()), column(Elapsed()), column(FirstRow())
ROW_TIME = column(RowTime())


@dataclass(frozen=True)
class RandomEffect:
    """A normal variable with mean 0."""

    name: str
    sd: str  # the parameter that is its standard deviation
    per: str | None = None  # the column within whose levels it is constant, if it varies between occasions
    occasion: int = 0  # the number of the one that this copy is for

    @classmethod
    def named(cls, name: str, per: str | None = None) -> "RandomEffect":
        return cls(name, f"sd_{name}", per)

    @property
    def leaf(self) -> Expression:
        return leaf("effect", self.name)


@dataclass(frozen=True)
class Compartment:
    """See `Tracer.compartment`."""

    name: str
    derivative: Expression
    initial: Expression
    lag: Expression
    bioavailability: Expression
    rate: Expression | None
    duration: Expression | None
    added: Expression
    kept: Expression
    takes_doses: bool

    @property
    def amount(self) -> Expression:
        return leaf("state", self.name)


@dataclass(frozen=True)
class Parameter:
    kind: Literal["population", "sd", "correlation", "cutpoint"]
    lower: float = -math.inf
    upper: float = math.inf


@dataclass(frozen=True, eq=False)
class Structure:
    name: str
    parameters: Mapping[str, Parameter]
    effects: tuple[RandomEffect, ...]
    correlations: Mapping[tuple[str, str], str]  # the parameter of each correlated pair, in the order of `effects`
    cutpoints: Mapping[str, tuple[str, ...]]
    individuals: Mapping[str, Expression]  # columns of `fit.individuals`; the likelihood does not need them
    mixtures: Mapping[str, Expression]  # each class's probability
    endpoints: Mapping[str, Family]  # as written
    conditionals: Mapping[str, Family]  # given the subject's earlier scores
    states: Mapping[str, Expression]  # what each row hands to the next
    names: tuple[tuple[Expression, str], ...]  # the model function's own names for parts of it
    calls: tuple[tuple[Expression, Expression], ...] = ()  # other parts, as the calls that made them
    defaults: tuple[str, ...] = ()  # the model function's arguments that kept a default, and so are not columns
    compartments: tuple[Compartment, ...] = ()
    outputs: Mapping[str, Expression] = field(default_factory=dict)
    integrals: tuple[Stage, ...] = ()  # of hazards, over the interval that ends at the row
    starts_at_zero: bool = False  # whether the compartments run from time 0 where a subject's first row is later

    @property
    def has_state(self) -> bool:
        return bool(self.states or self.compartments)

    @property
    def declared_compartments(self) -> tuple[Compartment, ...]:
        return tuple(item for item in self.compartments if not item.name.endswith(OF_HAZARD))

    @property
    def occasions(self) -> dict[str, int]:
        """How many the effects that vary between occasions have copies for, by their column."""
        return {effect.per: effect.occasion + 1 for effect in self.effects if effect.per}

    def worked_out(self) -> dict[Expression, None]:
        """The states that a row works out before it observes: amounts, and the integrals of hazards."""
        totals = [stage.states[0] for stage in self.integrals if isinstance(stage, Assign)]
        return dict.fromkeys([*(item.amount for item in self.compartments), *totals])

    def following(self) -> dict[Expression, Expression]:
        """What each row hands to the next, by the state's leaf."""
        emptied = {item.amount: item.amount * item.kept for item in self.compartments if not is_constant(item.kept, 1)}
        return {leaf("state", name): value for name, value in self.states.items()} | emptied

    @property
    def effect_names(self) -> tuple[str, ...]:
        return tuple(effect.name for effect in self.effects)

    def effect(self, name: str) -> RandomEffect:
        return self.effects[self.effect_names.index(name)]

    def correlations_of(self, sds: Container[str]) -> set[str]:
        """The correlations of the random effects that have one of these standard deviations."""
        among = {effect.name for effect in self.effects if effect.sd in sds}
        return {name for pair, name in self.correlations.items() if among.intersection(pair)}

    def carried(self) -> list[Expression]:
        """What the model function itself moves on. A family's own state moves only where its endpoint is observed."""
        own = tuple(f"{name}." for name in self.endpoints)
        handed_on = [following for name, following in self.states.items() if not name.startswith(own)]
        return [*handed_on, *arguments_of(self.compartments)]
