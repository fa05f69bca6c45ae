"""A short scale's distribution as the list of its probabilities, which one kernel call can give for all rows."""

from collections.abc import Iterator, Sequence

import numpy as np

from trialwright.expressions.functions import lookup
from trialwright.expressions.graph import Value, as_expression, walk
from trialwright.families.family import Family, check_sum, users_family
from trialwright.families.threshold import Threshold

_MOST_CATEGORIES = 32
_MOST_OPERATIONS = 2000  # more take longer to compile than a simulation saves


class Tabulated(Family):
    probabilities: Sequence[Value]
    low: int
    name: str | None  # of the user's family that it stands for, if any

    def support(self) -> tuple[float, float]:
        return self.low, self.low + len(self.probabilities) - 1

    def log_probability(self, score: Value) -> Value:
        return np.log(lookup(self.probabilities, score - self.low))

    def _probabilities(self, shape: tuple[int, ...] = ()) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        table = np.array(np.broadcast_arrays(np.empty(shape), *self.probabilities)[1:])
        check_sum(self.name, table.sum(axis=0))
        yield self.low + np.arange(len(table), dtype=float).reshape(-1, *[1] * (table.ndim - 1)), table


def tabulated(family: Family) -> Family:
    """A model's family as a table, if it would be drawn by adding up its probabilities anyway."""
    low, high = family.support()
    if not family.discrete or isinstance(family, Threshold) or high - low >= _MOST_CATEGORIES:
        return family
    table = tuple(as_expression(np.exp(family.log_probability(k))) for k in range(int(low), int(high) + 1))
    return Tabulated(table, int(low), users_family(family)) if len(walk(table)) <= _MOST_OPERATIONS else family
