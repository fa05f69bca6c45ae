"""The events X and trials Y of one subject, when Y is random and X given Y is binomial."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import betaln

from trialwright.rates.checks import within
from trialwright.rates.distributions.guide_table import GuideTable
from trialwright.rates.distributions.sizes import Integers, Shape, Sizes, ZeroTruncatedPoisson, as_sizes
from trialwright.seeds import Seed, generator_from

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Picking a subject's whole outcome from a list is several times faster than drawing its size, its true rate and its
# events in turn, but the list grows with the sizes.
_MOST_OUTCOMES = 100_000


def _binomial_pmf(events: Any, trials: Any, p: Any) -> Any:
    """For whole events from 0 to `trials`."""
    # A finite stand-in for the log of 0 gives 0 when it is counted no times.
    with np.errstate(divide="ignore"):
        hit, miss = np.maximum(np.log(p), -1e200), np.maximum(np.log1p(-p), -1e200)
    return np.exp(_log_ways(events, trials) + events * hit + (trials - events) * miss)


def _log_ways(events: Any, trials: Any) -> Any:
    return -betaln(events + 1, trials - events + 1) - np.log1p(trials)


@dataclass(frozen=True)
class ClusteredBinomial:
    """Events among a random number of trials.

    With `icc` 0 every subject has the event probability `p`. Otherwise each has its own, from the beta distribution
    with mean p and variance icc p (1 - p), so that two trials of one subject correlate by `icc`.
    """

    sizes: Sizes
    p: float
    icc: float = 0.0

    def __post_init__(self) -> None:
        object.__setattr__(self, "sizes", as_sizes(self.sizes))
        within("p", self.p, 0, 1, "[]")
        within("icc", self.icc, 0, 1, "[)")

    @property
    def beta_shapes(self) -> tuple[float, float] | None:
        """The parameters of the beta distribution of subjects' true rates; None if they all have the same."""
        if self.true_variance < 1e-12:
            return None
        concentration = 1 / self.icc - 1
        return self.p * concentration, (1 - self.p) * concentration

    def conditional_pmf(self, events: ArrayLike, trials: ArrayLike) -> Any:
        """P(X = events | Y = trials)."""
        events, trials = np.asarray(events, dtype=float), np.asarray(trials, dtype=float)
        possible = (events >= 0) & (events <= trials) & (events == np.floor(events))
        events, trials = np.where(possible, events, 0), np.where(possible, trials, 0)
        if shapes := self.beta_shapes:
            each = betaln(events + shapes[0], trials - events + shapes[1]) - betaln(*shapes)
            return np.where(possible, np.exp(_log_ways(events, trials) + each), 0.0)[()]
        return np.where(possible, _binomial_pmf(events, trials, self.p), 0.0)[()]

    def pmf(self, events: ArrayLike, trials: ArrayLike | None = None) -> Any:
        """P(X = events, Y = trials), or without `trials` P(X = events)."""
        if trials is not None:
            return self.sizes.pmf(trials) * self.conditional_pmf(events, trials)
        return sum(chance * self.conditional_pmf(events, size) for size, chance in zip(*self.sizes.table, strict=True))

    def rate_cdf(self, rate: ArrayLike) -> Any:
        """P(X/Y <= rate)."""
        total = np.zeros(np.shape(rate))
        for size, chance in zip(*self.sizes.table, strict=True):
            events = np.arange(size + 1)
            cumulative = np.append(0, self.conditional_pmf(events, size).cumsum())
            total += chance * cumulative[np.searchsorted(events / size, np.asarray(rate), side="right")]
        return total.clip(max=1)[()]

    @property
    def true_variance(self) -> float:
        """The variance of subjects' true rates."""
        return self.icc * self.p * (1 - self.p)

    @property
    def within_variance(self) -> float:
        """The variance of one trial about its subject's true rate."""
        return (1 - self.icc) * self.p * (1 - self.p)

    @property
    def mean(self) -> float:
        """E[X]."""
        return self.p * self.sizes.mean

    @property
    def variance(self) -> float:
        """Var(X)."""
        given_size = self.within_variance * self.sizes.mean + self.true_variance * self.sizes.moment(2)
        return given_size + self.p**2 * self.sizes.variance

    @property
    def covariance(self) -> float:
        """Cov(X, Y)."""
        return self.p * self.sizes.variance

    @property
    def rate_variance(self) -> float:
        """Var(X/Y); the mean of X/Y is p."""
        return self.within_variance * self.sizes.mean_inverse() + self.true_variance

    @cached_property
    def _outcomes(self) -> GuideTable | None:
        """All that can happen to a subject, unless that is too much to list."""
        sizes, _ = self.sizes.drawable
        if (sizes + 1.0).sum() > _MOST_OUTCOMES:
            return None
        events, trials = np.concatenate([np.arange(size + 1) for size in sizes]), np.repeat(sizes, sizes + 1)
        return GuideTable(self.pmf(events, trials), events, trials)

    def draw(self, size: Shape, seed: Seed = None) -> tuple[Integers, Integers]:
        """The events and the trials of random subjects."""
        generator = generator_from(seed)
        if self._outcomes:
            events, trials = self._outcomes.draw(size, generator)
            return events, trials
        trials = self.sizes.draw(size, generator)
        shapes = self.beta_shapes
        return np.asarray(generator.binomial(trials, generator.beta(*shapes, size) if shapes else self.p)), trials

    def plot(self) -> "Figure":
        """The distribution of a subject's rate, against the normal one with its mean and variance."""
        return plot_rates([self])


def plot_rates(distributions: Iterable[ClusteredBinomial]) -> "Figure":
    """The distributions of a subject's rate, side by side."""
    from trialwright.rates.distributions.plots import RateDistribution, rate_distributions

    shown = []
    for each in distributions:
        lam = getattr(each.sizes, "lam", None)
        title = f"λ = {lam:.4g}" if lam else f"mean size {each.sizes.mean:.4g}"
        shown.append(RateDistribution(title, each.p, each.rate_variance**0.5, each.rate_cdf))
    return rate_distributions(shown)


class ZeroTruncatedPoissonBinomial(ClusteredBinomial):
    """The ZTPB distribution: Poisson(lam) trials, at least `minimum` of them, each an event with probability p."""

    def __init__(self, lam: float, p: float, *, minimum: int = 1, icc: float = 0.0) -> None:
        super().__init__(ZeroTruncatedPoisson(lam, minimum), p, icc)


def icc_from_correlation(correlation: float, cluster_size: Any) -> float:
    """The icc at which the observed rates of two equal halves correlate so, if they share one true rate.

    It solves correlation = icc / (h + icc (1 - h)), where h = E[1/Y].
    """
    within("correlation", correlation, 0, 1, "[)")
    inverse = as_sizes(cluster_size).mean_inverse()
    return correlation * inverse / (1 - correlation * (1 - inverse))
