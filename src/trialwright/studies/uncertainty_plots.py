"""Pictures of intervals, profiles and samples of parameters."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from trialwright.output.figures import COLORS, label, panels

if TYPE_CHECKING:
    from trialwright.studies.samples import Sample


def forest(table: pd.DataFrame, level: float) -> Figure:
    figure, (panel,) = panels(size=(5.5, 1.0 + 0.35 * len(table)))
    rows = np.arange(len(table))
    panel.hlines(rows, table["lower"], table["upper"], color=COLORS[0])
    panel.plot(table["estimate"], rows, "o", color=COLORS[0])
    panel.set_yticks(rows, map(label, table.index))
    panel.set(ylim=(len(table) - 0.5, -0.5), xlabel=f"Estimate, with {100 * level:g}% interval")
    return figure


def histograms(sample: "Sample", names: list[str]) -> Figure:
    figure, axes = _grid(names)
    table, usual = sample.table, sample.fit.intervals(sample.level)
    for panel, name in zip(axes, names, strict=True):
        draws = sample.draws[name]
        low, high = draws.quantile([0.002, 0.998])
        room = 1e-6 * max(abs(low), abs(high), 1e-6)
        heights, _, _ = panel.hist(draws, 30, (low - room, high + room), color=COLORS[5], alpha=0.8)
        panel.axvline(table.loc[name, "estimate"], color="black", linewidth=1, label="Estimate")
        limits, share = panel.get_xlim(), f"{100 * sample.level:g}% interval"
        bars = ((table, 1.08, COLORS[0], "-", f"{share} of the draws"), (usual, 1.18, COLORS[1], "--", "Fit's own"))
        for source, height, color, style, text in bars:
            ends = source.loc[name, ["lower", "upper"]]
            panel.plot(ends, [height * max(heights)] * 2, style, color=color, marker="|", label=text)
        panel.set(xlim=limits, yticks=[])
        panel.spines["left"].set_visible(False)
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
