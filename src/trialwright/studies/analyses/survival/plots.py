"""Survival curves: Kaplan and Meier's steps, or a model's curves with their intervals."""

import pandas as pd
from matplotlib.figure import Figure

from trialwright.output.figures import label, panels


def survival_curves(curves: pd.DataFrame, time: str) -> Figure:
    figure, (panel,) = panels()
    for arm, rows in curves.groupby("arm", sort=False):
        if "lower" not in rows:
            panel.step(rows["time"], rows["survival"], where="post", label=label(arm))
            continue
        (line,) = panel.plot([0, *rows["time"]], [1, *rows["survival"]], label=label(arm))
        panel.fill_between(rows["time"], rows["lower"], rows["upper"], color=line.get_color(), alpha=0.2, linewidth=0)
    panel.set(xlabel=label(time), ylabel="Share free of the event", xlim=(0, None), ylim=(0, 1.02))
    panel.legend(frameon=False)
    return figure
