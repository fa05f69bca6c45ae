"""Contrasts of arms and visits as users write them."""

import math
from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from trialwright.data.names import listed
from trialwright.errors import InputError
from trialwright.studies.analyses.analysis import Finding, sides
from trialwright.studies.analyses.mmrm.study import Study
from trialwright.studies.analyses.mmrm.testing import Test, f_tail
from trialwright.studies.analyses.mmrm.variables import Variables

_EXAMPLE = '{"high": 1, "placebo": -1} or {("high", 24): 1, ("high", 8): -1}'


def contrast(study: Study, contrasts: Any, at: Any, what: str = "Contrast") -> Finding:
    """One mapping of weights; or a list of them, or a mapping from names to them, which are also tested together."""
    if isinstance(contrasts, Mapping) and not any(isinstance(own, Mapping) for own in contrasts.values()):
        contrasts = [contrasts]
    if isinstance(contrasts, list | tuple):
        contrasts = {str(k): own for k, own in enumerate(contrasts, 1)}
    if not isinstance(contrasts, Mapping) or not contrasts:
        raise InputError(f"A contrast maps arms, or pairs of an arm and a visit, to weights: {_EXAMPLE}.")
    plan, fitted, visits = study.plan, study.fitted, study.variables.visits
    tested = study.tested if at is None else visits.find(at)
    weights = fitted.weights(np.array([_shares(study.variables, own, tested) for own in contrasts.values()]))
    # A margin belongs to an arm's difference from the control.
    test, found = Test(plan.alternative, 0, plan.level), fitted.inference.estimates(weights)
    columns, title = test.columns(found), f"{what} of {plan.score}"
    table = pd.DataFrame({"contrast": list(map(str, contrasts))} | columns)
    if (unknown := np.isnan(columns["estimate"])).any():
        which = "It" if len(table) == 1 else listed(table["contrast"][unknown])
        failure = f"{which} cannot be estimated: a mean in it has no scores, or the model does not determine it."
        return Finding(title, np.nan, failure=failure, details=table.copy)
    if len(table) > 1:
        ratio, count, degrees = fitted.inference.joint(weights)
        p_value, extras = f_tail(ratio, count, degrees), {"F": ratio, "df": degrees}
        title = f"{what}s of {plan.score}, tested together"
        return Finding(title, p_value, ratio * count, count, extras=extras, details=table.copy)
    row = {name: float(values[0]) for name, values in columns.items()}
    return Finding(
        title + sides(plan.alternative),
        row["p_value"],
        (row["estimate"] / row["se"]) ** 2,
        estimate=row["estimate"],
        se=row["se"],
        extras={"df": row["df"]},
        details=table.drop(columns="contrast").copy,
    )


def trend(study: Study, doses: Any, at: Any) -> Finding:
    """The slope of the arms' least-squares means on their doses, in which each arm counts alike."""
    arms = study.variables.arms
    given = _doses(study.variables, doses)
    values = np.array(list(given.values()), dtype=float)
    if not (np.isfinite(values).all() and np.ptp(values) > 0):
        raise InputError(f"A trend needs different doses, but those of {arms.column} are {listed(values)}.")
    centred = values - values.mean()
    weights = dict(zip(given, centred / (centred @ centred), strict=True))
    return contrast(study, weights, at, "Slope per unit of dose")


def _doses(variables: Variables, doses: Any) -> Mapping[Any, float]:
    arms = variables.arms
    if isinstance(doses, Mapping) and doses and all(isinstance(dose, Real) for dose in doses.values()):
        return doses
    if not isinstance(doses, str | None):
        raise InputError('doses= is a column, or maps each arm to its dose, as in {"placebo": 0, "low": 10}.')
    if variables.data.is_text(doses or arms.column):
        raise InputError(f"{doses or arms.column} is not a number. Give doses=: a column, or each arm's in a mapping.")
    column = variables.numbers(doses or arms.column)
    each = pd.Series(column.values[:, 0]).groupby(arms.codes)
    if column.changes or (each.nunique() != 1).any():
        raise InputError(f"{column.name} is not one dose for each {arms.column}. Map each arm to its dose in doses=.")
    return dict(zip(arms.levels, each.first(), strict=True))


def _shares(variables: Variables, weights: Any, tested: Any) -> np.ndarray:
    """(arms, visits)."""
    arms, visits = variables.arms, variables.visits
    if not isinstance(weights, Mapping) or not all(isinstance(w, Real) and math.isfinite(w) for w in weights.values()):
        raise InputError(f"A contrast maps arms, or pairs of an arm and a visit, to weights: {_EXAMPLE}.")
    shares = np.zeros((len(arms.levels), len(visits.labels)))
    for key, weight in weights.items():
        arm, positions = (key[0], visits.find(key[1])) if isinstance(key, tuple) and len(key) == 2 else (key, tested)
        shares[variables.arm_position(arm), positions] += weight / len(positions)
    if not shares.any():
        raise InputError("The contrast's weights are all 0.")
    return shares
