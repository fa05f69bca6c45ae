"""The variance that a test presumes, when one arm is smaller than the other.

A rate's variance moves with the rate. In equal arms that cancels, but otherwise a small arm that is low by chance also
looks precise, and Welch's test errs too often that way. So, as in a score test, the variance is taken at the rate that
the hypothesis implies for the smaller arm, to the extent that the arms differ in size.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from trialwright.rates.analysis import Analysis

# A hypothesis can imply a rate of 0 or less, so this share of the measured variance stays; chosen by simulation.
FLOOR = 0.75


@dataclass(frozen=True, eq=False)
class NullVariance:
    """measured + tilt gap - bend gap^2, where the gap is the estimate less the effect under the hypothesis."""

    measured: Any
    tilt: Any = 0.0
    bend: Any = 0.0

    def se(self, gap: Any) -> Any:
        return np.sqrt(np.maximum(self.measured + gap * (self.tilt - self.bend * gap), FLOOR * self.measured))

    def reach(self, critical: Any) -> tuple[Any, Any]:
        """How far below and above the estimate lie the hypotheses whose gap is `critical` standard errors."""
        weight = critical**2 / (1 + critical**2 * self.bend)
        shift = weight * self.tilt / 2
        half, least = np.sqrt(shift**2 + weight * self.measured), critical * np.sqrt(FLOOR * self.measured)
        return np.maximum(half + shift, least), np.maximum(half - shift, least)


def null_variance(
    analysis: Analysis, scale: str, measured: Any, subjects: tuple[int, int], rates: Any, effective_trials: Any
) -> NullVariance:
    """For an effect with this measured variance. The last three arguments have the control arm first."""
    # The curvature of the logit offsets a rate's skewness by itself, and the named methods stay as they are defined.
    if subjects[0] == subjects[1] or scale == "odds_ratio" or analysis.variance != "jackknife":
        return NullVariance(measured)
    # A subject's variance over p (1 - p), pooled over the arms.
    dispersion = sum((n - 1) * n / m for n, m in zip(subjects, effective_trials, strict=True)) / (sum(subjects) - 2)
    excess = dispersion * (1 / subjects[0] - 1 / subjects[1])
    if scale == "ratio":
        # The skewness gives (1 - 2p)/p, of which the curvature of the log takes back (1 - p)/p.
        return NullVariance(measured, -excess)
    # The hypothesis moves the smaller arm's rate by this share of the gap, and its p (1 - p) with it.
    share = max(subjects) / sum(subjects)
    return NullVariance(measured, excess * (1 - 2 * rates[np.argmin(subjects)]), abs(excess) * share)
