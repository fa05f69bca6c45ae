"""Standard errors and intervals, from the Hessian or the sandwich."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import chain
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from trialwright.errors import InputError
from trialwright.estimation.likelihood.nodes import NodeSum
from trialwright.estimation.likelihood.problem import Objective, Point
from trialwright.estimation.search import importance, quadrature
from trialwright.estimation.search.curvature import EXACT_MODES, TINY, Spectrum, gradient_changes, hessian
from trialwright.estimation.search.solving import Solution
from trialwright.modeling.structure import Parameter
from trialwright.output.progress import counting

_HESSIAN_ROUND = 2000  # draws that the estimates have not been fitted to
_SUBJECTS_TO_HALVE = (100, 800, 3200)  # at each, the Hessian takes half the draws: many subjects' noise averages out
_ALIKE = 2e-3  # a relative difference in the gradients, which makes about as much in the standard errors
ERRORS = {
    "hessian": "the Hessian",
    "sandwich": "the sandwich",
    "adjusted": "the sandwich, adjusted for small samples",
}


def check_level(level: float) -> None:
    if not isinstance(level, Real) or not 0 < level < 1:
        raise InputError(f"level= is between 0 and 1, such as 0.95, not {level!r}.")


def check_errors(errors: str) -> None:
    if errors not in ERRORS:
        raise InputError(f"errors= is one of {', '.join(map(repr, ERRORS))}, not {errors!r}.")


@counting("Standard errors", "evaluations")
@np.errstate(all="ignore")
def covariance(solution: Solution, errors: str) -> np.ndarray:
    """Of `model.estimated` on their natural scale; NaN for those that have no standard error.

    The sandwich's filling, the subjects' gradients s, falls short where a subject has leverage: under the model,
    E[s s'] = H_i - H_i inv(H) H_i. "adjusted" adds the last term back, so an arm of one subject gets a true error.
    """
    optimum, objective, coordinates = solution.optimum, solution.optimum.objective, solution.problem.coordinates
    if optimum.separated:
        return np.full((len(coordinates.model.estimated),) * 2, np.nan)
    point = optimum.point if isinstance(objective, NodeSum) else objective(optimum.point.x, optimum.point, EXACT_MODES)
    guess, ordinary = Spectrum.of(optimum.curvature).positive(), optimum.determined()
    if solution.method == "quadrature" and len(ordinary) == len(point.x):
        objective, point = _cheapest(solution, Spectrum.of(guess).directions())
    if optimum.discontinuous:
        measured = point.gradients[ordinary] @ point.gradients[ordinary].T
    elif isinstance(objective, NodeSum) and solution.method == "importance":
        measured = _sampled_hessian(objective, point, guess + np.diag(1e-2 * coordinates.unitless), ordinary)
    else:
        measured = hessian(objective, coordinates, point, guess)[np.ix_(ordinary, ordinary)]
    spectrum = Spectrum.of(measured)
    axes = np.zeros((len(point.x), len(ordinary)))
    axes[ordinary] = spectrum.directions(1e-300)

    gradients = axes.T @ point.gradients
    filling = np.eye(len(ordinary)) if errors == "hessian" else gradients @ gradients.T
    if errors == "adjusted":
        filling += _leverage(objective, optimum.evaluated() if optimum.extrapolated else point, axes)
    matrix = axes @ filling @ axes.T

    values, slopes = coordinates.natural(point.x)
    unknown = optimum.on_ridges() | (spectrum.eigenvalues <= 0).any()
    for item in optimum.undetermined:  # a correlation at the limit that the others set still moves with them
        unknown[item.index] |= not (
            item.kind == "bound"
            and coordinates.angles[item.index]
            and abs(values[coordinates.names[item.index]]) < 0.9999
        )
    known = np.isin(list(values), np.array(coordinates.names, dtype=str)[~unknown])
    natural = np.where(np.outer(known, known), slopes.T @ matrix @ slopes, np.nan)
    estimated = np.isin(list(values), coordinates.model.estimated)
    return natural[np.ix_(estimated, estimated)]


def _cheapest(solution: Solution, axes: np.ndarray) -> tuple[Objective, Point]:
    """Laplace's formula, or the fewest nodes, that give the subjects' gradients along each axis as the fit did."""
    nodes, true = solution.optimum.objective, solution.optimum.point
    assert isinstance(nodes, NodeSum)
    sizes = np.linalg.norm(axes.T @ true.gradients, axis=1)
    candidates: Iterable[Objective] = chain([solution.laplace], quadrature.coarser(nodes))
    for objective in candidates:
        rough = objective(true.x, None, EXACT_MODES)
        if (np.linalg.norm(axes.T @ (rough.gradients - true.gradients), axis=1) < _ALIKE * sizes).all():
            return objective, rough
    return nodes, true


def _leverage(objective: Objective, point: Point, axes: np.ndarray) -> np.ndarray:
    """The sum of H_i inv(H) H_i, along axes in which H is the identity.

    Each subject's expected H_i lies between 0 and H, so the sum is at most H. The observed ones can be far larger
    where they cancel, along a parameter that the data say little of; that is noise, and is cut off.
    """
    total = np.zeros((axes.shape[1],) * 2)
    for axis in axes.T:
        change = axes.T @ gradient_changes(objective, point, axis)
        total += change @ change.T
    eigenvalues, vectors = np.linalg.eigh(np.nan_to_num(total))
    return vectors * np.minimum(eigenvalues, 1) @ vectors.T


def _sampled_hessian(objective: NodeSum, point: Point, guess: np.ndarray, among: np.ndarray) -> np.ndarray:
    """In the coordinates `among`, from two replicates of fresh draws, whose difference shows the noise."""
    halvings = np.searchsorted(_SUBJECTS_TO_HALVE, len(point.values), "right")
    fewer = np.maximum(objective.rule.levels - halvings, importance.FEWEST_LEVEL)
    nodes = importance.redrawn(objective, fewer, _HESSIAN_ROUND, 2)

    def side_by_side(x: np.ndarray, near: Point | None = None, tolerance: float = 0.0) -> Point:
        return replace(point, gradients=np.hstack([half.gradients for half in nodes.steadied(x)]) / 2)

    start = side_by_side(point.x)
    gradients, guess = point.gradients[among], guess[np.ix_(among, among)]
    lengths, (size, subjects) = guess.diagonal() ** -0.5, gradients.shape
    # Each subject's Hessian beyond its outer product, with the standard errors as units; and its diagonal's noise.
    excess, noise = np.empty((size, size, subjects), np.float32), np.empty((size, subjects))
    scaled = gradients * lengths[:, None]
    for k, length in enumerate(lengths):
        change = gradient_changes(side_by_side, start, length * (np.arange(len(point.x)) == among[k]))
        first, second = np.hsplit(np.nan_to_num(change)[among] * lengths[:, None], 2)
        excess[k], noise[k] = first + second - scaled * scaled[k], (first[k] - second[k]) ** 2
    blend = _blended(scaled, excess, noise) / np.outer(lengths, lengths)
    return blend if Spectrum.of(blend).eigenvalues.min(initial=1) > 0 else guess


def _blended(gradients: np.ndarray, excess: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """The gradients' outer product, and as much of the subjects' `excess` over it as is not sampling noise.

    Second derivatives suffer more from sampling than gradients do, and the excess has an expectation of 0. Where a
    subject's noise in a parameter alone rivals the spread of the whole outer product, its row and its column shrink
    alike, so that one wild draw costs the others nothing. Then each parameter loses the share that is noise.
    """
    trust = 1 / (1 + 2 * noise / ((gradients**4).sum(axis=1, keepdims=True) + TINY))
    total = np.zeros(excess.shape[:2])
    for k, row in enumerate(excess):
        total[k] = (row * np.minimum(trust, trust[k])).sum(axis=1)
    noise, spread = ((own * trust**2).sum(axis=1) for own in (noise, excess.diagonal().T.astype(float) ** 2))
    kept = np.sqrt(1 - np.minimum(noise / (spread + 1e-300), 1))
    return gradients @ gradients.T + (total + total.T) / 2 * np.outer(kept, kept)


def estimates_table(
    values: Mapping[str, float], parameters: Mapping[str, Parameter], variances: pd.Series, level: float, degrees: float
) -> pd.DataFrame:
    """Intervals are symmetric in the log or the logit where there are bounds, so that they keep within them."""
    check_level(level)
    table = pd.DataFrame({"estimate": pd.Series(dict(values), dtype=float)}).rename_axis("parameter")
    table["se"] = np.sqrt(variances.astype(float))
    table["rse"] = 100 * table["se"] / table["estimate"].abs()
    reach = table["se"] * special.stdtrit(degrees, (1 + level) / 2)
    ends = [moved(values[name], np.array([-reach[name], reach[name]]), parameters[name]) for name in values]
    table[["lower", "upper"]] = np.reshape(ends, (-1, 2))
    return table


@np.errstate(all="ignore")
def moved(value: Any, step: Any, parameter: Parameter) -> Any:
    """A step that is taken in the log or the logit where there are bounds."""
    above, below = np.subtract(value, parameter.lower), np.subtract(parameter.upper, value)
    if math.isinf(parameter.lower) and math.isinf(parameter.upper):
        return value + step
    if math.isinf(parameter.upper):
        return parameter.lower + above * np.exp(step / above)
    if math.isinf(parameter.lower):
        return parameter.upper - below * np.exp(-step / below)
    return parameter.lower + (above + below) * special.expit(np.log(above / below) + step * (1 / above + 1 / below))
