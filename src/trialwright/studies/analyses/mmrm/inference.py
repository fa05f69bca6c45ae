"""Standard errors and degrees of freedom of sums of a fitted model's coefficients."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from trialwright.studies.analyses.analysis import ArmEffects
from trialwright.studies.analyses.mmrm.reml import Optimum

LEAST_DEGREES = 0.5  # of freedom; they are near 0 where the search has ended at a singular covariance


@dataclass(frozen=True, eq=False)
class Estimates:
    """Of several sums. One that the data do not determine is NaN throughout."""

    values: np.ndarray
    covariance: np.ndarray
    degrees: np.ndarray

    @property
    def standard_errors(self) -> np.ndarray:
        return np.sqrt(self.covariance.diagonal())

    def by_arm(self, levels: Sequence[str], p_values: np.ndarray) -> ArmEffects:
        """If the sums are each active arm's difference from the first."""
        return ArmEffects(tuple(levels[1:]), self.values, self.covariance, self.degrees, p_values, levels[0])


@dataclass(frozen=True, eq=False)
class Satterthwaite:
    """The model's own covariance of the estimates, with the degrees of freedom that match its variance.

    `weights` have a row for each sum, and a column for each flattened coefficient. `loadings` are the same sums along
    the axes on which the estimates are independent.
    """

    optimum: Optimum

    def estimates(self, weights: np.ndarray) -> Estimates:
        loadings = weights @ self.optimum.axes
        known = self.optimum.moments.estimable(weights) & loadings.any(axis=1)
        degrees, blank = np.full(len(weights), np.nan), np.where(known, 1, np.nan)
        degrees[known] = self._degrees(loadings[known])
        values = weights @ self.optimum.state.coefficients.ravel()
        return Estimates(values * blank, self._covariance(loadings) * blank * blank[:, None], degrees)

    def joint(self, weights: np.ndarray) -> tuple[float, int, float]:
        """F for the hypothesis that all the sums are 0, and its two degrees of freedom (Fai and Cornelius 1996)."""
        found = self.estimates(self._independent(weights))
        count, degrees = len(found.values), found.degrees
        mean = (degrees / (degrees - 2)).sum() if degrees.min() > 2 else np.inf
        return float((found.values**2 / found.covariance.diagonal()).mean()), count, float(2 / (1 - count / mean))

    def _independent(self, weights: np.ndarray) -> np.ndarray:
        """Uncorrelated sums that say the same, without any that the others imply."""
        sizes, directions = np.linalg.eigh(self._covariance(weights @ self.optimum.axes))
        return directions.T[sizes > 1e-10 * sizes[-1]] @ weights

    def _covariance(self, loadings: np.ndarray) -> np.ndarray:
        return loadings @ loadings.T

    def _degrees(self, loadings: np.ndarray) -> np.ndarray:
        gradients = (loadings @ self.optimum.slopes.slopes * loadings).sum(axis=2)
        return 2 * (loadings**2).sum(axis=1) ** 2 / (self.optimum.spread @ gradients * gradients).sum(axis=0)


class KenwardRoger(Satterthwaite):
    """Kenward and Roger (1997), without the term in the covariance's second derivatives.

    The standard errors allow for the covariance being estimated. One sum's degrees of freedom are Satterthwaite's.
    """

    @cached_property
    def _inflated(self) -> np.ndarray:
        """I + 2 sum_kl W_kl (Q_kl - P_k P_l), for the covariance W of the steps."""
        state, found, spread = self.optimum.state, self.optimum.slopes, self.optimum.spread
        projections, visits, rank = state.projections[0], *found.rows.shape[1:]
        between = np.empty_like(projections)
        for part, basis, steps in zip(state.moments.parts, state.covariance.bases, state.covariance.steps, strict=True):
            basis = basis.reshape(-1, visits**2)
            pairs = (basis.T @ spread[steps, steps] @ basis).reshape((visits,) * 4)
            between[part] = np.tensordot(projections[part], pairs, ([1, 2], [1, 2]))
        first = found.rows.reshape(-1, rank).T @ (between[found.patterns] @ found.rows).reshape(-1, rank)
        second = found.slopes.reshape(-1, rank).T @ (spread @ found.slopes.reshape(len(spread), -1)).reshape(-1, rank)
        return np.eye(rank) + 2 * (first - second)

    def _covariance(self, loadings: np.ndarray) -> np.ndarray:
        return loadings @ self._inflated @ loadings.T

    def joint(self, weights: np.ndarray) -> tuple[float, int, float]:
        """F is scaled to match the first two moments of an F distribution. The names are the paper's."""
        ratio, count, degrees = super().joint(weights)
        if count == 1:
            return ratio, count, degrees
        axes = np.linalg.qr((self._independent(weights) @ self.optimum.axes).T)[0]
        slopes, spread = axes.T @ self.optimum.slopes.slopes @ axes, self.optimum.spread
        traces, flat = np.trace(slopes, axis1=1, axis2=2), slopes.reshape(len(slopes), -1)
        a1, a2 = traces @ spread @ traces, (spread @ flat * flat).sum()
        b, g = (a1 + 6 * a2) / (2 * count), ((count + 1) * a1 - (count + 4) * a2) / ((count + 2) * a2)
        c1, c2, c3 = np.array([g, count - g, count + 2 - g]) / (3 * count + 2 * (1 - g))
        mean, variance = 1 / (1 - a2 / count), 2 / count * (1 + c1 * b) / ((1 - c2 * b) ** 2 * (1 - c3 * b))
        degrees = 4 + (count + 2) / (count * variance / (2 * mean**2) - 1)
        scale = degrees / (mean * (degrees - 2))
        return (float(scale * ratio), count, float(degrees)) if min(scale, degrees) > 0 else (math.nan, count, math.nan)


class Sandwich(Satterthwaite):
    """The bias-reduced sandwich, CR2, with its own degrees of freedom (Bell and McCaffrey 2002).

    It holds even if the covariance between visits has another structure than the one fitted.
    """

    @cached_property
    def _subjects(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each subject's whitened X; that times (I - H)^(-1/2), for their part H of the hat matrix; and its product
        with their residuals."""
        state, moments, axes = self.optimum.state, self.optimum.moments, self.optimum.axes
        terms, scores = np.split(moments.rows, [moments.terms], axis=1)
        whitening = state.whitening[0, moments.patterns]
        design = whitening @ (terms @ axes.reshape(moments.terms, -1)).reshape(*scores.shape, -1)
        residuals = whitening @ (scores - terms @ state.correction[0])[..., None]
        leverages, directions = np.linalg.eigh(design @ design.mT)
        # A score with a coefficient of its own has no residual to enlarge.
        factors = np.where(leverages < 1 - 1e-8, 1 - leverages, np.inf) ** -0.5
        enlarged = directions * factors[:, None] @ directions.mT @ design
        return design, enlarged, (residuals.mT @ enlarged)[:, 0]

    def _covariance(self, loadings: np.ndarray) -> np.ndarray:
        influence = self._subjects[2] @ loadings.T
        return influence.T @ influence

    def _degrees(self, loadings: np.ndarray) -> np.ndarray:
        """tr(G)^2 / tr(G^2), where G = diag(own) - shared shared' is never formed."""
        design, enlarged, _ = self._subjects
        degrees = np.empty(len(loadings))
        for k, row in enumerate(loadings):
            pull = enlarged @ row
            own, shared = (pull**2).sum(axis=1), (pull[:, None] @ design)[:, 0]
            lengths = (shared**2).sum(axis=1)
            degrees[k] = (own - lengths).sum() ** 2 / (own @ (own - 2 * lengths) + ((shared.T @ shared) ** 2).sum())
        return degrees


METHODS = {"satterthwaite": Satterthwaite, "kenward-roger": KenwardRoger, "sandwich": Sandwich}
