"""The second and third moments of two estimated rates, if subjects' true rates are beta distributed."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from trialwright.rates.distributions.sizes import Floats


def contrast_variance(weights: Any, variances: Floats, covariance: Any) -> Any:
    """The variance of weights[1] treated - weights[0] control."""
    return (weights * weights * variances).sum(0) - 2 * weights[0] * weights[1] * covariance


@dataclass(frozen=True, eq=False)
class Moments:
    """Arrays have the shape (2, ...), control first, or broadcast to it. Rates lie strictly between 0 and 1."""

    rates: Floats
    subjects: Floats
    noise: Floats  # n Var(estimate)/(p q) if subjects do not differ: about 1 over their number of trials
    icc: Any  # above 0, however little
    shared: Any  # n times the covariance of a pair's estimates; None for parallel arms

    @cached_property
    def _spread(self) -> Floats:
        return self.rates * (1 - self.rates)

    @cached_property
    def _dispersion(self) -> Floats:
        return self.noise + self.icc * (1 - self.noise)

    @cached_property
    def variances(self) -> Floats:
        return self._dispersion * self._spread / self.subjects

    @property
    def covariance(self) -> Any:
        return 0.0 if self.shared is None else self.shared / self.subjects[0]

    @property
    def third(self) -> Floats:
        """E[e^3] for each arm's error e, from the beta-binomial distribution."""
        return self.variances * (1 - 2 * self.rates) * (self._dispersion + self.icc) / ((1 + self.icc) * self.subjects)

    @property
    def mixed(self) -> Any:
        """E[e^2 e'] for each arm's error e and the other's e'.

        Binomial noise gives the first term. The second is that of the true rates, each taken as a quadratic in one of
        two correlated normal scores.
        """
        if self.shared is None:
            return 0.0
        sds = np.sqrt(self.icc * self._spread)
        correlation = (self.shared / sds.prod(0)).clip(-1, 1)
        skews = 2 * self.icc * (1 - 2 * self.rates) / ((1 + self.icc) * sds)
        true = sds * sds * sds[::-1] * correlation * (2 * skews + correlation * skews[::-1]) / 3
        return (self.noise * (1 - 2 * self.rates) * self.shared + (1 - self.noise) * true) / self.subjects**2

    def contrast_third(self, weights: Any) -> Any:
        """The third central moment of weights[1] treated - weights[0] control."""
        parts = weights * weights * (weights * self.third - 3 * weights[::-1] * self.mixed)
        return parts[1] - parts[0]
