"""Functions of one input to regress on: uncorrelated over the draws, of variance 1, and the smoothest first."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.interpolate import BSpline
from scipy.special import ndtr

# The functions need be only roughly uncorrelated, so they are shaped on so many evenly spaced order statistics.
_MOST_POINTS = 1000


@dataclass(frozen=True)
class Basis:
    """`at` maps values (draws,) to functions (functions, draws). Order 1 is a line, or a contrast of labels."""

    at: Callable[[np.ndarray], np.ndarray]
    orders: tuple[int, ...]


def basis(values: np.ndarray) -> Basis:
    """The basis of an input that is not constant: of labels if the values are integer codes, else of splines."""
    if values.dtype.kind == "i":
        shares = np.bincount(values) / len(values)
        contrasts = _whitened(np.diag(shares) - np.outer(shares, shares))
        table = (contrasts - shares @ contrasts).T
        return Basis(lambda codes: table[:, codes], (1,) * len(table))
    points = np.sort(values)
    if len(points) > _MOST_POINTS:
        points = points[np.linspace(0, len(points) - 1, _MOST_POINTS).astype(np.intp)]
    center, scale = points.mean(), points.std()
    points = (points - center) / scale
    spline = _splines(points, int(np.clip(len(values) ** (1 / 3) / 2 - 3, 6, 24)))
    return Basis(lambda draws: spline((draws - center) / scale).T, tuple(range(1, spline.c.shape[1] + 1)))


def _splines(points: np.ndarray, inner_knots: int) -> BSpline:
    """The line through sorted, standardised points, then the splines orthogonal to it in order of their bending."""
    # Knots are evenly spaced in normal scores, since a decision often turns in an input's tail.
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
        curved = curved @ _whitened(curved.T @ moments @ curved)
        bends = np.diff(np.diff(curved, axis=0) / np.diff(line)[:, None], axis=0)
        line = np.column_stack([line, curved @ np.linalg.svd(bends)[2][::-1].T])
    return BSpline(knots, line.reshape(len(line), -1), degree)


def _whitened(covariance: np.ndarray) -> np.ndarray:
    """Combinations that are uncorrelated and of variance 1, less those that do not vary."""
    variances, directions = np.linalg.eigh(covariance)
    varies = variances > 1e-9
    return directions[:, varies] / np.sqrt(variances[varies])
