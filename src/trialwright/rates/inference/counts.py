"""Rates and their variances from counts.

Counts have the shape (subjects,) or (trials, subjects), so one real trial and ten thousand simulated ones go through
the same code.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trialwright.rates.distributions.sizes import Floats
from trialwright.rates.inference.analysis import Analysis
from trialwright.rates.inference.factors import fitted_factor
from trialwright.rates.inference.summary import Summary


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
        return _total(self.trials)

    def rate(self, estimator: str) -> Any:
        return _total(self.events) / self.total_trials if estimator == "pooled" else self.rates.mean(-1)

    def independent_trials(self, estimator: str) -> Any:
        """The m for which the estimate has the variance p (1 - p)/m, if subjects do not differ."""
        return self.total_trials if estimator == "pooled" else self.subjects**2 / (1 / self.trials).sum(-1)

    def independent_subjects(self, estimator: str) -> Any:
        """The same m, if the trials of each subject all agree."""
        if estimator == "mean":
            return np.full(self.total_trials.shape, float(self.subjects))
        return self.total_trials**2 / np.vecdot(self.trials, self.trials)

    def influence(self, estimator: str, rate: Any) -> Floats:
        """Each subject's jackknife deviation. A sum of products, times (n - 1)/n, is a covariance."""
        n, rate = self.subjects, rate[..., None]
        # By how much the rate falls when each subject is left out.
        if estimator == "mean":
            shifts = (self.rates - rate) / (n - 1)
        else:
            shifts = self.trials * -rate
            shifts += self.events
            shifts /= self.total_trials[..., None] - self.trials
        shifts -= _total(shifts)[..., None] / n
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

    def summary(self, analysis: Analysis) -> Summary:
        """The arms' rates with their variances."""
        rates = np.stack([arm.rate(analysis.estimator) for arm in self.arms])
        if analysis.binomial:
            variances = rates * (1 - rates) * np.stack([_factor(arm, analysis) / arm.subjects for arm in self.arms])
            covariance = np.nan_to_num(self.correlation()) * np.sqrt(variances.prod(0)) if self.paired else None
        else:
            # For a mean the jackknife is the usual sample variance, so this is the conventional t test too.
            influences = [arm.influence(analysis.estimator, rate) for arm, rate in zip(self.arms, rates, strict=True)]
            factors = [1 - 1 / n for n in self.subjects]
            variances = np.stack([np.vecdot(x, x) * factor for x, factor in zip(influences, factors, strict=True)])
            covariance = np.vecdot(*influences) * factors[0] if self.paired else None
        trials = np.stack([arm.independent_trials(analysis.estimator) for arm in self.arms])
        subjects = np.stack([arm.independent_subjects(analysis.estimator) for arm in self.arms])
        rates, variances, trials, subjects = (values.reshape(2, -1) for values in (rates, variances, trials, subjects))
        covariance = np.zeros(rates.shape[1]) if covariance is None else np.ravel(covariance)
        return Summary(self.subjects, self.paired, rates, variances, covariance, trials, subjects)


def _total(values: Floats) -> Any:
    """The sum over subjects. For short rows a matrix product is several times faster than `sum`."""
    return values @ np.ones(values.shape[-1])


def _factor(arm: Arm, analysis: Analysis) -> Floats:
    """The ZTPB variance factor, which depends on a trial only through its total size."""
    totals, which = np.unique(arm.total_trials, return_inverse=True)
    settings = arm.subjects, analysis.minimum_size, analysis.estimator, analysis.variance == "ztpb-cautious"
    factors = np.array([fitted_factor(total, *settings) for total in totals.tolist()])
    return factors[which].reshape(np.shape(arm.total_trials))
