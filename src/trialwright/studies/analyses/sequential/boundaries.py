"""The z values at which a trial stops. A positive z is a benefit."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
from scipy import special
from scipy.optimize import brentq

from trialwright.errors import InputError
from trialwright.studies.analyses.sequential.paths import LEAST_GROWTH, Paths, stopping_chances
from trialwright.studies.analyses.sequential.spending import check_spending, spent

MOST_LOOKS = 20
_FAR = 40.0  # a z beyond any chance


@dataclass(frozen=True)
class Look:
    information: float  # in any unit
    fraction: float  # the time of spending; 1 at the final look
    efficacy: float
    futility: float


@dataclass(frozen=True, eq=False)
class Rule:
    """One side of a sequential test. Futility does not bind: the efficacy boundary is what it would be without it."""

    fractions: tuple[float, ...]
    spending: Any
    alpha: float
    futility: Any  # the spending of beta, or the conditional power below which to stop
    beta: float

    def __post_init__(self) -> None:
        fractions = self.fractions
        if not 0 < len(fractions) <= MOST_LOOKS or not all(isinstance(own, Real) for own in fractions):
            raise InputError(f"looks= lists up to {MOST_LOOKS} shares of the information, such as [0.5, 1].")
        if not all(0 <= own <= 1 for own in fractions):
            raise InputError(f"looks= are shares of the information, from 0 to 1, such as [0.5, 1], not {fractions}.")
        if (np.diff(fractions) <= 0).any():
            raise InputError(f"The looks are out of order: {fractions}. Each must come after the one before.")
        if fractions[0] == 0:
            raise InputError("A look at 0 would come before any data.")
        if fractions[-1] != 1:
            raise InputError(f"The last look is the final analysis, at 1, but looks= ends at {fractions[-1]:g}.")
        if (np.divide(fractions[1:], fractions[:-1]) < LEAST_GROWTH).any():
            raise InputError(f"Each look needs {LEAST_GROWTH - 1:.0%} more information than the one before.")
        for name in ("alpha", "beta"):
            if not (isinstance(value := getattr(self, name), Real) and 1e-8 <= float(value) < 0.5):
                raise InputError(f"{name}= is a one-sided error rate, between 0 and 0.5, not {value!r}.")
        check_spending("spending", self.spending, self.alpha)
        if not isinstance(self.futility, Real):
            check_spending("futility", self.futility, self.beta)
        elif not 0 < float(self.futility) < 1:
            raise InputError(f"A number for futility= is a conditional power, such as 0.1, not {self.futility!r}.")

    def looks(self, information: Sequence[float], fractions: Sequence[float]) -> list[Look]:
        """The boundaries at looks with so much information. Those of the earlier ones do not depend on the later."""
        monitor = Monitor(self)
        return [monitor.add(*own) for own in zip(information, fractions, strict=True)]

    @cached_property
    def planned(self) -> list[Look]:
        return self.looks(self.fractions, self.fractions)

    @cached_property
    def final_bound(self) -> float:
        """The planned one."""
        monitor = Monitor(self, futile=False)
        return [monitor.add(own, own) for own in self.fractions][-1].efficacy

    @cached_property
    def drift(self) -> float:
        """The mean of the final z for which the power is 1 - beta, if the trial stops whenever it may."""

        def shortfall(drift: float) -> float:
            monitor = Monitor(self, drift=drift)
            return 1 - self.beta - chances([monitor.add(own, own) for own in self.fractions], drift)[0].sum()

        return float(brentq(shortfall, 0, _FAR, xtol=1e-9))

    @property
    def inflation(self) -> float:
        """The most information that the trial may need, over that of one without looks."""
        return float(self.drift / (special.ndtri(self.alpha) + special.ndtri(self.beta))) ** 2

    def conditional_power(self, z: float, fraction: float) -> float:
        """The chance of ending above the planned final bound, if the effect is as now estimated."""
        return float(special.ndtr((z / math.sqrt(fraction) - self.final_bound) / math.sqrt(1 - fraction)))


def chances(looks: Sequence[Look], drift: float) -> tuple[np.ndarray, np.ndarray]:
    """Of stopping at each look, for efficacy and otherwise."""
    columns = np.transpose([(own.fraction, own.efficacy, own.futility) for own in looks])
    return stopping_chances(drift, *columns)


class Monitor:
    """A trial's looks so far."""

    def __init__(self, rule: Rule, drift: float | None = None, futile: bool = True) -> None:
        self.rule, self.looks = rule, list[Look]()
        self._futility = rule.futility if futile else None
        spends_beta = self._futility is not None and not isinstance(self._futility, Real)
        self._null = Paths(np.zeros(1))
        self._hoped = Paths(np.array([0.0 if not spends_beta else rule.drift if drift is None else drift]))
        self._alpha = self._beta = 0.0

    def add(self, information: float, fraction: float) -> Look:
        """The next look. A fraction of 1 or more makes it the final one, which spends all that is left."""
        if self.looks:
            information = max(information, LEAST_GROWTH * self.looks[-1].information)
            fraction = max(fraction, LEAST_GROWTH * self.looks[-1].fraction)
        efficacy = self._efficacy(information, fraction := min(fraction, 1.0))
        futility = -math.inf if fraction == 1 or self._futility is None else self._futility_at(fraction, efficacy)
        self.looks.append(Look(information, fraction, efficacy, futility))
        return self.looks[-1]

    def _efficacy(self, information: float, fraction: float) -> float:
        total = max(spent(self.rule.spending, fraction, self.rule.alpha), self._alpha)
        step, self._alpha, paths = total - self._alpha, total, self._null
        # The chance of being above the bound at all is at least that of first crossing it now, and at most the total.
        bound = _crossing(lambda z: paths.above(information, z)[0] - step, -special.ndtri(total), -special.ndtri(step))
        self._null = paths.through(information, upper=bound)
        return bound

    def _futility_at(self, fraction: float, efficacy: float) -> float:
        if isinstance(self._futility, Real):
            trend = self.rule.final_bound + special.ndtri(self._futility) * math.sqrt(1 - fraction)
            return min(float(trend) * math.sqrt(fraction), efficacy)
        total = max(spent(self._futility, fraction, self.rule.beta), self._beta)
        step, self._beta, paths = total - self._beta, total, self._hoped
        least = paths.drifts[0] * math.sqrt(fraction) + special.ndtri(step)
        bound = _crossing(lambda z: step - paths.below(fraction, z)[0], least, min(efficacy, _FAR)) if step else least
        self._hoped = paths.through(fraction, bound := min(bound, efficacy), efficacy)
        return bound


def _crossing(falling: Callable[[float], float], low: float, high: float) -> float:
    """Where a falling function is 0, or the end that is nearest to that."""
    if not low < high < math.inf or falling(high) >= 0:
        return float(high)
    return float(low if falling(low) <= 0 else brentq(falling, low, high, xtol=1e-8))
