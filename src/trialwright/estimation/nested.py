"""A model and its null, fitted together for a likelihood-ratio test."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from trialwright.data import Data
from trialwright.errors import InputError
from trialwright.estimation.fit import Fit
from trialwright.estimation.fitting import fit
from trialwright.estimation.nesting import Restriction
from trialwright.modeling.model import Model


@dataclass(frozen=True, eq=False)
class NestedFits:
    full: Fit
    null: Fit
    restriction: Restriction
    statistic: float  # twice the gain in log-likelihood; at least 0
    error: float  # of the statistic, from the integration

    @property
    def converged(self) -> bool:
        return self.full.converged and self.null.converged

    @property
    def p_value(self) -> float:
        return self.restriction.p_value(self.statistic)


def fit_nested(model: Model, null: Mapping[str, float], data: Data, method: str = "auto") -> NestedFits:
    """Fits the model with the parameters in `null` held at those values, and with them free."""
    if not null:
        raise InputError('null= names the parameters to test and their values, such as {"drug": 0}.')
    reduced = fit(model.fix(null), data, method)
    full = fit(reduced.model.free(*null), data, method)
    statistic = max(2 * (full.loglik - reduced.loglik), 0)
    error = 2 * math.hypot(full.integration_error, reduced.integration_error)
    return NestedFits(full, reduced, Restriction.between(full.model, reduced.model), statistic, error)
