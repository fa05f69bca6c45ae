"""The optimal contrast for each candidate shape (Bretz, Pinheiro and Branson 2005; Pinheiro et al. 2014).

All is done with whitened differences between the means: W y, where W 1 = 0 and W S W' = I for their covariance S.
The most powerful contrast for the shape f is then the direction of W f, and least squares there is generalised least
squares with a free level. Only differences matter, so estimates that are relative to the control serve as well.
"""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from trialwright.errors import InputError
from trialwright.studies.analyses.dose_finding.shapes import Candidate, check_enough_doses
from trialwright.studies.analyses.multiplicity.maximum import Maximum


@dataclass(frozen=True, eq=False)
class DoseMeans:
    """The response at each dose, in rising order of dose."""

    title: str
    doses: np.ndarray
    means: np.ndarray
    covariance: np.ndarray
    degrees: float  # of freedom
    subjects: int = 0  # if the means are of one score each, so that a fit's likelihood is known exactly
    notes: tuple[str, ...] = ()

    @property
    def se(self) -> float:
        """Of the highest dose less the lowest."""
        return float(self.covariance[0, 0] + self.covariance[-1, -1] - 2 * self.covariance[0, -1]) ** 0.5


@dataclass(frozen=True, eq=False)
class Contrasts:
    """For means in units of their `se`. Trials with the same doses and allocation share these."""

    candidates: tuple[Candidate, ...]
    doses: np.ndarray
    covariance: np.ndarray
    two_sided: bool

    @staticmethod
    def of(candidates: tuple[Candidate, ...], means: DoseMeans, two_sided: bool) -> "Contrasts":
        scaled = (means.covariance / means.se**2).round(11)
        return _shared(candidates, means.doses.tobytes(), scaled.tobytes(), two_sided)

    @cached_property
    def whitener(self) -> np.ndarray:
        """(doses - 1, doses)."""
        differences = np.eye(len(self.doses))[1:] - np.eye(1, len(self.doses))
        return np.linalg.solve(np.linalg.cholesky(differences @ self.covariance @ differences.T), differences)

    @cached_property
    def directions(self) -> np.ndarray:
        """(candidates, doses - 1), each of length 1."""
        whitened = _curves(self.candidates, self.doses.tobytes()) @ self.whitener.T
        return whitened / np.sqrt((whitened**2).sum(axis=1, keepdims=True))

    @cached_property
    def maximum(self) -> Maximum:
        return Maximum.of(self.directions @ self.directions.T, self.two_sided)

    @property
    def coefficients(self) -> np.ndarray:
        """(candidates, doses), each of length 1."""
        contrasts = self.directions @ self.whitener
        return contrasts / np.linalg.norm(contrasts, axis=1, keepdims=True)


@lru_cache(maxsize=16)
def _shared(candidates: tuple[Candidate, ...], doses: bytes, covariance: bytes, two_sided: bool) -> Contrasts:
    tried = np.frombuffer(doses)
    return Contrasts(candidates, tried, np.frombuffer(covariance).reshape(len(tried), -1), two_sided)


@lru_cache(maxsize=16)
def _curves(candidates: tuple[Candidate, ...], doses: bytes) -> np.ndarray:
    """(candidates, doses), each with a range of 1."""
    check_enough_doses(candidates, tried := np.frombuffer(doses))
    curves = np.array([own.at(tried) for own in candidates])
    for own, curve in zip(candidates, curves, strict=True):
        if not (np.isfinite(curve).all() and np.ptp(curve) > 1e-9 * np.abs(curve).max()):
            raise InputError(f"The shape {own} is flat or infinite over these doses. Give its guess in their units.")
    return curves / np.ptp(curves, axis=1, keepdims=True)
