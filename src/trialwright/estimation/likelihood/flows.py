"""How a unit's nodes move as the parameters change: their centre shifts, and each effect's nodes stretch about it.

Any such motion leaves the integral as it is. But on a thin ridge the integrand's derivatives are huge and nearly
cancel, so a sampled gradient, and still more a Hessian, is precise only if the nodes move with the ridge.
"""

from dataclasses import dataclass

import numpy as np

from trialwright.estimation.likelihood.laplace import Modes
from trialwright.estimation.likelihood.problem import Problem
from trialwright.estimation.likelihood.stacks import inverses

_MOST_LEARNED = 0.9999  # at 1, the nodes would stretch without end as a standard deviation goes to 0


@dataclass(frozen=True, eq=False)
class Flow:
    """The last axis of each array is the units."""

    motion: np.ndarray  # of the centre, per unit of the shared entries that move: (moving, effects, units)
    learned: np.ndarray  # -d log stretch / d log standard deviation, from 0 to 1: (effects, units)
    drift: np.ndarray  # the centre's further motion per unit of each effect's -log stretch: (effects, effects, units)

    @classmethod
    def of_modes(cls, modes: Modes, units: int) -> "Flow":
        """Right for a normal posterior."""
        motion = np.nan_to_num(modes.motion[:, :, :units])
        motion[:, :, modes.floored] = 0  # a nearly singular Hessian throws the mode about, and not the posterior
        learned = 1 - np.minimum(modes.normal(units)[1].diagonal(axis1=1, axis2=2).T, 1)
        return cls(motion, learned, np.zeros((len(learned), *learned.shape)))

    def completed_by(self, other: "Flow") -> "Flow":
        """The other's, for the units where this one is not finite."""
        known = np.isfinite(self.motion.sum(axis=(0, 1)) + self.learned.sum(axis=0) + self.drift.sum(axis=(0, 1)))
        if known.all():
            return self
        return Flow(*(np.where(known, *pair) for pair in zip(vars(self).values(), vars(other).values(), strict=True)))


def bends(problem: Problem, shared: np.ndarray) -> np.ndarray:
    """-link'' / 2 link' for each shared entry that is a parameter with bounds, whose random effect is in that link."""
    found, parameters = np.zeros(len(shared)), problem.coordinates.model.structure.parameters
    for k, entry in enumerate(problem.formula.shared):
        if entry.operation == "parameter" and (own := parameters[entry.label]).lower < shared[k] < own.upper:
            found[k] = (1 / (shared[k] - own.lower) - 1 / (own.upper - shared[k])) / 2
    return found


def steadiest(means: dict[str, np.ndarray], factor: np.ndarray, moving: np.ndarray, shift: np.ndarray) -> Flow:
    """The flow that leaves the gradient the least variance under the posterior.

    With g = df/du and s_j = (u_j - centre_j) g_j, the derivative of f along a flow is df/dshared + a'g + b's, and g and
    s - 1 have a mean of 0 (Stein's identity). So a and b are found by regression, as for control variates.

    means: the posterior means of the parts of `totals_sheet`, (rows, units).
    factor: (effects, cells), which sums the gradient in the factor's cells to that in each log standard deviation.
    shift: from the centre that s was taken about to the one that it will be, (effects, units).
    """
    (size, units), cells = means["slope"].shape, factor.shape[1]
    features = np.concatenate([means["slope"], means["stretch"], np.roll(means["gradients"], cells, axis=0)])
    with_slope = means["products"].reshape(-1, size, units) - features[:, None] * means["slope"]
    gram, diagonal = with_slope[:size], (np.arange(size),) * 2
    gram[diagonal] += 1e-10 * np.abs(gram[diagonal]) + 1e-9
    fitted = np.einsum("fiu,iju->fju", with_slope[size:], inverses(gram))  # of the stretches and the shared entries
    drift, coefficients = fitted[:size], np.roll(fitted[size:], -cells, axis=0)

    stretch, scale = means["stretch"], factor @ means["gradients"][-cells:]
    of_stretch = with_slope[size : 2 * size]
    variance = means["stretch_square"] - stretch**2 - (drift * of_stretch).sum(axis=1)
    covariance = means["stretch_scale"] - stretch * scale
    covariance -= (np.tensordot(factor, coefficients[-cells:], 1) * of_stretch).sum(axis=1)
    learned = np.clip(covariance / (np.abs(variance) + 1e-9), 0, _MOST_LEARNED)
    return Flow(-coefficients[moving], learned, drift - np.eye(size)[:, :, None] * shift)
