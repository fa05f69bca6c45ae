"""From estimates to the columns of a table, and to one test of all the active arms."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import special

from trialwright.studies.analyses.analysis import tail
from trialwright.studies.analyses.mmrm.inference import LEAST_DEGREES, Estimates
from trialwright.studies.analyses.multiplicity.maximum import Maximum


@dataclass(frozen=True)
class Test:
    alternative: str = "two-sided"
    margin: float = 0.0
    level: float = 0.95

    def p_values(self, found: Estimates) -> np.ndarray:
        return tail(found.values, found.standard_errors, self.alternative, self.margin, found.degrees)

    def intervals(self, found: Estimates) -> dict[str, np.ndarray]:
        blank = np.where(found.degrees > LEAST_DEGREES, 1, np.nan)
        values, errors, degrees = found.values * blank, found.standard_errors * blank, found.degrees * blank
        reach = special.stdtrit(degrees, (1 + self.level) / 2) * errors
        return {"estimate": values, "se": errors, "df": degrees, "lower": values - reach, "upper": values + reach}

    def columns(self, found: Estimates) -> dict[str, np.ndarray]:
        columns = self.intervals(found)
        return columns | {"p_value": self.p_values(found) + 0 * columns["estimate"]}

    def dunnett(self, found: Estimates) -> np.ndarray:
        """Each one's p-value, allowing for all that have one, by the multivariate t of their correlations."""
        p_values = self.p_values(found)
        if (known := found.degrees > LEAST_DEGREES).sum() > 1:
            two_sided, degrees = self.alternative == "two-sided", found.degrees[known].min()
            limits = -special.stdtrit(degrees, p_values[known] / (1 + two_sided))
            adjusted = _maximum(found, known, two_sided).tail(limits, degrees)
            p_values[known] = np.clip(adjusted, p_values[known], np.minimum(p_values[known] * known.sum(), 1))
        return np.where(known, p_values, np.nan)

    def dunnett_columns(self, found: Estimates) -> dict[str, np.ndarray]:
        """With intervals that all cover together."""
        from scipy.optimize import brentq  # which is slow to load

        alone = 1 - self.level
        if (known := found.degrees > LEAST_DEGREES).sum() > 1:
            maximum, degrees = _maximum(found, known, True), found.degrees[known].min()
            ends = -special.stdtrit(degrees, np.array([alone, alone / 4 / known.sum()]))
            limit = brentq(lambda t: maximum.tail(np.array([t]), degrees)[0] - alone, *ends, xtol=1e-8)
            alone = 2 * special.stdtr(degrees, -limit)
        wider = Test(level=1 - alone).intervals(found)
        return {f"adjusted_{end}": wider[end] for end in ("lower", "upper")} | {"adjusted_p_value": self.dunnett(found)}


def _maximum(found: Estimates, known: np.ndarray, two_sided: bool) -> Maximum:
    errors = found.standard_errors[known]
    return Maximum.of(found.covariance[np.ix_(known, known)] / errors / errors[:, None], two_sided)


def f_tail(ratio: float, count: int, degrees: float) -> float:
    return float(special.fdtrc(count, degrees, ratio)) if degrees > 0 else math.nan
