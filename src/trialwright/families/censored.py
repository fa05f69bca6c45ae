"""Any continuous distribution, of which values beyond a limit are known only to be so (Beal's method M3)."""

from collections.abc import Hashable
from dataclasses import dataclass
from numbers import Real
from typing import ClassVar

import numpy as np

from trialwright.errors import InputError
from trialwright.expressions.columns import OfEndpoint
from trialwright.expressions.functions import where
from trialwright.expressions.graph import Expression, Value, leaf
from trialwright.families.censored_normal import CensoredNormal
from trialwright.families.censored_ranges import OPEN, log_between
from trialwright.families.family import Family, History


class Mark(OfEndpoint, kind="mark"):
    """The field of `Marks` that is called `part`."""

    part: str


@dataclass(frozen=True, eq=False)
class Marks:
    """What the data say of a row's score."""

    given: Value = 0  # 1 if they say which scores are censored; one that equals a limit can then be a measured one
    side: Value = 0  # 1 if it is censored below, and -1 if above
    lower: Value = -OPEN  # the range in which it then lies, as far as they tell
    upper: Value = OPEN


class Censored(Family):
    """A value that cannot be measured `below` a limit of quantification, or `above` one. Limits can be columns.

    A score is censored if the data mark it (CENS, BLQ, or a cell such as <1.0), or if it lies beyond a limit.
    Predictions are those of `distribution`. A simulated trial has the limit in place of a value beyond it,
    unless recorded=False.

    Distributions other than Normal and LogitNormal have their tails integrated from the density, to about 0.0001 in the
    log-probability, and take some ten seconds to compile. Your own must give its ends in `support()`.
    """

    discrete: ClassVar[bool] = False
    distribution: Family
    below: Value | None = None
    above: Value | None = None

    def __post_init__(self) -> None:
        inner = self.distribution
        if not isinstance(inner, Family) or inner.discrete or isinstance(inner, Censored | CensoredNormal):
            name = type(inner).__name__
            raise InputError(f"Censored takes a continuous distribution that is not censored yet, not {name}.")
        for limit in (self.below, self.above):
            if isinstance(limit, Expression) and not limit.kinds <= {"column", "parameter"}:
                raise InputError("A limit of Censored is the assay's, and cannot depend on random effects or amounts.")
            if not isinstance(limit, Real | Expression | np.ndarray | None) or limit is True or limit is False:
                raise InputError(f"A limit of Censored is a number, a column or a formula of them, not {limit!r}.")
        low, high = self.limits()
        if isinstance(low, Real) and isinstance(high, Real) and not low < high:
            raise InputError(f"Censored needs below < above, not {low} and {high}.")

    def limits(self) -> tuple[Value, Value]:
        return -OPEN if self.below is None else self.below, OPEN if self.above is None else self.above

    def support(self) -> tuple[float, float]:
        return self.distribution.support()

    def requirements(self, score: Value) -> dict[str, Value]:
        low, high = self.limits()
        beyond = (score <= low) | (score >= high)
        rules = {rule: where(beyond, 1, holds) for rule, holds in self.distribution.requirements(score).items()}
        if self.below is not None and self.above is not None:
            rules["the limit below= must be less than above="] = low < high
        return rules

    def given(self, history: History) -> Family:
        if self.distribution.given(history) is not self.distribution:
            raise InputError(
                "Censored cannot take serial correlation, or another distribution that depends on earlier scores: a "
                "censored value is not there to go on, and the likelihood has no exact form. Leave it out, or let a "
                "random effect for each occasion (per=) carry the correlation."
            )
        name = history.score.label.name
        marks = Marks(**{part: leaf("column", Mark(name, part)) for part in vars(Marks())})
        return CensoredScore(self.distribution, self.below, self.above, marks)

    def row_marks(self) -> Marks:
        return Marks()

    def measure(self) -> Hashable:
        return self.distribution.measure(), self.below, self.above

    def sides(self, score: Value) -> tuple[Value, Value]:
        """Whether a score is censored below, and whether above."""
        (low, high), marks = self.limits(), self.row_marks()
        under, over = (where(marks.given, a < b, a <= b) for a, b in ((score, low), (high, score)))
        return where(marks.side == 0, under, marks.side > 0), where(marks.side == 0, over, marks.side < 0)

    def bounds(self, score: Value) -> tuple[Value, Value]:
        """The range of a censored score. Where the row has a limit of its own and the model too, the wider counts."""
        (low, high), marks, under = self.limits(), self.row_marks(), self.sides(score)[0]
        upper = where(marks.upper < OPEN, np.maximum(marks.upper, low), low)
        lower = where(marks.lower > -OPEN, np.minimum(marks.lower, high), high)
        return where(under, marks.lower, lower), where(under, upper, marks.upper)

    def is_normal_record(self, score: Value) -> Value:
        return where(np.logical_or(*self.sides(score)), 0, self.distribution.is_normal_record(score))

    def log_probability(self, score: Value) -> Value:
        (under, over), (lower, upper) = self.sides(score), self.bounds(score)
        is_censored = np.logical_or(under, over)
        # Each branch gets values at which it is defined on the other's rows too.
        score = where(under, upper, where(over, lower, score))
        beyond = log_between(self.distribution, where(is_censored, lower, -OPEN), where(is_censored, upper, score))
        return where(is_censored, beyond, self.distribution.log_probability(score))

    def cumulative(self, score: Value) -> np.ndarray:
        return self.distribution.cumulative(score)

    def expectation(self) -> np.ndarray:
        return self.distribution.expectation()

    def variance(self) -> np.ndarray:
        return self.distribution.variance()

    def draw(self, uniform: np.ndarray) -> np.ndarray:
        return self.distribution.draw(uniform)

    def record(self, drawn: np.ndarray) -> np.ndarray:
        if self.below is None and self.above is None:
            raise InputError("To simulate censored values, tw.Censored needs its limit: below= or above=.")
        return np.clip(self.distribution.record(drawn), *self.limits())


class CensoredScore(Censored):
    """As it meets the data, which may say more of each row."""

    marks: Marks = Marks()

    def row_marks(self) -> Marks:
        return self.marks


def uncensored(family: Family) -> Family:
    """The distribution of the value itself."""
    return family.distribution if isinstance(family, Censored) else family
