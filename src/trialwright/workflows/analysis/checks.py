"""The checks that an analysis runs on its model."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from trialwright.diagnostics.concentrations import concentrations
from trialwright.diagnostics.patients.covariates import CovariateCheck, covariate_check, subject_covariates
from trialwright.diagnostics.patients.influence import Influence, influence
from trialwright.diagnostics.predictive.vpc import PredictiveCheck, vpc
from trialwright.diagnostics.residuals.residuals import Residuals, residuals
from trialwright.diagnostics.residuals.series import KINDS
from trialwright.diagnostics.survival.residuals import EventResiduals, event_residuals
from trialwright.diagnostics.trials import is_short
from trialwright.errors import InputError
from trialwright.estimation.results.fit import Fit
from trialwright.families.censored import Censored
from trialwright.families.event import Event
from trialwright.modeling.hazards.accumulation import events_of
from trialwright.reuse import reusing

FAILING = 0.01  # the p-value below which a check counts as failed; there are several
_MOST_STRATA = 6
_DIARY = 12  # scores a subject, from which transitions are worth a look
_WORDS = {
    "censored": "share beyond the limit",
    "steps_over_time": "steps over time",
    "matrix": "transition matrix",
    "change": "change from baseline",
}


@dataclass(frozen=True, eq=False)
class Checks:
    """`covariates` and `influence` are computed when first asked for."""

    fit: Fit
    arm: str | None
    predictive: dict[str, list[PredictiveCheck]]  # by endpoint
    residuals: Residuals | None  # of the scores
    event_residuals: EventResiduals | None
    simulation: dict[str, Any]  # the options that simulated subjects were drawn with
    concentrations: list[str]  # the endpoints that are a drug's

    @cached_property
    def covariates(self) -> CovariateCheck | None:
        """None without random effects or covariates."""
        names = [name for name in subject_covariates(self.fit) if name != self.arm]
        with suppress(InputError):
            return covariate_check(self.fit, names or None)
        return None

    @cached_property
    def influence(self) -> Influence | None:
        """None without standard errors."""
        with suppress(InputError):
            return influence(self.fit)
        return None

    @property
    def table(self) -> pd.DataFrame:
        """A row for each check: endpoint, check, what was found, p_value."""
        rows = [
            (row.endpoint, _WORDS.get(row.kind, row.kind), f"{row.outside} of {row.statistics} outside their bands", p)
            for own in self.predictive.values()
            for check in own
            for row, p in zip(check.overview.reset_index().itertuples(), check.overview["p_value"], strict=True)
        ]
        for (name, kind), row in self.residuals.tests.iterrows() if self.residuals else ():
            moments = row[["mean", "sd", "skewness", "kurtosis", "correlation"]].dropna()
            found = ", ".join(f"{moment} {value:z.2f}" for moment, value in moments.items())
            rows.append((name, "quantile residuals" if kind == "quantile" else KINDS[kind], found, row["p_value"]))
        for name, row in self.event_residuals.tests.iterrows() if self.event_residuals else ():
            rows.append((name, "event residuals", f"mean {row['mean']:z.2f}, sd {row['sd']:.2f}", row["p_value"]))
        rows.sort(key=lambda row: list(self.predictive).index(row[0]))
        return pd.DataFrame(rows, columns=["endpoint", "check", "found", "p_value"])

    @property
    def notes(self) -> tuple[str, ...]:
        return self.residuals.notes if self.residuals else ()

    def failed(self) -> list[str]:
        """CWRES rest on an approximation, so they fail no model."""
        rows = self.table.query(f"p_value < {FAILING} and check != 'CWRES'")
        return list(rows["check"] + (" of " + rows["endpoint"] if len(self.predictive) > 1 else ""))

    def summary(self) -> dict[str, Any]:
        others = {"covariates": self.covariates, "influence": self.influence}
        found = {"table": self.table.to_dict("records"), "failed": self.failed(), "notes": list(self.notes)}
        return found | {name: check.summary() for name, check in others.items() if check}


@reusing()
def checks_of(fit: Fit, arm: str | None, visit: str | None, replicates: int, **simulation: Any) -> Checks:
    """`simulation` holds the seed and any entry criteria."""
    data = fit.data
    predictive: dict[str, list[PredictiveCheck]] = {name: [] for name in fit.model.structure.endpoints}
    by = arm if arm and len(data.labels(arm)[1]) <= _MOST_STRATA else None
    groups: dict[tuple[tuple[str, ...], bool], list[str]] = {}
    sampled = concentrations(fit.model, data)
    for name in sampled:
        # Doses and weights differ within a bin, and after several doses it is the time since the last that matters.
        against = None if np.allclose(data.times, data.time_after_dose) else "tad"
        options: dict[str, Any] = {"by": by, "against": against, "replicates": replicates, **simulation}
        predictive[name].append(vpc(fit, endpoint=name, correct=True, **options))
    for name in (name for name in predictive if name not in sampled):
        over_time, pooled = _kinds(fit, name)
        for key in ((over_time, True), (pooled, False)) if by else ((over_time + pooled, False),):
            groups.setdefault(key, []).append(name)
    for (kinds, stratified), names in sorted(groups.items(), key=lambda group: not group[0][1]):
        if kinds:
            options = {"by": by if stratified else None, "bins": visit, "replicates": replicates, **simulation}
            check = vpc(fit, kinds, endpoint=names, **options)
            for name in names:
                predictive[name].append(check.of(name))
    events = events_of(fit.model.structure)
    of_scores = residuals(fit, **simulation) if len(events) < len(predictive) else None
    of_events = event_residuals(fit, seed=simulation["seed"]) if events else None
    return Checks(fit, arm, predictive, of_scores, of_events, simulation, sampled)


def _kinds(fit: Fit, name: str) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The checks that the endpoint's visits allow: those to show by arm, and those to pool."""
    data, family = fit.data, fit.model.structure.endpoints[name]
    if isinstance(family, Event):
        return ("events" if family.repeated else "survival",), ()
    observed = ~np.isnan(data.observed(name))
    subjects, after = data.row_subjects[observed], data.times[observed] > 0
    usual = np.median(np.unique(subjects, return_counts=True)[1])
    if data.time is None or np.ptp(data.times[observed]) == 0:
        return (), ("distribution",)
    pooled = ("transitions",) if usual >= _DIARY else ("distribution", "steps") if usual > 1 else ("distribution",)
    if is_short(family, data.observed(name)[observed]):
        return ("shares",), pooled
    if isinstance(family, Censored):
        return ("percentiles", "censored"), ()
    return ("percentiles", "change") if np.isin(subjects[after], subjects[~after]).any() else ("percentiles",), pooled
