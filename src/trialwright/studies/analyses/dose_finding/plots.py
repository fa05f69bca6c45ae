"""The picture of a dose response."""

import math

import pandas as pd
from matplotlib.figure import Figure

from trialwright.output.figures import COLORS, panels


def dose_response(
    means: pd.DataFrame, curve: pd.DataFrame | None, delta: float | None, target: tuple[float, float, float]
) -> Figure:
    """`target` is the dose and the ends of its interval."""
    figure, (panel,) = panels()
    if curve is not None:
        panel.fill_between(curve["dose"], curve["lower"], curve["upper"], color=COLORS[0], alpha=0.15, linewidth=0)
        panel.plot(curve["dose"], curve["effect"], color=COLORS[0], label="Average of the shapes")
    panel.vlines(means["dose"], means["lower"], means["upper"], color="0.2", linewidth=1)
    panel.plot(means["dose"], means["effect"], "o", color="0.2", markersize=5, label="Each dose alone")
    panel.axhline(0, color="0.4", linewidth=0.8)
    if delta:
        dose, lower, upper = target
        panel.axhline(delta, color=COLORS[1], linewidth=0.8, linestyle=":")
        if lower < math.inf:
            panel.hlines(delta, lower, min(upper, means["dose"].max()), color=COLORS[1], linewidth=2)
        if dose < math.inf:
            panel.plot(dose, delta, "D", color=COLORS[1], label="Target dose")
    panel.set(xlabel="Dose", ylabel="Difference from the lowest dose")
    figure.legend(loc="outside upper center", ncols=3, frameon=False)
    return figure
