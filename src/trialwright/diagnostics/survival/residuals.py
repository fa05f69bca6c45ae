"""`tw.event_residuals`."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import special

from trialwright.data import Data
from trialwright.diagnostics.arguments import chosen_endpoint
from trialwright.diagnostics.posterior import posterior
from trialwright.errors import InputError
from trialwright.families.event import Event
from trialwright.modeling.hazards.accumulation import events_of, record_of
from trialwright.modeling.history import along_rows
from trialwright.output.text import Printed, printable, table
from trialwright.studies.arguments import check_count, fit_behind

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_SMALLEST = 1e-15  # tail probability, which is a residual of about 8
_PARTS = 4  # of the time at risk, each with as many expected events


@dataclass(frozen=True, eq=False, repr=False)
class EventResiduals(Printed):
    """`table` has a row for each event and each end of follow-up without one, with the data's index.

    `expected` is Cox and Snell's residual: the hazard accumulated since the subject's entry or last event, up to a
    random time in its interval if that is all that is known. `martingale`
    is the event less that, and `deviance` its symmetric form. `quantile` is standard normal under a true model; a time
    that is only known to lie later, or in an interval, gets a random one of those that it could have.

    `periods` has the observed and expected numbers of events as that hazard grows, in parts that expect as many.
    """

    table: pd.DataFrame
    periods: pd.DataFrame

    @property
    def tests(self) -> pd.DataFrame:
        """By endpoint: the quantile residuals' mean and sd; and Pearson's test of the periods, which errs high."""
        groups, periods = self.table.groupby("endpoint", sort=False), self.periods.groupby("endpoint", sort=False)
        excess = (self.periods["events"] - self.periods["expected"]) ** 2 / self.periods["expected"]
        chi_square, degrees = excess.groupby(self.periods["endpoint"]).sum(), np.maximum(periods.size() - 1, 1)
        found = groups["quantile"].agg(mean="mean", sd="std").assign(events=groups["event"].sum())
        return found.assign(p_value=special.chdtrc(degrees, chi_square[degrees.index]))

    def plot(self, endpoint: str | None = None) -> "Figure":
        """The quantile residuals against normal quantiles, and the events against those expected."""
        from trialwright.diagnostics.survival.plots import residual_figure

        name = chosen_endpoint(self.table["endpoint"].unique(), endpoint)
        rows, periods = (own[own["endpoint"] == name] for own in (self.table, self.periods))
        return residual_figure(rows["quantile"].to_numpy(), periods, name)

    def summary(self) -> dict[str, Any]:
        """The tests as plain values."""
        return {"tests": self.tests.reset_index().to_dict("records"), "periods": self.periods.to_dict("records")}

    def __str__(self) -> str:
        closing = "Under a true model the mean is 0, sd is 1, and each period has about its expected events."
        return printable("\n".join([table(self.tests, 3), "", table(self.periods, index=False), "", closing]))


def event_residuals(fit: Any, *, seed: int = 1) -> EventResiduals:
    """Residuals of each `tw.Event` of a fit, with a subject's random effects drawn given all of that subject's data."""
    fit = fit_behind(fit, "tw.event_residuals")
    check_count("seed", seed, 0, 2**63)
    if not (events := events_of(fit.model.structure)):
        raise InputError(f"{fit.model.name} has no tw.Event. For its scores, use tw.residuals.")
    data, random = fit.data, np.random.default_rng([seed, *b"residuals"])
    wanted = [record_of(fit.model.structure, name).accumulated for name in events]
    found = along_rows(fit.model, posterior(fit.model, data, random)[0], wanted)
    tables = []
    for (name, event), item in zip(events.items(), wanted, strict=True):
        rows = np.flatnonzero(~np.isnan(data.observed(name)) & (found[item] > 0))
        tables.append(_residuals(data, name, event, rows, found[item][rows], random))
    periods = list(map(_periods, tables))
    return EventResiduals(pd.concat(tables), pd.concat(periods, ignore_index=True))


def _residuals(
    data: Data, name: str, event: Event, rows: np.ndarray, hazards: np.ndarray, random: np.random.Generator
) -> pd.DataFrame:
    """`hazards` are accumulated from the record before each of these."""
    happened = data.observed(name)[rows] == 1
    ends = np.flatnonzero(happened | (np.diff(data.row_subjects[rows], append=-1) != 0))
    total, last, happened = np.add.reduceat(hazards, np.append(0, ends[:-1] + 1)), hazards[ends], happened[ends]
    upper = np.exp(-total + np.where(happened & event.interval, last, 0))
    lower = np.where(happened, np.exp(-total), 0)
    later = np.clip(lower + random.random(len(ends)) * (upper - lower), _SMALLEST, 1 - _SMALLEST)
    expected = np.where(happened & event.interval, -np.log(later), total)
    martingale = happened - expected
    deviance = np.sign(martingale) * np.sqrt(np.maximum(-2 * (martingale + happened * np.log(expected)), 0))
    columns = {"expected": expected, "martingale": martingale, "deviance": deviance, "quantile": -special.ndtri(later)}
    return data.frame[data.key_columns].iloc[rows[ends]].assign(endpoint=name, event=happened * 1, **columns)


def _periods(residuals: pd.DataFrame) -> pd.DataFrame:
    """On the scale of Cox and Snell's residuals, events come at the rate 1."""
    hazards = np.sort(residuals["expected"].to_numpy())
    exposure = hazards.cumsum() + hazards * np.arange(len(hazards))[::-1]
    edges = np.interp(np.linspace(0, exposure[-1], _PARTS + 1), np.append(0, exposure), np.append(0, hazards))
    events = np.histogram(residuals["expected"], edges, weights=residuals["event"])[0]
    columns = {"from": edges[:-1], "to": edges[1:], "events": events, "expected": exposure[-1] / _PARTS}
    return pd.DataFrame({"endpoint": residuals["endpoint"].iloc[0], **columns})
