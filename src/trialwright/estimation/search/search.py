"""A local maximum of Laplace's approximation, checked by its curvature."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from trialwright.estimation.likelihood.coordinates import Coordinates
from trialwright.estimation.likelihood.laplace import Laplace
from trialwright.estimation.likelihood.problem import Objective, Point
from trialwright.estimation.search.curvature import Spectrum, hessian
from trialwright.estimation.search.descent import Descent, descend, descend_in_logs, line_search, outer_product
from trialwright.estimation.search.flats import Flat, find_flats, find_ridges
from trialwright.estimation.search.separation import drawn_in

_TOLERANCE = 1e-6  # of the Newton decrement: a thousandth of a standard error
_ROUGH = 1e-3
_LITTLE = 1e-2  # a gain in log-likelihood
_KINKED = 0.5  # the decrement that may be left where no step helps, since the model has a kink
_JUMP = 0.3  # in log-likelihood, as a subject's mode vanishes
_MOST_ROUNDS = 12


@dataclass(frozen=True, eq=False)
class Optimum:
    point: Point
    curvature: np.ndarray  # the Hessian at or near the point, or an estimate of it
    converged: bool
    flats: Sequence[Flat]
    ridges: np.ndarray  # (coordinates, ridges)
    # Whether the search ended at a cliff, where a subject's mode vanishes. Laplace's approximation jumps there and
    # has no Hessian, so the curvature is the scores' outer product.
    ragged: bool = False
    separated: bool = False  # completely, so that no parameter has an estimate

    def on_ridges(self) -> np.ndarray:
        """Which coordinates take part in a ridge."""
        loadings = np.abs(self._loadings())
        return (loadings > 0.01 * loadings.max(axis=0, initial=0)).any(axis=1)

    def determined(self) -> np.ndarray:
        """The coordinates that are left when the flat ones are held, and one on each ridge."""
        held, loadings = [flat.index for flat in self.flats], self._loadings()
        for k in range(loadings.shape[1]):
            held.append(int(np.abs(loadings[:, k]).argmax()))
            loadings = loadings - np.outer(loadings[:, k] / loadings[held[-1], k], loadings[held[-1]])
        return np.setdiff1d(np.arange(len(self.point.x)), held)

    def _loadings(self) -> np.ndarray:
        return self.ridges * np.sqrt(np.abs(self.curvature.diagonal()))[:, None]

    def beats(self, other: "Optimum") -> bool:
        margin = 1e-3 if self.converged <= other.converged else -1e-3
        return self.point.value < other.point.value - margin


def settle(laplace: Laplace, point: Point) -> Optimum:
    """Descends, then checks the curvature, follows any that is negative, and polishes by Newton's method."""
    coordinates, curvature, lowest, checked = laplace.problem.coordinates, None, point, False
    for _ in range(_MOST_ROUNDS):
        rough = _approach(laplace, point, curvature)
        earlier, lowest = lowest, min(lowest, rough.point, key=lambda reached: reached.value)
        if len(lowest.detail.floored) and rough.decrement > _LITTLE:
            if lowest.value > earlier.value - _JUMP:
                return _judged(laplace, lowest, outer_product(lowest, coordinates), True, ragged=True)
            point, curvature = laplace(lowest.x, lowest), None
            continue
        point, guess = _with_positive_sds(laplace, drawn_in(laplace, coordinates, rough.point), rough.curvature)
        measured = hessian(laplace, coordinates, point, guess)
        spectrum = Spectrum.of(measured)
        curvature = spectrum.positive(1e-8)
        moved = _follow_negative(laplace, coordinates, point, spectrum)
        polishing = moved is point
        fine = descend(laplace, coordinates, moved, curvature, _TOLERANCE, iterations=10 if polishing else 0)
        gain, point = point.value - fine.point.value, fine.point
        if gain < _LITTLE and (fine.decrement <= _TOLERANCE or gain < 1e-4):
            # Only once: two modes of nearly equal height would change places for ever.
            point, checked = point if checked else laplace.from_cold(point), True
            if point is not fine.point:
                continue
            if len(point.detail.floored) and max(fine.decrement, -spectrum.eigenvalues.min(initial=0)) > _LITTLE:
                return _judged(laplace, point, outer_product(point, coordinates), True, ragged=True)
            return _judged(laplace, point, measured, fine.decrement < _KINKED)
        if fine.cut_short and polishing:
            further = descend_in_logs(laplace, coordinates, point, fine.curvature, 10 * _TOLERANCE)
            point, curvature = further.point, further.curvature
    return _judged(laplace, point, outer_product(point, coordinates), False)


def _approach(laplace: Laplace, point: Point, curvature: np.ndarray | None) -> Descent:
    """A descent that is slow to end may be in a curved valley."""
    coordinates = laplace.problem.coordinates
    plain = descend(laplace, coordinates, point, curvature, _ROUGH, iterations=15 + len(point.x))
    return descend_in_logs(laplace, coordinates, plain.point, plain.curvature, _ROUGH) if plain.cut_short else plain


def _judged(laplace: Laplace, point: Point, curvature: np.ndarray, settled: bool, ragged: bool = False) -> Optimum:
    coordinates = laplace.problem.coordinates
    point = drawn_in(laplace, coordinates, point)
    flats = find_flats(laplace, coordinates, point, curvature, _JUMP if ragged else 0)
    ordinary = np.ones(len(point.x), dtype=bool)
    ordinary[[flat.index for flat in flats]] = False
    # A decrement is only as good as its Hessian. At a maximum, the subjects' scores must also cancel.
    slight = (coordinates.kinds != "plain") & (np.abs(point.gradient * np.where(coordinates.sds, point.x, 1)) < 0.3)
    cancel = (point.gradient**2 <= (4 if ragged else 2) * (point.gradients**2).sum(axis=1))[ordinary & ~slight].all()
    ridges = find_ridges(laplace, coordinates, point, curvature, np.flatnonzero(ordinary))
    return Optimum(point, curvature, settled and bool(cancel), flats, ridges, ragged)


def _with_positive_sds(laplace: Laplace, point: Point, curvature: np.ndarray) -> tuple[Point, np.ndarray]:
    """The same model with no standard deviation below 0, evaluated exactly; and the curvature to go with it."""
    coordinates = laplace.problem.coordinates
    if not (point.x[coordinates.sds] < 0).any():
        return laplace(point.x, point), curvature
    x = np.where(
        coordinates.unitless & ~coordinates.angles, point.x, coordinates.locate(coordinates.natural(point.x)[0])
    )
    signs = np.where(x * point.x < 0, -1, 1)
    turned = laplace(x)
    return (
        (turned, curvature * signs * signs[:, None])
        if turned.value < point.value + 1e-3
        else (laplace(point.x, point), curvature)
    )


def _follow_negative(objective: Objective, coordinates: Coordinates, point: Point, spectrum: Spectrum) -> Point:
    if not len(point.x) or spectrum.eigenvalues[0] > -1e-4:
        return point
    direction = spectrum.directions(1e-2)[:, 0]
    direction *= -1 if direction @ point.gradient > 0 else 1
    direction /= max(1, np.abs(direction[coordinates.unitless]).max(initial=0))
    for length in (1, -1, 0.1, 0.01):
        trial = objective(point.x + length * direction, point, 1e-10)
        if trial.value < point.value - 1e-5:
            return (
                line_search(objective, trial, length * direction, longest=10)[0]
                if trial.gradient @ direction * length < 0
                else trial
            )
    return point
