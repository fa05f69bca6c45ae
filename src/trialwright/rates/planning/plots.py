"""Pictures of plans: power, sample size and enrolment."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import LogFormatter, MaxNLocator

from trialwright.output.figures import COLORS, label, panels
from trialwright.rates.planning.formula import Formula
from trialwright.rates.planning.plan import Plan


def power_curves(studies: Mapping[str, tuple[Plan, pd.DataFrame, bool]]) -> Figure:
    """For each name: the plan, its powers, and whether any were simulated. Those are dots; lines are by formula."""
    figure, (axes,) = panels()
    for (name, (plan, rows, simulated)), color in zip(studies.items(), COLORS * len(studies), strict=False):
        controls = rows["n_control"]
        span = (controls.min(), controls.max()) if controls.nunique() > 1 else (2, 2 * controls.max())
        _power_curve(axes, plan, *span, color=color, label=label(name) if name else "formula")
        if simulated:
            rows = rows.dropna(subset="power_lower")
            reach = [rows["power"] - rows["power_lower"], rows["power_upper"] - rows["power"]]
            named = None if name else "simulated, with 95% interval"
            axes.errorbar(rows["n"], rows["power"], reach, fmt="o", markersize=4, color=color, label=named)
        elif len(rows) == 1:
            axes.plot(rows["n"], rows["power"], "o", markersize=4, color=color)
    axes.legend(frameon=False, loc="lower right")
    return figure


def sample_size(plan: Plan, n_control: int, n: int, power: float, target: float, simulated: bool) -> Figure:
    figure, (axes,) = panels()
    _power_curve(axes, plan, 2, 2 * n_control, label="formula")
    axes.axhline(target, color=COLORS[7], linestyle=":")
    axes.plot(n, power, "o", color=COLORS[1], label="simulated")
    if simulated:
        axes.legend(frameon=False, loc="lower right")
    axes.annotate(f"{n:,}", (n, power), (6, -14), textcoords="offset points")
    return figure


def _power_curve(axes: Any, plan: Plan, fewest: int, most: int, **style: Any) -> None:
    sizes = [plan.beside(n) for n in np.unique(np.linspace(fewest, most, 80).round().astype(int)).tolist()]
    axes.plot([plan.total(subjects) for subjects in sizes], list(map(Formula(plan).power, sizes)), **style)
    axes.set(xlabel="pairs" if plan.paired else "subjects in all", ylabel="power", ylim=(0, 1.02))
    axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))


def screening(rows: pd.DataFrame) -> Figure:
    figure, (axes,) = panels()
    rows = rows.sort_values("minimum_size")
    for name in ("enrolled", "screened"):
        axes.plot(rows["minimum_size"], rows[name].astype(float), "o-", label=name)
    axes.set(xlabel="fewest trials that a subject must have", ylabel="subjects in all", yscale="log")
    axes.yaxis.set_major_formatter(LogFormatter())
    axes.yaxis.set_minor_formatter(LogFormatter(minor_thresholds=(3, 1)))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.legend(frameon=False)
    return figure
