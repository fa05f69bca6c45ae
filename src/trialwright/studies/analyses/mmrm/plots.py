"""Least-squares means over time, and the forest plot of subgroups."""

from textwrap import fill
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from trialwright.output.figures import COLORS, label, panels, short_label
from trialwright.output.text import decimals, fixed, interval_text, p_text

_MARKERS = "os^Dv"
_MOST_TICKS = 8


def means_figure(
    means: pd.DataFrame, table: pd.DataFrame, times: np.ndarray, score: str, visit: str, level: float
) -> Figure:
    figure, (left, right) = panels(1, 2, (5.0, 3.8), sharex=True)
    arms, labels = list(dict.fromkeys(means["arm"])), list(means["visit"][: len(times)])
    times = times if (np.diff(times) > 0).all() else np.arange(len(times))
    apart = 0.015 * (np.ptp(times) or 1)
    if changes := "change" in means:
        start = means["estimate"] - means["change"]
        means = means.assign(**{name: means[name] - start for name in ("estimate", "lower", "upper")})
    for k, arm in enumerate(arms):
        for panel, rows in ((left, means), (right, table)):
            if len(own := rows[rows["arm"] == arm][: len(times)]):
                reach = np.abs(own[["lower", "upper"]].to_numpy().T - own["estimate"].to_numpy())
                style = _style(k) | {"label": short_label(arm) if panel is left else None, "linewidth": 1.4}
                panel.errorbar(times + apart * (k - (len(arms) - 1) / 2), own["estimate"], reach, **style)
    right.axhline(0, color="black", linewidth=0.8, linestyle="--")
    left.set_title(f"Least-squares means, with {100 * level:g}% intervals", fontsize="medium")
    right.set_title(f"Difference from {short_label(arms[0])}", fontsize="medium")
    left.set_ylabel(f"{'Change in ' * changes}{short_label(score)}")
    every = -(-len(times) // _MOST_TICKS)
    for panel in (left, right):
        panel.set_xticks(times[::every], [short_label(own, 14) for own in labels[::every]])
        panel.set_xlabel(short_label(visit))
    figure.legend(loc="outside upper center", ncols=min(len(arms), 4), frameon=False)
    return figure


def forest(table: pd.DataFrame, title: str, level: float) -> Figure:
    """A panel for each active arm, with its numbers beside it."""
    arms, places = list(dict.fromkeys(table["arm"])), decimals(table["se"])
    keys = table[table["arm"] == arms[0]]
    opens = (keys["by"] != keys["by"].shift()).to_numpy()
    heights = -(np.arange(len(keys)) + np.cumsum(opens & (keys["subgroup"] != "").to_numpy()) * 1.3)
    figure, axes = panels(len(arms), 1, (8.5, 1.3 - 0.24 * heights.min()), sharex=True)
    for k, (arm, panel) in enumerate(zip(arms, axes, strict=True), 1):
        rows = table[table["arm"] == arm]

        def write(x: float, y: float, text: str, panel: Any = panel, **style: Any) -> None:
            where = {"xycoords": panel.get_yaxis_transform(), "textcoords": "offset points"}
            panel.annotate(text, (int(x > 0), y), (x, 0), **where, va="center", fontsize="small", **style)

        reach = np.abs(rows[["lower", "upper"]].to_numpy().T - rows["estimate"].to_numpy())
        panel.errorbar(rows["estimate"], heights, xerr=reach, linestyle="none", **_style(k))
        panel.axvline(0, color="black", linewidth=0.8)
        panel.axvline(rows["estimate"].iloc[0], color=_style(k)["color"], linewidth=0.8, linestyle=":")
        for row, height, first in zip(rows.itertuples(), heights, opens, strict=True):
            if first:
                write(-175, height + bool(row.subgroup), short_label(row.by, 26), weight="bold")
            if first and row.subgroup:
                write(210, height + 1, p_text(row.interaction_p_value), ha="right")
            write(-167, height, short_label(row.subgroup, 26))
            write(-6, height, f"{row.n:,} / {row.control_n:,}", ha="right")
            ends = interval_text(row.lower, row.upper, places)
            write(8, height, "no estimate" if ends == "-" else f"{fixed(row.estimate, places)} ({ends})")
        write(-6, 1.1, "n / control", ha="right", weight="bold")
        write(8, 1.1, f"Difference ({100 * level:g}% CI)", weight="bold")
        write(210, 1.1, "Interaction p", ha="right", weight="bold")
        panel.set(ylim=(heights.min() - 0.8, 1.6), yticks=[])
        panel.spines["left"].set_visible(False)
        panel.set_title(short_label(arm), fontsize="medium")
    axes[-1].set_xlabel("Difference from the control")
    figure.suptitle(label(fill(title, 100)), fontsize="medium")
    return figure


def _style(arm: int) -> dict[str, Any]:
    return {"color": COLORS[arm % len(COLORS)], "marker": _MARKERS[arm % len(_MARKERS)], "markersize": 5, "capsize": 2}
