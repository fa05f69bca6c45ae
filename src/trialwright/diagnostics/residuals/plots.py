"""Pictures of residuals."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from scipy import special

from trialwright.data.names import fold
from trialwright.diagnostics.axes import AFTER_DOSE, is_after_dose
from trialwright.diagnostics.bins import Bins, bin_values
from trialwright.diagnostics.panels import grid
from trialwright.diagnostics.residuals.series import KINDS, pairs_apart
from trialwright.errors import InputError
from trialwright.output.figures import COLORS, label

_MOST_POINTS = 4000


def overview(
    rows: pd.DataFrame,
    values: np.ndarray,
    subjects: np.ndarray,
    correlations: pd.DataFrame,
    kind: str,
    time: str | None,
    against: str | None,
) -> Figure:
    """Of one endpoint's rows, with their residuals of one kind and each row's subject."""
    name = rows["endpoint"].iloc[0]
    after_dose = is_after_dose(against) and "time_after_dose" in rows
    if against is not None and not after_dose and fold(against) != fold(time):
        raise InputError(f"Residuals are plotted against time or, if there are doses, against='tad'; not {against!r}.")
    censored = rows["censored"].fillna(0).to_numpy() != 0 if "censored" in rows else np.zeros(len(rows), dtype=bool)
    serial = len(correlations) > 0
    figure, axes = grid(6 if serial else 3, 3, (3.5, 2.9))
    _normal_quantiles(axes[0], values)
    axes[0].set(xlabel="Standard normal quantile", ylabel=KINDS[kind], title="Quantiles")
    _histogram(axes[1], values)
    axes[1].set(xlabel=KINDS[kind], ylabel="Density", title="Distribution")

    which = "individual" if kind == "quantile" else "population"
    predicted = rows[which].to_numpy()
    eighths = np.searchsorted(np.quantile(predicted, np.arange(1, 8) / 8), predicted)
    _trend(axes[2], predicted, values, Bins.of(predicted, eighths), censored)
    if "time_after_dose" in rows and 0 < 30 * np.quantile(predicted, 0.1) < predicted.max():  # as concentrations are
        axes[2].set_xscale("log")
        axes[2].set_xlim(max(predicted[predicted > 0].min(), 1e-5 * predicted.max()) / 1.5, predicted.max() * 1.5)
    axes[2].set(xlabel=f"{which.capitalize()} prediction", ylabel=KINDS[kind], title="By prediction")
    if serial:
        times = (
            rows["time_after_dose" if after_dose else time].to_numpy(float)
            if time
            else np.arange(len(values)) - subjects.searchsorted(subjects)
        )
        _trend(axes[3], times, values, bin_values(times, subjects, crowded=after_dose), censored)
        axes[3].set(
            xlabel=label(AFTER_DOSE if after_dose else time or "Score number"),
            ylabel=KINDS[kind],
            title="By time",
        )
        earlier, later, _ = pairs_apart(values, subjects, 1)
        _points(axes[4], earlier, later)
        ends = np.array([earlier.min(), earlier.max()])
        axes[4].plot(ends, np.polyval(np.polyfit(earlier, later, 1), ends), color=COLORS[1])
        title = f"Consecutive (r = {correlations['correlation'].iloc[0]:z.2f})"
        axes[4].set(xlabel="Previous residual", ylabel=KINDS[kind], title=title)
        _autocorrelation(axes[5], correlations)
    for panel in axes:
        panel.title.set_fontsize("medium")
    drawn = "; crosses are drawn for censored values" * bool(censored.any())
    figure.suptitle(
        f"{label(name)}: shaded areas and dashed lines are what a true model gives{drawn}", fontsize="medium"
    )
    return figure


def _points(panel: Any, x: np.ndarray, y: np.ndarray) -> None:
    every = len(x) // _MOST_POINTS + 1
    alpha = float(np.clip(8 / np.sqrt(len(x) / every), 0.12, 0.7))
    panel.plot(
        x[::every], y[::every], ".", color=COLORS[0], alpha=alpha, markersize=4, markeredgewidth=0, rasterized=True
    )


def _normal_quantiles(panel: Any, values: np.ndarray) -> None:
    """The k-th of n uniform numbers is Beta(k, n + 1 - k). Ranks thin out toward the middle, where points merge."""
    size = len(values)
    wanted = np.round(special.ndtr(np.linspace(-6, 6, 1200)) * (size - 1)).astype(int)
    ranks = np.unique(wanted) + 1
    lower, middle, upper = (special.ndtri(special.betaincinv(ranks, size + 1 - ranks, p)) for p in (0.025, 0.5, 0.975))
    panel.fill_between(middle, lower, upper, color=COLORS[7], alpha=0.35, linewidth=0)
    panel.plot(middle, np.sort(values)[ranks - 1], ".", color=COLORS[0], markersize=4, markeredgewidth=0)


def _histogram(panel: Any, values: np.ndarray) -> None:
    reach = max(3.5, float(np.abs(values).max()))
    panel.hist(values, np.linspace(-reach, reach, 31 if len(values) > 500 else 17), density=True, alpha=0.6)
    x = np.linspace(-reach, reach, 200)
    panel.plot(x, np.exp(-(x**2) / 2) / np.sqrt(2 * np.pi), "k--", linewidth=1)


def _trend(panel: Any, x: np.ndarray, values: np.ndarray, bins: Bins, censored: np.ndarray) -> None:
    """Each bin's mean, and its mean plus and minus two standard deviations."""
    _points(panel, x[~censored], values[~censored])
    every = len(x) // _MOST_POINTS + 1
    panel.plot(x[censored][::every], values[censored][::every], "x", color=COLORS[2], alpha=0.6, markersize=3)
    sizes = np.bincount(bins.codes)
    means = np.bincount(bins.codes, values) / sizes
    spread = np.sqrt(np.bincount(bins.codes, (values - means[bins.codes]) ** 2) / np.maximum(sizes - 1, 1))
    for level in (-2, 0, 2):
        panel.axhline(level, color="black", linestyle="--", linewidth=0.8)
        panel.plot(bins.centres, means + level * spread, color=COLORS[1], linewidth=1 if level else 1.8)


def _autocorrelation(panel: Any, table: Any) -> None:
    lags = table.index.to_numpy()
    panel.bar(lags, table["upper"] - table["lower"], 1, table["lower"], color=COLORS[7], alpha=0.35)
    panel.vlines(lags, 0, table["correlation"], color=COLORS[0])
    panel.plot(lags, table["correlation"], "o", color=COLORS[0], markersize=4)
    panel.axhline(0, color="black", linestyle="--", linewidth=0.8)
    panel.use_sticky_edges = False
    panel.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    panel.set(xlabel="Scores apart", ylabel="Correlation", title="Autocorrelation")
