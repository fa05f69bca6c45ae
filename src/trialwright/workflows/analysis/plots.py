"""The picture of an analysis: the mean scores, and the treatment effect beside MMRM's."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import LogLocator, NullLocator

from trialwright.diagnostics.arguments import chosen_endpoint
from trialwright.diagnostics.panels import grid
from trialwright.output.figures import COLORS, short_label
from trialwright.workflows.analysis.effect_text import arm_name
from trialwright.workflows.analysis.parts import AnalysisParts

_MARKERS = "os^Dv"
_MOST_TICKS = 8
_DIFFERENCES = {"risk": "Risk difference, in percentage points", "rate": "Rate difference"}


def headline_figure(analysis: AnalysisParts, score: str | None) -> Figure:
    name = chosen_endpoint(analysis.fit.model.structure.endpoints, score)
    if name not in analysis.effects or analysis.arms is None:
        return analysis.checks.predictive[name][0].plot()
    effects, observed, levels = analysis.effects[name], analysis.observed[name], analysis.arms.levels
    size = (5.0, 3.8) if len(levels) == 2 else (3.6, 3.4)
    figure, (means, *others) = grid(len(levels), 3 if len(levels) != 4 else 2, size, sharex=True)
    in_points = effects.measure not in ("risk", "rate")
    changes = in_points and bool(effects.means["change"].notna().any())  # they are free of chance imbalance
    is_ratio, unit = effects.measure == "rate" and "ratio" in effects.table, 100 if effects.measure == "risk" else 1
    entries: list[tuple[Any, str]] = []
    for k, arm in enumerate(levels):
        color, marker = COLORS[k % len(COLORS)], _MARKERS[k % len(_MARKERS)]
        fitted, seen = effects.means[effects.means["arm"] == arm], observed[observed["arm"] == arm]
        style: dict[str, Any] = {"color": color, "markersize": 5, "markerfacecolor": "white"}
        line = {"color": color, "linewidth": 1.8, "marker": "_" if len(fitted) == 1 else None, "markersize": 24}
        means.plot(fitted["time"], unit * fitted["change" if changes else "estimate"], **line)
        means.plot(seen["time"], unit * seen["change" if changes else "mean"], marker, **style)
        entries.append((Line2D([], [], marker=marker, **style), short_label(arm_name(effects.arm, arm), 28)))
        if k:
            _against(others[k - 1], effects.table[effects.table["arm"] == arm], color, is_ratio, unit, in_points)
            control = short_label(arm_name(effects.arm, levels[0]), 26)
            against = f"{short_label(arm_name(effects.arm, arm), 34)}\nagainst {control}"
            others[k - 1].set_title(against, fontsize="medium")
    means.set_title("Estimated (lines) and observed (marks)", fontsize="medium")
    what = "Mean change in" if changes else {"risk": "Percent with", "rate": "Rate of"}.get(effects.measure, "Mean")
    means.set_ylabel(f"{what} {short_label(effects.score)}")
    others[0].set_ylabel("Rate ratio" if is_ratio else _DIFFERENCES.get(effects.measure, "Difference, in points"))
    limits = np.array([panel.get_ylim() for panel in others])
    for panel in others:
        panel.set_ylim(limits.min(), limits.max())
    for panel in (means, *others):
        _label_visits(
            panel, effects.table.drop_duplicates("time"), str(analysis.data.time), bool(observed["time"].min() <= 0)
        )
    entries.append((Patch(color=COLORS[1 if len(levels) == 2 else 7], alpha=0.2, linewidth=0), "95% interval"))
    if in_points and effects.table["mmrm_estimate"].notna().any():
        entries.append((Line2D([], [], color="black", marker="o", markersize=4, linewidth=1), "MMRM"))
    columns = min(len(entries), 5 if len(levels) != 4 else 3)
    figure.legend(
        *zip(*entries, strict=True), loc="outside upper center", ncols=columns, frameon=False, fontsize="small"
    )
    return figure


def _against(panel: Any, rows: pd.DataFrame, color: str, is_ratio: bool, unit: float, with_mmrm: bool) -> None:
    times = rows["time"].to_numpy()
    names = ["ratio", "ratio_lower", "ratio_upper"] if is_ratio else ["estimate", "lower", "upper"]
    estimate, lower, upper = unit * rows[names].to_numpy().T
    alone = ~np.isnan(estimate) & np.isnan(np.append(estimate[1:], np.nan)) & np.isnan(np.append(np.nan, estimate[:-1]))
    panel.fill_between(times, lower, upper, color=color, alpha=0.2, linewidth=0)
    panel.vlines(times[alone], lower[alone], upper[alone], color=color, alpha=0.2, linewidth=24)
    panel.plot(times, estimate, color=color, linewidth=1.8, marker="_", markersize=24, markevery=alone.tolist())
    if with_mmrm:
        reach = np.abs(rows[["mmrm_lower", "mmrm_upper"]].to_numpy().T - rows["mmrm_estimate"].to_numpy())
        panel.errorbar(times, rows["mmrm_estimate"], reach, fmt="o", color="black", ms=4, linewidth=1, capsize=2)
    panel.axhline(int(is_ratio), color="black", linewidth=0.8, linestyle="--")
    if is_ratio:
        panel.set_yscale("log")
        panel.yaxis.set_major_locator(LogLocator(subs=(1, 1.5, 2, 3, 5, 7)))
        panel.yaxis.set_major_formatter("{x:g}")
        panel.yaxis.set_minor_locator(NullLocator())


def _label_visits(panel: Any, visits: pd.DataFrame, time: str, has_baseline: bool) -> None:
    """By their names, if the file has some, and if those are all of one word and a number then by the numbers."""
    words, _, numbers = zip(*(label.rpartition(" ") for label in visits["visit"]), strict=True)
    if set(words) == {time} or visits["visit"].str.endswith(")").all():
        panel.set_xlabel(short_label(time))
        return
    alike = len(set(words)) == 1 and all(number[:1].isdigit() for number in numbers)
    labels = ["0" if alike else "Baseline"] * has_baseline + list(numbers if alike else visits["visit"])
    times, every = [0.0] * has_baseline + list(visits["time"]), -(-len(labels) // _MOST_TICKS)
    slant = {} if alike else {"rotation": 30, "horizontalalignment": "right"}
    panel.set_xticks(times[::every], [short_label(label, 16) for label in labels[::every]], **slant)
    panel.set_xlabel(short_label(words[0]) if alike else "")
