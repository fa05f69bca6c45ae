"""A likelihood that is written out, and is no known distribution."""

from typing import ClassVar, NoReturn

import numpy as np

from trialwright.errors import InputError
from trialwright.expressions.graph import Value
from trialwright.families.family import Family


class Likelihood(Family):
    """A row's log-likelihood as it stands, which may use `m.score`. It fits, but neither predicts nor simulates."""

    discrete: ClassVar[bool] = False
    log_likelihood: Value

    def log_probability(self, score: Value) -> Value:
        return self.log_likelihood

    def cumulative(self, score: Value) -> np.ndarray:
        refuse_to_draw()

    def expectation(self) -> np.ndarray:
        refuse_to_draw()

    def variance(self) -> np.ndarray:
        refuse_to_draw()

    def draw(self, uniform: np.ndarray) -> np.ndarray:
        refuse_to_draw()


def refuse_to_draw() -> NoReturn:
    raise InputError(
        "A likelihood written by hand (tw.Likelihood) fits, but cannot be simulated or predicted from: it gives the "
        "probability of what was observed, and not of what else might have been. Write the endpoint as a family."
    )
