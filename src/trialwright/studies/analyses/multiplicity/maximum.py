"""The distribution of the largest of several correlated t statistics.

Write statistic j as (R / s) c_j . u, with c_j and u unit vectors in r dimensions, u uniform, and (R / s)^2 / r an F
variable. Walk from c_j along a great circle, in a direction v. Statistic j stays the largest up to the angle

    theta_j(v) = arccot max_i (c_i . v) / (1 - c_i . c_j),

so P(max > t) = sum_j E_v integral_0^theta_j density(phi) P(R / s > t / cos phi) dphi. The mean over v is of a
continuous function that does not depend on t, so the relative error stays small far into the tail.
"""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.polynomial import chebyshev
from scipy import special

_NODES = 32  # at which P(R / s > t / cos phi) is interpolated, from 0 to a right angle
_CELLS = 512  # of the table of integrals, in a right angle
_SAME = 1e-9  # statistics whose correlation is this near 1 are one
_ROOTS = chebyshev.chebpts1(_NODES)
_SECANTS = 1 / np.cos((_ROOTS + 1) * np.pi / 4) ** 2  # squared


@dataclass(frozen=True, eq=False)
class Maximum:
    count: int  # of distinct statistics; a two-sided test has two for each
    rank: int
    weights: np.ndarray  # (2, nodes): for limits above 0, and below

    @classmethod
    def of(cls, correlation: np.ndarray, two_sided: bool = False) -> "Maximum":
        """The correlation may be singular, as that of more contrasts than doses is."""
        if two_sided:
            correlation = np.kron([[1, -1], [-1, 1]], correlation)
        distinct = (correlation > 1 - _SAME).argmax(axis=0) == np.arange(len(correlation))
        correlation = correlation[distinct][:, distinct]
        sizes, axes = np.linalg.eigh(correlation)
        units = (axes * np.sqrt(np.abs(sizes)))[:, sizes > _SAME / 10][:, ::-1]
        count, rank = units.shape
        if rank == 1:
            return cls(count, rank, np.zeros((2, _NODES)))
        # Householder's reflection takes each unit to the first axis, and leaves the others' parts across it.
        mirrors = units + np.outer(np.copysign(1, units[:, 0]), np.eye(1, rank))
        along = (mirrors @ units.T) / np.abs(mirrors[:, :1])
        across = (units - along[:, :, None] * mirrors[:, None])[:, :, 1:]
        others = ~np.eye(count, dtype=bool)
        slopes = (across[others] / (1 - correlation[others])[:, None]).reshape(count, count - 1, -1)
        directions = _directions(rank - 1)
        cotangents = np.array([(own @ directions).max(axis=0) for own in slopes]).ravel()
        places = np.minimum((1 - np.arctan(cotangents) * (2 / np.pi)) * _CELLS, 2 * _CELLS - 1e-9)
        cells = places.astype(np.int64)
        beyond = np.bincount(cells, places - cells, 2 * _CELLS)
        shares = np.append(np.bincount(cells, minlength=2 * _CELLS) - beyond, 0) + np.append(0, beyond)
        return cls(count, rank, shares @ _integrals(rank) / directions.shape[1])

    def tail(self, limits: np.ndarray, degrees: float = math.inf) -> np.ndarray:
        """The chance that the largest statistic exceeds each limit."""
        single = special.stdtr(degrees, -limits)
        bonferroni = np.minimum(self.count * single, 1)
        if self.rank == 1:
            return bonferroni
        squares = limits[:, None] ** 2 * _SECANTS
        if degrees > 1e7:
            beyond = special.chdtrc(self.rank, squares)
        else:
            beyond = special.fdtrc(self.rank, degrees, squares / self.rank)
        above, below = self.weights @ beyond.T
        return np.minimum(np.maximum(np.where(limits > 0, above, 1 - below), single), bonferroni)


@cache
def _directions(dimensions: int) -> np.ndarray:
    """Unit vectors spread evenly, (dimensions, points): a regular polygon, Fibonacci's spiral, or Sobol's points."""
    if dimensions == 1:
        return np.array([[-1.0, 1.0]])
    if dimensions == 2:
        angles = (np.arange(256) + 0.5) * np.pi / 128
        return np.array([np.cos(angles), np.sin(angles)])
    if dimensions == 3:
        heights, angles = (np.arange(1024) + 0.5) / 512 - 1, np.arange(1024) * np.pi * (3 - math.sqrt(5))
        return np.array([heights, *(np.sqrt(1 - heights**2) * [np.cos(angles), np.sin(angles)])])
    from scipy.stats import qmc

    points = special.ndtri(qmc.Sobol(dimensions, rng=0).random(4096)).T
    return np.hstack([points, -points]) / np.tile(np.linalg.norm(points, axis=0), 2)


@cache
def _integrals(rank: int) -> np.ndarray:
    """From 0 to each cell's end, of the angle's density times each node's Lagrange polynomial: (2, ends, nodes).

    The first part is of acute angles. The second is of obtuse ones, mirrored, at which a statistic is negative.
    """
    middles = (np.arange(_CELLS) + 0.5) / _CELLS
    density = np.sin(middles * np.pi / 2) ** (rank - 2)
    lagrange = chebyshev.chebvander(2 * middles - 1, _NODES - 1) @ np.linalg.inv(
        chebyshev.chebvander(_ROOTS, _NODES - 1)
    )
    cells = np.zeros((2, 2 * _CELLS + 1, _NODES))
    cells[0, 1 : _CELLS + 1] = lagrange * (density / density.sum() / 2)[:, None]
    cells[1, _CELLS + 1 :] = cells[0, _CELLS:0:-1]
    return cells.cumsum(axis=1)
