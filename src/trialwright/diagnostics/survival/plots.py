"""A picture of an event's residuals."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy import special

from trialwright.output.figures import COLORS, label, panels
from trialwright.output.text import number

_MOST_POINTS = 2000


def residual_figure(quantiles: np.ndarray, periods: pd.DataFrame, endpoint: str) -> Figure:
    figure, (ranked, counts) = panels(1, 2, size=(4.6, 3.7))
    ranks = np.unique(np.linspace(0, len(quantiles) - 1, _MOST_POINTS).round().astype(int))
    ranked.plot(special.ndtri((ranks + 0.5) / len(quantiles)), np.sort(quantiles)[ranks], ".", markersize=4)
    ranked.axline((0, 0), slope=1, color="black", linewidth=0.8)
    ranked.set(xlabel="Normal quantile", ylabel=f"Quantile residual of {label(endpoint)}")
    places = [
        f"{number(low, 2)} to {number(high, 2)}" for low, high in zip(periods["from"], periods["to"], strict=True)
    ]
    reach = 1.96 * np.sqrt(periods["expected"])
    counts.bar(range(len(places)), 2 * reach, 0.6, periods["expected"] - reach, alpha=0.28, label="expected, 95%")
    counts.plot(periods["events"].to_numpy(), "o", color=COLORS[6], label="observed")
    counts.set_xticks(range(len(places)), places, fontsize="small")
    counts.set(xlabel="Hazard accumulated", ylabel="Events", ylim=(0, 1.1 * counts.get_ylim()[1]))
    counts.legend(frameon=False, loc="lower center", ncols=2)
    return figure
