"""Chooses the standard model in three steps, none of which sees the arms: time course, family, and then noise."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from trialwright.estimation.fitting import fit
from trialwright.expressions.graph import Value
from trialwright.families.bounded_integer import BoundedInteger, equal_shares
from trialwright.families.family import Family
from trialwright.families.ordinal import Ordinal
from trialwright.modeling.smooth_cutpoints import DEFAULT_PARAMETERS, smooth_cutpoints
from trialwright.modeling.tracing import Tracer
from trialwright.workflows.courses import COURSES
from trialwright.workflows.outcomes import OUTCOMES, Outcome, Scale, family_for, with_whole_scores
from trialwright.workflows.progress import Progress, teller
from trialwright.workflows.ranking import by_aic
from trialwright.workflows.standard import CourseChooser, StandardFit, prepared, stated
from trialwright.workflows.terms import standard_terms

_MOST_FREE = 14  # cutpoints; a longer scale has smooth ones
_SAME, _VARYING = "the same for all", "varies between subjects"


@dataclass(frozen=True, eq=False, repr=False)
class ChosenFit(StandardFit):
    """`families` and `noises` are laid out like `candidates`. Either is empty if there was nothing to choose."""

    families: pd.DataFrame
    noises: pd.DataFrame

    def summary(self) -> dict[str, Any]:
        return super().summary() | {"families": self.families.to_dict("index"), "noises": self.noises.to_dict("index")}


def choose_model(
    data: Any,
    score: str,
    low: float | None = None,
    high: float | None = None,
    *,
    control: Any = None,
    family: str | None = None,
    covariates: Sequence[str] = (),
    exposure: str | None = None,
    course: str | None = None,
    effect: str = "free",
    method: str = "auto",
    errors: str = "adjusted",
    progress: Progress = None,
) -> ChosenFit:
    """`standard_fit`, with the family chosen too, and then whether the noise varies between subjects.

    Varying noise can stand in for a missing term of the mean, and a test on such a model rejects far too often
    (Lyauk et al. 2021). So it is tried last, and no earlier term is dropped then.
    """
    data, scale = prepared(data, score, low, high, exposure)
    data = data if family else with_whole_scores(data, scale.name)
    outcomes = _candidates(scale, data.observed(scale.name), family, exposure)
    terms, tell = standard_terms(data, scale.name, control, covariates, exposure), teller(progress)
    choices = {name: CourseChooser.of(data, scale, name, method, errors, outcome) for name, outcome in outcomes.items()}
    first, *others = choices
    chosen = choices[first].blinded(first, terms, course, effect, progress)
    shape = COURSES[chosen.course], replace(terms, drugs={})

    fits = {first: chosen.fit}
    for name in others:
        tell(f"Fitting the {name} family")
        timing = {parameter: chosen.fit.values[parameter] for parameter in shape[0].shape}
        fits[name] = choices[name].blind_fit(choices[name].build(*shape).update(timing))
    families = by_aic(fits, "family")
    best = str(families.index[0])

    steps = {_SAME: (choices[best], fits[best])}
    if "sd_response" not in fits[best].model.fixed and (varying := _with_varying_noise(best, outcomes[best])):
        tell("Letting the noise vary between subjects")
        choice = CourseChooser.of(data, scale, best, method, errors, varying)
        start = choice.build(*shape).update(fits[best].values).fix(*fits[best].model.fixed)
        steps[_VARYING] = choice, fit(start, data, method, errors)
    noises = by_aic({name: own for name, (_, own) in steps.items()}, "noise")
    choice, blind = steps[noises.index[0]]

    tell("Fitting the arms" if terms.drugs else "The model is chosen")
    final = choice.unblinded(
        replace(chosen, fit=blind, family=best, scale=scale, stated=stated(family, course, effect)), effect
    )
    families, noises = (table if len(table) > 1 else table.iloc[:0] for table in (families, noises))
    return ChosenFit(**vars(final), families=families, noises=noises)


def _candidates(scale: Scale, scores: np.ndarray, family: str | None, exposure: str | None) -> dict[str, Outcome]:
    """The families to compare, the default first. Their likelihoods are all probabilities, or all densities."""
    default, scores = family_for(scale, family, exposure), scores[~np.isnan(scores)]
    if family is not None or default != "bounded-integer":
        return {default: OUTCOMES[default]}
    if (scores % 1).any():
        return {name: OUTCOMES[name] for name in ("normal", "logit-normal")}
    normal = OUTCOMES["normal"]
    rounded = replace(normal, build=lambda *parts: normal.build(*parts).as_recorded(scale.low, scale.high))
    ordered = {"ordinal": _ordered(scale, scores)} if len(np.unique(scores)) > 2 else {}
    return {default: OUTCOMES[default], **ordered, "normal": rounded}


def _ordered(scale: Scale, scores: np.ndarray) -> Outcome:
    """Proportional odds. Smooth cutpoints start on the line through the logits of the scores' cumulative shares."""
    if (count := int(scale.high - scale.low)) <= _MOST_FREE:
        return OUTCOMES["ordinal"]

    def build(m: Tracer, latent: Value, noise: Value, scale: Scale) -> Family:
        seen, sizes = np.unique((scores - scale.low).astype(int), return_counts=True)
        shares, grid = sizes.cumsum()[:-1] / len(scores), np.array(equal_shares(count + 1, "probit"))[seen[:-1]]
        spread, middle = np.polyfit(grid, special.logit(shares), 1, w=np.sqrt(shares * (1 - shares)))
        within, parameters = (int(seen[0]) + 1, int(seen[-1])), min(DEFAULT_PARAMETERS, len(shares))
        cutpoints = smooth_cutpoints(m, "cut", count, parameters, within=within, middle=middle, spread=spread)
        return Ordinal(latent, cutpoints, low=scale.low)

    return replace(OUTCOMES["ordinal"], build=build)


def _with_varying_noise(family: str, outcome: Outcome) -> Outcome | None:
    """An ordered model's noise is logistic with a scale of 1, which becomes the median over subjects."""
    if family != "ordinal":
        return replace(outcome, noise_varies=True) if outcome.has_noise else None

    def build(m: Tracer, latent: Value, noise: Value, scale: Scale) -> Family:
        cutpoints = vars(outcome.build(m, latent, noise, scale))["cutpoints"]
        return BoundedInteger(latent, np.exp(m.random("noise")), scale.low, scale.high, cutpoints, link="logit")

    return replace(outcome, build=build)
