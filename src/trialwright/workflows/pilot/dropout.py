"""A pilot's dropout as a rule for simulated trials."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special

from trialwright.data import Data
from trialwright.data.tidy.runs import places_in_runs
from trialwright.simulation.visits import Visit

_MOST_SDS = 3.0  # beyond it, a score says no more about leaving
_ROUNDS = 50


@dataclass(frozen=True, eq=False)
class PilotDropout:
    """The log odds of not coming back: a level for each arm and visit, and each arm's slope on the score there."""

    score: str
    arm: str
    arms: pd.Index  # the arms' values in that column
    times: np.ndarray
    means: np.ndarray  # of the scores at each of those times
    sds: np.ndarray
    levels: np.ndarray  # (arms, times)
    slopes: np.ndarray  # (arms,)

    @classmethod
    def of(cls, data: Data, score: str) -> "PilotDropout":
        """By logistic regression. `data` have one row for each score, at its visit's usual time."""
        times, visits = np.unique(data.times, return_inverse=True)
        arms, labels = pd.factorize(data.frame[arm := str(data.arm)])
        by_visit = pd.Series(data.observed(score)).groupby(visits)
        means, sds = by_visit.mean().to_numpy(), by_visit.std().fillna(1).replace(0, 1).to_numpy()
        places = np.clip((data.observed(score) - means[visits]) / sds[visits], -_MOST_SDS, _MOST_SDS)
        left = np.isin(np.arange(len(data)), data.starts[1:] - 1) & (visits < len(times) - 1)

        cells, size = arms * len(times) + visits, len(labels) * len(times)
        leavers, everyone = np.bincount(cells, left, size), np.bincount(cells, minlength=size)
        levels, slopes = special.logit(leavers / np.maximum(everyone, 1)), np.zeros(len(labels))
        for _ in range(_ROUNDS):  # Newton's steps, in turn. A standard normal prior keeps a slope finite.
            chances = special.expit(levels[cells] + slopes[arms] * places)
            information = np.bincount(cells, chances * (1 - chances), size)
            levels += np.clip((leavers - np.bincount(cells, chances, size)) / np.maximum(information, 1e-9), -1, 1)
            chances = special.expit(levels[cells] + slopes[arms] * places)
            pull = np.bincount(arms, (left - chances) * places) - slopes
            slopes += np.clip(pull / (np.bincount(arms, chances * (1 - chances) * places**2) + 1), -1, 1)
        return cls(score, arm, pd.Index(labels), times, means, sds, levels.reshape(len(labels), -1), slopes)

    def __call__(self, visit: Visit) -> np.ndarray:
        arms, visits = self.arms.get_indexer(visit[self.arm]), self.times.searchsorted(visit["time"])
        places = np.clip((visit[self.score] - self.means[visits]) / self.sds[visits], -_MOST_SDS, _MOST_SDS)
        return special.expit(self.levels[arms, visits] + self.slopes[arms] * places)


def as_if_all_stayed(data: Data) -> Data:
    """Each subject's last row again at every later visit. Visits that were missed before it stay missed."""
    times, lasts = np.unique(data.times), data.starts[1:] - 1
    copies = np.ones(len(data), dtype=int)
    copies[lasts] = len(times) - times.searchsorted(data.times[lasts])
    rows = np.repeat(np.arange(len(data)), copies)
    later = places_in_runs(copies)
    return data.take_rows(rows).with_columns(**{str(data.time): times[times.searchsorted(data.times)[rows] + later]})
