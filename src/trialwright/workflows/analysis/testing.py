"""The test of no difference between the arms at any time."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from trialwright.data import Data
from trialwright.estimation.results.fit import Fit
from trialwright.estimation.results.sensitivity import dependent_subjects
from trialwright.modeling.model import Model
from trialwright.studies.analyses.analysis import Finding
from trialwright.studies.analyses.by_visit.any_time import any_time_test
from trialwright.studies.analyses.nulls import columns_among, live_leaves
from trialwright.studies.analyses.randomization import randomization_test
from trialwright.studies.analyses.visit_scores import Arms
from trialwright.studies.subjects import subject_codes
from trialwright.workflows.analysis.effects import Comparison


def by_visits(comparisons: Sequence[Comparison], strata: Sequence[str], permutations: int, seed: int) -> Finding:
    """Of all the scores at once. An arm that has no score after baseline takes no part."""
    data, arms = comparisons[0].schedule.data, comparisons[0].arms
    followed = np.concatenate([data.row_subjects[own.schedule.visits.rows] for own in comparisons])
    present = np.unique(arms.codes[followed])
    kept = np.flatnonzero(np.isin(arms.codes, present))
    panels = [(own.panel, own.schedule.subjects) for own in comparisons]
    arms = replace(arms, levels=tuple(arms.levels[k] for k in present), codes=present.searchsorted(arms.codes[kept]))
    return any_time_test(panels, kept, arms, _strata(data, strata)[kept], permutations, seed)


def _strata(data: Data, columns: Sequence[str]) -> np.ndarray:
    codes = np.column_stack([np.zeros(len(data.subjects)), *(subject_codes(data, name) for name in columns)])
    return np.unique(codes, axis=0, return_inverse=True)[1].ravel()


def by_own_model(
    fit: Fit, start: Model | None, arms: Arms, null: Mapping[str, float] | None, options: Mapping[str, Any]
) -> Finding:
    """The likelihood ratio against its permutations. Fits start from values that have not seen the arms, if any."""
    if not (null := null or treatment_parameters(fit, arms)):
        return Finding.failed("", "Say at which values the arms do not differ: null={'drug': 0} (--null drug=0).")
    return randomization_test(start or fit.model, fit.data, [arms.column], null, **options)


def acts_through_doses(fit: Fit, arms: Arms) -> bool:
    """Whether the model knows the arms only by their dose rows. Those cannot be permuted apart from the samples."""
    return bool(fit.data.dosing.is_dose.any()) and arms.column not in columns_among(live_leaves(fit.model), fit.data)


def treatment_parameters(fit: Fit, arms: Arms) -> dict[str, float]:
    """The null of a user's model: 0 for each parameter that the controls do not depend on, if 0 is in its range."""
    parameters = fit.model.structure.parameters
    return {
        name: 0.0
        for name, subjects in dependent_subjects(fit).items()
        if parameters[name].kind == "population"
        and parameters[name].lower < 0 < parameters[name].upper
        and len(subjects)
        and (arms.codes[subjects] != 0).all()
    }
