"""Simulated trials drawn by NumPy alone, from no model of the product, with their true effects.

All values are made up. Unless a scenario says otherwise, a trial has two equal arms, a baseline and five visits, and
normal scores that are rounded to a scale from 0 to 52.
"""

from dataclasses import dataclass, field
from functools import cache

import numpy as np
import pandas as pd
from scipy import special

WEEKS = np.array([0, 1, 2, 4, 6, 8.0])
MEANS = np.array([26, 23.5, 21.5, 19, 17.5, 16.5])
SDS = np.array([4, 4.5, 5, 5.5, 6, 6.2])
ROOT = np.linalg.cholesky(0.3 + 0.7 * 0.7 ** np.abs(np.subtract.outer(range(6), range(6))))
ARMS = np.array(["placebo", "drug", "high dose"])
NONE, GROWING = (0,) * 6, (0, 0.1, 0.2, 0.3, 0.3, 0.3)


def normal(generator, z, effects, wider=1):
    return np.clip(np.round(MEANS + z * SDS * wider + effects), 0, 52)


def yes_no(generator, z, effects):
    return 1.0 * (z < special.ndtri(np.array([0.1, 0.15, 0.2, 0.3, 0.38, 0.4]) + effects))


def floor(generator, z, effects):
    """Log-normal, with a third of the scores at 0."""
    return np.clip(np.floor(np.exp(1.6 + 1.1 * z - effects)) - 2, 0, 52)


def exponential(generator, z, effects):
    """Skewed too, but a drug that multiplies these scores does not shift their normal scores evenly."""
    return np.clip(np.floor(-8 * special.log_ndtr(-z) * np.exp(-effects)), 0, 52)


def counts(generator, z, effects):
    return 1.0 * generator.poisson(np.exp(1.2 + 0.7 * z - effects))


@dataclass(frozen=True)
class Scenario:
    about: str
    effects: tuple = (NONE,)  # for each active arm, by visit
    scores: object = normal
    options: dict = field(default_factory=lambda: {"low": 0, "high": 52}, hash=False)
    unequal: bool = False  # a quarter get the drug, which widens their scores by 30%
    dropout: bool = False  # on the drug, those who do badly leave: about 40%, against 15% on placebo
    gaps: float = 0.0  # the share of visits that are missed
    irregular: bool = False  # time is in days, up to two from the visit's

    def complete(self, generator, n):
        """Each subject's arm, and scores at every visit."""
        arms = 1 * (np.arange(n) % 4 == 0) if self.unequal else np.arange(n) % (1 + len(self.effects))
        z, effects = generator.standard_normal((n, 6)) @ ROOT.T, np.array([NONE, *self.effects])[arms]
        wider = {"wider": 1 + 0.3 * np.outer(arms, WEEKS > 0)} if self.unequal else {}
        return arms, self.scores(generator, z, effects, **wider)

    def seen(self, generator, n):
        """The same, with NaN for the scores that were missed. Leaving depends on the last score seen."""
        arms, scores = self.complete(generator, n)
        scores[:, 1:][generator.random((n, 5)) < self.gaps] = np.nan
        staying, badly, (means, sds) = np.ones(n, dtype=bool), np.zeros(n), _moments(self)
        for visit in range(2, 6) if self.dropout else ():
            last = (scores[:, visit - 1] - means[0, visit - 1]) / sds[visit - 1]
            badly = np.where(np.isnan(last), badly, last)
            staying &= generator.random(n) > np.where(arms, special.expit(1.5 * badly - 2.6), 0.04)
            scores[~staying, visit] = np.nan
        return arms, scores

    def trial(self, generator, n):
        """A frame with id, arm, time, week and y."""
        arms, scores = self.seen(generator, n)
        times = (
            7 * WEEKS + generator.integers(-2, 3, (n, 6)) * (WEEKS > 0) if self.irregular else np.tile(WEEKS, (n, 1))
        )
        columns = {"id": np.arange(n).repeat(6), "arm": ARMS[arms].repeat(6), "time": times.ravel()}
        return pd.DataFrame(columns | {"week": np.tile(WEEKS, n), "y": scores.ravel()}).dropna()

    @property
    def means(self):
        """The true mean of each arm at each visit after baseline."""
        return _moments(self)[0][:, 1:]


@cache
def _moments(scenario):
    """By brute force: 400,000 subjects an arm, with the same random numbers in each."""
    z = np.random.default_rng(0).standard_normal((200_000, 6)) @ ROOT.T
    z, means, sds = np.concatenate([z, -z]), [], []
    for arm, effects in enumerate([NONE, *scenario.effects]):
        wider = {"wider": 1 + 0.3 * arm * (WEEKS > 0)} if scenario.unequal else {}
        scores = scenario.scores(np.random.default_rng(1), z, np.array(effects), **wider)
        # Poisson draws do not share their random numbers, but their mean is that of the log-normal.
        means.append(np.exp(1.2 + 0.7**2 / 2 - np.array(effects)) if scenario.scores is counts else scores.mean(axis=0))
        sds.append(scores.std(axis=0))
    return np.array(means), sds[0]


_YES_NO, _COUNTS = {"low": 0, "high": 1}, {"family": "negative-binomial"}
_LATE, _FASTER = (0, 0, 0, 0, -0.5, -3), (0, 0.15, 0.25, 0.2, 0.08, 0)
SCENARIOS = {
    "late": Scenario("an effect at the last visit alone", (_LATE,)),
    "waning": Scenario("an effect that is gone by the last visit", ((0, -1.5, -3, -3, -2, 0),)),
    "dropout": Scenario("no effect; on the drug, those who do badly leave", dropout=True),
    "spread": Scenario("no effect; the smaller arm varies more", unequal=True),
    "binary": Scenario("yes/no; the drug only speeds the response", (_FASTER,), yes_no, _YES_NO),
    "floor": Scenario("skewed, with many zeros", (GROWING,), floor),
    "counts": Scenario("overdispersed counts, with dropout", (GROWING,), counts, _COUNTS, dropout=True),
    "three arms": Scenario("a transient effect and a reversed one", ((0, -3, -1, 0, 0, 0), (0, -2, -2, 0, 1, 3))),
    "gaps": Scenario("a fifth of the visits missed, with dropout", (_LATE,), dropout=True, gaps=0.2),
    "irregular": Scenario("days that vary, and no column of visits", (_LATE,), irregular=True),
    "binary dropout": Scenario("yes/no; no effect, with dropout", (NONE,), yes_no, _YES_NO, dropout=True),
    "floor dropout": Scenario("skewed; no effect, with dropout", (NONE,), floor, dropout=True),
    "exponential": Scenario("skewed, and the drug also narrows the normal scores", (GROWING,), exponential),
}
