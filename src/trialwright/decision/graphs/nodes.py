"""One node of an influence diagram, and how its value follows from its parents'."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from trialwright.data.names import as_list
from trialwright.decision.checks import call, defaulted_arguments, numbers, required_arguments
from trialwright.decision.inputs.distributions import Discrete, as_distribution
from trialwright.decision.inputs.from_scipy import Multivariate, Univariate
from trialwright.decision.inputs.quantiles import Continuous, Distribution
from trialwright.errors import InputError

INPUTS = ("uncertain", "patient")
RANDOM = (*INPUTS, "chance")
OUTCOMES = ("value", "cost")


@dataclass(frozen=True)
class Node:
    """`source` is a constant, or with parents, a function of them. For a random node it gives a distribution."""

    name: str
    kind: str
    parents: tuple[str, ...] = ()
    source: Any = None
    by_position: bool = False
    options: tuple[Any, ...] = ()
    group: str | None = None
    defaults: tuple[str, ...] = ()

    @property
    def width(self) -> int:
        """How many normal deviates a draw takes."""
        return self.source.width if isinstance(self.source, Distribution) else 1

    def apply(self, values: Mapping[str, Any]) -> Any:
        """The node's value, or its distribution, at its parents' values."""
        if not self.parents:
            return self.source
        where = f"node {self.name!r}"
        if self.by_position:
            result = call(self.source, where, *(values[parent] for parent in self.parents))
        else:
            result = call(self.source, where, **{parent: values[parent] for parent in self.parents})
        if self.kind not in RANDOM:
            return result
        distribution = call(as_distribution, where, result)
        if has_parts(distribution):
            raise InputError(f"A Dirichlet or multivariate distribution cannot depend on other nodes, as in {where}.")
        return distribution


def has_parts(source: Any) -> bool:
    """Whether it is a distribution that cannot be drawn from one normal deviate."""
    return isinstance(source, Multivariate) or (isinstance(source, Distribution) and source.width > 1)


def make_node(name: str, kind: str, source: Any, given: Sequence[str] | str | None, group: str | None = None) -> Node:
    """A node from a constant or distribution, a function of its parents, or a table by the parents `given`."""
    where = f"node {name!r}"
    parents = tuple(as_list(given))
    defaults: tuple[str, ...] = ()
    if parents and isinstance(source, Mapping):
        source = call(_lookup, where, source, parents, kind in RANDOM)
    elif parents and not callable(source):
        raise InputError(f"With given=, {where} needs a table (a mapping) or a function.")
    elif callable(source) and not parents:
        parents, defaults = required_arguments(source), defaulted_arguments(source)
        source = source if parents else call(source, where)
    if kind in RANDOM and not parents:
        if isinstance(source, Mapping) and any(isinstance(row, Mapping) for row in source.values()):
            raise InputError(f"The table of {where} needs given=, the nodes that pick its row.")
        source = call(as_distribution, where, source)
        if isinstance(source, Continuous | Univariate):
            _check_one_number(source.quantile(0.5), where)
    return Node(name, kind, parents, source, by_position=bool(given), group=group, defaults=defaults)


def _check_one_number(median: Any, where: str) -> None:
    if np.size(median) != 1:
        raise InputError(
            f"The distribution of {where} has arrays for parameters. Add a node for each number, "
            "or use a multivariate distribution such as scipy.stats.multivariate_normal."
        )
    if np.isnan(median).any():
        raise InputError(f"The distribution of {where} has parameters that it cannot take, such as a negative scale.")


def _lookup(table: Mapping[Any, Any], parents: tuple[str, ...], of_probabilities: bool) -> Callable[..., Any]:
    """A function that picks each draw's row of a table, whose keys are the parents' levels."""
    keys = [key if isinstance(key, tuple) else (key,) for key in table]
    for key, entry in zip(keys, table.values(), strict=True):
        if len(key) != len(parents):
            raise InputError(f"The row {key} must have one level for each of {', '.join(parents)}.")
        if not of_probabilities:
            numbers(entry, f"The entry for {key}")
        elif isinstance(entry, Mapping):
            call(Discrete, f"the row {key}", entry)
        else:
            raise InputError(f"The row {key} must map levels to probabilities, not be {entry!r:.60}.")
    if of_probabilities:
        levels = dict.fromkeys(level for entry in table.values() for level in entry)
        columns = {level: np.array([entry.get(level, 0.0) for entry in table.values()]) for level in levels}
    else:
        entries = np.array(list(table.values()), dtype=float)

    def look_up(*values: Any) -> Any:
        shape = np.broadcast_shapes(*map(np.shape, values))
        row = np.full(shape, -1)
        for position, key in enumerate(keys):
            matches = np.ones(shape, bool)
            for value, level in zip(values, key, strict=True):
                matches &= value == level
            row[matches] = position
        if (row < 0).any():
            lacking = [np.broadcast_to(value, shape).item(int(row.argmin())) for value in values]
            pairs = ", ".join(f"{parent}={level!r}" for parent, level in zip(parents, lacking, strict=True))
            raise InputError(f"The table has no row for {pairs}.")
        return {level: column[row] for level, column in columns.items()} if of_probabilities else entries[row]

    return look_up
