"""The subjects of a paired design: two correlated true rates, and binomial counts in each half."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import betaincinv, ndtr

from trialwright.rates.distribution import MOST_OUTCOMES, ClusteredBinomial, binomial_pmf
from trialwright.rates.lottery import Lottery
from trialwright.rates.sizes import Floats, Integers, PairedSizes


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
    def _scores(self) -> Floats:
        """The normal scores at which the true rates are tabled. A high icc makes them steep, so it takes more."""
        icc = max(self.control.icc, self.treated.icc)
        return np.linspace(-6, 6, 121 if icc <= 0.5 else 1201) if icc else np.zeros(1)

    @cached_property
    def _rates(self) -> list[Floats]:
        return [
            betaincinv(*arm.beta_shapes, ndtr(self._scores)) if arm.beta_shapes else np.full(self._scores.size, arm.p)
            for arm in (self.control, self.treated)
        ]

    def _joint(self, angle: float) -> Floats:
        """The probability of each control score (rows) and treated score, if they correlate by cos(angle)."""
        exponents = -(((self._scores - math.cos(angle) * self._scores[:, None]) / max(math.sin(angle), 1e-6)) ** 2) / 2
        given_control = np.exp((exponents - exponents.max(1, keepdims=True)).clip(min=-80))
        control = np.exp(-(self._scores**2) / 2)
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
    def _outcomes(self) -> Lottery | None:
        """All that can happen to a subject, unless that is too much to list."""
        _, *sizes = self._size_table
        if (sizes[0] + 1.0) @ (sizes[1] + 1.0) > 4 * MOST_OUTCOMES:
            return None
        chances, columns = [], []
        for chance, control, treated in zip(*self._size_table, strict=True):
            first, second = (
                binomial_pmf(np.arange(size + 1)[:, None], size, rates)
                for size, rates in zip((control, treated), self._rates, strict=True)
            )
            chances.append(chance * (first @ self._weights @ second.T).ravel())
            events = np.indices((control + 1, treated + 1), dtype=float).reshape(2, -1)
            columns.append(np.broadcast_arrays(events[0], control, events[1], treated))
        return Lottery(np.concatenate(chances), *np.concatenate(columns, axis=1))

    @property
    def _rate_table(self) -> tuple[Floats, Floats]:
        """The probability of each pair of true rates, and the rates with the shape (2, pairs)."""
        return self._weights.ravel(), np.reshape(np.meshgrid(*self._rates, indexing="ij"), (2, -1))

    @cached_property
    def _stages(self) -> tuple[Lottery, Lottery]:
        chances, rates = self._rate_table
        return Lottery(*self._size_table), Lottery(chances, *rates)

    def third_moment(self, estimator: str) -> float:
        """That of a subject's part in the estimated difference, which is the sum over halves of weight (X - p Y).

        Given the sizes and the true rates, that sum has a mean m, a variance v and a third central moment k, all
        binomial. The result is E[m^3 + 3 m v + k], in which sizes and rates are independent.
        """
        (size_chances, *halves), (rate_chances, rates) = self._size_table, self._rate_table
        sizes = np.array(halves, dtype=float)
        weights = np.array([[-1], [1]]) / (sizes if estimator == "mean" else (sizes @ size_chances)[:, None])
        shifts, spreads = rates - [[self.control.p], [self.treated.p]], rates * (1 - rates)

        def expected(*factors: tuple[int, Floats]) -> float:
            subscripts = ",".join(f"{half}n" for half in "ijk"[: len(factors)]) + ",n->" + "ijk"[: len(factors)]
            of_sizes = np.einsum(subscripts, *(sizes * weights**power for power, _ in factors), size_chances)
            return float(np.sum(of_sizes * np.einsum(subscripts, *(part for _, part in factors), rate_chances)))

        mean, variance, third = (1, shifts), (2, spreads), (3, spreads * (1 - 2 * rates))
        return expected(mean, mean, mean) + 3 * expected(mean, variance) + expected(third)

    def draw(self, shape: tuple[int, int], generator: np.random.Generator) -> list[tuple[Any, Any]]:
        """The events and trials of random subjects' control halves, and those of their treated halves."""
        if self._outcomes:
            drawn = self._outcomes.draw(shape, generator)
            return [(drawn[0], drawn[1]), (drawn[2], drawn[3])]
        sizes, rates = (stage.draw(shape, generator) for stage in self._stages)
        return [(generator.binomial(trials, rate), trials) for trials, rate in zip(sizes, rates, strict=True)]
