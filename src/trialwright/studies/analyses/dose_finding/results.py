"""What `tw.MCPMod` finds."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import special

from trialwright.errors import InputError
from trialwright.output.text import number, printable, table
from trialwright.studies.analyses.analysis import Finding
from trialwright.studies.analyses.dose_finding.contrasts import Contrasts, DoseMeans
from trialwright.studies.analyses.dose_finding.fits import Average, ShapeFit, target_doses

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_DRAWS = 2000
_ENDS = (0.025, 0.975)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class DoseResponse(Finding):
    """`p_value` is that of any dose response. `estimate` and `se` are of the highest dose less the lowest.

    A target dose is infinite if it lies beyond the doses tried, and NaN without `delta` or a significant shape.
    """

    dose_means: DoseMeans
    optimal: Contrasts
    average: Average | None  # of the shapes that are significant
    delta: float | None  # with the sign of a benefit
    target_dose: float

    @property
    def tests(self) -> pd.DataFrame:
        """Each candidate's contrast: its `statistic`, adjusted `p_value`, and whether it is `significant`."""
        return self.table

    @property
    def contrasts(self) -> pd.DataFrame:
        """A row for each dose, and a column for each candidate."""
        doses = pd.Index(self.dose_means.doses, name="dose")
        return pd.DataFrame(self.optimal.coefficients.T, doses, list(map(str, self.optimal.candidates)))

    @property
    def means(self) -> pd.DataFrame:
        """By dose, the difference from the lowest, with its standard error and 95% interval."""
        own = self.dose_means
        effects = own.means - own.means[0]
        errors = np.sqrt(np.maximum(own.covariance.diagonal() + own.covariance[0, 0] - 2 * own.covariance[0], 0))
        reach = special.stdtrit(own.degrees, _ENDS[1]) * errors
        return pd.DataFrame(
            {"dose": own.doses, "effect": effects, "se": errors, "lower": effects - reach, "upper": effects + reach}
        )

    @property
    def fits(self) -> pd.DataFrame:
        """Each significant shape: its weight in the average, its own target dose, and its parameters."""
        rows = {}
        for weight, fit in zip(self.average.weights, self.average.fits, strict=True) if self.average else ():
            names = (*fit.shape.coefficients, *(own.name for own in fit.shape.searched))
            target = target_doses(fit, fit.doses, self.delta)[0] if self.delta else math.nan
            rows[fit.shape.name] = {"weight": weight[0], "target_dose": target, "e0": self._level(fit)}
            rows[fit.shape.name] |= dict(zip(names, [*fit.coefficients[0], *fit.searched[0]], strict=True))
        return pd.DataFrame.from_dict(rows, orient="index").rename_axis("shape")

    def _level(self, fit: ShapeFit) -> float:
        """The lowest dose's residual, less what the differences between the residuals tell of its error."""
        residuals, whitener = self.dose_means.means - fit.curve(fit.doses)[0], self.optimal.whitener
        return float(residuals[0] - (whitener @ self.optimal.covariance[0]) @ (whitener @ residuals))

    @cached_property
    def _resampled(self) -> Average:
        """A parametric bootstrap of the means, in which the shapes are fitted and weighted anew."""
        if self.average is None:
            raise InputError("No shape is significant, so none was fitted.")
        own, generator = self.dose_means, np.random.default_rng(0)
        noise = generator.standard_normal((_DRAWS, len(own.doses) - 1))
        if own.degrees < math.inf:
            noise *= np.sqrt(own.degrees / generator.chisquare(own.degrees, (_DRAWS, 1)))
        whitened = self.optimal.whitener @ own.means / own.se + noise
        return Average.of([fit.shape for fit in self.average.fits], self.optimal, own, whitened)

    @cached_property
    def target_interval(self) -> tuple[float, float]:
        """The 95% interval of `target_dose`."""
        if math.isnan(self.target_dose) or not self.delta:
            return math.nan, math.nan
        draws = target_doses(self._resampled, self.dose_means.doses, self.delta)
        lower, upper = np.quantile(draws, _ENDS, method="nearest").tolist()
        return lower, upper

    def curve(self, doses: Any = None) -> pd.DataFrame:
        """The averaged fit's difference from the lowest dose, with its 95% interval."""
        tried = self.dose_means.doses
        doses = np.linspace(tried[0], tried[-1], 101) if doses is None else np.ravel(doses).astype(float)
        if not ((tried[0] <= doses) & (doses <= tried[-1])).all():
            raise InputError(f"The curve is known only over the doses tried, from {tried[0]:g} to {tried[-1]:g}.")
        lower, upper = np.quantile(self._resampled.gain(doses), _ENDS, axis=0)
        effects = self.average.gain(doses)[0] if self.average else math.nan
        return pd.DataFrame({"dose": doses, "effect": effects, "lower": lower, "upper": upper})

    def summary(self) -> dict[str, Any]:
        tables = {"fits": self.fits.reset_index().to_dict("records"), "means": self.means.to_dict("records")}
        target = {"target_interval": list(self.target_interval), "beyond_doses_tried": self.target_dose == math.inf}
        return super().summary() | target | tables

    def plot(self) -> "Figure":
        """The doses' effects, the averaged curve and the target dose."""
        from trialwright.studies.analyses.dose_finding.plots import dose_response

        curve = self.curve() if self.average else None
        return dose_response(self.means, curve, self.delta, (self.target_dose, *self.target_interval))

    def _target(self) -> list[str]:
        if math.isnan(self.target_dose):
            return [] if self.average else ["No shape is significant, so none was fitted."]
        doses = self.dose_means.doses
        beyond = f"beyond the highest dose tried, {doses[-1]:g}"
        dose, lower, upper = (number(own, 3) for own in (self.target_dose, *self.target_interval))
        if self.target_dose == math.inf:
            least = f" Its 95% interval begins at {lower}." if self.target_interval[0] < math.inf else ""
            return [f"The dose for a change of {self.delta:g}, if there is one, is {beyond}.{least}"]
        ends = f"{lower} to {upper if self.target_interval[1] < math.inf else beyond}"
        low = f" That is below the lowest active dose tried, {doses[1]:g}." * bool(self.target_dose < doses[1])
        return [f"The dose for a change of {self.delta:g} is {dose} (95% interval {ends}).{low}"]

    def __str__(self) -> str:
        lines = [f"{self.title}: p = {number(self.p_value, 3)}", *self._target(), *self.notes, "", table(self.tests)]
        if self.average:
            fits = self.fits.dropna(axis=1, how="all")
            if "target_dose" in fits:
                fits["target_dose"] = ["beyond" if own == math.inf else number(own) for own in fits["target_dose"]]
            lines += ["", table(fits)]
        return printable("\n".join(lines))
