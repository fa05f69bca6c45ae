"""A finished influence diagram: checked, and in an order in which it can be evaluated."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from typing import Any

import numpy as np

from trialwright.data.names import as_list
from trialwright.decision.checks import known
from trialwright.decision.graphs.nodes import INPUTS, OUTCOMES, RANDOM, Node, has_parts
from trialwright.errors import InputError, suggestion

Evidence = tuple[str, Any]


@dataclass(frozen=True)
class Block:
    """Random nodes whose deviates are drawn together, since correlations or a scenario tie them."""

    names: tuple[str, ...]
    correlation: np.ndarray  # (deviates, deviates), with the nodes' deviates stacked in order
    evidence: tuple[Evidence, ...]


@dataclass(frozen=True)
class Graph:
    """`nodes` are in the order declared; `order` has parents before their children."""

    nodes: Mapping[str, Node]
    order: tuple[str, ...]
    correlations: Mapping[frozenset[str], float]
    evidence: tuple[Evidence, ...]

    def named(self, *kinds: str) -> list[str]:
        """The nodes of these kinds."""
        return [name for name, node in self.nodes.items() if node.kind in kinds]

    @cached_property
    def lineage(self) -> dict[str, frozenset[str]]:
        """For each node, itself and all that its value rests on. A decision is chosen, so it rests on nothing."""
        found: dict[str, frozenset[str]] = {}
        for name in self.order:
            parents = () if self.nodes[name].kind == "decision" else self.nodes[name].parents
            found[name] = frozenset([name]).union(*(found[parent] for parent in parents))
        return found

    def needed(self, names: Iterable[str]) -> list[str]:
        """The nodes to evaluate, in order, to get these."""
        wanted = frozenset().union(*(self.lineage[name] for name in names))
        return [name for name in self.order if name in wanted]

    def rests_on(self, name: str, *kinds: str) -> bool:
        """Whether the node is of one of these kinds, or descends from one."""
        return any(self.nodes[ancestor].kind in kinds for ancestor in self.lineage[self.owner(name)])

    def owner(self, name: str) -> str:
        """The node of which this names a part, as `b[0]` does of `b`; any other name as it is."""
        if name in self.nodes or name in self.groups:
            return name
        return max((node for node in self.nodes if str(name).startswith(f"{node}[")), key=len, default=name)

    def determines(self, names: Collection[str]) -> bool:
        """Whether nothing random is left in the outcomes once these nodes are known."""
        unknown: set[str] = set()
        for name in self.order:
            if name not in names and (self.nodes[name].kind in RANDOM or unknown & set(self.nodes[name].parents)):
                unknown.add(name)
        return unknown.isdisjoint(self.named("decision", *OUTCOMES))

    @cached_property
    def groups(self) -> dict[str, list[str]]:
        """The inputs by group; one with no group is a group of its own."""
        found: dict[str, list[str]] = {}
        for name in self.named(*INPUTS):
            found.setdefault(self.nodes[name].group or name, []).append(name)
        return found

    def members(self, names: Any) -> list[str]:
        """The nodes, or parts of nodes, that one or several names of those or of groups stand for."""
        known(map(self.owner, as_list(names)), [*self.nodes, *self.groups], "node or group")
        return list(dict.fromkeys(member for name in as_list(names) for member in self.groups.get(name, [name])))

    @cached_property
    def blocks(self) -> list[Block]:
        """The random nodes, split into sets that are independent of each other."""
        random = self.named(*RANDOM)
        sets = [{name} for name in random]
        for tie in [*self.correlations, *(self.lineage[name] for name, _ in self.evidence)]:
            if joined := [members for members in sets if members & tie]:
                sets = [members for members in sets if not members & tie] + [set().union(*joined)]
        return [self._block(tuple(sorted(members))) for members in sets]

    def _block(self, names: tuple[str, ...]) -> Block:
        owners = [name for name in names for _ in range(self.nodes[name].width)]
        matrix = np.eye(len(owners))
        for pair, correlation in self.correlations.items():
            if pair <= set(names):
                first, second = (owners.index(name) for name in pair)
                matrix[first, second] = matrix[second, first] = correlation
        if np.linalg.eigvalsh(matrix)[0] < 1e-9:
            raise InputError(f"The correlations among {', '.join(names)} cannot all hold at once.")
        if {self.nodes[name].kind for name in names} >= set(INPUTS):
            raise InputError(
                f"A correlation or a scenario ties uncertain inputs to differences between patients: "
                f"{', '.join(names)}. Tie inputs of one kind only."
            )
        return Block(names, matrix, tuple(item for item in self.evidence if self.lineage[item[0]] & set(names)))


def checked_graph(
    nodes: Mapping[str, Node], correlations: Mapping[frozenset[str], float], evidence: Sequence[Evidence]
) -> Graph:
    """The graph of these nodes, or an error that says why they make none."""
    arcs = {name: list(node.parents) for name, node in nodes.items()}
    for name, parents in arcs.items():
        if unclear := [argument for argument in nodes[name].defaults if argument in nodes]:
            raise InputError(
                f"In node {name!r}, the argument {unclear[0]!r} has a default but is also a node's name. "
                "Drop the default to use the node, rename the argument to keep the default, or list given=."
            )
        for parent in parents:
            if parent not in nodes:
                raise InputError(f"Node {name!r} uses {parent!r}, which is no node. {suggestion(parent, nodes)}")
            if nodes[parent].kind in OUTCOMES:
                raise InputError(f"Node {name!r} uses {parent!r}, a {nodes[parent].kind} node. Make that computed.")
    decisions = [name for name, node in nodes.items() if node.kind == "decision"]
    for earlier, later in pairwise(decisions):
        arcs[later].append(earlier)
    try:
        order = tuple(TopologicalSorter(arcs).static_order())
    except CycleError as error:
        remark = " Decisions are made in the order declared." if len(set(error.args[1]) & set(decisions)) > 1 else ""
        raise InputError(f"The diagram has a cycle: {' -> '.join(error.args[1])}.{remark}") from None
    graph = Graph(dict(nodes), order, dict(correlations), tuple(evidence))
    _check_kinds(graph)
    _ = graph.blocks  # making them checks the correlations
    return graph


def _check_kinds(graph: Graph) -> None:
    if not graph.named("decision") or not graph.named(*OUTCOMES):
        raise InputError("A diagram needs a decision, and a value or a cost.")
    for name in graph.named(*INPUTS):
        barred = ("decision", "patient", "chance") if graph.nodes[name].kind == "uncertain" else ("decision",)
        for kind in barred:
            if graph.rests_on(name, kind):
                raise InputError(
                    f"The input {name!r} depends on a {kind} node, so it is an event: add it with chance()."
                )
    for group, members in graph.groups.items():
        if len({graph.nodes[name].kind for name in members}) > 1:
            raise InputError(f"The group {group!r} mixes uncertain inputs with differences between patients.")
        if group in graph.nodes and members != [group]:
            raise InputError(f"{group!r} names both a group and a node. Rename one.")
    for pair in graph.correlations:
        known(pair, graph.named(*RANDOM), "random node")
        if len({graph.nodes[name].kind for name in pair}) > 1 or any(
            has_parts(graph.nodes[name].source) for name in pair
        ):
            raise InputError(f"Cannot correlate {' and '.join(sorted(pair))}: they must be single numbers of one kind.")
    known((name for name, _ in graph.evidence), graph.nodes, "node")
    for name, _ in graph.evidence:
        if graph.rests_on(name, "decision") or not graph.rests_on(name, *RANDOM):
            raise InputError(
                f"A scenario cannot describe {name!r}: the node must be random and must not depend on a decision. "
                "Add a computed node for the quantity under one option."
            )
