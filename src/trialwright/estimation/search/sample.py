"""In a large trial, a sample of the subjects shows the way to the maximum, and its curvature, for far less work.

The search still ends on all subjects, so the sample decides how soon it arrives, and not where.
"""

import numpy as np

from trialwright.estimation.likelihood.laplace import Laplace
from trialwright.estimation.likelihood.problem import Point, Problem
from trialwright.estimation.search.curvature import TINY, Spectrum, gradient_changes, hessian
from trialwright.estimation.search.descent import descend, outer_product
from trialwright.estimation.search.starts import ROUGH_MODES

_FEWEST, _FEWEST_A_COORDINATE = 800, 40  # subjects in a sample
_LEAST_SAVING = 5
_NEAR = 0.1  # a decrement. The sample's maximum is further than that from everyone's, so going on gains nothing.
_ALIKE, _POSITIVE = 3, 1e-4  # a factor between two Hessians; and an eigenvalue, without units
_OWN = 0.02  # the share of the gradients' outer product that is added to a sample's Hessian
_MOST_MEASURED = 1 / 4  # of the coordinates


def on_a_sample(laplace: Laplace, second: bool = False) -> Laplace:
    """The same objective for one of two samples of the subjects; or itself, if they are too few for that to pay."""
    problem = laplace.problem
    every = len(problem.layout.subjects) // max(_FEWEST, _FEWEST_A_COORDINATE * len(problem.coordinates.names))
    if every < _LEAST_SAVING or not problem.coordinates.names:
        return laplace
    return Laplace(Problem(problem.formula, problem.layout.thinned(every // 2 * second, every), problem.coordinates))


def approached(laplace: Laplace, start: Point) -> tuple[Point, np.ndarray | None]:
    """The sample's maximum, with its curvature there; or the start, if that is no worse."""
    if (sample := on_a_sample(laplace)) is laplace:
        return start, None
    descent = descend(sample, sample.problem.coordinates, sample(start.x, None, ROUGH_MODES), None, _NEAR)
    if not (point := laplace(descent.point.x, None, ROUGH_MODES)).value < start.value:
        return start, None
    # The subjects' own gradients give a curvature to any coordinate that the sample knows nothing of.
    return point, Spectrum.of(_scaled_hessian(sample, point)).positive() + _OWN * outer_product(
        point, laplace.problem.coordinates
    )


def sure_hessian(laplace: Laplace, point: Point) -> np.ndarray | None:
    """The mean of two samples' Hessians, once they are positive and alike in every direction; or None.

    They are not where the data say little of a coordinate, or a few subjects decide it. Its row is then measured on
    everyone, which needs the point's gradient to be exact. At a saddle or on a ridge that does not help.
    """
    if (first := on_a_sample(laplace)) is laplace:
        return None
    both = np.array([_scaled_hessian(sample, point) for sample in (first, on_a_sample(laplace, second=True))])
    lengths, measured = Spectrum.of(outer_product(point, laplace.problem.coordinates)).scale, list[int]()
    while (way := _disputed(*both)) is not None:
        loadings = np.abs(way) * np.sqrt(np.abs(both.diagonal(0, 1, 2)).max(axis=0) + TINY)
        if (index := int(loadings.argmax())) in measured or len(measured) > _MOST_MEASURED * len(point.x):
            return None
        axis = lengths * (np.arange(len(lengths)) == index)
        both[:, index] = both[:, :, index] = gradient_changes(laplace, point, axis).sum(axis=1) / lengths[index]
        measured.append(index)
    return both.mean(axis=0)


def _scaled_hessian(sample: Laplace, whole: Point) -> np.ndarray:
    own, coordinates = sample(whole.x), sample.problem.coordinates
    return hessian(sample, coordinates, own, outer_product(own, coordinates)) * len(whole.values) / len(own.values)


def _disputed(first: np.ndarray, second: np.ndarray) -> np.ndarray | None:
    """A direction along which two Hessians differ by over a factor of `_ALIKE`, or are not clearly positive."""
    mean = Spectrum.of((first + second) / 2)
    axes = mean.directions()
    if mean.eigenvalues[0] < _POSITIVE:
        return axes[:, 0]
    gaps, ways = np.linalg.eigh(np.nan_to_num(axes.T @ (first - second) @ axes / 2))
    worst = np.abs(gaps).argmax()
    return axes @ ways[:, worst] if abs(gaps[worst]) > (_ALIKE - 1) / (_ALIKE + 1) else None
