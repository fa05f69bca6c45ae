"""The distribution of a subject's rate, as a picture."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure
from scipy.special import ndtr

from trialwright.output.figures import COLORS, panels


class RateDistribution(NamedTuple):
    """What a panel shows."""

    title: str
    mean: float
    sd: float
    cdf: Callable[[np.ndarray], Any]


def rate_distributions(distributions: Sequence[RateDistribution]) -> Figure:
    """A column for each distribution: its probabilities above, and its distribution function below."""
    count = len(distributions)
    figure, axes = panels(2, count, size=(2.7, 2.3) if count > 1 else (5.5, 2.5), sharex="col")
    for distribution, above, below in zip(distributions, axes[:count], axes[count:], strict=True):
        sd = max(distribution.sd, 1e-3)
        # The bins are centred on round rates, and reach past 0 and 1, as the normal does.
        width = 0.1 / 2 ** max(0, int(np.log2(0.25 / sd)))
        reach = np.clip([distribution.mean - 5 * sd, distribution.mean + 5 * sd], -0.3, 1.3) / width
        edges = (np.arange(np.floor(reach[0]), np.ceil(reach[1]) + 2) - 0.5) * width
        fine = np.linspace(edges[0], edges[-1], 40 * (edges.size - 1) + 1)
        exact = distribution.cdf(fine)
        deviates = (fine - distribution.mean) / sd
        above.stairs(np.diff(exact[::40]), edges, fill=True, alpha=0.6, label="exact")
        above.plot(
            fine, width * np.exp(-(deviates**2) / 2) / (sd * np.sqrt(2 * np.pi)), color=COLORS[1], label="normal"
        )
        above.set_title(distribution.title, fontsize=11)
        below.plot(fine, exact, drawstyle="steps-post")
        below.plot(fine, ndtr(deviates))
        below.set_xlabel("events / trials")
    axes[0].set_ylabel("probability")
    axes[count].set_ylabel("cumulative probability")
    axes[-1].legend(*axes[0].get_legend_handles_labels(), frameon=False, loc="lower right")
    return figure
