"""What ties a saved fit to its data without holding them: a hash, and the subjects' modes in a scrambled order."""

import hashlib
import math
import warnings
from typing import Any

import numpy as np

from trialwright.data import Data, read
from trialwright.data.names import match_column
from trialwright.errors import InputError
from trialwright.estimation.results.fit import Fit
from trialwright.estimation.results.individuals import EmpiricalBayes, fitted_subjects
from trialwright.estimation.storage import values
from trialwright.expressions.columns import TIMED, Dose, Input, Place
from trialwright.expressions.functions import compute
from trialwright.expressions.graph import leaves
from trialwright.expressions.rewriting import jumps_on_arithmetic
from trialwright.families.censored import Mark
from trialwright.modeling.evaluation import distributions, leaf_values, roots_of
from trialwright.modeling.inputs import column_values
from trialwright.modeling.model import Model


def fingerprint(model: Model, data: Data) -> str:
    """The SHA-256 of the numbers that the model reads. IDs, the order of subjects and other columns play no part."""
    return _hashes(model, data)[0]


def _hashes(model: Model, data: Data) -> tuple[str, np.ndarray]:
    """The hash, and the subjects that have scores in the order of their own hashes, salted by all the others'."""
    structure, used = model.structure, leaves(roots_of(model), "column")
    inputs = sorted(
        (item for item in used if isinstance(item.label, Input | Mark | Dose | Place)),
        key=lambda item: item.label.stored(),
    )
    scores = [data.observed(name) for name in structure.endpoints]
    timed = any(isinstance(item.label, TIMED) for item in used)
    table = np.column_stack([*scores, *([data.times] if timed else []), *column_values(inputs, data).values()])
    # Single precision, so that the last bit of a decimal, on which file formats differ, does not matter.
    with np.errstate(over="ignore"):
        table = np.where(np.isnan(table), -np.inf, table + 0.0).astype("<f4")
    observed = ~np.isnan(scores).all(axis=0)
    kept = observed | bool(structure.carried())
    subjects, ends = np.unique(data.row_subjects[observed]), np.append(0, kept.cumsum())[data.starts]
    table = table[kept]
    own = [hashlib.sha256(table[ends[k] : ends[k + 1]].tobytes()).digest() for k in subjects]
    everyone = b"".join(sorted(own))
    salt = hashlib.sha256(b"order" + everyone).digest()
    keys = [hashlib.sha256(salt + digest).digest() for digest in own]
    return hashlib.sha256(everyone).hexdigest(), subjects[sorted(range(len(own)), key=keys.__getitem__)]


@np.errstate(all="ignore")  # rows that observe nothing may lack a covariate
def log_joint_density(model: Model, data: Data, estimates: EmpiricalBayes) -> float:
    """Of the scores, classes and random effects. Variances are raised by a millionth, so that none is singular."""
    structure, given = model.structure, leaf_values(model, fitted_subjects(model, data, estimates))
    total = 0.0
    families = distributions(list(structure.conditionals.values()), given, len(data))
    for name, family in zip(structure.conditionals, families, strict=True):
        scores = data.observed(name)
        logs = family.log_probability(np.where(np.isnan(scores), np.nanmin(scores), scores))
        total += np.broadcast_to(logs, scores.shape)[~np.isnan(scores)].sum()
    for chance, member in zip(compute(list(structure.mixtures.values()), given), estimates.classes, strict=True):
        chance = np.broadcast_to(chance, len(data))[data.starts[:-1]]
        total += np.log(np.where(member == 1, chance, 1 - chance))[estimates.fitted].sum()
    covariance = model.covariance()
    varies = covariance.diagonal() > 0
    covariance = (covariance + 1e-6 * np.diag(covariance.diagonal()))[np.ix_(varies, varies)]
    effects = estimates.effects[np.ix_(varies, estimates.fitted)]
    spread = len(estimates.fitted) * np.linalg.slogdet(2 * math.pi * covariance)[1]
    return float(total - (spread + (effects * np.linalg.solve(covariance, effects)).sum()) / 2)


def _keys(fit: Fit) -> dict[str, Any]:
    if saved := vars(fit).get("_saved_subjects"):
        return saved
    data = fit.data
    return {
        "subject": list(data.subject),
        "time": data.time,
        "arm": data.arm,
        "from_first_row": data.origin.from_first_row,
    }


def as_fitted(data: Any, fit: Fit) -> Data:
    """Data read with the columns of subject, time and arm that the fit's own had, and on the same clock."""
    keys = _keys(fit)
    if not isinstance(data, Data):
        data = read(data, subject=keys["subject"], time=keys["time"])
        data = read(data, arm=keys["arm"] and match_column(data.frame, keys["arm"]))
    return data.from_first_row() if keys.get("from_first_row") and not data.start_given else data


def write(fit: Fit) -> dict[str, Any]:
    data, estimates = fit.data, fit.empirical_bayes
    digest, order = _hashes(fit.model, data)
    modes = np.vstack([estimates.effects, estimates.classes, estimates.probabilities])[:, order]
    return {
        **_keys(fit),
        "sha256": digest,
        "log_joint_density": values.written(log_joint_density(fit.model, data, estimates)),
        "modes": values.written(modes.T),
    }


def checked(entry: Any, model: Model, subjects: int) -> dict[str, Any]:
    """The entry, once it is seen to be of the right form."""
    structure = model.structure
    values.each(
        values.name, [*values.typed(entry["subject"], list), entry["time"] or "", entry["arm"] or "", entry["sha256"]]
    )
    values.typed(entry.get("from_first_row", False), bool)
    values.number(entry["log_joint_density"])
    values.matrix(entry["modes"], (subjects, len(structure.effects) + 2 * len(structure.mixtures)))
    return entry


def matched(entry: dict[str, Any], model: Model, data: Data) -> EmpiricalBayes:
    """The subjects' modes, once the data are seen to be those that were fitted."""
    digest, order = _hashes(model, data)
    if digest != entry["sha256"] or len(order) != len(entry["modes"]):
        raise InputError(
            f"These are not the data that were fitted: the scores, times or columns that the model uses differ. They "
            f"have {len(order):,} subjects with scores, and the fit had {len(entry['modes']):,}. Read them with the "
            "same options as then. To use the model on other data, pass tw.load(path).model to tw.fit or tw.simulate."
        )
    effects, mixtures = len(model.structure.effects), len(model.structure.mixtures)
    modes = np.full((effects + 2 * mixtures, len(data.starts) - 1), np.nan)
    modes[:, order] = values.matrix(entry["modes"], (len(order), len(modes))).T
    estimates = EmpiricalBayes(
        modes[:effects], modes[effects : effects + mixtures], modes[effects + mixtures :], np.sort(order)
    )
    stored, found = values.number(entry["log_joint_density"]), log_joint_density(model, data, estimates)
    if not np.isclose(found, stored, rtol=1e-7, atol=1e-5, equal_nan=True):
        problem = (
            f"The saved model gives these data a log joint density of {found:.6f}, but it was {stored:.6f} when the "
            "fit was saved."
        )
        if not jumps_on_arithmetic(roots_of(model)):
            raise InputError(f"{problem} The file was changed, or the data were, in their last digits.")
        warnings.warn(
            f"{problem} Release 0.1.0 could round a quotient to the wrong side of a comparison, as in count % 49 == 0. "
            "The estimates are as they were saved; fit the model again.",
            stacklevel=2,
        )
    return estimates
