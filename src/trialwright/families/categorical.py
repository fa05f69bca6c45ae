"""Categories with a probability each."""

from collections.abc import Iterator, Sequence

import numpy as np

from trialwright.errors import InputError
from trialwright.expressions.functions import where
from trialwright.expressions.graph import Value
from trialwright.families.family import MOST_CATEGORIES, Family, check_range, check_sum


class Categorical(Family):
    """The scores low, low + 1, ... with these probabilities, which sum to 1."""

    probabilities: Sequence[Value]
    low: int = 0

    def __post_init__(self) -> None:
        given = self.probabilities
        if not isinstance(given, Sequence | np.ndarray) or not 1 < len(given) <= MOST_CATEGORIES:
            raise InputError(f"probabilities= must be a list of 2 to {MOST_CATEGORIES:,} values, one for each score.")
        object.__setattr__(self, "probabilities", tuple(given))
        check_range(self, self.low, None, optional=True)

    def support(self) -> tuple[float, float]:
        return self.low, self.low + len(self.probabilities) - 1

    def log_probability(self, score: Value) -> Value:
        chosen = self.probabilities[0]
        for k, probability in enumerate(self.probabilities[1:], start=self.low + 1):
            chosen = where(score == k, probability, chosen)
        return np.log(chosen)

    def _probabilities(self, shape: tuple[int, ...] = ()) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        check_sum("Categorical", np.asarray(sum(self.probabilities)))
        return super()._probabilities(shape)
