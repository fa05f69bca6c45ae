"""From normal deviates to the values of nodes and the outcomes of strategies, a chunk of draws at a time."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from math import prod
from typing import Any

import numpy as np

from trialwright.chunks import chunks
from trialwright.decision.checks import call, known, numbers, required_arguments
from trialwright.decision.cohorts.rewards import StateModel
from trialwright.decision.graphs.graph import Graph
from trialwright.decision.graphs.nodes import OUTCOMES, RANDOM
from trialwright.decision.graphs.parts import Part, parts_of
from trialwright.errors import InputError
from trialwright.output.progress import tracked

Deviates = Mapping[str, np.ndarray]  # by random node: (width, draws)
Strategy = Mapping[str, Any]  # by decision: an option, or a function of what the decision has seen

# Small enough for the working arrays to stay in the processor's cache, large enough to hide Python's overhead.
CHUNK = 16384
MOST_STRATEGIES = 1000


def rows_of(deviates: Deviates, rows: Any) -> dict[str, np.ndarray]:
    """The deviates of some draws."""
    return {name: values[:, rows] for name, values in deviates.items()}


def evaluate(graph: Graph, names: Iterable[str], deviates: Deviates, settled: Mapping[str, Any]) -> dict[str, Any]:
    """The values of these nodes and their ancestors. Those in `settled`, such as the decisions, are taken as given."""
    values = dict(settled)
    for name in graph.needed(names):
        if name not in values:
            node = graph.nodes[name]
            result = node.apply(values)
            values[name] = result.draw(deviates[name]) if node.kind in RANDOM else result
    return values


def totals(graph: Graph, values: Mapping[str, Any], size: int) -> np.ndarray:
    """The sum of the value nodes and that of the cost nodes: (2, size)."""
    summed = np.zeros((2, size))
    for name in graph.named(*OUTCOMES):
        value, is_cost = values[name], graph.nodes[name].kind == "cost"
        if isinstance(value, StateModel):
            if is_cost:
                raise InputError(f"A cohort gives both QALYs and costs: add {name!r} with value(), not cost().")
            parts = call(value.totals, f"node {name!r}")
        else:
            parts = (0.0, value) if is_cost else (value, 0.0)
        for total, part in zip(summed, parts, strict=True):
            part = numbers(part, f"Node {name!r}")
            if np.shape(part) not in ((), (1,), (size,)):
                raise InputError(f"Node {name!r} must give one number a draw, not an array of shape {part.shape}.")
            total += part
    return summed


def net_benefit(effect: Any, cost: Any, wtp: float | None) -> Any:
    """`wtp` * effect - cost. Where there are no costs, or nothing but costs, no `wtp` is needed."""
    if wtp is not None:
        return numbers(wtp, "The willingness to pay", 0) * effect - cost
    if np.any(cost) and np.any(effect):
        raise InputError(
            "The model has costs, so a choice needs the willingness to pay for a unit of value: "
            "pass wtp= (1 if the values are money too), or use results.at(wtp)."
        )
    return effect - cost


def courses(graph: Graph, strategy: Strategy) -> list[dict[str, Any]]:
    """Every combination of options that the strategy may come to; a decision that it leaves out may take any."""
    decisions = graph.named("decision")
    options = [
        [strategy[name]] if name in strategy and not callable(strategy[name]) else graph.nodes[name].options
        for name in decisions
    ]
    if (size := prod(map(len, options))) > MOST_STRATEGIES:
        raise InputError(f"The decisions have {size:,} combinations; the limit is {MOST_STRATEGIES:,}.")
    return [dict(zip(decisions, chosen, strict=True)) for chosen in product(*options)]


def seen_by(graph: Graph, decision: str) -> list[str]:
    """What is known when a decision is made: what it observes, the earlier decisions, and all that they observed."""
    seen: list[str] = []
    for name in graph.named("decision"):
        seen += graph.nodes[name].parents
        if name == decision:
            break
        seen.append(name)
    return list(dict.fromkeys(seen))


@dataclass(frozen=True)
class Rule:
    """A choice that depends on the nodes `sees`; `choose` takes their values by name."""

    sees: tuple[str, ...]
    choose: Any

    def __call__(self, values: Mapping[str, Any]) -> Any:
        return call(self.choose, "a strategy's rule", **{name: values[name] for name in self.sees})


def checked_strategies(graph: Graph, strategies: Mapping[Any, Strategy] | None) -> dict[Any, Strategy]:
    """The strategies given, or else one for each combination of options."""
    decisions = graph.named("decision")
    if strategies is None:
        for name in decisions:
            if set(graph.nodes[name].parents) - set(decisions):
                raise InputError(
                    f"The decision {name!r} observes other nodes, so its strategies are rules. "
                    "Pass strategies=, or use solve() to find the best rule."
                )
        if len(decisions) == 1:
            return {course[decisions[0]]: course for course in courses(graph, {})}
        return {", ".join(f"{name}={item}" for name, item in course.items()): course for course in courses(graph, {})}
    if not strategies:
        raise InputError("strategies= needs at least one strategy.")
    checked: dict[Any, Strategy] = {}
    for label, strategy in strategies.items():
        if not isinstance(strategy, Mapping) or set(strategy) != set(decisions):
            raise InputError(f"The strategy {label!r} must map each decision ({', '.join(decisions)}) to a choice.")
        checked[label] = {name: _checked_choice(graph, name, choice) for name, choice in strategy.items()}
    return checked


def _checked_choice(graph: Graph, decision: str, choice: Any) -> Any:
    if not callable(choice):
        known([choice], graph.nodes[decision].options, f"option of {decision!r} called")
        return choice
    rule = choice if isinstance(choice, Rule) else Rule(required_arguments(choice), choice)
    for name in rule.sees:
        if name not in seen_by(graph, decision):
            raise InputError(f"A rule for {decision!r} uses {name!r}, which it does not see. List it in observes=.")
    return rule


def followed(
    graph: Graph, strategy: Strategy, names: list[str], deviates: Deviates, shared: Mapping[str, Any], size: int
) -> Iterator[tuple[np.ndarray, dict[str, Any]]]:
    """Each course that the strategy takes: the draws in which it does, and the nodes' values along it.

    Every course is evaluated on all the draws, so a node's function sees a decision as one plain value.
    """
    rules = {name: rule for name, rule in strategy.items() if isinstance(rule, Rule)}
    covered = np.zeros(size, bool)
    for course in courses(graph, strategy):
        wanted = [*names, *(name for rule in rules.values() for name in rule.sees)]
        values = evaluate(graph, wanted, deviates, {**shared, **course})
        taken = np.ones(size, bool)
        for name, rule in rules.items():
            taken &= rule(values) == course[name]
        covered |= taken
        yield taken, values
    if not covered.all():
        raise InputError(f"A rule for {' or '.join(map(repr, rules))} chose something that is not an option.")


def outcomes(
    graph: Graph, strategies: Iterable[Strategy], deviates: Deviates, size: int, fixed: Mapping[str, Any] | None = None
) -> np.ndarray:
    """Effects and costs on common draws: (2, strategies, size). `fixed` overrides nodes."""
    strategies, names = list(strategies), graph.named(*OUTCOMES)
    common = [name for name in graph.needed(names) if not graph.rests_on(name, "decision")]
    result = np.empty((2, len(strategies), size))
    for rows in tracked(chunks(size, CHUNK), "Draws"):
        part, length = rows_of(deviates, rows), rows.stop - rows.start
        shared = evaluate(graph, common, part, fixed or {})
        for position, strategy in enumerate(strategies):
            for taken, values in followed(graph, strategy, names, part, shared, length):
                np.copyto(result[:, position, rows], totals(graph, values, length), where=taken)
    return result


def node_columns(
    graph: Graph,
    names: Iterable[str],
    deviates: Deviates,
    size: int,
    strategy: Strategy | None = None,
    *,
    strict: bool = True,
) -> dict[str, dict[Part, np.ndarray]]:
    """Each node's draws, by part. One that has none, such as a function, is refused, or if not `strict`, left out."""
    pieces: dict[str, dict[Part, list[np.ndarray]]] = {name: {} for name in names}
    strategy = strategy or {name: graph.nodes[name].options[0] for name in graph.named("decision")}
    for rows in chunks(size, CHUNK):
        courses_taken = list(
            followed(graph, strategy, list(pieces), rows_of(deviates, rows), {}, rows.stop - rows.start)
        )
        for name in list(pieces):
            if (parts := _merged(graph, name, courses_taken)) is not None:
                for part, draws in parts.items():
                    pieces[name].setdefault(part, []).append(draws)
            elif strict:
                raise InputError(
                    f"Node {name!r} has no column of draws. It must give a number or a label for each draw, "
                    "a mapping of those, an array whose last axis is the draws, or a Cohort."
                )
            else:
                del pieces[name]
    return {name: {part: np.concatenate(draws) for part, draws in pieces.pop(name).items()} for name in list(pieces)}


def _merged(
    graph: Graph, name: str, courses_taken: Sequence[tuple[np.ndarray, Mapping[str, Any]]]
) -> dict[Part, np.ndarray] | None:
    """A node's parts, each draw's from the course that it takes. Where that lacks a part: NaN, or for a cost, 0."""
    found = [
        parts for taken, values in courses_taken if (parts := parts_of(name, values[name], len(taken))) is not None
    ]
    if len(found) < len(courses_taken):
        return None
    lacking = np.array(0.0 if graph.nodes[name].kind in OUTCOMES else np.nan)
    merged = {}
    for part in dict.fromkeys(part for parts in found for part in parts):
        options = [parts.get(part, lacking) for parts in found]
        # NumPy would turn numbers into text if they stood beside it.
        if len({option.dtype.kind == "U" for option in options}) > 1:
            options = [option.astype(object) for option in options]
        merged[part] = options[0]
        for (taken, _), option in zip(courses_taken[1:], options[1:], strict=True):
            merged[part] = np.where(taken, option, merged[part])
    return merged
