"""Figures of many panels."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter

from trialwright.errors import InputError
from trialwright.output.figures import COLORS, panels

LIMIT: dict[str, Any] = {"color": COLORS[7], "linestyle": ":", "linewidth": 1.3}  # of quantification


def grid(count: int, most: int, size: tuple[float, float], **sharing: Any) -> tuple[Figure, list[Any]]:
    """So many panels, in even rows of at most `most`."""
    rows = -(-count // most)
    columns = -(-count // rows)
    figure, axes = panels(rows, columns, size, **sharing)
    figure.set_layout_engine("constrained", h_pad=0.08, w_pad=0.08)
    for k in range(count, len(axes)):
        axes[k].set_visible(False)
        axes[k - columns].tick_params(labelbottom=True)
    return figure, axes[:count]


def log_scale(panel: Any, values: Any, both: bool = False) -> None:
    """A logarithmic y axis, or `both`, over the positive values. Lines and bands run off it where they are not."""
    values = np.asarray(values, dtype=float)
    if not len(positive := values[values > 0]):
        raise InputError("A log scale needs positive values, and there are none.")
    ends = max(positive.min(), 1e-6 * positive.max()) / 1.5, positive.max() * 1.5
    for name in "xy" if both else "y":
        panel.set(**{f"{name}scale": "log", f"{name}lim": ends})
        axis = getattr(panel, f"{name}axis")
        axis.set_major_formatter(lambda value, _: f"{value:g}")
        if positive.max() < 100 * positive.min():
            axis.get_major_locator().set_params(subs=(1, 2, 5))
        axis.set_minor_formatter(NullFormatter())
