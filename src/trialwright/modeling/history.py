"""The subject loop run forward for its values on each row, as predictions and simulations need them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
from casadi import SX

from trialwright.expressions.columns import Membership
from trialwright.expressions.functions import compute
from trialwright.expressions.graph import Expression, parameter_leaves, substitute
from trialwright.expressions.stages import Assign, Stage, While
from trialwright.kernels.builder import Builder, Register
from trialwright.kernels.machine import Kernel, vector_width
from trialwright.kernels.routine import Routine
from trialwright.kernels.rows import Lanes, Row, Rows
from trialwright.kernels.sweeps import Sweep
from trialwright.modeling.dynamics.clock import FAULT, TOLERANCE, Fault
from trialwright.modeling.dynamics.doses import Regimen, with_initiating
from trialwright.modeling.dynamics.loop import row_stages
from trialwright.modeling.dynamics.regimens import MOST_SLOTS, regimen_of
from trialwright.modeling.model import Model
from trialwright.modeling.structure import Structure, column

_CELLS_AT_ONCE = 400_000  # of the kernel's tables, which then stay in the processor's cache


@dataclass(frozen=True)
class Subjects:
    """Some subjects' rows, with what is hidden about each subject."""

    starts: np.ndarray  # each subject's first row, then the number of rows
    columns: Mapping[Expression, np.ndarray]  # as `inputs.column_values` gives
    effects: np.ndarray  # (effects, subjects), on their own scale
    classes: np.ndarray  # (mixtures, subjects), 0 or 1
    tolerance: float = 1e-6  # of each step of differential equations


@dataclass(frozen=True)
class Drawing:
    """What a simulation adds to the loop, so that a row's scores can reach the later rows."""

    stages: tuple[Stage, ...] = ()  # after the row's dose
    scores: tuple[tuple[Expression, Expression], ...] = ()  # columns of scores, and what takes the place of each
    following: tuple[tuple[Expression, Expression], ...] = ()  # further states, and what each row hands on


def along_rows(
    model: Model, subjects: Subjects, wanted: Sequence[Expression], drawing: Drawing | None = None
) -> dict[Expression, np.ndarray]:
    """Their values on each row and, for a model with compartments, that of `FAULT`. From a fault on, they are NaN."""
    structure, wanted = model.structure, (*wanted, *([FAULT] if model.structure.compartments else []))
    regimen = regimen_of(structure, model.values, subjects.columns, subjects.starts)
    subjects = replace(subjects, columns=with_initiating(structure.compartments, subjects.columns))
    width = vector_width() * (2 if structure.compartments else 1)  # a solver's step is one long chain of results
    while True:
        values = _run(*_compiled(structure, regimen, wanted, drawing or Drawing(), width), model, subjects)
        if not structure.compartments or regimen.slots == MOST_SLOTS or not (values[-1] == Fault.CROWDED).any():
            break
        regimen = replace(regimen, slots=2 * regimen.slots)
    if structure.compartments and values[-1].any():
        values[:-1, values[-1] > 0] = np.nan
    return dict(zip(wanted, values, strict=True))


def _run(routine: Routine, kernel: Kernel, model: Model, subjects: Subjects) -> np.ndarray:
    lengths, width, count = np.diff(subjects.starts), kernel.width, routine.results.numel()
    parameters = parameter_leaves(model.values)
    shared = np.array([*compute(routine.shared, parameters), 0], dtype=float)
    needed = [item for item in routine.sources if item in subjects.columns]
    order, values = np.argsort(-lengths, kind="stable"), np.empty((count, subjects.starts[-1]))
    cells = max(len(values[0]), 1) * (len(routine.inputs) + count)
    batch = width * max(4, _CELLS_AT_ONCE * len(lengths) // (width * cells))
    for some in np.split(order, range(batch, len(order), batch)):
        lanes = Lanes(lengths[some], width)
        who = some[lanes.series]
        rows = subjects.starts[who] + lanes.within
        given = {item: subjects.columns[item][rows] for item in needed} | {TOLERANCE: subjects.tolerance}
        classes = zip(model.structure.mixtures, subjects.classes, strict=True)
        table = routine.table(given | {column(Membership(name)): own[who] for name, own in classes}, len(rows), width)
        routine.confine_indexes(table)
        padded = some[np.minimum(np.arange(len(lanes.lengths)), len(some) - 1)]
        found = np.empty((len(rows), count, width))
        arguments = {"rows": table, "firsts": lanes.firsts(table.shape[1]), "counts": lanes.lengths, "shared": shared}
        arguments |= {"lengths": lanes.lengths * 1.0, "effects": np.ascontiguousarray(subjects.effects.T[padded] * 1.0)}
        kernel(arguments | {"found": found, "found_firsts": lanes.firsts(count)}, len(padded) // width, rows.size)
        real = np.flatnonzero(lanes.real())
        rows, real = rows.take(real), real + real // width * (count - 1) * width
        for k in range(count):
            values[k][rows] = found.take(real + k * width)
    return values


@lru_cache(maxsize=256)
def _compiled(
    structure: Structure, regimen: Regimen, wanted: tuple[Expression, ...], drawing: Drawing, width: int
) -> tuple[Routine, Kernel]:
    def with_scores(stage: Stage) -> Stage:
        if isinstance(stage, While):
            return replace(stage, body=tuple(map(with_scores, stage.body)))
        return replace(stage, values=tuple(substitute(stage.values, dict(drawing.scores)))) if drawing.scores else stage

    before = (
        *structure.integrals,
        *row_stages(structure.compartments, regimen, structure.starts_at_zero),
        *drawing.stages,
    )
    *stages, after = map(with_scores, (*before, Assign.of(structure.following() | dict(drawing.following))))
    results = tuple(substitute(wanted, dict(drawing.scores)))
    return _kernel(tuple(stages), results, after, tuple(effect.leaf for effect in structure.effects), width)


@lru_cache(maxsize=256)
def _kernel(
    before: tuple[Stage, ...],
    results: tuple[Expression, ...],
    after: Assign,
    effects: tuple[Expression, ...],
    width: int,
) -> tuple[Routine, Kernel]:
    """`effects` is (subjects, effects), and `found` a table like that of the rows."""
    routine, b = Routine(before, results, after, effects), Builder(width)
    with b.loop(b.begin, b.end) as block:
        first = b.argument("effects") + block * (width * len(effects))
        own = [
            b.vector([b.load(first + (lane * len(effects) + k), "double") for lane in range(width)])
            for k in range(len(effects))
        ]
        found = b.argument("found") + b.load(b.argument("found_firsts") + block * width, "i64")

        def keep(row: Row, values: list[Register], found: Register = found) -> None:
            for k, value in enumerate(values):
                b.store(value, found + (row.index * len(values) + k) * width)

        rows = Rows.of(b, block * width, width, whole_block=True)
        Sweep(routine.step, routine.results, SX(0, 1), SX(0, 1)).write(b, rows, {"effects": own}, keep)
    return routine, Kernel(b)
