"""Finds the parameters that an optimum does not pin down: at a bound, without effect, or tied to others."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Literal

import numpy as np

from trialwright.estimation.likelihood.coordinates import Coordinates
from trialwright.estimation.likelihood.problem import Objective, Point
from trialwright.estimation.search.curvature import Spectrum, gradient_changes
from trialwright.estimation.search.separation import idle

_NO_WORSE = 2e-3  # in log-likelihood
_EDGE = 0.5
_CLEARLY_WORSE = 3  # even by a coarse objective
_VAST = 20  # a standard error in a log or a logit


@dataclass(frozen=True)
class Flat:
    """One coordinate along which the likelihood does not fall."""

    index: int
    kind: Literal["zero", "bound", "infinite", "no effect"]
    rest: float  # where to leave it
    edge: float | None  # the nearest place where the likelihood does depend on it


def off_flats(x: np.ndarray, flats: Sequence[Flat]) -> np.ndarray:
    """The coordinates, with those that are on a plateau or a bound moved to where they matter."""
    x = x.copy()
    for flat in flats:
        x[flat.index] = x[flat.index] if flat.edge is None else flat.edge
    return x


def separated(flats: Sequence[Flat], coordinates: Coordinates) -> list[Flat]:
    """The coefficients that run off to infinity. The data decide that, and not the approximation."""
    return [flat for flat in flats if flat.kind == "infinite" and coordinates.kinds[flat.index] == "plain"]


def find_flats(
    objective: Objective,
    coordinates: Coordinates,
    point: Point,
    curvature: np.ndarray,
    noise: float = 0,
    coarse: Objective | None = None,
    known: Sequence[Flat] = (),
) -> list[Flat]:
    """At an ordinary optimum the squared scores add up to the curvature. Where they fall far short, we look.

    `noise` is that of the objective's values. `coarse` is a cheaper objective, for the long walk to a plateau's edge.
    `known` flats, of another approximation, stand unless the point has come back half-way to their edge.
    """
    information, stiffness = (point.gradients**2).sum(axis=1), curvature.diagonal()
    suspects = (
        (information <= 0.1 * np.abs(stiffness)) | (stiffness <= 0) | (coordinates.unitless & (information < 0.05))
    )
    suspects |= idle(coordinates, point)
    standing = [
        replace(flat, rest=float(point.x[flat.index]))
        for flat in known
        if flat.edge is not None and (point.x[flat.index] - flat.edge) / (flat.rest - flat.edge) > 0.5
    ]
    suspects[[flat.index for flat in standing]] = False
    found = (
        _examine(
            objective, coordinates, point, int(index), abs(stiffness[index]), _NO_WORSE + noise, coarse or objective
        )
        for index in np.flatnonzero(suspects)
    )
    flats = {flat.index: flat for flat in [*standing, *found] if flat}
    if gone := separated(list(flats.values()), coordinates):
        # What acts only on the scores that have become certain has no effect either, such as that arm's slope.
        at_edge = ((coarse or objective)(off_flats(point.x, gone), point, 1e-6).gradients ** 2).sum(axis=1)
        for index in np.flatnonzero(information < 1e-6 * at_edge).tolist():
            flats.setdefault(index, Flat(index, "no effect", float(point.x[index]), None))
    return [flats[index] for index in sorted(flats)]


def _examine(
    objective: Objective,
    coordinates: Coordinates,
    point: Point,
    index: int,
    stiffness: float,
    slack: float,
    coarse: Objective,
) -> Flat | None:
    here, kind = float(point.x[index]), coordinates.kinds[index]

    @cache
    def value(place: float, by: Objective) -> float:
        x = point.x.copy()
        x[index] = place
        return point.value if by is objective and place == here else by(x, point, 1e-6).value

    def rough_loss(place: float) -> float:
        return value(place, coarse) - value(here, coarse)

    def loss(place: float) -> float:
        return rough_loss(place) if rough_loss(place) > _CLEARLY_WORSE else value(place, objective) - point.value

    def ladder(direction: float) -> list[float]:
        if coordinates.unitless[index]:
            return [here + direction * 1.5 * k for k in range(1, 25 + int(min(max(-direction * here, 0), 150) / 1.5))]
        first = min(1 / math.sqrt(stiffness + 1e-300), (abs(here) + 1e-3) / 8)
        return [here + direction * first * 2.0**k for k in range(24)]

    def edge(direction: float) -> float | None:
        inside = here
        for place in ladder(direction):
            if not abs(change := rough_loss(place)) < _EDGE:
                return place if change < 50 else (place + inside) / 2
            inside = place
        return None

    if kind == "sd":
        if loss(0.0) > slack:
            return None
        error = 1 / math.sqrt(stiffness + 1e-300)
        if error < 1e3 * (1 + abs(here)):
            return Flat(index, "zero", 0.0, error)
        return Flat(index, "no effect", here, None) if (outer := edge(1)) is None else Flat(index, "zero", 0.0, outer)
    if kind == "angle":
        limit = math.pi * (math.floor(here / math.pi) + 0.5)
        if loss(limit) > slack:
            return None
        if abs(loss(limit + math.pi / 2)) < slack:
            return Flat(index, "no effect", here, None)
        return Flat(index, "bound", limit, limit - 0.4)

    onward = -1.0 if point.gradient[index] > 0 else 1.0
    for direction in (onward, -onward):
        ahead = here + direction * (
            6 if coordinates.unitless[index] else min(3 / math.sqrt(stiffness + 1e-300), abs(here) + 1)
        )
        if not -_EDGE < loss(ahead) < slack:
            continue
        back = edge(-direction)
        beyond = None if coordinates.unitless[index] else edge(direction)
        if (
            beyond is not None
            and rough_loss(beyond) > 0
            and (back is None or abs(beyond - here) < 100 * abs(back - here))
        ):
            continue  # the first probe was only too short; much further out, nodes would have lost the posterior
        if back is None:
            back, direction, ahead = edge(direction), -direction, here
        if back is None:
            return Flat(index, "no effect", here, None)
        bounded = coordinates.unitless[index] and coordinates.toward_bound(index, direction)
        return Flat(index, "bound" if bounded else "infinite", ahead if bounded else here, back)
    return None


def find_ridges(
    objective: Objective, coordinates: Coordinates, point: Point, hessian: np.ndarray, among: np.ndarray
) -> np.ndarray:
    """Combinations of these coordinates that no subject's likelihood depends on: columns, (coordinates, ridges).

    A ridge may also rise ever more slowly toward infinity, as when Emax and ED50 grow together; it shows as a vast
    error in a log. Ridges curve, so the Hessian sees them poorly, and the scores tell. These also vanish along
    parameters that one subject decides; but then the subjects' curvatures add up, where on a ridge they cancel.
    """
    block, logs = hessian[np.ix_(among, among)], (coordinates.unitless & ~coordinates.angles)[among]
    few = len(point.values) <= 2 * len(among)  # then the scores miss some directions, or all but miss them by chance
    spectrum = Spectrum.of(
        block if few else point.gradients[among] @ point.gradients[among].T, np.abs(block.diagonal())
    )
    vast = (np.abs(spectrum.directions(1e-16)[logs]) > _VAST).any(axis=0)
    blind = (
        spectrum.scale[:, None] * spectrum.vectors[:, vast | (np.abs(spectrum.eigenvalues) < (1e-5 if few else 1e-11))]
    )
    ridges = np.zeros((len(point.x), blind.shape[1]))
    if not blind.size:
        return ridges
    ridges[among] = blind @ np.linalg.eigh(blind.T @ block @ blind)[1]
    exact = objective(point.x, point, 1e-14)
    curvatures = np.array([ridge @ gradient_changes(objective, exact, ridge) for ridge in ridges.T])
    return ridges[:, few | ~(curvatures.sum(axis=1) > 1e-6 + np.abs(curvatures).sum(axis=1) / 2)]
