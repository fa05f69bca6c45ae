"""NONMEM's predictions and weighted residuals, for endpoints that are normal or logit-normal."""

from dataclasses import replace
from itertools import combinations_with_replacement
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from trialwright.covariances import square_root
from trialwright.errors import InputError
from trialwright.estimation.results.individuals import fitted_subjects
from trialwright.families.censored import uncensored
from trialwright.families.family import Family
from trialwright.families.gaussian import Gaussian
from trialwright.modeling.evaluation import Subjects, distributions, leaf_values
from trialwright.modeling.limits import limits_of
from trialwright.studies.arguments import fit_behind

_STEP = 1e-4  # of a central difference, in a random effect's standard deviations


@np.errstate(all="ignore")  # rows that observe nothing may lack a covariate
def weighted_residuals(fit: Any, seed: int = 1) -> pd.DataFrame:
    """A row for each observation of a normal or logit-normal endpoint, indexed like `fit.data.frame`.

    PRED, IPRED: the median score of a typical subject, and of this one, without the serial process.
    FORECAST: IPRED with what the serial process predicts from the subject's earlier scores.
    IWRES: the score's distance from FORECAST, in the standard deviations of that forecast.
    CWRES: the residual of the model made linear at the subject's own estimates, with the correlation from random
        effects and from the serial process taken out (Hooker, Staatz and Karlsson 2007).

    A censored score, which the column `censored` marks, has the residuals of a value drawn from its range, by `seed`.
    Under the model, both residuals are close to independent and standard normal. They are on the scale on which the
    score is normal. CWRES use the symmetric root of the covariance, as NONMEM's do, over all of a subject's endpoints.
    """
    fit = fit_behind(fit, "tw.weighted_residuals")
    model, data = fit.model, fit.data
    families = {name: uncensored(family) for name, family in model.structure.endpoints.items()}
    written = {name: family for name, family in families.items() if isinstance(family, Gaussian)}
    if not written:
        raise InputError(
            "Weighted residuals need a Normal or LogitNormal endpoint. tw.residuals(fit) has those for any other."
        )
    scores = {name: data.observed(name) for name in written}
    rows = {name: np.flatnonzero(~np.isnan(values)) for name, values in scores.items()}
    conditionals = [uncensored(model.structure.conditionals[name]) for name in written]

    def moments(families: list[Family], subjects: Subjects) -> np.ndarray:
        """The normal's mean and standard deviation for each observation, (2, observations)."""
        found = distributions(families, leaf_values(model, subjects), len(data))
        both = [np.broadcast_arrays(*family.normal_moments(), data.times)[:2] for family in found]  # type: ignore[misc]
        return np.concatenate([np.array(pair)[:, own] for pair, own in zip(both, rows.values(), strict=True)], axis=1)

    own = fitted_subjects(model, data, fit.empirical_bayes)
    typical = replace(own, effects=np.zeros_like(own.effects))
    plain: list[Family] = [replace(family, serial=None) for family in written.values()]  # type: ignore[call-arg]
    forecast, sd = moments(conditionals, own)
    errors = np.concatenate([written[name].transformed(scores[name][at]) for name, at in rows.items()]) - forecast
    ends = np.cumsum([0, *map(len, rows.values())])
    parts = {name: slice(first, last) for name, first, last in zip(rows, ends, ends[1:], strict=False)}
    limits = {name: found.take(at) for name, at in rows.items() if (found := limits_of(model, data, name)) is not None}
    # A censored score with no spread, as before a first dose with a proportional error, is certain. Any value will do.
    certain, sd = sd == 0, np.where(sd == 0, np.abs(sd).max(), sd)
    random = np.random.default_rng([seed, *b"censored"])
    for name, found in limits.items():
        part = parts[name]
        lower, upper = (written[name].transformed(end) - forecast[part] for end in (found.lower, found.upper))
        lower, upper = np.where(certain[part], -np.inf, lower), np.where(certain[part], np.inf, upper)
        errors[part] = np.where(found.side == 0, errors[part], _drawn_between(lower, upper, abs(sd[part]), random))

    # The forecasts' errors are independent, so only the random effects are left to correlate them.
    subjects = data.row_subjects[np.concatenate(list(rows.values()))]
    covariance = model.covariance()
    slopes = np.zeros((len(covariance), len(errors)))
    for k, step in enumerate(_STEP * np.sqrt(covariance.diagonal())):
        if step:
            move = step * np.eye(len(covariance))[:, [k]]
            above, below = (
                moments(conditionals, replace(own, effects=own.effects + side))[0] for side in (move, -move)
            )
            slopes[k] = (above - below) / (2 * step)
    loadings = square_root(covariance).T @ slopes
    linearised = errors + (slopes * own.effects[:, subjects]).sum(axis=0)

    medians = {"PRED": moments(plain, typical)[0], "IPRED": moments(plain, own)[0], "FORECAST": forecast}
    residuals = {"IWRES": errors / abs(sd), "CWRES": whiten(linearised, sd**2, loadings, subjects)}
    keys, tables = data.frame[data.key_columns], []
    for name, at in rows.items():
        part, shown = parts[name], scores[name][at]
        columns = {column: written[name].untransformed(values[part]) for column, values in medians.items()}
        columns |= {column: values[part] for column, values in residuals.items()}
        if name in limits:
            shown, columns["censored"] = limits[name].shown(shown), limits[name].side
        tables.append(keys.iloc[at].assign(endpoint=name, observed=shown, **columns))
    return pd.concat(tables)


def _drawn_between(lower: np.ndarray, upper: np.ndarray, sd: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """A normal error in each range. The range is reflected to the lower tail, where logs keep it accurate."""
    sign = np.where(lower + upper > 0, -1, 1)
    low, high = special.log_ndtr(np.sort(sign * np.array([lower, upper]) / sd, axis=0))
    uniform = random.random(len(sd))
    return sign * sd * special.ndtri_exp(np.logaddexp(low + np.log1p(-uniform), high + np.log(uniform)))


def whiten(residuals: np.ndarray, variances: np.ndarray, loadings: np.ndarray, subjects: np.ndarray) -> np.ndarray:
    """V^(-1/2) residuals for each subject, where V = diag(variances) + loadings' loadings, in time linear in the rows.

    The root is the symmetric one, as in NONMEM. It is a weighted sum of inv(V + shift), and Woodbury's identity
    gives each of those from a system of the size of `loadings`, (effects, rows).
    """
    count, size = subjects.max() + 1, len(loadings)
    least = np.full(count, np.inf)
    np.minimum.at(least, subjects, variances)
    unit = least[subjects]  # in which a subject's eigenvalues are at least 1
    residuals, variances, loadings = residuals / np.sqrt(unit), variances / unit, loadings / np.sqrt(unit)

    def totals(values: np.ndarray) -> np.ndarray:
        return np.bincount(subjects, values, count)

    largest = variances.max() + totals((loadings**2).sum(axis=0)).max()
    result, inner = np.zeros(len(residuals)), np.empty((count, size, size))
    for shift, weight in zip(*_inverse_root_rule(largest), strict=True):
        weighted = loadings / (variances + shift)
        for i, j in combinations_with_replacement(range(size), 2):
            inner[:, i, j] = inner[:, j, i] = totals(weighted[i] * loadings[j]) + (i == j)
        sums = np.array([totals(row * residuals) for row in weighted]).reshape(size, count)
        effects = np.linalg.solve(inner, sums.T[:, :, None])[:, :, 0]
        result += weight * (residuals - (loadings * effects.T[:, subjects]).sum(axis=0)) / (variances + shift)
    return result


def _inverse_root_rule(largest: float) -> tuple[np.ndarray, np.ndarray]:
    """Shifts and weights with x^(-1/2) = the sum of weight / (x + shift), for x from 1 to `largest`.

    It is the midpoint rule for 2 / pi times the integral of 1 / (x + t^2) over t > 0, with t = sn(u) / cn(u) (Hale,
    Higham and Trefethen 2008).
    """
    ratio = 1 / np.clip(largest, 2, 1e15)
    points = int(1.2 * (3 - np.log(ratio))) + 1
    step = special.ellipkm1(ratio) / points
    sn, cn, dn, _ = special.ellipj((np.arange(points) + 0.5) * step, 1 - ratio)
    return (sn / cn) ** 2, 2 / np.pi * step * dn / cn**2
