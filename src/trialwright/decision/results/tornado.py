"""One-way sensitivity analysis: the gain of one strategy over another, as each input alone is held low and high."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from trialwright.decision.graphs.evaluation import Strategy, evaluate, net_benefit, node_columns, outcomes, rows_of
from trialwright.decision.graphs.graph import Graph
from trialwright.decision.graphs.nodes import INPUTS
from trialwright.decision.graphs.parts import Part, column_name, with_parts
from trialwright.decision.graphs.sampling import Sample
from trialwright.decision.inputs.intervals import tails
from trialwright.errors import InputError
from trialwright.output.progress import count, counting
from trialwright.output.text import Printed, number, printable, table
from trialwright.reuse import reusing

_DRAWS = 5000
_MOST_LABELS = 50
_ROUNDING = 0.02  # of a share's SD, by which a total of shares that were saved with few digits may vary


@dataclass(frozen=True, repr=False)
class Tornado(Printed):
    """The mean gain of one strategy over another, as it stands (`base`) and with each input held low and high.

    `table` has a row for each input, the widest swing first: kind, low, high, at_low, at_high, swing.
    `notes` say why an input has no swing, if it could not be held.
    """

    table: pd.DataFrame
    base: float
    title: str
    notes: tuple[str, ...] = ()

    def __str__(self) -> str:
        return printable("\n".join([f"{self.title}: {number(self.base)}", table(self.table), *self.notes]))

    def plot(self) -> Any:
        """The bars."""
        from trialwright.decision.plots import plot_tornado

        return plot_tornado(self.table, self.base, self.title)


@reusing()
@counting("Tornado", "inputs")
def tornado(
    graph: Graph,
    pair: Sequence[Strategy],
    drawn: Sample,
    gains: np.ndarray,
    wtp: float | None,
    coverage: float,
    title: str,
) -> Tornado:
    """The first strategy's mean gain over the second with each input held at its ends, while the others vary."""
    tail = tails(coverage)[0]
    size = min(drawn.size, _DRAWS)
    deviates = rows_of(drawn.deviates, slice(size))

    inputs = evaluate(graph, graph.named(*INPUTS), deviates, {})
    outcomes(graph, pair, deviates, size, inputs)  # so that the curves of no held input are the ones to be reused

    def gain(name: str, value: Any) -> float:
        # The change is measured on a few common draws, and added to the mean of them all.
        unmoved = {other: own for other, own in inputs.items() if name not in graph.needed([other])}
        effect, cost = outcomes(graph, pair, deviates, size, unmoved | {name: value})
        benefit = net_benefit(effect, cost, wtp)
        return float(gains.mean() + (benefit[0] - benefit[1] - gains[:size]).mean())

    rows, notes = {}, []
    for name in graph.named(*INPUTS):
        parts = node_columns(graph, [name], drawn.deviates, drawn.size)[name]
        common = {part: values[:size] for part, values in parts.items()}
        shares = sets_of_shares(common)
        for part, values in parts.items():
            label = column_name(name, part)
            try:
                ends = [
                    (level, gain(name, with_parts(inputs[name], held_parts(common, part, level, shares.get(part, [])))))
                    for level in levels_of(values, tail)
                ]
            except InputError as error:
                notes.append(f"{label} cannot be held at its ends while the other inputs vary. {error}")
                ends = [(np.nan, np.nan)]
            if values.dtype.kind not in "fiu":
                ends.sort(key=lambda end: end[1])
            (low, at_low), (high, at_high) = ends[0], ends[-1]
            rows[label] = (graph.nodes[name].kind, low, high, at_low, at_high, abs(at_high - at_low))
            count()
    frame = pd.DataFrame.from_dict(rows, "index", columns=["kind", "low", "high", "at_low", "at_high", "swing"])
    frame = frame.rename_axis("input").sort_values("swing", ascending=False)
    return Tornado(frame, float(gains.mean()), title, tuple(notes))


def levels_of(values: np.ndarray, tail: float) -> Any:
    """The two ends of a number, or all of the labels."""
    if values.dtype.kind in "fiu":
        return np.quantile(values, [tail, 1 - tail], method="inverted_cdf")
    labels = pd.unique(values)
    if len(labels) > _MOST_LABELS:
        raise InputError(f"It has {len(labels):,} different labels; the limit is {_MOST_LABELS}.")
    return labels


def held_parts(
    parts: Mapping[Part, np.ndarray], part: Part, level: Any, shares: Sequence[Part]
) -> dict[Part, np.ndarray]:
    """The parts that change when one is held: itself, and any other shares of its whole, which keep their ratios."""
    held = {part: np.full(parts[part].shape, level, np.result_type(parts[part], np.asarray(level)))}
    if others := [other for other in shares if other != part]:
        rest = np.array([parts[other] for other in others], dtype=float)
        left = np.maximum(rest.sum(axis=0) + parts[part] - level, 0)
        ratios = np.where(rest.any(axis=0), rest, rest.mean(axis=1, keepdims=True))
        held |= dict(zip(others, left * ratios / ratios.sum(axis=0), strict=True))
    return held


def sets_of_shares(parts: Mapping[Part, np.ndarray]) -> dict[Part, list[Part]]:
    """For each part that is a share of a constant total, all the shares of that total.

    They are found from the draws, so that a Dirichlet and a sample from it are treated alike.
    """
    names = [part for part, draws in parts.items() if draws.dtype.kind in "fiu" and 0 <= draws.min() < draws.max()]
    if len(names) < 2:
        return {}
    columns = np.array([parts[part] for part in names], dtype=float)
    spreads = columns.std(axis=1)
    variances, directions = np.linalg.eigh(np.corrcoef(columns))
    constant = directions[:, variances < _ROUNDING**2]
    # Row k of the projection on the constant combinations weighs the shares of k's total equally, and the rest by 0.
    weights = constant @ constant.T / spreads
    found = {}
    for position, part in enumerate(names):
        for members in (weights[position] > weights[position, position] / 2, np.ones(len(names), bool)):
            if members[position] and columns[members].sum(axis=0).std() < _ROUNDING * spreads[members].mean():
                found[part] = [names[member] for member in np.flatnonzero(members)]
                break
    return found
