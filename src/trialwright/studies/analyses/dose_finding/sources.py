"""The response at each dose, from one score a subject or from another analysis's estimates."""

import math
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np

from trialwright.data import Data
from trialwright.data.columns import find_level, plain
from trialwright.data.names import counted, fold, listed
from trialwright.errors import InputError
from trialwright.modeling.model import Model
from trialwright.simulation.design import Design
from trialwright.simulation.trials import simulate_arms
from trialwright.studies.analyses.analysis import ArmEffects, Finding
from trialwright.studies.analyses.dose_finding.contrasts import DoseMeans

MOST_DOSES = 30
_SUBJECTS_FOR_TRUTH = 100_000


def subject_doses(data: Data, column: str) -> np.ndarray:
    values, firsts = data.numbers(column), data.starts[:-1]
    doses = np.fmax.reduceat(values, firsts)
    if not (doses == np.fmin.reduceat(values, firsts)).all() or doses.min() < 0:
        data.require(column, np.isnan(doses)[data.row_subjects])
        row = int(((values < 0) | (values < doses[data.row_subjects])).argmax())
        fault = "is negative" if values[row] < 0 else "changes within a subject, as"
        raise data.error(lambda place: f"{column} {fault} in {place(row)}. It must be the dose randomised.")
    return doses


def check_dose_count(doses: np.ndarray) -> None:
    if len(doses) > MOST_DOSES:
        raise InputError(f"The trial has {len(doses):,} doses, and the limit is {MOST_DOSES}. Name those randomised.")


def of_one_score(data: Data, score: str, column: str) -> DoseMeans | Finding | None:
    """By analysis of variance. None if a subject has several scores."""
    scores, title = data.scores(score), f"MCP-Mod of {score}"
    subjects = data.row_subjects[seen := ~np.isnan(scores)]
    if not seen.any():
        raise InputError(f"{data.column(score)} has no scores.")
    if (subjects[1:] == subjects[:-1]).any():
        return None
    own, scores = subject_doses(data, column)[subjects], scores[seen]
    check_dose_count(doses := np.unique(own))
    groups = doses.searchsorted(own)
    counts = np.bincount(groups)
    means, degrees = np.bincount(groups, scores) / counts, len(scores) - len(doses)
    residuals = scores - means[groups]
    if not (squares := float(residuals @ residuals)) > 1e-24 * float(scores @ scores):
        return Finding.failed(title, "The scores do not vary within the doses.")
    lost = len(data.starts) - 1 - len(scores)
    notes = (f"Left out {counted(lost, 'subject')} without a score.",) if lost else ()
    return DoseMeans(title, doses, means, np.diag(squares / degrees / counts), degrees, len(scores), notes)


def of_finding(finding: Finding, data: Data, dose: str | Mapping[Any, float], arm: str | None) -> DoseMeans | Finding:
    """The means are relative to the control's."""
    title = f"MCP-Mod on {finding.title}"
    if finding.failure:
        return Finding.failed(title, finding.failure)
    if finding.by_arm is None:
        raise InputError(f"MCP-Mod needs an effect for each dose, which this analysis does not give: {finding.title}.")
    effects = finding.by_arm()
    doses = np.array(_doses_of(effects, data, dose, arm), dtype=float)
    if len(set(doses.tolist())) < len(doses):
        raise InputError(f"Each arm needs a dose of its own, but they have {listed(map(plain, doses.tolist()))}.")
    check_dose_count(doses)
    if (unknown := np.isnan(effects.estimates + effects.covariance.diagonal())).any():
        return Finding.failed(title, f"The dose {plain(doses[1:][unknown][0])} has no estimate.")
    covariance, order = np.zeros((len(doses), len(doses))), np.argsort(doses)
    covariance[1:, 1:] = effects.covariance
    means, degrees = np.append(0, effects.estimates)[order], float(effects.degrees.min())
    return DoseMeans(title, doses[order], means, covariance[order][:, order], degrees, notes=finding.notes)


def _doses_of(effects: ArmEffects, data: Data, dose: str | Mapping[Any, float], arm: str | None) -> Sequence[float]:
    """The control's, then that of each effect."""
    if isinstance(dose, Mapping):
        given = {fold(plain(name)): value for name, value in dose.items()}
        if lacking := [name for name in effects.names if fold(name) not in given]:
            raise InputError(f"dose= has no dose for {lacking[0]!r}.")
        return [given.get(fold(effects.control), 0), *(given[fold(name)] for name in effects.names)]
    doses = subject_doses(data, dose)
    if effects.control is None or arm is None:
        if len(tried := np.unique(doses)) != len(effects.names) + 1:
            raise InputError(
                f"The model tests {listed(effects.names)}, but needs a parameter for each dose above the lowest, in "
                f"their order: {listed(map(plain, tried[1:].tolist()))}. Or let dose= map each parameter to its dose."
            )
        return tried.tolist()
    codes, levels = data.labels(arm)
    codes, of_arms = np.maximum.reduceat(codes, data.starts[:-1]), np.zeros(len(levels))
    of_arms[codes] = doses
    if (differs := of_arms[codes] != doses).any():
        raise InputError(f"{arm} {levels[codes[differs.argmax()]]} has several values of {dose}.")
    return [of_arms[find_level(arm, levels, name)] for name in (effects.control, *effects.names)]


def check_dose(dose: Any) -> None:
    values = dose.values() if isinstance(dose, Mapping) else None
    if not (
        isinstance(dose, str) or (values and all(isinstance(v, Real) and 0 <= float(v) < math.inf for v in values))
    ):
        raise InputError(f"dose= names a column, or maps each arm or parameter to its dose, not {dose!r}.")


def planned_doses(design: Design, column: str) -> dict[str, float]:
    """By arm; empty if the arms do not set it."""
    own = {name: {fold(key): value for key, value in arm.columns.items()} for name, arm in design.arms.items()}
    found = {
        name: columns.get(fold(column), name if fold(column) == fold(design.arm) else "")
        for name, columns in own.items()
    }
    try:
        return {name: float(value) for name, value in found.items()}
    except ValueError:
        return {}


def true_means(truth: Model, design: Design, score: str) -> dict[str, float]:
    """By arm, of a trial with one score a subject. The same subjects are given each."""
    complete, means = design.followed(["dropout"]), {}
    for name, alone in zip(design.arms, np.eye(len(design.arms), dtype=np.int64), strict=True):
        trial = simulate_arms(truth, complete, _SUBJECTS_FOR_TRUTH * alone, np.random.default_rng(0))
        means[name] = float(np.nanmean(trial.observed(score)))
    return means


def has_one_score(truth: Model, design: Design, score: str) -> bool:
    counts = np.full(len(design.arms), 20)
    trial = simulate_arms(truth, design.followed(design.reasons), counts, np.random.default_rng(0))
    return np.count_nonzero(~np.isnan(trial.observed(score))) <= counts.sum()
