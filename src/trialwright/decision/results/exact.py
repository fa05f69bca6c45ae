"""The exact solution of a discrete diagram: list every way things can go, then choose from the last decision back."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from trialwright.data.names import as_list
from trialwright.decision.checks import known
from trialwright.decision.graphs.evaluation import Rule, courses, net_benefit, seen_by, totals
from trialwright.decision.graphs.graph import Graph
from trialwright.decision.graphs.nodes import RANDOM
from trialwright.decision.inputs.distributions import Discrete
from trialwright.decision.inputs.evidence import likelihood
from trialwright.decision.voi.perfect_information import Value
from trialwright.errors import InputError
from trialwright.output.text import Printed, number, printable, table

MOST_PATHS = 2_000_000


@dataclass(frozen=True)
class _Paths:
    """A row for each combination of options and levels that can occur, with its probability and net benefit."""

    levels: pd.DataFrame
    probability: np.ndarray
    benefit: np.ndarray


@dataclass(frozen=True, repr=False)
class Solution(Printed):
    """The greatest expected `value`, and the `policy` that earns it.

    For each decision, the policy is a frame with a row for each thing that may be known by then, the best option in a
    column named after the decision, and the expected value that follows.
    """

    value: float
    policy: dict[str, pd.DataFrame]
    _graph: Graph = field(compare=False)
    _paths: _Paths = field(compare=False)

    def choice(self, decision: str, /, **seen: Any) -> Any:
        """The best option, given what is known by then. Earlier decisions left unnamed were the best ones."""
        known([decision], self.policy, "decision")
        rows = self.policy[decision]
        known(seen, seen_by(self._graph, decision), f"node seen by {decision!r} called")
        for name in seen_by(self._graph, decision):
            if name in seen:
                rows = rows[rows[name] == seen[name]]
            elif name in self.policy:
                earlier = {other: seen[other] for other in seen_by(self._graph, name) if other in seen}
                rows = rows[rows[name] == self.choice(name, **earlier)]
        if rows.empty:
            raise InputError(f"{seen} cannot happen before {decision!r}.")
        if rows[decision].nunique() > 1:
            raise InputError(f"The best {decision!r} depends on more of: {', '.join(seen_by(self._graph, decision))}.")
        return rows[decision].tolist()[0]

    @property
    def strategy(self) -> dict[str, Any]:
        """The policy as a strategy for `simulate(strategies=...)`."""
        return {name: _rule(rows, name, seen_by(self._graph, name)) for name, rows in self.policy.items()}

    def evpi(self, of: Any = None) -> Value:
        """The gain from knowing some nodes or groups before the first decision; by default, the uncertain inputs."""
        graph = self._graph
        asked = graph.named("uncertain") if of is None else as_list(of)
        names = graph.members(asked)
        if not names:
            raise InputError("No node was added with uncertain(). Name those to learn in of=.")
        known(names, graph.named(*RANDOM), "random node")
        for name in names:
            if graph.rests_on(name, "decision"):
                raise InputError(f"{name!r} depends on a decision, so it cannot be known beforehand.")
        gain = _backward(graph, self._paths, names)[0] - self.value
        return Value("EVPI" if of is None else f"EVPPI of {', '.join(asked)}", max(gain, 0.0), 0.0, "exact")

    def __str__(self) -> str:
        tables = [
            printable(f"Best {name}:\n") + table(rows, digits=6, index=False) for name, rows in self.policy.items()
        ]
        return "\n\n".join([f"Expected value {number(self.value, 6)}", *tables])


def solve(graph: Graph, wtp: float | None) -> Solution:
    """The best policy, when each decision remembers all that was known at those before it."""
    paths = _all_paths(graph, wtp)
    return Solution(*_backward(graph, paths, ()), graph, paths)


def _all_paths(graph: Graph, wtp: float | None) -> _Paths:
    every = courses(graph, {})
    observed = [name for decision in graph.named("decision") for name in seen_by(graph, decision)]
    listed_nodes = dict.fromkeys([*graph.named("decision", *RANDOM), *observed])
    if graph.correlations:
        raise InputError("solve() cannot use correlate(). Give one node a table by the other, or use simulate().")
    frames, weights, sums = [], [], []
    for course in every:
        values, weight = _paths_of(graph, course, MOST_PATHS // len(every))
        frames.append(pd.DataFrame({name: values[name] for name in listed_nodes}, index=range(len(weight))))
        weights.append(weight)
        sums.append(totals(graph, values, len(weight)))
    effect, cost = np.hstack(sums)
    return _Paths(pd.concat(frames, ignore_index=True), np.concatenate(weights), net_benefit(effect, cost, wtp))


def _paths_of(graph: Graph, course: Mapping[str, Any], room: int) -> tuple[dict[str, Any], np.ndarray]:
    """Each node's value along every path under these options, and the paths' probabilities."""
    values, weight = dict(course), np.ones(1)
    # Whatever the random nodes do not need waits until the paths have stopped multiplying.
    for name in dict.fromkeys([*graph.needed(graph.named(*RANDOM)), *graph.order]):
        if name in values:
            continue
        result = graph.nodes[name].apply(values)
        if graph.nodes[name].kind in RANDOM:
            if not isinstance(result, Discrete):
                raise InputError(
                    f"solve() needs levels with probabilities at each random node; {name!r} has none. Use simulate()."
                )
            if len(weight) * len(result.levels) > room:
                raise InputError(
                    f"The diagram has more than {MOST_PATHS:,} paths, the limit of solve(). Use simulate()."
                )
            branches = np.column_stack([weight * share for share in result.probabilities])
            rows, levels = np.nonzero(branches)
            values = {other: value if other in course else _taken(value, rows) for other, value in values.items()}
            weight, result = branches[rows, levels], result.levels[levels]
        values[name] = result
    weight = weight * likelihood(graph.evidence, values)
    if not weight.any():
        raise InputError("The scenario cannot happen: no path agrees with it.")
    return values, weight / weight.sum()


def _taken(value: Any, rows: np.ndarray) -> Any:
    if isinstance(value, Mapping):
        return {key: _taken(part, rows) for key, part in value.items()}
    return value[rows] if isinstance(value, np.ndarray) and value.ndim else value


def _backward(graph: Graph, paths: _Paths, foreseen: Collection[str]) -> tuple[float, dict[str, pd.DataFrame]]:
    """Each decision, from the last, keeps only the paths on which it takes its best option."""
    alive = np.flatnonzero(paths.probability)
    policy = {}
    for decision in reversed(graph.named("decision")):
        seen = list(dict.fromkeys([*foreseen, *seen_by(graph, decision)]))
        levels, weight = paths.levels.iloc[alive], paths.probability[alive]
        situation = levels.groupby(seen, sort=False).ngroup().to_numpy() if seen else np.zeros(len(alive), np.intp)
        options = pd.Index(graph.nodes[decision].options, tupleize_cols=False)
        option = options.get_indexer(levels[decision])
        mass, earned = np.zeros((2, situation.max() + 1, len(options)))
        np.add.at(mass, (situation, option), weight)
        np.add.at(earned, (situation, option), weight * paths.benefit[alive])
        means = np.divide(earned, mass, out=np.full(mass.shape, -np.inf), where=mass > 0)
        best = means.argmax(axis=1)
        rows = levels.iloc[np.unique(situation, return_index=True)[1]][seen].reset_index(drop=True)
        policy[decision] = rows.assign(**{decision: options[best], "expected value": means.max(axis=1)})
        alive = alive[option == best[situation]]
    return float(paths.probability[alive] @ paths.benefit[alive]), dict(reversed(policy.items()))


def _rule(rows: pd.DataFrame, decision: str, seen: list[str]) -> Any:
    if not seen:
        return rows[decision].tolist()[0]

    def choose(**values: Any) -> np.ndarray:
        columns = np.broadcast_arrays(*(np.atleast_1d(values[name]) for name in seen))
        found = pd.MultiIndex.from_frame(rows[seen]).get_indexer(pd.MultiIndex.from_arrays(columns))
        if (found < 0).any():
            raise InputError(f"The policy for {decision!r} met a case that the solved diagram could not reach.")
        return rows[decision].to_numpy()[found]

    return Rule(tuple(seen), choose)
