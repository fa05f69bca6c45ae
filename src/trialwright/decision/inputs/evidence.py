"""What a scenario can say about a node. Each is a likelihood of the node's value, scaled so that its peak is 1."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import xlog1py, xlogy

from trialwright.decision.checks import call, count, numbers, probability
from trialwright.errors import InputError


def likelihood(evidence: Iterable[tuple[str, Any]], values: Mapping[str, Any]) -> Any:
    """How well each draw agrees with what is said of some nodes: a level, or a function such as those below."""
    total: Any = 1.0
    for name, seen in evidence:
        several = isinstance(values[name], Mapping) or np.ndim(values[name]) > 1
        if several and (not callable(seen) or isinstance(seen, Between | Near | Estimate | Events)):
            raise InputError(f"{name!r} has several parts. Add a computed node for the one that the scenario is about.")
        agrees = call(seen, f"the scenario for {name!r}", values[name]) if callable(seen) else values[name] == seen
        total = total * probability(agrees, f"The likelihood of the scenario for {name!r}")
    return total


@dataclass(frozen=True)
class Between:
    """The node lies from `low` to `high`; either may be left out."""

    low: float = -np.inf
    high: float = np.inf

    def __post_init__(self) -> None:
        if not self.low <= self.high:
            raise InputError(f"Between needs its low ({self.low}) at or below its high ({self.high}).")

    def __call__(self, value: Any) -> Any:
        return (value >= self.low) & (value <= self.high)


@dataclass(frozen=True)
class Near:
    """The node lies no further than `within` from `value`."""

    value: float
    within: float

    def __post_init__(self) -> None:
        numbers(self.within, "The tolerance", 0, strict=True)

    def __call__(self, value: Any) -> Any:
        return np.abs(value - self.value) <= self.within


@dataclass(frozen=True)
class Estimate:
    """A study estimated the node as `value`, with a normal error of SD `se`."""

    value: float
    se: float

    def __post_init__(self) -> None:
        numbers(self.se, "The standard error", 0, strict=True)

    def __call__(self, value: Any) -> Any:
        return np.exp(-0.5 * ((value - self.value) / self.se) ** 2)


@dataclass(frozen=True)
class Events:
    """The node is a probability, and a study saw `events` in so many `trials`."""

    events: int
    trials: int

    def __post_init__(self) -> None:
        count(self.events, "The number of events", 0, count(self.trials, "The number of trials"))

    def __call__(self, value: Any) -> Any:
        def log_likelihood(share: Any) -> Any:
            return xlogy(self.events, share) + xlog1py(self.trials - self.events, -share)

        share = np.minimum(probability(value, "A node with observed events"), 1)
        return np.exp(log_likelihood(share) - log_likelihood(self.events / self.trials))
