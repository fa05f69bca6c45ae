"""Who leaves a trial, and when."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from trialwright.data.columns import plain
from trialwright.errors import InputError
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


def as_dropout(dropout: Any) -> Dropout | Rule | None:
    return dropout if dropout is None or isinstance(dropout, Dropout) or callable(dropout) else Dropout(dropout)


@dataclass(frozen=True, eq=False)
class Departures:
    """For each subject."""

    last: np.ndarray  # the row of the last visit before; the subject's last row if they stay
    times: np.ndarray  # between that visit and the next; infinite if they stay


def departures(
    dropout: Dropout | Rule,
    visit: Visit,
    scores: Mapping[str, np.ndarray],
    starts: np.ndarray,
    arm: str | None,
    duration: float,
    generator: np.random.Generator,
) -> Departures:
    """A subject may leave after any visit whose next one is after time 0."""
    times, subjects = visit["time"], np.repeat(np.arange(len(starts) - 1), np.diff(starts))
    seen = {name: ~np.isnan(values) for name, values in scores.items()}
    visits = np.flatnonzero(np.any(list(seen.values()), axis=0))
    exposed = (subjects[visits[1:]] == subjects[visits[:-1]]) & (times[visits[1:]] > np.maximum(times[visits[:-1]], 0))
    now, following = visits[:-1][exposed], visits[1:][exposed]
    latest = {}
    for name, values in scores.items():
        rows = np.maximum.accumulate(np.where(seen[name], np.arange(len(times)), -1))
        latest[name] = np.where(rows >= starts[subjects], values[rows], np.nan)
    known = visit.adding(latest).at(now)
    if isinstance(dropout, Dropout):
        chance = dropout.chance(known, arm, (times[following] - np.maximum(times[now], 0)) / duration)
    else:
        chance = call_rule("dropout=", len(now), dropout, known)
        if not (valid := (chance >= 0) & (chance <= 1)).all():
            raise InputError(
                f"dropout= and stopping= must give probabilities, from 0 to 1, but gave {chance[~valid][0]}."
            )
    uniform = generator.random(len(now))
    leaving = np.flatnonzero(uniform < chance)
    who, firsts = np.unique(subjects[now[leaving]], return_index=True)
    leaving, last, when = leaving[firsts], starts[1:] - 1, np.full(len(starts) - 1, np.inf)
    # At a constant hazard, the same uniform number says how far into the interval.
    part = np.log1p(-uniform[leaving]) / np.log1p(-np.minimum(chance[leaving], 1 - 1e-9))
    begins = np.maximum(times[now[leaving]], 0)
    last[who], when[who] = now[leaving], begins + part * (times[following[leaving]] - begins)
    return Departures(last, when)
