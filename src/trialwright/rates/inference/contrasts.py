"""Tests and intervals from a summary. Results have one value for each of its trials."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from trialwright.rates.distributions.sizes import Floats
from trialwright.rates.inference.analysis import Analysis, degrees_of_freedom, link, slope
from trialwright.rates.inference.cautious import cautious_statistic, cautious_trials
from trialwright.rates.inference.moments import contrast_variance
from trialwright.rates.inference.score_test import ScoreTest
from trialwright.rates.inference.summary import Summary

# A variance this small beside the one that independent trials would give is rounding error.
_NEGLIGIBLE = 1e-13
# An interval that reaches this far from the estimated log of a ratio, a factor of 500 million, has no end.
_ENDLESS = 20.0
_STEPS = np.linspace(0, 1, 257)


def _extreme(summary: Summary) -> Any:
    return (summary.rates == 0) | (summary.rates == 1)


def _flat(summary: Summary) -> Any:
    return summary.variances <= _NEGLIGIBLE * summary.rates * (1 - summary.rates) / summary.independent_trials


def effective_trials(summary: Summary) -> Floats:
    """The number of independent trials that would make each rate as precise as it is.

    An arm with no events, or nothing else, cannot show how its subjects differ. It takes the other arm's design
    effect; if that arm cannot show it either, each subject counts as one trial, which is safe at any icc.
    """
    flat, extreme, independent = _flat(summary), _extreme(summary), summary.independent_trials
    effective = np.where(flat, independent, summary.rates * (1 - summary.rates) / np.where(flat, 1, summary.variances))
    borrowed = np.where(extreme, 0, np.minimum(effective / independent, 1))[::-1] * independent
    return np.where(extreme, np.maximum(borrowed, summary.n), effective)


def rate_intervals(summary: Summary, analysis: Analysis, tail: float) -> tuple[Floats, Floats]:
    """Wilson's interval for each arm's rate, at its effective number of trials."""
    rates, critical = summary.rates, analysis.critical(tail, summary.n - 1)

    def end(side: int) -> Floats:
        trials = effective_trials(summary)
        if analysis.cautious:
            trials = np.minimum(trials, cautious_trials(summary, too_low=side > 0))
        pull = critical**2 / trials
        return (rates + pull / 2 + side * np.sqrt(pull * (rates * (1 - rates) + pull / 4))) / (1 + pull)

    return end(-1).clip(0, rates), end(1).clip(rates, 1)


@dataclass(frozen=True, eq=False)
class Contrast:
    """Treated against control, on the working scale.

    `centre`, `se` and `df` make Wald's test, by the delta method. The ZTPB variances and "t" use it, and so
    does the jackknife where it has measured nothing.
    """

    analysis: Analysis
    score: ScoreTest
    estimate: Floats
    centre: Floats  # stands in for an estimate that a rate of 0 or 1 makes infinite
    se: Floats
    df: Any
    unmeasured: Any  # whether the data show no variation in the effect, so that a cautious variance stands in

    def test(self, null: Any) -> tuple[Any, Any]:
        """The statistic and its degrees of freedom, at the hypothesis that the effect is `null`."""
        statistic, df = (self.centre - null) / self.se, self.df
        if self.analysis.variance.startswith("jackknife"):
            score, score_df = self.score(self.analysis.scale, null)
            statistic, df = np.where(self.unmeasured, statistic, score), np.where(self.unmeasured, df, score_df)
        if self.analysis.cautious:
            most = cautious_statistic(self.score.summary, self.analysis.scale, null, self.estimate > null, df)
            statistic = np.where(self.unmeasured, statistic, statistic.clip(-most, most))
        # No stand-in or correction is evidence for a direction that the counts themselves do not show.
        return np.where(np.sign(statistic) == np.sign(self.estimate - null), statistic, 0.0), df

    def verdict(self, null: Any, tail: float) -> Any:
        """1 or -1 if the effect is significantly above or below `null` at the one-sided level `tail`, else 0."""
        statistic, df = np.broadcast_arrays(*self.test(null))
        # The t distribution is slow, and only statistics between the extreme critical values need it.
        low, high = self.analysis.critical(tail, np.array([df.max(), df.min()]))
        significant = abs(statistic) > low
        near = significant & (abs(statistic) <= high)
        significant[near] = self.analysis.tail(abs(statistic[near]), df[near]) < tail
        return np.sign(statistic) * significant

    def evidence(self, null: float) -> tuple[float, float]:
        """`test` for a summary of one trial, in agreement with `interval`.

        In a very small trial the statistic can sink again far from the estimate. By default a hypothesis is rejected
        at least as firmly as any that is nearer.
        """
        nulls = np.array([null])
        if self.analysis.cautious:
            start = self._start(np.sign(null - self.centre.item()))
            nulls = np.append(null, start + (null - start) * _STEPS**2)
        statistic, df = np.broadcast_arrays(*self.test(nulls))
        tails = self.analysis.tail(statistic * np.sign(self.estimate - null), df)
        firmest = np.argmin(tails) if tails.min() < tails[0] * (1 - 1e-9) else 0
        return float(statistic[firmest]), float(df[firmest])

    def interval(self, tail: float) -> tuple[float, float]:
        """The least and the greatest effect that the test does not reject. For a summary of one trial."""
        sides, rows = np.array([[-1], [1]]), np.arange(2)
        bounded, start = self.analysis.scale == "difference", self._start(sides)
        reach = 1 - sides * start if bounded else _ENDLESS + abs(start - self.centre)
        # Many hypotheses cost no more than one, so the search is over ever finer grids.
        nulls, endless = start + sides * reach * _STEPS**4, np.ones(2, dtype=bool)
        for _ in range(6):
            accepted = self.verdict(nulls.ravel(), tail).reshape(2, -1) != -sides
            accepted[:, 0] = True
            if self.analysis.cautious:
                accepted = np.logical_and.accumulate(accepted, axis=1)
            endless &= accepted[:, -1]
            last = _STEPS.size - 2 - accepted[:, -2::-1].argmax(1)
            nulls = np.linspace(nulls[rows, last], nulls[rows, last + 1], _STEPS.size, axis=1)
        lower, upper = np.where(endless, sides[:, 0] * (1 if bounded else np.inf), nulls[:, 0]).tolist()
        return lower, upper

    def _start(self, side: Any) -> Any:
        """Where a search towards this side begins: at the estimate or, if that is infinite, far on the other side."""
        return self.centre.item() - side * (0 if np.isfinite(self.estimate.item()) else _ENDLESS)


def contrast(summary: Summary, analysis: Analysis) -> Contrast:
    """The effect on the scale that the analysis names."""
    # A rate of 0 or 1 has no variance to estimate. It gets Agresti and Coull's, with two of each outcome added.
    added = 4 * _extreme(summary)
    trials = effective_trials(summary) + added
    inner = summary.rates + (0.5 - summary.rates) * added / trials
    positions = link(analysis.scale, summary.rates)
    finite, flat = np.isfinite(positions), _flat(summary).all(0)
    variances = np.where(flat | ~finite, inner * (1 - inner) / trials, summary.variances)

    slopes = slope(analysis.scale, inner)
    parts = slopes**2 * variances
    unpaired, variance = parts.sum(0), contrast_variance(slopes, variances, summary.covariance)
    # If no pair departs from the others, the same rule bounds the share of subjects who might.
    concordant = variance <= _NEGLIGIBLE * unpaired
    unseen = 4 / (summary.subjects[0] + 4) ** 2
    variance = np.where(concordant, unpaired * np.minimum(1, unseen / variances.sum(0)), variance)

    centres = np.where(finite, positions, link(analysis.scale, inner))
    with np.errstate(invalid="ignore"):
        estimate = positions[1] - positions[0]
    df = np.inf if analysis.binomial else degrees_of_freedom(parts, summary.subjects, summary.paired)
    centre, se = centres[1] - centres[0], np.sqrt(variance)
    return Contrast(analysis, ScoreTest(summary), estimate, centre, se, df, flat | concordant)
