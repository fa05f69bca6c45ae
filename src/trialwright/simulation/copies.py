"""The rows of a template that simulated subjects copy. One trial after another asks for the same."""

from typing import Any

import numpy as np

from trialwright.data.tidy.runs import rows_of

_MOST_ROWS = 250_000  # that are remembered


class Copies:
    """Remembers its answers for the last subjects that it was asked about. They are shared, and so read-only."""

    def __init__(self, starts: np.ndarray) -> None:
        self._starts = starts
        self._last: tuple[np.ndarray, np.ndarray, np.ndarray, dict[int, tuple[np.ndarray, np.ndarray]]] | None = None

    def rows_of(self, subjects: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Where each of these subjects starts, and the row that each of their rows copies."""
        if (last := self._last) is None or not np.array_equal(subjects, last[0]):
            starts, rows = map(_read_only, rows_of(self._starts, subjects))
            last = subjects.copy(), starts, rows, {}
            self._last = last if len(rows) <= _MOST_ROWS else None
        return last[1], last[2]

    def take(self, column: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """`column[rows]`, for a column of the template."""
        if (last := self._last) is None or rows is not last[2]:
            return column[rows]
        if id(column) not in last[3]:
            last[3][id(column)] = column, _read_only(column[rows])  # the column is kept, so that its id stays its own
        return last[3][id(column)][1]

    def __reduce__(self) -> tuple[Any, ...]:
        return Copies, (self._starts,)


def _read_only(array: np.ndarray) -> np.ndarray:
    array.flags.writeable = False
    return array
