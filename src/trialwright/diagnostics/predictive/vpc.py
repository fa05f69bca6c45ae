"""`tw.vpc`: the visual predictive check, in which statistics of the trial meet those of trials simulated like it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from trialwright.data.names import as_list, counted, fold
from trialwright.diagnostics.arguments import chosen_endpoint, logged_endpoints, model_and_data
from trialwright.diagnostics.axes import axis_name, axis_values, is_after_dose
from trialwright.diagnostics.bins import Bins, bin_values
from trialwright.diagnostics.predictive.correction import Correction
from trialwright.diagnostics.predictive.statistics import KINDS, TRANSITIONS, Series, Statistics, Wishes
from trialwright.diagnostics.predictive.strata import strata_of
from trialwright.diagnostics.survival.curves import EVENT_KINDS, survival_checks
from trialwright.diagnostics.trials import LEAST_REPLICATES, MOST_REPLICATES, Trials, is_short
from trialwright.errors import InputError, suggestion
from trialwright.estimation.results.uncertainty import check_level
from trialwright.modeling.hazards.accumulation import events_of
from trialwright.output.text import Printed, printable, table
from trialwright.simulation.dropout import Rule
from trialwright.studies.arguments import check_count
from trialwright.studies.subjects import is_per_subject

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_CORRECTABLE = ("percentiles", "mean", "change")


@dataclass(frozen=True, eq=False, repr=False)
class PredictiveCheck(Printed):
    """`table` has a row for each statistic: its observed value, and the median and band of its simulated ones.

    `overview` has a row for each endpoint and kind. Its p-value is the share of trials that lie as far from the
    rest as the observed one does, by the sum of squared standardised statistics.
    """

    table: pd.DataFrame  # endpoint, kind, stratum, x, statistic, n, observed, lower, median, upper, outside
    overview: pd.DataFrame  # statistics, outside, inside (a share), p_value
    against: str | None  # the column that x measures
    replicates: int
    level: float
    corrected: bool
    notes: tuple[str, ...]
    limits: Mapping[str, Sequence[float]] = field(default_factory=dict)  # each endpoint's, if the same on all rows

    @property
    def inside(self) -> float:
        """The share of observed statistics that lie in their bands."""
        return 1 - float(self.table["outside"].mean())

    def of(self, endpoint: str) -> "PredictiveCheck":
        """The part that concerns one endpoint."""
        name = chosen_endpoint(self.table["endpoint"].unique(), endpoint)
        return replace(self, table=self.table[self.table["endpoint"] == name], overview=self.overview.loc[[name]])

    def plot(
        self, kind: str | None = None, endpoint: str | None = None, log: bool | str | Sequence[str] = False
    ) -> "Figure":
        """Everything that was checked, or only one kind or endpoint. `log` is True, or the endpoints on a log scale."""
        from trialwright.diagnostics.predictive.plots import check_figure

        rows = self.table if endpoint is None else self.of(endpoint).table
        if kind is not None:
            if absent := [name for name in _kinds(kind) if name not in set(rows["kind"])]:
                raise InputError(f"This check has no {absent[0]!r}. {suggestion('', rows['kind'].unique())}")
            rows = rows[rows["kind"].isin(_kinds(kind))]
        limits = {} if self.corrected else self.limits
        return check_figure(
            rows,
            self.against,
            self.level,
            self.corrected,
            limits,
            logged_endpoints(self.table["endpoint"].unique(), log),
        )

    def summary(self) -> dict[str, Any]:
        """The overview as plain values."""
        checks = self.overview.reset_index().to_dict("records")
        return {"replicates": self.replicates, "level": self.level, "checks": checks, "notes": list(self.notes)}

    def __str__(self) -> str:
        what = "Prediction-corrected check" if self.corrected else "Predictive check"
        lines = [f"{what} against {counted(self.replicates, 'simulated trial')}, with {self.level:.0%} bands"]
        lines += [*self.notes, "", table(self.overview, 3)]
        if len(outside := self.table[self.table["outside"]]):
            idle = [name for name in ("endpoint", "kind", "stratum") if self.table[name].nunique() == 1]
            shown = outside.drop(columns=[*idle, "median", "outside"]).dropna(axis=1, how="all")
            lines += ["", f"Outside their bands{'' if len(shown) <= 15 else ', the first 15'}:"]
            lines.append(table(shown.head(15).rename(columns={"x": self.against}), 3, index=False))
        return printable("\n".join(lines))


def vpc(
    fit: Any,
    kind: str | Sequence[str] | None = None,
    *,
    by: str | Sequence[str] | Mapping[str, Sequence[float] | None] | None = None,
    endpoint: str | Sequence[str] | None = None,
    bins: int | Sequence[float] | str | None = None,
    against: str | None = None,
    percentiles: Sequence[float] = (5, 50, 95),
    ranges: Sequence[float | tuple[float, float]] | None = None,
    correct: bool | str = False,
    entry: Rule | None = None,
    screening: float | None = None,
    dropout: Any = True,
    data: Any = None,
    replicates: int = 1000,
    level: float = 0.95,
    seed: int = 1,
) -> PredictiveCheck:
    """Simulates trials with the observed one's subjects, visits and covariates, and compares their statistics.

    kind: "percentiles", "mean", "shares", "censored", "distribution", "change"; "steps", "steps_over_time", "matrix",
        "runs", or "transitions" for those four; or a list. By default percentiles, or shares on a scale of up to 7
        scores; and for a `tw.Censored` endpoint also the share beyond its limits. A `tw.Event` has "survival", by arm
        unless `by` says otherwise; and if it is repeated, "events", their mean number.
    by: columns to stratify by. One with many numbers is cut in three, or where a mapping says: {"age": [65]}.
    bins: their number, their edges, or a column that names the visit. By default the visits, or clusters of times.
    against: a column to bin and plot against, in place of time; or "tad" for the time after dose.
    ranges: of scores, for shares: [(0, 7), (8, 19), (20, 35)].
    correct: prediction correction, "additive" or "proportional"; True picks the one that suits the scale.
    entry: the entry criteria, as in lambda visit: visit["DV"] >= 13; met at the first visit, or at time `screening`.
    dropout: True estimates from the data how leaving depends on the scores; False takes it not to; or a tw.Dropout.
    data: other data to check the model on. With data, a model can stand in for the fit. A frame or a file is read with
        the fitted data's subject, time and arm, and its time is counted as the fit's was.

    "steps" is the share of each size of change between consecutive scores, and "steps_over_time" that of each absolute
    size in each bin. "matrix" is the share of each next score given the last, and "runs" that of scores in runs of each
    length. Gaps in time play no part in those. A scale of over 11 scores is cut into ranges that are about equally
    full. A continuous model's scores are rounded if it has a declared scale and the observed ones are whole.

    Irregular times are cut into the clusters with the least sum of squares: as many as a subject has scores, up to 10
    after baseline. Times after a dose are clustered by their square roots. A bin with under a tenth of the busiest
    one's scores joins its neighbour, but baseline never does. There are at most 24 strata; a column with over 8
    numbers is cut, and rows that lack it are left out.

    Correction applies to percentiles, means and change. It is proportional for a positive score with no upper bound,
    and leaves alone a sample whose prediction is 0. Where predictions depend on earlier scores or a hidden class, the
    simulated mean stands in for the typical prediction. The p-value goes by the sum of squared standardised statistics.
    """
    model, data, _ = model_and_data(fit, data, "tw.vpc", converged=False)
    if data is None:
        raise InputError("tw.vpc takes the result of tw.fit, or a model and data=.")
    check_level(level)
    wanted = _wishes(percentiles, ranges)
    check_count("replicates", replicates, LEAST_REPLICATES, MOST_REPLICATES)
    trials = Trials.like(model, data, replicates, seed, entry, screening, dropout)
    endpoints = model.structure.endpoints
    names = dict.fromkeys(chosen_endpoint(endpoints, name) for name in as_list(endpoint) or endpoints)
    events, kinds = events_of(model.structure), None if kind is None else _kinds(kind)
    curves = [
        (name, own)
        for name in names
        for own in EVENT_KINDS
        if name in events and (own in kinds if kinds else own == "survival" or events[name].repeated)
    ]
    scored = [name for name in names if name not in events and not (kinds and set(kinds) <= set(EVENT_KINDS))]
    if not (curves or scored):
        raise InputError("The checks 'survival' and 'events' are for a tw.Event, and the others for scores.")
    against = axis_name(data, against)
    strata, stratum_names = strata_of(data, by)
    groups, group_names = (
        strata_of(data, data.arm)
        if by is None and curves and data.arm and is_per_subject(data, data.arm)
        else (strata, stratum_names)
    )

    plans: dict[tuple[str, str], Statistics] = {}
    corrections = {}
    for name in scored:
        series = _series(trials, name, strata, against, bins)
        wishes = replace(wanted, support=endpoints[name].support(), whole=trials.whole[name])
        default = _default_kind(is_short(endpoints[name], series.scores), against, correct, ranges)
        for own in _kinds([default, "censored"] if kind is None else kind):
            if own in EVENT_KINDS or (own == "censored" and series.limits is None):
                continue
            if correct and own not in (*_CORRECTABLE, "censored"):
                raise InputError(f"Prediction correction is for {', '.join(_CORRECTABLE)}, not {own}. Use by=.")
            plans[name, own] = KINDS[own](series, wishes)
        corrections[name] = Correction.of(trials, name, series, correct)
    if not (plans or curves):
        raise InputError("The check 'censored' is for an endpoint with tw.Censored, and there is none.")

    values: dict[tuple[str, str], list[np.ndarray]] = {key: [] for key in plans}
    for batch in chain([trials.observed()], trials.batches()) if plans else ():
        corrected = {name: correction(batch[name]) for name, correction in corrections.items()}
        for (name, own), plan in plans.items():
            values[name, own].append(plan.compute(batch[name] if own == "censored" else corrected[name]))
    results = {key: _compared(plan.rows, np.vstack(values[key]), stratum_names, level) for key, plan in plans.items()}
    options = {"entry": entry, "screening": screening}
    for key, (each, found) in survival_checks(model, data, curves, groups, bins, replicates, seed, **options).items():
        results[key] = _compared(list(each.points.itertuples(index=False, name=None)), found, group_names, level)
    keys = ["endpoint", "kind"]
    rows = pd.concat({key: rows for key, (rows, _) in results.items()}, names=keys).reset_index(keys)
    overview = pd.DataFrame.from_dict({key: about for key, (_, about) in results.items()}, orient="index")
    limits = {
        name: [float(own[0]) for own in (both.below, both.above) if np.isfinite(own[0]) and (own == own[0]).all()]
        for name, both in trials.limits.items()
    }
    return PredictiveCheck(
        rows.reset_index(drop=True),
        overview.rename_axis(keys),
        against if plans else data.time,
        replicates,
        level,
        bool(correct),
        trials.notes if plans else (),
        limits,
    )


def _wishes(percentiles: Any, ranges: Any) -> Wishes:
    percents = np.unique(percentiles)
    if not (len(percents) and percents.dtype.kind in "iuf" and percents[0] >= 0 and 1 < percents[-1] <= 100):
        raise InputError(f"percentiles= are from 0 to 100, such as (5, 50, 95), not {percentiles!r}.")
    try:
        pairs = None if ranges is None else [tuple(np.broadcast_to(np.array(item, float), 2)) for item in ranges]
    except (TypeError, ValueError):
        pairs = []
    if pairs is not None and not (pairs and all(low <= high for low, high in pairs)):
        raise InputError(f"ranges= is a list of scores, or of (lowest, highest) pairs, not {ranges!r}.")
    return Wishes(percents.tolist(), pairs and list(dict.fromkeys(pairs)), (-math.inf, math.inf), False)


def _kinds(kind: str | Sequence[str]) -> list[str]:
    found: list[str] = []
    for name in as_list(kind):
        known = fold(name).replace(" ", "_").replace("-", "_")
        if known not in (*KINDS, *EVENT_KINDS, "transitions"):
            raise InputError(
                f"There is no check {name!r}. {suggestion(str(name), [*KINDS, *EVENT_KINDS, 'transitions'])}"
            )
        found += TRANSITIONS if known == "transitions" else [known]
    if not found:
        raise InputError(f"kind= names no check. {suggestion('', KINDS)}")
    return list(dict.fromkeys(found))


def _default_kind(short: bool, against: str | None, correct: object, ranges: object) -> str:
    if correct:
        return "mean" if short else "percentiles"
    if against is None:
        return "distribution"
    return "shares" if short or ranges is not None else "percentiles"


def _series(trials: Trials, name: str, strata: np.ndarray, against: str | None, bins: Any) -> Series:
    data, rows = trials.data, trials.rows[name]
    subjects, x = data.row_subjects[rows], axis_values(data, against, rows)
    if isinstance(bins, str):
        groups, labels = data.labels(bins)
        if data.time and against == data.time:  # a baseline made from a column has no visit of its own
            groups = np.where(data.times <= 0, len(labels), groups)
        binned = Bins.of(x, groups[rows])
    else:
        is_time = against == data.time or is_after_dose(against)
        single_dose = name in trials.concentrations and np.allclose(x, data.time_after_dose[rows])
        binned = bin_values(x, subjects, bins, is_time, crowded=is_after_dose(against) or single_dose)
    if not ((strata[rows] >= 0) & (binned.codes >= 0)).any():
        raise InputError(f"No score of {name} is in both a stratum and a bin.")
    periods = data.row_periods[rows]
    previous = np.where(np.diff(periods, prepend=-1) == 0, np.arange(len(rows)) - 1, -1)
    after = data.times[rows] > 0
    latest = np.maximum.accumulate(np.where(after, -1, np.arange(len(rows))))
    baseline = np.where(after & (latest >= np.searchsorted(periods, periods)), latest, -1)
    return Series(
        trials.observed()[name][0], subjects, binned, previous, baseline, strata[rows], trials.limits.get(name)
    )


def _compared(
    described: Sequence[tuple[Any, ...]], values: np.ndarray, stratum_names: Sequence[str], level: float
) -> tuple[pd.DataFrame, dict[str, float]]:
    """`values` is (1 + replicates, statistics), with the observed trial first."""
    defined = ~np.isnan(values)
    usable = defined[0] & (defined.mean(axis=0) > 0.5)
    rows = pd.DataFrame(described, columns=["stratum", "x", "statistic", "n"])[usable]
    values = values[:, usable]
    rows["stratum"], rows["observed"] = np.array(stratum_names)[rows["stratum"]], values[0]
    quantiles = np.quantile if defined[:, usable].all() else np.nanquantile
    rows[["lower", "median", "upper"]] = quantiles(values[1:], [(1 - level) / 2, 0.5, (1 + level) / 2], axis=0).T
    slack = 1e-9 * np.abs(values[0])
    rows["outside"] = (values[0] < rows["lower"] - slack) | (values[0] > rows["upper"] + slack)

    spread = np.nanstd(values, axis=0)
    distances = np.nansum(((values - np.nanmean(values, axis=0)) / np.where(spread > slack, spread, np.inf)) ** 2, 1)
    about = {"statistics": len(rows), "outside": int(rows["outside"].sum()), "inside": 1 - rows["outside"].mean()}
    return rows, about | {"p_value": float((distances >= distances[0] * (1 - 1e-9)).mean())}
