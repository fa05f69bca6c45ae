"""How often a test rejects, with Monte Carlo intervals, at its own level and at a calibrated one."""

import math
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from scipy import special

RESAMPLES = 2000
_SIDES: tuple[Literal["left", "right"], ...] = ("left", "right")
Interval = tuple[float, float, float]
UNKNOWN: Interval = (math.nan, math.nan, math.nan)


def share(count: int, total: int) -> Interval:
    """A proportion and Wilson's 95% interval."""
    if not total:
        return UNKNOWN
    z = float(special.ndtri(0.975))
    middle, reach = count + z**2 / 2, z * math.sqrt(count * (total - count) / total + z**2 / 4)
    lower, upper = (middle - reach) / (total + z**2), (middle + reach) / (total + z**2)
    return count / total, lower if count else 0.0, upper if count < total else 1.0


@dataclass(frozen=True, eq=False)
class Rejections:
    """The trials of one analysis at one n. Those that failed count as not significant, as a real trial's would."""

    p_values: np.ndarray  # of the trials that did not fail
    wrong: np.ndarray  # whether the estimate is on the other side of the null from the truth
    alpha: float
    null: np.ndarray | None = None  # the sorted p-values of the trials without an effect; infinite if failed
    failed: int = 0

    def __len__(self) -> int:
        return len(self.p_values) + self.failed

    def completed(self) -> "Rejections":
        """Only the trials that did not fail, held to the same critical value."""
        return replace(self, failed=0)

    def count(self, calibrated: bool = False) -> int:
        if calibrated:
            return round(self._below(np.array([self._rank - 1]))[0]) if self._rank else 0
        return int(np.count_nonzero((self.p_values <= self.alpha) & ~self.wrong))

    def _below(self, positions: np.ndarray) -> np.ndarray:
        """How many trials rank before the null trials at these positions.

        A permutation test or a yes or no has few p-values. Ties count as they would on average if broken at random.
        """
        null, own = np.asarray(self.null), np.sort(self.p_values[~self.wrong])
        (first, end), (below, through) = (
            [values.searchsorted(null[positions], side) for side in _SIDES] for values in (null, own)
        )
        return below + (through - below) * (positions + 1 - first) / (end - first + 1)

    def power(self) -> Interval:
        return share(self.count(), len(self))

    def wrong_count(self) -> int:
        return int(np.count_nonzero((self.p_values <= self.alpha) & self.wrong))

    def wrong_direction(self) -> float:
        return share(self.wrong_count(), len(self))[0]

    def type_1_error(self) -> Interval:
        return UNKNOWN if self.null is None else share(int(np.count_nonzero(self.null <= self.alpha)), len(self.null))

    @property
    def _rank(self) -> int:
        return 0 if self.null is None else math.floor(self.alpha * (len(self.null) + 1) + 1e-9)

    @property
    def critical(self) -> float:
        """The p-value below which a new trial without an effect falls with probability alpha at most."""
        return min(float(self.null[self._rank - 1]), 1.0) if self.null is not None and self._rank else math.nan

    def calibrated_power(self) -> Interval:
        """Its interval allows for the noise in the critical value too."""
        if math.isnan(self.critical) or not len(self):
            return UNKNOWN
        power, lower, upper = share(self.count(calibrated=True), len(self))
        ends = np.quantile(self.resampled(True, np.random.default_rng(0)) / len(self), [0.025, 0.975])
        return power, min(lower, float(ends[0])), max(upper, float(ends[1]))

    def resampled(self, calibrated: bool, generator: np.random.Generator) -> np.ndarray:
        """`count` in bootstrap samples of the trials. The k-th least of N uniform numbers is beta(k, N + 1 - k)."""
        counts = np.full(RESAMPLES, self.count())
        if calibrated and self.null is not None:
            ranks = generator.beta(self._rank, len(self.null) + 1 - self._rank, RESAMPLES) * len(self.null)
            counts = self._below(ranks.astype(int))
        return generator.binomial(len(self), counts / max(len(self), 1))
