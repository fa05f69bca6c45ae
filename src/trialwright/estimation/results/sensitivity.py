"""What a fit's likelihood says near the estimates, and of single subjects, without another search."""

from collections.abc import Iterable, Mapping

import numpy as np

from trialwright.estimation.results.fit import Fit
from trialwright.estimation.search.curvature import gradient_changes

_ROUNDING = 1e-9  # a subject's gradient, over the largest, that stands for 0
_LEAST_LEFT = 0.1  # of the information in any direction; beyond that, one Newton step overshoots


def dependent_subjects(fit: Fit) -> dict[str, np.ndarray]:
    """For each estimated parameter, the positions in the data of the subjects whose likelihood depends on it."""
    problem, gradients = fit.solution.problem, np.abs(fit.solution.optimum.point.gradients)
    return {
        name: problem.layout.subjects[own > _ROUNDING * own.max()]
        for name, own in zip(problem.coordinates.names, gradients, strict=True)
    }


@np.errstate(all="ignore")
def log_likelihoods_near(fit: Fit, centre: Mapping[str, float], others: Iterable[Mapping[str, float]]) -> np.ndarray:
    """At other values, on the fit's own nodes, which move with the parameters. So all share one integration error.

    What they do not share is mostly a tilt. That is the slope at the `centre`, which should be 0, and is taken off.
    """
    objective, locate = fit.solution.optimum.objective, fit.solution.problem.coordinates.locate
    near = fit.solution.optimum.point
    top = objective(locate(centre), near, 1e-10)
    points = (objective(locate(values), near, 1e-6) for values in others)
    return np.array([top.gradient @ (point.x - top.x) - point.value for point in points])


@np.errstate(all="ignore")
def steps_without_each_subject(fit: Fit, names: list[str], root: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """One Newton step toward the estimates without each subject, (subjects, axes); and their positions in the data.

    The axes are the columns of `root`, a square root of the covariance of the named parameters.
    """
    solution, coordinates = fit.solution, fit.solution.problem.coordinates
    point = solution.optimum.objective(solution.optimum.point.x, solution.optimum.point, 1e-14)
    values, slopes = coordinates.natural(point.x)
    moving, columns = np.isin(coordinates.names, names), [list(values).index(name) for name in names]
    axes = np.zeros((len(point.x), root.shape[1]))
    axes[moving] = np.linalg.solve(slopes[moving][:, columns].T, root)
    own = np.nan_to_num([axes.T @ gradient_changes(solution.optimum.objective, point, axis) for axis in axes.T]).T
    left, vectors = np.linalg.eigh(np.eye(axes.shape[1]) - (own + own.mT) / 2)
    along = np.einsum("sij,is->sj", vectors, axes.T @ point.gradients) / np.maximum(left, _LEAST_LEFT)
    return np.einsum("sij,sj->si", vectors, along), solution.problem.layout.subjects
