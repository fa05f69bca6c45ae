"""Fits the visit model in each family that suits the scale, and keeps the one with the least AIC."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from trialwright.data import Data
from trialwright.errors import InputError
from trialwright.estimation.fitting import fit
from trialwright.estimation.results.fit import Fit
from trialwright.families.bounded_integer import BoundedInteger
from trialwright.families.logit_normal import LogitNormal
from trialwright.families.negative_binomial import NegativeBinomial
from trialwright.families.normal import Normal
from trialwright.modeling.model import Model
from trialwright.modeling.tracing import Tracer
from trialwright.output.text import Printed, printable
from trialwright.studies.subjects import subject_codes
from trialwright.workflows.outcomes import (
    COUNTS,
    OUTCOMES,
    UNBENT,
    Scale,
    bent_cutpoints,
    can_bend,
    family_for,
    with_whole_scores,
)
from trialwright.workflows.progress import Progress, teller
from trialwright.workflows.ranking import by_aic
from trialwright.workflows.schedule import Schedule
from trialwright.workflows.standard import stated
from trialwright.workflows.terms import Terms, spreads_can_differ, standard_terms
from trialwright.workflows.visit_model import Reading, VisitPlan, visit_model

_LEAST_SCORES = 6  # at a visit, beyond one for each drug, to estimate its spread and its slope
FAMILIES = ("bounded-integer", "ordinal", "normal", "logit-normal", "bernoulli", *COUNTS)


@dataclass(frozen=True, eq=False, repr=False)
class VisitFit(Printed):
    fit: Fit  # to the scores at their visits' usual times
    family: str
    plan: VisitPlan
    schedule: Schedule
    scale: Scale
    stated: frozenset[str]  # has "family" if the user settled that
    families: pd.DataFrame  # parameters, aic, delta_aic, status; empty if there was nothing to choose

    @property
    def terms(self) -> Terms:
        return self.plan.terms

    def summary(self) -> dict[str, Any]:
        """The fit and its choices as plain values."""
        choices = {"family": self.family, "course": "by visit", "control": self.terms.control, "arms": self.terms.drugs}
        return self.fit.summary() | choices | {"families": self.families.to_dict("index")}

    def __str__(self) -> str:
        return printable(str(self.fit))


def visit_fit_if_suited(
    data: Data, scale: Scale, family: str | None, exposure: str | None, visit: str | None, **options: Any
) -> VisitFit | None:
    """None for a diary, and for a family that has no normal latent value: those need the standard model."""
    usual, schedule = family_for(scale, family, exposure), Schedule.of(data, scale.name, visit, exposure)
    family = usual if family or usual in COUNTS else None
    if schedule is None or schedule.is_diary or family not in (None, *FAMILIES):
        return None
    return visit_fit(schedule, scale, family, **options)


def visit_fit(
    schedule: Schedule,
    scale: Scale,
    family: str | None = None,
    control: Any = None,
    covariates: Sequence[str] = (),
    errors: str = "adjusted",
    progress: Progress = None,
) -> VisitFit:
    """`family` is one of FAMILIES; by default those that suit the scale are compared."""
    if schedule.data.arm:
        subject_codes(schedule.data, schedule.data.arm, advice="A crossover needs a model of your own (--model).")
    discrete, given = family not in (None, "normal", "logit-normal"), with_whole_scores(schedule.data, scale.name)
    given.scores(scale.name, scale.low or (0 if family in (*COUNTS, "bernoulli") else scale.low), scale.high, discrete)
    data = schedule.by_visit
    if np.ptp(data.observed(scale.name)) == 0:
        raise InputError(
            f"Every score of {scale.name} is {data.observed(scale.name)[0]:g}, so there is nothing to model."
        )
    data = data if family and not discrete else with_whole_scores(data, scale.name, discrete)
    terms, scores = standard_terms(data, scale.name, control, covariates, schedule.exposure), data.observed(scale.name)
    times, codes = np.unique(data.times).tolist(), data.labels(str(terms.arm))[0] if terms.arm else None
    absent = {
        drug: np.setdiff1d(times, [0, *data.times[codes == data.level(str(terms.arm), level)]]).tolist()
        for drug, level in terms.drugs.items()
    }
    sizes = np.unique(data.times, return_counts=True)[1]
    thin = [
        time for time, size in zip(times, sizes, strict=True) if time > 0 and size < len(terms.drugs) + _LEAST_SCORES
    ]
    terms, fits, plans = replace(terms, spreads=spreads_can_differ(data, scale.name)), {}, {}
    for name in _candidates(scale, scores, family):
        teller(progress)(f"Fitting the visits as {name}")
        reading, rough, held = _reading(name, scale, data, terms.exposure)
        latent = pd.Series(rough(scores)).groupby(data.times)
        sds = np.ones(len(times)) if name == "bernoulli" else latent.std().fillna(0).clip(lower=rough(scores).std() / 3)
        plans[name] = VisitPlan(scale.name, times, terms, reading, latent.mean().tolist(), list(sds), absent, thin)
        fits[name] = fit(held(visit_model(plans[name], f"the {name} visit model")), data, errors=errors)
    table = by_aic(fits, "family")
    best = str(table.index[0])
    return VisitFit(
        fits[best],
        best,
        plans[best],
        schedule,
        scale,
        stated(family, None, "free"),
        table if len(table) > 1 else table.iloc[:0],
    )


def _candidates(scale: Scale, scores: np.ndarray, family: str | None) -> list[str]:
    """Their likelihoods are all probabilities, or all densities."""
    if family is None and (scores % 1).any():
        return ["normal", "logit-normal"]
    if scale.is_binary and family in (None, "bounded-integer", "ordinal"):
        return ["bernoulli"]
    if family is not None:
        return ["negative-binomial" if family in COUNTS else family]
    return ["bounded-integer", "normal"] + ["ordinal"] * can_bend(scores)


def _reading(
    family: str, scale: Scale, data: Data, exposure: str | None
) -> tuple[Reading, Callable[[np.ndarray], np.ndarray], Callable[[Model], Model]]:
    """Also gives scores as rough latent values, and what holds the parameters that the family cannot tell apart."""
    low, high, scores = scale.low, scale.high, data.observed(scale.name)
    whole = low is not None and high is not None and not (scores % 1).any()

    def rough(scores: np.ndarray) -> np.ndarray:
        return OUTCOMES["bounded-integer" if family in ("ordinal", "bernoulli") else family].rough(scores, scale)

    if family == "negative-binomial":
        usual = np.nanmedian(data.numbers(exposure)) if exposure else 1.0

        def counts(m: Tracer) -> Any:
            at_risk = m.column(exposure) if exposure else 1
            return lambda mean, sd: NegativeBinomial(at_risk * np.exp(mean + sd**2 / 2), 1 / np.expm1(sd**2), low, high)

        return counts, lambda scores: np.log((scores + 1) / usual), lambda model: model
    if family == "logit-normal":
        return lambda m: lambda mean, sd: LogitNormal(mean, sd, low, high), rough, lambda model: model
    if family == "normal" and whole:
        return lambda m: lambda mean, sd: Normal(mean, sd).as_recorded(low, high), rough, lambda model: model
    if family == "normal":  # without the range, to which simulated scores would be rounded
        return lambda m: Normal, rough, lambda model: model
    if family == "bernoulli":
        scale = replace(scale, low=low or 0, high=(low or 0) + 1)
    if family == "ordinal" and can_bend(scores):

        def ordered(m: Tracer) -> Any:
            cutpoints = bent_cutpoints(m, scale, scores)
            return lambda mean, sd: BoundedInteger(mean, sd, low, high, cutpoints)

        return ordered, rough, lambda model: model.fix(*UNBENT)

    def held(model: Model) -> Model:
        spreads = [name for name in model.values if name.startswith(("noise_", "spread_"))]
        return model.fix(dict.fromkeys(spreads if family == "bernoulli" else (), 1))

    return lambda m: lambda mean, sd: BoundedInteger(mean, sd, scale.low, scale.high), rough, held
