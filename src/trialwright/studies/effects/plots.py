"""The picture of a treatment effect."""

from typing import Any, NamedTuple

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from trialwright.output.figures import COLORS, label, panels

_MARKERS = "osD^vP*X"


class Names(NamedTuple):
    score: str
    arm: str
    control: str
    time: str


def effect_over_time(
    means: pd.DataFrame, differences: pd.DataFrame, responders: pd.DataFrame, names: Names, level: float
) -> Figure:
    rules = list(dict.fromkeys(responders["responder"]))
    count, arms = 2 + len(rules), list(dict.fromkeys(means["arm"]))
    columns = 3 if count == 3 else 2
    figure, axes = panels(-(-count // columns), columns, size=(4.4, 3.4), sharex=True)
    _by_arm(axes[0], means, arms, "estimate", "lower", "upper")
    axes[0].set(title="Mean score", ylabel=label(names.score))
    axes[0].legend(title=label(names.arm), frameon=False)
    _by_arm(axes[1], differences, arms, "estimate", "lower", "upper")
    control = names.control if names.control[:1].isalpha() else f"{names.arm} {names.control}"
    axes[1].axhline(0, color="black", linewidth=0.8)
    axes[1].set(
        title=label(f"Difference from {control}"),
        ylabel=f"Points, with {100 * level:g}% interval",
    )
    for panel, rule in zip(axes[2:], rules, strict=False):
        _by_arm(panel, responders[responders["responder"] == rule], arms, "rate", "rate_lower", "rate_upper")
        panel.set(title=label(rule), ylabel="Share of patients", ylim=(0, None))
        panel.yaxis.set_major_formatter(PercentFormatter(1))
    for panel in axes[:count]:
        panel.set_xlabel(label(names.time))
        panel.tick_params(labelbottom=True)
    for panel in axes[count:]:
        panel.remove()
    return figure


def _by_arm(panel: Any, frame: pd.DataFrame, arms: list[str], middle: str, lower: str, upper: str) -> None:
    for k, arm in enumerate(arms):
        if len(own := frame[frame["arm"] == arm]):
            color = COLORS[k % len(COLORS)]
            panel.plot(
                own["time"],
                own[middle],
                marker=_MARKERS[k % len(_MARKERS)],
                ms=max(7 - 1.5 * k, 3),
                color=color,
                label=label(arm),
            )
            if len(own) > 1:
                panel.fill_between(own["time"], own[lower], own[upper], color=color, alpha=0.15, linewidth=0)
            else:
                panel.vlines(own["time"], own[lower], own[upper], color=color)
