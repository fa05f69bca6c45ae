"""The families of the standard model. Each turns a latent value into a score's distribution."""

import math
from collections.abc import Callable, Set
from dataclasses import dataclass

import numpy as np
from scipy import special

from trialwright.data import Data
from trialwright.data.names import counted
from trialwright.errors import InputError, suggestion
from trialwright.expressions.functions import expit, logit
from trialwright.expressions.graph import Value
from trialwright.families.bernoulli import Bernoulli
from trialwright.families.beta import Beta
from trialwright.families.beta_binomial import BetaBinomial
from trialwright.families.binomial import Binomial
from trialwright.families.bounded_integer import BoundedInteger
from trialwright.families.censored_normal import CensoredNormal
from trialwright.families.coarsened_grid import CoarsenedGrid
from trialwright.families.family import Family
from trialwright.families.logit_normal import LogitNormal, share_of_scale
from trialwright.families.negative_binomial import NegativeBinomial
from trialwright.families.normal import Normal
from trialwright.families.ordinal import Ordinal
from trialwright.families.poisson import Poisson
from trialwright.modeling.smooth_cutpoints import smooth_cutpoints
from trialwright.modeling.tracing import Tracer

UNBENT = ("cut_middle", "cut_spread")
_MOST_BENDS = 3
COUNTS = ("poisson", "negative-binomial")
_MOST_PRORATED = 0.1  # the share of fractional scores up to which a scale still counts as one of whole numbers


@dataclass(frozen=True)
class Scale:
    """An endpoint and its declared range, which is None at an open end."""

    name: str
    low: Value = None
    high: Value = None

    @classmethod
    def declared(cls, name: str, low: float | None, high: float | None) -> "Scale":
        ends = (None if end is None or math.isinf(end) else end for end in (low, high))
        return cls(name, *(int(end) if end is not None and float(end).is_integer() else end for end in ends))

    @property
    def is_binary(self) -> bool:
        return self.low is not None and self.high is not None and self.high - self.low == 1


@dataclass(frozen=True)
class Outcome:
    unit: str  # what the model's effects are measured in
    build: Callable[[Tracer, Value, Value, Scale], Family]  # from the latent value and the noise, or its start
    rough: Callable[[Value, Scale], Value]  # scores as approximate latent values, to start from
    has_noise: bool = False
    has_intercept: bool = True
    needs_range: bool = True
    noise_varies: bool = False  # between subjects


def _probits(scores: np.ndarray, scale: Scale) -> np.ndarray:
    return special.ndtri(share_of_scale(scores, scale.low, scale.high))


def _logits(scores: np.ndarray, scale: Scale) -> np.ndarray:
    return logit(share_of_scale(scores, scale.low or 0, scale.high or 1))


def _rank_logits(scores: np.ndarray, scale: Scale) -> np.ndarray:
    ordered = np.sort(scores)
    return special.logit((ordered.searchsorted(scores) + ordered.searchsorted(scores, "right")) / (2 * len(scores)))


def _logs(scores: np.ndarray, scale: Scale) -> np.ndarray:
    return np.log(scores + 0.5)


def _as_they_are(scores: np.ndarray, scale: Scale) -> np.ndarray:
    return scores


def _trials(scale: Scale) -> int:
    if scale.low:
        raise InputError(f"A binomial score counts from 0, but {scale.name} starts at {scale.low:g}.")
    return int(scale.high)


def _precision(m: Tracer, noise: float) -> Value:
    return m.parameter("precision", 4 / noise**2, lower=0)


def _ordinal(m: Tracer, latent: Value, noise: Value, scale: Scale) -> Family:
    return Ordinal(latent, m.cutpoints("cut", int(scale.high - scale.low)), low=scale.low)


def _ranged(family: Callable[..., Family]) -> Callable[[Tracer, Value, Value, Scale], Family]:
    return lambda m, latent, noise, scale: family(latent, noise, low=scale.low, high=scale.high)


OUTCOMES = {
    "bounded-integer": Outcome("probits", _ranged(BoundedInteger), _probits, has_noise=True),
    "ordinal": Outcome("log odds", _ordinal, _rank_logits, has_intercept=False),
    "normal": Outcome("points", _ranged(Normal), _as_they_are, has_noise=True, needs_range=False),
    "logit-normal": Outcome("logits", _ranged(LogitNormal), _logits, has_noise=True),
    "censored-normal": Outcome("points", _ranged(CensoredNormal), _as_they_are, has_noise=True),
    "coarsened-grid": Outcome("logits", _ranged(CoarsenedGrid), _logits, has_noise=True),
    "beta": Outcome(
        "logits", lambda m, x, noise, scale: Beta(expit(x), _precision(m, noise), scale.low, scale.high), _logits
    ),
    "bernoulli": Outcome("log odds", lambda m, x, noise, scale: Bernoulli(expit(x)), _logits, needs_range=False),
    "binomial": Outcome("log odds", lambda m, x, noise, scale: Binomial(expit(x), _trials(scale)), _logits),
    "beta-binomial": Outcome(
        "log odds", lambda m, x, noise, scale: BetaBinomial(expit(x), _trials(scale), _precision(m, noise)), _logits
    ),
    "poisson": Outcome(
        "log means", lambda m, x, noise, scale: Poisson(np.exp(x), scale.low, scale.high), _logs, needs_range=False
    ),
    "negative-binomial": Outcome(
        "log means",
        lambda m, x, noise, scale: NegativeBinomial(
            np.exp(x), m.parameter("size", 2 / noise**2, lower=0), scale.low, scale.high
        ),
        _logs,
        needs_range=False,
    ),
}


def bent_cutpoints(m: Tracer, scale: Scale, scores: np.ndarray) -> tuple[Value, ...]:
    """The bounded integer's grid, bent over the range of these scores. Hold `UNBENT`, which the latent value sets."""
    seen = np.unique(scores[~np.isnan(scores)] - scale.low).astype(int)
    within, parameters = (int(seen[0]) + 1, int(seen[-1])), 2 + min(_MOST_BENDS, len(seen) - 3)
    return smooth_cutpoints(m, "cut", int(scale.high - scale.low), parameters, within=within)


def can_bend(scores: np.ndarray) -> bool:
    """Two cutpoints can be anywhere already, by the latent value's mean and spread."""
    return len(np.unique(scores[~np.isnan(scores)])) > 3


def family_for(scale: Scale, family: str | None, exposure: str | None = None) -> str:
    """The name in OUTCOMES that the user means.

    By default a bounded integer, unless there are only two scores, or they are counts: with an exposure, or from 0 up.
    """
    ranged = scale.low is not None and scale.high is not None
    if family is None and (exposure or (scale.low, scale.high) == (0, None)):
        family = "negative-binomial"
    elif family is None:
        family = ("ordinal" if scale.low else "bernoulli") if scale.is_binary else "bounded-integer"
    by_letters = {name.replace("-", ""): name for name in OUTCOMES}
    if (name := by_letters.get("".join(filter(str.isalpha, family.casefold())))) is None:
        raise InputError(f"There is no family {family!r}. {suggestion(family, OUTCOMES)}")
    if exposure and name not in COUNTS:
        raise InputError(f"An exposure belongs to counts, so the family is {' or '.join(COUNTS)}, and not {name}.")
    if OUTCOMES[name].needs_range and not ranged:
        unranged = ", ".join(name for name, outcome in OUTCOMES.items() if not outcome.needs_range)
        raise InputError(
            f"Declare the range of {scale.name}: low= and high= (--range LOW HIGH). It is never taken from the scores "
            f"that happen to be there. For a score without one, choose family= (--family) from {unranged}."
        )
    return name


def with_whole_scores(data: Data, score: str, always: bool = False) -> Data:
    """Rounds the few fractions that prorating for a missed item leaves on a scale of whole numbers."""
    scores = data.observed(score)
    fractions = int((scores % 1 > 0).sum())
    if not fractions or (fractions > _MOST_PRORATED * np.count_nonzero(~np.isnan(scores)) and not always):
        return data
    note = f"The model takes {counted(fractions, 'fractional score')} of {score} as the nearest whole one."
    return data.with_columns(**{score: np.round(scores)}).noting(note)


def measure_for(distribution: Family, family: str | None, stated: Set[str], scores: np.ndarray) -> str | None:
    """How to compare the arms, as in `tw.VisitRegression`. None leaves it to the scores whether their ranks are used.

    `family` is a name in OUTCOMES, or None for a model of the user's own.
    """
    low, high = distribution.support()
    if family in COUNTS:
        return "rate"
    if high - low == 1 and not (scores % 1 > 0).any():
        return "risk"
    return "points" if family is None or (family == "normal" and "family" in stated) else None
