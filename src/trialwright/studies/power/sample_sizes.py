"""Power between and beyond the sizes that were simulated.

Power is the share of trials that do not fail, times the power among those. Only the second factor follows a law in n.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from trialwright.studies.power.rejections import RESAMPLES, UNKNOWN, Interval, Rejections

_Z = float(special.ndtri(0.975))
_LARGEST_SIZE = 1e12
_LARGEST_SHIFT = 1e3  # power is 1 long before, and SciPy's non-central chi-square is slow beyond
_BISECTIONS = 80


@dataclass(frozen=True, eq=False)
class Completion:
    """The share of trials that do not fail: linear between the sizes simulated, and constant beyond them."""

    sizes: np.ndarray
    shares: np.ndarray  # (sizes,) or, for several curves, (curves, sizes)
    replicates: int

    @classmethod
    def of(cls, by_n: Mapping[int, Rejections]) -> "Completion":
        shares = np.array([1 - own.failed / len(own) for own in by_n.values()])
        return cls(np.array(list(by_n)), shares, max(map(len, by_n.values())))

    def at(self, n: np.ndarray) -> np.ndarray:
        """`n` is (..., curves)."""
        weights = np.stack([np.interp(n, self.sizes, unit) for unit in np.eye(len(self.sizes))], axis=-1)
        return 1 - (weights * (1 - self.shares)).sum(axis=-1)

    def with_ends(self) -> "Completion":
        """Three curves: the estimate, and the lower and upper ends of its 95% interval."""
        reach = _Z * np.sqrt(self.shares * (1 - self.shares) / self.replicates)
        return replace(self, shares=np.clip(self.shares + np.outer([0, -1, 1], reach), 0, 1))

    def with_resamples(self, generator: np.random.Generator) -> "Completion":
        """The estimate's curve, then those of bootstrap samples."""
        counts = generator.binomial(self.replicates, self.shares, (RESAMPLES, len(self.sizes)))
        return replace(self, shares=np.vstack([self.shares, counts / self.replicates]))


@dataclass(frozen=True)
class Reference:
    """A test whose statistic is chi-square with these degrees of freedom or, if its direction counts, normal."""

    alpha: float
    degrees: float
    one_sided: bool
    signed: bool  # only rejections in one direction count

    def power(self, shift: np.ndarray) -> np.ndarray:
        """`shift` is the root of the non-centrality."""
        if self.signed:
            return special.ndtr(shift + special.ndtri(self.alpha / (1 if self.one_sided else 2)))
        return 1 - special.chndtr(special.chdtri(self.degrees, self.alpha), self.degrees, np.maximum(shift, 0) ** 2)

    def shift(self, power: float) -> float:
        if self.signed:
            return float(special.ndtri(power) - special.ndtri(self.alpha / (1 if self.one_sided else 2)))
        if power <= self.alpha or power == 1:
            return math.inf if power == 1 else 0.0
        return math.sqrt(special.chndtrinc(special.chdtri(self.degrees, self.alpha), self.degrees, 1 - power))


def shift_from_statistics(trials: Rejections, reference: Reference) -> Interval:
    """Parametric power estimation (Ueckert et al. 2016): the maximum likelihood fit of a non-central chi-square.

    The statistics are those that the p-values stand for. Where the direction is known their roots have signs, and are
    normal, so that the estimate is their mean. The interval is the sandwich's.
    """
    p_values = np.clip(trials.p_values, 1e-300, 1 - 1e-12)
    if reference.signed:
        roots = -special.ndtri(p_values / (1 if reference.one_sided else 2)) * np.where(trials.wrong, -1, 1)
        shift, error = float(roots.mean()), float(roots.std()) / math.sqrt(len(roots))
        return shift, shift - _Z * error, shift + _Z * error
    roots, order = np.sqrt(special.chdtri(reference.degrees, p_values)), reference.degrees / 2 - 1

    def log_densities(noncentrality: float) -> np.ndarray:
        shift = math.sqrt(noncentrality)
        return -((shift - roots) ** 2) / 2 - order * np.log(shift) + np.log(special.ive(order, shift * roots))

    # Unlike its root, the non-centrality has a regular likelihood near 0.
    low, high = 2e-3, (roots.max() + 1) ** 2
    while high - low > 1e-6 * (1 + low):  # SciPy's optimisers take longer to load than a small study takes to run
        best = (low + high) / 2
        scaled = math.sqrt(best) * roots
        rising = (roots * special.ive(order + 1, scaled) / special.ive(order, scaled)).mean() > math.sqrt(best)
        low, high = (best, high) if rising else (low, best)
    below, at, above = (log_densities(best + step) for step in (-1e-3, 0, 1e-3))
    error = np.linalg.norm(above - below) / 2e-3 / max((2 * at - above - below).sum() / 1e-6, 1e-9)
    return math.sqrt(best), math.sqrt(max(best - _Z * error, 0)), math.sqrt(best + _Z * error)


def shift_from_power(power: Interval, trials: int, reference: Reference) -> Interval:
    """For a test without a usable statistic: the shift that gives the power seen, taken as under 100%."""
    estimate, lower, upper = power
    return reference.shift(min(estimate, 1 - 0.5 / trials)), reference.shift(lower), reference.shift(upper)


def scaled_power(shift: Interval, n: int, reference: Reference, completion: Completion, at: np.ndarray) -> np.ndarray:
    """Power and the ends of its interval, (..., 3), at other sizes. The non-centrality grows in proportion to n."""
    shifts = np.minimum(np.array(shift) * np.sqrt(at / n), _LARGEST_SHIFT)
    return completion.with_ends().at(at) * reference.power(shifts)


def scaled_size(shift: Interval, n: int, reference: Reference, completion: Completion, target: float) -> Interval:
    if math.isnan(shift[0]):
        return UNKNOWN
    sizes = _reaching(lambda at: scaled_power(shift, n, reference, completion, at), completion.sizes, target)
    estimate, upper, lower = sizes.tolist()
    return estimate, lower, upper


def _reaching(power: Callable[[np.ndarray], np.ndarray], simulated: np.ndarray, target: float) -> np.ndarray:
    """The n at which each curve first reaches the target, by bisection; infinite if it never does."""
    knots = np.array([0, *simulated, _LARGEST_SIZE])
    reached = power(knots[1:, None]) >= target
    low, high = knots[reached.argmax(axis=0)], knots[reached.argmax(axis=0) + 1]
    for _ in range(_BISECTIONS):
        enough = power(middle := (low + high) / 2) >= target
        low, high = np.where(enough, low, middle), np.where(enough, middle, high)
    return np.where(reached.any(axis=0), high, np.inf)


def probit_size(by_n: Mapping[int, Rejections], calibrated: bool, completion: Completion, target: float) -> Interval:
    """From a probit regression of the completed trials' rejections on the root of n, with a bootstrap interval."""
    generator = np.random.default_rng(0)
    counts = np.array([[own.count(calibrated), *own.resampled(calibrated, generator)] for own in by_n.values()]).T
    totals, roots = np.array([len(own) for own in by_n.values()]), np.sqrt(list(by_n))
    # A hundredth of a trial on each side keeps a resample finite in which all trials, or none, are significant.
    shares = (counts + 0.01) / (totals + 0.02)
    linear = special.ndtri((counts + 0.5) / (totals + 1))
    for _ in range(30):
        linear = np.clip(linear, -5, 5)
        fitted, density = special.ndtr(linear), np.exp(-(linear**2) / 2) / math.sqrt(2 * math.pi)
        weights, working = totals * density**2 / (fitted * (1 - fitted)), linear + (shares - fitted) / density
        weights /= weights.sum(axis=1, keepdims=True)
        middle, level = (weights @ roots)[:, None], (weights * working).sum(axis=1, keepdims=True)
        spread = (weights * (roots - middle) ** 2).sum(axis=1, keepdims=True)
        slope = (weights * (roots - middle) * working).sum(axis=1, keepdims=True) / spread
        linear = level + slope * (roots - middle)
    completed = completion.with_resamples(generator)

    def power(n: np.ndarray) -> np.ndarray:
        return completed.at(n) * special.ndtr(level.ravel() + slope.ravel() * (np.sqrt(n) - middle.ravel()))

    # A curve that is above the target from the start, and falls, tells nothing of the size needed.
    needed = _reaching(power, completion.sizes, target)
    needed[(slope.ravel() <= 0) & (needed < completion.sizes[0])] = np.inf
    if slope[0, 0] <= 0 and needed[0] == np.inf:
        return UNKNOWN
    lower, upper = np.quantile(needed[1:], [0.025, 0.975], method="nearest")
    return float(needed[0]), float(lower), float(upper)
