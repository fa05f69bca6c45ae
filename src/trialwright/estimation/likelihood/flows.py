"""How a unit's nodes move as the parameters change: their centre shifts, and each effect's nodes stretch about it.

Any such motion leaves the integral as it is. But on a thin ridge the integrand's derivatives are huge and nearly
cancel, so a sampled gradient, and still more a Hessian, is precise only if the nodes move with the ridge.
"""

from dataclasses import dataclass

import numpy as np

from trialwright.estimation.likelihood.flow_kernel import flow_kernel, flow_sheet
from trialwright.estimation.likelihood.laplace import Modes
from trialwright.estimation.likelihood.problem import Problem
from trialwright.estimation.likelihood.rules import active_effects

_DRAWS_AN_EFFECT = 2.5  # the fewest effective ones that a regression is trusted on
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


def steadiest(problem: Problem, totals: np.ndarray, shared: np.ndarray, moving: np.ndarray) -> Flow:
    """By `flow_kernel`, about the centres that the `totals` were taken at. NaN where a unit's draws are too few."""
    formula, size, units = problem.formula, problem.formula.effects, problem.layout.units
    sheet, width = flow_sheet(formula), problem.layout.width if units >= problem.layout.width else 1
    found, fewest = sheet.empty(units), np.array([_DRAWS_AN_EFFECT * sum(active_effects(problem))])
    arrays = {"totals": totals, "flows": found, "shared": shared, "fewest": fewest}
    flow_kernel(formula, width)({**arrays, "stride": units}, -(-units // width), units * size)
    motion, learned, drift = (found[rows].reshape(-1, size, units) for rows in sheet.rows.values())
    return Flow(motion[moving], np.clip(learned[0], 0, _MOST_LEARNED), drift)
