"""The comparison of two arms' rates in a real trial."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from trialwright.output.text import Printed, number, printable, table
from trialwright.rates.checks import within
from trialwright.rates.comparison.reading import Sample, read_counts
from trialwright.rates.inference.analysis import DEFAULT_VARIANCE, SCALES, VARIANCES, Analysis
from trialwright.rates.inference.clustering import intraclass_correlation, true_correlation
from trialwright.rates.inference.contrasts import Contrast, contrast, rate_intervals
from trialwright.rates.inference.factors import ESTIMATORS
from trialwright.rates.inference.summary import Summary

if TYPE_CHECKING:
    from matplotlib.figure import Figure

BINOMIAL_WARNING = (
    "The ZTPB variance presumes that all subjects of an arm have one true rate. "
    "If they do not, it gives too many false positives; the jackknife does not."
)


def compare(
    data: Any,
    *,
    events: str,
    trials: str,
    arm: str,
    control: object,
    treated: object = None,
    subject: str | Sequence[str] | None = None,
    estimator: str | None = None,
    variance: str = DEFAULT_VARIANCE,
    scale: str = "difference",
    alternative: str = "two-sided",
    margin: float | None = None,
    level: float = 0.95,
    minimum_size: int = 1,
    **reading: Any,
) -> "Comparison":
    """Compares the rate of events among trials between two arms.

    Args:
        data: A path or a data frame, with a row for each subject (and, if paired, for each arm).
        events, trials, arm: Column names. The trials include the events.
        control, treated: Levels of `arm`; `treated` is needed only if there are more than two.
        subject: The column or columns that pair the arms. Without it the arms are parallel.
        estimator: "pooled" (all events over all trials; the default) or "mean" (of subjects' rates).
        variance: "jackknife-cautious", which holds its level when the arms' icc differ; "jackknife", which gives
            Welch's or the paired t test; "ztpb"; "ztpb-cautious"; or "t" for the t test of subjects' rates.
        scale: The effect that is tested: "difference", "ratio" or "odds_ratio". All three get intervals.
        alternative: "two-sided", or that the treated rate is "greater" or "less".
        margin: For non-inferiority, by how much the treated rate may be worse; or the worst acceptable ratio.
        level: The level of the intervals, which are two-sided whatever the alternative.
        minimum_size: The fewest trials that a subject must have; the ZTPB variance is truncated there.
        reading: `missing` (codes for a missing value), `sheet` and the other options of `read_table`.
    """
    analysis = Analysis(
        variance=variance,
        estimator=estimator or "",
        scale=scale,
        alternative=alternative,
        margin=margin,
        minimum_size=minimum_size,
    )
    within("level", level, 0, 1)
    sample = read_counts(
        data,
        events=events,
        trials=trials,
        arm=arm,
        control=control,
        treated=treated,
        subject=subject,
        minimum_size=minimum_size,
        **reading,
    )
    return Comparison(sample, analysis, level)


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Printed):
    """Treated against control. The test, with its `se`, `statistic` and `df`, is on the scale that was asked for."""

    sample: Sample
    analysis: Analysis
    level: float

    @cached_property
    def _summary(self) -> Summary:
        return self.sample.counts.summary(self.analysis)

    @cached_property
    def _contrasts(self) -> dict[str, Contrast]:
        return {scale: contrast(self._summary, replace(self.analysis, scale=scale, margin=None)) for scale in SCALES}

    @property
    def _tested(self) -> Contrast:
        return self._contrasts[self.analysis.scale]

    @property
    def _tail(self) -> float:
        return (1 - self.level) / 2

    def _estimate(self, scale: str) -> float:
        return _natural(scale, self._contrasts[scale].estimate.item())

    def _effect(self, scale: str) -> dict[str, float]:
        lower, upper = (_natural(scale, end) for end in self._contrasts[scale].interval(self._tail))
        return {"estimate": self._estimate(scale), "lower": lower, "upper": upper}

    @property
    def effects(self) -> pd.DataFrame:
        """The difference, the ratio and the odds ratio: estimate, lower, upper."""
        return pd.DataFrame([self._effect(scale) for scale in SCALES], index=list(SCALES))

    @property
    def arms(self) -> pd.DataFrame:
        """A row for each arm, control first: its counts, its rate with an interval, and its icc."""
        arms = self.sample.counts.arms
        lower, upper = rate_intervals(self._summary, self.analysis, self._tail)
        columns = {
            "subjects": [arm.subjects for arm in arms],
            "events": [int(arm.events.sum()) for arm in arms],
            "trials": [int(arm.total_trials) for arm in arms],
            "rate": self._summary.rates[:, 0],
            "lower": lower[:, 0],
            "upper": upper[:, 0],
            "icc": [intraclass_correlation(arm) for arm in arms],
        }
        return pd.DataFrame(columns, index=list(self.sample.labels))

    @property
    def difference(self) -> float:
        return self._estimate("difference")

    @property
    def ratio(self) -> float:
        return self._estimate("ratio")

    @property
    def odds_ratio(self) -> float:
        return self._estimate("odds_ratio")

    @property
    def interval(self) -> tuple[float, float]:
        """The confidence interval of the tested effect."""
        effect = self._effect(self.analysis.scale)
        return effect["lower"], effect["upper"]

    @property
    def se(self) -> float:
        """The standard error of the difference or, if a ratio is tested, of its log.

        It is that at the estimate. The jackknife's test takes it at each hypothesis, so intervals are not symmetric.
        """
        return float(self._tested.se.item())

    @cached_property
    def _evidence(self) -> tuple[float, float]:
        return self._tested.evidence(self.analysis.null)

    @property
    def statistic(self) -> float:
        return self._evidence[0]

    @property
    def df(self) -> float:
        return self._evidence[1]

    @property
    def p_value(self) -> float:
        return float(self.analysis.p_value(self.statistic, self.df))

    @property
    def paired(self) -> bool:
        return self.sample.counts.paired

    @property
    def icc(self) -> float:
        """The intraclass correlation, pooled over the arms."""
        return intraclass_correlation(*self.sample.counts.arms)

    @property
    def correlation(self) -> float:
        """The correlation of a pair's observed rates; NaN for parallel arms."""
        return float(self.sample.counts.correlation()) if self.paired else math.nan

    @property
    def true_correlation(self) -> float:
        """The correlation of a pair's true rates, as planning needs it; NaN for parallel arms."""
        return true_correlation(self.sample.counts) if self.paired else math.nan

    @property
    def left_out(self) -> dict[str, int]:
        """How many subjects were left out, for "no_trials", a "missing" count, or "too_few_trials"."""
        return dict(self.sample.left_out)

    @property
    def _sparse(self) -> bool:
        return any(min(np.sum(arm.rates > 0), np.sum(arm.rates < 1)) < 10 for arm in self.sample.counts.arms)

    @property
    def notes(self) -> tuple[str, ...]:
        notes = list(self.sample.notes)
        if self._tested.unmeasured.item():
            notes.append(
                "Subjects do not differ at all in either arm's rate, or in their effect, so its variance cannot be "
                "estimated. A cautious one stands in for it."
            )
        elif self._sparse:
            notes.append(
                "In an arm, fewer than 10 subjects have an event, or fewer than 10 have a trial without one. "
                f"With so few, the test and the intervals are {'cautious' if self.analysis.cautious else 'rough'}."
            )
        return (*notes, BINOMIAL_WARNING) if self.analysis.binomial else tuple(notes)

    def side_by_side(self) -> pd.DataFrame:
        """The same effect and hypothesis under each estimator and variance."""
        rows = []
        for estimator in ESTIMATORS:
            for variance in VARIANCES:
                if (estimator, variance) != ("pooled", "t"):
                    other = replace(self, analysis=replace(self.analysis, estimator=estimator, variance=variance))
                    effect = other._effect(self.analysis.scale)
                    rows.append({"estimator": estimator, "variance": variance, **effect, **other._test()})
        return pd.DataFrame(rows)

    def _test(self) -> dict[str, float]:
        return {name: getattr(self, name) for name in ("se", "statistic", "df", "p_value")}

    def summary(self) -> dict[str, Any]:
        """The result as plain values."""
        names = "paired", *SCALES, "interval", "level", "icc", "correlation", "true_correlation", "left_out"
        return {
            **asdict(self.analysis),
            **{name: getattr(self, name) for name in names},
            **self._test(),
            "effects": self.effects.to_dict("index"),
            "arms": dict(
                zip(("control", "treated"), self.arms.reset_index(names="arm").to_dict("records"), strict=True)
            ),
            "notes": self.notes,
        }

    def plot(self) -> "Figure":
        """Each subject's rate, beside its arm's estimate and interval."""
        from trialwright.rates.comparison.plots import subjects_and_arms

        estimate = f"{self.analysis.method.split(',')[0]} with {100 * self.level:g}% interval"
        return subjects_and_arms(self.sample.counts, self.arms, self.paired, estimate)

    def without_notes(self) -> str:
        """The printed result, but for its notes."""
        control, treated = self.sample.labels
        design = f"{self.sample.counts.control.subjects:,} pairs" if self.paired else "parallel arms"
        statistic = f"z = {self.statistic:.3f}"
        if not self.analysis.binomial:
            statistic = f"t = {self.statistic:.3f} on {number(self.df, 3)} degrees of freedom"
        correlations = f"Intraclass correlation {number(self.icc, 3)}"
        if self.paired:
            correlations += (
                f"; within pairs, observed rates correlate by {number(self.correlation, 3)} "
                f"and true rates by {number(self.true_correlation, 3)}"
            )
        parts = [
            f"{treated} against {control}: {design}, {self.analysis.method}, {100 * self.level:g}% intervals",
            table(self.arms),
            table(self.effects.rename(index=SCALES)),
            f"Test for {self.analysis.hypothesis}: {statistic}, p = {number(self.p_value, 3)}\n{correlations}",
        ]
        return printable("\n\n".join(parts))

    def __str__(self) -> str:
        return "\n".join([self.without_notes(), *map(printable, self.notes)])


def _natural(scale: str, effect: float) -> float:
    return float(effect if scale == "difference" else np.exp(effect))
