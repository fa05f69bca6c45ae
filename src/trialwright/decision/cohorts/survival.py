"""Survival curves for a model of health states."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from trialwright.decision.checks import ROUNDING, call, known, numbers
from trialwright.errors import InputError

_MOST_CYCLES = 10_000  # a curve is held for every cycle and draw of a chunk
_LEAST_SURVIVAL = 1e-300


@dataclass(frozen=True, eq=False)
class Survival:
    """The share that is still free of an event, as a function of the time in years.

    `Estimates` gives one from a fit. For a published curve, write `Survival(lambda time: np.exp(-rate * time))`; the
    function gets a column of times, so that a parameter may have a value for each draw.
    """

    function: Callable[[np.ndarray], Any]
    hazard_ratio: Any = field(default=None, kw_only=True)
    clock: str | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        if not callable(self.function):
            raise InputError(f"A survival curve is a function of the time in years, not {self.function!r:.60}.")

    def scaled(self, hazard_ratio: Any) -> "Survival":
        """With its hazard multiplied by a number, one for each draw, or a function of the time at a cycle's start."""
        if self.hazard_ratio is not None:
            raise InputError("The curve is scaled already. Give it the product of the two hazard ratios.")
        return replace(self, hazard_ratio=hazard_ratio)

    def timed_from(self, clock: str) -> "Survival":
        """In a `Cohort`, with its time 0 at the cohort's "start", or at each person's "arrival" in the state."""
        known([clock], ("start", "arrival"), "clock called")
        return replace(self, clock=clock)

    def hazards(self, times: np.ndarray) -> np.ndarray:
        """The cumulative hazard between each of these times and the next, (times - 1, draws or 1)."""
        if len(times) > _MOST_CYCLES + 1:
            raise InputError(f"A model with survival curves has at most {_MOST_CYCLES:,} cycles.")
        with np.errstate(divide="ignore"):  # a formula may take the log of time 0
            shares = numbers(call(self.function, "a survival curve", times[:, None]), "Survival", 0, 1 + ROUNDING)
        shares = np.broadcast_to(shares, np.broadcast_shapes(np.shape(shares), (len(times), 1)))
        if shares[0].min() < 1 - ROUNDING:
            raise InputError(f"A survival curve starts at 1, but this one is {shares[0].min():.6g} at time 0.")
        if (rising := (np.diff(shares, axis=0) > ROUNDING).any(axis=1)).any():
            raise InputError(f"A survival curve cannot rise, but this one does after {times[rising.argmax()]:g} years.")
        hazards = np.maximum(-np.diff(np.log(np.maximum(shares, _LEAST_SURVIVAL)), axis=0), 0)
        hazards[shares[1:] < _LEAST_SURVIVAL] = -np.log(_LEAST_SURVIVAL)  # nobody lasts a cycle, whenever they came
        if (ratio := self.hazard_ratio) is None:
            return hazards
        ratio = call(ratio, "a hazard ratio", times[:-1, None]) if callable(ratio) else ratio
        return hazards * numbers(ratio, "A hazard ratio", 0)
