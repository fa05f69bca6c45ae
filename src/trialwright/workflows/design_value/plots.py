"""The picture of candidate designs' value."""

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, NullLocator, PercentFormatter

from trialwright.output.figures import COLORS, label, panels


def value_by_size(table: pd.DataFrame, curves: pd.DataFrame, best: pd.DataFrame, target: float) -> Figure:
    """`best` has each design's best n and its n for the `target` power."""
    figure, (chances, worth) = panels(1, 2, size=(4.8, 3.8))
    designs = []
    for k, (name, sizes) in enumerate(best.iterrows()):
        color = COLORS[k % len(COLORS)]
        own, curve = (frame[frame["design"] == name] for frame in (table, curves))
        designs += chances.plot(own["n"], own["assurance"], ".-", color=color, label=label(name))
        chances.plot(own["n"], own["power"], ".--", color=color)
        worth.plot(curve["n"], curve["enbs"], color=color)
        band = (curve["enbs"] + side * 1.96 * curve["se"] for side in (-1, 1))
        worth.fill_between(curve["n"], *band, color=color, alpha=0.15, linewidth=0)
        worth.plot(sizes["power_n"], sizes["power_enbs"], "s", color=color, markerfacecolor="white")
        if sizes["best_n"]:
            worth.plot(sizes["best_n"], sizes["enbs"], "o", color=color)

    def key(style: str, text: str, **look: object) -> Line2D:
        return worth.plot([], [], style, color="0.3", label=text, **look)[0]

    chances.legend(
        handles=[key("--", "Power at the estimates"), key("-", "Assurance")], frameon=False, loc="lower right"
    )
    marks = [key("o", "Best n"), key("s", f"n for {target:.0%} power", markerfacecolor="white")]
    worth.legend(handles=marks, frameon=False, loc="lower center")
    figure.legend(handles=designs, loc="outside upper center", ncols=min(len(designs), 3), frameon=False)
    chances.set(ylim=(0, 1.02), ylabel="Chance of a significant result")
    chances.yaxis.set_major_formatter(PercentFormatter(1))
    worth.axhline(0, color="black", linewidth=0.8)
    if best["best_n"].any():  # Heavy losses at the largest sizes would flatten the part that matters.
        worth.set_ylim(bottom=max(worth.get_ylim()[0], -best["enbs"].max()))
    worth.set_ylabel("Expected net benefit of sampling")
    worth.yaxis.set_major_formatter(EngFormatter(sep=""))
    ticks = sorted(set(table["n"]))
    for panel in (chances, worth):
        panel.set(xscale="log", xlabel="Patients in the trial")
        panel.set_xticks(ticks, map(str, ticks))
        panel.xaxis.set_minor_locator(NullLocator())
    return figure
