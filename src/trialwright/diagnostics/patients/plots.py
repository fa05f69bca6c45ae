"""Pictures of single subjects."""

from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from trialwright.diagnostics.arguments import subject_names
from trialwright.diagnostics.panels import grid, log_scale
from trialwright.errors import InputError, suggestion
from trialwright.output.figures import COLORS, label, panels, short_label

_MOST_ENDPOINTS, _MOST_POINTS = 12, 4000


def _by_subject(table: pd.DataFrame, names: list[str], time: str | None) -> list[tuple[str, np.ndarray, pd.DataFrame]]:
    parts = table.groupby(np.array(names), sort=False)
    return [(name, part[time].to_numpy() if time else np.arange(len(part)), part) for name, part in parts]


def _name_axes(figure: Figure, axes: list[Any], table: pd.DataFrame, time: str | None) -> None:
    figure.supxlabel(label(time or "Score number"), fontsize="medium")
    figure.supylabel(label(table["endpoint"].iloc[0]), fontsize="medium")
    axes[0].yaxis.set_major_locator(MaxNLocator(5, integer=bool((table["observed"] % 1 == 0).all())))


def fits_figure(
    table: pd.DataFrame, names: list[str], time: str | None, curves: pd.DataFrame | None, log: bool
) -> Figure:
    """`names` has each row's panel."""
    parts = _by_subject(table, names, time)
    figure, axes = grid(
        len(parts), 4, (2.6, 2.0 if len(parts) > 4 else 2.8) if len(parts) > 2 else (5, 3.4), sharex=True, sharey=True
    )
    for panel, (name, x, part) in zip(axes, parts, strict=True):
        curve, at = part, x
        if curves is not None:
            curve = curves[curves["panel"] == name]
            at = curve[time].to_numpy()
        single = "_" if len(at) == 1 else None
        panel.fill_between(at, curve["lower"], curve["upper"], alpha=0.2, linewidth=0, label="90% range")
        panel.plot(
            at, curve["population"], "--", color=COLORS[1], linewidth=1.2, marker=single, label="Typical subject"
        )
        panel.plot(at, curve["individual"], color=COLORS[0], linewidth=1.5, marker=single, label="This subject")
        sides = part["censored"].fillna(0).to_numpy() if "censored" in part else np.zeros(len(part))
        size = 3.5 if len(x) < 30 else 1.6
        panel.plot(x[sides == 0], part["observed"][sides == 0], "ko", markersize=size, label="Observed")
        for side, marker, text in ((1, "kv", "Below the limit"), (-1, "k^", "Above the limit")):
            if "censored" in part and (table["censored"] == side).any():
                marks = {"markersize": size + 1.5, "fillstyle": "none", "label": text}
                panel.plot(x[sides == side], part["observed"][sides == side], marker, **marks)
        panel.set_title(short_label(name), fontsize="medium")
    handles, texts = axes[0].get_legend_handles_labels()
    figure.legend(handles[::-1], texts[::-1], loc="outside upper center", ncols=6, frameon=False, fontsize="small")
    _name_axes(figure, axes, table, time)
    if log:
        observed = table["observed"][table["observed"] > 0]
        highest = (table if curves is None else curves)["individual"].max()
        log_scale(axes[0], [*observed, observed.min() / 2, highest])
    return figure


def agreement_figure(table: pd.DataFrame, logged: Collection[str]) -> Figure:
    parts = list(table.groupby("endpoint", sort=False))[:_MOST_ENDPOINTS]
    figure, axes = grid(2 * len(parts), 2, (3.9, 3.6))
    for (name, rows), pair in zip(parts, zip(axes[::2], axes[1::2], strict=True), strict=True):
        sides = rows["censored"].fillna(0).to_numpy() if "censored" in rows else np.zeros(len(rows))
        shown = np.arange(len(rows)) % (len(rows) // _MOST_POINTS + 1) == 0
        for panel, kind in zip(pair, ("population", "individual"), strict=True):
            x, y = rows[kind].to_numpy(), rows["observed"].to_numpy()
            marks = {"markeredgewidth": 0, "alpha": float(np.clip(10 / np.sqrt(shown.sum()), 0.15, 0.7))}
            panel.plot(x[shown & (sides == 0)], y[shown & (sides == 0)], ".", color=COLORS[0], rasterized=True, **marks)
            for side, marker, text in ((1, "v", "Below the limit"), (-1, "^", "Above the limit")):
                if (own := shown & (sides == side)).any():
                    panel.plot(x[own], y[own], marker, color=COLORS[2], fillstyle="none", markersize=4, label=text)
            # Where some values are censored, the mean of the others would feign a bend.
            tenths = np.searchsorted(np.quantile(x, np.arange(1, 10) / 10), x)
            means = pd.DataFrame({"x": x, "y": y, "censored": sides != 0}).groupby(tenths).mean().query("censored == 0")
            panel.plot(means["x"], means["y"], color=COLORS[1], label="Mean")
            if name in logged:
                log_scale(panel, y, both=True)
            else:
                panel.update_datalim(np.repeat([[min(x.min(), y.min())], [max(x.max(), y.max())]], 2, axis=1))
                panel.autoscale_view()
            panel.plot(*[panel.get_ylim()] * 2, "k--", linewidth=0.8, scalex=False, scaley=False, label="Equal")
            panel.set(xlabel=f"{kind.capitalize()} prediction", ylabel=f"Observed {short_label(name)}")
    entries = {text: handle for panel in axes for handle, text in zip(*panel.get_legend_handles_labels(), strict=True)}
    figure.legend(entries.values(), entries, loc="outside upper center", ncols=4, frameon=False, fontsize="small")
    return figure


def simulated_figure(table: pd.DataFrame, names: list[str], time: str | None) -> Figure:
    parts = _by_subject(table, names, time)
    sources = ["observed", *(name for name in table.columns if str(name).startswith("simulated_"))]
    figure, axes = panels(len(sources), len(parts), (2.1, 1.7), sharex=True, sharey=True)
    for k, panel in enumerate(axes):
        row, (name, x, part) = k // len(parts), parts[k % len(parts)]
        size = 3 if len(x) < 30 else 0
        panel.plot(x, part[sources[row]], "o-", color=COLORS[0] if row else "black", linewidth=0.9, markersize=size)
        if not row:
            panel.set_title(short_label(name, 20), fontsize="medium")
        if not k % len(parts):
            panel.set_ylabel("Simulated" if row else "Observed")
    _name_axes(figure, axes, table, time)
    return figure


def covariates_figure(table: pd.DataFrame, covariates: pd.DataFrame, effects: pd.DataFrame) -> Figure:
    shown = table.to_dict("records")
    figure, axes = grid(len(shown), 3, (3.5, 2.7))
    for panel, row in zip(axes, shown, strict=True):
        values = covariates[row["covariate"]].dropna()
        effect = effects.loc[values.index, row["effect"]]
        if isinstance(values.dtype, pd.CategoricalDtype):
            levels, groups = values.cat.categories, values.cat.codes.to_numpy()
            x = groups + np.random.default_rng(0).uniform(-0.18, 0.18, len(groups))
            names = [short_label(level, 12) for level in levels]
            panel.set_xticks(range(len(levels)), names, rotation=45 * (sum(map(len, names)) > 30))
            means = effect.groupby(groups).mean()
            panel.hlines(means, means.index - 0.3, means.index + 0.3, color=COLORS[1], linewidth=2, zorder=3)
        else:
            x = values.to_numpy()
            groups = np.searchsorted(np.quantile(x, np.arange(1, 5) / 5), x)
            panel.plot(values.groupby(groups).median(), effect.groupby(groups).mean(), color=COLORS[1], zorder=3)
        panel.plot(x, effect, ".", color=COLORS[0], alpha=0.45, markeredgewidth=0)
        panel.axhline(0, color="black", linestyle="--", linewidth=0.8)
        panel.set(xlabel=short_label(row["covariate"]), ylabel=short_label(f"eta_{row['effect']}"))
        panel.set_title(f"r = {row['correlation']:z.2f}, adjusted p = {row['adjusted']:.2g}", fontsize="medium")
    return figure


def influence_figure(table: pd.DataFrame, changes: pd.DataFrame, parameter: str | None) -> Figure:
    parameter = parameter or str(changes.abs().max().idxmax())
    if parameter not in changes:
        raise InputError(f"{parameter!r} has no standard error to measure by. {suggestion(parameter, changes)}")
    figure, (overall, single) = panels(1, 2, (5.2, 3.2))
    change = changes[parameter]
    largest = change.iloc[np.argsort(-change.abs().to_numpy(), kind="stable")[:12]]
    for panel, values in ((overall, table["cook"].head(12)), (single, largest)):
        panel.barh(-np.arange(len(values)), values, 0.6, color=COLORS[0])
        panel.set_yticks(-np.arange(len(values)), [short_label(name, 20) for name in subject_names(values.index)])
        panel.grid(visible=False, axis="y")
    overall.axvline(table["cook"].median(), color=COLORS[1], linestyle="--")
    overall.set_title("All estimates (dashed: the median subject)", fontsize="medium")
    single.set_title("One estimate", fontsize="medium")
    overall.set(xlabel="Cook distance, in standard errors", ylabel="Subject left out")
    single.axvline(0, color="black", linewidth=0.8)
    single.set_xlabel(f"Change in {short_label(parameter)}, in standard errors")
    return figure
