"""The subjects of a paired design: two correlated true rates, and binomial counts in each half."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import betaincinv, binom, ndtr

from trialwright.rates.distributions.clustered import ClusteredBinomial
from trialwright.rates.distributions.guide_table import GuideTable
from trialwright.rates.distributions.sizes import Floats, Integers, PairedSizes

# Picking a pair's whole outcome from a list is several times faster than drawing its parts in turn, but the list
# grows with the square of the sizes.
_MOST_OUTCOMES = 1_000_000
_LONGEST_SIDE = 160


@dataclass(frozen=True, eq=False)
class Pairs:
    """Each half has its arm's beta distribution of true rates; a normal copula gives them the stated correlation.

    That is Pearson's. Beta distributions of different shapes cannot correlate fully, and past what they can they get
    as near as possible. Without `halves`, both halves of a subject have one size.
    """

    control: ClusteredBinomial
    treated: ClusteredBinomial
    halves: PairedSizes | None
    correlation: float

    @cached_property
    def _deviates(self) -> Floats:
        """The normal deviates at which the true rates are tabled. A high icc makes them steep, so it takes more."""
        icc = max(self.control.icc, self.treated.icc)
        return np.linspace(-6, 6, 121 if icc <= 0.5 else 1201) if icc else np.zeros(1)

    @cached_property
    def _rates(self) -> list[Floats]:
        return [
            betaincinv(*arm.beta_shapes, ndtr(self._deviates))
            if arm.beta_shapes
            else np.full(self._deviates.size, arm.p)
            for arm in (self.control, self.treated)
        ]

    def _joint(self, angle: float) -> Floats:
        """The probability of each control deviate (rows) and treated one, if they correlate by cos(angle)."""
        exponents = (
            -(((self._deviates - math.cos(angle) * self._deviates[:, None]) / max(math.sin(angle), 1e-6)) ** 2) / 2
        )
        given_control = np.exp((exponents - exponents.max(1, keepdims=True)).clip(min=-80))
        control = np.exp(-(self._deviates**2) / 2)
        return given_control * (control / control.sum() / given_control.sum(1))[:, None]

    def _covariance_at(self, angle: float) -> float:
        return float((self._rates[0] - self.control.p) @ self._joint(angle) @ (self._rates[1] - self.treated.p))

    @cached_property
    def covariance(self) -> float:
        """The covariance of a subject's true rates."""
        stated = self.correlation * math.sqrt(self.control.true_variance * self.treated.true_variance)
        return min(stated, self._covariance_at(0)) if stated >= 0 else max(stated, self._covariance_at(math.pi))

    @cached_property
    def _weights(self) -> Floats:
        if self.covariance >= self._covariance_at(0):
            return self._joint(0)
        low, high = 0.0, math.pi
        for _ in range(12):
            middle = (low + high) / 2
            low, high = (middle, high) if self._covariance_at(middle) > self.covariance else (low, middle)
        return self._joint((low + high) / 2)

    @cached_property
    def _size_table(self) -> tuple[Floats, Integers, Integers]:
        if self.halves:
            return self.halves.table
        sizes, chances = self.control.sizes.drawable
        return chances, sizes, sizes

    @cached_property
    def _outcomes(self) -> GuideTable | None:
        """All that can happen to a subject, unless that is too much to list."""
        chances, *sizes = self._size_table
        rows, widths = sizes[0] + 1, sizes[1] + 1
        if rows.astype(float) @ widths > _MOST_OUTCOMES or max(rows.max(), widths.max()) > _LONGEST_SIDE:
            return None
        first, second = (_binomials(half, rates) for half, rates in zip(sizes, self._rates, strict=True))
        blocks = zip(chances, first, second, strict=True)
        joint = np.concatenate(
            [(control @ self._weights @ treated.T * chance).ravel() for chance, control, treated in blocks]
        )
        # Outcomes run through the treated half's events fastest, then the control half's, then the sizes.
        lengths, cells = widths.repeat(rows), rows * widths
        control, treated = (half.astype(np.int16).repeat(cells) for half in sizes)
        return GuideTable(joint, _count_up(rows).repeat(lengths), control, _count_up(lengths), treated)

    @cached_property
    def _stages(self) -> tuple[GuideTable, GuideTable]:
        rates = np.reshape(np.meshgrid(*self._rates, indexing="ij"), (2, -1))
        return GuideTable(*self._size_table), GuideTable(self._weights.ravel(), *rates)

    def draw(self, shape: tuple[int, int], generator: np.random.Generator) -> list[tuple[Any, Any]]:
        """The events and trials of random subjects' control halves, and those of their treated halves."""
        if self._outcomes:
            drawn = self._outcomes.draw(shape, generator)
            return [(drawn[0], drawn[1]), (drawn[2], drawn[3])]
        sizes, rates = (stage.draw(shape, generator) for stage in self._stages)
        return [(generator.binomial(trials, rate), trials) for trials, rate in zip(sizes, rates, strict=True)]


def _binomials(sizes: Integers, rates: Floats) -> Iterator[Floats]:
    """For each size, the probability of each number of events (rows) at each rate."""
    events = np.arange(sizes.max() + 1)
    # Products with numbers next to the underflow are slow, so powers stop short of it. Up to `_LONGEST_SIDE`, that
    # adds less than 1e-22 to a probability.
    hits, misses = (np.maximum(chance ** events[:, None], 1e-70) for chance in (rates, 1 - rates))
    for size in sizes.tolist():
        yield binom(size, events[: size + 1, None]) * hits[: size + 1] * misses[size::-1]


def _count_up(lengths: Integers) -> Any:
    """0, 1, ... below each length in turn."""
    steps = np.ones(lengths.sum(), dtype=np.int16)
    steps[0], steps[lengths.cumsum()[:-1]] = 0, 1 - lengths[:-1]
    return steps.cumsum(dtype=np.int16)
