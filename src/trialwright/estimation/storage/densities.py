"""Draws, probabilities and moments of a continuous family of which only the density is known."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special

from trialwright.errors import InputError
from trialwright.expressions.graph import Value
from trialwright.families.family import Family, map_arguments

_ROWS_AT_ONCE = 128
# Points go by sinh of these, so they are close together at the mode and reach 80,000 widths from it.
_EDGES = np.linspace(-12, 12, 961)[:, None]
_MIDDLES = (_EDGES[1:] + _EDGES[:-1]) / 2
_MOST_LOST = 2e-3


@dataclass(frozen=True, eq=False)
class Tabulated:
    """Cells that cover each row's distribution, (cells, rows); `edges` and `below` have one more."""

    edges: np.ndarray
    middles: np.ndarray
    below: np.ndarray  # the probability below each edge

    @classmethod
    @np.errstate(all="ignore")
    def of(cls, family: Family, rows: int) -> "Tabulated":
        def log_density(x: np.ndarray) -> np.ndarray:
            score, log_slope = _on_support(x, *family.support())
            logs = family.log_probability(score) + log_slope + np.zeros(rows)
            return np.where(logs < math.inf, logs, -math.inf)

        grid, each = np.sinh(np.linspace(-24, 24, 193))[:, None] + np.zeros(rows), np.arange(rows)
        for _ in range(12):
            best = log_density(grid).argmax(axis=0)
            mode = grid[best, each]
            grid = np.linspace(grid[np.maximum(best - 1, 0), each], grid[np.minimum(best + 1, len(grid) - 1), each], 13)
        reaches, peak = 2.0 ** np.arange(-36, 36)[:, None], log_density(mode)
        still_high = np.maximum(log_density(mode - reaches), log_density(mode + reaches)) > peak - 0.5
        width = reaches[np.maximum(still_high.sum(axis=0) - 1, 0), 0]

        middles = mode + width * np.sinh(_MIDDLES)
        mass = np.exp(log_density(middles)) * width * np.cosh(_MIDDLES) * (_EDGES[1] - _EDGES[0])
        total = np.where(np.isfinite(peak), mass.sum(axis=0), np.nan)
        if (wrong := np.abs(total - 1) > _MOST_LOST).any():
            raise InputError(
                f"The saved density of your own family integrates to {total[wrong][0]:.4g}, not 1, so it cannot be "
                "drawn from. Give the estimates to the model's Python function: model.update(loaded.values)."
            )
        edges, middles = (_on_support(x, *family.support())[0] for x in (mode + width * np.sinh(_EDGES), middles))
        return cls(edges, middles, np.vstack([np.zeros(rows), mass.cumsum(axis=0)]) / total)

    def quantile(self, uniform: np.ndarray) -> np.ndarray:
        return _interpolated(uniform, self.below, self.edges)

    def cumulative(self, score: np.ndarray) -> np.ndarray:
        return _interpolated(score, self.edges, self.below)

    def moment(self, about: np.ndarray, power: int = 1) -> np.ndarray:
        mass = np.diff(self.below, axis=0)
        return (np.where(mass > 0, self.middles - about, 0) ** power * mass).sum(axis=0)


def in_batches(family: Family, method: Callable[[Tabulated, np.ndarray], np.ndarray], given: Value) -> np.ndarray:
    shape = np.broadcast_shapes(family.shape(), np.shape(given))
    flat, given = (
        map_arguments(family, lambda own: np.broadcast_to(own, shape).ravel()),
        np.broadcast_to(given, shape).ravel(),
    )
    result = np.empty(len(given))
    for first in range(0, len(given), _ROWS_AT_ONCE):
        rows = slice(first, first + _ROWS_AT_ONCE)
        table = Tabulated.of(map_arguments(flat, lambda own, rows=rows: own[rows]), len(given[rows]))  # type: ignore[misc]
        result[rows] = method(table, given[rows])
    return result.reshape(shape)


def _on_support(x: np.ndarray, low: float, high: float) -> tuple[np.ndarray, Value]:
    """The score for each real number, and the log of its derivative."""
    if math.isfinite(high - low):
        return low + (high - low) * special.expit(x), math.log(high - low) + special.log_expit(x) + special.log_expit(
            -x
        )
    if math.isfinite(low):
        return low + np.exp(x), x
    return (high - np.exp(-x), -x) if math.isfinite(high) else (x, 0.0)


@np.errstate(all="ignore")
def _interpolated(at: np.ndarray, xs: np.ndarray, ys: np.ndarray) -> np.ndarray:
    after, each = np.clip((xs < at).sum(axis=0), 1, len(xs) - 1), np.arange(len(at))
    (x0, x1), (y0, y1) = ((own[after - 1, each], own[after, each]) for own in (xs, ys))
    share = np.where(x1 == x0, at >= x1, np.clip((at - x0) / (x1 - x0), 0, 1))
    return y0 + share * (y1 - y0)
