"""Background mortality by age, and conversions between rates and probabilities."""

from typing import Any

import numpy as np

from trialwright.data import read_table
from trialwright.decision.checks import numbers
from trialwright.decision.draws import numeric_columns
from trialwright.errors import InputError


def rate_to_probability(rate: Any, years: Any = 1.0) -> Any:
    """The chance of an event within so many years, at a constant yearly rate."""
    return -np.expm1(-numbers(rate, "A rate", 0) * years)


def probability_to_rate(probability: Any, years: Any = 1.0) -> Any:
    """The constant yearly rate that gives this chance of an event within so many years."""
    # A life table often ends in a probability of 1, whose rate is infinite; 37 a year is as good.
    return -np.log1p(-np.minimum(numbers(probability, "A probability", 0, 1), 1 - 1e-16)) / years


class LifeTable:
    """Yearly death `rates` (mx) or one-year `probabilities` of death (qx), each from its age until the next one."""

    def __init__(self, ages: Any, *, rates: Any = None, probabilities: Any = None) -> None:
        if (rates is None) == (probabilities is None):
            raise InputError("A life table needs either rates (mx) or probabilities (qx).")
        ages = np.atleast_1d(numbers(ages, "An age", 0))
        rates = np.atleast_1d(probability_to_rate(probabilities) if rates is None else numbers(rates, "A rate", 0))
        if ages.shape != rates.shape or not ages.size:
            raise InputError(f"The life table has {ages.size} ages and {rates.size} values.")
        order = np.argsort(ages)
        self.ages, self.rates = ages[order], rates[order]
        steps = np.diff(self.ages)
        if (steps == 0).any():
            raise InputError(f"The life table has age {self.ages[steps.argmin()]:g} twice. Keep one sex and one year.")
        if probabilities is not None and not np.allclose(steps, 1):
            raise InputError(
                "The ages are not a year apart, so each probability could be that of a year or of a whole band. "
                "Give rates instead: probability_to_rate(probability, years) converts them."
            )
        self._cumulative = np.concatenate([[0], np.cumsum(self.rates[:-1] * steps)])

    @classmethod
    def read(
        cls, source: Any, age: str = "age", rate: str | None = None, probability: str | None = None, **options: Any
    ) -> "LifeTable":
        """From a file or frame, given the column of rates or that of probabilities; `options` go to `read_table`."""
        if (rate is None) == (probability is None):
            raise InputError("Name the life table's column of rates (rate=) or of probabilities (probability=).")
        ages, values = numeric_columns(read_table(source, **options), [age, rate or probability]).to_numpy().T
        return cls(ages, rates=values) if rate else cls(ages, probabilities=values)

    def hazard(self, age: Any, years: float) -> Any:
        """The cumulative hazard from `age` over so many years. The last rate holds for ever."""
        if np.min(age) < self.ages[0]:
            raise InputError(f"The life table starts at age {self.ages[0]:g}, but the cohort is {np.min(age):g}.")
        return self._until(age + years) - self._until(age)

    def _until(self, age: Any) -> Any:
        return np.interp(age, self.ages, self._cumulative) + self.rates[-1] * np.maximum(age - self.ages[-1], 0)
