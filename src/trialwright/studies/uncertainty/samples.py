"""What the bootstrap and importance resampling both give: plausible sets of parameters."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from trialwright.estimation.results.fit import Fit
from trialwright.estimation.results.uncertainty import check_level
from trialwright.output.text import Printed, printable, table
from trialwright.studies.arguments import chosen_parameters

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class Sample(Printed):
    """`tw.derive` and `tw.treatment_effect` take one in place of a fit."""

    fit: Fit
    draws: pd.DataFrame  # a row for each draw, a column for each estimated parameter
    method: str
    level: float
    notes: tuple[str, ...]

    @property
    def table(self) -> pd.DataFrame:
        """By parameter: the fit's estimate; the draws' median and standard deviation; their percentile interval."""
        return self.intervals(self.level)

    def intervals(self, level: float = 0.95) -> pd.DataFrame:
        """`table` at another level."""
        se, lower, upper = percentiles(self.draws.to_numpy(), level)
        estimates = [self.fit.values[name] for name in self.draws]
        columns = {"estimate": estimates, "median": self.draws.median(), "se": se, "lower": lower, "upper": upper}
        return pd.DataFrame(columns).rename_axis("parameter")

    def values(self) -> list[Mapping[str, float]]:
        """Each draw as the values of all parameters."""
        return [{**self.fit.values, **row} for row in self.draws.to_dict("records")]

    def summary(self) -> dict[str, Any]:
        """The result as plain values."""
        described = {"method": self.method, "draws": len(self.draws), "level": self.level}
        return described | {"estimates": self.table.to_dict("index"), "notes": list(self.notes)}

    def plot(self, *parameters: str) -> "Figure":
        """The draws of these parameters, or of all, with their interval and the fit's own."""
        from trialwright.studies.uncertainty.plots import histograms

        draws = self.draws[chosen_parameters(self.fit, parameters)]
        return histograms(draws, self.table, self.fit.intervals(self.level), self.level)

    def __str__(self) -> str:
        heading = f"{100 * self.level:g}% intervals for {self.fit.model.name}, from {self.method}"
        return printable("\n".join([heading, *self.notes, "", table(self.table.rename_axis(None))]))


def percentiles(draws: np.ndarray, level: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each column's standard deviation, and the ends of its central interval."""
    check_level(level)
    lower, upper = np.quantile(draws, [(1 - level) / 2, (1 + level) / 2], axis=0, method="median_unbiased")
    return draws.std(axis=0, ddof=1), lower, upper
