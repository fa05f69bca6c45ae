"""The look that all figures share. Only plotting modules import this, since it loads matplotlib."""

from io import BytesIO
from typing import Any

from matplotlib.figure import Figure

from trialwright.output.text import printable

# Okabe and Ito's colours, which stay apart under the common kinds of colour blindness.
COLORS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#999999")


class _Figure(Figure):
    """A figure that a notebook shows although pyplot, with its global state, never knew of it."""

    def _repr_png_(self) -> bytes:
        picture = BytesIO()
        self.savefig(picture, format="png")
        return picture.getvalue()


def panels(
    rows: int = 1, columns: int = 1, size: tuple[float, float] = (5.5, 3.8), **sharing: Any
) -> tuple[Figure, list[Any]]:
    """A figure and its axes in reading order; `size` is that of one panel, in inches."""
    figure = _Figure(figsize=(size[0] * columns, size[1] * rows), dpi=120, layout="constrained")
    axes = list(figure.subplots(rows, columns, squeeze=False, **sharing).flat)
    for panel in axes:
        panel.set_prop_cycle(color=COLORS)
        panel.spines[["top", "right"]].set_visible(False)
        panel.grid(alpha=0.25, linewidth=0.6)
        panel.set_axisbelow(True)
    return figure, axes


def label(text: object) -> str:
    """A user's text as a label: `$` starts no formula, and a leading `_` does not hide a legend entry."""
    escaped = printable(text).replace("$", r"\$")
    return f" {escaped}" if escaped.startswith("_") else escaped


def short_label(text: object, most: int = 28) -> str:
    """A label cut short, so that it cannot squeeze the panels."""
    return label(text if len(str(text)) <= most else f"{str(text)[: most - 1]}…")
