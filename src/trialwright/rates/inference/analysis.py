"""The choices that define a comparison of two rates: estimator, variance, scale and hypothesis."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import logit, ndtr, ndtri, stdtr, stdtrit

from trialwright.errors import InputError
from trialwright.rates.checks import one_of, whole, within
from trialwright.rates.distributions.sizes import LARGEST_LAMBDA
from trialwright.rates.inference.factors import ESTIMATORS

DEFAULT_VARIANCE = "jackknife-cautious"
VARIANCES = {
    DEFAULT_VARIANCE: "cautious jackknife variance",
    "jackknife": "jackknife variance",
    "ztpb": "ZTPB variance",
    "ztpb-cautious": "cautious ZTPB variance",
    "t": "conventional t test",
}
SCALES = {"difference": "difference", "ratio": "ratio", "odds_ratio": "odds ratio"}
ALTERNATIVES = ("two-sided", "greater", "less")


@dataclass(frozen=True, kw_only=True)
class Analysis:
    """How two arms are compared. `compare` describes the fields."""

    variance: str = DEFAULT_VARIANCE
    estimator: str = ""
    scale: str = "difference"
    alternative: str = "two-sided"
    margin: float | None = None
    minimum_size: int = 1

    def __post_init__(self) -> None:
        one_of("variance", self.variance, VARIANCES)
        object.__setattr__(self, "estimator", self.estimator or ("mean" if self.variance == "t" else "pooled"))
        one_of("estimator", self.estimator, ESTIMATORS)
        one_of("scale", self.scale, SCALES)
        one_of("alternative", self.alternative, ALTERNATIVES)
        whole("The minimum size", self.minimum_size, 1, LARGEST_LAMBDA)
        if self.variance == "t" and self.estimator == "pooled":
            raise InputError("The conventional t test compares means of subjects' rates, so it has no pooled form.")
        if self.margin is None:
            return
        if self.alternative == "two-sided":
            raise InputError(
                "A non-inferiority margin needs a one-sided alternative: "
                "'greater' if a higher rate is better, 'less' if a lower one is."
            )
        if self.scale == "difference":
            within("The margin (by how much the treated rate may be worse)", self.margin, 0, 1, "[)")
        else:
            name = f"With the alternative {self.alternative!r}, the margin (the worst acceptable {SCALES[self.scale]})"
            within(name, self.margin, *((0, 1, "(]") if self.alternative == "greater" else (1, math.inf, "[)")))

    @property
    def binomial(self) -> bool:
        """Whether the variance presumes that all subjects of an arm have one true rate."""
        return self.variance.startswith("ztpb")

    @property
    def cautious(self) -> bool:
        """Whether the test also allows for subjects that the trial may have missed."""
        return self.variance == DEFAULT_VARIANCE

    @property
    def null(self) -> float:
        """The effect under the null hypothesis, on the working scale."""
        if self.margin is None:
            return 0.0
        if self.scale == "difference":
            return -self.margin if self.alternative == "greater" else self.margin
        return math.log(self.margin)

    def p_value(self, statistic: Any, df: Any) -> Any:
        """The p-value of a t statistic, or with infinite degrees of freedom a normal one."""
        beyond = {"greater": statistic, "less": -statistic, "two-sided": abs(statistic)}[self.alternative]
        return self.tail(beyond, df) * self.sides

    def tail(self, value: Any, df: Any) -> Any:
        """The probability that the statistic exceeds this value under the null hypothesis."""
        return ndtr(-value) if self.binomial else stdtr(df, -value)

    @property
    def sides(self) -> int:
        return 2 if self.alternative == "two-sided" else 1

    def critical(self, tail: float, df: Any) -> Any:
        """The value that the statistic exceeds with probability `tail` under the null hypothesis."""
        return np.full(np.shape(df), -ndtri(tail)) if self.binomial else -stdtrit(df, tail)

    @property
    def method(self) -> str:
        return f"{ESTIMATORS[self.estimator]}, {VARIANCES[self.variance]}"

    @property
    def hypothesis(self) -> str:
        null = self.null if self.scale == "difference" else math.exp(self.null)
        relation = {"greater": "above", "less": "below", "two-sided": "other than"}[self.alternative]
        kind = "non-inferiority" if self.null else "two-sided" if self.sides == 2 else "one-sided"
        return f"{SCALES[self.scale]} {relation} {null + 0.0:g} ({kind})"


def link(scale: str, rate: Any) -> Any:
    """A rate on the working scale, where the effect is a difference: the rate itself, its log or its logit."""
    with np.errstate(divide="ignore"):
        return rate if scale == "difference" else np.log(rate) if scale == "ratio" else logit(rate)


def slope(scale: str, rate: Any) -> Any:
    """The derivative of `link`."""
    return np.ones_like(rate) if scale == "difference" else 1 / rate if scale == "ratio" else 1 / (rate * (1 - rate))


def degrees_of_freedom(variances: Any, subjects: tuple[int, int], paired: bool) -> Any:
    """n - 1 for pairs, and Welch's for two arms whose estimates have these variances."""
    if paired:
        return subjects[0] - 1.0
    share = variances[0] / (variances[0] + variances[1])
    return 1 / (share**2 / (subjects[0] - 1) + (1 - share) ** 2 / (subjects[1] - 1))
