"""Kaplan and Meier's curves."""

import pandas as pd
from matplotlib.figure import Figure

from trialwright.output.figures import label, panels


def survival_curves(curves: pd.DataFrame, time: str) -> Figure:
    figure, (panel,) = panels()
    for arm, rows in curves.groupby("arm", sort=False):
        panel.step(rows["time"], rows["survival"], where="post", label=label(arm))
    panel.set(xlabel=label(time), ylabel="Share free of the event", xlim=(0, None), ylim=(0, 1.02))
    panel.legend(frameon=False)
    return figure
