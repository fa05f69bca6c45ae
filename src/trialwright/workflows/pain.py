"""The three models of daily 0-10 pain scores by Plan et al. (2010), ready-made.

They share a course. A subject's level starts at `base` and falls by the share `placebo`, half-way at `half_life`.
Covariates and treatment shift its logit. They differ in how one score depends on the last.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from math import sqrt
from types import MappingProxyType
from typing import Any

import numpy as np

from trialwright.data import Data, read
from trialwright.data.names import as_list
from trialwright.errors import InputError
from trialwright.expressions.functions import expit, logit, where
from trialwright.expressions.graph import Value
from trialwright.families.family import Family
from trialwright.families.generalized_poisson import GeneralizedPoisson
from trialwright.families.logit_normal import LogitNormal, share_of_scale
from trialwright.families.markov_inflated import MarkovInflated
from trialwright.families.serial import AR1, Wiener
from trialwright.modeling import curves
from trialwright.modeling.model import Model, model
from trialwright.modeling.tracing import Tracer
from trialwright.workflows.arms import with_arms
from trialwright.workflows.terms import Terms, standard_terms

__all__ = ["PUBLISHED", "READY", "ar1", "markov", "wiener"]

_TOP = 10

PUBLISHED: Mapping[str, float] = MappingProxyType(
    {
        "base": 6.20667,
        "placebo": 0.18986,
        "half_life": 27.7045,
        "tightness": float(np.log(0.99286 / (1 - 0.99286))),
        "stay_at_0": 0.554617,
        "stay_at_9": 0.119517,
        "stay_at_10": 0.443759,
        "stay_slope": 0.00643534,
        "move_1": 0.359302,
        "move_2": 0.00472972,
        "move_3": 0.000403033,
        "beta_PARACETAMOL": 0.36374,
        "sd_base": sqrt(0.568985),
        "sd_placebo": sqrt(3.77567),
        "sd_half_life": sqrt(0.352913),
        "sd_tightness": sqrt(24.3896),
        "sd_stay_slope": sqrt(1.33918),
        "sd_stay": sqrt(2.69723),
        "sd_move_1": sqrt(3.56524),
        "sd_move_2": sqrt(1.92485),
        "corr_stay_move_1": 2.45376 / sqrt(2.69723 * 3.56524),
        "corr_stay_move_2": -0.755447 / sqrt(2.69723 * 1.92485),
        "corr_move_1_move_2": 0.805685 / sqrt(3.56524 * 1.92485),
    }
)
"""The estimates of `markov(covariates=["PARACETAMOL"])` from 231 patients on placebo, in days (DDMORE model 194)."""


@dataclass(frozen=True)
class _Diary:
    """What a model needs to know of the data. The defaults are those of a daily diary over four months."""

    score: str
    terms: Terms
    base: float = 6.0
    duration: float = 120.0
    gap: float = 1.0  # the usual time between two scores


def markov(data: Any = None, score: str = "PAIN", covariates: Sequence[str] = (), control: Any = None) -> Model:
    """A truncated generalised Poisson score that tends to stay where it was, or to move by one to three points.

    The chance of staying runs in a line from `stay_at_0` to `stay_at_9`, is `stay_at_10` at the top, and its logit
    rises by `stay_slope` in each unit of time. There are eight random effects. The level is the mean before
    truncation here, and the median in the other two models. A 0/1 covariate counts from 0, and another from its mean.

    In `PUBLISHED` (DDMORE's model 194), THETA 1 to 12 are `base`, `placebo`, `half_life`, the three `stay_at`, the
    three `move`, the inverse logit of `tightness`, `stay_slope` and `beta_PARACETAMOL`.

    data: gives the starts, and the arms if it has any. Without data, time is in days and covariates are numbers.
    control: the control arm. Each other arm gets an offset from time 0 on, `drug` or `drug_<arm>`, and all arms share
        another, `shift`.
    """
    diary = _diary(data, score, covariates, control)

    def pain_markov(m: Tracer, time: Value) -> dict[str, Family]:
        level = _level(m, time, diary)
        odds = level / (_TOP - level) * np.exp(_shift(m, time, diary.terms))
        mean = _TOP * odds / (1 + odds)
        scores = GeneralizedPoisson(mean, tightness=m.individual("tightness", 4.6, sd=4), low=0, high=_TOP)

        at_0, at_9, at_10 = (
            logit(m.parameter(f"stay_at_{last}", start, lower=0, upper=1))
            for last, start in ((0, 0.5), (9, 0.2), (10, 0.5))
        )
        slope = m.individual("stay_slope", 0.6 / diary.duration, sd=1, lower=0)
        habit = m.random("stay", sd=1.5) + curves.linear(time, slope)
        last: Value = m.previous(diary.score)
        weight = np.minimum(last, 9) / 9
        leave = (1 - weight) * expit(-at_0 - habit) + weight * expit(-where(last == _TOP, at_10, at_9) - habit)
        moves = [
            m.individual("move_1", 0.3, sd=1.4, lower=0, upper=1),
            m.individual("move_2", 0.01, sd=0.7, lower=0, upper=1),
            m.parameter("move_3", 0.001, lower=0, upper=1),
        ]
        m.correlate("stay", "move_1", "move_2")
        return {diary.score: MarkovInflated(scores, stay=1 - leave, moves=moves)}

    return model(pain_markov)


def ar1(data: Any = None, score: str = "PAIN", covariates: Sequence[str] = (), control: Any = None) -> Model:
    """A logit-normal score whose errors' correlation halves with every `error_half_life`. Arguments as `markov`."""
    diary = _diary(data, score, covariates, control)

    def pain_ar1(m: Tracer, time: Value) -> dict[str, Family]:
        latent, noise = _latent(m, time, diary), m.parameter("noise", 0.6, lower=0)
        serial = AR1(m.parameter("error_half_life", diary.gap, lower=0))
        return {diary.score: LogitNormal(latent, noise, low=0, high=_TOP, serial=serial)}

    return model(pain_ar1)


def wiener(data: Any = None, score: str = "PAIN", covariates: Sequence[str] = (), control: Any = None) -> Model:
    """A logit-normal score that drifts at random, by a variance of `diffusion` in each unit of time.

    `diffusion` varies between subjects. Arguments as `markov`.
    """
    diary = _diary(data, score, covariates, control)

    def pain_wiener(m: Tracer, time: Value) -> dict[str, Family]:
        latent, noise = _latent(m, time, diary), m.parameter("noise", 0.5, lower=0)
        serial = Wiener(m.individual("diffusion", 1 / diary.duration, sd=1, lower=0))
        return {diary.score: LogitNormal(latent, noise, low=0, high=_TOP, serial=serial)}

    return model(pain_wiener)


READY: Mapping[str, Callable[[Data, str, Sequence[str], Any], Model]] = MappingProxyType(
    {"pain-markov": markov, "pain-ar1": ar1, "pain-wiener": wiener}
)


def _level(m: Tracer, time: Value, diary: _Diary) -> Value:
    base = m.individual("base", diary.base, sd=0.7, lower=0, upper=_TOP)
    placebo = m.individual("placebo", 0.2, sd=1.5, lower=0, upper=1)
    half_life = m.individual("half_life", diary.duration / 4, sd=0.5, lower=0)
    return base * (1 - curves.exponential(time, placebo, half_life))


def _shift(m: Tracer, time: Value, terms: Terms) -> Value:
    return sum([*terms.of_covariates(m), *terms.of_treatment(m, time)])


def _latent(m: Tracer, time: Value, diary: _Diary) -> Value:
    """The level is then the median score."""
    return logit(share_of_scale(_level(m, time, diary), 0, _TOP)) + _shift(m, time, diary.terms)


def _diary(data: Any, score: str, covariates: Sequence[str], control: Any) -> _Diary:
    if data is None:
        if control is not None:
            raise InputError("A control needs the data, with their column of arms: arm= in tw.read.")
        return _Diary(score, Terms(covariates={f"beta_{name}": (name, 0.0) for name in as_list(covariates)}))

    data = with_arms(read(data), covariates)
    score = data.column(score)
    scores = data.scores(score, 0, _TOP)
    observed = ~np.isnan(scores)
    scores, times, subjects = scores[observed], data.times[observed], data.row_subjects[observed]
    gaps = np.diff(times)[np.diff(subjects) == 0]
    if not (gaps > 0).any() or times.max() <= 0:
        raise InputError(f"The pain models need repeated scores of {score} for each subject, some after time 0.")
    if np.ptp(scores) == 0:
        raise InputError(f"Every score of {score} is {scores[0]:g}, so there is nothing to model.")

    if data.arm and control is None and len(data.labels(data.arm)[1]) == 1:
        data = replace(data, arm=None)
    terms = standard_terms(data, score, control, covariates)
    # A yes or no, such as rescue medication, counts from "no" and not from its average.
    flags = {
        name: (column, 0.0)
        for name, (column, reference) in terms.covariates.items()
        if not isinstance(reference, str) and np.isin(data.numbers(column)[observed], (0, 1)).all()
    }
    first = scores[np.diff(subjects, prepend=-1) != 0]
    return _Diary(
        score,
        replace(terms, covariates={**terms.covariates, **flags}),
        base=float(np.clip(first.mean(), 0.5, _TOP - 0.5)),
        duration=float(times.max()),
        gap=float(np.median(gaps[gaps > 0])),
    )
