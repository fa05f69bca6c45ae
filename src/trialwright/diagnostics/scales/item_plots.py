"""Pictures of a questionnaire's items."""

import math
from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from trialwright.diagnostics.panels import grid
from trialwright.output.figures import COLORS, label, panels

_MOST_CURVES = 7


def characteristic_curves(table: pd.DataFrame, lines: pd.DataFrame, traits: Mapping[str, str]) -> Figure:
    """P(score >= k) for each k, or for a few of a long scale. Bars are two standard errors of the gap to the model."""
    count = len(traits)
    figure, axes = grid(count, count if count <= 4 else math.ceil(math.sqrt(count)), (2.6, 2.3), sharey=True)
    for panel, (item, trait) in zip(axes, traits.items(), strict=True):
        curves, points = (frame[frame["item"] == item] for frame in (lines, table))
        scores = curves["score"].unique()
        shown = scores[:: math.ceil(len(scores) / _MOST_CURVES)]
        for score, color in zip(shown, colormaps["viridis"](np.linspace(0, 0.85, len(shown))), strict=True):
            line, dots = curves[curves["score"] == score], points[points["score"] == score]
            panel.plot(line["value"], line["probability"], color=color, linewidth=1.2, label=f"≥ {score}")
            # A curve's mean over a wide bin is not its height at the bin's mean, so a dot shows the gap from the curve.
            heights = np.interp(dots["value"], line["value"], line["probability"]) + dots["observed"] - dots["expected"]
            panel.errorbar(dots["value"], heights, 2 * dots["se"], fmt="o", color=color, ms=2.5, elinewidth=0.8)
        panel.set(xlabel=label(trait), ylim=(-0.03, 1.03))
        panel.set_title(label(item), fontsize=10)
        panel.legend(fontsize=6, frameon=False, handlelength=1, labelspacing=0.2, borderaxespad=0.1)
    for panel in axes[:: axes[0].get_gridspec().ncols]:
        panel.set_ylabel("probability")
    return figure


def information_curves(table: pd.DataFrame, curves: pd.DataFrame) -> Figure:
    """The best few items have colours, which their bars repeat."""
    traits = table.groupby("trait", sort=False)
    figure, axes = panels(len(traits), 2, size=(4.2, max(2.8, 0.17 * traits.size().max() + 0.7)))
    for (trait, items), along, bars in zip(traits, axes[::2], axes[1::2], strict=True):
        colors = [COLORS[min(rank, len(COLORS) - 1)] for rank in range(len(items))]
        for item, color in reversed(list(zip(items.index, colors, strict=True))):
            own = curves[curves["item"] == item]
            along.plot(own["value"], own["information"], color=color, linewidth=1.3)
        along.set(xlabel=label(trait), ylabel="information", ylim=(0, None))
        bars.barh(range(len(items)), items["share"], color=colors, tick_label=[label(item) for item in items.index])
        bars.set(xlabel="share of the information", ylim=(len(items) - 0.4, -0.6))
        bars.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    return figure
