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
    """Its parameters are the Cholesky factor L, and a step is the entries of E in L (I - E / 3)^-3 L'.

    That power makes the likelihood of a variance all but normal (Wilson and Hilferty 1931). Newton's method then needs
    fewer steps, and a normal step is close to a draw from the posterior.
    """

    entries: np.ndarray  # (steps, visits, visits): the change that each makes
    apart: np.ndarray | None  # which of them are of two visits that nobody has both of, if any are

    def start(self, root: np.ndarray) -> np.ndarray:
        return root

    def root(self, parameters: np.ndarray) -> np.ndarray:
        return parameters

    def basis(self, parameters: np.ndarray) -> np.ndarray:
        """(..., steps, visits x visits): the changes that the data can tell, so none that only alters those apart."""
        flat = self.entries.reshape(len(self.entries), -1)
        if self.apart is None:
            return flat
        whitener, (rows, columns) = np.linalg.inv(parameters)[..., None, :, :], np.tril_indices(parameters.shape[-1])
        unseen = (whitener @ self.entries[self.apart] @ whitener.mT)[..., rows, columns]
        return np.linalg.svd(unseen)[2][..., self.apart.sum() :, :] @ flat

    def bend(self, parameters: np.ndarray, gradient: np.ndarray) -> np.ndarray:
        """What the covariance's own second derivatives add to the curvature, given the gradient in E."""
        basis = self.basis(parameters)
        products = basis.reshape(*basis.shape[:-2], -1, gradient.shape[-1]) @ (4 / 3 * gradient)
        return products.reshape(*gradient.shape[:-2], *basis.shape[-2:]) @ basis.mT

    def moved(self, parameters: np.ndarray, step: np.ndarray) -> np.ndarray:
        """0 where the step is too long for the covariance to stay positive."""
        change = (step[..., None, :] @ self.basis(parameters)).reshape(*step.shape[:-1], *parameters.shape[-2:])
        inverse = np.linalg.inv(identity(change.shape[-1]) - change / 3)
        return parameters @ _root(inverse @ inverse @ inverse)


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
        return _root(self._covariance(parameters))

    def basis(self, parameters: np.ndarray) -> np.ndarray:
        whitener = np.linalg.inv(self.root(parameters))[..., None, :, :]
        slopes = self.powers * self._covariance(parameters)[..., None, :, :]
        whitened = (whitener @ slopes @ whitener.mT).reshape(*parameters.shape, -1)
        return whitened / np.where(self.is_sd, 1, parameters)[..., None]

    def bend(self, parameters: np.ndarray, gradient: np.ndarray) -> np.ndarray:
        whitener, powers = np.linalg.inv(self.root(parameters)), self.powers.reshape(len(self.powers), -1)
        pull = (whitener.mT @ gradient @ whitener * self._covariance(parameters)).reshape(*gradient.shape[:-2], 1, -1)
        second, own = powers * pull @ powers.T, np.arange(len(powers))
        second[..., own, own] = pull[..., 0, :] @ (powers * (powers - ~self.is_sd[:, None])).T
        divisors = np.where(self.is_sd, 1, parameters)
        return second / divisors[..., None] / divisors[..., None, :]

    def moved(self, parameters: np.ndarray, step: np.ndarray) -> np.ndarray:
        growth = np.exp(np.clip(step, -_LONGEST_LOG_STEP, _LONGEST_LOG_STEP))
        return np.where(self.is_sd, parameters * growth, _off_zero(np.clip(parameters + step, -1, 1)))


Structure = Unstructured | Structured


def structure_for(name: str, together: np.ndarray) -> Structure:
    """`together` is which pairs of visits any subject has. A parameter that is of no such pair is left out."""
    if name == "unstructured":
        entries, lower = _entries(len(together))
        return Unstructured(entries, None if together.all() else ~together[lower])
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


@lru_cache(maxsize=64)
def identity(size: int) -> np.ndarray:
    (matrix := np.eye(size)).flags.writeable = False
    return matrix


def is_positive(matrices: np.ndarray) -> np.ndarray:
    """Which of them are positive definite."""
    return _root(matrices)[..., 0, 0] > 0


def _root(matrices: np.ndarray) -> np.ndarray:
    """Their Cholesky factors; 0 for any that is not positive definite."""
    try:
        return np.linalg.cholesky(matrices)
    except np.linalg.LinAlgError:
        each = (lapack.dpotrf(own, lower=True) for own in matrices.reshape(-1, *matrices.shape[-2:]))
        return np.reshape([np.zeros_like(root) if failed else root for root, failed in each], matrices.shape)


def _off_zero(correlations: np.ndarray) -> np.ndarray:
    return np.copysign(np.maximum(np.abs(correlations), _LEAST_CORRELATION), correlations)
