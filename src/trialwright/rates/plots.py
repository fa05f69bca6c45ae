"""Figures that compare several distributions or plans."""

from collections.abc import Iterable, Mapping

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from trialwright.output.figures import COLORS, panels
from trialwright.rates.distributions.clustered import ZeroTruncatedPoissonBinomial, plot_rates
from trialwright.rates.distributions.sizes import ZeroTruncatedPoisson
from trialwright.rates.inference.factors import variance_factor
from trialwright.rates.planning.plots import power_curves
from trialwright.rates.planning.power import Power


def plot_rate_distribution(p: float, lams: ArrayLike = (1, 3, 6.5, 20), *, icc: float = 0.0) -> Figure:
    """The exact distribution of a subject's rate at each lambda, against the normal with its mean and variance."""
    return plot_rates([ZeroTruncatedPoissonBinomial(lam, p, icc=icc) for lam in np.atleast_1d(lams).tolist()])


def plot_variance_factors(n: int = 30, lams: Iterable[float] | None = None, *, minimum: int = 1) -> Figure:
    """The exact variance factors of both estimators against lambda, with their bounds and the cautious factor."""
    values = np.linspace(0.05, 12, 120).tolist() if lams is None else sorted(lams)
    sizes = [ZeroTruncatedPoisson(lam, minimum) for lam in values]
    figure, (axes,) = panels(size=(6.2, 4))
    curves = [
        ("mean", True, "a = 2 E[1/(Y + 1)]: cautious, mean of rates", "--", 0),
        ("mean", False, "E[1/Y]: exact, mean of rates", "-", 0),
        ("pooled", True, "c = (a + b)/2: cautious, pooled rate", "--", 1),
        ("pooled", False, f"n E[1/sum]: exact, pooled rate, n = {n}", "-", 1),
    ]
    for estimator, cautious, name, style, color in curves:
        factors = [variance_factor(size, n, estimator, cautious) for size in sizes]
        axes.plot(values, factors, style, color=COLORS[color], label=name)
    axes.plot(values, [size.mean_inverse_bounds()[0] for size in sizes], ":", color="black", label="b = 1/E[Y]")
    axes.set(xlabel="λ", ylabel="n Var(rate) / p(1 − p)", ylim=(0, None))  # noqa: RUF001
    axes.legend(frameon=False)
    return figure


def plot_power_curves(studies: Mapping[str, Power]) -> Figure:
    """Several named results of `power` in one picture. Lines are by formula, and dots are simulated."""
    return power_curves({name: (study.plan, study.table, bool(study.replicates)) for name, study in studies.items()})
