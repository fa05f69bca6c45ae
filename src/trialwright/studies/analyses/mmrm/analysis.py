"""`tw.MMRM`."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from trialwright.data import Data, read
from trialwright.data.names import listed
from trialwright.errors import InputError
from trialwright.studies.analyses.analysis import Finding
from trialwright.studies.analyses.intercurrent.strategies import BY_REFERENCE
from trialwright.studies.analyses.mmrm.fitted import Fitted, moments_for
from trialwright.studies.analyses.mmrm.inference import LEAST_DEGREES, METHODS, Estimates
from trialwright.studies.analyses.mmrm.mean_model import MeanModel
from trialwright.studies.analyses.mmrm.plan import Plan, left_out, with_every_term
from trialwright.studies.analyses.mmrm.reml import NotEstimable
from trialwright.studies.analyses.mmrm.results import MMRMResult
from trialwright.studies.analyses.mmrm.study import Study
from trialwright.studies.analyses.mmrm.testing import Test, f_tail
from trialwright.studies.analyses.mmrm.variables import Variables
from trialwright.studies.analyses.visit_scores import Visits


@dataclass(frozen=True, eq=False, kw_only=True)
class MMRM(Plan):
    """The mixed model for repeated measures, by REML. It gives an `MMRMResult`, or a finding that says why it failed.

    By default each visit's score is on the baseline score and the arm, with an unstructured covariance between visits
    and Satterthwaite's degrees of freedom.

    at: the visit to test, by default the last; a list, or "average", tests the mean over visits.
    visit: a column that names the visits, where their times differ between subjects.
    covariates: further columns, each with its own coefficient at each visit. An empty list adjusts for nothing at
        all, not even the baseline.
    formula: all the terms, such as "baseline + site + arm * visit". Factors are the arm, the visit, text, C(column),
        the columns in `tw.read(factors=)`, and those with a usual name for a site, region or stratum. A term may be
        arithmetic, as in log(dose + 1) or I(age >= 65); nothing in it is run as Python.
    covariance: "unstructured", "toeplitz", "ar1", "compound-symmetry" or "antedependence", the last four also with
        "heterogeneous-" before them; or a list, of which the first that can be fitted is used.
    covariance_by_arm: each arm has its own.
    df: "satterthwaite"; "kenward-roger", as SAS has it; or "sandwich", with a small-sample correction.
    weights: in least-squares means a factor's levels have "equal" weights, or those "observed".
    adjust: "dunnett" tests each active arm against the control. Otherwise several are tested together by F, or if
        one-sided, with Bonferroni's correction.
    events, strategy: a `tw.Intercurrent`; and "hypothetical", "treatment-policy" or "non-responder", or a mapping from
        each reason to one. `non_response` is the score that a non-responder has, by default their baseline.
    level: that of the intervals.
    """

    name: ClassVar[str] = "MMRM"
    df: str = "satterthwaite"
    weights: str = "equal"
    adjust: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        for option, known in (("df", METHODS), ("weights", ("equal", "observed")), ("adjust", ("dunnett", None))):
            if (given := getattr(self, option)) not in list(known):
                raise InputError(f"{option}= is one of {listed(map(repr, known))}, not {given!r}.")
        if imputing := [name for name in self.strategies if name in BY_REFERENCE]:
            raise InputError(f"{imputing[0]} imputes the missing scores, so it is for tw.Imputation (sensitivity).")

    def __call__(self, data: Any) -> Any:
        return self.analyse(read(data))

    def modelled(self, data: Data, visits: Visits) -> tuple[Visits, np.ndarray, list[int], tuple[str, ...]]:
        """The visits in the model, the subjects' scores at them, the positions of those tested, and notes."""
        self.check_visits(visits)
        if self.strategy is None:
            return visits, visits.scores(data, self.score), visits.find(self.at), ()
        courses = self.courses(data, visits)
        return visits, courses.counted, visits.find(self.at), courses.notes

    def analyse(self, data: Data) -> Finding:
        arms = self.arms(data)
        visits, scores, tested, notes = self.modelled(data, self.visits(data))
        title, variables = self.title(arms, visits, tested), Variables.of(data, self.score, arms, visits)
        terms, seen = self.terms(variables), ~np.isnan(scores)
        for variable in {own for term in terms for own in term if own.changes and own is not variables.visit}:
            if np.isnan(variable.values[seen]).any():
                raise InputError(f"{variable.name} changes over time, and is not known at a non-responder's visits.")
        if not (used := seen.any(axis=1) & with_every_term(terms)).any():
            return Finding.failed(title, "No subject has both a score and every covariate.")
        model = MeanModel.of(terms, variables.arm, variables.visit, used, seen[used])

        def attempt(structure: str) -> tuple[Fitted, Estimates]:
            fitted = Fitted.of(model, moments, structure, self.df, self.weights)
            effects = fitted.estimates(fitted.differences(tested))
            if (~np.isnan(effects.values) & ~(effects.degrees > LEAST_DEGREES)).any():
                raise NotEstimable("the covariance between visits comes out singular")
            return fitted, effects

        try:
            moments = moments_for(model, scores[used], self.covariance_by_arm)
            self.check_design(model, moments, terms, variables)
            (fitted, effects), structure, fallen = self.first_that_fits(attempt)
        except NotEstimable as error:
            return Finding.failed(title, f"It cannot be fitted: {error}.")
        test, known = Test(self.alternative, self.margin, self.level), ~np.isnan(effects.values)
        study = Study(self, variables, terms, used, scores, tested, test, fitted, structure)
        if not known.any():
            return Finding.failed(title, study.why_no_estimate())
        notes += (*left_out(used, "without a score or without a baseline or covariate"), *fallen)
        if not known.all():
            absent = listed(np.array(arms.levels[1:])[~known])
            notes += (f"{arms.column} {absent} has no estimate there, and is not tested.",)
        p_values, only = test.p_values(effects), len(known) == 1
        return MMRMResult(
            title,
            *self._test(study, effects, p_values),
            int(known.sum()),
            *((float(effects.values[0]), float(effects.standard_errors[0])) if only else (math.nan, math.nan)),
            notes=notes,
            extras={"df": float(effects.degrees[known].min())} | ({"covariance": structure} if fallen else {}),
            details=study.differences,
            by_arm=lambda: effects.by_arm(arms.levels, p_values),
            study=study,
        )

    def _test(self, study: Study, effects: Estimates, p_values: np.ndarray) -> tuple[float, float]:
        """The p-value of all the arms that have an estimate, and their Wald statistic."""
        if (known := ~np.isnan(effects.values)).sum() == 1:
            return float(p_values[known][0]), float((effects.values / effects.standard_errors)[known][0] ** 2)
        fitted = study.fitted
        ratio, count, degrees = fitted.inference.joint(fitted.weights(fitted.differences(study.tested)[known]))
        if self.adjust:
            return float(np.nanmin(study.test.dunnett(effects))), ratio * count
        if self.alternative != "two-sided":
            return min(float(p_values[known].min() * known.sum()), 1.0), ratio * count
        return f_tail(ratio, count, degrees), ratio * count
