"""A diagram's draws: each strategy's outcomes, and the value of any node."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from trialwright.decision.checks import count, known, numbers
from trialwright.decision.cohorts.rewards import StateModel
from trialwright.decision.draws import by_strategy
from trialwright.decision.graphs.evaluation import (
    Deviates,
    Strategy,
    courses,
    evaluate,
    net_benefit,
    node_columns,
    rows_of,
)
from trialwright.decision.graphs.graph import Graph
from trialwright.decision.graphs.nested_monte_carlo import inner_mean
from trialwright.decision.graphs.nodes import INPUTS
from trialwright.decision.graphs.parts import named_columns
from trialwright.decision.graphs.sampling import Sample, stream
from trialwright.errors import InputError


@dataclass(frozen=True, repr=False, eq=False)
class Simulation:
    """`effect` (the summed values, such as QALYs) and `cost` have a row for each draw and a column for each strategy.

    A draw is one patient in one possible world: it has a value of every uncertain input and of every patient input.
    """

    effect: pd.DataFrame
    cost: pd.DataFrame
    wtp: float | None
    graph: Graph
    strategies: Mapping[Any, Strategy]
    drawn: Sample

    def at(self, wtp: float | None) -> Self:
        """The same draws at another willingness to pay."""
        return replace(self, wtp=None if wtp is None else float(numbers(wtp, "The willingness to pay", 0)))

    @property
    def effective_draws(self) -> int:
        """The number of independent draws: fewer than asked for only if a scenario was too unlikely to supply them."""
        return self.drawn.size

    @property
    def agreement(self) -> float:
        """The share of the prior's draws that the scenario keeps; 1 without a scenario."""
        return self.drawn.agreement

    @cached_property
    def net_benefit(self) -> pd.DataFrame:
        """wtp x effect - cost; the effect itself if there is neither a wtp nor a cost."""
        values = net_benefit(self.effect.to_numpy(), self.cost.to_numpy(), self.wtp)
        return pd.DataFrame(values, columns=self.effect.columns, copy=False)

    @cached_property
    def inputs(self) -> pd.DataFrame:
        """The draws of every input."""
        return self.nodes(self.graph.named(*INPUTS))

    def nodes(self, names: Any, strategy: Any = None) -> pd.DataFrame:
        """The draws of any nodes, groups, or parts such as `b[0]`. Those that depend on a decision need a `strategy`.

        A cohort's column holds its QALYs; any costs follow in `name[cost]`.
        """
        members = self.graph.members(names)
        columns = self._columns(members, self.drawn.deviates, self.drawn.size, self._under(members, strategy))
        return pd.DataFrame(columns, index=self.effect.index, copy=False)

    def average(self, name: str, strategy: Any = None, *, patients: int = 64) -> np.ndarray:
        """A node's mean over patients in each draw's world, such as the rate of a side effect in a trial."""
        owner = self.graph.owner(name)
        known([owner], self.graph.nodes, "node")
        graph, drawn, under = self.graph, self.drawn, self._under([name], strategy)

        def measure(deviates: Deviates, size: int) -> np.ndarray:
            columns = self._columns([name], deviates, size, under)
            if name not in columns:
                raise InputError(f"{name!r} has several parts. Name one, such as {next(iter(columns))!r}.")
            return numbers(columns[name], f"Node {name!r}")

        inner, random = count(patients, "The number of patients", 1, 100_000), stream(drawn.seed, None, "average")
        return inner_mean(graph, drawn, graph.named("uncertain"), drawn.size, inner, random, measure, [owner])

    def trace(self, strategy: Any) -> pd.DataFrame:
        """The share of the cohort in each state over time, averaged over up to 10,000 draws."""
        graph, names = self.graph, self.graph.named("value")
        (course, *others) = courses(graph, self._under(graph.named("decision"), strategy) or {})
        values = evaluate(graph, names, rows_of(self.drawn.deviates, slice(10_000)), course)
        cohorts = [values[name] for name in names if isinstance(values[name], StateModel)]
        if others or len(cohorts) != 1:
            raise InputError("A trace needs one value node that gives a Cohort, and a strategy without rules.")
        return cohorts[0].trace()

    def pair(self, strategy: Any, over: Any) -> tuple[Any, Any]:
        """Two strategies to compare. One that is None is the best of the others."""
        known([label for label in (strategy, over) if label is not None], self.strategies, "strategy")
        if len(self.strategies) < 2:
            raise InputError("There is only one strategy, so there is no other to compare it with.")
        means = by_strategy(self.net_benefit).mean().sort_values(ascending=False)
        spare = (label for label in means.index if label not in (strategy, over))
        strategy = next(spare) if strategy is None else strategy
        return strategy, next(spare) if over is None else over

    def _columns(
        self, names: list[str], deviates: Deviates, size: int, under: Strategy | None
    ) -> dict[str, np.ndarray]:
        found = node_columns(self.graph, map(self.graph.owner, names), deviates, size, under)
        columns: dict[str, np.ndarray] = {}
        for name in names:
            owner = self.graph.owner(name)
            own = named_columns({owner: found[owner]})
            if name != owner:
                known([name], own, "part")
            columns |= own if name == owner else {name: own[name]}
        return columns

    def _under(self, names: Sequence[str], strategy: Any) -> Strategy | None:
        if strategy is not None:
            known([strategy], self.strategies, "strategy")
            return self.strategies[strategy]
        for name in names:
            if self.graph.rests_on(name, "decision"):
                raise InputError(f"{name!r} depends on a decision, so name a strategy: one of {list(self.strategies)}.")
        return None
