"""A data set arranged for the kernels: one subject in each lane, and subjects of like length side by side."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from trialwright.data import Data
from trialwright.estimation.likelihood.formula import Formula
from trialwright.estimation.likelihood.stacking import ITEM, ITEM_SCORE
from trialwright.expressions.columns import Membership
from trialwright.expressions.functions import compute, positions_in
from trialwright.expressions.graph import Expression
from trialwright.expressions.printing import formulas
from trialwright.kernels.builder import INTEGER, Builder, Register
from trialwright.kernels.machine import address
from trialwright.kernels.sweeps import Rows
from trialwright.modeling.inputs import checked_scores, column_values, require_columns
from trialwright.modeling.structure import FIRST_ROW, Structure, column


@dataclass(frozen=True, eq=False)
class Layout:
    """A unit is a subject in one class of the mixtures. Each subject's units are together; the longest come first.

    Arrays over units are padded to `stride`, a whole number of vectors.
    """

    subjects: np.ndarray  # each one's position in the data; those with no observations are left out
    classes: int
    width: int
    rows: np.ndarray  # (rows of all blocks, columns, width); a block is as long as its first lane
    firsts: np.ndarray  # where in `rows` each unit begins
    lengths: np.ndarray
    observations: int

    @property
    def units(self) -> int:
        return len(self.subjects) * self.classes

    @property
    def stride(self) -> int:
        return len(self.lengths)

    @cached_property
    def arguments(self) -> dict[str, Any]:
        """For a kernel. The addresses are taken once, since a small fit would spend a tenth of its time on them."""
        own = {"rows": address(self.rows), "firsts": address(self.firsts), "counts": address(self.lengths)}
        return own | {"lengths": self.lengths.astype(float), "stride": self.stride}

    def __getstate__(self) -> dict[str, object]:
        """A copy's arrays are at other addresses."""
        return {name: value for name, value in vars(self).items() if name != "arguments"}


def rows_of(b: Builder, unit: Register, width: int, in_lanes: bool) -> Rows:
    """A kernel's view of `Layout.arguments`: the block that begins at this unit, or else the unit alone."""
    first, count = (b.load(b.argument(name) + unit, INTEGER) for name in ("firsts", "counts"))
    lengths = b.load(b.argument("lengths") + unit) if in_lanes else None
    return Rows(b.argument("rows") + first, count, width, b.argument("shared"), lengths)


def arrange(structure: Structure, formula: Formula, data: Data, width: int) -> Layout:
    scores = np.array(list(checked_scores(structure, data).values()))
    observed = ~np.isnan(scores)
    kept, items = _kept_rows(structure, formula, data, observed)
    sizes = np.bincount(data.row_subjects[kept], minlength=len(data.starts) - 1)
    starts = sizes.cumsum() - sizes
    subjects = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]
    first_rows = np.zeros(len(data), dtype=bool)
    first_rows[kept[starts[subjects]]] = True
    require_columns(structure.mixtures.values(), data, first_rows)

    classes = 2 ** len(structure.mixtures)
    count = len(subjects) * classes
    units = np.minimum(np.arange(-(-count // width) * width), count - 1).reshape(-1, width)
    lengths = sizes[subjects[units // classes]]
    block_starts = lengths[:, 0].cumsum() - lengths[:, 0]
    blocks = np.repeat(np.arange(len(units)), lengths[:, 0])
    # Padding repeats a unit's last row, so that it gives no NaN or subnormal number to slow the others.
    within = np.minimum((np.arange(len(blocks)) - block_starts[blocks])[:, None], lengths[blocks] - 1)
    cells = starts[subjects[units // classes]][blocks] + within
    source = kept[cells]

    roots = [*formula.columns, *(index for index, _, _ in formula.loads)]
    given = {item: np.where(np.isnan(values), 0, values)[source] for item, values in column_values(roots, data).items()}
    given[FIRST_ROW] = (within == 0) * 1.0
    given |= {column(Membership(name)): (units[blocks] >> k & 1) * 1.0 for k, name in enumerate(structure.mixtures)}
    if items is not None:
        given |= {ITEM: items[cells] * 1.0, ITEM_SCORE: scores[items[cells], source]}

    rows = np.empty((len(blocks), len(roots), width))
    for k, values in enumerate(compute(roots, given)):
        rows[:, k] = values
    if not np.isfinite(rows).all():
        row, k, lane = np.argwhere(~np.isfinite(rows))[0]
        raise data.error(lambda place: _undefined(roots[k], rows[row, k, lane], place(int(source[row, lane]))))
    for k, (_, offset, size) in enumerate(formula.loads, start=len(formula.columns)):
        rows[:, k] = offset + positions_in(rows[:, k], size)
    firsts = (block_starts[:, None] * (len(roots) * width) + np.arange(width)).ravel()
    return Layout(
        subjects, classes, width, rows, firsts.astype(np.int64), lengths.ravel().astype(np.int64), int(observed.sum())
    )


def _kept_rows(
    structure: Structure, formula: Formula, data: Data, observed: np.ndarray
) -> tuple[np.ndarray, np.ndarray | None]:
    """The rows of the data that the likelihood needs; and if endpoints are stacked, the endpoint of each."""
    if formula.stacked:
        kept, items = np.nonzero(observed.T)
        return kept, items
    any_observed = observed.any(axis=0)
    if not formula.carries_state:
        return np.flatnonzero(any_observed), None
    positions = np.arange(len(data))
    last = np.maximum.reduceat(np.where(any_observed, positions, -1), data.starts[:-1])[data.row_subjects]
    require_columns(structure.carried(), data, positions < last)
    return np.flatnonzero(positions <= last), None


def _undefined(part: Expression, value: float, place: str) -> str:
    text = formulas([part], {})[1][0]
    return f"The model's {text} is {value} in {place}. Correct the data, or leave that case out with tw.where."
