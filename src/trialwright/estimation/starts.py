"""The point that a search starts from."""

import math

import numpy as np

from trialwright.data import Data
from trialwright.errors import InputError
from trialwright.estimation.laplace import Laplace
from trialwright.estimation.problem import Point

_SMALL_SD = 0.05


def defined_start(laplace: Laplace, data: Data) -> Point:
    """The model's own values, moved off the places where a search could not begin: bounds, and an sd of 0."""
    coordinates = laplace.problem.coordinates
    x = coordinates.locate(coordinates.model.values)
    x[coordinates.sds & (x == 0)] = _SMALL_SD
    first = laplace(x, None, 1e-4)
    if math.isfinite(first.value):
        return first
    zeros = (x == 0) & (coordinates.kinds == "plain")
    bounded = coordinates.unitless & ~coordinates.angles
    for other in (np.where(bounded, np.clip(x, -1, 1), x), np.where(zeros, 0.1, np.where(bounded, 0, x))):
        if math.isfinite((point := laplace(other, None, 1e-4)).value):
            return point
    undefined = ~np.isfinite(first.values + first.scores.sum(axis=0))
    subject = laplace.problem.layout.subjects[undefined.argmax()]
    raise InputError(
        f"The likelihood is undefined at the starting values for {max(undefined.sum(), 1)} of {len(undefined)} "
        f"subjects, among them the one that begins at {data.place(int(data.starts[subject]))}. Look for a noise, "
        "mean or probability outside its range, a division by 0, or the log of a number that is not positive. "
        "lower= and upper= keep a parameter in range."
    )
