"""Functions of one input to regress on: uncorrelated over the draws, of variance 1, and the smoothest first."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.interpolate import BSpline
from scipy.special import ndtr, ndtri

# The functions need be only roughly uncorrelated, so they are shaped on so many evenly spaced order statistics.
_MOST_POINTS = 1000
_MOST_LEVELS = 10  # a number with more distinct values is taken to be continuous
_SKEWED, _HEAVY_TAILED = 0.6, 4.5  # third and fourth standardised moments


@dataclass(frozen=True)
class Basis:
    """`at` maps values (draws,) to functions (functions, draws). Order 1 is a line, or a contrast of labels."""

    at: Callable[[np.ndarray], np.ndarray]
    orders: tuple[int, ...]


def basis(values: np.ndarray) -> Basis:
    """The basis of an input that is not constant: of labels if the values are integer codes, else of splines."""
    if values.dtype.kind == "i":
        shares = np.bincount(values) / len(values)
        contrasts = whitened(np.diag(shares) - np.outer(shares, shares))
        table = (contrasts - shares @ contrasts).T
        return Basis(lambda codes: table[:, codes], (1,) * len(table))
    points = np.sort(values)
    if len(points) > _MOST_POINTS:
        points = points[np.linspace(0, len(points) - 1, _MOST_POINTS).astype(np.intp)]
    center, scale = points.mean(), points.std()
    points = (points - center) / scale
    spline = _splines(points, int(np.clip(len(values) ** (1 / 3) / 2 - 3, 6, 24)))
    return Basis(lambda draws: spline((draws - center) / scale).T, tuple(range(1, spline.c.shape[1] + 1)))


def coordinates(inputs: Sequence[np.ndarray], with_raw: bool = False) -> np.ndarray:
    """Standardised coordinates (coordinates, draws): labels' contrasts, and numbers or, if skewed, their normal scores.

    `with_raw` adds the skewed numbers themselves.
    """
    rows: list[np.ndarray] = []
    for values in inputs:
        if not np.ptp(values):
            continue
        if values.dtype.kind == "i":
            rows += list(basis(values).at(values))
            continue
        raw = (values - values.mean()) / values.std()
        squares = raw * raw
        skewed = abs(squares @ raw) > _SKEWED * len(raw) or squares @ squares > _HEAVY_TAILED * len(raw)
        if skewed:
            _, places, counts = np.unique(values, return_inverse=True, return_counts=True)
            deviates = ndtri((np.cumsum(counts) - counts / 2) / len(values))[places]
            rows.append((deviates - deviates.mean()) / deviates.std())
        if with_raw or not skewed:
            rows.append(raw)
    return np.array(rows)


def originals(inputs: Sequence[np.ndarray]) -> np.ndarray:
    """A number for each draw, counting up from 0, which copies of a draw share.

    Draws that agree in continuous inputs are taken for copies, as when rows of a posterior sample are drawn again.
    The other inputs of that row are then copied too, and would seem to be told by these.
    """
    if all(values.dtype.kind == "i" or len(pd.unique(values[:1000])) <= _MOST_LEVELS for values in inputs):
        return np.arange(len(inputs[0]))
    weights = np.random.default_rng(0).random(len(inputs))
    keys = (weight / (np.abs(values).max() or 1) * values for weight, values in zip(weights, inputs, strict=True))
    return pd.factorize(sum(keys))[0]


def _splines(points: np.ndarray, inner_knots: int) -> BSpline:
    """The line through sorted, standardised points, then the splines orthogonal to it in order of their bending."""
    # Knots are evenly spaced in normal deviates, since a decision often turns in an input's tail.
    shares = ndtr(np.linspace(-2.1, 2.1, inner_knots))
    distinct = points[np.append(True, np.diff(points) > 1e-9)]
    if len(distinct) <= inner_knots + 4:
        degree, breaks = 1, distinct
    else:
        degree, breaks = 3, np.unique(distinct[np.round(np.r_[0, shares, 1] * (len(distinct) - 1)).astype(int)])
    knots = np.r_[[breaks[0]] * degree, breaks, [breaks[-1]] * degree]
    # A spline whose coefficients are these means of its knots is the line y = x.
    line = np.convolve(knots[1:-1], np.ones(degree) / degree, mode="valid")
    design = BSpline(knots, np.eye(len(line)), degree)(points)
    moments = design.T @ design / len(points)
    straight = np.column_stack([np.ones(len(line)), line])
    curved = np.eye(len(line)) - straight @ straight.T @ moments
    if len(line) > 2:
        curved = curved @ whitened(curved.T @ moments @ curved)
        bends = np.diff(np.diff(curved, axis=0) / np.diff(line)[:, None], axis=0)
        line = np.column_stack([line, curved @ np.linalg.svd(bends)[2][::-1].T])
    return BSpline(knots, line.reshape(len(line), -1), degree)


def whitened(covariance: np.ndarray) -> np.ndarray:
    """Combinations that are uncorrelated and of variance 1, less those that do not vary."""
    variances, directions = np.linalg.eigh(covariance)
    varies = variances > 1e-9
    return directions[:, varies] / np.sqrt(variances[varies])
