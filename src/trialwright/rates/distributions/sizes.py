"""Distributions of the cluster size Y: a subject's number of trials, which is the denominator of its rate.

Each is held as a table of sizes and their probabilities, and all else is a sum over that table. Closed forms for the
truncated Poisson cancel when lambda is small and overflow when it is large; sums of positive terms do neither.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import betaln, gammaln

from trialwright.errors import InputError
from trialwright.rates.checks import whole, within
from trialwright.rates.distributions.guide_table import GuideTable
from trialwright.seeds import Seed, generator_from

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
Shape = int | tuple[int, ...]

LARGEST_COUNT = 10**12
LARGEST_LAMBDA = 10**6


class Sizes(ABC):
    """A distribution of cluster sizes, all of them at least `minimum`."""

    minimum: int

    @property
    @abstractmethod
    def table(self) -> tuple[Integers, Floats]:
        """The sizes that have a chance worth counting, in rising order, and their probabilities."""

    @abstractmethod
    def at_least(self, minimum: int) -> "Sizes":
        """The sizes of those enrolled, if only subjects with so many trials or more are."""

    def pmf(self, size: ArrayLike) -> Any:
        """P(Y = size)."""
        sizes, chances = self.table
        place = np.searchsorted(sizes, np.asarray(size)).clip(max=sizes.size - 1)
        return np.where(sizes[place] == size, chances[place], 0.0)[()]

    def cdf(self, size: ArrayLike) -> Any:
        """P(Y <= size)."""
        sizes, chances = self.table
        return np.append(0, chances.cumsum().clip(max=1))[np.searchsorted(sizes, np.asarray(size), side="right")]

    def share_at_least(self, size: int) -> float:
        """P(Y >= size)."""
        sizes, chances = self.table
        return float(chances[sizes >= size].sum() / chances.sum())

    def moment(self, order: float) -> float:
        """E[Y^order]."""
        sizes, chances = self.table
        return float(chances @ sizes.astype(float) ** order)

    @property
    def mean(self) -> float:
        return self.moment(1)

    @property
    def variance(self) -> float:
        sizes, chances = self.table
        return float(chances @ (sizes - self.mean) ** 2)

    def mean_inverse(self, n: int = 1) -> float:
        """E[1/S] for the sum S of n sizes; by default that is E[1/Y]."""
        n = whole("n", n, 1, LARGEST_COUNT)
        if n == 1:
            return self.moment(-1)
        # 1/S is the integral of exp(-s S) over s > 0, and E[exp(-s S)] = E[exp(-s Y)]^n. In log s the integrand is
        # analytic within pi/2 of the real line, so the trapezoid rule errs by about exp(-pi^2/step), or 1e-17.
        sizes, chances = self.table
        step = 0.25
        nodes = np.exp(np.arange(-37 - math.log(n * self.mean), math.log(40 / (n * int(sizes[0]))), step))
        blocks = np.array_split(nodes, 1 + nodes.size * sizes.size // 2**20)
        shortfall = np.concatenate([np.expm1(-np.outer(block, sizes)) @ chances for block in blocks])
        with np.errstate(divide="ignore"):
            return float(step * nodes @ np.exp(n * np.log1p(shortfall.clip(min=-1))))

    def mean_inverse_bounds(self, n: int = 1) -> tuple[float, float]:
        """Bounds on E[1/S] for the sum S of n sizes: 1/(n E[Y]) by Jensen's inequality, and 2 E[1/(Y + 1)]/n."""
        n = whole("n", n, 1, LARGEST_COUNT)
        sizes, chances = self.table
        return 1 / (n * self.mean), float(chances @ (2 / (sizes + 1))) / n

    @property
    def drawable(self) -> tuple[Integers, Floats]:
        """The table without the sizes that the largest simulation would hardly ever meet."""
        sizes, chances = self.table
        return sizes[chances > 1e-13], chances[chances > 1e-13]

    @cached_property
    def _guide_table(self) -> GuideTable:
        sizes, chances = self.drawable
        return GuideTable(chances, sizes)

    def draw(self, size: Shape, seed: Seed = None) -> Integers:
        """Random sizes, in an array of the given shape."""
        return self._guide_table.draw(size, generator_from(seed))[0]


class _Truncated(Sizes):
    """A count distribution without its values below `minimum`."""

    lam: float
    dispersion: float

    @abstractmethod
    def _log_weight(self, size: Any) -> Any:
        """The log-probability, up to a constant."""

    @cached_property
    def _candidates(self) -> Integers:
        """Sizes that hold all the probability."""
        reach = 15 * math.sqrt(self.lam * self.dispersion) + 100 * self.dispersion
        return np.arange(max(self.minimum, int(self.lam - reach)), int(max(self.minimum, self.lam) + reach))

    @cached_property
    def _log_total(self) -> float:
        weights = self._log_weight(self._candidates)
        return float(weights.max() + np.log(np.exp(weights - weights.max()).sum()))

    @cached_property
    def table(self) -> tuple[Integers, Floats]:
        chances = self.pmf(self._candidates)
        kept = chances > 1e-40
        return self._candidates[kept], chances[kept] / chances.sum()

    def logpmf(self, size: ArrayLike) -> Any:
        """log P(Y = size), however far out in the tail."""
        size = np.asarray(size, dtype=float)
        possible = np.isfinite(size) & (size >= self.minimum) & (size == np.floor(size))
        weight = self._log_weight(np.where(possible, size, self.minimum))
        return np.where(possible, weight - self._log_total, -np.inf)[()]

    def pmf(self, size: ArrayLike) -> Any:
        return np.exp(self.logpmf(size))

    def _check(self) -> None:
        within("lam", self.lam, 0, LARGEST_LAMBDA, "(]")
        object.__setattr__(self, "minimum", _minimum(self.minimum))

    def _described(self, family: str, parameters: str) -> str:
        cut = f"zero-truncated {family}" if self.minimum == 1 else f"{family} of at least {self.minimum}"
        return f"{cut} ({parameters}; mean {self.mean:.4g})"


@dataclass(frozen=True)
class ZeroTruncatedPoisson(_Truncated):
    """Poisson(lam) sizes, given that they are at least `minimum`. `lam` is the mean before truncation."""

    lam: float
    minimum: int = 1
    dispersion = 1.0

    def __post_init__(self) -> None:
        self._check()

    @classmethod
    def from_mean(cls, mean: float, minimum: int = 1) -> Self:
        """The distribution whose mean after truncation is `mean`; for a sample's mean, the maximum-likelihood fit."""
        minimum = _minimum(minimum)
        excess = within("The mean size", mean, minimum, LARGEST_LAMBDA, "(]") - minimum
        # The mean is convex in lambda, with slope variance/lambda, so Newton's steps fall to the root from above.
        # They match the excess over the minimum, which keeps its digits where Lambert's W is at its branch point.
        lam = min(mean, (minimum + 1) * excess)
        for _ in range(100):
            guess = cls(lam, minimum)
            sizes, chances = guess.table
            step = (float(chances @ (sizes - minimum)) - excess) / guess.variance
            lam = min(mean, lam * (1 - step))
            if abs(step) < 1e-9:
                break
        return cls(lam, minimum)

    def at_least(self, minimum: int) -> Self:
        return replace(self, minimum=max(self.minimum, _minimum(minimum)))

    def _log_weight(self, size: Any) -> Any:
        return (size - self.minimum) * math.log(self.lam) - gammaln(size + 1)

    def __str__(self) -> str:
        return self._described("Poisson", f"lambda {self.lam:.4g}")


@dataclass(frozen=True)
class ZeroTruncatedNegativeBinomial(_Truncated):
    """Sizes that vary more than a Poisson's. Untruncated, the mean is `lam` and the variance `dispersion * lam`."""

    lam: float
    _: KW_ONLY
    dispersion: float
    minimum: int = 1

    def __post_init__(self) -> None:
        self._check()
        within("dispersion (the variance over the mean)", self.dispersion, 1, 1000, "(]")

    def at_least(self, minimum: int) -> Self:
        return replace(self, minimum=max(self.minimum, _minimum(minimum)))

    def _log_weight(self, size: Any) -> Any:
        shape = self.lam / (self.dispersion - 1)
        return size * math.log((self.dispersion - 1) / self.dispersion) - betaln(size, shape) - np.log(size)

    def __str__(self) -> str:
        return self._described("negative binomial", f"lambda {self.lam:.4g}, dispersion {self.dispersion:.4g}")


class ObservedSizes(Sizes):
    """The sizes seen in a pilot, each as likely as it was frequent. Zeros are left out, as from an analysis."""

    def __init__(self, sizes: ArrayLike, minimum: int = 1) -> None:
        self.minimum = _minimum(minimum)
        counts = _counts(sizes)
        self.sizes = counts[counts >= self.minimum]
        if not self.sizes.size:
            raise InputError(f"None of the cluster sizes is {self.minimum} or more.")

    @cached_property
    def table(self) -> tuple[Integers, Floats]:
        sizes, frequencies = np.unique(self.sizes, return_counts=True)
        return sizes, frequencies / self.sizes.size

    def at_least(self, minimum: int) -> "ObservedSizes":
        return ObservedSizes(self.sizes, max(self.minimum, _minimum(minimum)))

    def __repr__(self) -> str:
        low, high = self.sizes.min(), self.sizes.max()
        return f"always {low}" if low == high else f"as observed ({low} to {high}; mean {self.mean:.4g})"


class PairedSizes:
    """The sizes of the two halves of each subject of a paired pilot. They may differ, and are drawn together."""

    def __init__(self, control: ArrayLike, treated: ArrayLike, minimum: int = 1) -> None:
        self.minimum = _minimum(minimum)
        halves = _counts(control), _counts(treated)
        if halves[0].size != halves[1].size:
            raise InputError(f"Paired sizes need as many of each half, not {halves[0].size} and {halves[1].size}.")
        kept = np.minimum(*halves) >= self.minimum
        self.control, self.treated = (ObservedSizes(half[kept], self.minimum) for half in halves)

    def at_least(self, minimum: int) -> "PairedSizes":
        """The sizes of those enrolled, if both halves must have so many trials or more."""
        return PairedSizes(self.control.sizes, self.treated.sizes, max(self.minimum, _minimum(minimum)))

    def share_at_least(self, size: int) -> float:
        """The share of subjects whose halves both have so many trials or more."""
        return float(np.mean(np.minimum(self.control.sizes, self.treated.sizes) >= size))

    @property
    def mean_product(self) -> float:
        """E[Y_control Y_treated]."""
        return float(np.mean(self.control.sizes.astype(float) * self.treated.sizes))

    @property
    def table(self) -> tuple[Floats, Integers, Integers]:
        """The probability, the control size and the treated size of each kind of pair."""
        # As complex numbers, pairs sort several times faster than as columns.
        kinds, frequencies = np.unique(self.control.sizes + 1j * self.treated.sizes, return_counts=True)
        return frequencies / frequencies.sum(), kinds.real.astype(np.int64), kinds.imag.astype(np.int64)

    def __repr__(self) -> str:
        return f"control {self.control}, treated {self.treated}"


def as_sizes(given: Any) -> Sizes:
    """A size distribution from itself, from a pilot's list of sizes, or from one fixed size."""
    if isinstance(given, Sizes):
        return given
    if isinstance(given, PairedSizes):
        raise InputError("PairedSizes describe a paired design: pass them as cluster_size, with paired=True.")
    if isinstance(given, float) and not given.is_integer():
        raise InputError(
            f"A single number is a fixed cluster size, so it cannot be {given}. "
            f"For random sizes with that mean, pass ZeroTruncatedPoisson.from_mean({given})."
        )
    return ObservedSizes(given)


def _minimum(value: object) -> int:
    return whole("The minimum size", value, 1, LARGEST_LAMBDA)


def _counts(given: ArrayLike) -> Integers:
    try:
        values = np.asarray(given, dtype=float).ravel()
    except (TypeError, ValueError):
        raise InputError(
            "Cluster sizes must be a distribution such as ZeroTruncatedPoisson(6.5), a list of sizes or one fixed size."
        ) from None
    if (wrong := values[~((values >= 0) & (values <= LARGEST_COUNT) & (values == np.floor(values)))]).size:
        whole("A cluster size", wrong[0], 0, LARGEST_COUNT)
    return values.astype(np.int64)
