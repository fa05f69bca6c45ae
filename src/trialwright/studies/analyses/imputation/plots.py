"""The picture of a tipping point."""

import numpy as np
import pandas as pd
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from trialwright.output.figures import COLORS, panels, short_label

_SHADES = ("#F2F2F2", "#A9D3EC", "#F5C6A5")  # not significant; significant; and that in the other direction
_MOST_LABELLED = 15  # shifts of an arm


def tipping_figure(table: pd.DataFrame, boundary: pd.DataFrame, arm: str, control: str, alpha: float) -> Figure:
    figure, (panel,) = panels(size=(6.8, 5.0))
    p_values, estimates = (
        table.pivot(index="shift", columns="control_shift", values=k) for k in ("p_value", "estimate")
    )
    across, up = p_values.columns.to_numpy(), p_values.index.to_numpy()
    nearest = table.loc[(table["shift"].abs() + table["control_shift"].abs()).idxmin(), "estimate"]
    kinds = (p_values < alpha).to_numpy() * (1 + (estimates * nearest < 0).to_numpy())
    panel.grid(False)
    shading = {"cmap": ListedColormap(_SHADES), "vmin": -0.5, "vmax": 2.5}
    panel.pcolormesh(_edges(across), _edges(up), kinds, edgecolors="white", linewidth=0.5, **shading)
    panel.set(xlim=_edges(across)[[0, -1]], ylim=_edges(up)[[0, -1]])
    if max(p_values.shape) <= _MOST_LABELLED:
        panel.set(xticks=across, yticks=up)
        for row in table.dropna().itertuples():
            text = "<.001" if row.p_value < 0.001 else f"{row.p_value:.3f}".removeprefix("0")
            weight = "bold" if row.shift == row.control_shift == 0 else "normal"
            panel.text(row.control_shift, row.shift, text, ha="center", va="center", fontsize=8, weight=weight)
    panel.plot(boundary["control_shift"], boundary["shift"], color=COLORS[1], linewidth=1.6, alpha=0.8)
    panel.set_xlabel(f"Shift of the missing scores in {short_label(control)}")
    panel.set_ylabel(f"Shift of the missing scores in {short_label(arm)}")
    names = ("Not significant", f"p < {alpha:g}", f"p < {alpha:g}, the other way")
    entries = [Patch(color=_SHADES[kind], label=names[kind]) for kind in np.unique(kinds)]
    entries.append(Line2D([], [], color=COLORS[1], linewidth=1.6, label="Tipping point"))
    figure.legend(handles=entries, loc="outside upper center", ncols=4, frameon=False, fontsize="small")
    return figure


def _edges(centres: np.ndarray) -> np.ndarray:
    gaps = np.diff(centres) if len(centres) > 1 else np.ones(1)
    return np.concatenate(
        [centres[:1] - gaps[0] / 2, centres[:-1] + gaps[: len(centres) - 1] / 2, centres[-1:] + gaps[-1] / 2]
    )
