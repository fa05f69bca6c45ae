"""Pictures of predicted scores."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from trialwright.data import Data
from trialwright.diagnostics.arguments import chosen_subjects
from trialwright.errors import InputError
from trialwright.output.figures import COLORS, label, panels

_MOST_PANELS = 60


def predicted_courses(
    table: pd.DataFrame, data: Data, recorded: Mapping[str, np.ndarray], level: float, subjects: Sequence[Any]
) -> Figure:
    """A row for each scale, and a column for each subject."""
    keys = table.set_index(list(data.subject)).index
    subjects = list(data.subjects[chosen_subjects(data, subjects or keys.unique()[:3], np.arange(len(data.subjects)))])
    if len(subjects) * len(recorded) > _MOST_PANELS:
        raise InputError(f"That would be more than {_MOST_PANELS} panels. Choose fewer subjects, or fewer scales=.")
    figure, axes = panels(len(recorded), len(subjects), size=(2.9, 1.8), sharex=True, sharey="row")
    grid = np.reshape(axes, (-1, len(subjects)))
    for row, (name, scores) in zip(grid, recorded.items(), strict=True):
        for panel, subject in zip(row, subjects, strict=True):
            rows = data.row_subjects == data.subjects.get_loc(subject)
            own = table[keys.isin([subject]) & (table["endpoint"] == name)]
            times = own[data.time] if data.time else np.zeros(len(own))
            panel.plot(data.times[rows], scores[rows], "o", color=COLORS[6], markersize=4, label="recorded")
            panel.plot(times, own["mean"], "D", color=COLORS[0], markersize=4, label="predicted mean")
            interval = f"{100 * level:g}% interval"
            panel.vlines(times, own["lower"], own["upper"], color=COLORS[0], alpha=0.35, linewidth=4, label=interval)
            panel.yaxis.set_major_locator(MaxNLocator(4, integer=True))
        row[0].set_ylabel(label(name))
    for top, bottom, subject in zip(grid[0], grid[-1], subjects, strict=True):
        identity = subject if isinstance(subject, tuple) else (subject,)
        top.set_title(
            label(", ".join(f"{key} {part}" for key, part in zip(data.subject, identity, strict=True))), size=10
        )
        bottom.set_xlabel(label(data.time or ""))
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False)
    return figure
