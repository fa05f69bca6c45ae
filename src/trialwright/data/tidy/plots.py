"""The time course of each endpoint, by arm."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from scipy.special import stdtrit

from trialwright.data.tidy.checks import observed_scores
from trialwright.data.tidy.summary import arm_column, score_columns
from trialwright.data.tidy.table import Table
from trialwright.errors import InputError
from trialwright.output.figures import COLORS, label, panels

_MOST_PANELS = 12
_MOST_LINES = 150
_MOST_VISITS = 25
_BINS = 10


def time_course(data: Table, scores: Sequence[str], by: str | None) -> Figure:
    """A panel for each score: subjects as faint lines, and each group's mean with its 95% interval."""
    names = [data.column(name) for name in scores] or score_columns(data)[:_MOST_PANELS]
    if not names:
        raise InputError("No column holds numbers to plot. Name one, as in data.plot('score').")
    by = data.column(by) if by else arm_column(data)
    groups, levels = data.labels(by) if by else (np.zeros(len(data), dtype=int), ("all",))
    if len(levels) > 3 * len(COLORS):
        raise InputError(f"{by} has {len(levels):,} levels, too many to tell apart in one plot.")
    columns = min(len(names), 2 if len(names) == 4 else 3)
    figure, axes = panels(-(-len(names) // columns), columns)
    for name, panel in zip(names, axes, strict=False):
        values = observed_scores(data, name)
        rows = pd.DataFrame(
            {
                "subject": data.row_subjects,
                "period": data.row_periods,
                "group": groups,
                "time": data.times,
                "score": values,
            }
        )
        rows = rows[~np.isnan(values) & (groups >= 0)]
        if data.time is None:
            _shares(panel, rows, levels)
            panel.set(xlabel=label(name), ylabel="share of subjects")
        else:
            _course(panel, rows, levels)
            panel.set(xlabel=label(data.time), ylabel=label(name))
    for panel in axes[len(names) :]:
        panel.set_visible(False)
    if by:
        entries = {
            text: handle for panel in axes for handle, text in zip(*panel.get_legend_handles_labels(), strict=True)
        }
        figure.legend(entries.values(), entries, title=label(by), loc="outside right center", frameon=False)
    if data.time is not None:
        figure.suptitle("Means with 95% intervals", fontsize="medium")
    return figure


def _course(panel: Any, rows: pd.DataFrame, levels: Sequence[str]) -> None:
    if rows["score"].nunique() > 2:  # Lines that jump between two values would only fill the panel.
        _subjects(panel, rows)
    visits = rows["time"]
    if visits.nunique() > _MOST_VISITS:
        # Baseline is never binned with what follows it.
        visits = pd.concat(
            [_binned(part, -(-_BINS * len(part) // len(rows))) for _, part in rows.groupby(visits > 0)]
        ).reindex(rows.index)
    # A subject counts once in a bin, so that the interval is that of independent values.
    each = rows.assign(time=visits).groupby(["group", "time", "subject"])["score"].mean()
    for group, part in each.groupby("group"):
        means = part.groupby("time").agg(["mean", "sem", "count"])
        # The interval of a mean of two or three would dwarf the rest.
        half = (stdtrit(means["count"].clip(lower=2) - 1, 0.975) * means["sem"]).where(means["count"] > 3)
        shift = (group - (len(levels) - 1) / 2) * 0.008 * (visits.max() - visits.min())
        style = {"color": COLORS[group % len(COLORS)], "marker": "os^"[group % 3], "markersize": 4, "capsize": 2}
        reach = [
            half.clip(upper=(means["mean"] - rows["score"].min()).abs()),
            half.clip(upper=(rows["score"].max() - means["mean"]).abs()),
        ]
        panel.errorbar(means.index + shift, means["mean"], reach, label=label(levels[group]), **style)


def _subjects(panel: Any, rows: pd.DataFrame) -> None:
    subjects = rows["subject"].unique()
    # Fewer lines where each is long, so that the means stay in sight.
    most = min(_MOST_LINES, max(10, 1500 * len(subjects) // len(rows)))
    shown = [part for _, part in rows[rows["subject"].isin(subjects[:: len(subjects) // most + 1])].groupby("period")]
    colors = [COLORS[part["group"].iloc[0] % len(COLORS)] for part in shown]
    paths = [part[["time", "score"]].to_numpy() for part in shown]
    panel.add_collection(LineCollection(paths, colors=colors, alpha=0.13, linewidths=0.6))


def _binned(rows: pd.DataFrame, most: int) -> pd.Series:
    """Irregular times as the centres of their clusters (k-means), at most as many as a subject has visits."""
    times = rows["time"]
    count = min(most, rows["subject"].value_counts().max())
    centres = np.unique(times.quantile((np.arange(count) + 0.5) / count))
    for _ in range(10):
        binned = times.groupby(np.searchsorted((centres[1:] + centres[:-1]) / 2, times)).transform("median")
        centres = np.unique(binned)
    return binned


def _shares(panel: Any, rows: pd.DataFrame, levels: Sequence[str]) -> None:
    """With no time, the distribution of the scores."""
    if rows.empty:
        return
    low, high = rows["score"].min(), rows["score"].max()
    whole = (rows["score"] % 1 == 0).all() and high - low <= 100
    groups = {group: part.to_numpy() for group, part in rows.groupby("group")["score"]}
    panel.hist(
        list(groups.values()),
        bins=np.arange(low - 0.5, high + 1) if whole else 20,
        weights=[np.full(len(scores), 1 / len(scores)) for scores in groups.values()],
        color=[COLORS[group % len(COLORS)] for group in groups],
        label=[label(levels[group]) for group in groups],
        rwidth=0.85,
    )
    panel.xaxis.set_major_locator(MaxNLocator(integer=bool(whole)))
