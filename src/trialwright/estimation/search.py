"""The maximum of Laplace's approximation, from a start that may be far off."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from trialwright.estimation.coordinates import Coordinates
from trialwright.estimation.curvature import Spectrum, hessian
from trialwright.estimation.descent import descend, line_search
from trialwright.estimation.flats import Flat, find_flats, find_ridges
from trialwright.estimation.laplace import Laplace
from trialwright.estimation.problem import Objective, Point

_TOLERANCE = 1e-6  # of the Newton decrement: a thousandth of a standard error
_STALLED = 1e-2  # as near as a kink in the likelihood may let the search come
_FAR_START = 3.0  # log-likelihood per subject between the start and the optimum


@dataclass(frozen=True, eq=False)
class Optimum:
    point: Point
    curvature: np.ndarray  # the Hessian at or near the point, or an estimate of it
    converged: bool
    flats: Sequence[Flat]
    ridges: np.ndarray  # (coordinates, ridges)

    def on_ridges(self) -> np.ndarray:
        """Which coordinates take part in a ridge."""
        loadings = np.abs(self.ridges) * np.sqrt(np.abs(self.curvature.diagonal()))[:, None]
        return (loadings > 0.01 * loadings.max(axis=0, initial=0)).any(axis=1)

    def beats(self, other: "Optimum") -> bool:
        margin = 1e-3 if self.converged <= other.converged else -1e-3
        return self.point.value < other.point.value - margin


def maximise(laplace: Laplace, start: Point) -> Optimum:
    """A search that fails, began far off or ends on a plateau is tried again from other places."""
    best = settle(laplace, start)
    doubtful = not best.converged or start.value - best.point.value > _FAR_START * len(start.values)
    for restart in _restarts(laplace, start.x, best) if doubtful else ():
        if (other := _from(laplace, restart)) and other.beats(best):
            best = other
    for _ in range(3):
        plateaus = [flat for flat in best.flats if flat.edge is not None and flat.kind != "zero"]
        if not plateaus or not (other := _from(laplace, off_flats(best))) or not other.beats(best):
            break
        best = other
    return best


def off_flats(optimum: Optimum) -> np.ndarray:
    """The optimum's coordinates, with those that are on a plateau or a bound moved to where they matter."""
    x = optimum.point.x.copy()
    for flat in optimum.flats:
        x[flat.index] = x[flat.index] if flat.edge is None else flat.edge
    return x


def _from(laplace: Laplace, x: np.ndarray) -> Optimum | None:
    start = laplace(x)
    return settle(laplace, start) if math.isfinite(start.value) else None


def _restarts(laplace: Laplace, start: np.ndarray, reached: Optimum) -> Iterator[np.ndarray]:
    """First without the random effects that act through a log or a logit, which make the worst traps."""
    problem, coordinates = laplace.problem, laplace.problem.coordinates
    individuals = coordinates.model.structure.individuals
    bent = [f"sd_{name}" for name, own in individuals.items() if any(part.arguments for part in own.arguments)]
    bent = [name for name in bent if name in coordinates.names]
    if not bent:
        return
    simpler = Coordinates(
        coordinates.model.fix(dict.fromkeys(bent, 0.0)), problem.formula, coordinates.anchors, coordinates.pinned
    )
    inner = Laplace(replace(problem, coordinates=simpler))
    if math.isfinite((first := inner(simpler.locate(coordinates.natural(start)[0]))).value):
        values = simpler.natural(maximise(inner, first).point.x)[0]
        yield coordinates.locate(values | dict.fromkeys(bent, 0.3))


def settle(laplace: Laplace, point: Point) -> Optimum:
    """Descends, then checks the curvature, follows any that is negative, and polishes by Newton's method."""
    coordinates, curvature = laplace.problem.coordinates, None
    for _ in range(15):
        rough = descend(laplace, coordinates, point, curvature, 1e-3)
        point, guess = _with_positive_sds(laplace, rough.point, rough.curvature)
        measured = hessian(laplace, coordinates, point, guess)
        spectrum = Spectrum.of(measured)
        curvature = spectrum.positive(1e-8)
        moved = _follow_negative(laplace, coordinates, point, spectrum)
        fine = descend(laplace, coordinates, moved, curvature, _TOLERANCE, iterations=20 if moved is point else 0)
        before, point = point.value, laplace.from_cold(fine.point)
        if abs(before - point.value) < _STALLED and (fine.decrement <= _TOLERANCE or before - point.value < 1e-6):
            break
    converged = fine.decrement < _STALLED and abs(before - point.value) < _STALLED
    flats = find_flats(laplace, coordinates, point, measured)
    ordinary = (
        np.setdiff1d(np.arange(len(point.x)), [flat.index for flat in flats]) if flats else np.arange(len(point.x))
    )
    return Optimum(point, measured, converged, flats, find_ridges(point, measured, ordinary))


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
