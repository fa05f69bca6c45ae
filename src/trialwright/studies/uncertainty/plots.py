"""Pictures of intervals, profiles and samples of parameters."""

import math
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from trialwright.output.figures import COLORS, label, panels


def forest(table: pd.DataFrame, level: float) -> Figure:
    figure, (panel,) = panels(size=(5.5, 1.0 + 0.35 * len(table)))
    rows = np.arange(len(table))
    panel.hlines(rows, table["lower"], table["upper"], color=COLORS[0])
    panel.plot(table["estimate"], rows, "o", color=COLORS[0])
    panel.set_yticks(rows, map(label, table.index))
    panel.set(ylim=(len(table) - 0.5, -0.5), xlabel=f"Estimate, with {100 * level:g}% interval")
    return figure


def histograms(sample: pd.DataFrame, table: pd.DataFrame, usual: pd.DataFrame, level: float) -> Figure:
    """Of each column of the sample. `table` has its intervals, and `usual` the fit's own."""
    figure, axes = _grid(list(sample))
    for panel, (name, draws) in zip(axes, sample.items(), strict=True):
        low, high = draws.quantile([0.002, 0.998])
        room = 1e-6 * max(abs(low), abs(high), 1e-6)
        heights, _, _ = panel.hist(draws, 30, range=(low - room, high + room), color=COLORS[5], alpha=0.8)
        panel.axvline(table.loc[name, "estimate"], color="black", linewidth=1, label="Estimate")
        limits, share = panel.get_xlim(), f"{100 * level:g}% interval"
        bars = ((table, 1.08, COLORS[0], "-", f"{share} of the draws"), (usual, 1.18, COLORS[1], "--", "Fit's own"))
        for source, height, color, style, text in bars:
            ends = source.loc[name, ["lower", "upper"]]
            panel.plot(ends, [height * max(heights)] * 2, style, color=color, marker="|", label=text)
        panel.set(xlim=limits, yticks=[])
        panel.spines["left"].set_visible(False)
    return _with_legend(figure, axes[0])


def profiles(
    table: pd.DataFrame, curves: pd.DataFrame, errors: dict[str, float], threshold: float, level: float
) -> Figure:
    """Of each parameter in the table."""
    names, top = list(table.index), 2 * threshold
    figure, axes = _grid(names)
    for panel, name in zip(axes, names, strict=True):
        own = curves[curves["parameter"] == name]
        estimate, lower, upper = table.loc[name, ["estimate", "lower", "upper"]]
        # The signed root is nearly straight, so interpolating it gives the curve between the points.
        values = np.union1d(np.linspace(own["value"].min(), own["value"].max(), 200), own["value"])
        roots = np.sign(own["value"] - estimate) * np.sqrt(own["statistic"].clip(0))
        panel.plot(values, np.interp(values, own["value"], roots) ** 2, color=COLORS[0], label="Profile")
        panel.plot(own["value"], own["statistic"], "o", color=COLORS[0], ms=3)
        panel.plot(values, ((values - estimate) / errors[name]) ** 2, "--", color=COLORS[1], label="Standard error")
        ends = np.clip([lower, upper], values[0], values[-1])
        panel.plot(ends, [threshold] * 2, color="black", linewidth=1, label=f"{100 * level:g}% interval")
        panel.set_ylim(min(own["statistic"].min(), 0) - top / 30, top)
    figure.supylabel("Rise in -2 log-likelihood", fontsize="medium")
    return _with_legend(figure, axes[0])


def _grid(names: list[str]) -> tuple[Figure, list[Any]]:
    columns = len(names) if len(names) <= 3 else min(math.ceil(math.sqrt(len(names))), 5)
    figure, axes = panels(-(-len(names) // columns), columns, size=(5.5, 3.4) if columns == 1 else (2.9, 2.3))
    for panel in axes[len(names) :]:
        panel.remove()
    for panel, name in zip(axes, names, strict=False):
        panel.set_xlabel(label(name))
        panel.xaxis.set_major_locator(MaxNLocator(4))
    return figure, axes[: len(names)]


def _with_legend(figure: Figure, panel: Any) -> Figure:
    figure.legend(*panel.get_legend_handles_labels(), loc="outside upper center", ncols=3, frameon=False)
    return figure
