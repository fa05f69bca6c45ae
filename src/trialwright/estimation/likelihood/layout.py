"""A data set arranged for the kernels: one subject in each lane, and subjects of like length side by side."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from trialwright.data import Data
from trialwright.data.columns import changes, up_to_last
from trialwright.estimation.likelihood.formula import Formula
from trialwright.estimation.likelihood.stacking import CLOSES, FIRST_KEPT, ITEM, ITEM_SCORE, OPENS
from trialwright.expressions.columns import Membership
from trialwright.expressions.graph import Expression, Value
from trialwright.expressions.printing import formulas
from trialwright.kernels.machine import address
from trialwright.kernels.rows import Lanes
from trialwright.modeling.dynamics.clock import TOLERANCE
from trialwright.modeling.dynamics.doses import dose_columns, with_initiating
from trialwright.modeling.inputs import checked_scores, column_values, needed_between, require_columns
from trialwright.modeling.structure import Structure, column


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
    tolerance: float
    slots: int = 0  # the formula's room for doses that are under way at once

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

    def thinned(self, first: int, every: int) -> "Layout":
        """One block in so many. Blocks go by length and then in the data's order, so it is spread over both."""
        size = max(self.width, self.classes)
        units = (np.arange(first, self.units // size, every)[:, None] * size + np.arange(size)).ravel()
        subjects, lengths = self.subjects[units[:: self.classes] // self.classes], self.lengths[units]
        observations = round(self.observations * lengths.sum() / self.lengths[: self.units].sum())
        return replace(self, subjects=subjects, firsts=self.firsts[units], lengths=lengths, observations=observations)

    def __getstate__(self) -> dict[str, object]:
        """A copy's arrays are at other addresses."""
        return {name: value for name, value in vars(self).items() if name != "arguments"}


def arrange(structure: Structure, formula: Formula, data: Data, width: int, tolerance: float) -> Layout:
    """`tolerance` is that of each step of differential equations."""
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
    lanes = Lanes(np.repeat(sizes[subjects], classes), width)
    cells = np.repeat(starts[subjects], classes)[lanes.series] + lanes.within
    source = kept[cells]
    lags = [*dose_columns(structure.compartments), *(item.lag for item in structure.compartments)]
    columns = with_initiating(structure.compartments, column_values([*formula.inputs, *lags], data))
    given: dict[Expression, Value] = {item: np.where(np.isnan(own), 0, own)[source] for item, own in columns.items()}
    given |= {FIRST_KEPT: (lanes.within == 0) * 1.0, TOLERANCE: tolerance}
    given |= {column(Membership(name)): (lanes.series >> k & 1) * 1.0 for k, name in enumerate(structure.mixtures)}
    if items is not None:
        opens = changes(kept) * 1.0
        given |= {ITEM: items[cells] * 1.0, ITEM_SCORE: np.nan_to_num(scores[items[cells], source])}
        given |= {OPENS: opens[cells], CLOSES: np.roll(opens, -1)[cells]} if structure.has_state else {}

    rows = formula.table(given, len(source), width)
    if not np.isfinite(rows).all():
        row, k, lane = np.argwhere(~np.isfinite(rows))[0]
        part, value = formula.inputs[k], rows[row, k, lane]
        raise data.error(lambda place: _undefined(part, value, place(int(source[row, lane]))))
    formula.confine_indexes(rows)
    firsts = lanes.firsts(len(formula.inputs))
    return Layout(subjects, classes, width, rows, firsts, lanes.lengths, int(observed.sum()), tolerance)


def _kept_rows(
    structure: Structure, formula: Formula, data: Data, observed: np.ndarray
) -> tuple[np.ndarray, np.ndarray | None]:
    """The rows of the data that the likelihood needs; and if endpoints are stacked, the endpoint of each."""
    needed = any_observed = np.asarray(observed.any(axis=0))
    if structure.has_state:
        for roots, rows in needed_between(structure, data, any_observed):
            require_columns(roots, data, rows)
        needed = up_to_last(data.starts, any_observed)
    if not formula.stacked:
        return np.flatnonzero(needed), None
    kept, items = np.nonzero(np.vstack([needed & ~any_observed, observed]).T)
    return kept, items - 1


def _undefined(part: Expression, value: float, place: str) -> str:
    text = formulas([part], {})[1][0]
    return f"The model's {text} is {value} in {place}. Correct the data, or leave that case out with tw.where."
