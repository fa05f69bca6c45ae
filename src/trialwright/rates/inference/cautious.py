"""What the default test asks beyond the jackknife's: that the result stand if the trial missed some subjects.

Where true rates vary much, most events belong to a few subjects. An arm that happens to lack those looks both low and
uniform, and nothing in its counts shows that it is neither. So a score test allows each arm the icc that its events
are too few to rule out, and allows pairs the disagreements that the hypothesis implies.

The constants were fitted by simulation, for the most power at which the level holds for an icc of 0.03 against 0.37,
0.1 against 0.5, and 0.85 in pairs. benchmarks/rates_level.py judges them, also on designs of other kinds.
"""

from typing import Any

import numpy as np

from trialwright.rates.distributions.sizes import Floats
from trialwright.rates.inference.moments import contrast_variance
from trialwright.rates.inference.restricted import restricted_contrast
from trialwright.rates.inference.summary import Summary

_UNSEEN_ICC = 0.42  # allowed to an arm with no events, if both arms seem equally dispersed
_HALF_DOUBT = 5.9  # the effective number of events at which half of that allowance is left, on a log scale
_SMALL_SIZE = 5  # that is for subjects with many trials each; with so many, half as many events will do
_DOUBT_POWER = 1.9  # how steeply the allowance falls
_KEPT = 0.12  # of the p q that an arm loses at the hypothesis, since a count with a small mean has a long upper tail
_DISCORDANCE = 1.5  # Tango's test has 1, and errs in 4% of trials where only a few pairs could disagree
_DISCORDANCE_POWER = 8  # how fast that fades as the trials within a half agree less

_TINY = 1e-100


def _measured(summary: Summary) -> Floats:
    """Each rate's variance over p q. Subjects who agree far better than chance allows are not believed."""
    spread, binomial = summary.rates * (1 - summary.rates), 1 / summary.independent_trials
    return np.where(spread > 0, np.maximum(summary.variances / (spread + _TINY), binomial / 2), binomial)


def cautious_trials(summary: Summary, too_low: Any) -> Floats:
    """The number of independent trials that each arm is worth, if its observed rate is `too_low`, or else too high."""
    measured = _measured(summary)
    dispersion = summary.n * np.maximum(measured, 1 / summary.independent_trials)
    icc = np.minimum(_UNSEEN_ICC * np.sqrt(dispersion / dispersion[::-1]), 1)
    possible = measured + icc * np.maximum(1 / summary.independent_subjects - measured, 0)
    lacking = np.where(too_low, summary.rates, 1 - summary.rates)
    effective_events = lacking / ((1 - lacking) * measured + 1e-30)
    # Uneven sizes also put the events in fewer subjects.
    enough = _HALF_DOUBT / summary.independent_subjects / (1 / summary.n + _SMALL_SIZE / summary.independent_trials)
    doubt = 1 / (1 + (effective_events / enough) ** _DOUBT_POWER)
    return (measured / possible) ** doubt / measured


def cautious_statistic(summary: Summary, scale: str, null: Any, above: Any, df: Any) -> Any:
    """The size of the score statistic, as a t on `df`. `above` is whether the estimate exceeds `null`."""
    trials = cautious_trials(summary, np.stack([above, ~above]))
    rates, weights, residuals = restricted_contrast(scale, summary.rates, trials, null)
    gap, spread = residuals[1] - residuals[0], rates * (1 - rates)
    spread = spread + _KEPT * np.maximum(summary.rates * (1 - summary.rates) - spread, 0)
    variance = contrast_variance(weights, spread / trials, 0.0)
    if summary.paired:
        correlation = summary.covariance / np.sqrt(summary.variances.prod(0) + _TINY)
        # The subjects that one arm may have missed need not show in the other, so only half of that is shared.
        shared = correlation * weights.prod(0) * np.sqrt((spread * np.sqrt(_measured(summary) / trials)).prod(0))
        variance = (variance - 2 * shared) * summary.subjects[0] / (summary.subjects[0] - 1)
        # A variance moves with its mean at the rate third moment/variance, so V = seen - gap third/V.
        seen = np.maximum(contrast_variance(weights, summary.variances, summary.covariance), 0)
        growth = np.maximum(-gap * _discordant_third(summary, rates, weights, correlation), 0)
        variance = np.maximum(variance, seen / 2 + np.sqrt(seen * seen / 4 + growth))
    # z^2 = df log(1 + t^2/df), as between the likelihood ratio and the t statistic of a normal sample.
    return np.sqrt(df * np.expm1(np.minimum(gap * gap / (variance * df + _TINY), 500)))


def _discordant_third(summary: Summary, rates: Floats, weights: Floats, correlation: Any) -> Any:
    """The gap's third moment if each half of a pair were one trial, scaled down as far as halves are unlike that."""
    n, spread = summary.subjects[0], rates * (1 - rates)
    shared = np.minimum(correlation * np.sqrt(spread.prod(0)), rates.min(0) * (1 - rates.max(0)))
    thirds = weights * weights * (1 - 2 * rates) * (weights * spread - 3 * weights[::-1] * shared) / n**2
    dispersion = (n * summary.variances.sum(0) + _TINY) / ((summary.rates * (1 - summary.rates)).sum(0) + _TINY)
    return (thirds[1] - thirds[0]) * _DISCORDANCE * np.minimum(dispersion, 1) ** _DISCORDANCE_POWER
