"""A subject's loop, written in expressions, as the formulas that sweeps are built from."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import casadi as ca
import numpy as np
from casadi import SX

from trialwright.expressions.functions import compute, positions_in
from trialwright.expressions.graph import Expression, Value, leaves, walk
from trialwright.expressions.lowering import column, lower
from trialwright.expressions.precision import DOUBLE, Precision
from trialwright.expressions.rewriting import of_data, prepared
from trialwright.expressions.stages import Assign, Stage, While, expressions_in, flattened
from trialwright.kernels.steps import Repeat, Step, Update


class Routine:
    """On each row: the stages `before`, then the `results`, then the assignment `after`.

    A kernel's shared vector starts with the values of `shared`. Its rows hold the values of `columns`, which the data
    alone decide and are computed once, and then a position in the shared vector for each of the `loads`.
    """

    def __init__(
        self,
        before: Sequence[Stage],
        results: Sequence[Expression],
        after: Assign,
        effects: Sequence[Expression],
        precision: Precision = DOUBLE,
    ) -> None:
        self.precision = precision
        states = _needed_states([*before, after], results)
        before, after = _prepared(before, states), _kept(after, states)
        self.roots = prepared([*results, *after.values])
        stages = [*flattened(before), Assign(after.states, tuple(self.roots[len(results) :]))]
        self.assignments = [
            pair for own in stages if isinstance(own, Assign) for pair in zip(own.states, own.values, strict=True)
        ]
        self.repeats = any(isinstance(own, While) and not own.once for own in stages)

        parts = walk([*self.roots, *expressions_in(before)], stop=lambda item: of_data(item) or _is_loaded(item))
        parameters = [item for item in parts if item.operation == "parameter"]
        loads = [item for item in parts if _is_loaded(item)]
        self.shared, offsets = list(parameters), {}
        for table in dict.fromkeys(item.arguments[1:] for item in loads):
            offsets[table] = len(self.shared)
            self.shared += table
        # Tables of one size that are read at one index share a column, as those of a visit's parameters do.
        keys = [(item.arguments[0], len(item.arguments) - 1) for item in loads]
        self.columns = [item for item in parts if of_data(item)]
        self._indexes = {key: k for k, key in enumerate(dict.fromkeys(keys), start=len(self.columns))}
        self.inputs = [*self.columns, *(index for index, _ in self._indexes)]
        self.sources = leaves(self.inputs, "column")  # what the inputs are computed from

        groups = {"shared": parameters, "entries": loads, "effects": effects, "columns": self.columns, "state": states}
        symbols = {item: SX.sym(name) for name, items in groups.items() for item in items}
        vectors = {name: column([symbols[item] for item in items]) for name, items in groups.items()}
        vectors["columns"] = column([vectors["columns"], SX.sym("indexes", len(self._indexes))])
        positions = {state: k for k, state in enumerate(states)}

        def lowered(stage: Stage) -> Update | Repeat:
            if isinstance(stage, Assign):
                own = update([positions[state] for state in stage.states], stage.values, stage.exact)
                return own if stage.unless_zero is None else replace(own, unless_zero=positions[stage.unless_zero])
            return Repeat(update([0], [stage.condition], True), tuple(map(lowered, stage.body)), stage.once)

        def update(targets: Sequence[int], values: Sequence[Expression], exact: bool) -> Update:
            own = lower(values, symbols, precision)
            return Update(dict(zip(targets, ca.vertsplit(own.formulas), strict=True)), own.resolve, exact)

        observed = lower(self.roots, symbols, precision)
        self.results = observed.formulas[: len(results), 0]
        following = {positions[state]: observed.formulas[len(results) + k] for k, state in enumerate(after.states)}
        self.step = Step(
            positions=tuple(
                (self._indexes[key], offsets[item.arguments[1:]]) for key, item in zip(keys, loads, strict=True)
            ),
            stages=(*map(lowered, before), Update(following, observed.resolve, exact=True)),
            **vectors,
        )

    def table(self, given: Mapping[Expression, Value], rows: int, width: int) -> np.ndarray:
        """The values of `inputs`, (rows, inputs, width), from those of their leaves."""
        table = np.empty((rows, len(self.inputs), width))
        vectors = table.view(f"V{8 * width}")  # NumPy copies whole ones several times as fast as runs of a few numbers
        for k, values in enumerate(compute(self.inputs, given)):
            if np.ndim(values):
                vectors[:, k] = np.ascontiguousarray(values, float).view(vectors.dtype)
            else:
                table[:, k] = values
        return table

    def confine_indexes(self, table: np.ndarray) -> None:
        """Keeps the indexes among the inputs within what they index, since a kernel does not check."""
        for (_, size), k in self._indexes.items():
            table[:, k] = positions_in(table[:, k].copy(), size)


def _needed_states(stages: Sequence[Stage], results: Sequence[Expression]) -> list[Expression]:
    """Those that the results and the conditions read, and so on back."""
    sources: dict[Expression, list[Expression]] = {}
    roots = list(results)
    for stage in flattened(stages):
        if isinstance(stage, While):
            roots.append(stage.condition)
        else:
            roots += [] if stage.unless_zero is None else [stage.unless_zero]
            for state, value in zip(stage.states, stage.values, strict=True):
                sources.setdefault(state, []).append(value)
    needed: dict[Expression, None] = {}
    while new := [state for state in leaves(roots, "state") if state not in needed]:
        needed |= dict.fromkeys(new)
        roots = [value for state in new for value in sources.get(state, ())]
    return list(needed)


def _kept(stage: Assign, states: Sequence[Expression]) -> Assign:
    needed = set(states)
    pairs = zip(stage.states, stage.values, strict=True)
    return Assign.of({state: value for state, value in pairs if state in needed}, stage.exact, stage.unless_zero)


def _prepared(stages: Sequence[Stage], states: Sequence[Expression]) -> tuple[Stage, ...]:
    """Ready to differentiate, and without what nothing reads."""
    ready: list[Stage] = []
    for stage in stages:
        if isinstance(stage, While):
            if body := _prepared(stage.body, states):
                ready.append(While(prepared([stage.condition])[0], body, stage.once))
        elif (kept := _kept(stage, states)).states:
            ready.append(replace(kept, values=tuple(prepared(kept.values))))
    return tuple(ready)


def _is_loaded(item: Expression) -> bool:
    """Whether it picks, by the data, from a table that the parameters decide."""
    if item.operation != "lookup" or "parameter" not in item.kinds:
        return False
    return of_data(item.arguments[0]) and all(entry.kinds <= {"parameter"} for entry in item.arguments[1:])
