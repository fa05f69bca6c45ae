"""The MMRM that scores are imputed from.

Scores seen after a reference-based event are left out of it, so that each arm's means stay those on its treatment.
Those after a treatment-policy event are in it, with their own mean for each arm and visit.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from trialwright.errors import InputError
from trialwright.studies.analyses.imputation.conditional import Cases
from trialwright.studies.analyses.imputation.jackknife import Fits, fits_without_each
from trialwright.studies.analyses.intercurrent.strategies import BY_REFERENCE, TREATMENT_POLICY, Courses
from trialwright.studies.analyses.mmrm.fitted import moments_for
from trialwright.studies.analyses.mmrm.mean_model import MeanModel, Product
from trialwright.studies.analyses.mmrm.moments import Moments
from trialwright.studies.analyses.mmrm.plan import Plan
from trialwright.studies.analyses.mmrm.reml import Optimum, fit
from trialwright.studies.analyses.mmrm.variables import Variable, Variables

LEAST_RETRIEVED = 3  # scores seen after an event in an arm at a visit, to impute that arm's others from


@dataclass(frozen=True, eq=False)
class ImputationModel:
    variables: Variables
    design: MeanModel
    moments: Moments
    after_event: np.ndarray  # (subjects, visits), of the treatment policy
    _fits: dict[str, Fits] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        plan: Plan,
        variables: Variables,
        terms: Sequence[Product],
        used: np.ndarray,
        courses: Courses,
        earlier: list["ImputationModel"],
    ) -> "ImputationModel":
        """`earlier` are those of the same plan under other strategies, and the new one joins them."""
        scores, after = np.where(courses.after(*BY_REFERENCE), np.nan, courses.scores), courses.after(TREATMENT_POLICY)
        seen = ~np.isnan(scores)
        for model in earlier:
            if (model.design.seen == seen).all() and (model.after_event == after).all():
                return model
        if not any(variables.arm in term for term in terms):
            raise InputError(f"The formula does not have the arm, {variables.arm.name}, so it compares nothing.")
        for variable in (own for term in terms for own in term if own.changes and own is not variables.visit):
            if np.isnan(variable.values[used]).any():
                raise InputError(f"{variable.name} changes over time, so it is not known where a score is missing.")
        further = []
        if after.any():
            (values := np.zeros((len(used), seen.shape[1])))[used] = after
            further.append((Variable("after the event", values), variables.arm, variables.visit))
        design = MeanModel.of([*terms, *further], variables.arm, variables.visit, used, seen)
        moments = moments_for(design, scores, plan.covariance_by_arm)
        plan.check_design(design, moments, terms, variables)
        earlier.append(cls(variables, design, moments, after))
        return earlier[-1]

    def optimum(self, structure: str) -> Optimum:
        return fit(self.moments, structure, self.design.free)

    def fits_without_each(self, structure: str) -> Fits:
        if structure not in self._fits:
            self._fits[structure] = fits_without_each(self.optimum(structure))
        return self._fits[structure]

    def gaps(self, cases: Cases, courses: Courses) -> dict[int, str]:
        """The visits at which some missing scores have no mean that the data determine, and why."""
        arms, visits, codes = self.variables.arms, self.variables.visits, self.design.values[self.design.arm][:, 0]
        missing, gaps = cases.missing[cases.codes], {}
        if self.moments.aliases.size:
            kept, own, control = cases.kept[cases.codes] > 0, self._unknown(None), self._unknown(0)
            unknown = (own[:, None] @ kept)[:, 0] | (control & ~kept.diagonal(0, 1, 2))
            unknown |= (unknown & cases.given[cases.codes]).any(axis=1, keepdims=True)
            for subject, visit in np.argwhere(unknown & missing).tolist():
                gaps[visit] = (
                    f"no score at {visits.column} {visits.labels[visit]} is of a subject like some in {arms.column} "
                    f"{arms.levels[codes[subject]]} who lack it. Look for an arm or a covariate's level with none there"
                )
        members = codes == np.arange(len(arms.levels))[:, None]
        retrieved = members * 1 @ (self.after_event & self.design.seen)
        for arm, visit in np.argwhere(members @ (self.after_event & missing) & (retrieved < LEAST_RETRIEVED)).tolist():
            gaps[visit] = (
                f"the treatment policy imputes from scores seen after an event, and {arms.column} {arms.levels[arm]} "
                f"has {retrieved[arm, visit]} at {visits.column} {visits.labels[visit]} where {LEAST_RETRIEVED} are "
                "needed. jump-to-reference needs none"
            )
        return dict(sorted(gaps.items()))

    def _unknown(self, arm: int | None) -> np.ndarray:
        """(subjects, visits): whose means are not determined, in their own arm or in that one."""
        terms = self.design.terms(arm)
        at = (np.kron(terms, own) for own in np.eye(self.design.seen.shape[1]))
        return ~np.column_stack([self.moments.estimable(weights) for weights in at])
