"""The deterministic base case, and one-way analysis around it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from trialwright.data.names import listed
from trialwright.decision import economics
from trialwright.decision.checks import known, numbers
from trialwright.decision.graphs.evaluation import evaluate, net_benefit, node_columns, outcomes
from trialwright.decision.graphs.graph import Graph
from trialwright.decision.graphs.nodes import RANDOM, Node
from trialwright.decision.graphs.parts import Part, column_name, parts_of, with_parts
from trialwright.decision.inputs.intervals import tails
from trialwright.decision.results.by_state import ByState, by_state
from trialwright.decision.results.simulation import Simulation
from trialwright.decision.results.tornado import held_parts, levels_of, sets_of_shares
from trialwright.errors import InputError
from trialwright.output.progress import count, counting
from trialwright.output.text import Printed, number, printable, table

_DRAWS_FOR_SHARES = 5000


@dataclass(frozen=True, repr=False)
class OneWay(Printed):
    """One strategy against another in the base case (`base`), and with each input alone at its low and high values.

    `table` has a row for each input, the widest swing in net benefit first: its base, low and high values; then at
    each end the extra cost, the extra effect, the ICER and the gain in net benefit; and the swing. An ICER is missing
    where one strategy dominates the other.
    """

    table: pd.DataFrame
    base: pd.Series
    title: str
    notes: tuple[str, ...]

    def __str__(self) -> str:
        base = ", ".join(f"{name} {number(value, 5)}" for name, value in self.base.items())
        shown = self.table[["base", "low", "high", "icer_low", "icer_high", "at_low", "at_high", "swing"]]
        return printable("\n".join([f"{self.title}. Base case: {base}", table(shown, 5), *self.notes]))

    def plot(self, measure: str = "net_benefit") -> Any:
        """A tornado of the gain in net benefit, or of the "icer"."""
        from trialwright.decision.plots import plot_tornado

        known([measure], ("net_benefit", "icer"), "measure called")
        if measure == "net_benefit":
            return plot_tornado(self.table, self.base[measure], f"Net benefit of {self.title}")
        if np.isnan(self.base[measure]):
            raise InputError("One strategy dominates the other in the base case, which so has no ICER.")
        rows = self.table.assign(at_low=self.table["icer_low"], at_high=self.table["icer_high"])
        rows["swing"] = (rows["at_high"] - rows["at_low"]).abs().fillna(np.inf).where(rows["swing"].notna())
        return plot_tornado(rows.sort_values("swing", ascending=False), self.base[measure], f"ICER of {self.title}")


@dataclass(frozen=True, repr=False, eq=False)
class BaseCase(Printed):
    """The model with each uncertain input at its mean, or at the median or estimate by which it was given.

    Patients, chance events and inputs that are levels have no one value. They are averaged over, by simulation.
    """

    simulation: Simulation  # the probabilistic one
    centres: Mapping[str, Any]  # of the inputs that are held, each as one draw

    @classmethod
    def of(cls, simulation: Simulation) -> "BaseCase":
        graph, centres = simulation.graph, dict[str, Any]()
        for name in (name for name in graph.order if graph.nodes[name].kind == "uncertain"):
            if _rests_on_held(graph, name, centres):
                node = graph.nodes[name]
                if (centre := node.apply(evaluate(graph, node.parents, {}, centres)).central()) is not None:
                    centres[name] = _in_scenario(simulation, name, centre)
        return cls(simulation, centres)

    @cached_property
    def _held(self) -> Simulation:
        return self._with({}, self.simulation.strategies)

    def _with(self, changes: Mapping[str, Any], strategies: Mapping[Any, Any]) -> Simulation:
        source = self.simulation
        constants = {name: Node(name, "computed", source=value) for name, value in {**self.centres, **changes}.items()}
        graph = Graph({**source.graph.nodes, **constants}, source.graph.order, {}, ())
        drawn = source.drawn if graph.named(*RANDOM) else replace(source.drawn, deviates={}, size=1)
        found = outcomes(graph, strategies.values(), drawn.deviates, drawn.size)
        labels = pd.Index(list(strategies), name="strategy", tupleize_cols=False)
        effect, cost = (pd.DataFrame(part.T, columns=labels) for part in found)
        return Simulation(effect, cost, source.wtp, graph, strategies, drawn)

    @property
    def inputs(self) -> pd.Series:
        """The value of each input that is held."""
        values = {
            column_name(name, part): draws[0]
            for name, centre in self.centres.items()
            for part, draws in (parts_of(name, centre, 1) or {}).items()
        }
        return pd.Series(values, name="base", dtype=float).rename_axis("input")

    @property
    def table(self) -> pd.DataFrame:
        """By strategy: effect, cost and, given a willingness to pay, net benefit."""
        held = self._held
        benefit = {} if held.wtp is None else {"net_benefit": held.net_benefit.mean()}
        return pd.DataFrame({"effect": held.effect.mean(), "cost": held.cost.mean(), **benefit})

    @property
    def notes(self) -> tuple[str, ...]:
        varying = self._held.graph.named(*RANDOM)
        return (f"Averaged over {listed(varying)}, in {self._held.drawn.size:,} draws.",) * bool(varying)

    def frontier(self) -> economics.Frontier:
        """ICERs, and the strategies that are dominated."""
        return economics.frontier(self._held.cost, self._held.effect)

    def by_state(self) -> ByState:
        """Life-years, QALYs and costs in each state."""
        return by_state(self._held)

    def trace(self, strategy: Any) -> pd.DataFrame:
        """The share in each state over time."""
        return self._held.trace(strategy)

    def plot(self) -> Any:
        """The cost-effectiveness plane."""
        return self.frontier().plot()

    def __str__(self) -> str:
        costly = len(self.table) > 1 and self.table["cost"].any() and self.table["effect"].any()
        rows = self.frontier().table.join(self.table.drop(columns=["cost", "effect"])) if costly else self.table
        return printable("\n".join(["Base case", table(rows, 6), *self.notes]))

    @counting("One-way analysis", "inputs")
    def one_way(
        self,
        strategy: Any = None,
        over: Any = None,
        *,
        ranges: Mapping[str, tuple[float, float]] | None = None,
        coverage: float = 0.95,
    ) -> OneWay:
        """`strategy` against another (by default the best two), as each input alone moves and the rest stay.

        An input moves to the ends of its central interval, or to those in `ranges`, which may also name constants.
        """
        strategy, over = self._held.pair(strategy, over)
        pair = {"new": self.simulation.strategies[strategy], "old": self.simulation.strategies[over]}

        def compared(changes: Mapping[str, Any]) -> pd.Series:
            held = self._with(changes, pair)
            cost, effect = (float((part["new"] - part["old"]).mean()) for part in (held.cost, held.effect))
            icer, gain = cost / effect if cost * effect > 0 else np.nan, float(net_benefit(effect, cost, held.wtp))
            return pd.Series({"cost": cost, "effect": effect, "icer": icer, "net_benefit": gain})

        base, rows, notes = compared({}), {}, list(self.notes)
        for label, name, centre, moves in self._moves(dict(ranges or {}), tails(coverage)[0]):
            try:
                ends = [(level, compared({name: value})) for level, value in moves]
            except InputError as error:
                notes.append(f"{label} cannot be moved to its ends. {error}")
                ends = [(np.nan, base * np.nan)]
            if np.isnan(centre):  # levels have no order of their own
                ends.sort(key=lambda end: end[1]["net_benefit"])
            (low, at_low), (high, at_high) = ends[0], ends[-1]
            rows[label] = [centre, low, high, *np.ravel([at_low, at_high], "F")]
            count()
        measures = [f"{measure}_{end}" for measure in ("cost", "effect", "icer", "at") for end in ("low", "high")]
        frame = pd.DataFrame.from_dict(rows, "index", columns=["base", "low", "high", *measures]).rename_axis("input")
        frame = frame.assign(swing=(frame["at_high"] - frame["at_low"]).abs()).sort_values("swing", ascending=False)
        return OneWay(frame, base, f"{strategy} over {over}", tuple(notes))

    def _moves(self, ranges: dict[str, Any], tail: float) -> Iterator[tuple[str, str, float, list[tuple[Any, Any]]]]:
        """For each part of an input: its name, its node's, its base value, and each end with the node's value."""
        graph, drawn = self.simulation.graph, self.simulation.drawn
        constants = [name for name in graph.named("computed") if not graph.nodes[name].parents]
        draws = node_columns(graph, graph.named("uncertain"), drawn.deviates, drawn.size)
        labels = [column_name(name, part) for name, parts in draws.items() for part in parts]
        known(ranges, [*labels, *constants], "uncertain input or constant called")
        for label, ends in ranges.items():
            if np.shape(numbers(ends, f"The range of {label!r}")) != (2,) or ends[0] > ends[1]:
                raise InputError(f"The range of {label!r} is (low, high), not {ends!r}.")
        for name in (name for name in constants if name in ranges):
            centre = numbers(graph.nodes[name].source, f"The constant {name!r}")
            yield name, name, float(centre), [(end, float(end)) for end in ranges[name]]
        for name, parts in draws.items():
            if name not in self.centres:
                if () in parts:
                    levels = ranges.get(name, levels_of(parts[()], tail))
                    yield name, name, np.nan, [(level, np.array([level])) for level in levels]
                continue
            node, whole = graph.nodes[name], self.centres[name]
            exact = {} if node.parents or _is_informed(graph, name) else node.source.ends(tail)
            centres = parts_of(name, whole, 1) or {}
            shares = sets_of_shares({part: values[:_DRAWS_FOR_SHARES] for part, values in parts.items()})
            for part, values in parts.items():
                label = column_name(name, part)
                levels = ranges.get(label, exact[part] if part in exact else levels_of(values, tail))
                moved = [with_parts(whole, held_parts(centres, part, end, shares.get(part, []))) for end in levels]
                yield label, name, float(centres[part][0]), list(zip(levels, moved, strict=True))


def _rests_on_held(graph: Graph, name: str, centres: Mapping[str, Any]) -> bool:
    return all(other in centres or graph.nodes[other].kind not in RANDOM for other in graph.lineage[name] - {name})


def _is_informed(graph: Graph, name: str) -> bool:
    """Whether a scenario has changed the input's distribution."""
    return any(block.evidence and name in block.names for block in graph.blocks)


def _in_scenario(simulation: Simulation, name: str, centre: Any) -> Any:
    if not _is_informed(simulation.graph, name):
        return centre
    parts = node_columns(simulation.graph, [name], simulation.drawn.deviates, simulation.drawn.size)[name]
    means: dict[Part, np.ndarray] = {part: values.mean(keepdims=True) for part, values in parts.items()}
    return with_parts(centre, means)
