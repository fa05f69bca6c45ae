"""The time to an event."""

from collections.abc import Hashable

import numpy as np

from trialwright.errors import InputError
from trialwright.expressions.functions import where
from trialwright.expressions.graph import Value
from trialwright.families.family import Family


class Event(Family):
    """An endpoint that is 1 on the row of an event, and 0 where the subject is known to be free of it.

    hazard: any expression. Between two rows `time` runs on, and other columns have the later row's values.
    cumulative_hazard: in place of the hazard, or beside it.
    interval: the event fell at an unknown time since the endpoint's previous row.
    repeated: the event can recur.
    ends_follow_up: nothing is observed after the event, unless this is False or the event is `repeated`.
    entry: when the subject came under observation, free of the event. Risk never starts before time 0.
    """

    hazard: Value = None
    cumulative_hazard: Value = None
    interval: bool = False
    repeated: bool = False
    ends_follow_up: bool = True
    entry: Value = None

    def __post_init__(self) -> None:
        if self.hazard is None and self.cumulative_hazard is None:
            raise InputError("tw.Event needs a hazard, or cumulative_hazard=.")
        for option in ("interval", "repeated", "ends_follow_up"):
            if not isinstance(value := getattr(self, option), int | np.bool_):
                raise InputError(f"{option}= of tw.Event is True or False, not {value!r}.")
            vars(self)[option] = bool(value)

    @property
    def is_terminal(self) -> bool:
        return self.ends_follow_up and not self.repeated

    def support(self) -> tuple[float, float]:
        return 0, 1

    def measure(self) -> Hashable:
        return "probability" if self.interval else "density of an event's time"

    def log_probability(self, score: Value) -> Value:
        raise InputError("A tw.Event is an endpoint by itself, and cannot be part of another distribution.")


class EventRecord(Family):
    """One record of an `Event`, given the hazard at its time and the hazard accumulated since the record before.

    As a score it is whether an event fell in that interval. An exact time has a density, and not a probability.
    """

    hazard: Value
    accumulated: Value
    interval: bool

    def support(self) -> tuple[float, float]:
        return 0, 1

    def log_probability(self, score: Value) -> Value:
        if self.interval:
            return where(score, np.log(-np.expm1(-self.accumulated)), -self.accumulated)
        return where(score, np.log(self.hazard), 0) - self.accumulated

    def cumulative(self, score: Value) -> np.ndarray:
        return np.where(score < 0, 0, np.where(score < 1, np.exp(-self.accumulated), 1))

    def expectation(self) -> np.ndarray:
        return -np.expm1(-self.accumulated)

    def variance(self) -> np.ndarray:
        return self.expectation() * np.exp(-self.accumulated)

    def draw(self, uniform: np.ndarray) -> np.ndarray:
        """A uniform number of 0 never gives an event, and 1 always does."""
        return np.where(uniform < 1, uniform > np.exp(-self.accumulated), 1) + 0 * self.accumulated
