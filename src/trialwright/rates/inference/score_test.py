"""The jackknife's t statistic, with its variance and skewness taken at the hypothesis.

A rate's variance moves with the rate, so an arm that is low by chance also looks precise. Between like arms at a
hypothesis of no effect that cancels, and the statistic here is Welch's or the paired one. With a margin or unlike arms
it does not, and theirs errs up to three times too often. The model of `Moments` serves only to correct for that.

At the two rates that fit best among those with the hypothesised effect (Miettinen and Nurminen), g is the contrast of
the observed rates and V its jackknife variance; a beta-binomial model gives its variance W and third moment k. The
statistic is g / sqrt(V' + B) + k / (6 W^1.5), where V' = s + sqrt(s^2 + V^2), s = -2 g k / (3 W), and B is for the
curvature of p (1 - p). An interval spans all effects that are accepted, which under 10 subjects an arm can have a gap.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from trialwright.rates.distributions.sizes import Floats
from trialwright.rates.inference.analysis import degrees_of_freedom
from trialwright.rates.inference.moments import Moments, contrast_variance
from trialwright.rates.inference.restricted import restricted_contrast
from trialwright.rates.inference.summary import Summary

_TINY = 1e-100


@dataclass(frozen=True, eq=False)
class ScoreTest:
    """The test of any hypothesis about the trials of one summary."""

    summary: Summary

    @cached_property
    def _noise(self) -> Floats:
        """Each arm's `Moments.noise`. The arms share one for as long as they differ by no more than chance does."""
        n, noise = self.summary.n, self.summary.n / self.summary.independent_trials
        common = (n * noise).sum(0) / n.sum()
        # James and Stein's rule. The threshold is two standard errors if the sizes' sd is half their mean.
        chance = (1 / n).sum()
        return common + (noise - common) * (1 - chance / np.maximum(np.log(noise[0] / noise[1]) ** 2, chance))

    @cached_property
    def _icc(self) -> Any:
        """The icc that explains both jackknife variances; 1 if the data cannot show it."""
        n, rates = self.summary.n, self.summary.rates
        spread = n * rates * (1 - rates)
        excess = (n * n * self.summary.variances - spread * self._noise).sum(0)
        room = (spread * (1 - self._noise)).sum(0)
        return np.where(room > 0, excess / np.maximum(room, _TINY), 1).clip(1e-9 * self._noise.min(0), 1)

    @cached_property
    def _dispersion(self) -> Floats:
        return self._noise + self._icc * (1 - self._noise)

    def _shared(self, rates: Floats) -> Any:
        """`Moments.shared`: pairs keep their correlation, as far as true rates with these means and this icc can."""
        if not self.summary.paired:
            return None
        scaled = self.summary.covariance * np.sqrt(self._dispersion.prod(0) / (self.summary.variances.prod(0) + _TINY))
        shared = scaled.clip(-self._icc, self._icc) * np.sqrt((rates * (1 - rates)).prod(0))
        return np.minimum(shared, rates.min(0) * (1 - rates.max(0)))

    def __call__(self, scale: str, null: Any) -> tuple[Any, Any]:
        """The statistic and its degrees of freedom, for an effect of `null` on the working scale."""
        summary, trials = self.summary, self.summary.n / self._dispersion
        rates, weights, residuals = restricted_contrast(scale, summary.rates, trials, null)
        gap = residuals[1] - residuals[0]

        model = Moments(rates, summary.n, self._noise, self._icc, self._shared(rates))
        third = model.contrast_third(weights)
        unpaired = contrast_variance(weights, model.variances, 0.0)
        presumed = np.maximum(contrast_variance(weights, model.variances, model.covariance), 1e-15 * unpaired)
        measured = np.maximum(contrast_variance(weights, summary.variances, summary.covariance), 0)
        unshared = np.minimum(presumed / unpaired, 1)
        if summary.paired:
            # Pairs that vary more than they seem to also agree less than they seem to, as in Tango's test.
            unseen = _moved(measured, gap * third / presumed) - np.minimum(measured, presumed)
            presumed = presumed + (1 - unshared) * unseen.clip(0)
        # p q is concave, which a third moment misses. This is what keeps a small arm from looking exact near p = 1/2.
        bend = unshared * (trials[::-1] * residuals).sum(0) ** 2 / (trials.prod(0) * trials.sum(0))
        variance = _moved(measured, gap * third / presumed) + bend

        statistic = gap / np.sqrt(variance + _TINY) + third / (6 * presumed * np.sqrt(presumed))
        # A small arm that looks precise by chance must not gain the large arm's degrees of freedom either.
        parts = (weights**2 * variances + _TINY for variances in (summary.variances, model.variances))
        return statistic, np.minimum(*(degrees_of_freedom(part, summary.subjects, summary.paired) for part in parts))


def _moved(variance: Any, drift: Any) -> Any:
    """variance - 2 drift/3 to first order, which is Hall's correction of a t statistic, but never below 0."""
    step = -2 * drift / 3
    reach = np.sqrt(step * step + variance * variance) + abs(step)
    return np.where(step > 0, reach, variance * variance / (reach + _TINY))
