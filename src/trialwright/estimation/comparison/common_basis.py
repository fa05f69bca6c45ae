"""Makes the likelihoods of several fits comparable, or says why they cannot be."""

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from trialwright.errors import InputError
from trialwright.estimation.fitting import fit
from trialwright.estimation.likelihood.approximations import APPROXIMATIONS
from trialwright.estimation.likelihood.nodes import NodeSum
from trialwright.estimation.results.fit import METHOD_NAMES, Fit
from trialwright.estimation.search import importance
from trialwright.families.family import Family
from trialwright.modeling.tracing import with_endpoints

_COMMON_ROUND = 1000  # draws that no fit has been adapted or maximised on


def _families(fit: Fit) -> dict[str, tuple[str, Family]]:
    """The model's name and distribution for each endpoint, by the data's name for it."""
    return {fit.data.column(name).casefold(): (name, family) for name, family in fit.model.structure.endpoints.items()}


def check_same_rows(fits: Mapping[str, Fit]) -> None:
    (first_name, first), *others = fits.items()
    for name, other in others:
        if _families(first).keys() != _families(other).keys():
            raise InputError(
                f"{first_name} and {name} model different endpoints, so their likelihoods cannot be compared."
            )
        for endpoint in _families(first):
            if not np.array_equal(_observations(first, endpoint), _observations(other, endpoint)):
                raise InputError(
                    f"{first_name} and {name} were fitted to different rows ({first.observations:,} and "
                    f"{other.observations:,} observations), so their likelihoods cannot be compared. Fit both to the "
                    "same data."
                )


def _observations(fit: Fit, endpoint: str) -> np.ndarray:
    """Each score, and whether it is its subject's first."""
    scores = fit.data.observed(_families(fit)[endpoint][0])
    observed = ~np.isnan(scores)
    return np.stack([scores[observed], np.diff(fit.data.row_subjects[observed], prepend=-1) > 0])


def check_methods(fits: Mapping[str, Fit]) -> None:
    """An approximation's error is unknown, and may be larger than the differences. An exact fit goes with any."""
    kinds = {
        item.method if item.method in APPROXIMATIONS else "true": name
        for name, item in fits.items()
        if item.method != "exact"
    }
    if len(kinds) > 1:
        described = " and ".join(f"{name} by {METHOD_NAMES[fits[name].method]}" for name in kinds.values())
        raise InputError(f"Fits by different methods cannot be compared: {described}. Use one method for all.")


def on_one_measure(fits: Mapping[str, Fit]) -> dict[str, Fit]:
    """Where a density meets a probability, refits the continuous model to the probability of the recorded score."""
    families = [_families(item) for item in fits.values()]
    mixed = [name for name in families[0] if len({own[name][1].measure() for own in families}) > 1]
    method = "laplace" if any(item.method in APPROXIMATIONS for item in fits.values()) else "auto"
    result = {}
    for (label, item), own in zip(fits.items(), families, strict=True):
        changes = {}
        for endpoint in mixed:
            name, family = own[endpoint]
            if not family.discrete:
                scale = _scale(item, name, [family, *(other[endpoint][1] for other in families)])
                try:
                    changes[name] = family.as_recorded(*scale)
                except InputError as error:
                    raise InputError(f"{label} cannot be ranked against a discrete model of {name}. {error}") from error
        if changes:
            structure = with_endpoints(item.model.structure, {**item.model.structure.endpoints, **changes})
            item = fit(replace(item.model, structure=structure), item.data, method, item.errors)
        result[label] = item
    return result


def _scale(fit: Fit, endpoint: str, families: list[Family]) -> tuple[int, int]:
    """The first declared end on each side. Where there is none, an end that no score reaches does as well."""
    scores = fit.data.scores(endpoint, whole=True)
    lows, highs = zip(*(family.support() for family in families), strict=True)
    low = next(filter(math.isfinite, lows), np.nanmin(scores) - 1)
    return math.ceil(low), math.floor(next(filter(math.isfinite, highs), np.nanmax(scores) + 1))


@np.errstate(all="ignore")
def on_common_draws(fits: Mapping[str, Fit]) -> dict[str, tuple[float, np.ndarray]]:
    """For sampled fits, if there are several: the log-likelihood again, and a draw of each subject's error in it.

    With the same draws under each model, most of that error cancels from a difference.
    """
    sums = {name: item.solution.optimum.objective for name, item in fits.items() if item.method == "importance"}
    sampled = {name: objective for name, objective in sums.items() if isinstance(objective, NodeSum)}
    if len(sampled) < 2:
        return {}
    levels = np.zeros(max(len(item.data.starts) for item in fits.values()), dtype=int)
    for objective in sampled.values():
        layout = objective.problem.layout
        np.maximum.at(levels, np.repeat(layout.subjects, layout.classes), objective.rule.levels)
    results = {}
    for name, objective in sampled.items():
        layout = objective.problem.layout
        common = importance.redrawn(objective, np.repeat(levels[layout.subjects], layout.classes), _COMMON_ROUND, 2)
        point = common(fits[name].solution.optimum.point.x)
        deviations = importance.deviations(point)[np.argsort(layout.subjects)]
        results[name] = -point.value + float(deviations @ deviations) / 2, deviations
    return results
