"""A plan's power by formula.

With t the icc, n Var(rate) / (p (1 - p)) is h + t (1 - h) for the mean of rates, where h = E[1/Y], and
(1 + t (E[Y^2] / E[Y] - 1)) / E[Y] for the pooled rate. Pairs subtract twice the covariance.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import nctdtr, ndtr, ndtri

from trialwright.rates.distributions.sizes import Floats
from trialwright.rates.inference.analysis import slope
from trialwright.rates.inference.contrasts import contrast
from trialwright.rates.inference.factors import variance_factor
from trialwright.rates.inference.moments import Moments, contrast_variance
from trialwright.rates.inference.summary import Summary
from trialwright.rates.planning.plan import Plan, Subjects

_STEP = 0.1  # in standard errors


@dataclass(frozen=True, eq=False)
class Formula:
    """The large-sample moments of a plan's estimates, and the power that follows from them.

    Arrays have the shape (2, 1), control first.
    """

    plan: Plan

    @cached_property
    def _rates(self) -> Floats:
        return np.array([[arm.p] for arm in self.plan.arms])

    @cached_property
    def _noise(self) -> Floats:
        mean = self.plan.analysis.estimator == "mean"
        return np.array([[arm.sizes.mean_inverse() if mean else 1 / arm.sizes.mean] for arm in self.plan.arms])

    @cached_property
    def _unevenness(self) -> Floats:
        """n Var(estimate)/(p q) at an icc of 1."""
        mean = self.plan.analysis.estimator == "mean"
        return np.array([[1.0 if mean else arm.sizes.moment(2) / arm.sizes.mean**2] for arm in self.plan.arms])

    @cached_property
    def _shared(self) -> float:
        """The covariance of a pair's true rates."""
        return self.plan.pairs.covariance if self.plan.paired else 0.0

    @cached_property
    def _moments(self) -> tuple[Floats, float]:
        """n times the variance of each arm's estimate, and n times their covariance, for large n."""
        if self.plan.analysis.estimator == "mean":
            return np.array([[arm.rate_variance] for arm in self.plan.arms]), self._shared
        variances = [
            [(arm.within_variance + arm.true_variance * arm.sizes.moment(2) / arm.sizes.mean) / arm.sizes.mean]
            for arm in self.plan.arms
        ]
        product = self.plan.halves.mean_product if self.plan.halves else self.plan.control.sizes.moment(2)
        return np.array(variances), self._shared * product * float(self._noise.prod())

    @property
    def unit_variance(self) -> float:
        """The variance of the effect times the number of control subjects."""
        variances, covariance = self._moments
        slopes = slope(self.plan.analysis.scale, self._rates)
        shares = np.array([[1.0], [self.plan.allocation]])
        return float(contrast_variance(slopes, variances / shares, covariance).item())

    def _typical_trials(self, subjects: Subjects) -> Summary:
        """The expected trial; then two that lie a `_STEP` beyond it along independent axes; then the two opposite.

        Estimated variances move with the estimated rates, by the third moments.
        """
        n = np.array(subjects, dtype=float)[:, None]
        variances, covariance = self._moments[0] / n, self._moments[1] / n[0, 0]
        factor = np.linalg.cholesky(np.diagflat(variances) + covariance * (1 - np.eye(2)))
        deviates = _STEP * np.hstack([np.zeros((2, 1)), np.eye(2), -np.eye(2)])
        rates, tilts = (self._rates + factor @ deviates).clip(0, 1), np.linalg.solve(factor.T, deviates)
        if self.plan.analysis.binomial:
            settings = self.plan.analysis.estimator, self.plan.analysis.variance == "ztpb-cautious"
            factors = [[variance_factor(a.sizes, m, *settings)] for a, m in zip(self.plan.arms, subjects, strict=True)]
            variances = rates * (1 - rates) * factors / n
            correlation = self._shared / math.sqrt(math.prod(arm.rate_variance for arm in self.plan.arms))
            covariances = correlation * np.sqrt(variances.prod(0))
        else:
            icc = np.maximum([[arm.icc] for arm in self.plan.arms], 1e-9 * self._noise)
            model = Moments(self._rates, n, self._noise, icc, self._shared if self.plan.paired else None)
            variances = variances + model.third * tilts + model.mixed * tilts[::-1]
            covariances = covariance + (model.mixed * tilts).sum(0)
        trials, whole = (np.broadcast_to(n / factor, rates.shape) for factor in (self._noise, self._unevenness))
        return Summary(subjects, self.plan.paired, rates, variances.clip(0), covariances, trials, whole)

    def power(self, subjects: Subjects) -> float:
        """The chance of a significant result in the right direction.

        The test itself, run on typical trials, gives the statistic's mean and its sd. So the variance is the one
        under the hypothesis in the first and the one under the alternative in the second. The noncentral t
        distribution adds the rest of the variance's own error.
        """
        analysis = self.plan.analysis
        statistics, df = contrast(self._typical_trials(subjects), analysis).test(analysis.null)
        statistics, df = self.plan.direction * statistics, np.ravel(df)[0]
        mean, sd = statistics[0], np.linalg.norm(statistics[1:3] - statistics[3:]) / (2 * _STEP)
        critical = analysis.critical(self.plan.tail, df)
        # SciPy gives NaN where the tail is too thin to compute.
        margin = math.nan if analysis.binomial else -ndtri(nctdtr(df, mean, critical))
        return float(ndtr((margin if math.isfinite(margin) else mean - critical) / max(sd, 1e-9)))

    def rough(self, subjects: Subjects) -> bool:
        """Whether an arm is too small, or either outcome too rare in it, to trust the formula within 0.02."""
        # The number of events whose Poisson count would be as precise, for its size, as the arm's rate.
        events = np.minimum(self._rates, 1 - self._rates) ** 2 / self._moments[0] * np.reshape(subjects, (2, 1))
        return min(subjects) < 50 or bool(events.min() < 60)
