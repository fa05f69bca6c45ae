"""Pictures of crosswalks."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from trialwright.diagnostics.scales.rulers import Marks
from trialwright.output.figures import COLORS, label, panels

_WIDTH = 9.5  # inches
_DIGIT = 0.062  # inches


def aligned_rulers(rulers: Sequence[tuple[str, Marks, pd.DataFrame]]) -> Figure:
    """Each has a name, its scores, and its cutpoints on one latent axis, as estimate, lower and upper."""
    ends = np.concatenate([cutpoints["estimate"] for _, _, cutpoints in rulers])
    limits = np.array([ends.min(), ends.max()]) + np.array([-0.05, 0.05]) * (np.ptp(ends) or 1)
    figure, (axes,) = panels(size=(_WIDTH, 0.75 + 0.62 * len(rulers)))
    for row, (_, marks, cutpoints) in enumerate(rulers):
        _ruler(axes, row, marks, cutpoints, limits, COLORS[row % len(COLORS)])
    axes.set_yticks(range(len(rulers)), [label(name) for name, _, _ in rulers])
    axes.set(xlim=limits, ylim=(len(rulers) - 0.4, -0.45), xlabel="latent value")
    axes.grid(False)
    axes.spines["left"].set_visible(False)
    axes.tick_params(left=False)
    return figure


def _ruler(axes: Any, row: int, marks: Marks, cutpoints: Any, limits: np.ndarray, color: str) -> None:
    at = cutpoints["estimate"].to_numpy()
    falls = at[0] > at[-1] if len(at) > 1 else marks.direction < 0
    edges = np.array([limits[int(falls)], *at, limits[int(not falls)]])
    shades = [(color, 0.22 if k % 2 else 0.08) for k in range(len(at) + 1)]
    axes.barh(row, np.diff(edges), 0.5, left=edges[:-1], color=shades)
    for side in (-1, 1):  # the middle stays clear for the scores
        axes.vlines(at, row + side * 0.12, row + side * 0.25, color=color, linewidth=1)
    # Intervals lie under the ruler in two rows, so that those of neighbours do not run together.
    axes.hlines(row + 0.33 + 0.08 * (np.arange(len(at)) % 2), cutpoints["lower"], cutpoints["upper"], color=color)
    inches, taken = (_WIDTH - 1.2) / np.ptp(limits), np.inf
    for score, middle in enumerate((edges[1:] + edges[:-1]) / 2, start=marks.first):
        if abs(middle - taken) * inches > _DIGIT * (len(str(score)) + 0.6):
            beyond = "≥" if score == marks.last < marks.high else "≤" if score == marks.first > marks.low else ""
            axes.text(middle, row, f"{beyond}{score}", ha="center", va="center", fontsize=7)
            taken = middle


def conditional_distribution(shares: pd.DataFrame, table: pd.DataFrame, source: str, target: str) -> Figure:
    figure, (axes,) = panels(size=(6.4, 3.8))
    shades = axes.pcolormesh(shares.index, shares.columns, shares.T, cmap="Blues", vmin=0)
    figure.colorbar(shades, label=label(f"P({target} | {source})"))
    axes.step(table.index, table.iloc[:, 0], where="mid", color=COLORS[1], label="same latent value")
    axes.plot(table.index, table["mean"], color=COLORS[6], linestyle="--", label="expected score")
    axes.set(xlabel=label(source), ylabel=label(target))
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(integer=True))
    axes.grid(False)
    axes.legend(frameon=False)
    return figure
