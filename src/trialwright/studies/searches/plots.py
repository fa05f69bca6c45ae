"""Pictures of searches among models and covariates."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from trialwright.output.figures import COLORS, label, panels

_LEAST_P = 1e-12


def ranking(table: pd.DataFrame) -> Figure:
    figure, (panel,) = panels(size=(5.5, 1.0 + 0.35 * len(table)))
    bars = panel.barh(np.arange(len(table)), table["delta_aic"].fillna(0), color=COLORS[0], height=0.6)
    texts = ["failed" if np.isnan(gap) else f"{gap:.1f}" for gap in table["delta_aic"]]
    panel.bar_label(bars, texts, padding=3)
    panel.set_yticks(np.arange(len(table)), map(label, table.index))
    panel.set(ylim=(len(table) - 0.5, -0.5), xlabel="AIC above the least")
    panel.margins(x=0.12)
    panel.grid(False, axis="y")
    return figure


def steps(tests: pd.DataFrame, forward: float, backward: float) -> Figure:
    terms, count = list(dict.fromkeys(tests["term"])), tests["step"].nunique()
    columns = min(count, 4)
    figure, axes = panels(
        -(-count // columns), columns, (1.9 + 1.8 / columns, 1.2 + 0.26 * len(terms)), sharex=True, sharey=True
    )
    for panel, (step, own) in zip(axes, tests.groupby("step"), strict=False):
        adding, rows = own["direction"].iloc[0] == "forward", own["term"].map(terms.index)
        for taken, color, marker in ((False, COLORS[0], "o"), (True, COLORS[1], "D")):
            panel.plot(
                own["p_value"].clip(_LEAST_P)[own["taken"] == taken], rows[own["taken"] == taken], marker, color=color
            )
        panel.axvline(forward if adding else backward, color="black", linestyle="--", linewidth=0.8)
        outcome = f"{'adds' if adding else 'drops'} {'one' if own['taken'].any() else 'none'}"
        panel.set(title=f"Step {step} {outcome}", xscale="log", xlabel="p-value")
        panel.tick_params(labelbottom=True)
    axes[0].set_yticks(range(len(terms)), map(label, terms))
    axes[0].set(ylim=(len(terms) - 0.5, -0.5), xlim=(2, max(min(tests["p_value"].min(), 1e-4), _LEAST_P) / 5))
    for panel in axes[count:]:
        panel.remove()
    return figure
