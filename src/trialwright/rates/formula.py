"""A plan's power by formula."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import nctdtr, ndtr, ndtri

from trialwright.rates.analysis import degrees_of_freedom, slope
from trialwright.rates.factors import variance_factor
from trialwright.rates.imbalance import FLOOR, null_variance
from trialwright.rates.plan import Plan, Subjects


@dataclass(frozen=True, eq=False)
class Formula:
    """The large-sample moments of a plan's estimates, and the power that follows from them."""

    plan: Plan

    @cached_property
    def _moments(self) -> tuple[list[float], float]:
        """n times the variance of each arm's estimate, and n times their covariance, for large n."""
        covariance = self.plan.pairs.covariance if self.plan.paired else 0.0
        if self.plan.analysis.estimator == "mean":
            return [arm.rate_variance for arm in self.plan.arms], covariance
        variances = [
            (arm.within_variance + arm.true_variance * arm.sizes.moment(2) / arm.sizes.mean) / arm.sizes.mean
            for arm in self.plan.arms
        ]
        product = self.plan.halves.mean_product if self.plan.halves else self.plan.control.sizes.moment(2)
        return variances, covariance * product / (self.plan.control.sizes.mean * self.plan.treated.sizes.mean)

    def _binomial_moments(self, subjects: Subjects) -> tuple[list[float], float]:
        """What the ZTPB variance will take `_moments` to be."""
        settings = self.plan.analysis.estimator, self.plan.analysis.variance == "ztpb-cautious"
        variances = [
            arm.p * (1 - arm.p) * variance_factor(arm.sizes, n, *settings)
            for arm, n in zip(self.plan.arms, subjects, strict=True)
        ]
        covariance = self.plan.pairs.covariance if self.plan.paired else 0.0
        return variances, covariance * math.sqrt(
            math.prod(variances) / math.prod(a.rate_variance for a in self.plan.arms)
        )

    def _spread(
        self, moments: tuple[list[float], float], subjects: tuple[float, float], weights: Any = None
    ) -> tuple[Any, float]:
        """Each arm's part of the variance, and the sd, of the effect or another weighted difference of rates."""
        weights = self._slopes if weights is None else weights
        parts = weights**2 * moments[0] / subjects
        return parts, math.sqrt(parts.sum() - 2 * weights.prod() * moments[1] / subjects[0])

    @property
    def _rates(self) -> Any:
        return np.array([self.plan.control.p, self.plan.treated.p])

    @property
    def _slopes(self) -> Any:
        return np.broadcast_to(slope(self.plan.analysis.scale, self._rates), 2)

    @property
    def unit_variance(self) -> float:
        """The variance of the effect times the number of control subjects."""
        return self._spread(self._moments, (1, self.plan.allocation))[1] ** 2

    def power(self, subjects: Subjects) -> float:
        """The chance of a significant result in the right direction, from the noncentral t distribution."""
        parts, se = self._spread(self._moments, subjects)
        df = degrees_of_freedom(parts, subjects, self.plan.paired)
        critical = self.plan.analysis.critical(self.plan.alpha / self.plan.analysis.sides, df) * self._inflation(parts)
        if self.plan.analysis.binomial:
            presumed = self._spread(self._binomial_moments(subjects), subjects)[1]
            power = float(ndtr((self.plan.distance - critical * presumed) / se))
        else:
            critical *= self._imbalance(subjects, se)
            power = 1 - float(nctdtr(df, self.plan.distance / se, critical))
            # SciPy gives NaN where the tail is too thin to compute.
            power = float(self.plan.distance / se > critical) if math.isnan(power) else power
        return float(ndtr(ndtri(power) / self._stretch(subjects, critical)))

    def _inflation(self, parts: Any) -> float:
        """The jackknife's standard error over the true one.

        A log's curvature adds the rate's third moment to the jackknife variance; a gamma's stands in for that.
        """
        if self.plan.analysis.variance != "jackknife" or self.plan.analysis.scale == "difference":
            return 1.0
        rates = self._rates
        skew = ((1 - 2 * rates) / (1 - rates)).clip(0) if self.plan.analysis.scale == "ratio" else (1 - 2 * rates) ** 2
        return math.sqrt(1 + 2 * skew @ parts**2 / parts.sum())

    def _imbalance(self, subjects: Subjects, se: float) -> float:
        """The standard error that the test will presume over the measured one; 1 in equal arms."""
        analysis, rates = self.plan.analysis, self._rates
        effective_trials = rates * (1 - rates) * subjects / self._moments[0]
        presumed = null_variance(analysis, analysis.scale, se**2, subjects, rates, effective_trials)
        return float(presumed.se(self.plan.effect - analysis.null) / se)

    def _stretch(self, subjects: Subjects, critical: float) -> float:
        """The sd of the effect less `critical` standard errors, which is what must exceed 0, over the effect's own.

        The t distribution takes a standard error to be independent of its estimate. For ratios, and for pairs whose
        true rates vary, it is far enough from that to move the power by 0.1.
        """
        parts, se = self._spread(self._moments, subjects)
        scale = self.plan.analysis.scale
        # The correction for unequal arms steadies a difference's standard error, but less so as it nears its floor.
        # There it moves with the estimate in full; the square of this share is a smooth path to that.
        exposed = max(0, 1 - self._imbalance(subjects, se) ** 2) / (1 - FLOOR) if scale == "difference" else 1
        if exposed > 1e-9:
            # An arm's standard error is its slope times sqrt(p (1 - p)) times a constant: this is its log's derivative.
            rates = self._rates
            tilts = {"difference": 1 - 2 * rates, "ratio": -1, "odds_ratio": 2 * rates - 1}
            growth = exposed**2 * tilts[scale] / (2 * rates * (1 - rates))
            se_slopes = growth * (parts - (parts.sum() - se**2) / 2) / se
            weights = self._slopes + self.plan.direction * critical * np.array([1, -1]) * se_slopes
            return self._spread(self._moments, subjects, weights)[1] / se
        if not self.plan.paired or self.plan.analysis.binomial:
            return 1.0
        # A mean and its sample variance covary by the third moment. The term is of first order, so it is kept small.
        skewness = self.plan.direction * self._third_moment / (subjects[0] ** 2 * se**3)
        return math.sqrt(np.clip(1 - critical * skewness, 0.25, 4))

    @cached_property
    def _third_moment(self) -> float:
        return self.plan.pairs.third_moment(self.plan.analysis.estimator)

    def rough(self, subjects: Subjects) -> bool:
        """Whether the trial is too small, or either outcome too rare in it, to trust the formula."""
        variances = self._moments[0]
        return any(
            n < 30 or variance / n > min(arm.p, 1 - arm.p) ** 2 / 20
            for arm, variance, n in zip(self.plan.arms, variances, subjects, strict=True)
        )
