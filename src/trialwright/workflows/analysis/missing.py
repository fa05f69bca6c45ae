"""How far an analysis rests on dropout being at random, where many subjects leave."""

from trialwright.errors import InputError
from trialwright.studies.analyses.imputation.analysis import Imputation
from trialwright.studies.analyses.imputation.sensitivity import Sensitivity, compared
from trialwright.studies.analyses.intercurrent.strategies import JUMP
from trialwright.studies.analyses.visit_scores import Visits
from trialwright.workflows.analysis.effects import Comparison

_COVARIANCES = ("unstructured", "heterogeneous-toeplitz", "heterogeneous-ar1", "compound-symmetry")


def sensitivity_of(comparison: Comparison, omitted: list[str]) -> Sensitivity | None:
    """At random and by jump to reference, with the tipping point; None unless over a tenth of the subjects leave."""
    if not comparison.many_left or comparison.is_censored:
        return None
    schedule, arms, data = comparison.schedule, comparison.arms, comparison.schedule.by_visit
    lacking = f"No jump to reference or tipping point for {schedule.score}."
    if schedule.exposure is not None:
        omitted.append(f"{lacking} They take no exposure.")
        return None
    labels, has_baseline = Visits.of(data, schedule.score, None).labels, data.has_baseline(schedule.score)
    # A covariate has one coefficient, since a small site may have nobody left at the last visit.
    terms = [f"({'baseline + ' * has_baseline}`{arms.column}`) * `{data.time}`"]
    terms += [f"`{name}`" if data.is_factor(name) else f"I(`{name}`)" for name in comparison.covariates]
    try:
        at, formula = [labels[position] for position in comparison.positions], " + ".join(terms)
        plan = Imputation(schedule.score, arms.column, arms.levels[0], at=at, covariance=_COVARIANCES, formula=formula)
        return compared(plan, data, [JUMP])
    except InputError as error:
        omitted.append(f"{lacking} {error.anonymous}")
        return None
