"""The contract that every distribution keeps."""

import math
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, fields, is_dataclass, replace
from numbers import Real
from typing import Any, ClassVar, Protocol, dataclass_transform

import numpy as np

from trialwright.errors import InputError
from trialwright.expressions.graph import Expression, Value

MOST_CATEGORIES = 2000
_MOST_TERMS = 1_000_000
_CELLS_AT_ONCE = 1_000_000
_MOST_ERROR = 1e-4  # of the sum of a user's probabilities
_MOST_LOST = 1e-6  # to rounding, in a sum that is complete
_NEGLIGIBLE = 1e-17
_LONG_SUM = 4096  # terms


class History(Protocol):
    """What a distribution may know of its endpoint's past, and hand on to its next observation."""

    score: Expression
    seen: Expression  # 1 once there is an earlier score
    previous: Expression  # that score, or 0
    since: Expression  # the time since then, or 0

    def state(self, name: str) -> Expression:
        """What the previous observation carried, or 0."""

    def carry(self, name: str, value: Value) -> None:
        """Hands a value, which may depend on `score`, to the next observation."""


@dataclass_transform(frozen_default=True)
class Family:
    """A distribution of one score. A subclass lists its arguments as annotated fields and has `log_probability`:

        class Geometric(tw.Family):
            mean: float

            def log_probability(self, score):
                return score * np.log(self.mean) - (score + 1) * np.log1p(self.mean)

    In a model the arguments are expressions. For predictions and draws they are arrays, an entry for each row.
    A discrete family gets the other methods by summation; a continuous one sets `discrete = False` and gives its own.
    """

    discrete: ClassVar[bool] = True
    noise_arguments: ClassVar[tuple[str, ...]] = ()  # the fields that set only the spread; a search may widen them

    def __init_subclass__(cls) -> None:
        dataclass(frozen=True, eq=False)(cls)

    def log_probability(self, score: Value) -> Value:
        """The log of the probability, or of the density, with all constants."""
        raise InputError(f"{type(self).__name__} needs a method log_probability(self, score).")

    def support(self) -> tuple[float, float]:
        """The lowest and highest scores that any row may have."""
        return (0 if self.discrete else -math.inf), math.inf

    def requirements(self, score: Value) -> dict[str, Value]:
        """What else must hold of a row's data: a sentence for the user, and the condition."""
        return {}

    def given(self, history: History) -> "Family":
        """The distribution given the earlier scores, as a family that needs no history."""
        return self

    def measure(self) -> Hashable:
        """Likelihoods can be compared only if this is the same."""
        return "probability" if self.discrete else "density"

    def as_recorded(self, low: int, high: int) -> "Family":
        """The distribution of the score rounded to a whole number, with both end categories open."""
        if self.discrete:
            return self
        raise InputError(f"{type(self).__name__} does not define as_recorded(), the distribution of a rounded score.")

    def normal_moments(self) -> tuple[Value, Value] | None:
        """The mean and standard deviation of the score, or of a fixed function of it, if that is normal."""
        return None

    def is_normal_record(self, score: Value) -> Value:
        """Whether a score counts by a normal density, whose log(2 pi) NONMEM's objective function leaves out."""
        return self.normal_moments() is not None

    def cumulative(self, score: Value) -> np.ndarray:
        """P(Y <= score)."""
        return np.asarray(sum((p * (k <= score)).sum(axis=0) for k, p in self._probabilities(np.shape(score))))

    def expectation(self) -> np.ndarray:
        return np.asarray(sum((p * k).sum(axis=0) for k, p in self._probabilities()))

    def variance(self) -> np.ndarray:
        mean = self.expectation()
        return np.asarray(sum((p * (k - mean) ** 2).sum(axis=0) for k, p in self._probabilities()))

    def draw(self, uniform: np.ndarray) -> np.ndarray:
        """A score for each uniform number in (0, 1)."""
        below = np.zeros(np.broadcast_shapes(self.shape(), uniform.shape))
        score, last_possible = (np.full(below.shape, self.support()[0], dtype=float) for _ in range(2))
        for k, p in self._probabilities(uniform.shape):
            for own, probability in zip(k.ravel(), p, strict=True):
                below += probability
                score += below < uniform
                np.copyto(last_possible, own, where=probability > 0)
        return np.where(np.isnan(below), np.nan, np.minimum(score, last_possible))

    def record(self, drawn: np.ndarray) -> np.ndarray:
        """A draw as a trial would write it down: on a declared scale, rounded and clipped."""
        low, high = self.support()
        return np.clip(np.floor(drawn + 0.5), low, high) if math.isfinite(high - low) else np.clip(drawn, low, high)

    def shape(self) -> tuple[int, ...]:
        """The shape of the rows that array arguments stand for."""
        return np.broadcast_shapes(*(np.shape(argument) for argument in arguments_of(self)))

    def _probabilities(self, shape: tuple[int, ...] = ()) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Batches of scores, (k, 1), and their probabilities, (k, rows), until no probability is left."""
        low, high = self.support()
        if not self.discrete or math.isinf(low):
            raise InputError(f"{type(self).__name__} must define cumulative(), expectation(), variance() and draw().")
        shape = np.broadcast_shapes(self.shape(), shape)
        batch, total = min(64, max(1, _CELLS_AT_ONCE // max(1, math.prod(shape)))), np.zeros(shape)
        name, next_look = users_family(self), 0
        for first in range(int(low), int(min(high + 1, low + _MOST_TERMS)), batch):
            scores = np.arange(first, min(first + batch, high + 1), dtype=float).reshape(-1, *[1] * len(shape))
            with np.errstate(all="ignore"):
                p = np.broadcast_to(np.exp(self.log_probability(scores)), (len(scores), *shape))
            yield scores, p
            total = total + p.sum(axis=0)
            if math.isfinite(high):
                continue
            short, terms = total < 1 - _MOST_LOST, first - low + batch
            check_sum(name, np.maximum(total, 1), "at least ")
            if not (short | (p[-1] > _NEGLIGIBLE)).any():
                return
            # A sum that has stalled may have a second mode to come. One row can show that, much sooner than all.
            stalled = short & (((p[-1] < _NEGLIGIBLE * total) & (total > _MOST_LOST)) | (terms > _LONG_SUM))
            if name and terms > next_look and stalled.any():
                self._check_row(name, shape, int(np.where(stalled, total, 1).argmin()))
                next_look = 8 * int(terms)
        if math.isinf(high):
            raise InputError(f"The first {_MOST_TERMS:,} probabilities of {type(self).__name__} do not sum to 1.")
        check_sum(name, total)

    @np.errstate(all="ignore")
    def _check_row(self, name: str, shape: tuple[int, ...], row: int) -> None:
        alone, total = map_arguments(self, lambda values: np.broadcast_to(values, shape).flat[row]), np.zeros(1)
        for first in range(0, _MOST_TERMS, _LONG_SUM):
            total += np.exp(alone.log_probability(self.support()[0] + np.arange(first, first + _LONG_SUM, 1.0))).sum()
            if not total < 1 - _MOST_LOST:
                break
        check_sum(name, total)


def users_family(family: Family) -> str | None:
    """The name of a user's family, if this is one or wraps one."""
    if not type(family).__module__.startswith("trialwright.families."):
        return type(family).__name__
    wrapped = [users_family(part) for part in vars(family).values() if isinstance(part, Family)]
    return next(filter(None, wrapped), None)


def check_sum(name: str | None, totals: np.ndarray, bound: str = "") -> None:
    """Refuses a user's family whose probabilities do not sum to 1. NaN is its arguments' fault, and passes."""
    if name and (wrong := np.abs(totals - 1) > _MOST_ERROR).any():
        raise InputError(
            f"The probabilities of {name} do not sum to 1, but to {bound}{np.asarray(totals)[wrong][0]:.7g}. Its "
            "arguments must be in range, log_probability must hold every constant, and support() give the scores' ends."
        )


def map_arguments(item: Any, function: Callable[[Any], Any]) -> Any:
    """A copy of a family with the function applied to each expression or array in it, at any depth."""
    if isinstance(item, list | tuple) or (isinstance(item, np.ndarray) and item.dtype == object):
        return tuple(map_arguments(part, function) for part in item)
    if isinstance(item, Expression | np.ndarray):
        return function(item)
    if is_dataclass(item) and not isinstance(item, type):
        return replace(item, **{part.name: map_arguments(getattr(item, part.name), function) for part in fields(item)})
    return item


def arguments_of(item: Any) -> list[Any]:
    """The expressions or arrays in a family, at any depth."""
    if isinstance(item, list | tuple) or (isinstance(item, np.ndarray) and item.dtype == object):
        return [argument for part in item for argument in arguments_of(part)]
    if is_dataclass(item):
        return arguments_of([getattr(item, part.name) for part in fields(item)])
    return [item] if isinstance(item, Expression | np.ndarray) else []


def check_range(family: Family, low: object, high: object, optional: bool = False) -> None:
    """Refuses a scale that is not declared as two increasing numbers, whole ones for a discrete family."""
    name = type(family).__name__
    if not optional and (low is None or high is None):
        raise InputError(f"{name} needs low= and high=. A scale's range is declared, never taken from the data.")
    ends = [end for end in (low, high) if end is not None]
    numbers = [float(end) for end in ends if isinstance(end, Real) and math.isfinite(end)]
    if len(numbers) < len(ends) or (family.discrete and not all(end.is_integer() for end in numbers)):
        kind = "whole numbers" if family.discrete else "numbers"
        raise InputError(f"low= and high= of {name} must be {kind}, not {low!r} and {high!r}.")
    if len(numbers) == 2 and numbers[0] >= numbers[1]:
        raise InputError(f"{name} needs low < high, not {low} and {high}.")
    if len(numbers) == 2 and family.discrete and numbers[1] - numbers[0] >= MOST_CATEGORIES:
        raise InputError(f"{name} from {low} to {high} has more categories than the limit of {MOST_CATEGORIES:,}.")


def open_range(low: float | None, high: float | None) -> tuple[float, float]:
    return -math.inf if low is None else low, math.inf if high is None else high
