"""Pictures of a predictive check: observed statistics as black marks, on the bands of the simulated ones."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from trialwright.diagnostics.panels import LIMIT, grid, log_scale
from trialwright.diagnostics.predictive.statistics import ARROW, OF
from trialwright.errors import InputError
from trialwright.output.figures import COLORS, label, short_label

_MOST_PANELS = 72
_OUTSIDE: dict[str, Any] = {
    "marker": "D",
    "markersize": 5,
    "color": COLORS[1],
    "markeredgecolor": "white",
    "markeredgewidth": 0.5,
}
_OBSERVED: dict[str, Any] = {"marker": "o", "markersize": 3.5, "color": "black"}
_MEASURES = {
    "percentiles": "{}",
    "mean": "Mean {}",
    "change": "Change in {}",
    "shares": "Share of scores",
    "censored": "Share of {}",
    "distribution": "Share of scores",
    "steps": "Share of steps",
    "steps_over_time": "Share of steps",
    "matrix": "Previous {}",
    "runs": "Share of scores",
    "survival": "Share free of {}",
    "events": "Mean number of {}",
}
_LEVELS = ("percentiles", "mean")  # the kinds that are on the scale of the scores
_VALUES = ["observed", "lower", "upper"]
_CLASSES = {
    "distribution": "{}",
    "steps": "Step from the previous {}",
    "runs": "Consecutive {} scores in one category",
    "matrix": "Next {}",
}


@dataclass(frozen=True, eq=False)
class _Panel:
    draw: Callable[[Any, pd.DataFrame], None]
    rows: pd.DataFrame
    endpoint: str
    kind: str
    heading: str


def check_figure(
    rows: pd.DataFrame,
    against: str | None,
    level: float,
    corrected: bool,
    limits: Mapping[str, Sequence[float]],
    logged: Collection[str],
) -> Figure:
    """`limits` are those of quantification, for the endpoints that have them."""
    strata = list(rows["stratum"].unique())
    plans = [
        plan
        for (endpoint, kind), part in rows.groupby(["endpoint", "kind"], sort=False)
        for plan in _panels(str(endpoint), str(kind), part, strata)
    ]
    if len(plans) > _MOST_PANELS:
        raise InputError(f"That would be {len(plans)} panels. Plot one kind= or endpoint=, or use fewer strata.")
    most = len(strata) if 1 < len(strata) <= 4 else 2 if len(plans) == 4 else 3 if len(plans) in (5, 6, 9) else 4
    classes, only_shares = rows["statistic"].nunique(), set(rows["kind"]) == {"shares"}
    if only_shares and len(strata) > 1 and rows["endpoint"].nunique() == 1 and 2 < classes <= 5:  # a row for a stratum
        plans, most = sorted(plans, key=lambda plan: strata.index(plan.rows["stratum"].iloc[0])), classes
    elif only_shares and len(strata) == 2 and len(plans) > 8:
        most = 4
    columns = min(most, len(plans))
    width = {1: 6.0, 2: 4.9, 3: 3.6}.get(columns, 2.9)
    figure, axes = grid(len(plans), most, (width, 0.9 + width * (0.6 if len(plans) == columns else 0.5)))

    leaders: dict[tuple[str, str], Any] = {}
    for k, (panel, plan) in enumerate(zip(axes, plans, strict=True)):
        leader = leaders.setdefault((plan.endpoint, plan.kind), panel)
        if leader is not panel and plan.kind != "matrix":
            panel.sharey(leader)
        if plan.kind in _LEVELS and plan.endpoint in logged:
            log_scale(panel, rows.loc[rows["endpoint"].eq(plan.endpoint) & rows["kind"].eq(plan.kind), _VALUES])
        plan.draw(panel, plan.rows)
        for limit in limits.get(plan.endpoint, ()) if plan.kind in _LEVELS else ():
            panel.axhline(limit, **LIMIT)
        if (plan.rows["x"] % 1 == 0).all():
            panel.xaxis.get_major_locator().set_params(integer=True, steps=[1, 2, 5, 10], min_n_ticks=1)
        name = short_label(plan.endpoint)
        panel.set_title(plan.heading, fontsize="medium")
        panel.set_xlabel(_CLASSES[plan.kind].format(name) if plan.kind in _CLASSES else short_label(against or ""))
        if leader is panel or not k % axes[0].get_gridspec().ncols:
            panel.set_ylabel(
                _MEASURES[plan.kind].format(name) + ", prediction-corrected" * (corrected and plan.kind != "censored")
            )
        if _MEASURES[plan.kind].startswith("Share"):
            panel.yaxis.set_major_formatter(lambda share, _: f"{round(100 * share, 6):g}%")
    _legend(figure, rows, level, limits, columns)
    return figure


def _panels(endpoint: str, kind: str, rows: pd.DataFrame, strata: list[str]) -> list[_Panel]:
    draw = {"matrix": _matrix, "steps_over_time": _classes_over_time}.get(kind, _bars if kind in _CLASSES else _course)
    if kind == "shares":
        names = list(rows["statistic"].unique())
        facets = {
            f"{short_label(endpoint, 14)}: {name}": rows[rows["statistic"] == name] for name in names[len(names) == 2 :]
        }
    elif kind == "censored":
        facets = {str(name).capitalize(): part for name, part in rows.groupby("statistic", sort=False)}
    elif kind == "runs" and OF in rows["statistic"].iloc[0]:
        lengths, _, scores = (part for _, part in rows["statistic"].str.partition(OF).items())
        facets = {f"runs of {score}": rows.assign(statistic=lengths)[scores == score] for score in scores.unique()}
    else:
        facets = {"Transitions (%)" if kind == "matrix" else "": rows}
    return [
        _Panel(
            draw, own, endpoint, kind, "\n".join(filter(None, [short_label(stratum, 36) * (stratum != "all"), facet]))
        )
        for facet, part in facets.items()
        for stratum in strata
        if len(own := part[part["stratum"] == stratum])
    ]


def _band(panel: Any, rows: pd.DataFrame, band: str, **line: str) -> None:
    x = rows["x"].to_numpy()
    if panel.get_yscale() == "log":  # else a band that is negative at one bin drops straight down from its neighbours
        rows = rows.assign(**{name: rows[name].clip(panel.get_ylim()[0]) for name in ("lower", "median", "upper")})
    if len(x) > 1:
        panel.fill_between(x, rows["lower"], rows["upper"], color=band, alpha=0.28, linewidth=0)
        panel.plot(x, rows["median"], color=band, linewidth=0.8, alpha=0.8)
    else:
        panel.vlines(x, rows["lower"], rows["upper"], color=band, alpha=0.28, linewidth=24)
    panel.plot(x, rows["observed"], linewidth=1.1, **_OBSERVED | line)
    panel.plot(x[rows["outside"]], rows["observed"][rows["outside"]], linestyle="", **_OUTSIDE)


def _course(panel: Any, rows: pd.DataFrame) -> None:
    names = list(rows["statistic"].unique())
    if rows["kind"].iloc[0] in ("survival", "events") and len(rows) > 12:
        _band(panel, rows, COLORS[0], marker="")
        return
    for name in names:
        central = len(names) == 1 or name == "50%"
        own = rows[rows["statistic"] == name]
        _band(panel, own, COLORS[0] if central else COLORS[5], linestyle="-" if central else "--")
    _name_lines(panel, rows, names if rows["kind"].iloc[0] in ("percentiles", "change") else [])


def _classes_over_time(panel: Any, rows: pd.DataFrame) -> None:
    names = list(rows["statistic"].unique())
    for name, color, marker in zip(names, (COLORS[0], COLORS[2], COLORS[3], COLORS[7]), "os^v", strict=False):
        _band(panel, rows[rows["statistic"] == name], color, color=color, marker=marker)
    _name_lines(panel, rows, names, "size ")


def _name_lines(panel: Any, rows: pd.DataFrame, names: list[str], prefix: str = "") -> None:
    """Each line is named at its end, so that colour tells nothing alone. Names keep a line's height apart."""
    if not names:
        return
    ends = rows[rows["x"] == rows["x"].max()].sort_values("observed", kind="stable")
    scale, floor = panel.yaxis.get_transform(), panel.get_ylim()[0] if panel.get_yscale() == "log" else -np.inf
    shown, last = (
        scale.transform(np.maximum(own.to_numpy().ravel(), floor)) for own in (rows[_VALUES], ends["observed"])
    )
    span = np.ptp(scale.transform(panel.get_ylim()) if panel.get_yscale() == "log" else shown)
    gaps = 0.07 * span * np.arange(len(ends))
    heights = scale.inverted().transform(np.maximum.accumulate(last - gaps) + gaps)
    for name, x, height in zip(ends["statistic"], ends["x"], heights, strict=True):
        place = {"xytext": (6, 0), "textcoords": "offset points", "annotation_clip": False}
        panel.annotate(prefix + name, (x, height), va="center", fontsize="small", **place)
    panel.margins(x=0.03)


def _bars(panel: Any, rows: pd.DataFrame) -> None:
    x, outside = np.arange(len(rows)), rows["outside"].to_numpy()
    panel.bar(x, rows["upper"] - rows["lower"], 0.8, rows["lower"], color=COLORS[0], alpha=0.28)
    panel.hlines(rows["median"], x - 0.4, x + 0.4, color=COLORS[0], linewidth=0.8)
    panel.plot(x, rows["observed"], linestyle="", **_OBSERVED)
    panel.plot(x[outside], rows["observed"][outside], linestyle="", **_OUTSIDE)
    panel.use_sticky_edges = False
    panel.grid(visible=False, axis="x")
    _name_ticks(panel.xaxis, list(rows["statistic"]))


def _name_ticks(axis: Any, names: list[str]) -> None:
    every = -(-len(names) // 12)
    slanted = axis.axis_name == "x" and max(map(len, names)) * len(names[::every]) > 44
    slant = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if slanted else {}
    axis.set_ticks(range(0, len(names), every), map(label, names[::every]), fontsize="small", **slant)


def _matrix(panel: Any, rows: pd.DataFrame) -> None:
    """Observed percentages. A cell outside its band is shaded, and marked with the side that it is on."""
    firsts, _, seconds = (part for _, part in rows["statistic"].str.partition(ARROW).items())
    names = list(seconds.unique())
    sides = np.where(rows["outside"], np.sign(rows["observed"] - rows["median"]), 0).astype(int)
    size = "small" if len(names) < 7 else "x-small"
    x, y = (np.array([names.index(name) for name in each]) for each in (seconds, firsts))
    for *place, share, side in zip(x, y, rows["observed"], sides, strict=True):
        text = f"{100 * share:.0f}{['', '↑', '↓'][side]}" if share or side else "·"
        panel.text(*place, text, ha="center", va="center", fontsize=size, in_layout=False)
    for side, color, alpha in ((0, COLORS[7], 0.1), (1, COLORS[1], 0.5), (-1, COLORS[5], 0.55)):
        own = sides == side
        panel.bar(x[own], 0.94, 0.94, y[own] - 0.47, color=color, alpha=alpha, linewidth=0)
    panel.set(xlim=(-0.5, len(names) - 0.5), ylim=(-0.5, len(names) - 0.5))
    panel.grid(visible=False)
    for axis in (panel.xaxis, panel.yaxis):
        _name_ticks(axis, names)


def _legend(
    figure: Figure, rows: pd.DataFrame, level: float, limits: Mapping[str, Sequence[float]], columns: int
) -> None:
    entries: dict[str, Any] = {}
    if (drawn := rows["kind"] != "matrix").any():
        entries["Observed"] = Line2D([], [], linewidth=1.1, **_OBSERVED)
        entries[f"{level:.0%} of simulated trials"] = Patch(color=COLORS[0], alpha=0.28, linewidth=0)
        if rows["outside"][drawn].any():
            entries["Outside the band"] = Line2D([], [], linestyle="", **_OUTSIDE)
    if any(limits.get(name) for name in rows["endpoint"][rows["kind"].isin(_LEVELS)]):
        entries["Limit of quantification"] = Line2D([], [], **LIMIT)
    if not drawn.all():
        entries["↑ above the band"] = Patch(color=COLORS[1], alpha=0.5, linewidth=0)
        entries["↓ below the band"] = Patch(color=COLORS[5], alpha=0.55, linewidth=0)
    wide = 5 if columns > 1 else 3
    figure.legend(entries.values(), entries, loc="outside upper center", ncols=wide, frameon=False, fontsize="small")
