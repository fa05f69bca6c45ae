"""Influence diagrams, built a node at a time."""

from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import replace
from typing import Any

import pandas as pd

from trialwright.data.names import as_list
from trialwright.decision.checks import known, numbers
from trialwright.decision.economics import best_shares
from trialwright.decision.graphs.evaluation import Strategy, checked_strategies
from trialwright.decision.graphs.graph import Evidence, Graph, checked_graph
from trialwright.decision.graphs.nodes import OUTCOMES, RANDOM, Node, make_node
from trialwright.decision.graphs.sampling import sample
from trialwright.decision.inputs.distributions import Discrete
from trialwright.decision.inputs.evidence import Near
from trialwright.decision.results.base_case import BaseCase
from trialwright.decision.results.exact import Solution, solve
from trialwright.decision.results.results import Results, run
from trialwright.decision.results.sensitivity import Sweep
from trialwright.errors import InputError
from trialwright.output.text import Printed, table
from trialwright.seeds import checked_seed

Given = Sequence[str] | str | None


class Diagram(Printed):
    """Decisions, the things that are not known, and what comes of them.

    A node's parents are the arguments of its function, or else the names in `given=`, which also lets a table stand
    for the function. Functions get arrays with a value for each draw; a decision comes as one plain option.
    """

    def __init__(self) -> None:
        self._nodes: dict[str, Node] = {}
        self._correlations: dict[frozenset[str], float] = {}
        self._evidence: tuple[Evidence, ...] = ()

    def decision(self, name: str, options: Sequence[Any], *, observes: Given = None) -> None:
        """A choice. Decisions are made in the order added, knowing what they and the earlier ones observe."""
        choices = tuple(as_list(options))
        if not all(map(pd.api.types.is_scalar, choices)) or not choices or len(set(choices)) < len(choices):
            raise InputError(f"The options of {name!r} must be labels or numbers, all different.")
        self._add(Node(name, "decision", tuple(as_list(observes)), options=choices))

    def uncertain(self, name: str, distribution: Any, *, given: Given = None, group: str | None = None) -> None:
        """An input that is the same for all patients but is not known, so that research could reveal it."""
        self._add(make_node(name, "uncertain", distribution, given, group))

    def patient(self, name: str, distribution: Any, *, given: Given = None, group: str | None = None) -> None:
        """An input that differs between patients, and could be measured before choosing for one."""
        self._add(make_node(name, "patient", distribution, given, group))

    def chance(self, name: str, distribution: Any, *, given: Given = None) -> None:
        """An event that nothing could foretell beyond its probability, such as a test's reading or a side effect."""
        self._add(make_node(name, "chance", distribution, given))

    def computed(self, name: Any, function: Any = None, *, given: Given = None) -> Any:
        """A constant, a function of other nodes, or a table by them. Also a decorator."""
        return self._define("computed", name, function, given)

    def value(self, name: Any, function: Any = None, *, given: Given = None) -> Any:
        """What is to be made greatest: a number for each draw, or a `Cohort`. Values add up. Also a decorator."""
        return self._define("value", name, function, given)

    def cost(self, name: Any, function: Any = None, *, given: Given = None) -> Any:
        """Money spent, which is weighed against value by the willingness to pay. Costs add up. Also a decorator."""
        return self._define("cost", name, function, given)

    def correlate(self, first: str, second: str, correlation: float) -> None:
        """Correlates the normal deviates of two inputs; each keeps its own distribution."""
        if first == second:
            raise InputError(f"Cannot correlate {first!r} with itself.")
        self._correlations[frozenset([first, second])] = numbers(correlation, "A correlation", -1, 1, strict=True)

    def given(self, /, **evidence: Any) -> "Diagram":
        """A scenario: a copy whose inputs are conditioned on what is said of some nodes.

        Each is a level, `Near`, `Between`, `Estimate`, `Events`, or a function that gives a likelihood from 0 to 1.
        Any node will do that does not depend on a decision. Draws are kept by rejection, so they are independent;
        `results.effective_draws` is less than asked for only if under about 1 in 1,000 is kept.
        """
        self._check_said(evidence)
        scenario = self._copy()
        scenario._evidence += tuple(evidence.items())
        return scenario

    def fix(self, /, **values: Any) -> "Diagram":
        """A copy in which these nodes are constants or functions of others, or these decisions are made.

        Nothing is inferred about the other nodes, as it is by `given`.
        """
        self._check_said(values)
        fixed = self._copy()
        for name, value in values.items():
            node = self._nodes[name]
            if node.kind == "decision":
                known([value], node.options, f"option of {name!r} called")
                fixed._nodes[name] = replace(node, options=(value,))
            else:
                fixed._nodes[name] = make_node(name, node.kind if node.kind in OUTCOMES else "computed", value, None)
        fixed._correlations = {pair: value for pair, value in self._correlations.items() if pair.isdisjoint(values)}
        return fixed

    def update(self, /, **distributions: Any) -> "Diagram":
        """A copy in which these random nodes have other distributions; each keeps its kind, group and correlations."""
        known(distributions, [name for name, node in self._nodes.items() if node.kind in RANDOM], "random node")
        updated = self._copy()
        for name, source in distributions.items():
            updated._nodes[name] = make_node(name, self._nodes[name].kind, source, None, self._nodes[name].group)
        return updated

    def check(self) -> Graph:
        """Refuses a diagram with a cycle, an unknown parent, or inputs that do not fit together."""
        return checked_graph(self._nodes, self._correlations, self._evidence)

    def simulate(
        self,
        draws: int = 10_000,
        *,
        seed: int | None = None,
        wtp: float | None = None,
        strategies: Mapping[Any, Strategy] | None = None,
    ) -> Results:
        """Every strategy on the same draws. `wtp` is the willingness to pay for a unit of value.

        The strategies are the combinations of options, unless `strategies` names others: each maps every decision to
        an option, or to a function of the nodes that it observes.
        """
        graph = self.check()
        return run(graph, checked_strategies(graph, strategies), sample(graph, draws, seed), wtp)

    def base_case(self, *, wtp: float | None = None, strategies: Mapping[Any, Strategy] | None = None) -> BaseCase:
        """The deterministic analysis, with each uncertain input at its mean. It has the one-way analysis too."""
        return self.simulate(seed=0, wtp=wtp, strategies=strategies).base_case()

    def solve(self, *, wtp: float | None = None) -> Solution:
        """The exact best policy of a diagram whose random nodes are all discrete."""
        return solve(self.check(), wtp)

    def sweep(
        self,
        name: str,
        values: Sequence[Any],
        draws: int = 10_000,
        *,
        within: float | None = None,
        seed: int | None = None,
        **options: Any,
    ) -> Sweep:
        """The share of draws in which each strategy is best, as one node moves through some values.

        An input is fixed at each value. With `within`, the node is instead observed to be that near it, so that what it
        rests on, or is correlated with, follows. Other options go to `simulate`.
        """
        graph, seed = self.check(), checked_seed(seed)
        known([name], graph.nodes, "node")
        if within is None and graph.nodes[name].kind not in RANDOM and graph.nodes[name].parents:
            raise InputError(
                f"{name!r} is computed from other nodes. Give within=, a tolerance, to condition them on it."
            )
        shares, means, sizes = [], [], []
        points = pd.Index(as_list(values), name=name)
        for point in points:
            scenario = self.fix(**{name: point}) if within is None else self.given(**{name: Near(point, within)})
            benefit = scenario.simulate(draws, seed=seed, **options).net_benefit
            shares.append(pd.Series(best_shares(benefit.to_numpy().T), benefit.columns))
            means.append(benefit.mean())
            sizes.append(len(benefit))
        return Sweep(pd.DataFrame(shares, points), pd.DataFrame(means, points), pd.Series(sizes, points, name="draws"))

    def plot(self) -> Any:
        """The diagram as a figure."""
        from trialwright.decision.graphs.plots import draw_diagram

        return draw_diagram(self.check())

    def __str__(self) -> str:
        rows = [(node.name, node.kind, node.group or "", ", ".join(node.parents)) for node in self._nodes.values()]
        return table(pd.DataFrame(rows, columns=["node", "kind", "group", "given"]), index=False)

    def _add(self, node: Node) -> None:
        if not isinstance(node.name, str):
            raise InputError(f"A node's name must be text, not {node.name!r:.60}.")
        if node.name in self._nodes:
            raise InputError(f"There is already a node called {node.name!r}.")
        self._nodes[node.name] = node

    def _define(self, kind: str, name: str | Callable[..., Any], function: Any, given: Given) -> Any:
        if callable(name):
            name, function = name.__name__, name
        if function is None:
            raise InputError(f"The node {name!r} needs a function, a table or a constant.")
        if kind == "value" and str(name).casefold() in ("cost", "costs"):
            raise InputError(f"A value is made as great as possible. Add {name!r} with cost() instead.")
        self._add(make_node(name, kind, function, given))
        return function

    def _check_said(self, said: Mapping[str, Any]) -> None:
        """Refuses an unknown node, and a misspelt level, which a user's function would take for some other one."""
        known(said, self._nodes, "node")
        for name, value in said.items():
            if isinstance(value, str) and isinstance(source := self._nodes[name].source, Discrete):
                known([value], source.levels.tolist(), f"level of {name!r} called")

    def _copy(self) -> "Diagram":
        other = copy(self)
        other._nodes, other._correlations = dict(self._nodes), dict(self._correlations)
        return other
