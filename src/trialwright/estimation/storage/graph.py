"""Expressions as a list of nodes, each [operation, its labels, the positions of earlier nodes]."""

from collections.abc import Callable, Container, Mapping
from typing import Any

from trialwright.estimation.storage import values
from trialwright.estimation.storage.values import Malformed
from trialwright.expressions.columns import (
    Column,
    Elapsed,
    FirstRow,
    Level,
    Membership,
    Number,
    Observed,
    Occasion,
    Previous,
    RowTime,
    Score,
    Seen,
    Since,
    Time,
)
from trialwright.expressions.graph import Expression, node, walk

MOST_NODES, MOST_DEPTH = 200_000, 2_000

# The format's own list, with each one's number of arguments. It does not follow the engine's.
OPERATIONS = {
    **dict.fromkeys(["negative", "absolute", "sign", "floor", "ceil", "sqrt", "logical_not"], 1),
    **dict.fromkeys(
        ["exp", "expm1", "log", "log1p", "sin", "cos", "arctan", "expit", "logit", "softplus", "gammaln"], 1
    ),
    **dict.fromkeys(["add", "subtract", "multiply", "divide", "power", "minimum", "maximum"], 2),
    **dict.fromkeys(["less", "less_equal", "greater", "greater_equal", "equal", "not_equal"], 2),
    **dict.fromkeys(["logical_and", "logical_or"], 2),
    "where": 3,
}
COLUMNS: dict[str, Callable[..., Column]] = {
    label.kind: label
    for label in (Time, RowTime, Elapsed, FirstRow, Number, Level, Occasion, Score, Observed, Previous, Seen, Since)
}
_LINKS = ("probit", "logit", "t")


class Writer:
    """Numbers the nodes as they are first needed."""

    def __init__(self) -> None:
        self.nodes: list[list[Any]] = []
        self._positions: dict[Expression, int] = {}

    def __call__(self, root: Expression) -> int:
        for item in walk([root], stop=self._positions.__contains__):
            if item not in self._positions:
                self._positions[item] = len(self.nodes)
                self.nodes.append([item.operation, *_labels(item), *map(self._positions.get, item.arguments)])
        return self._positions[root]


def _labels(item: Expression) -> list[Any]:
    if item.operation == "constant":
        return [values.written(item.label)]
    return [] if item.label is None else list(item.label.stored()) if item.operation == "column" else [item.label]


class Reader:
    """`declared` has the names that each kind of leaf may bear: "parameter", "effect", "state" and "class"."""

    def __init__(self, nodes: Any, declared: Mapping[str, Container[str]], columns: bool = True) -> None:
        if len(values.typed(nodes, list)) > MOST_NODES:
            raise Malformed(f"the model has more than {MOST_NODES:,} nodes")
        self._declared, self._columns = declared, columns
        self._built: list[Expression] = []
        self._depths: dict[Expression, int] = {}
        self._for_show: set[Expression] = set()
        for entry in nodes:
            self._built.append(item := self._node(*values.typed(entry, list)))
            self._depths[item] = 1 + max(map(self._depths.__getitem__, item.arguments), default=0)
            if self._depths[item] > MOST_DEPTH:
                raise Malformed(f"a formula is more than {MOST_DEPTH:,} operations deep")
            if item.operation == "call":
                self._for_show.add(item)

    def __call__(self, position: Any) -> Expression:
        if (item := self.shown(position)) in self._for_show:
            raise Malformed("a node that is only for printing is computed with")
        return item

    def shown(self, position: Any) -> Expression:
        return self._built[values.whole(position, 0, len(self._built) - 1)]

    def _node(self, operation: Any, *rest: Any) -> Expression:
        match [operation, *rest]:
            case ["constant", value]:
                return node(operation, (), values.number(value))
            case ["parameter" | "effect" | "state", name]:
                return node(operation, (), self._known(operation, name))
            case ["column", "class", name]:
                return node(operation, (), Membership(self._known("class", name)))
            case ["column", str(kind), *names] if self._columns and kind in COLUMNS:
                return node(operation, (), COLUMNS[kind](*map(values.name, names)))
            case ["log_interval", link, *arguments] if len(arguments) == 4:
                return node(operation, list(map(self, arguments)), values.one_of(link, _LINKS, "a link"))
            case ["lookup", _, _, *_]:
                return node(operation, list(map(self, rest)))
            case ["call", name, _, *_]:
                return node(operation, list(map(self, rest[1:])), values.name(name))
            case [str(), *arguments] if OPERATIONS.get(operation) == len(arguments):
                return node(operation, list(map(self, arguments)))
        raise Malformed(f"{[operation, *rest]!r:.80} is not a node")

    def _known(self, kind: str, name: Any) -> str:
        return values.one_of(name, self._declared.get(kind, ()), f"a declared {kind}")
