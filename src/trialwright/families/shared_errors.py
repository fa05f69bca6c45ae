"""Normal errors that neighbouring observations have in common, as replicate assays of one sample do."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from trialwright.expressions.functions import where
from trialwright.expressions.graph import Value
from trialwright.families.family import History


@dataclass(frozen=True, eq=False)
class SharedErrors:
    """Adds to a row's own error each of `loadings` times a standard normal draw.

    The draws are the same while `within` keeps its value from one observation to the next. This is NONMEM's L2.
    """

    loadings: Sequence[Value]
    within: Value

    def predict(self, history: History, error: Value, sd: Value) -> tuple[Value, Value]:
        """A Kalman filter whose state is the draws."""
        goes_on = history.seen & (history.state("within") == self.within)
        history.carry("within", self.within)
        draws = range(len(self.loadings))
        means = [where(goes_on, history.state(f"mean {i}"), 0) for i in draws]
        covariance = [
            [where(goes_on, history.state(f"covariance {max(i, j)} {min(i, j)}"), float(i == j)) for j in draws]
            for i in draws
        ]
        with_error = [self._loaded(row) for row in covariance]
        shift, variance = self._loaded(means), self._loaded(with_error) + sd**2
        for i in draws:
            history.carry(f"mean {i}", means[i] + with_error[i] / variance * (error - shift))
            for j in range(i + 1):
                history.carry(f"covariance {i} {j}", covariance[i][j] - with_error[i] * with_error[j] / variance)
        return shift, np.sqrt(variance)

    def _loaded(self, values: Sequence[Value]) -> Value:
        return sum(loading * value for loading, value in zip(self.loadings, values, strict=True))
