"""The structures of the covariance between visits.

Closely correlated visits make a covariance L L' ill-conditioned, and the likelihood's curvature in its entries twice as
much so. A structure therefore gives its derivatives whitened, as the matrices E in L (I + E) L'.

Parameters have any number of leading axes.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy.linalg import lapack

_CORRELATIONS = ("toeplitz", "ar1", "compound-symmetry", "antedependence")
STRUCTURES = ("unstructured", *(prefix + name for name in _CORRELATIONS for prefix in ("", "heterogeneous-")))
_LONGEST_LOG_STEP = 3.0  # of a standard deviation
_LEAST_CORRELATION = 1e-10  # in size; derivatives are found by dividing by it


@dataclass(frozen=True, eq=False)
class Unstructured:
    """Its parameters are the Cholesky factor L. A step is the entries of E, in which the covariance is linear."""

    entries: np.ndarray  # (steps, visits, visits): the change that each makes
    apart: np.ndarray  # which of them are of two visits that nobody has both of

    def start(self, root: np.ndarray) -> np.ndarray:
        return root

    def root(self, parameters: np.ndarray) -> np.ndarray:
        return parameters

    def basis(self, parameters: np.ndarray) -> np.ndarray:
        """(..., steps, visits x visits): the changes that the data can tell, so none that only alters those apart."""
        flat = self.entries.reshape(len(self.entries), -1)
        if not self.apart.any():
            return flat
        whitener, (rows, columns) = np.linalg.inv(parameters)[..., None, :, :], np.tril_indices(parameters.shape[-1])
        unseen = (whitener @ self.entries[self.apart] @ whitener.mT)[..., rows, columns]
        return np.linalg.svd(unseen)[2][..., self.apart.sum() :, :] @ flat

    def bend(self, parameters: np.ndarray, gradient: np.ndarray) -> np.ndarray | float:
        return 0.0

    def moved(self, parameters: np.ndarray, step: np.ndarray) -> np.ndarray:
        """A root of L (I + E) L', to first order. Unlike that straight line, it never leaves the positive matrices."""
        change = (step[..., None, :] @ self.basis(parameters)).reshape(*step.shape[:-1], *parameters.shape[-2:])
        visits = np.arange(change.shape[-1])
        factor = change * (visits < visits[:, None])
        factor[..., visits, visits] = _growth(change[..., visits, visits] / 2)
        return parameters @ factor


@dataclass(frozen=True, eq=False)
class Structured:
    """Each entry of the covariance is a product of powers of the parameters: standard deviations, then correlations.

    A step is in the logs of the standard deviations, and in the correlations themselves.
    """

    powers: np.ndarray  # (parameters, visits, visits)
    is_sd: np.ndarray
    linked: np.ndarray  # (visits, visits): the entries that have a parameter; the others are 0

    def start(self, root: np.ndarray) -> np.ndarray:
        """Averages of an unstructured covariance, with the correlations shrunk until they fit together."""
        covariance, powers = root @ root.T, self.powers[~self.is_sd]
        variances, shares = covariance.diagonal(), self.powers[self.is_sd].diagonal(0, 1, 2)
        alone = (powers == 1) & (powers.sum(axis=0) == 1)
        correlations = (alone * covariance / np.sqrt(np.outer(variances, variances))).sum(axis=(1, 2))
        correlations /= np.maximum(alone.sum(axis=(1, 2)), 1)
        sds = np.sqrt(shares @ variances / shares.sum(axis=1))
        while not self.root(parameters := np.concatenate([sds, _off_zero(correlations)])).any():
            correlations *= 0.8
        return parameters

    def _covariance(self, parameters: np.ndarray) -> np.ndarray:
        powers = self.powers.reshape(len(self.powers), -1)
        signs = 1 - 2 * ((parameters < 0) @ powers % 2)
        entries = signs * np.exp(np.log(np.abs(parameters)) @ powers)
        return entries.reshape(*entries.shape[:-1], *self.linked.shape) * self.linked

    def root(self, parameters: np.ndarray) -> np.ndarray:
        """0 where the covariance is not positive."""
        covariance = self._covariance(parameters)
        valid = is_positive(covariance)[..., None, None]
        return np.linalg.cholesky(np.where(valid, covariance, np.eye(covariance.shape[-1]))) * valid

    def basis(self, parameters: np.ndarray) -> np.ndarray:
        whitener = np.linalg.inv(self.root(parameters))[..., None, :, :]
        slopes = self.powers * self._covariance(parameters)[..., None, :, :]
        whitened = (whitener @ slopes @ whitener.mT).reshape(*parameters.shape, -1)
        return whitened / np.where(self.is_sd, 1, parameters)[..., None]

    def bend(self, parameters: np.ndarray, gradient: np.ndarray) -> np.ndarray | float:
        """What the covariance's own second derivatives add to the curvature, given the gradient in E."""
        whitener, powers = np.linalg.inv(self.root(parameters)), self.powers.reshape(len(self.powers), -1)
        pull = (whitener.mT @ gradient @ whitener * self._covariance(parameters)).reshape(*gradient.shape[:-2], 1, -1)
        second, own = powers * pull @ powers.T, np.arange(len(powers))
        second[..., own, own] = pull[..., 0, :] @ (powers * (powers - ~self.is_sd[:, None])).T
        divisors = np.where(self.is_sd, 1, parameters)
        return second / divisors[..., None] / divisors[..., None, :]

    def moved(self, parameters: np.ndarray, step: np.ndarray) -> np.ndarray:
        return np.where(self.is_sd, parameters * _growth(step), _off_zero(np.clip(parameters + step, -1, 1)))


Structure = Unstructured | Structured


def structure_for(name: str, together: np.ndarray) -> Structure:
    """`together` is which pairs of visits any subject has. A parameter that is of no such pair is left out."""
    if name == "unstructured":
        entries, lower = _entries(len(together))
        return Unstructured(entries, ~together[lower])
    visits = np.arange(len(together))
    first, last = np.minimum.outer(visits, visits), np.maximum.outer(visits, visits)
    each = visits[:, None, None]
    sds = (first == each) * 1 + (last == each)
    if not name.startswith("heterogeneous-"):
        sds = sds.sum(axis=0, keepdims=True)
    correlations = {
        "toeplitz": last - first == each + 1,
        "ar1": (last - first)[None],
        "compound-symmetry": (last > first)[None],
        "antedependence": (first <= each) & (each < last),
    }[name.removeprefix("heterogeneous-")]
    told = (correlations * together).any(axis=(1, 2))
    powers = np.concatenate([sds, correlations[told]]) * 1.0
    return Structured(powers, np.arange(len(powers)) < len(sds), ~correlations[~told].any(axis=0))


@lru_cache(maxsize=8)
def _entries(visits: int) -> tuple[np.ndarray, np.ndarray]:
    rows, columns = np.nonzero(lower := np.tri(visits, dtype=bool))
    entries = np.zeros((len(rows), visits, visits))
    entries[np.arange(len(rows)), rows, columns] = entries[np.arange(len(rows)), columns, rows] = 1
    return entries, lower


def is_positive(matrices: np.ndarray) -> np.ndarray:
    """Which of them are positive definite. They nearly always all are, and one factorisation shows that."""
    try:
        np.linalg.cholesky(matrices)
    except np.linalg.LinAlgError:
        flat = matrices.reshape(-1, *matrices.shape[-2:])
        return np.array([not lapack.dpotrf(own, lower=True)[1] for own in flat]).reshape(matrices.shape[:-2])
    return np.ones(matrices.shape[:-2], dtype=bool)


def _growth(step: np.ndarray) -> np.ndarray:
    return np.exp(np.minimum(np.maximum(step, -_LONGEST_LOG_STEP), _LONGEST_LOG_STEP))


def _off_zero(correlations: np.ndarray) -> np.ndarray:
    return np.copysign(np.maximum(np.abs(correlations), _LEAST_CORRELATION), correlations)
