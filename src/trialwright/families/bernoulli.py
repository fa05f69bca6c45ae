"""A yes or a no."""

import numpy as np

from trialwright.expressions.functions import where
from trialwright.expressions.graph import Value
from trialwright.families.family import Family


class Bernoulli(Family):
    """1 with this probability, else 0. A probability written with `tw.expit` stays accurate near 0 and 1."""

    probability: Value

    def support(self) -> tuple[float, float]:
        return 0, 1

    def log_probability(self, score: Value) -> Value:
        return where(score == 1, np.log(self.probability), np.log1p(-self.probability))
