"""Rank-1 lattices in the unit cube. Shifted at random, they integrate without bias and far better than draws."""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from trialwright.estimation.likelihood.problem import Problem
from trialwright.estimation.likelihood.rules import Rule, active_effects, as_table, node_width
from trialwright.estimation.likelihood.stacks import inverses_by_row
from trialwright.expressions.precision import Precision

_CANDIDATES = 48
_WEIGHT = 0.1  # how much each further coordinate of an interaction is taken to matter
_SHIFTS = 2**22  # to choose from: a shifted point is then exact in single precision, and is never 0 or 1
_FAR_OUT = 20  # where 1 + exp(-x) is 1 in single precision, whose exp is several times as quick
_LOWEST_LEVEL = 4  # of a component; with more, the branches take draws that the main one needs


@dataclass(frozen=True, eq=False)
class Components:
    """Logistic distributions, u = centre + root @ z, that the units draw from. A unit's first is its main one."""

    units: np.ndarray  # (components,), in order
    centres: np.ndarray  # (components, effects)
    roots: np.ndarray  # lower triangular
    shares: np.ndarray  # of the unit's draws, in proportion

    @classmethod
    def joined(cls, parts: list["Components"]) -> "Components":
        arrays = [np.concatenate(own) for own in zip(*(vars(part).values() for part in parts), strict=True)]
        order = np.argsort(arrays[0], kind="stable")
        return cls(*(array[order] for array in arrays))

    def density(self, points: np.ndarray) -> np.ndarray:
        """Of each component, times its share, at its own points: (components, effects, points)."""
        sizes = np.abs(inverses_by_row(self.roots) @ (points - self.centres[:, :, None]))
        near = (1 + np.exp(-np.minimum(sizes, _FAR_OUT, dtype=np.float32))).prod(axis=1).astype(float)
        height = self.shares / self.roots.diagonal(0, 1, 2).prod(axis=1)
        return height[:, None] * np.exp(-sizes.sum(axis=1)) / near**2 + 1e-200


@dataclass(frozen=True, eq=False, kw_only=True)
class LatticeRule(Rule):
    source: Components
    draws: np.ndarray  # each unit's, in a replicate, without those that only fill a vector


def lattice_rule(
    problem: Problem, source: Components, levels: np.ndarray, seed: list[int], replicates: int, precision: Precision
) -> LatticeRule:
    """About 2^level draws for each unit, in the z of its main component.

    A subject's draws depend on its position in the data and on the seed, so models can share them.
    """
    layout, active = problem.layout, active_effects(problem)
    spans = np.searchsorted(source.units, np.arange(layout.units + 1))
    shares = source.shares / np.add.reduceat(source.shares, spans[:-1])[source.units]
    own = np.maximum(levels[source.units] + np.round(np.log2(shares)).astype(int), _LOWEST_LEVEL)
    table, offsets, sizes = lattice_table(active, int(own.max()), node_width(problem, precision))

    mains, cells, draws = spans[source.units], np.triu_indices(len(active))[::-1], 2.0**own
    branch = mains != np.arange(len(mains))
    back = inverses_by_row(source.roots[mains[branch]])
    centres, (roots, inverses) = np.zeros_like(source.centres), np.tile(np.eye(len(active)), (2, len(mains), 1, 1))
    centres[branch] = (back @ (source.centres - source.centres[mains])[branch, :, None])[:, :, 0]
    roots[branch] = back @ source.roots[branch]
    inverses[branch] = inverses_by_row(roots[branch])
    crowding = draws / roots.diagonal(0, 1, 2).prod(axis=1)
    rows = np.column_stack([centres, roots[:, *cells], inverses[:, *cells], crowding, draws])

    shape = (len(active), layout.subjects.max() + 1, replicates)
    shifts = np.random.default_rng(seed).random(shape)[:, np.repeat(layout.subjects, layout.classes)]
    shifts = (np.floor(shifts * _SHIFTS) + 0.5) / _SHIFTS
    shifts = np.moveaxis(shifts, 2, 0) * np.array(active)[:, None]
    parts = levels, table, offsets[own], sizes[own], spans, np.ascontiguousarray(rows), shifts, precision
    return LatticeRule(*parts, source=source, draws=np.add.reduceat(draws, spans[:-1]))


@lru_cache(maxsize=512)
def _generator(points: int, dimensions: int) -> tuple[int, ...]:
    """Chosen a component at a time, for the least worst-case error on smooth periodic functions."""
    if dimensions <= 1:
        return (1,)
    earlier, steps = _generator(points, dimensions - 1), np.arange(points)
    share = steps / points
    kernel = 1 + _WEIGHT * 2 * math.pi**2 * (share**2 - share + 1 / 6)
    so_far = np.prod([kernel[steps * component & (points - 1)] for component in earlier], axis=0)
    odd = np.arange(1, points // 2, 2)
    candidates = (
        odd if len(odd) <= _CANDIDATES else odd[(np.arange(_CANDIDATES) * 0.6180339887 % 1 * len(odd)).astype(int)]
    )
    errors = np.array([kernel[steps * candidate & (points - 1)] @ so_far for candidate in candidates])
    return (
        *earlier,
        int(candidates[np.argmax(errors <= errors.min() * (1 + 1e-12))]),
    )  # ties must not hang on rounding


@lru_cache(maxsize=64)
def lattice_table(active: tuple[bool, ...], top: int, width: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The lattices of 2^k points, for k up to `top`, as `as_table` gives them.

    An effect that is not active stays at 1/2, the logistic's centre, with the weight that makes its integral 1.
    """
    sets = []
    for level in range(top + 1):
        points = 2 ** max(level, 3)
        nodes = np.full((points, len(active) + 1), 0.5)
        nodes[:, np.flatnonzero(active)] = (
            np.outer(np.arange(points), _generator(points, sum(active))) % points / points
        )
        nodes[:, -1] = active.count(False) * math.log(math.sqrt(2 * math.pi) / 4) - math.log(points)
        sets.append(nodes)
    return as_table(sets, width)
