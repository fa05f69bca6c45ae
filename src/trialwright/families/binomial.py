"""Events among a known number of trials."""

import numpy as np
from scipy import special

from trialwright.expressions.functions import log_gamma, where
from trialwright.expressions.graph import Value
from trialwright.families.counts import search_quantile, times_log
from trialwright.families.family import Family


def log_choose(trials: Value, events: Value) -> Value:
    return log_gamma(trials + 1) - log_gamma(events + 1) - log_gamma(trials - events + 1)


def trial_requirements(events: Value, trials: Value) -> dict[str, Value]:
    return {
        "the number of trials must be a whole number": np.floor(trials) == trials,
        "there cannot be more events than trials": events <= trials,
    }


class Binomial(Family):
    """The number of events in `trials` independent trials, each with this probability."""

    probability: Value
    trials: Value

    def requirements(self, score: Value) -> dict[str, Value]:
        return trial_requirements(score, self.trials)

    def log_probability(self, score: Value) -> Value:
        chances = times_log(score, np.log(self.probability)) + times_log(
            self.trials - score, np.log1p(-self.probability)
        )
        return where(score <= self.trials, log_choose(self.trials, score) + chances, -np.inf)

    def cumulative(self, score: Value) -> np.ndarray:
        events = np.floor(score)
        inside = special.betaincc(np.maximum(events, 0) + 1, np.maximum(self.trials - events, 1), self.probability)
        return np.where(events < 0, 0.0, np.where(events >= self.trials, 1.0, inside))

    def expectation(self) -> np.ndarray:
        return np.asarray(self.trials * self.probability)

    def variance(self) -> np.ndarray:
        return self.expectation() * (1 - self.probability)

    def draw(self, uniform: np.ndarray) -> np.ndarray:
        return search_quantile(self, uniform)
