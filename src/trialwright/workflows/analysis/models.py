"""Which model an analysis fits, and checks."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from trialwright.data import Data
from trialwright.errors import InputError
from trialwright.modeling.scales import find_scale
from trialwright.workflows.analysis.choice import choose_model
from trialwright.workflows.joint import joint_fit
from trialwright.workflows.progress import Progress
from trialwright.workflows.standard import StandardFit, prepared
from trialwright.workflows.terms import MOST_LEVELS
from trialwright.workflows.visit_fit import VisitFit, visit_fit_if_suited


@dataclass(frozen=True)
class Asked:
    """The user's options for the fit."""

    control: Any
    visit: str | None
    strata: Sequence[str]
    progress: Progress
    fitting: Mapping[str, Any]


def fitted_for(data: Data, score: Any, ends: Any, asked: Asked) -> StandardFit | VisitFit:
    """The visit model for one score in a trial with visits; else, or if a shape in time is stated, the standard one."""
    fitting = with_strata(data, asked.fitting, asked.strata)
    if isinstance(score, Mapping) and len(score) > 1:
        if refused := [name for name in ("family", "exposure") if fitting.pop(name, None)]:
            raise InputError(f"Leave out {refused[0]}= (--{refused[0]}). Several scores are always bounded integers.")
        return joint_fit(data, score, control=asked.control, progress=asked.progress, **fitting)
    if isinstance(score, Mapping) and score:
        ((score, ends),) = score.items()
        ends = find_scale(ends) if isinstance(ends, str) else ends
    if not isinstance(score, str) or np.shape(ends) != (2,):
        raise InputError('Name the score and its range, as in tw.analyze(data, "IPSS", 0, 35), or give model=.')
    asked = replace(asked, fitting=fitting)
    return by_visit(data, score, ends, asked) or choose_model(
        data, score, *ends, control=asked.control, progress=asked.progress, **fitting
    )


def with_strata(data: Data, fitting: Mapping[str, Any], strata: Sequence[str]) -> dict[str, Any]:
    """The model takes only so many levels. An effect by regression is adjusted for the strata without it."""
    is_smooth = fitting.get("effect", "free") != "free"
    if is_smooth or sum(len(data.labels(name)[1]) for name in strata) <= MOST_LEVELS:
        return {**fitting, "covariates": list(dict.fromkeys([*fitting.get("covariates", ()), *strata]))}
    return dict(fitting)


def by_visit(data: Data, score: str, ends: Any, asked: Asked) -> VisitFit | None:
    """None without arms, for a diary, and if the user has stated what the visit model does not have."""
    fitting = asked.fitting
    if not data.arm or fitting.get("effect", "free") != "free" or fitting.get("course"):
        return None
    family, exposure = fitting.get("family"), fitting.get("exposure")
    data, scale = prepared(data, score, ends[0], ends[1], exposure)
    options = {name: fitting[name] for name in ("covariates", "errors") if name in fitting}
    options |= {"control": asked.control, "progress": asked.progress}
    return visit_fit_if_suited(data, scale, family, exposure, asked.visit, **options)
