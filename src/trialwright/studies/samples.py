"""What the bootstrap and importance resampling both give: plausible sets of parameters."""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from trialwright.errors import InputError
from trialwright.estimation.fit import Fit
from trialwright.output.text import Printed, printable, table
from trialwright.studies.spread import check_level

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
        from trialwright.studies.uncertainty_plots import histograms

        return histograms(self, chosen_parameters(self.fit, parameters))

    def __str__(self) -> str:
        heading = f"{100 * self.level:g}% intervals for {self.fit.model.name}, from {self.method}"
        return printable("\n".join([heading, *self.notes, "", table(self.table.rename_axis(None))]))


def percentiles(draws: np.ndarray, level: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each column's standard deviation, and the ends of its central interval."""
    check_level(level)
    lower, upper = np.quantile(draws, [(1 - level) / 2, (1 + level) / 2], axis=0, method="median_unbiased")
    return draws.std(axis=0, ddof=1), lower, upper


def fit_behind(source: Any, caller: str) -> Fit:
    """The fit itself, or that of a result which has one, such as `tw.standard_fit`'s."""
    fit = getattr(source, "fit", source)
    if not isinstance(fit, Fit):
        raise InputError(f"{caller} takes the result of tw.fit first, not {type(source).__name__}.")
    return fit


def converged_fit(source: Any, caller: str) -> Fit:
    fit = fit_behind(source, caller)
    if not fit.converged:
        raise InputError(f"{caller} needs a fit that converged. {fit.status}")
    return fit


def chosen_parameters(fit: Fit, names: Any) -> list[str]:
    """The estimated parameters that these names mean; all of them if there are no names."""
    names = [names] if isinstance(names, str) else list(names or ())
    meant = fit.model.free(*fit.model.fixed).fix(*names).fixed
    if held := [name for name in meant if name not in fit.model.estimated]:
        raise InputError(f"{held[0]} was not estimated in this fit.")
    return [name for name in fit.model.estimated if name in meant or not names]


def check_count(option: str, count: Any, least: int, most: int) -> None:
    if not isinstance(count, Integral) or not least <= int(count) <= most:
        raise InputError(f"{option}= is a whole number from {least:,} to {most:,}, not {count!r}.")
