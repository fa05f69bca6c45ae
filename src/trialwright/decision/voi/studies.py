"""Studies to value. A study is a function `(inputs, n, random)` that gives the summaries of one trial for each draw."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from trialwright.decision.checks import numbers, probability
from trialwright.decision.draws import as_numbers, column
from trialwright.errors import InputError

Study = Callable[[pd.DataFrame, int, np.random.Generator], Any]


class _Arms:
    """A study that splits its patients among arms, and reports the mean of each endpoint in each."""

    def __init__(self, arms: Sequence[Any], allocation: Sequence[float] | None) -> None:
        if not arms:
            raise InputError("A study needs at least one arm: the name of the input that it measures.")
        self.arms = [list(arm) if isinstance(arm, list | tuple) else [arm] for arm in arms]
        self.allocation = numbers(
            [1] * len(arms) if allocation is None else allocation, "An arm's share", 0, strict=True
        )
        if np.shape(self.allocation) != (len(arms),):
            raise InputError(f"The allocation needs a weight for each of the {len(arms)} arms.")

    @property
    def names(self) -> list[str]:
        """The inputs that the study measures by name."""
        return [endpoint for arm in self.arms for endpoint in arm if isinstance(endpoint, str)]

    def __call__(self, inputs: pd.DataFrame, n: int, random: np.random.Generator) -> pd.DataFrame:
        sizes = np.diff(np.round(n * np.cumsum([0, *self.allocation]) / self.allocation.sum())).astype(int)
        if sizes.min() < 1:
            raise InputError(f"n={n} leaves an arm empty; n counts the patients in all the arms together.")
        summaries = {}
        for position, (arm, size) in enumerate(zip(self.arms, sizes, strict=True)):
            for place, endpoint in enumerate(arm):
                truth = as_numbers(column(inputs, endpoint) if isinstance(endpoint, str) else pd.Series(endpoint))
                if len(truth) != len(inputs):
                    raise InputError(f"An endpoint has {len(truth):,} values, for {len(inputs):,} draws.")
                name = repr(endpoint) if isinstance(endpoint, str) else f"endpoint {place + 1} of arm {position + 1}"
                summaries[f"{position}.{place}"] = self._mean(inputs, truth, name, place, int(size), random)
        return pd.DataFrame(summaries, index=inputs.index)

    def _mean(
        self, inputs: pd.DataFrame, truth: np.ndarray, name: str, place: int, size: int, random: np.random.Generator
    ) -> np.ndarray:
        raise NotImplementedError


class BinaryStudy(_Arms):
    """Counts events. Each arm is the input that is its true probability, by name or as an array over the draws.

    An arm with several endpoints is a list of them; within a patient they are taken as independent.
    """

    def __init__(self, *arms: Any, allocation: Sequence[float] | None = None) -> None:
        super().__init__(arms, allocation)

    def _mean(
        self, inputs: pd.DataFrame, truth: np.ndarray, name: str, place: int, size: int, random: np.random.Generator
    ) -> np.ndarray:
        # NumPy's sampler uses more or fewer random numbers with the size, so each endpoint gets a stream of its own.
        return random.spawn(1)[0].binomial(size, np.minimum(probability(truth, f"As a probability, {name}"), 1)) / size


class NormalStudy(_Arms):
    """Measures a mean. Each arm is the input that is its true mean, and `sd` is the SD between patients.

    `sd` is a number, the name of an input, or for arms with several endpoints, a list with one for each.
    For a difference between two equal arms of SD s, give the difference as the only arm, with `sd` = 2 s.
    """

    def __init__(self, *arms: Any, sd: Any, allocation: Sequence[float] | None = None) -> None:
        super().__init__(arms, allocation)
        endpoints = max(map(len, self.arms))
        self.sds = list(sd) if isinstance(sd, list | tuple) else [sd] * endpoints
        if len(self.sds) != endpoints:
            raise InputError(f"sd= has {len(self.sds)} values, but each arm has {endpoints} endpoint(s).")

    @property
    def names(self) -> list[str]:
        return super().names + [sd for sd in self.sds if isinstance(sd, str)]

    def _mean(
        self, inputs: pd.DataFrame, truth: np.ndarray, name: str, place: int, size: int, random: np.random.Generator
    ) -> np.ndarray:
        sd = self.sds[place]
        sd = numbers(column(inputs, sd) if isinstance(sd, str) else sd, "A study's sd", 0, strict=True)
        return truth + sd / np.sqrt(size) * random.standard_normal(len(truth))


def as_designs(study: Study | Mapping[str, Study]) -> Mapping[str, Study]:
    """One study, or several by name."""
    designs = study if isinstance(study, Mapping) else {"study": study}
    if not designs or not all(map(callable, designs.values())):
        raise InputError("A study is a BinaryStudy, a NormalStudy, or a function (inputs, n, random) -> summaries.")
    return designs
