"""The point that a search starts from, and what each parameter does, which tells where else to start."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, fields, is_dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from trialwright.data import Data
from trialwright.estimation.likelihood.laplace import Laplace
from trialwright.estimation.likelihood.problem import Point
from trialwright.expressions.columns import TIMED, Number
from trialwright.expressions.graph import leaves
from trialwright.families.family import arguments_of
from trialwright.modeling.inputs import column_values
from trialwright.modeling.structure import Structure

_SMALL_SD, USUAL_SD = 0.05, 0.3


@dataclass(frozen=True)
class Roles:
    """Masks over the coordinates."""

    noise: np.ndarray  # positive parameters that move no distribution's centre
    shape: np.ndarray  # the other bounded parameters, such as a half-life
    bent: np.ndarray  # the standard deviations of effects that act through a log or a logit


def roles_of(laplace: Laplace) -> Roles:
    coordinates = laplace.problem.coordinates
    structure, names = coordinates.model.structure, coordinates.names
    central, bent = _central(structure), _bent(structure)
    bounded = coordinates.unitless & np.array([structure.parameters[name].kind == "population" for name in names], bool)
    noise = bounded & (coordinates.kinds == "log") & np.array([name not in central for name in names], bool)
    return Roles(noise, bounded & ~noise, np.array([name in bent for name in names], bool))


@lru_cache(maxsize=256)
def _central(structure: Structure) -> frozenset[str]:
    def centre(family: Any) -> Any:
        """By convention a distribution's first argument."""
        return centre(getattr(family, fields(family)[0].name)) if is_dataclass(family) and fields(family) else family

    roots = [*arguments_of([centre(family) for family in structure.endpoints.values()]), *structure.carried()]
    return frozenset(item.label for item in leaves(roots, "parameter"))


def _bent(structure: Structure) -> set[str]:
    return {
        structure.effect(name).sd
        for name, own in structure.individuals.items()
        if any(part.arguments for part in own.arguments)
    }


def data_scales(laplace: Laplace, data: Data) -> list[float]:
    """Values that suit a time, a dose or a rate, whatever the data's units: from the columns that the model uses."""
    columns = column_values(laplace.problem.formula.columns, data)
    measured = [columns[item] for kind in (*TIMED, Number) for item in columns if isinstance(item.label, kind)]
    medians = [float(np.median(values[values > 0])) for values in measured if (values > 0).any()]
    typical = [median for median in dict.fromkeys(medians) if median != 1][:2]
    return [*(scale for median in typical for scale in (median / 2, 1 / median, median / 10)), 1.0]


def defined_start(laplace: Laplace, data: Data) -> Point:
    """The model's own values, moved off the places where a search could not begin: bounds, and an sd of 0."""
    coordinates = laplace.problem.coordinates
    x = coordinates.start.copy()
    x[coordinates.sds & (x == 0)] = _SMALL_SD
    first = laplace(x, None, 1e-4)
    if math.isfinite(first.value):
        return first
    for other in _tamer(x, coordinates.kinds, roles_of(laplace).shape):
        if math.isfinite((point := laplace(other, None, 1e-4)).value):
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


def untried_starts(laplace: Laplace, data: Data) -> Iterator[Point]:
    """The user's own start, and then one with milder effects, for a search that does not go by way of Laplace."""
    start, coordinates = defined_start(laplace, data), laplace.problem.coordinates
    milder = laplace(np.where(coordinates.unitless, start.x, start.x / 4))
    yield from (widened(laplace, point, roles_of(laplace)) for point in (start, milder) if math.isfinite(point.value))


def _tamer(x: np.ndarray, kinds: np.ndarray, shape: np.ndarray) -> Iterator[np.ndarray]:
    """Starts ever further from the user's, for when the likelihood is undefined there."""
    x = np.where(kinds == "sd", np.minimum(x, USUAL_SD), x)
    yield x
    yield from (np.where(kinds == "plain", filler, x) for filler in (0, 0.1, 1))
    for distance in (2, -2, 5, -5):
        yield from (x + distance * (np.arange(len(x)) == index) for index in np.flatnonzero(shape))


def widened(laplace: Laplace, point: Point, roles: Roles) -> Point:
    """Widens whichever noise or standard deviation is far too small for the misfit, until none is.

    Scores that are hundreds of standard deviations out say nothing useful about the other parameters. Where the spread
    is about right, or too large, the slope in its log is no more than the number of things that it spreads.
    """
    layout, sds = laplace.problem.layout, laplace.problem.coordinates.sds & ~roles.bent
    counts = np.where(sds, len(layout.subjects), layout.observations)
    open_ = roles.noise | sds
    for _ in range(40):
        excess = np.where(sds, -point.gradient * point.x, np.abs(point.gradient)) * open_ / counts
        if excess.max(initial=0) < 3:
            break
        index = int(np.argmax(excess * np.where(sds, 1, 1e6 * (excess > 3))))
        x, stretch = point.x.copy(), min(math.log1p(excess[index]) / 2, 5)
        x[index] = (
            x[index] * math.exp(stretch) if sds[index] else x[index] - math.copysign(stretch, point.gradient[index])
        )
        trial = laplace(x, None, 1e-4)
        if trial.value < point.value:
            point = trial
        else:
            open_[index] = False
    return point
