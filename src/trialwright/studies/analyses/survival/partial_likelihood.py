"""Cox's (1972) partial likelihood with Efron's (1977) rule for ties, and its maximum."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from trialwright.studies.analyses.survival.risk_sets import RiskSets

_MOST_STEPS = 60
_LEAST_GAIN = 1e-10  # in the log-likelihood
_LONGEST_STEP = 4.0  # in the log hazard of any spell
# Toward a maximum at infinity Newton's steps keep a length of about 1 in the log hazard, while their gain vanishes.
_STILL_MOVING = 0.01


@dataclass(frozen=True, eq=False)
class PartialLikelihood:
    """At these coefficients of the `terms`, (spells, coefficients).

    The k-th of d tied events has a risk set from which k / d of each of the d is taken out.
    """

    sets: RiskSets
    terms: np.ndarray
    coefficients: np.ndarray

    @cached_property
    def _ties(self) -> tuple[np.ndarray, np.ndarray]:
        """For each event, in order: its time's position, and k / d."""
        times = np.sort(self.sets.end[self.sets.event] - 1)
        return times, (np.arange(len(times)) - times.searchsorted(times)) / np.bincount(times)[times]

    def _over_risk_sets(self, values: np.ndarray) -> np.ndarray:
        times, gone = self._ties
        return self.sets.at_risk(values)[times] - gone * self.sets.with_event(values)[times]

    def _over_events(self, values: np.ndarray) -> np.ndarray:
        """The sum of the events' values over those in whose risk set each spell is, in so far as it is."""
        (times, gone), sets = self._ties, self.sets
        own = np.bincount(times, gone * values)[sets.end - 1]
        return sets.over_spells(np.bincount(times, values)) - np.where(sets.event, own, 0)

    @cached_property
    def _risks(self) -> np.ndarray:
        return np.exp(self.terms @ self.coefficients)

    @cached_property
    def _totals(self) -> np.ndarray:
        return self._over_risk_sets(self._risks)

    @cached_property
    def _means(self) -> np.ndarray:
        """Of the terms in each event's risk set, (coefficients, events)."""
        sums = [self._over_risk_sets(self._risks * term) for term in self.terms.T]
        return np.reshape(sums, (-1, len(self._totals))) / self._totals

    @cached_property
    def _expected(self) -> np.ndarray:
        """Each spell's expected number of events."""
        return self._risks * self._over_events(1 / self._totals)

    @cached_property
    def value(self) -> float:
        with np.errstate(all="ignore"):  # a step that is too long gives NaN, and is shortened
            return float((self.terms[self.sets.event] @ self.coefficients).sum() - np.log(self._totals).sum())

    @cached_property
    def information(self) -> np.ndarray:
        return (self.terms.T * self._expected) @ self.terms - self._means @ self._means.T

    @cached_property
    def gradient(self) -> np.ndarray:
        return (self.sets.event - self._expected) @ self.terms

    def newton_step(self, free: np.ndarray | bool = True) -> np.ndarray:
        return np.linalg.lstsq(self.information * np.outer(free, free), self.gradient * free, 1e-14)[0]

    @property
    def unbounded(self) -> np.ndarray:
        """At a maximum: the coefficients whose estimate is infinite, as when an arm has no events."""
        return np.abs(self.newton_step()) * np.ptp(self.terms, axis=0) > _STILL_MOVING

    def gradients(self) -> np.ndarray:
        """Each spell's part in the gradient, (spells, coefficients), for Lin and Wei's (1989) robust variance."""
        times, sets, parts = self._ties[0], self.sets, []
        for term, means in zip(self.terms.T, self._means, strict=True):
            at_event = (np.bincount(times, means) / np.bincount(times))[sets.end - 1]
            exposed = term * self._expected - self._risks * self._over_events(means / self._totals)
            parts.append(np.where(sets.event, term - at_event, 0) - exposed)
        return np.transpose(parts)


def maximum(best: PartialLikelihood, free: np.ndarray | bool = True) -> PartialLikelihood:
    """Over the free coefficients, by Newton's method. The function is concave, so a step need only be halved."""
    sets, terms = best.sets, best.terms
    for _ in range(_MOST_STEPS):
        step = best.newton_step(free)
        if not step @ best.gradient > _LEAST_GAIN:
            break
        step = step / max(1, np.abs(terms @ step).max() / _LONGEST_STEP)
        trials = (PartialLikelihood(sets, terms, best.coefficients + step / 2**k) for k in range(10))
        if (better := next((trial for trial in trials if trial.value > best.value), None)) is None:
            break
        best = better
    return best
