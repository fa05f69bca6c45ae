"""The picture of a tipping point."""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
import pandas as pd
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from trialwright.output.figures import COLORS, panels, short_label

_SHADES = ("#F2F2F2", "#A9D3EC", "#F5C6A5")  # not significant; significant; and that in the other direction
_MOST_LABELLED = 15  # shifts of an arm


class Tables(Protocol):
    """Those of one arm's `TippingPoint`."""

    @property
    def table(self) -> pd.DataFrame: ...
    @property
    def boundary(self) -> pd.DataFrame: ...
    @property
    def arm(self) -> str: ...
    @property
    def control(self) -> str: ...
    @property
    def alpha(self) -> float: ...


def tipping_figure(arms: Sequence[Tables]) -> Figure:
    columns, alpha = min(len(arms), 2), arms[0].alpha
    figure, axes = panels(-(-len(arms) // columns), columns, (6.4 if columns == 1 else 5.2, 4.6))
    kinds = sorted({kind for panel, own in zip(axes, arms, strict=False) for kind in _draw(panel, own)})
    for spare in axes[len(arms) :]:
        spare.set_visible(False)
    names = ("Not significant", f"p < {alpha:g}", f"p < {alpha:g}, the other way")
    shades = [Patch(color=_SHADES[kind], label=names[kind]) for kind in kinds]
    line = Line2D([], [], color=COLORS[1], linewidth=1.6, label="Tipping point")
    figure.legend(handles=[*shades, line], loc="outside upper center", ncols=4, frameon=False, fontsize="small")
    return figure


def _draw(panel: Any, tables: Tables) -> list[int]:
    """Returns the shades that it used."""
    table, boundary = tables.table, tables.boundary
    grid = table.pivot(index="shift", columns="control_shift")
    across, up = grid["p_value"].columns.to_numpy(), grid.index.to_numpy()
    nearest = table.loc[(table["shift"].abs() + table["control_shift"].abs()).idxmin(), "estimate"]
    kinds = (grid["p_value"] < tables.alpha).to_numpy() * (1 + (grid["estimate"] * nearest < 0).to_numpy())
    panel.grid(False)
    shading = {"cmap": ListedColormap(_SHADES), "vmin": -0.5, "vmax": 2.5}
    panel.pcolormesh(_edges(across), _edges(up), kinds, edgecolors="white", linewidth=0.5, **shading)
    panel.set(xlim=_edges(across)[[0, -1]], ylim=_edges(up)[[0, -1]])
    if max(kinds.shape) <= _MOST_LABELLED:
        panel.set(xticks=across, yticks=up)
        for row in table.dropna().itertuples():
            text = "<.001" if row.p_value < 0.001 else f"{row.p_value:.3f}".removeprefix("0")
            weight = "bold" if row.shift == row.control_shift == 0 else "normal"
            panel.text(row.control_shift, row.shift, text, ha="center", va="center", fontsize=8, weight=weight)
    panel.plot(boundary["control_shift"], boundary["shift"], color=COLORS[1], linewidth=1.6, alpha=0.8)
    panel.set_xlabel(f"Shift of missing scores in {short_label(tables.control)}")
    panel.set_ylabel(f"Shift of missing scores in {short_label(tables.arm)}")
    return np.unique(kinds).tolist()


def _edges(centres: np.ndarray) -> np.ndarray:
    gaps = np.diff(centres) if len(centres) > 1 else np.ones(1)
    return np.concatenate([centres[:1] - gaps[0] / 2, (centres[:-1] + centres[1:]) / 2, centres[-1:] + gaps[-1] / 2])
