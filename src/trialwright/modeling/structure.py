"""A traced model apart from its values: what `update`, `fix` and `free` share, and what is compiled."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from trialwright.expressions.graph import Expression, leaf
from trialwright.families.family import Family

MOST_EFFECTS = 30

TIME = leaf("column", ("time",))
ELAPSED = leaf("column", ("elapsed",))
FIRST_ROW = leaf("column", ("first",))


def column(kind: str, name: str) -> Expression:
    """A leaf that the data give, from the named column or endpoint.

    The kinds are "value"; "score" (0 where there is none) and "observed"; "previous", "seen" and "since";
    and "class", a mixture's indicator.
    """
    return leaf("column", (kind, name))


@dataclass(frozen=True)
class Parameter:
    kind: Literal["population", "sd", "correlation", "cutpoint"]
    lower: float = -math.inf
    upper: float = math.inf


@dataclass(frozen=True, eq=False)
class Structure:
    name: str
    parameters: Mapping[str, Parameter]
    effects: tuple[str, ...]  # each has the parameter sd_<name>
    correlations: Mapping[tuple[str, str], str]  # the parameter of each correlated pair, in the order of `effects`
    cutpoints: Mapping[str, tuple[str, ...]]
    individuals: Mapping[str, Expression]
    mixtures: Mapping[str, Expression]  # each class's probability
    endpoints: Mapping[str, Family]  # as written
    conditionals: Mapping[str, Family]  # given the subject's earlier scores
    states: Mapping[str, Expression]  # what each row hands to the next
    names: tuple[tuple[Expression, str], ...]  # the model function's own names for parts of it
    calls: tuple[tuple[Expression, Expression], ...] = ()  # other parts, as the calls that made them
    defaults: tuple[str, ...] = ()  # the model function's arguments that kept a default, and so are not columns

    def carried(self) -> list[Expression]:
        """What the model function itself hands on. A family's own state moves only where its endpoint is observed."""
        own = tuple(f"{name}." for name in self.endpoints)
        return [following for name, following in self.states.items() if not name.startswith(own)]
