"""What `tw.Imputation` gives."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import pandas as pd

from trialwright.studies.analyses.analysis import Finding
from trialwright.studies.analyses.imputation.imputed import Imputed
from trialwright.studies.analyses.imputation.tipping import TippingPoint, tipping_point

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class ImputationResult(Finding):
    """`table` has each active arm's difference from the control at each visit; several also have Dunnett's columns."""

    imputed: Imputed = field(kw_only=True)
    responder: str | None = field(default=None, kw_only=True)

    @property
    def means(self) -> pd.DataFrame:
        """Each arm's mean at each visit, had all subjects been in it, and how many of its scores were `imputed`."""
        return self.imputed.means()

    def tipping_point(
        self, shifts: Any = None, control_shifts: Any = None, *, alpha: float | None = None, arm: Any = None
    ) -> TippingPoint:
        """The tested difference with both arms' imputed scores shifted, on top of any `shift=`. Nothing is refitted.

        shifts, control_shifts: those to try. By default they are round numbers that reach past the tipping point.
        alpha: by default that of the intervals: 5%, or one-sided 2.5%. The p-values are of this one comparison.
        arm: the active arm, if there are several.
        """
        return tipping_point(self.imputed, self.title, shifts, control_shifts, alpha, arm)

    def plot(self) -> "Figure":
        """The arms' means after imputation, and the differences from the control."""
        from trialwright.studies.analyses.mmrm.plots import means_figure

        variables = self.imputed.variables
        outcome = "Share of responders" if self.responder else variables.data.title(variables.score)
        words = outcome, variables.visits.column
        return means_figure(self.means, self.table, variables.visits.times, *words, self.imputed.test.level)

    def summary(self) -> dict[str, Any]:
        return super().summary() | {"means": self.means.to_dict("records")}
