"""A model and its null, fitted together for a likelihood-ratio test."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from trialwright.data import Data
from trialwright.errors import InputError
from trialwright.estimation.comparison.common_basis import on_common_draws
from trialwright.estimation.comparison.restrictions import Restriction
from trialwright.estimation.fitting import fit_of
from trialwright.estimation.likelihood.laplace import Laplace
from trialwright.estimation.likelihood.nodes import NodeSum
from trialwright.estimation.results.fit import Fit
from trialwright.estimation.search import importance
from trialwright.estimation.search.curvature import Spectrum
from trialwright.estimation.search.descent import descend
from trialwright.estimation.search.optimum import Optimum
from trialwright.estimation.search.solving import Solution, pose, solve_problem
from trialwright.estimation.search.true_likelihood import examined, will_sample
from trialwright.modeling.model import Model

# Each subject's integration error. It mostly cancels from the statistic, whose square root is then good to about 0.1.
QUICK_TOLERANCE = 0.05
_CLOSE, _ARRIVED, _MOST_STEPS = 0.03, 0.1, 12  # the null's decrement on the full fit's draws: aimed for, and accepted
_LEAST_EFFECTIVE = 0.6  # the share of their effective draws that nine subjects in ten must keep under the null


@dataclass(frozen=True, eq=False)
class NestedFits:
    full: Fit
    null: Fit
    restriction: Restriction
    statistic: float  # twice the gain in log-likelihood; at least 0
    error: float  # of the statistic, from the integration

    @property
    def converged(self) -> bool:
        return self.full.converged and self.null.converged

    @property
    def p_value(self) -> float:
        return self.restriction.p_value(self.statistic)


@np.errstate(all="ignore")
def fit_nested(
    model: Model, null: Mapping[str, float], data: Data, method: str = "auto", precise: bool = False
) -> NestedFits:
    """Fits the model with the parameters in `null` free, and held at those values.

    Unless `precise`, importance sampling takes only the draws that one of many simulated trials needs, and does not
    search the posteriors for branches: what it misses, it misses under both models.
    """
    if not null:
        raise InputError('null= names the parameters to test and their values, such as {"drug": 0}.')
    restriction = Restriction.between(model.free(*null), model.fix(null))
    problem = pose(model.free(*null), data, method)
    sampled = will_sample(problem, method)

    def refit(start: Model, tolerance: float) -> Fit:
        allowed = tolerance * math.sqrt(len(problem.layout.subjects)) if sampled and not precise else None
        return fit_of(solve_problem(problem.with_model(start), data, method, allowed, thorough=precise), data)

    start = problem.coordinates.model
    inside = not restriction.on_boundary and all(model.structure.parameters[name].kind == "population" for name in null)
    if sampled and inside and (fits := _on_same_draws(refit(start, QUICK_TOLERANCE), null, restriction)):
        return fits
    return _one_by_one(partial(refit, tolerance=QUICK_TOLERANCE / 3), start, null, restriction)


def _on_same_draws(full: Fit, null: Mapping[str, float], restriction: Restriction) -> NestedFits | None:
    if not full.converged or (reduced := _null_on_same_nodes(full, null)) is None:
        return None
    larger, smaller = full.solution.optimum.evaluated(), reduced.optimum.point
    if (statistic := 2 * (smaller.value - larger.value)) <= -2 * _ARRIVED:  # the full fit was no maximum
        return None
    error = 2 * float(np.linalg.norm(importance.deviations(larger) - importance.deviations(smaller)))
    return NestedFits(full, fit_of(reduced, full.data), restriction, max(statistic, 0), error)


def _one_by_one(
    refit: Callable[[Model], Fit], start: Model, null: Mapping[str, float], restriction: Restriction
) -> NestedFits:
    smaller = refit(start.fix(null))
    full = refit(smaller.model.free(*null))
    gain = 2 * (full.loglik - smaller.loglik)
    if not smaller.converged or gain > 1 + 1.3 * wald_statistic(full, smaller.values, null):
        # The gain is more than the tested parameters explain, so the full fit may have found a better basin.
        smaller = max(smaller, refit(full.model.fix(null)), key=lambda fit: fit.loglik - 1e-3 * (not fit.converged))
    if common := on_common_draws({"full": full, "null": smaller}):
        statistic = 2 * (common["full"][0] - common["null"][0])
        error = 2 * float(np.linalg.norm(common["full"][1] - common["null"][1]))
    else:
        statistic = 2 * (full.loglik - smaller.loglik)
        error = 2 * math.hypot(full.integration_error, smaller.integration_error)
    return NestedFits(full, smaller, restriction, statistic if statistic > 1e-4 else 0.0, error)


def wald_statistic(full: Fit, values: Mapping[str, float], names: Iterable[str]) -> float:
    """The statistic that the full fit's curvature predicts for the named parameters being at `values`."""
    coordinates, optimum = full.solution.problem.coordinates, full.solution.optimum
    tested = np.isin(coordinates.names, list(names))
    axes = Spectrum.of(optimum.curvature).directions(1e-10)[tested]
    distance = (coordinates.locate(values) - optimum.point.x)[tested]
    return float(distance @ np.linalg.solve(axes @ axes.T, distance))


def _null_on_same_nodes(full: Fit, null: Mapping[str, float]) -> Solution | None:
    """The null model's maximum on the full fit's own draws, or None if they do not suit it."""
    optimum, coordinates = full.solution.optimum, full.solution.problem.coordinates
    if not isinstance(nodes := optimum.objective, NodeSum) or full.method != "importance":
        return None
    problem = full.solution.problem.with_model(full.model.fix(null))
    kept = np.isin(coordinates.names, problem.coordinates.names)
    curvature = optimum.curvature[np.ix_(kept, kept)]
    move = (coordinates.locate({**full.values, **null}) - optimum.point.x)[~kept]
    # The start is where the curvature says that the other parameters follow the held ones to, by at most 1 in any log.
    follow = np.linalg.solve(Spectrum.of(curvature).positive(1e-6), optimum.curvature[np.ix_(kept, ~kept)] @ move)
    objective = nodes.for_problem(problem)
    start = objective(
        optimum.point.x[kept] - follow / max(1, np.abs(follow[problem.coordinates.unitless]).max(initial=0))
    )
    if not math.isfinite(start.value):
        return None
    descent = descend(objective, problem.coordinates, start, curvature, _CLOSE, _MOST_STEPS)
    still_effective = objective.effective(descent.point.detail.totals) / nodes.effective(optimum.point.detail.totals)
    if descent.decrement > _ARRIVED or not np.quantile(still_effective, 0.1) > _LEAST_EFFECTIVE:
        return None
    ridges = [] if optimum.on_ridges()[~kept].any() else [ridge[kept] for ridge in optimum.ridges]
    found = Optimum("importance", objective, descent.point, descent.curvature, True, optimum.error, ridges=ridges)
    known = [replace(item, index=int(kept[: item.index].sum())) for item in optimum.undetermined if kept[item.index]]
    return Solution("importance", laplace := Laplace(problem), examined(laplace, found, known))
