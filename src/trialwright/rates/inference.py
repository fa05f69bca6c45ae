"""Estimates, variances and tests from counts.

Counts have the shape (..., subjects), and results the shape (...), so one real trial and ten thousand simulated ones
go through the same code.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trialwright.rates.analysis import Analysis, degrees_of_freedom, link, slope
from trialwright.rates.factors import fitted_factor
from trialwright.rates.imbalance import NullVariance, null_variance
from trialwright.rates.sizes import Floats

# A variance this small beside the one that independent trials would give is rounding error.
_NEGLIGIBLE = 1e-13


@dataclass(frozen=True, eq=False)
class Arm:
    """One arm's events and trials. Every subject has at least one trial, and there are at least two subjects."""

    events: NDArray[Any]
    trials: NDArray[Any]

    def __post_init__(self) -> None:
        # Products of large counts would overflow as integers.
        for name in ("events", "trials"):
            object.__setattr__(self, name, np.asarray(getattr(self, name), dtype=float))

    @property
    def subjects(self) -> int:
        return int(self.events.shape[-1])

    @cached_property
    def rates(self) -> Floats:
        return self.events / self.trials

    @cached_property
    def total_trials(self) -> Any:
        return self.trials.sum(-1)

    def rate(self, estimator: str) -> Any:
        return self.events.sum(-1) / self.total_trials if estimator == "pooled" else self.rates.mean(-1)

    def independent_trials(self, estimator: str) -> Any:
        """The m for which the estimate has the variance p (1 - p)/m, if subjects do not differ."""
        return self.total_trials if estimator == "pooled" else self.subjects**2 / (1 / self.trials).sum(-1)

    def influence(self, estimator: str, rate: Any, scale: str) -> Floats:
        """Each subject's jackknife deviation on the working scale, scaled so that a sum of products is a covariance."""
        n, rate = self.subjects, rate[..., None]
        # By how much the rate falls when each subject is left out.
        if estimator == "mean":
            shifts = (self.rates - rate) / (n - 1)
        else:
            shifts = (self.events - rate * self.trials) / (self.total_trials[..., None] - self.trials)
        if scale != "difference":
            rate = np.where((rate == 0) | (rate == 1), 0.5, rate)
            # Leaving out the one subject with any events would be an infinite step, so the tangent stands in for it.
            endless = (rate - shifts < 1e-12 * rate) | ((rate - shifts > 1 - 1e-14) & (scale == "odds_ratio"))
            steps = link(scale, rate) - link(scale, np.where(endless, rate, rate - shifts))
            shifts = np.where(endless, shifts * slope(scale, rate), steps)
        shifts -= shifts.mean(-1, keepdims=True)
        shifts *= np.sqrt((n - 1) / n)
        return shifts


@dataclass(frozen=True, eq=False)
class Counts:
    """The counts of one trial or of many. If they are paired, both arms have their subjects in one order."""

    control: Arm
    treated: Arm
    paired: bool

    @property
    def arms(self) -> tuple[Arm, Arm]:
        return self.control, self.treated

    @property
    def subjects(self) -> tuple[int, int]:
        return self.control.subjects, self.treated.subjects

    def moments(self) -> tuple[Any, Any, Any]:
        """The sample variances of the two halves' observed rates, and their covariance."""
        control, treated = (arm.rates - arm.rates.mean(-1, keepdims=True) for arm in self.arms)
        df = self.control.subjects - 1
        return np.vecdot(control, control) / df, np.vecdot(treated, treated) / df, np.vecdot(control, treated) / df

    def correlation(self) -> Any:
        """Pearson's correlation of the two halves' observed rates; NaN if either is the same for all subjects."""
        control, treated, covariance = self.moments()
        return (covariance / np.sqrt(np.where(np.minimum(control, treated) > 1e-28, control * treated, np.nan))).clip(
            -1, 1
        )

    def jackknife(self, estimator: str, rates: Floats, scale: str) -> tuple[Floats, Any]:
        """The leave-one-subject-out variances of the arms' rates on the working scale, and their covariance."""
        influences = [arm.influence(estimator, rate, scale) for arm, rate in zip(self.arms, rates, strict=True)]
        variances = np.stack([np.vecdot(influence, influence) for influence in influences])
        return variances, np.vecdot(*influences) if self.paired else 0.0

    def estimate(self, analysis: Analysis) -> "Estimate":
        """The arms' rates with their variances."""
        rates = np.stack([arm.rate(analysis.estimator) for arm in self.arms])
        if analysis.binomial:
            variances = rates * (1 - rates) * np.stack([_factor(arm, analysis) / arm.subjects for arm in self.arms])
            covariance = np.nan_to_num(self.correlation()) * np.sqrt(variances.prod(0)) if self.paired else 0.0
        else:
            # For a mean the jackknife is the usual sample variance, so this is the conventional t test too.
            variances, covariance = self.jackknife(analysis.estimator, rates, "difference")
        return Estimate(self, analysis, rates, variances, covariance)


@dataclass(frozen=True, eq=False)
class Contrast:
    """An effect on its working scale. `centre` stands in for an estimate that a rate of 0 or 1 makes infinite."""

    estimate: Any
    centre: Any
    variance: NullVariance
    df: Any
    stand_in: Any  # whether the data showed no variation where the standard error needs some

    @property
    def se(self) -> Any:
        return np.sqrt(self.variance.measured)

    def statistic(self, null: float) -> Any:
        statistic = (self.centre - null) / self.variance.se(self.centre - null)
        # The stand-in is no evidence for a direction that the counts themselves do not show.
        return np.where(np.sign(statistic) == np.sign(self.estimate - null), statistic, 0.0)

    def interval(self, critical: Any) -> tuple[Any, Any]:
        undefined = np.isnan(self.estimate)
        below, above = self.variance.reach(critical)
        lower = np.where(undefined, -np.inf, np.minimum(self.centre - below, self.estimate))
        return lower, np.where(undefined, np.inf, np.maximum(self.centre + above, self.estimate))


@dataclass(frozen=True, eq=False)
class Estimate:
    """Rates and their variances, each of the shape (2, ...) with the control arm first, and their covariance."""

    counts: Counts
    analysis: Analysis
    rates: Floats
    variances: Floats
    covariance: Any

    @cached_property
    def _independent(self) -> Floats:
        return np.stack([arm.independent_trials(self.analysis.estimator) for arm in self.counts.arms])

    @cached_property
    def _extreme(self) -> Any:
        return (self.rates == 0) | (self.rates == 1)

    @cached_property
    def _flat(self) -> Any:
        return self.variances <= _NEGLIGIBLE * self.rates * (1 - self.rates) / self._independent

    @cached_property
    def effective_trials(self) -> Floats:
        """The number of independent trials that would make each rate as precise as it is.

        An arm with no events, or nothing else, cannot show how its subjects differ. It takes the other arm's design
        effect; if that arm cannot show it either, each subject counts as one trial, which is safe at any icc.
        """
        measured = self.rates * (1 - self.rates) / np.where(self._flat, 1, self.variances)
        effective = np.where(self._flat, self._independent, measured)
        borrowed = np.where(self._extreme, 0, np.minimum(effective / self._independent, 1))[::-1] * self._independent
        subjects = np.reshape(self.counts.subjects, (2,) + (1,) * (self.rates.ndim - 1))
        return np.where(self._extreme, np.maximum(borrowed, subjects), effective)

    def rate_intervals(self, critical: Any) -> tuple[Floats, Floats]:
        """Wilson's interval for each arm's rate, at its effective number of trials."""
        pull = critical**2 / self.effective_trials
        centre = self.rates + pull / 2
        reach = np.sqrt(pull * (self.rates * (1 - self.rates) + pull / 4))
        return ((centre - reach) / (1 + pull)).clip(0, self.rates), ((centre + reach) / (1 + pull)).clip(self.rates, 1)

    def contrast(self, scale: str) -> Contrast:
        """Treated against control. The named methods reach the log scales by the delta method."""
        # A rate of 0 or 1 has no variance to estimate. It gets Agresti and Coull's, with two of each outcome added.
        added = 4 * self._extreme
        inner = (self.rates * self.effective_trials + added / 2) / (self.effective_trials + added)
        positions = link(scale, self.rates)
        finite = np.isfinite(positions)
        # The named methods keep their own variance for as long as they have one.
        replaced = self._flat if self.analysis.variance == "jackknife" else self._flat.all(0) | ~finite
        variances = np.where(replaced, inner * (1 - inner) / (self.effective_trials + added), self.variances)

        slopes = np.broadcast_to(slope(scale, inner), inner.shape)
        parts, covariance = slopes**2 * variances, slopes.prod(0) * self.covariance
        if self.analysis.variance == "jackknife" and scale != "difference":
            # The delta method would miss how far one subject can move the log of a rare rate.
            measured, covariance = self.counts.jackknife(self.analysis.estimator, self.rates, scale)
            parts = np.where(replaced, parts, measured)
        unpaired = parts.sum(0)
        variance = unpaired - 2 * covariance
        # If no pair departs from the others, the same rule bounds the share of subjects who might.
        concordant = variance <= _NEGLIGIBLE * unpaired
        unseen = 4 / (self.counts.control.subjects + 4) ** 2
        variance = np.where(concordant, unpaired * np.minimum(1, unseen / variances.sum(0)), variance)

        centres = np.where(finite, positions, link(scale, inner))
        with np.errstate(invalid="ignore"):
            estimate = positions[1] - positions[0]
        df = degrees_of_freedom((parts[0], parts[1]), self.counts.subjects, self.counts.paired)
        df = np.inf if self.analysis.binomial else df
        presumed = null_variance(
            self.analysis, scale, variance, self.counts.subjects, self.rates, self.effective_trials
        )
        return Contrast(estimate, centres[1] - centres[0], presumed, df, replaced.any(0) | concordant)


def _factor(arm: Arm, analysis: Analysis) -> Floats:
    """The ZTPB variance factor, which depends on a trial only through its total size."""
    totals, which = np.unique(arm.total_trials, return_inverse=True)
    settings = arm.subjects, analysis.minimum_size, analysis.estimator, analysis.variance == "ztpb-cautious"
    factors = np.array([fitted_factor(total, *settings) for total in totals.tolist()])
    return factors[which].reshape(np.shape(arm.total_trials))
