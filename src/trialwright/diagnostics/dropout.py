"""Dropout in a predictive check.

If subjects leave because of their scores, those who stay are not typical, and simulations on the observed visits miss
them although the model is true. Given the visits that took place, a subject's scores have the model's density times
P(these visits | scores). So each subject's simulations are resampled with that weight. No visit has to be invented.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy import special

from trialwright.data import Data
from trialwright.data.names import counted
from trialwright.diagnostics.bins import Bins, bin_values
from trialwright.errors import InputError
from trialwright.simulation.dropout import Dropout, Rule, chance_of_leaving, latest_scores
from trialwright.simulation.visits import Visit

_LEAST_LEAVERS = 10
_LEAST_COMPLETING = 0.1  # where fewer reach the last visit, it was not planned for all
_RIDGE = 0.05  # keeps a visit after which nobody left finite

Pool = Mapping[str, np.ndarray]  # each endpoint's scores, (trials, the data's rows)


@dataclass(frozen=True, eq=False)
class FollowUp:
    """One endpoint's scores, by visit. A subject has left early if their last score is before the last visit."""

    rows: np.ndarray
    subjects: np.ndarray
    visits: Bins

    @classmethod
    def of(cls, data: Data, endpoint: str) -> "FollowUp":
        rows = np.flatnonzero(~np.isnan(data.observed(endpoint)))
        return cls(rows, data.row_subjects[rows], bin_values(data.times[rows], data.row_subjects[rows]))

    @property
    def last(self) -> np.ndarray:
        return np.diff(self.subjects, append=-1) != 0

    @property
    def at_risk(self) -> np.ndarray:
        return self.visits.codes < len(self.visits.centres) - 1


@dataclass(frozen=True, eq=False)
class Leaving:
    subjects: np.ndarray  # of each score after which the subject could leave
    left: np.ndarray
    everyone: int
    chance: Callable[[Pool], np.ndarray]  # of leaving after each such score, (trials, scores)
    note: str

    def resample(self, pool: Pool, count: int, random: np.random.Generator) -> np.ndarray:
        """Which of the pool's trials gives each subject of each new trial, (count, subjects). It is systematic."""
        chance, firsts = self.chance(pool), np.flatnonzero(np.diff(self.subjects, prepend=-1))
        logs = np.zeros((self.everyone, len(chance)))
        terms = np.log(np.maximum(np.where(self.left, chance, 1 - chance), 1e-30))
        logs[self.subjects[firsts]] = np.add.reduceat(terms, firsts, axis=1).T
        totals = np.exp(logs - logs.max(axis=1, keepdims=True)).cumsum(axis=1)
        reached = np.floor(totals / totals[:, -1:] * count + random.random((self.everyone, 1))).astype(int)
        copies = np.diff(np.minimum(reached, count), prepend=0)
        picks = np.repeat(np.tile(np.arange(len(chance)), self.everyone), copies.ravel())
        return random.permuted(picks.reshape(self.everyone, count), axis=1).T


def leaving_from(data: Data, endpoint: str, dropout: Any) -> Leaving | None:
    """None if the scores play no part in who leaves."""
    if dropout is None or dropout is False:
        return None
    follow = FollowUp.of(data, endpoint)
    left = (follow.last & follow.at_risk)[follow.at_risk]
    if dropout is True:
        if not _LEAST_LEAVERS <= left.sum() <= (1 - _LEAST_COMPLETING) * follow.last.sum():
            return None
        chance = _estimated(data, endpoint, follow, left)
        how = f"depends on {data.column(endpoint)} in these data, so it does in the simulated trials too"
    else:
        if not (isinstance(dropout, Dropout) or callable(dropout)):
            raise InputError(f"dropout= is True, False, a tw.Dropout or a function of the visit, not {dropout!r}.")
        chance = partial(_declared, data, follow, dropout) if len(left) else None
        how = "follows the given rule in the simulated trials"
    note = f"{counted(int(left.sum()), 'subject')} left early. Leaving {how}."
    return chance and Leaving(follow.subjects[follow.at_risk], left, len(data.subjects), chance, note)


def _estimated(data: Data, endpoint: str, follow: FollowUp, left: np.ndarray) -> Callable[[Pool], np.ndarray] | None:
    """Logistic, by visit and arm. AIC decides if the latest and first scores count, and if alike in all arms."""
    scores, rows = data.observed(endpoint), follow.rows[follow.at_risk]
    firsts = follow.rows[np.searchsorted(follow.subjects, follow.subjects)][follow.at_risk]
    centre, spread = scores[follow.rows].mean(), scores[follow.rows].std() or 1
    arms = _indicators(data.labels(data.arm)[0][rows] if data.arm else np.zeros(len(rows)))
    plain = np.hstack([_indicators(follow.visits.codes[follow.at_risk]), arms[:, 1:]])
    latest, first = ((scores[own, None] - centre) / spread for own in (rows, firsts))

    candidates = [arms[:, :0], np.ones((len(rows), 1)), *([arms] if arms.shape[1] > 1 else [])]
    fits = [_logistic(np.hstack([plain, groups * latest, groups * first]), left) for groups in candidates]
    if not (best := int(np.argmin([aic for _, aic in fits]))):
        return None
    coefficients = fits[best][0]
    level = plain @ coefficients[: plain.shape[1]]
    slopes = coefficients[plain.shape[1] :].reshape(2, -1) @ candidates[best].T / spread

    def chance(pool: Pool) -> np.ndarray:
        latest, first = (pool[endpoint].take(own, axis=1) - centre for own in (rows, firsts))
        return special.expit(level + slopes[0] * latest + slopes[1] * first)

    return chance


def _indicators(codes: np.ndarray) -> np.ndarray:
    return (codes[:, None] == np.unique(codes)) * 1.0


def _logistic(design: np.ndarray, events: np.ndarray) -> tuple[np.ndarray, float]:
    """The coefficients and the AIC."""
    coefficients = np.zeros(design.shape[1])
    for _ in range(50):
        chance = special.expit(design @ coefficients)
        information = (design.T * (chance * (1 - chance))) @ design + _RIDGE * np.eye(len(coefficients))
        step = np.linalg.solve(information, design.T @ (events - chance) - _RIDGE * coefficients)
        coefficients += step / max(1, np.abs(step).max() / 2)
        if np.abs(step).max() < 1e-6:
            break
    deviance = 2 * np.logaddexp(0, np.where(events, -1, 1) * (design @ coefficients)).sum()
    return coefficients, float(deviance + 2 * len(coefficients))


def _declared(data: Data, follow: FollowUp, rule: Dropout | Rule, pool: Pool) -> np.ndarray:
    """The rule sees each endpoint's latest score. A subject who left would have come next to the following visit."""
    risk, times, trials = follow.at_risk, data.times[follow.rows], len(next(iter(pool.values())))
    rows, planned = follow.rows[risk], follow.visits.centres[follow.visits.codes[risk] + 1]
    following = np.where(follow.last[risk], planned, np.roll(times, -1)[risk])
    part = np.maximum(following - np.maximum(times[risk], 0), 0) / (times.max() or 1)

    def latest(name: str) -> np.ndarray:
        return latest_scores(pool[name], ~np.isnan(data.observed(name)), data.starts)[:, rows].ravel()

    columns: dict[str, Callable[[], np.ndarray]] = {
        str(name): partial(np.tile, values.to_numpy()[rows], trials) for name, values in data.frame.items()
    }
    columns |= {"time": partial(np.tile, times[risk], trials)}
    visit = Visit(columns | {alias: partial(latest, name) for name in pool for alias in (data.column(name), name)})
    return chance_of_leaving(rule, visit, data.arm, np.tile(part, trials)).reshape(trials, -1)
