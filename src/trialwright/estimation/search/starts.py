"""Makes a start usable: the likelihood must be defined there, and the noise wide enough for the misfit."""

import math
from collections.abc import Iterator

import numpy as np

from trialwright.data import Data
from trialwright.estimation.likelihood.laplace import Laplace
from trialwright.estimation.likelihood.problem import Point
from trialwright.estimation.prediction import typical_values
from trialwright.estimation.search.roles import Roles

ROUGH_MODES = 1e-4  # the subjects' Newton decrements, where the gradient need only point the way
USUAL_SD = 0.3  # of an effect on a log or a logit
_SMALL_SD = 0.05  # in place of 0, where the gradient vanishes by symmetry
_MISFIT = 3  # the mean squared residual, less 1, beyond which a spread is too narrow
_MOST_WIDENINGS, _LONGEST_WIDENING = 40, 5  # the second in the log


def defined_start(laplace: Laplace, data: Data, roles: Roles) -> Point:
    """The model's own values or, if the likelihood is undefined there, the first tamer ones where it is not."""
    coordinates = laplace.problem.coordinates
    own = np.where(coordinates.sds & (coordinates.start == 0), _SMALL_SD, coordinates.start)
    if math.isfinite((first := laplace(own, None, ROUGH_MODES)).value):
        return first
    if coordinates.model.structure.compartments:  # a fault of the typical subject's has an error that says where
        typical_values(coordinates.model, data, laplace.problem.layout.tolerance)
    for other in _tamer(np.where(coordinates.sds, np.minimum(own, USUAL_SD), own), roles):
        if math.isfinite((point := laplace(other, None, ROUGH_MODES)).value):
            return point
    undefined = ~np.isfinite(first.values + first.gradients.sum(axis=0))
    subject = laplace.problem.layout.subjects[undefined.argmax()]
    raise data.error(
        lambda place: (
            f"The likelihood is undefined at the starting values for {max(undefined.sum(), 1)} of {len(undefined)} "
            f"subjects, among them the one that begins at {place(int(data.starts[subject]))}. Look for a noise, "
            "mean or probability outside its range, a division by 0, or the log of a number that is not positive. "
            "lower= and upper= keep a parameter in range."
        )
    )


def _tamer(x: np.ndarray, roles: Roles) -> Iterator[np.ndarray]:
    """Ever further from x: with like values for all coefficients, and then with each shape moved in its log."""
    yield x
    yield from (np.where(roles.coefficients, filler, x) for filler in (0, 0.1, 1))
    for distance in (2, -2, 5, -5):
        yield from (x + distance * axis for axis in np.eye(len(x))[roles.shapes])


def widened(laplace: Laplace, point: Point, roles: Roles) -> Point:
    """Widens whichever noise or standard deviation is far too small for the misfit, until none is.

    Scores that are hundreds of standard deviations out say nothing useful about the other parameters. For n normal
    residuals z, the slope in the log of their spread is n (mean z^2 - 1), which shows the misfit and its remedy.
    """
    layout, sds = laplace.problem.layout, laplace.problem.coordinates.sds & ~roles.nonlinear
    counts, untried = np.where(sds, len(layout.subjects), layout.observations), roles.noise | sds
    for _ in range(_MOST_WIDENINGS):
        # A noise may be a precision, which widens as it falls; so its slope counts with either sign.
        misfit = np.where(sds, -point.gradient * point.x, np.abs(point.gradient)) * untried / counts
        if not (narrow := np.flatnonzero(misfit > _MISFIT)).size:
            break
        index, x = max(narrow, key=lambda k: (roles.noise[k], misfit[k])), point.x.copy()
        step = min(math.log1p(misfit[index]) / 2, _LONGEST_WIDENING)
        x[index] = x[index] * math.exp(step) if sds[index] else x[index] - math.copysign(step, point.gradient[index])
        if (trial := laplace(x, None, ROUGH_MODES)).value < point.value:
            point = trial
        else:
            untried[index] = False
    return point
