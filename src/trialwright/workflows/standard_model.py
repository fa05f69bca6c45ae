"""The standard model of one score, as a function of the choices that `standard_fit` makes."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from trialwright.data import Data
from trialwright.errors import InputError
from trialwright.expressions.columns import Observed, Score
from trialwright.expressions.functions import lookup, softplus, where
from trialwright.expressions.graph import Value
from trialwright.families.bernoulli import Bernoulli
from trialwright.families.bounded_integer import BoundedInteger
from trialwright.families.family import Family
from trialwright.families.threshold import Ruler, Threshold
from trialwright.modeling.calls import shown_by_name
from trialwright.modeling.inputs import checked_scores
from trialwright.modeling.model import Model, model
from trialwright.modeling.structure import column
from trialwright.modeling.tracing import Tracer
from trialwright.workflows.by_visit import at_visit, visit_names, visit_number
from trialwright.workflows.courses import COURSES, Course, Starts, latent_course, rough_starts
from trialwright.workflows.outcomes import OUTCOMES, UNBENT, Outcome, Scale, bent_cutpoints
from trialwright.workflows.terms import Terms

_LEAST_FOR_SERIAL = 4  # scores a subject; with fewer, the random effects already give every covariance


@dataclass(frozen=True, eq=False)
class Refinements:
    """What real trials often need beyond a course with random effects and one noise."""

    visits: Sequence[float]  # after baseline. The noise may differ at each, and a score depend on the last one.
    scores: np.ndarray | None = field(default=None)  # if given, a bounded integer's cutpoints bend over their range


def standard_model(
    scale: Scale,
    family: str,
    course: Course,
    terms: Terms,
    starts: Starts,
    outcome: Outcome | None = None,
    refined: Refinements | None = None,
) -> Model:
    """`outcome` is a variant of the family's own."""
    outcome = outcome or OUTCOMES[family]
    serial = refined is not None and len(refined.visits) + terms.has_baseline >= _LEAST_FOR_SERIAL

    def standard(m: Tracer, time: Value) -> dict[str, Family]:
        latent = latent_course(m, time, course, terms, starts, outcome.has_intercept)
        noise: Value = starts.noise
        if outcome.has_noise:
            noise = (m.individual if outcome.noise_varies else m.parameter)("noise", noise, lower=0)
        if refined and outcome.has_noise:
            first = [] if terms.has_baseline else [1.0]  # `noise` is that of the first scores
            rest = [m.parameter(name, 1.0, lower=0) for name in visit_names("widening", refined.visits[len(first) :])]
            widening = terms.with_spreads(m, at_visit(visit_number(time, *refined.visits), *first, *rest))
            noise = noise * where(time > 0, widening, 1)
        expected = latent + np.log(m.column(terms.exposure)) if terms.exposure else latent
        centre = expected
        if refined and serial:
            place = visit_number(time, 0.0, *refined.visits)
            residual, last = m.state("residual", 0), m.state("visit", 0)
            centre = (
                expected + m.parameter("serial", 0.1, lower=0, upper=1) ** np.maximum(place - last, 1e-3) * residual
            )
        if refined and refined.scores is not None:
            own: Family = BoundedInteger(centre, noise, scale.low, scale.high, bent_cutpoints(m, scale, refined.scores))
        else:
            own = outcome.build(m, centre, noise, scale)
        if serial:
            seen, score = column(Observed(scale.name)), column(Score(scale.name))
            if isinstance(own, Threshold | Bernoulli):
                ruler = own.ruler() if isinstance(own, Threshold) else Ruler(centre, 1.0, [0.0], 0, "logit")
                distance = _from_category(ruler, score, expected)
            else:
                distance = outcome.rough(score, scale) - expected
            m.carry("residual", where(seen, distance, residual))
            m.carry("visit", where(seen, place, last))
        return {scale.name: own}

    standard.__name__ = f"the standard {family} model"
    built = model(standard)
    return built.fix(*UNBENT) if refined and refined.scores is not None else built


def _from_category(ruler: Ruler, score: Value, latent: Value) -> Value:
    """How far the middle of a score's category is from a latent value.

    An end category has no middle. Its distance is that of its cutpoint for a value far outside it, and fades to 0 for
    one far inside.
    """
    _, noise, cutpoints, low, _ = ruler

    @shown_by_name
    def distance(score: Value, latent: Value) -> Value:
        category = score - low
        lower, upper = (lookup(cutpoints, category + shift) - latent for shift in (-1, 0))
        side = 1.0 * (category == len(cutpoints)) - (category == 0)
        return where(side == 0, (lower + upper) / 2, side * noise * softplus(where(side < 0, -upper, lower) / noise))

    return distance(score, latent)


def starts_from(data: Data, scale: Scale, family: str) -> Starts:
    """Checks the scores against the family, and takes rough values from them."""
    probe = standard_model(scale, family, COURSES["constant"], Terms(), Starts())
    scores = checked_scores(probe.structure, data)[scale.name]
    observed = ~np.isnan(scores)
    if np.ptp(scores[observed]) == 0:
        raise InputError(f"Every score of {scale.name} is {scores[observed][0]:g}, so there is nothing to model.")
    if data.arm is None and observed.sum() == len(np.unique(data.row_subjects[observed])):
        raise InputError(f"The standard model needs repeated scores, but each subject has one of {scale.name}.")
    latent = OUTCOMES[family].rough(scores[observed], scale)
    return rough_starts(latent, data.times[observed], data.row_subjects[observed])
