"""Candidate fits, ranked."""

import math
from collections.abc import Mapping

import pandas as pd

from trialwright.estimation.results.fit import Fit


def by_aic(fits: Mapping[str, Fit], what: str) -> pd.DataFrame:
    """The fits as a table, the least AIC first. One that did not converge has none."""
    rows = {
        name: (fit.parameters, fit.aic if fit.converged else math.nan, fit.status.kind) for name, fit in fits.items()
    }
    table = pd.DataFrame.from_dict(rows, orient="index", columns=["parameters", "aic", "status"]).rename_axis(what)
    table = table.sort_values("aic", kind="stable")
    table.insert(2, "delta_aic", table["aic"] - table["aic"].min())
    return table
