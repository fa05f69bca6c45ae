"""Figures of a decision model's results."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, FuncFormatter, NullFormatter, PercentFormatter

from trialwright.output.figures import COLORS, label, panels
from trialwright.output.text import number

_MOST_BARS = 20
_PLAIN = "{x:,.6g}"


def plot_distributions(samples: Mapping[Any, Any], title: str) -> Figure:
    """Histograms one above the other, on common axes, each with its mean and SD."""
    figure, axes = panels(len(samples), size=(6.5, 1.3 if len(samples) > 2 else 1.9), sharex=True, sharey=True)
    edges = np.histogram_bin_edges([(np.min(values), np.max(values)) for values in samples.values()], 70)
    for position, (panel, (name, values)) in enumerate(zip(axes, samples.items(), strict=True)):
        shares = np.histogram(values, edges)[0] / len(values)
        panel.stairs(shares, edges, fill=True, color=COLORS[position % len(COLORS)], alpha=0.8)
        panel.axvline(np.mean(values), color="black", linewidth=0.8)
        summary = f"{label(name)}\nmean {number(np.mean(values))}, SD {number(np.std(values), 3)}"
        panel.text(0.01, 0.95, summary, transform=panel.transAxes, va="top", fontsize=9)
        panel.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    axes[-1].set_xlabel(label(title))
    figure.supylabel("Share of draws", fontsize="medium")
    return figure


def plot_sweep(shares: pd.DataFrame) -> Figure:
    figure, (panel,) = panels()
    _share_curves(panel, shares, marker="o", markersize=3)
    panel.set(xlabel=label(shares.index.name), ylabel="Share for whom it is best")
    panel.legend(frameon=False)
    return figure


def plot_acceptability(shares: pd.DataFrame, best: pd.Series, evpi: pd.Series) -> Figure:
    figure, (curves, value) = panels(1, 2, size=(5, 3.8))
    _share_curves(curves, shares)
    frontier = [shares.iloc[row][name] for row, name in enumerate(best)]
    curves.plot(shares.index, frontier, "o", color="black", fillstyle="none", markersize=4, label="best on average")
    curves.set(xlabel="Willingness to pay", ylabel="Probability of being best")
    curves.legend(frameon=False)
    value.plot(evpi)
    value.set(xlabel="Willingness to pay", ylabel="EVPI per patient", ylim=(0, None))
    for panel in (curves, value):
        panel.xaxis.set_major_formatter(FuncFormatter(_short))
    return figure


def plot_frontier(rows: pd.DataFrame) -> Figure:
    figure, (panel,) = panels()
    efficient = rows["status"] == "frontier"
    panel.plot(rows.loc[efficient, "effect"], rows.loc[efficient, "cost"], "o-", label="frontier")
    if not efficient.all():
        panel.plot(rows.loc[~efficient, "effect"], rows.loc[~efficient, "cost"], "x", label="dominated")
    for name, row in rows.iterrows():
        text = label(name) + ("" if np.isnan(row["icer"]) else f"\nICER {number(row['icer'])}")
        panel.annotate(text, (row["effect"], row["cost"]), (6, -3), textcoords="offset points", va="top", fontsize=9)
    panel.margins(0.2)
    panel.yaxis.set_major_formatter(FuncFormatter(_short))
    panel.set(xlabel="Effect", ylabel="Cost")
    panel.legend(frameon=False, loc="upper left")
    return figure


def plot_tornado(rows: pd.DataFrame, base: float, title: str) -> Figure:
    rows = rows.dropna(subset="swing").head(_MOST_BARS)
    names = [
        f"{name} ({' to '.join(number(end, 3) if isinstance(end, float) else str(end) for end in (low, high))})"
        for name, low, high in zip(rows.index, rows["low"], rows["high"], strict=True)
    ]
    figure, panel = _bars(names)
    for end, shift in (("low", -0.18), ("high", 0.18)):
        panel.barh(np.arange(len(rows)) + shift, rows[f"at_{end}"] - base, 0.36, left=base, label=end)
    panel.axvline(base, color="black", linewidth=0.8)
    panel.axvline(0, color="black", linewidth=0.8, linestyle=":")
    panel.use_sticky_edges = False
    panel.set_xlabel(label(title))
    figure.legend(frameon=False, loc="outside upper right", ncols=2)
    return figure


def plot_by_state(rows: pd.DataFrame) -> Figure:
    titles = {"life_years": "Life-years", "effect": "Effect", "cost": "Cost"}
    titles = {name: title for name, title in titles.items() if rows[name].any()} or titles
    strategies, states = (rows.index.unique(level) for level in ("strategy", "state"))
    figure, axes = panels(1, len(titles), size=(3.4, 1.7 + 0.4 * len(strategies)), sharey=True)
    for panel, (name, title) in zip(axes, titles.items(), strict=True):
        amounts = rows[name].unstack("strategy").reindex(index=states, columns=strategies).fillna(0).to_numpy()
        # Gains are stacked to the right of 0, and losses to its left.
        stacked = np.where(amounts < 0, np.minimum(amounts, 0).cumsum(axis=0), np.maximum(amounts, 0).cumsum(axis=0))
        for state, own, end in zip(states, amounts, stacked, strict=True):
            panel.barh(range(len(strategies)), own, 0.6, left=end - own, label=label(state))
        panel.set_xlabel(title)
        panel.xaxis.set_major_formatter(FuncFormatter(_short))
    axes[0].set_yticks(range(len(strategies)), [label(name) for name in strategies])
    axes[0].invert_yaxis()
    figure.legend(*axes[0].get_legend_handles_labels(), frameon=False, loc="outside upper center", ncols=5)
    return figure


def plot_profile(means: pd.DataFrame, sds: pd.Series, shares: pd.Series) -> Figure:
    gaps = means.sub(means["everyone"], axis=0).div(sds.where(sds > 0), axis=0)
    gaps = gaps.drop(columns="everyone").dropna(axis=1, how="all")
    gaps = gaps.loc[gaps.abs().max(axis=1).sort_values(ascending=False).index[:_MOST_BARS]]
    figure, panel = _bars(gaps.index)
    for name, values in gaps.items():
        panel.plot(values.to_numpy(), range(len(gaps)), "o", label=f"{label(name)} ({shares[name]:.2%})")
    panel.axvline(0, color="black", linewidth=0.8)
    panel.set_xlabel("Distance from everyone's mean, in SDs")
    figure.legend(frameon=False, loc="outside upper center", ncols=2)
    return figure


def plot_values(rows: pd.DataFrame) -> Figure:
    figure, panel = _bars(rows["of"])
    for measure, part in rows.reset_index(drop=True).groupby("measure", sort=False):
        panel.barh(part.index, part["value"], xerr=1.96 * part["se"], label=label(measure), error_kw={"lw": 0.8})
    panel.set(xlabel="Value per patient", xlim=(0, None))
    figure.legend(frameon=False, loc="outside upper center", ncols=4)
    return figure


def plot_sample_value(rows: pd.DataFrame) -> Figure:
    figure, panel = _by_size(rows, "evsi", marker="o", markersize=3)
    panel.set(ylabel="EVSI per patient", ylim=(0, None))
    return figure


def plot_trial_value(curve: pd.DataFrame, best_n: int, value: float, se: float) -> Figure:
    figure, panel = _by_size(curve, "enbs")
    panel.axhline(0, color="black", linewidth=0.8)
    if best_n:
        panel.plot(best_n, value, "o", color="black", markersize=4)
        panel.annotate(f"n = {best_n}", (best_n, value), (0, 7), textcoords="offset points", ha="center")
        # Heavy losses at the largest sizes would flatten the part of the curve that matters.
        panel.set_ylim(max(panel.get_ylim()[0], -value), 1.15 * value + 2 * se)
    panel.set_ylabel("Expected net benefit of sampling")
    return figure


def _by_size(rows: pd.DataFrame, name: str, **style: Any) -> tuple[Figure, Any]:
    figure, (panel,) = panels(size=(6, 4))
    for design, part in rows.sort_values("n", kind="stable").groupby("design", sort=False):
        (line,) = panel.plot(part["n"], part[name], label=label(design), **style)
        band = (part[name] - 1.96 * part["se"], part[name] + 1.96 * part["se"])
        panel.fill_between(part["n"], *band, color=line.get_color(), alpha=0.15, linewidth=0)
    panel.set(xscale="log", xlabel="Patients in the trial")
    wide = rows["n"].max() > 1000 * rows["n"].min()
    panel.xaxis.get_major_locator().set_params(subs=(1,) if wide else (1, 2, 5))
    panel.xaxis.set_major_formatter(_PLAIN)
    panel.xaxis.set_minor_formatter(NullFormatter())
    panel.yaxis.set_major_formatter(FuncFormatter(_short))
    if rows["design"].nunique() > 1:
        panel.legend(frameon=False, fontsize=9)
    return figure, panel


def _share_curves(panel: Any, shares: pd.DataFrame, **style: Any) -> None:
    places = shares.index if pd.api.types.is_numeric_dtype(shares.index) else [label(name) for name in shares.index]
    for name, values in shares.items():
        panel.plot(places, values.to_numpy(), label=label(name), **style)
    panel.set_ylim(-0.02, 1.02)
    panel.yaxis.set_major_formatter(PercentFormatter(1))


def _bars(names: Any) -> tuple[Figure, Any]:
    """A panel with a row for each name, the first on top."""
    figure, (panel,) = panels(size=(7, 1.4 + 0.27 * len(names)))
    panel.set_yticks(range(len(names)), [label(name) for name in names])
    panel.set_ylim(len(names) - 0.4, -0.6)
    return figure, panel


def _short(value: float, _: Any) -> str:
    return EngFormatter(sep="")(value).replace("G", "bn") if abs(value) >= 1000 else f"{value:g}"
