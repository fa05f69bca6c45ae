"""Finds the parameters that a maximum does not pin down: at a bound, without effect, or tied to others."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from trialwright.estimation.likelihood.coordinates import Coordinates
from trialwright.estimation.likelihood.laplace import Laplace
from trialwright.estimation.likelihood.nodes import NodeSum
from trialwright.estimation.likelihood.problem import Objective, Point
from trialwright.estimation.search.curvature import EXACT_MODES, TINY, Spectrum, gradient_changes
from trialwright.estimation.search.separation import idle

_NO_WORSE, _MATTERS, _OVERSHOT = 2e-3, 0.5, 50  # losses of log-likelihood
_FALLS_SHORT = 0.1  # the squared gradients over the curvature; at an ordinary maximum it is 1
_WEAK, _VAST = 4.5, 20  # standard errors of a log or a logit: worth a probe; and as good as infinite
_PROBE_MODES = 1e-6  # the subjects' Newton decrements
_FAR_IN_LOG, _RUNG_IN_LOG, _RUNGS = 6, 1.5, 24  # a probe toward a bound; and the walk back to where it matters
_LOPSIDED = 100  # a plateau that reaches so much further to one side than to the other is taken to have no end
_INSIDE_ANGLE = 0.4  # from a correlation of 1 to 0.92
_LEVEL_GRADIENTS, _LEVEL_HESSIAN = 1e-11, 1e-5  # eigenvalues, without units, that are 0 but for rounding


@dataclass(frozen=True)
class Undetermined:
    """One coordinate along which the likelihood does not fall."""

    index: int
    kind: Literal["zero", "bound", "infinite", "no effect"]
    rest: float  # where to leave it
    edge: float | None = None  # the nearest place where the likelihood does depend on it


def at_edges(x: np.ndarray, undetermined: Sequence[Undetermined]) -> np.ndarray:
    """The coordinates, with those that are on a plateau or a bound moved to where they matter."""
    edges = {item.index: item.edge for item in undetermined if item.edge is not None}
    return np.array([edges.get(index, value) for index, value in enumerate(x)])


def separated(undetermined: Sequence[Undetermined], coordinates: Coordinates) -> list[Undetermined]:
    """The coefficients that run off to infinity. The data decide that, and not the approximation."""
    return [item for item in undetermined if item.kind == "infinite" and coordinates.kinds[item.index] == "plain"]


def suspects(coordinates: Coordinates, point: Point, curvature: np.ndarray) -> np.ndarray:
    """At an ordinary maximum the subjects' squared gradients add up to the curvature. Along these they fall short."""
    information, stiffness = (point.gradients**2).sum(axis=1), curvature.diagonal()
    short = (information <= _FALLS_SHORT * np.abs(stiffness)) | (stiffness <= 0) | idle(coordinates, point)
    return short | (coordinates.unitless & (information < _WEAK**-2))


def find_undetermined(
    objective: Objective,
    laplace: Laplace,
    point: Point,
    curvature: np.ndarray,
    noise: float = 0,
    known: Sequence[Undetermined] = (),
) -> list[Undetermined]:
    """Probes the `suspects`.

    `noise` is that of the objective's values. The separated coefficients among those `known` from another
    approximation stand, unless the point has come half-way back to their edge.
    """
    coordinates = laplace.problem.coordinates
    information, stiffness = (point.gradients**2).sum(axis=1), curvature.diagonal()
    found = {
        item.index: replace(item, rest=float(point.x[item.index]))
        for item in separated(known, coordinates)
        if item.edge is not None and (point.x[item.index] - item.edge) / (item.rest - item.edge) > 1 / 2
    }
    for index in set(np.flatnonzero(suspects(coordinates, point, curvature)).tolist()) - set(found):
        probe = _Probe(objective, laplace, point, index, (abs(stiffness[index]) + TINY) ** -0.5, _NO_WORSE + noise)
        if item := {"sd": probe.at_zero, "angle": probe.at_limit}.get(coordinates.kinds[index], probe.on_plateau)():
            found[index] = item
    if gone := separated(list(found.values()), coordinates):
        # What acts only on the scores that have become certain has no effect either, such as that arm's slope.
        at_edge = (laplace(at_edges(point.x, gone), None, _PROBE_MODES).gradients ** 2).sum(axis=1)
        for index in np.flatnonzero(information < _FALLS_SHORT**6 * at_edge).tolist():
            found.setdefault(index, Undetermined(index, "no effect", float(point.x[index])))
    return [found[index] for index in sorted(found)]


@dataclass(frozen=True, eq=False)
class _Probe:
    """Moves one coordinate, and holds the others."""

    objective: Objective
    laplace: Laplace  # cheap, and good however far it goes: for the walk to a plateau's edge
    point: Point
    index: int
    standard_error: float  # as the curvature has it, which may be meaningless
    slack: float  # a loss that counts as none

    def at_zero(self) -> Undetermined | None:
        if self._loss(0.0) > self.slack:
            return None
        credible = self.standard_error < _VAST**2 * (1 + abs(self._here))
        if (edge := self.standard_error if credible else self._edge(1)) is None:
            return Undetermined(self.index, "no effect", self._here)
        return Undetermined(self.index, "zero", 0.0, edge)

    def at_limit(self) -> Undetermined | None:
        limit = math.pi * (math.floor(self._here / math.pi) + 1 / 2)  # the nearest angle whose sine is 1 or -1
        if self._loss(limit) > self.slack:
            return None
        if abs(self._loss(limit + math.pi / 2)) < self.slack:
            return Undetermined(self.index, "no effect", self._here)
        return Undetermined(self.index, "bound", limit, limit - _INSIDE_ANGLE)

    def on_plateau(self) -> Undetermined | None:
        coordinates, here = self.laplace.problem.coordinates, self._here
        in_log, onward = coordinates.unitless[self.index], -1.0 if self.point.gradient[self.index] > 0 else 1.0
        for way in (onward, -onward):
            ahead = here + way * (_FAR_IN_LOG if in_log else min(3 * self.standard_error, abs(here) + 1))
            if not -_MATTERS < self._loss(ahead) < self.slack:
                continue
            back = self._edge(-way)
            beyond = None if in_log else self._edge(way)
            near = beyond is not None and (back is None or abs(beyond - here) < _LOPSIDED * abs(back - here))
            if near and self._rough_loss(beyond or 0) > 0:
                continue  # it falls on this side too, so the first probe was only too short
            if back is None:
                back, way, ahead = self._edge(way), -way, here
            if back is None:
                return Undetermined(self.index, "no effect", here)
            bounded = in_log and coordinates.toward_bound(self.index, way)
            return Undetermined(self.index, "bound" if bounded else "infinite", ahead if bounded else here, back)
        return None

    def _edge(self, way: float) -> float | None:
        """The first place that way where the likelihood has changed: by even steps in a log, or else by doubling."""
        if self.laplace.problem.coordinates.unitless[self.index]:
            rungs = _RUNGS + int(np.clip(-way * self._here / _RUNG_IN_LOG, 0, 4 * _RUNGS))  # back to 0, and then on
            distances = _RUNG_IN_LOG * np.arange(1, rungs + 1)
        else:
            distances = min(self.standard_error, (abs(self._here) + 1e-3) / 8) * 2.0 ** np.arange(_RUNGS)
        inside = self._here
        for place in (self._here + way * distances).tolist():
            if not abs(change := self._rough_loss(place)) < _MATTERS:
                return place if change < _OVERSHOT else (place + inside) / 2
            inside = place
        return None

    @property
    def _here(self) -> float:
        return float(self.point.x[self.index])

    @cached_property
    def _rough(self) -> Point:
        return self.point if self.objective is self.laplace else self.laplace(self.point.x, None, _PROBE_MODES)

    def _loss(self, place: float) -> float:
        return self.objective(self._moved(place), self.point, _PROBE_MODES).value - self.point.value

    def _rough_loss(self, place: float) -> float:
        return self.laplace(self._moved(place), self._rough, _PROBE_MODES).value - self._rough.value

    def _moved(self, place: float) -> np.ndarray:
        return np.where(np.arange(len(self.point.x)) == self.index, place, self.point.x)


def find_ridges(objective: Laplace | NodeSum, point: Point, hessian: np.ndarray, among: np.ndarray) -> list[np.ndarray]:
    """Combinations of these coordinates that no subject's likelihood depends on.

    A ridge may also rise ever more slowly toward infinity, as when Emax and ED50 grow together; it shows as a vast
    error in a log. Ridges curve, so the Hessian sees them poorly, and the subjects' gradients tell. These also vanish
    along parameters that one subject decides; but then the subjects' curvatures add up, where on a ridge they cancel.
    """
    coordinates, block, gradients = objective.problem.coordinates, hessian[np.ix_(among, among)], point.gradients[among]
    few = len(point.values) <= 2 * len(among)  # then the gradients miss some directions, or nearly so, by chance
    spectrum = Spectrum.of(block if few else gradients @ gradients.T, np.abs(block.diagonal()))
    logs = (coordinates.unitless & ~coordinates.angles)[among]
    level = np.abs(spectrum.eigenvalues) < (_LEVEL_HESSIAN if few else _LEVEL_GRADIENTS)
    level |= (np.abs(spectrum.directions(TINY)[logs]) > _VAST).any(axis=0)
    if not level.any():
        return []
    blind, ridges = spectrum.scale[:, None] * spectrum.vectors[:, level], np.zeros((level.sum(), len(point.x)))
    ridges[:, among] = (blind @ np.linalg.eigh(blind.T @ block @ blind)[1]).T
    exact = objective(point.x, point, EXACT_MODES)
    curvatures = np.array([ridge @ gradient_changes(objective, exact, ridge) for ridge in ridges])
    return list(ridges[few | ~(curvatures.sum(axis=1) > _LEVEL_HESSIAN / 10 + np.abs(curvatures).sum(axis=1) / 2)])
