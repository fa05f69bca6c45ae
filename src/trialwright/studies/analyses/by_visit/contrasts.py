"""From the arms' means to their differences and ratios, with degrees of freedom."""

import math
from collections.abc import Sequence
from functools import cache

import numpy as np

from trialwright.studies.analyses.by_visit.chain import Chain, Means
from trialwright.studies.analyses.by_visit.estimate import Estimate, mean_of
from trialwright.studies.analyses.by_visit.panel import Panel, normal_scores

# The mean square of the visits' z values against an even shift, at which the plain difference gets half the weight.
# It is 1 on average if the shift is even. More would gain precision there, and let in more bias elsewhere.
_EVEN_ODDS = 2.0


class Contrasts:
    """`visits` are positions, and several stand for their average. What the data do not determine is NaN."""

    def __init__(self, panel: Panel) -> None:
        self.panel, self._chain = panel, Chain(panel)
        self._means, self._of_skewed = cache(self._means_at), cache(self._skewed_differences)
        self._varying = cache(self._varying_visits)

    def _means_at(self, visit: int) -> Means:
        """Of the scores and, if they are skewed, of their normal scores."""
        scores = self.panel.scores[:, visit]
        ranks = [normal_scores(scores)] if self.panel.measure == "skewed" else []
        return self._chain.means(visit, np.column_stack([scores, *ranks]))

    def _mean(self, arm: int, visit: int, outcome: int = 0) -> Estimate:
        means = self._means(visit)
        return Estimate(float(means.values[arm, outcome]), means.influence[arm, :, outcome], means.weights[arm])

    def mean(self, arm: int, visits: Sequence[int]) -> Estimate:
        return mean_of([self._mean(arm, visit) for visit in visits])

    def plain_difference(self, arm: int, visits: Sequence[int]) -> Estimate:
        """It assumes nothing of the scores' distribution."""
        return self.mean(arm, visits) - self.mean(0, visits)

    def difference(self, arm: int, visits: Sequence[int]) -> Estimate:
        """NaN too where the two arms have only one score between them, since then its error cannot be told."""
        if not self._varying(arm)[list(visits)].any():
            return self.plain_difference(arm, visits) * math.nan
        if self.panel.measure == "skewed":
            return mean_of([self._of_skewed(arm)[visit] for visit in visits])
        return self.plain_difference(arm, visits)

    def _varying_visits(self, arm: int) -> np.ndarray:
        scores = self.panel.scores[(self.panel.arms == 0) | (self.panel.arms == arm)]
        return np.fmax.reduce(scores, initial=-np.inf) > np.fmin.reduce(scores, initial=np.inf)

    def _skewed_differences(self, arm: int) -> list[Estimate]:
        """The estimates from an even shift, each moved toward the plain one as far as the two disagree over all visits.

        The first is the more precise and the second needs no assumption. A weight that grows with their difference
        keeps most of the gain, and has no bias in large trials (Mukherjee and Chatterjee 2008).
        """
        visits = range(self.panel.scores.shape[1])
        shifted = [self._from_even_shift(arm, visit) for visit in visits]
        gaps = [self.plain_difference(arm, [visit]) - shifted[visit] for visit in visits]
        ratios = [gap * (1 / gap.se) for gap, own in zip(gaps, shifted, strict=True) if gap.se > 1e-9 * own.se]
        if not (ratios := [ratio for ratio in ratios if not math.isnan(ratio.value)]):
            return shifted
        evidence = mean_of([ratio * ratio for ratio in ratios])
        total = evidence.value + _EVEN_ODDS
        # Half the derivative: the weight's error multiplies another error, which the delta method would count twice.
        weight = evidence.mapped(evidence.value / total, _EVEN_ODDS / total**2 / 2)
        return [own + gap * weight for own, gap in zip(shifted, gaps, strict=True)]

    def _from_even_shift(self, arm: int, visit: int) -> Estimate:
        """The difference in mean score, if the drug shifts everybody's normal score alike.

        With score = g(z) and z normal, a shift of z by d moves the mean by d E[g'(z)], and by Stein's lemma that is
        d times the slope of the score on z. The slope is taken within both arms, weighted for those who left.
        """
        means, scores = self._means(visit), self.panel.scores[:, visit]
        scores, ranks, weights = np.nan_to_num(scores), np.nan_to_num(normal_scores(scores)), np.zeros(len(scores))
        for own in (arm, 0):
            rows = self.panel.arms == own
            shares = np.maximum(means.weights[own, rows], 0)
            weights[rows] = shares = shares / (shares.sum() or 1)
            scores[rows] -= shares @ scores[rows]
            ranks[rows] -= shares @ ranks[rows]
        if (spread := weights @ ranks**2) < 1e-9:
            return self.plain_difference(arm, [visit])
        slope = weights @ (ranks * scores) / spread
        influence = weights * ranks * (scores - slope * ranks) / spread
        return (self._mean(arm, visit, 1) - self._mean(0, visit, 1)) * Estimate(slope, influence, weights)

    def log_ratio(self, arm: int, visits: Sequence[int]) -> Estimate:
        """Of the odds for a risk, and else of the means. An arm with no events, or nothing else, has none."""
        top, logs = 1 if self.panel.measure == "risk" else math.inf, []
        for own in (arm, 0):
            mean, scores = self.mean(own, visits), self.panel.scores[self.panel.arms == own][:, visits]
            if not (0 < mean.value < top and (scores > 0).any() and (scores < top).any()):
                return mean * math.nan
            free = 1 - mean.value / top
            logs.append(mean.mapped(math.log(mean.value / free), 1 / (mean.value * free)))
        return logs[0] - logs[1]

    def degrees(self, estimate: Estimate, visits: Sequence[int]) -> float:
        """Welch's, in which an arm counts by the effective number of subjects that the estimate rests on.

        An arm of one subject has borrowed everybody's spread, and so their degrees of freedom.
        """
        squares, arms = estimate.weights**2, self.panel.arms
        sizes = np.bincount(arms, squares) ** 2 / np.maximum(np.bincount(arms, squares**2), 1e-300)
        variances = np.bincount(arms, estimate.influence**2)
        everyone = max(int((~np.isnan(self.panel.scores[:, visits]).all(axis=1)).sum()) - len(sizes), 1)
        degrees = np.where(sizes > 1.5, sizes - 1, everyone) * min(self._means(visit).spare for visit in visits)
        if not (variances.sum() > 0 and degrees.min() > 0):
            return math.nan
        return max(float(variances.sum() ** 2 / (variances**2 / degrees).sum()), 1.0)
