"""Fits to many data sets whose maxima all lie close to one point, as those of a trial's permutations do."""

import math
from dataclasses import dataclass

import numpy as np

from trialwright.data import Data
from trialwright.estimation.fitting import fit_of
from trialwright.estimation.likelihood.laplace import Laplace
from trialwright.estimation.likelihood.problem import Point
from trialwright.estimation.results.fit import Fit
from trialwright.estimation.search.curvature import Spectrum, hessian
from trialwright.estimation.search.descent import descend, outer_product
from trialwright.estimation.search.optimum import Optimum
from trialwright.estimation.search.solving import Solution, pose
from trialwright.modeling.model import Model

_TOLERANCE = 2e-5  # of the Newton decrement, which is the error in a likelihood-ratio statistic
_MOST_STEPS = 30


@dataclass(frozen=True, eq=False)
class Nearby:
    """Every fit descends from one start, with its modes and curvature, and looks for no other maximum."""

    start: Model
    method: str  # an approximation, or "exact"
    point: Point
    curvature: np.ndarray

    @classmethod
    @np.errstate(all="ignore")
    def of(cls, start: Model, method: str, example: Data) -> "Nearby | None":
        """None if the likelihood is not smooth at the start."""
        laplace = Laplace(pose(start, example, method))
        coordinates = laplace.problem.coordinates
        point = laplace(coordinates.locate(coordinates.model.values))
        if not math.isfinite(point.value) or len(point.detail.floored):
            return None
        measured = hessian(laplace, coordinates, point, outer_product(point, coordinates))
        return cls(start, method, point, Spectrum.of(measured).positive(1e-8))

    @np.errstate(all="ignore")
    def fit(self, data: Data, measure: bool) -> Fit | None:
        """None if the descent does not arrive. Unless `measure`, the fit's curvature is only the descent's estimate."""
        laplace = Laplace(pose(self.start, data, self.method))
        coordinates, first = laplace.problem.coordinates, laplace(self.point.x, self.point, 1e-6)
        if not math.isfinite(first.value):
            return None
        reached = descend(laplace, coordinates, first, self.curvature, _TOLERANCE, _MOST_STEPS)
        point, curvature = reached.point, reached.curvature
        if reached.decrement > _TOLERANCE:
            return None
        if measure:
            curvature = hessian(laplace, coordinates, laplace(point.x, point), curvature)
        optimum = Optimum("laplace", laplace, point, curvature, True)
        return fit_of(Solution(self.method, laplace, optimum), data)
