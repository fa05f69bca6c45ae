"""Subjects' posterior draws laid out by row, so that anything on a row can be averaged over them."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from trialwright.data import Data
from trialwright.data.tidy.runs import places_in_runs
from trialwright.diagnostics.posterior import Draws, posterior_draws, under_draws
from trialwright.expressions.graph import Expression, Value
from trialwright.modeling.evaluation import roots_of
from trialwright.modeling.inputs import column_values
from trialwright.modeling.model import Model
from trialwright.output.progress import bar


@dataclass(frozen=True, eq=False)
class RowDraws:
    """Some subjects' rows, each repeated for every draw. A cell is one draw of one row."""

    rows: np.ndarray  # their positions in the data
    given: dict[Expression, Value]  # each leaf's value in each cell, row by row: (rows x draws,)
    weights: np.ndarray  # (rows, draws); each row's sum to 1

    def average(self, values: np.ndarray) -> np.ndarray:
        """The posterior mean on each row, (..., rows), of values in the cells, (..., cells)."""
        by_row = np.reshape(values, (*np.shape(values)[:-1], *self.weights.shape))
        return np.einsum("...rd,rd->...r", np.where(self.weights > 0, by_row, 0), self.weights)

    def on(self, wanted: np.ndarray) -> "RowDraws":
        """Only these of the data's rows."""
        kept = wanted[self.rows]
        return RowDraws(self.rows[kept], _at(self.given, np.repeat(kept, self.weights.shape[1])), self.weights[kept])


def row_draws(model: Model, data: Data, effective: int) -> Iterator[RowDraws]:
    """Those of `posterior_draws`, a few subjects at a time."""
    columns, lengths = column_values(roots_of(model), data), np.diff(data.starts)
    with bar("Averaging over subjects", len(lengths)) as advance:
        for draws in posterior_draws(model, data, effective):
            yield _by_row(model, data, columns, lengths, draws)
            advance(len(draws.subjects))


def _by_row(
    model: Model, data: Data, columns: dict[Expression, np.ndarray], lengths: np.ndarray, draws: Draws
) -> RowDraws:
    given, starts = under_draws(model, data, columns, draws.subjects, draws.hidden)
    sizes = lengths[draws.subjects]
    within = places_in_runs(sizes)
    cells = np.repeat(starts[:-1].reshape(draws.weights.shape), sizes, axis=0) + within[:, None]
    rows = np.repeat(data.starts[draws.subjects], sizes) + within
    return RowDraws(rows, _at(given, cells.ravel()), np.repeat(draws.weights, sizes, axis=0))


def _at(given: dict[Expression, Value], cells: np.ndarray) -> dict[Expression, Value]:
    return {item: values[cells] if np.ndim(values) else values for item, values in given.items()}
