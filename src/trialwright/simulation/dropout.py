"""Who leaves a trial, and when."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from trialwright.data.columns import plain
from trialwright.errors import InputError
from trialwright.modeling.model import Model
from trialwright.simulation.fitted_dropout import FittedDropout
from trialwright.simulation.visits import Visit, call_rule

Rule = Callable[[Visit], Any]


@dataclass(frozen=True)
class Dropout:
    """A constant hazard of leaving from time 0, by which `share` of the subjects miss the last visit.

    `share` may be a mapping from each arm's name. With `score`, the hazard is multiplied by `hazard_ratio` for each
    point by which the last score seen is above `reference`; `share` then holds for a subject who stays at `reference`.
    """

    share: float | Mapping[str, float]
    score: str | None = None
    hazard_ratio: float = 1.0
    reference: float | None = None

    def __post_init__(self) -> None:
        shares: Any = self.share.values() if isinstance(self.share, Mapping) else [self.share]
        if not all(isinstance(share, Real) and 0 <= float(share) < 1 for share in shares):
            raise InputError(f"The share that drops out is from 0 to below 1, such as 0.2, not {self.share!r}.")
        if not 0 < self.hazard_ratio < np.inf:
            raise InputError(f"hazard_ratio= is a positive number, not {self.hazard_ratio!r}.")
        if (self.score is not None or self.hazard_ratio != 1) and (self.score is None or self.reference is None):
            raise InputError("Dropout that depends on a score needs score=, hazard_ratio= and reference= together.")

    def chance(self, visit: Visit, arm: str | None, part: np.ndarray) -> np.ndarray:
        """The probability of leaving within this part of the trial's duration."""
        share: Any = self.share
        if isinstance(share, Mapping):
            arms, positions = np.unique(visit[arm or "arm"], return_inverse=True)
            given, names = {plain(name): value for name, value in share.items()}, list(map(plain, arms.tolist()))
            if lacking := [name for name in names if name not in given]:
                raise InputError(f"The dropout has no share for the arm {lacking[0]!r}.")
            share = np.array([given[name] for name in names])[positions]
        hazard = -np.log1p(-share) * part
        if self.score is not None and self.reference is not None:
            hazard = hazard * self.hazard_ratio ** np.nan_to_num(visit[self.score] - self.reference)
        return -np.expm1(-hazard)

    def __str__(self) -> str:
        shares: Any = self.share if isinstance(self.share, Mapping) else {"": self.share}
        text = ", ".join(f"{100 * share:g}% {plain(arm)}".strip() for arm, share in shares.items())
        if self.score is None:
            return f"{text} by the last visit"
        rise = f"hazard ratio {self.hazard_ratio:g} for each point"
        return f"{text} by the last visit at {self.score} {self.reference:g}, {rise}"


Leaving = Dropout | FittedDropout | Rule


def as_dropout(dropout: Any) -> Leaving | None:
    if isinstance(model := getattr(dropout, "model", dropout), Model):
        return dropout if isinstance(dropout, FittedDropout) else FittedDropout(model)
    return dropout if dropout is None or isinstance(dropout, Dropout) or callable(dropout) else Dropout(dropout)


def chance_of_leaving(dropout: Dropout | Rule, visit: Visit, arm: str | None, part: np.ndarray) -> np.ndarray:
    """After each of these visits, where `part` of the trial's duration lies between time 0 or it and the next."""
    if isinstance(dropout, Dropout):
        return dropout.chance(visit, arm, part)
    chance = call_rule("dropout=", len(part), dropout, visit)
    if not (valid := (chance >= 0) & (chance <= 1)).all():
        raise InputError(f"dropout= and stopping= must give probabilities, from 0 to 1, but gave {chance[~valid][0]}.")
    return chance * (part > 0)


def latest_scores(scores: np.ndarray, seen: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """What a rule sees on each row, (..., rows): the subject's last score that was seen, or NaN before any."""
    rows = np.maximum.accumulate(np.where(seen, np.arange(len(seen)), -1))
    return np.where(rows >= np.repeat(starts[:-1], np.diff(starts)), scores[..., rows], np.nan)


@dataclass(frozen=True, eq=False)
class Departures:
    """For each subject."""

    last: np.ndarray  # the row of the last visit before; the subject's last row if they stay
    times: np.ndarray  # between that visit and the next; infinite if they stay


def departures(
    dropout: Leaving,
    visit: Visit,
    scores: Mapping[str, np.ndarray],
    starts: np.ndarray,
    arm: str | None,
    duration: float,
    generator: np.random.Generator,
    from_zero: bool = False,
) -> Departures:
    """A subject may leave after any visit whose next one is after time 0 and, `from_zero`, before a first that is.

    Otherwise everyone comes to a first visit, and those whom a hazard takes before it leave just after it.
    """
    times, subjects = visit["time"], np.repeat(np.arange(len(starts) - 1), np.diff(starts))
    seen = {name: ~np.isnan(values) for name, values in scores.items()}
    visits = np.flatnonzero(np.any(list(seen.values()), axis=0))
    exposed = (subjects[visits[1:]] == subjects[visits[:-1]]) & (times[visits[1:]] > np.maximum(times[visits[:-1]], 0))
    now, following = visits[:-1][exposed], visits[1:][exposed]
    latest = {name: latest_scores(values, seen[name], starts) for name, values in scores.items()}
    known, begins, before = visit.adding(latest).at(now), np.maximum(times[now], 0), now
    if from_zero:  # before the first visit no score is known
        firsts = visits[(np.diff(subjects[visits], prepend=-1) != 0) & (times[visits] > 0)]
        places = np.searchsorted(following, firsts)
        now, following = np.insert(now, places, firsts), np.insert(following, places, firsts)
        early = now == following
        begins, before = np.insert(begins, places, 0), np.where(early, starts[subjects[now]] - 1, now)
        known = Visit({name: partial(visit.at(now).__getitem__, name) for name in visit})
        known = known.adding({name: np.where(early, np.nan, values[now]) for name, values in latest.items()})
    first = (np.diff(subjects[now], prepend=-1) != 0) & isinstance(dropout, Dropout | FittedDropout)
    since, before_risk = np.where(first, 0, begins), np.where(first, starts[subjects[now]] - 1, before)
    if isinstance(dropout, FittedDropout):
        hazards = dropout.along(visit.adding(scores), starts, generator)
        chance = -np.expm1(-hazards.between(before_risk, following))
    else:
        chance = chance_of_leaving(dropout, known, arm, (times[following] - since) / duration)
    uniform = generator.random(len(now))
    leaving = np.flatnonzero(uniform < chance)
    who, firsts = np.unique(subjects[now[leaving]], return_index=True)
    leaving, last, when = leaving[firsts], starts[1:] - 1, np.full(len(starts) - 1, np.inf)
    reached = -np.log1p(-uniform[leaving])  # the same uniform number says at what cumulative hazard they leave
    if isinstance(dropout, FittedDropout):
        moments = hazards.times(before_risk[leaving], reached)
    else:
        part = reached / -np.log1p(-np.minimum(chance[leaving], 1 - 1e-9))
        moments = since[leaving] + part * (times[following] - since)[leaving]
    last[who], when[who] = before[leaving], np.maximum(moments, begins[leaving])
    return Departures(last, when)
