"""Whether one model is a special case of another, and the p-value of their likelihood ratio."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import special

from trialwright.errors import InputError
from trialwright.estimation.likelihood.laplace import Laplace
from trialwright.estimation.results.fit import Fit
from trialwright.estimation.search.solving import pose
from trialwright.modeling.model import Model


@dataclass(frozen=True)
class Restriction:
    """What the null model holds that the full one estimates."""

    parameters: tuple[str, ...]
    on_boundary: int  # how many of them it holds on a bound, such as a standard deviation at 0

    @classmethod
    def between(cls, full: Model, null: Model) -> "Restriction":
        """`null` is `full` with more held."""
        names = tuple(name for name in full.estimated if name not in null.estimated)
        limits = [(null.values[name], full.structure.parameters[name]) for name in names if name in null.fixed]
        return cls(names, sum(value in (parameter.lower, parameter.upper) for value, parameter in limits))

    def p_value(self, statistic: float) -> float:
        """From chi-square. Each parameter on a bound stays there half the time, and then adds no degree of freedom.

        That is exact in large samples for one such parameter (Self and Liang 1987), and for several if their
        estimates are independent.
        """
        if statistic <= 0:
            return 1.0
        bound, degrees = self.on_boundary, len(self.parameters)
        tails = (math.comb(bound, k) * special.chdtrc(degrees - k, statistic) for k in range(bound + 1) if k < degrees)
        return float(sum(tails) / 2**bound)


def restriction(full: Fit, null: Fit) -> Restriction | None:
    """How the null fit's model restricts the full one's, or None if it is not seen to.

    The two may be different functions, if their parameters bear the same names and setting the further ones to 0,
    or else to 1, gives the null model's likelihood.
    """
    if not set(null.model.estimated) < set(full.model.estimated):
        return None
    if any(null.values.get(name, full.values[name]) != full.values[name] for name in full.model.fixed):
        return None
    shared = {name: value for name, value in null.values.items() if name in full.values}
    held = [name for name in shared if name not in null.model.estimated]
    if null.model.structure is full.model.structure and null.data is full.data:
        return Restriction.between(full.model, null.model)
    further = [name for name in full.model.estimated if name not in shared]
    for value in (0.0, 1.0):
        try:
            reduced = full.model.update(shared).fix(*held, dict.fromkeys(further, value))
        except InputError:
            continue
        if math.isclose(_laplace(reduced, full), _laplace(null.model, null), abs_tol=1e-5):
            return Restriction.between(full.model, reduced)
    return None


@np.errstate(all="ignore")
def _laplace(model: Model, fit: Fit) -> float:
    problem = pose(model, fit.data)
    return Laplace(problem)(problem.coordinates.locate(model.values)).value
