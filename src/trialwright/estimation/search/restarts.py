"""The maximum of Laplace's approximation, from a start that may be far off."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

import numpy as np

from trialwright.data import Data
from trialwright.estimation.likelihood.laplace import Laplace
from trialwright.estimation.likelihood.problem import Point
from trialwright.estimation.search.curvature import Spectrum
from trialwright.estimation.search.descent import descend
from trialwright.estimation.search.flats import off_flats
from trialwright.estimation.search.search import Optimum, settle
from trialwright.estimation.search.starts import USUAL_SD, Roles, data_scales, defined_start, roles_of, widened


def maximise(laplace: Laplace, data: Data) -> Optimum:
    """A search that fails, began far off or ends on a plateau is tried again from other places."""
    roles, layout, coordinates = roles_of(laplace), laplace.problem.layout, laplace.problem.coordinates
    start = defined_start(laplace, data)
    best = settle(laplace, widened(laplace, start, roles))

    subjects, gain = len(layout.subjects), start.value - best.point.value
    far = gain > len(start.x) + max(3 * subjects, layout.observations / 2) / (6 if best.flats else 1)
    if far or not best.converged:
        fresh = _fresh_starts(laplace, start.x, best.point.x, roles)
        best = _best_from(laplace, fresh, best, roles, lambda optimum: not optimum.flats, 2)

    lost = _lost(laplace, start.x, best, roles)
    if (moved := lost if lost.any() or not far else roles.shape & (coordinates.kinds == "log")).any():
        neutral = next(_fresh_starts(laplace, start.x, best.point.x, roles))
        rescaled = (np.where(moved, math.log(scale), neutral) for scale in data_scales(laplace, data))
        best = _best_from(
            laplace, rescaled, best, roles, lambda optimum: not _lost(laplace, neutral, optimum, roles).any(), 3
        )

    for _ in range(3):
        plateaus = [
            flat
            for flat in best.flats
            if coordinates.kinds[flat.index] not in ("sd", "angle") and flat.edge is not None
        ]
        if not plateaus or not math.isfinite(
            (edge := laplace(off_flats(best.point.x, plateaus), best.point, 1e-6)).value
        ):
            break
        reached = descend(laplace, coordinates, edge, None, 0.02).point
        if reached.value > best.point.value - 1e-3 or not (other := settle(laplace, reached)).beats(best):
            break
        best = other
    return best


def _best_from(
    laplace: Laplace,
    starts: Iterable[np.ndarray],
    best: Optimum,
    roles: Roles,
    sound: Callable[[Optimum], bool],
    patience: int,
) -> Optimum:
    """Tries the starts in turn, until one leads to the best optimum again and that is sound, or so many have."""
    agreements = 0
    for x in starts:
        if other := _in_stages(laplace, x, roles):
            again = abs(other.point.value - best.point.value) < (1 if best.ragged or other.ragged else 1e-2)
            agreements, best = agreements + again, other if other.beats(best) else best
            if again and best.converged and (best.ragged or agreements >= patience or sound(best)):
                break
    return best


def _fresh_starts(laplace: Laplace, start: np.ndarray, reached: np.ndarray, roles: Roles) -> Iterator[np.ndarray]:
    """The user's start and the point reached so far, first with no effects at all and then with their own."""
    coordinates = laplace.problem.coordinates
    parameters = coordinates.model.structure.parameters
    effects = (coordinates.kinds == "plain") & np.array(
        [parameters[name].kind == "population" for name in coordinates.names], bool
    )
    for x in (np.where(effects, 0, start), np.where(effects, 0, reached), start, reached):
        yield np.where(roles.bent, USUAL_SD, np.where(coordinates.angles, 0, x))


def _lost(laplace: Laplace, start: np.ndarray, optimum: Optimum, roles: Roles) -> np.ndarray:
    """The positive shape parameters that have ended where they hardly matter, alone or with the others' help."""
    candidates = roles.shape & (laplace.problem.coordinates.kinds == "log")
    if not candidates.any():
        return candidates
    errors = np.linalg.norm(Spectrum.of(optimum.curvature).directions(1e-12), axis=1)
    strayed = np.abs(optimum.point.x - start) > 3
    lost = (errors > np.where(strayed, 1, 3)) | optimum.on_ridges() | (not optimum.converged)
    lost |= strayed & optimum.ragged  # at a cliff, the errors cannot be trusted to show it
    lost[[flat.index for flat in optimum.flats]] = True
    return candidates & lost


def _in_stages(laplace: Laplace, x: np.ndarray, roles: Roles) -> Optimum | None:
    """Holds the curves' shapes and the effects that act through them at first, since they make the worst traps."""
    point = laplace(np.where(roles.bent, 1e-3, x), None, 1e-4)
    if not math.isfinite(point.value):
        return None
    point = widened(laplace, point, roles)
    for held in (roles.shape | roles.bent, roles.bent):
        if held.any():
            point = _descend_holding(laplace, point, held)
    point = laplace(np.where(roles.bent, x, point.x))
    return settle(laplace, point) if math.isfinite(point.value) else None


def _descend_holding(laplace: Laplace, point: Point, held: np.ndarray) -> Point:
    def objective(x: np.ndarray, near: Point | None, tolerance: float) -> Point:
        whole = laplace(x, near, tolerance)
        return replace(whole, gradient=whole.gradient * ~held, gradients=whole.gradients * ~held[:, None])

    return descend(objective, laplace.problem.coordinates, objective(point.x, point, 1e-4), None, 0.1, 100).point
