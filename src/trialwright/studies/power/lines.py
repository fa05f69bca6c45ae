"""One analysis of one truth and design, over all n: whether its level holds, and the size that it needs."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from trialwright.studies.power import inflation, sample_sizes
from trialwright.studies.power.outcomes import Outcomes
from trialwright.studies.power.rejections import UNKNOWN, Interval, Rejections
from trialwright.studies.power.sample_sizes import Completion, Reference


@dataclass(frozen=True, eq=False)
class Line:
    keys: dict[str, Any]
    outcomes: dict[str, Outcomes]  # by the kind of trial
    sizes: Sequence[int]
    further: Mapping[int, np.ndarray]  # by n, the p-values of further null trials, which serve only to judge the level

    def trials(self, kind: str = "effect") -> dict[int, Rejections]:
        effect, own, null = self.outcomes["effect"], self.outcomes[kind], self.outcomes.get("null")
        wrong = (own["estimate"] - effect.replicator.analyses[effect.analysis].no_effect()) * effect.direction < 0
        return {
            n: Rejections(
                own["p_value"][k, own.succeeded[k]],
                wrong[k, own.succeeded[k]],
                effect.alpha,
                np.sort(np.nan_to_num(null["p_value"][k], nan=np.inf)) if null else None,
                int(np.count_nonzero(~own.succeeded[k])),
            )
            for k, n in enumerate(self.sizes)
        }

    def doubtful(self) -> list[int]:
        """The sizes at which the type I error looks too high, but may be so by chance."""
        if (null := self.outcomes.get("null")) is None:
            return []
        p_values, alpha = null["p_value"], null.alpha
        doubts = inflation.doubtful((p_values <= alpha).sum(axis=1), p_values.shape[1], alpha)
        return [n for n, doubt in zip(self.sizes, doubts, strict=True) if doubt]

    @cached_property
    def inflated(self) -> dict[int, bool]:
        if (null := self.outcomes.get("null")) is None:
            return dict.fromkeys(self.sizes, False)
        alpha = null.alpha
        p_values = [np.append(null["p_value"][k], self.further.get(n, [])) for k, n in enumerate(self.sizes)]
        counts, totals = np.array([(np.count_nonzero(own <= alpha), len(own)) for own in p_values]).T
        return dict(zip(self.sizes, inflation.inflated(counts, totals, alpha).tolist(), strict=True))

    @property
    def calibrated(self) -> bool:
        effect = self.outcomes["effect"]
        return any(self.inflated.values()) or bool(effect.replicator.analyses[effect.analysis].needs_calibration())

    @property
    def points_the_wrong_way(self) -> bool:
        """Whether clearly more trials are significant against the truth than with it."""
        trials = self.trials().values()
        right, wrong = sum(own.count() for own in trials), sum(own.wrong_count() for own in trials)
        return wrong - right > 3 * math.sqrt(wrong + right)

    def rate(self, trials: Rejections) -> Interval:
        return trials.calibrated_power() if self.calibrated else trials.power()

    def shift(self, n: int) -> tuple[Interval, Reference]:
        """From the trials that did not fail; `completion` allows for the others."""
        effect, trials = self.outcomes["effect"], self.trials()[n].completed()
        one_sided = effect.replicator.analyses[effect.analysis].alternative != "two-sided"
        reference = Reference(
            trials.alpha, float(effect["degrees"].max()), one_sided, one_sided or bool(effect.direction)
        )
        if math.isnan(self.rate(trials)[0]):
            return UNKNOWN, reference
        if self.calibrated or np.isnan(effect["statistic"]).all() or (one_sided and reference.degrees > 1):
            return sample_sizes.shift_from_power(self.rate(trials), len(trials), reference), reference
        return sample_sizes.shift_from_statistics(trials, reference), reference

    def completion(self, kind: str = "effect") -> Completion:
        return Completion.of(self.trials(kind))

    def nearest(self, target: float) -> int:
        """The n at which the trials that did not fail have the power nearest the target."""
        gaps = {n: abs(self.rate(own.completed())[0] - target) for n, own in self.trials().items()}
        return min(gaps, key=lambda n: np.nan_to_num(gaps[n], nan=2))

    def sample_size(self, target: float, kind: str) -> tuple[Interval, str]:
        interval, method = self._sample_size(target, kind)
        if interval[0] == math.inf and (completed := self.completion(kind).shares[-1]) <= target:
            return interval, f"out of reach while {1 - completed:.0%} of trials fail, as at n = {self.sizes[-1]}"
        return interval, method

    def _sample_size(self, target: float, kind: str) -> tuple[Interval, str]:
        trials, completion = self.trials(kind), self.completion(kind)
        rates = {n: rate for n, own in trials.items() if not math.isnan(rate := self.rate(own)[0])}
        by_n = {n: trials[n].completed() for n in rates if len(trials[n].p_values)}
        if rates and min(rates.values()) <= target <= max(rates.values()):
            below, above = max(n for n in rates if rates[n] <= target), min(n for n in rates if rates[n] >= target)
            if kind == "uncertain":  # assurance levels off below 1, so only the nearest sizes are on a line
                by_n = {n: own for n, own in by_n.items() if min(below, above) <= n <= max(below, above)}
            sloping = sum(0.01 < self.rate(own)[0] < 0.99 for own in by_n.values())
            if len(by_n) > 1 and (kind == "uncertain" or sloping > 1):
                return sample_sizes.probit_size(by_n, self.calibrated, completion, target), "interpolated"
        if kind == "uncertain":
            return UNKNOWN, "not within the sizes simulated"
        shift, reference = self.shift(n := self.nearest(target))
        return sample_sizes.scaled_size(shift, n, reference, completion, target), f"scaled from n = {n}"
