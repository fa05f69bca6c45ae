"""The standard model of a score, for a user who brings no model."""

from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from trialwright.data import Data, read
from trialwright.data.names import listed, unused_name
from trialwright.errors import InputError, suggestion
from trialwright.estimation.fitting import fit
from trialwright.estimation.results.fit import Fit
from trialwright.modeling.description import equations
from trialwright.modeling.model import Model
from trialwright.output.progress import heeding_progress
from trialwright.output.text import Printed, printable
from trialwright.studies.analyses.visit_scores import apart_from_time, check_exposure
from trialwright.workflows.arms import with_arms
from trialwright.workflows.courses import COURSES, Course, Starts
from trialwright.workflows.effect_shapes import EFFECTS, course_shapes, with_free_effects, with_smooth_effects
from trialwright.workflows.outcomes import OUTCOMES, Outcome, Scale, can_bend, family_for, with_whole_scores
from trialwright.workflows.progress import Progress, teller
from trialwright.workflows.ranking import by_aic
from trialwright.workflows.schedule import Schedule
from trialwright.workflows.standard_model import Refinements, standard_model, starts_from
from trialwright.workflows.terms import Terms, spreads_can_differ, standard_terms

_NEAR_ENOUGH = 10  # the most AIC to give up for a course whose shape the data determine
_SCORES_A_PARAMETER = 10  # with fewer, the refinements fit noise, and some visit's own runs to 0
_LEAST_BINARY = 12  # scores a subject


@dataclass(frozen=True, eq=False, repr=False)
class StandardFit(Printed):
    fit: Fit
    family: str
    course: str
    terms: Terms  # `terms.drugs` names the arms' offsets, and `terms.null` holds all that sets the arms apart
    candidates: pd.DataFrame  # by time course, fitted without the arms: parameters, aic, delta_aic, status
    _: KW_ONLY
    blind: Fit | None = None  # the fit before the arms were seen, if there are any
    scale: Scale | None = None  # of a single score
    stated: frozenset[str] = frozenset()  # which of "family", "course" and "effect" the user settled

    def summary(self) -> dict[str, Any]:
        """The fit and its choices as plain values."""
        choices = {
            "family": self.family,
            "course": self.course,
            "control": self.terms.control,
            "arms": self.terms.drugs,
        }
        return self.fit.summary() | choices | {"candidates": self.candidates.to_dict("index")}

    def __str__(self) -> str:
        terms, estimates = self.terms, self.fit.estimates
        lines = [
            f"Time course, chosen by AIC{', without sight of the arms' if terms.arm else ''}: {self.course}",
            self.candidates.rename_axis(None).to_string(float_format="{:.1f}".format, na_rep="-"),
            "",
            *equations(self.fit.model.structure),
            "",
            str(self.fit),
        ]
        if terms.drugs:
            when = "averaged over the scores after baseline" if any(terms.variations.values()) else "after baseline"
            lines += ["", f"Difference from {terms.arm} {terms.control}, {when}, in {OUTCOMES[self.family].unit}:"]
        for name, level in terms.drugs.items():
            row = estimates.loc[name]
            interval = "{estimate:.3g} (95% interval {lower:.3g} to {upper:.3g})".format(**row)
            lines.append(f"  {terms.arm} {level}: {interval if row['se'] > 0 else 'the data do not determine it'}")
        if terms.arm and (empty := set(self.fit.data.labels(terms.arm)[1]) - {terms.control, *terms.drugs.values()}):
            lines += [
                f"  {terms.arm} {level}: no estimate, since it has no score after baseline" for level in sorted(empty)
            ]
        return printable("\n".join(lines))


@heeding_progress
def standard_fit(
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
) -> StandardFit:
    """Fits an individual baseline, a placebo time course, and an effect for each active arm of `data.arm`.

    The course is chosen by AIC without the arms. Without an arm there is no treatment, and time counts from each
    subject's first row unless the data were given a start. With arms, the model is also tried with a dependence on the
    last score, a noise for each visit and arm and, unless `family` is given, cutpoints that bend. With both
    `family` and `effect` given, it is exactly as stated.

    effect: "free" gives every arm its own mean at each visit. "average" lets an effect vary only as the placebo course
        does, and "constant" not at all.
    exposure: for counts, the column with the time at risk.
    """
    data, scale = prepared(with_arms(read(data), covariates), score, low, high, exposure)
    chosen = family_for(scale, family, exposure)
    if family is None and np.count_nonzero(data.observed(scale.name) % 1 > 0) > 1:  # a lone fraction may be a slip
        data = with_whole_scores(data, scale.name)
    terms = standard_terms(data, scale.name, control, covariates, exposure)
    choice = CourseChooser.of(data, scale, chosen, method, errors, bends=family is None)
    choice = replace(choice, refine=None) if family and effect != "free" else choice
    return replace(
        choice.make(chosen, terms, course, effect, progress), scale=scale, stated=stated(family, course, effect)
    )


def stated(family: str | None, course: str | None, effect: str) -> frozenset[str]:
    given = {"family": family is not None, "course": course is not None, "effect": effect != "free"}
    return frozenset(name for name, is_given in given.items() if is_given)


def prepared(
    data: Any, score: str, low: float | None, high: float | None, exposure: str | None = None
) -> tuple[Data, Scale]:
    data = on_the_trials_clock(apart_from_time(read(data), exposure))
    if exposure is not None:
        # A baseline count has a level of its own, so any exposure will do where the file has none for it.
        at_risk = data.numbers(exposure)
        at_risk = np.where(np.isnan(at_risk) & (data.times <= 0), np.nanmedian(at_risk), at_risk)
        data = data.with_columns(**{data.column(exposure): at_risk})
        check_exposure(data, exposure, ~np.isnan(data.observed(score)))
    return data, Scale.declared(data.column(score), low, high)


def on_the_trials_clock(data: Data) -> Data:
    """With an arm or a start, time 0 is when treatment begins. Otherwise time counts from each subject's first row.

    A trial with no times has one visit, after treatment.
    """
    if data.arm and data.time is None:
        name = unused_name(data.frame, "visit")
        return replace(data.with_columns(**{name: 1.0}), time=name)
    return data if data.arm or data.start_given else data.from_first_row()


@dataclass(frozen=True, eq=False)
class CourseChooser:
    """Chooses a time course without sight of the arms, and only then lets them differ."""

    build: Callable[[Course, Terms], Model]
    data: Data
    times: np.ndarray  # of the scores after baseline
    starts: Starts
    method: str
    errors: str
    schedule: Schedule | None
    refine: Callable[[Course, Terms], Model] | None = None  # `build`, with the `Refinements`

    @classmethod
    def of(
        cls,
        data: Data,
        scale: Scale,
        family: str,
        method: str,
        errors: str,
        outcome: Outcome | None = None,
        bends: bool = False,
    ) -> "CourseChooser":
        starts, scores = starts_from(data, scale, family), data.observed(scale.name)
        observed, schedule = ~np.isnan(scores), Schedule.of(data, scale.name, None)
        times, sizes = data.times[observed], np.unique(data.row_subjects[observed], return_counts=True)[1]
        # A few yes/no scores say too little of a subject's own course: with one, all variances run off to infinity.
        level_only = len(np.unique(scores[observed])) == 2 and bool(np.median(sizes) < _LEAST_BINARY)
        held = ["sd_response", "sd_drift"] * level_only + ["sd_base"] * int(sizes.max() == 1)

        def build(course: Course, terms: Terms, refined: Refinements | None = None) -> Model:
            built = standard_model(scale, family, course, terms, starts, outcome, refined)
            return built.fix({name: 0 for name in held if name in built.values})

        bent = scores if bends and family == "bounded-integer" and can_bend(scores) else None
        refine = partial(build, refined=Refinements(schedule.times.tolist(), bent)) if schedule else None
        return cls(build, data, times[times > 0], starts, method, errors, schedule, refine)

    def make(self, family: str, terms: Terms, course: str | None, effect: str, progress: Progress) -> StandardFit:
        return self.unblinded(self.blinded(family, terms, course, effect, progress), effect)

    def blinded(self, family: str, terms: Terms, course: str | None, effect: str, progress: Progress) -> StandardFit:
        """The best course, in a fit that has no drug terms yet."""
        if effect not in EFFECTS:
            raise InputError(f"effect= is one of {listed(map(repr, EFFECTS))}, not {effect!r}.")
        fits = {}
        for name in self._courses(terms, course):
            teller(progress)(f"Fitting the {name} time course")
            fits[name] = self.blind_fit(self.build(COURSES[name], replace(terms, drugs={})))
            # A copy is without the working state, which is most of a large trial's memory.
            gaps = by_aic(fits, "course")["delta_aic"]
            fits |= {name: copy(fits[name]) for name in gaps.index[gaps > _NEAR_ENOUGH]}
        best, table = _ranked(fits)
        return StandardFit(fits[best], family, best, terms, table)

    def unblinded(self, chosen: StandardFit, effect: str) -> StandardFit:
        """With every visit's mean free, the data may not tell the course's shape, or a very quick course from `shift`.

        Those then keep their values from the blind fit.
        """
        if not chosen.terms.drugs or self.schedule is None:
            return chosen
        found, held = self._with_arms(chosen, self.schedule, effect), list[str]()
        for names in (list(COURSES[chosen.course].shape), ["shift"]) if effect == "free" else ():
            if set(names) & set(found.fit.status.parameters.get("unidentified", ())):
                held += names
                found = self._with_arms(chosen, self.schedule, effect, *held)
        return found

    def _with_arms(self, chosen: StandardFit, schedule: Schedule, effect: str, *held: str) -> StandardFit:
        terms, course, blind = chosen.terms, COURSES[chosen.course], chosen.fit
        start = blind.model.fix(*held)
        if effect == "free":
            terms = with_free_effects(terms, course, start, self.starts, schedule)
        elif effect == "average":
            terms = with_smooth_effects(terms, course_shapes(course, start.values, self.starts), self.times)

        def fitted(built: Model, start: Model) -> Fit:
            return fit(built.update(start.values).fix(*start.fixed), self.data, self.method, self.errors)

        plain = fitted(self.build(course, terms), start)
        chosen = replace(chosen, fit=plain, terms=terms, blind=blind)
        terms = replace(terms, spreads="noise" in plain.values and spreads_can_differ(self.data, schedule.score))
        built = self.refine(course, terms) if self.refine else plain.model
        if not len(plain.values) < len(built.values) <= plain.observations / _SCORES_A_PARAMETER:
            return chosen
        refined = fitted(built, plain.model)
        return replace(chosen, fit=refined, terms=terms) if refined.converged and refined.aic < plain.aic else chosen

    def blind_fit(self, candidate: Model) -> Fit:
        first = fit(candidate, self.data, self.method, self.errors)
        if "corr_base_response" in first.status.parameters.get("boundary", ()) or (
            "corr_base_response" in first.values and not first.values["sd_response"]
        ):
            return fit(candidate.fix(corr_base_response=0), self.data, self.method, self.errors)
        return first

    def _courses(self, terms: Terms, chosen: str | None) -> list[str]:
        """Those with no more parameters in their mean than there are times after baseline to tell them apart."""
        if chosen is not None:
            if chosen not in COURSES:
                raise InputError(f"There is no time course {chosen!r}. {suggestion(chosen, COURSES)}")
            return [chosen]
        visits = len(np.unique(self.times))
        if visits < 2:  # two scores cannot tell a subject's own response from noise
            return ["constant"] if terms.arm or not visits else ["constant", "step"]
        return [
            name
            for name, course in COURSES.items()
            if 1 + len(course.shape) + course.drifts + bool(terms.arm and not course.is_step) <= visits
            and (terms.has_baseline or not course.is_step)  # a step needs a time before it
        ]


def _ranked(fits: Mapping[str, Fit]) -> tuple[str, pd.DataFrame]:
    """The least AIC among the courses whose shape is determined, with a relative standard error below 100%."""
    table = by_aic(fits, "course")
    for name in table.index[table["delta_aic"] < _NEAR_ENOUGH]:
        if (fits[name].intervals(errors="hessian").loc[list(COURSES[name].shape), "rse"] < 100).all():
            return name, table
        table.loc[name, "status"] = "shape not determined"
    return table.index[0], table
