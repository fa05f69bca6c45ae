"""What the data say of a graph: on which rows each part of it matters, and whether two formulas are the same."""

import zlib
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property

import numpy as np
import pandas as pd

from trialwright.expressions.columns import Number
from trialwright.expressions.functions import compute
from trialwright.expressions.graph import Expression, as_expression, leaves, walk
from trialwright.expressions.rewriting import of_data
from trialwright.modeling.structure import FIRST_ROW, TIME
from trialwright.nonmem.translation.parameters import Parameters
from trialwright.nonmem.translation.symbols import Amount, Eps, Eta, InClass

Needs = dict[Expression, np.ndarray]  # the rows on which each value is needed
_LEAST_PROBES = 300


class Rows:
    """The columns that the code can read. There are no rows if the data are missing."""

    def __init__(self, frame: pd.DataFrame, first: np.ndarray, observed: np.ndarray) -> None:
        self.columns = {str(name): column.to_numpy(dtype=float) for name, column in frame.items()}
        self.first, self.observed = first, observed
        self._truths: dict[Expression, np.ndarray] = {}

    def __len__(self) -> int:
        return len(self.first)

    @cached_property
    def subjects(self) -> np.ndarray:
        return np.cumsum(self.first) - 1

    def values(self, item: Expression) -> np.ndarray:
        """Of what the data alone decide."""
        given = {part: self._column(part) for part in leaves([item], "column")}
        return np.broadcast_to(compute([item], given)[0], len(self))

    def _column(self, item: Expression) -> np.ndarray:
        if item is FIRST_ROW:
            return self.first * 1.0
        return self.columns["TIME"] if item is TIME else self.columns[item.label.name]

    def _truth(self, item: Expression) -> np.ndarray:
        if item not in self._truths:
            self._truths[item] = self.values(item) != 0
        return self._truths[item]

    def needs(self, wanted: Iterable[tuple[Expression, np.ndarray]]) -> Needs:
        """For each leaf, the rows on which it can affect a root that is wanted there."""
        needs: Needs = {}
        for root, rows in wanted:
            needs[root] = needs.get(root, False) | rows
        for item in reversed(walk(list(needs))):
            if item.arguments:
                for part, rows in zip(item.arguments, self._passed_down(item, needs.pop(item)), strict=True):
                    needs[part] = needs.get(part, False) | rows
        return needs

    def _passed_down(self, item: Expression, rows: np.ndarray) -> list[np.ndarray]:
        parts = item.arguments
        if item.operation == "where":
            must, may = self._bounds(parts[0])
            return [rows, rows & may, rows & ~must]
        if item.operation == "multiply" and not of_data(item):
            return [rows & self._truth(other) if of_data(other) else rows for other in parts[::-1]]
        if item.operation in ("logical_and", "logical_or") and not of_data(item):
            is_and = item.operation == "logical_and"
            return [rows & (self._truth(other) == is_and) if of_data(other) else rows for other in parts[::-1]]
        return [rows] * len(parts)

    def _bounds(self, condition: Expression) -> tuple[np.ndarray, np.ndarray]:
        """The rows on which a condition must hold, and those on which it may."""
        if of_data(condition):
            return self._truth(condition), self._truth(condition)
        if condition.operation in ("logical_and", "logical_or") and any(map(of_data, condition.arguments)):
            known = self._truth(next(filter(of_data, condition.arguments)))
            return (known & False, known) if condition.operation == "logical_and" else (known, known | True)
        return self.first & False, self.first | True

    def needs_with_memory(
        self, wanted: Iterable[tuple[Expression, np.ndarray]], carried: Mapping[Expression, Expression]
    ) -> Needs:
        """As `needs`, where each symbol of `carried` is the value of its formula on the row before."""
        needs, done = self.needs(wanted), dict[Expression, int]()
        while todo := [own for own in carried if own in needs and needs[own].sum() != done.get(own)]:
            for own in todo:
                passes = self.needs([(carried[own], self.first | True)]).get(own, self.first & False)
                handed = self._handed_on(needs[own], passes)
                done[own] = int((needs[own] | (handed & passes)).sum())
                for part, rows in self.needs([(carried[own], handed)]).items():
                    needs[part] = needs.get(part, False) | rows
        return needs

    def _handed_on(self, used: np.ndarray, passes: np.ndarray) -> np.ndarray:
        """The rows whose value reaches one on which it is used, through rows that pass it on."""
        stops = np.where(used | ~passes | self.first, np.arange(len(self)), len(self))
        following = np.append(np.minimum.accumulate(stops[::-1])[::-1][1:], len(self))[: len(self)]
        return np.append(used & ~self.first, False)[following]

    def probe(self, roots: Sequence[Expression], rows: np.ndarray, parameters: Parameters) -> list[np.ndarray]:
        """The roots on these rows, repeated if they are few, with all that the data do not decide drawn at random.

        Formulas that agree at hundreds of such points are one formula. Each symbol has its own seed, so a stream always
        gives the same model, and two probes of the same rows can be compared.
        """
        positions = np.tile(np.flatnonzero(rows), -(-_LEAST_PROBES // rows.sum()))
        given = {
            item: self._column(item)[positions] if of_data(item) else _drawn(item, len(positions), parameters)
            for item in _leaves(roots)
        }
        return [np.broadcast_to(values, len(positions)) for values in compute(roots, given)]

    def drawn(self, roots: Sequence[Expression], parameters: Parameters) -> dict[Expression, np.ndarray]:
        """The roots' leaves on every row. As for `probe`, but only an amount is drawn anew within a subject."""
        given = {}
        for item in _leaves(roots):
            values = self._column(item) if of_data(item) else _drawn(item, len(self), parameters)
            given[item] = values if of_data(item) or isinstance(item.label, Amount) else values[self.subjects]
        return given

    def remembered(
        self,
        roots: Sequence[Expression],
        carried: Mapping[Expression, Expression],
        initial: Mapping[Expression, Expression],
        given: Mapping[Expression, np.ndarray],
    ) -> dict[Expression, np.ndarray]:
        """On every row, the symbols of `carried` that the roots come to read, as the rows before leave them."""
        states: dict[Expression, np.ndarray] = {}
        while new := [item for item in _leaves(roots) if item in carried and item not in states]:
            states |= {item: np.empty(len(self)) for item in new}
            roots = [carried[item] for item in new]
        formulas, sources = [initial.get(item, as_expression(0)) for item in states], {**given, **states}
        before = rows = np.flatnonzero(self.first)
        goes_on = np.append(~self.first[1:], False)
        while len(rows) and states:
            found = compute(formulas, {item: sources[item][before] for item in _leaves(formulas)})
            for values, own in zip(states.values(), found, strict=True):
                values[rows] = own
            before, formulas = rows[goes_on[rows]], [carried[item] for item in states]
            rows = before + 1
        return states

    def latest(self, values: np.ndarray, rows: np.ndarray, backward: bool = False) -> np.ndarray:
        """For each row, the value on the nearest of these rows that is before it in its subject, or after it; or 0."""
        order = slice(None, None, -1 if backward else 1)
        subjects, last = self.subjects[order], np.maximum.accumulate(np.where(rows[order], np.arange(len(self)), -1))
        last = np.append(-1, last[:-1])
        return np.where((last >= 0) & (subjects[last] == subjects), values[order][last], 0)[order]

    def doses(self, compartment: int) -> np.ndarray:
        return np.isin(self.columns["EVID"], (1, 4)) & (self.columns.get("CMT", 1) == compartment)

    def varies_within_subjects(self, name: str, rows: np.ndarray) -> bool:
        return bool(((np.diff(self.columns[name][rows]) != 0) & (np.diff(self.subjects[rows]) == 0)).any())


def _leaves(roots: Sequence[Expression]) -> list[Expression]:
    return [item for item in walk(roots) if item.kinds and not item.arguments]


def _drawn(item: Expression, count: int, parameters: Parameters) -> np.ndarray:
    normal = np.random.default_rng(zlib.crc32(repr(item.label).encode())).standard_normal(count)
    if item.operation == "parameter":
        value, (low, high) = parameters.initial[item.label], parameters.bounds[item.label]
        moved = value + 0.02 * normal * (abs(value) or 1)
        return np.where((low < moved) & (moved < high), moved, value)
    match item.label:
        case Eta() | Eps():
            return 0.3 * normal
        case Amount():
            return np.exp(normal)
        case InClass():
            return (normal > 0) * 1.0
    return np.where(normal > 0, np.floor(3 * normal), -normal)  # what is kept is often a score or a flag


def agree(first: np.ndarray, second: np.ndarray | float, tolerance: float = 1e-9) -> bool:
    """At the probes where either is defined, which must be most."""
    defined = np.isfinite(first) | np.isfinite(second)
    close = np.isclose(first, second, rtol=tolerance, atol=1e-300)
    return bool(defined.mean() > 0.5 and close[defined].all())


def column_names(roots: Iterable[Expression]) -> list[str]:
    return [item.label.name for item in leaves(roots, "column") if isinstance(item.label, Number)]
