"""Where one search ended."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from trialwright.estimation.likelihood.laplace import Laplace
from trialwright.estimation.likelihood.problem import Objective, Point
from trialwright.estimation.search.curvature import EXACT_MODES
from trialwright.estimation.search.separation import runaway
from trialwright.estimation.search.undetermined import Undetermined

_SAME_HEIGHT, _NEARLY_AS_HIGH = 1e-3, 0.05  # in log-likelihood, beside three integration errors
_NEGLIGIBLE = 0.01  # a loss of log-likelihood
_ON_RIDGE = 0.01  # a coordinate's part in a ridge, in standard errors, over the largest part


@dataclass(frozen=True, eq=False)
class Optimum:
    method: str  # "laplace", "quadrature" or "importance"
    objective: Objective
    point: Point
    curvature: np.ndarray  # the Hessian at or near the point, or an estimate of it
    converged: bool
    error: float = 0.0  # of the value, from the integration
    undetermined: Sequence[Undetermined] = ()
    ridges: Sequence[np.ndarray] = field(default=(), repr=False)  # directions along which the likelihood is level
    # Whether it is at a cliff, where a subject's mode vanishes. Laplace's approximation jumps there and has no
    # Hessian, so the curvature is the outer product of the subjects' gradients.
    discontinuous: bool = False
    separated: bool = False  # completely, so that no parameter has an estimate
    extrapolated: bool = False  # whether the point is a short step beyond the last evaluation, whose gradients it has

    def evaluated(self) -> Point:
        """The point as the objective gives it, for differences from other points."""
        return self.objective(self.point.x, self.point, EXACT_MODES) if self.extrapolated else self.point

    def is_better_than(self, other: "Optimum") -> bool:
        """The one rule for accepting a result: clearly higher, or nearly as high and alone in having converged."""
        margin = _SAME_HEIGHT if self.converged == other.converged else _NEARLY_AS_HIGH
        margin += 3 * min(self.error, other.error)
        return self.point.value < other.point.value + (margin if self.converged > other.converged else -margin)

    def with_runaway(self, laplace: Laplace) -> "Optimum":
        """With one more ridge, if a combination of the coefficients runs off to infinity."""
        determined = self.determined()
        way = runaway(laplace, self.point, determined[laplace.problem.coordinates.kinds[determined] == "plain"])
        return self if way is None else replace(self, ridges=[*self.ridges, way])

    def at_rest(self, objective: Objective | None = None) -> "Optimum":
        """With each parameter that has all but reached its bound put on it. An `objective` stands in for its own."""
        x = self.point.x.copy()
        x[[item.index for item in self.undetermined]] = [item.rest for item in self.undetermined]
        if np.array_equal(x, self.point.x):
            return self
        point = (objective or self.objective)(x, self.point, EXACT_MODES)
        return replace(self, point=point) if point.value < self.point.value + _NEGLIGIBLE else self

    def on_ridges(self) -> np.ndarray:
        """Which coordinates take part in a ridge."""
        loadings = np.abs(self._loadings())
        return (loadings > _ON_RIDGE * loadings.max(axis=0, initial=0)).any(axis=1)

    def determined(self) -> np.ndarray:
        """The coordinates that are left when the undetermined ones are held, and one on each ridge."""
        held, loadings = [item.index for item in self.undetermined], self._loadings()
        for k in range(loadings.shape[1]):  # Gaussian elimination, so that each ridge gives up another coordinate
            held.append(int(np.abs(loadings[:, k]).argmax()))
            loadings = loadings - np.outer(loadings[:, k] / loadings[held[-1], k], loadings[held[-1]])
        return np.setdiff1d(np.arange(len(self.point.x)), held)

    def _loadings(self) -> np.ndarray:
        """The ridges in standard errors, (coordinates, ridges)."""
        ridges = np.reshape(self.ridges, (len(self.ridges), len(self.point.x)))
        return (ridges * np.sqrt(np.abs(self.curvature.diagonal()))).T
