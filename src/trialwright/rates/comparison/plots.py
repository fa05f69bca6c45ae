"""A trial's rates, as a picture."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from trialwright.output.figures import COLORS, label, panels
from trialwright.rates.inference.counts import Counts

_MOST_DOTS = 2000


def subjects_and_arms(counts: Counts, estimates: pd.DataFrame, paired: bool, estimate: str) -> Figure:
    """`estimates` has each arm's rate and interval, by its label; `estimate` says what those are."""
    figure, (axes,) = panels()
    largest = max(arm.trials.max() for arm in counts.arms)
    drawn = []
    for place, (arm, row) in enumerate(zip(counts.arms, estimates.itertuples(), strict=True)):
        # One seed for both arms, so that a pair's dots are shown together and joined by level lines.
        generator = np.random.default_rng(0)
        shown = generator.permutation(arm.subjects)[:_MOST_DOTS]
        across = place + np.linspace(-0.15, 0.15, shown.size)
        areas = 6 + 70 * arm.trials[shown] / largest
        axes.scatter(across, arm.rates[shown], areas, COLORS[place], alpha=0.5, linewidths=0)
        reach = [[row.rate - row.lower], [row.upper - row.rate]]
        axes.errorbar(place + (0.28 if place else -0.28), row.rate, reach, fmt="D", color=COLORS[place], capsize=4)
        drawn.append((across, arm.rates[shown]))
    if paired:
        axes.plot(*np.swapaxes(drawn, 0, 1), color=COLORS[7], linewidth=0.5, alpha=0.3, zorder=0)
    axes.set_xticks([0, 1], [label(name) for name in estimates.index])
    axes.set(xlim=(-0.5, 1.5), ylabel="events / trials")
    some = f"; at most {_MOST_DOTS:,} an arm" if max(counts.subjects) > _MOST_DOTS else ""
    axes.set_title(f"Dots: subjects, larger with more trials{some}\nDiamonds: {estimate}", fontsize=9, loc="left")
    return figure
