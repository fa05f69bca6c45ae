"""The chance that a trial's z statistic first crosses a boundary at each look.

With information I, the statistic is normal with mean drift * sqrt(I), and z sqrt(I) has independent increments. So the
density of the trials that go on follows from look to look by one integral (Armitage, McPherson and Rowe 1969).
"""

import math
from dataclasses import dataclass, field
from functools import cache

import numpy as np
from scipy import special

_REACH = 7.5  # standard deviations; the chance of going further is 3e-14
_NODES_PER_SD = 1.8  # of the narrowest step, which makes Gauss-Legendre's rule exact to about 1e-9
LEAST_GROWTH = 1.01  # of the information between looks. Less, which a new variance can cause, counts as this


@cache
def _rule(count: int) -> tuple[np.ndarray, np.ndarray]:
    """On the interval from 0 to 1."""
    nodes, weights = np.polynomial.legendre.leggauss(count)
    return (nodes + 1) / 2, weights / 2


@dataclass(frozen=True, eq=False)
class Paths:
    """The trials that have stayed between the boundaries so far. Results have an entry for each of the `drifts`."""

    drifts: np.ndarray
    information: float = 0.0
    lower: float = -math.inf
    upper: float = math.inf
    before: "Paths | None" = None
    _grids: dict[float, tuple[np.ndarray, np.ndarray]] = field(default_factory=dict)

    def through(self, information: float, lower: float = -math.inf, upper: float = math.inf) -> "Paths":
        """Those that also go on at a further look."""
        return self if (lower, upper) == (-math.inf, math.inf) else Paths(self.drifts, information, lower, upper, self)

    def above(self, information: float, bound: float | np.ndarray) -> np.ndarray:
        """The chance of reaching a further look, and being above the bound there."""
        centres, weights = self._arriving(information)
        limits = np.reshape(bound, (-1, 1)) * self._scale(information)
        return (weights * special.ndtr(centres - limits)).sum(axis=1)

    def below(self, information: float, bound: float) -> np.ndarray:
        centres, weights = self._arriving(information)
        return (weights * special.ndtr(bound * self._scale(information) - centres)).sum(axis=1)

    def _scale(self, information: float) -> float:
        """The z at a further look, times this, has a standard deviation of 1 given the z at this one."""
        return math.sqrt(information / (information - self.information))

    def _arriving(self, information: float) -> tuple[np.ndarray, np.ndarray]:
        """That scaled z as a mixture of unit normals: their centres and weights, (drifts, nodes)."""
        if information not in self._grids:
            step, drifts = math.sqrt(information - self.information), self.drifts[:, None]
            nodes, weights = (0.0, np.ones_like(drifts)) if self.before is None else self._density(self.before, step)
            self._grids[information] = nodes * (math.sqrt(self.information) / step) + drifts * step, weights
        return self._grids[information]

    def _density(self, before: "Paths", step: float) -> tuple[np.ndarray, np.ndarray]:
        """Nodes between this look's boundaries, and the chance that each stands for."""
        scale, means = before._scale(self.information), self.drifts[:, None] * math.sqrt(self.information)
        low = np.maximum(means - _REACH, self.lower)
        widths = np.maximum(np.minimum(means + _REACH, self.upper) - low, 0)
        sharpness = math.hypot(scale, math.sqrt(self.information) / step)
        shares, weights = _rule(8 * math.ceil(_NODES_PER_SD * widths.max() * sharpness / 8 + 0.5))
        nodes, (centres, earlier) = low + widths * shares, before._arriving(self.information)
        kernel = np.exp(-0.5 * (scale * nodes[:, :, None] - centres[:, None]) ** 2)
        return nodes, (kernel @ earlier[:, :, None])[:, :, 0] * (widths * weights * (scale / math.sqrt(2 * math.pi)))


def stopping_chances(
    drift: float, information: np.ndarray, efficacy: np.ndarray, futility: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """At each look, of stopping above and below. Every trial that reaches the last look stops there."""
    paths, rows = Paths(np.array([drift])), []
    for own, upper, lower in zip(information, efficacy, [*futility[: len(efficacy) - 1], efficacy[-1]], strict=True):
        rows.append((paths.above(own, upper)[0], paths.below(own, lower)[0]))
        paths = paths.through(own, lower, upper)
    above, below = np.transpose(rows)
    return above, below
