"""How fast subjects are enrolled, in calendar time from the start of recruitment."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np

from trialwright.data.tidy.runs import places_in_runs
from trialwright.errors import InputError

ENROLLED = "enrolled"  # the column that holds the date of each subject's time 0
_FAR = 1e12  # in time, beyond any trial


@dataclass(frozen=True)
class Accrual:
    """So many subjects are randomised in each unit of the design's time, on average.

    rate: a number; or a mapping from dates, the first being 0, to the rate from then on.
    ramp: the time that a rate takes to rise steadily from 0.
    """

    rate: float | Mapping[float, float]
    ramp: float = 0

    def __post_init__(self) -> None:
        steps: Any = self.rate if isinstance(self.rate, Mapping) else {0: self.rate}
        if not all(isinstance(value, Real) and 0 <= float(value) < _FAR for value in (*steps, *steps.values())):
            raise InputError(f"accrual= is the subjects randomised in a unit of time, such as 20, not {self.rate!r}.")
        if not steps or min(steps) != 0 or not steps[max(steps)] > 0:
            raise InputError("Accrual needs a rate from time 0, and its last rate must be above 0.")
        if not (isinstance(self.ramp, Real) and 0 <= self.ramp < math.inf) or (self.ramp and len(steps) > 1):
            raise InputError(f"ramp= is the time that one rate takes to be reached, not {self.ramp!r}.")

    @cached_property
    def _steps(self) -> tuple[np.ndarray, np.ndarray]:
        """The dates at which the rate changes, and the numbers expected by then."""
        steps = self.rate if isinstance(self.rate, Mapping) else {0: self.rate}
        dates, rates = np.array([*sorted(steps.items()), (_FAR, 0)], dtype=float).T
        return dates, np.append(0, np.cumsum(np.diff(dates) * rates[:-1]))

    def expected(self, date: Any) -> Any:
        """The number enrolled by this date."""
        rising = np.clip(date, 0, self.ramp)
        return np.interp(date - rising + rising**2 / (2 * self.ramp or 1), *self._steps)

    def date_of(self, count: Any) -> Any:
        """When so many are expected."""
        steady = np.interp(count, *self._steps[::-1])  # without the ramp
        return np.where(steady < self.ramp / 2, np.sqrt(2 * self.ramp * steady), steady + self.ramp / 2)

    def draw(self, counts: np.ndarray, generator: np.random.Generator) -> np.ndarray:
        """The date of each subject, arm after arm. Arrivals are a Poisson process."""
        return self.date_of(generator.standard_exponential(counts.sum()).cumsum())[arrival_order(counts, generator)]

    def __str__(self) -> str:
        if isinstance(self.rate, Mapping):
            return ", ".join(f"{rate:g} from {date:g}" for date, rate in sorted(self.rate.items()))
        return f"{self.rate:g} in a unit of time" + f", reached after {self.ramp:g}" * bool(self.ramp)


def arrival_order(counts: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    """Each subject's place in the queue, from 0, arm after arm. The arms keep their shares, as in permuted blocks."""
    within = places_in_runs(counts)
    return ((within + generator.random(len(within))) / np.repeat(counts, counts)).argsort().argsort()
