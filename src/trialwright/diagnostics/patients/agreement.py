"""`tw.goodness_of_fit`: observations against their predictions."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pandas as pd

from trialwright.diagnostics.arguments import logged_endpoints
from trialwright.errors import InputError
from trialwright.families.event import Event
from trialwright.output.text import Printed, printable, table
from trialwright.studies.arguments import fit_behind

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class GoodnessOfFit(Printed):
    """`table` is `fit.predictions`, in which `population` is NONMEM's PRED and `individual` its IPRED."""

    table: pd.DataFrame

    @property
    def overview(self) -> pd.DataFrame:
        """By endpoint and prediction, the mean and the root mean square of observed less predicted values.

        Censored values have no such difference, and are left out.
        """
        rows = self.table[self.table["censored"].fillna(0) == 0] if "censored" in self.table else self.table
        errors = {
            (name, kind): part["observed"] - part[kind]
            for name, part in rows.groupby("endpoint", sort=False)
            for kind in ("population", "individual")
        }
        found = {key: (len(own), own.mean(), (own**2).mean() ** 0.5) for key, own in errors.items()}
        index = pd.MultiIndex.from_tuples(list(found), names=["endpoint", "prediction"])
        return pd.DataFrame(list(found.values()), index, ["n", "bias", "rmse"])

    def plot(self, log: bool | str | Sequence[str] = False) -> "Figure":
        """A row of two panels for each endpoint. `log` is True, or the endpoints on a log scale."""
        from trialwright.diagnostics.patients.plots import agreement_figure

        return agreement_figure(self.table, logged_endpoints(self.table["endpoint"].unique(), log))

    def summary(self) -> dict[str, Any]:
        """The overview as plain values."""
        return {"errors": self.overview.reset_index().to_dict("records")}

    def __str__(self) -> str:
        return printable(f"Observed less predicted\n{table(self.overview, 3)}")


def goodness_of_fit(fit: Any) -> GoodnessOfFit:
    """Each observation beside its typical subject's prediction and its own subject's.

    With few observations a subject, individual predictions are drawn toward them, and flatter any model.
    """
    fit = fit_behind(fit, "tw.goodness_of_fit")
    names = [name for name, family in fit.model.structure.endpoints.items() if not isinstance(family, Event)]
    if not names:
        raise InputError("An event has no prediction to plot it against. tw.vpc(fit) checks it.")
    return GoodnessOfFit(fit.predictions[fit.predictions["endpoint"].isin(names)])
