"""In a large trial, a sample of the subjects shows the way to the maximum, and its curvature, for far less work.

The search still ends on all subjects, so the sample decides how soon it arrives, and not where.
"""

import numpy as np

from trialwright.estimation.likelihood.laplace import Laplace
from trialwright.estimation.likelihood.problem import Point, Problem
from trialwright.estimation.search.curvature import Spectrum, gradient_changes, hessian
from trialwright.estimation.search.descent import descend, outer_product
from trialwright.estimation.search.starts import ROUGH_MODES

_FEWEST, _FEWEST_A_COORDINATE = 800, 40  # subjects in a sample
_LEAST_SAVING = 5
_NEAR = 0.1  # a decrement. The sample's maximum is further than that from everyone's, so going on gains nothing.
_SAME = 1  # a distance between the subjects' log-likelihoods, which is about one in standard errors
_ALIKE, _POSITIVE = 3, 1e-4  # a factor between two Hessians; and an eigenvalue, without units
_OWN = 0.02  # the share of the gradients' outer product that is added to a sample's Hessian
_MOST_MEASURED, _NEW = 1 / 4, 0.1  # of the coordinates; and the least part of a direction that has not been measured


def on_a_sample(laplace: Laplace, second: bool = False) -> Laplace:
    """The same objective for one of two samples of the subjects; or itself, if they are too few for that to pay."""
    problem = laplace.problem
    every = len(problem.layout.subjects) // max(_FEWEST, _FEWEST_A_COORDINATE * len(problem.coordinates.names))
    if every < _LEAST_SAVING or not problem.coordinates.names:
        return laplace
    return Laplace(Problem(problem.formula, problem.layout.thinned(every // 2 * second, every), problem.coordinates))


def approached(laplace: Laplace, start: Point, known: Point | None = None) -> tuple[Point, np.ndarray | None]:
    """The sample's maximum, with its curvature there; or the start, if that is no worse.

    If the sample goes to the same place from a better maximum that is `known`, it is that maximum itself.
    """
    if (sample := on_a_sample(laplace)) is laplace:
        return start, None

    def reached_from(point: Point) -> Point:
        return descend(sample, sample.problem.coordinates, sample(point.x, None, ROUGH_MODES), None, _NEAR).point

    reached = reached_from(start)
    if not (point := laplace(reached.x, None, ROUGH_MODES)).value < start.value:
        return start, None
    if known and point.value > known.value and np.linalg.norm(reached.values - reached_from(known).values) < _SAME:
        return known, None
    # The subjects' own gradients give a curvature to any coordinate that the sample knows nothing of.
    return point, Spectrum.of(_scaled_hessian(sample, point)).positive() + _OWN * outer_product(
        point, laplace.problem.coordinates
    )


def sure_hessian(laplace: Laplace, point: Point) -> np.ndarray | None:
    """The mean of two samples' Hessians, once they are positive and alike in every direction; or None.

    They are not where the data say little of a coordinate, or a few subjects decide it. That way is then measured on
    everyone, which needs the point's gradient to be exact. At a saddle or on a ridge that does not help.
    """
    if (first := on_a_sample(laplace)) is laplace:
        return None
    both = np.array([_scaled_hessian(sample, point) for sample in (first, on_a_sample(laplace, second=True))])
    # Along these axes the Hessian is near the identity, so an exact row does not upset the others' correlations.
    axes = Spectrum.of(outer_product(point, laplace.problem.coordinates)).directions()
    back, measured = np.linalg.inv(axes), np.empty((0, len(point.x)))
    while (way := _disputed(*both)) is not None:
        whole = back @ way
        new = whole - measured @ whole @ measured
        if not np.linalg.norm(new) > _NEW * np.linalg.norm(whole) or len(measured) > _MOST_MEASURED * len(point.x):
            return None
        measured = np.vstack([measured, new := new / np.linalg.norm(new)])
        direction, dual = axes @ new, new @ back
        missed = gradient_changes(laplace, point, direction).sum(axis=1) - both @ direction
        half = (missed - (missed @ direction)[:, None] * dual / 2)[:, :, None] * dual  # Powell's symmetric update
        both += half + half.mT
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
