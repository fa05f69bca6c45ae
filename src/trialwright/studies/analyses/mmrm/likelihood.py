"""The restricted likelihood and its derivatives, for many samples at once.

With V the covariance of all scores, P = inv(V) - inv(V) X inv(X' inv(V) X) X' inv(V), and V_k the derivative of V in
a step k, the deviance's gradient is tr(P V_k) - y'P V_k P y. Its expected curvature is tr(P V_k P V_l), and the
observed one is 2 y'P V_k P V_l P y less that (Harville 1977).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise

import numpy as np

from trialwright.studies.analyses.mmrm.covariances import Structure, identity
from trialwright.studies.analyses.mmrm.moments import Moments

_SINGULAR = 1e-13  # the share of a visit's variance that the earlier visits leave, at which it is rounding error


@dataclass(frozen=True, eq=False)
class Covariance:
    """A structure and its parameters for each group. The parameters' first axis is the sample."""

    structures: Sequence[Structure]
    parameters: Sequence[np.ndarray]

    @cached_property
    def roots(self) -> np.ndarray:
        """(samples, groups, visits, visits)."""
        return np.array([own.root(at) for own, at in zip(self.structures, self.parameters, strict=True)]).swapaxes(0, 1)

    @cached_property
    def bases(self) -> list[np.ndarray]:
        return [own.basis(at) for own, at in zip(self.structures, self.parameters, strict=True)]

    @cached_property
    def steps(self) -> list[slice]:
        """Each group's part of a step."""
        return [slice(*ends) for ends in pairwise(accumulate((own.shape[-2] for own in self.bases), initial=0))]

    @cached_property
    def unexplained(self) -> np.ndarray:
        """For each sample, the least share of a visit's variance that the earlier ones leave."""
        squares = self.roots**2
        return (squares.diagonal(0, 2, 3) / np.maximum(squares.sum(axis=3), 1e-300)).min(axis=(1, 2))

    @property
    def is_regular(self) -> np.ndarray:
        return self.unexplained > _SINGULAR

    def moved(self, step: np.ndarray) -> "Covariance":
        parts = zip(self.structures, self.parameters, self.steps, strict=True)
        return Covariance(self.structures, [own.moved(at, step[:, part]) for own, at, part in parts])

    def samples(self, kept: np.ndarray) -> "Covariance":
        return Covariance(self.structures, [at[kept] for at in self.parameters])


@dataclass(frozen=True, eq=False)
class State:
    """Generalised least squares at a covariance. The first axis of each array is the sample."""

    moments: Moments
    covariance: Covariance
    weights: np.ndarray  # (patterns, visits, visits): the inverse covariance of each pattern's visits; 0 elsewhere
    log_determinants: np.ndarray  # of V and of X' inv(V) X, added
    axes: np.ndarray  # (terms x visits, rank): along these the coefficients' estimates are independent, with variance 1
    correction: np.ndarray  # (terms, visits): the coefficients less those of least squares

    @property
    def coefficients(self) -> np.ndarray:
        return self.moments.least_squares + self.correction

    @cached_property
    def residual_products(self) -> tuple[np.ndarray, np.ndarray]:
        """For each pattern, of the terms with the residuals, and of those with themselves; only at its own visits."""
        products, (samples, terms, visits) = self.moments.products, self.correction.shape
        to_residuals = np.empty((samples, terms + visits, visits))
        to_residuals[:, :terms], to_residuals[:, terms:] = -self.correction, identity(visits)
        half = products.reshape(len(products), -1, terms + visits) @ to_residuals
        half = half.reshape(samples, -1, terms + visits, visits)
        return half[:, :, :terms], to_residuals.mT[:, None] @ half

    @cached_property
    def deviance(self) -> np.ndarray:
        """Minus twice the restricted log-likelihood, less a constant."""
        squares = (self.weights * self.residual_products[1]).sum(axis=(1, 2, 3))
        return self.log_determinants + squares

    @cached_property
    def whitening(self) -> np.ndarray:
        """(patterns, visits, visits): L' times the weights. It takes a pattern's scores to whitened ones."""
        return self._pattern_roots.mT @ self.weights

    @cached_property
    def projections(self) -> np.ndarray:
        """(patterns, visits, visits): the weights of whitened scores, a projection on what the pattern shows."""
        return self.whitening @ self._pattern_roots

    @cached_property
    def _pattern_roots(self) -> np.ndarray:
        return self.moments.for_patterns(self.covariance.roots)

    @cached_property
    def leverage(self) -> np.ndarray:
        """(patterns, visits, visits): the covariance of whitened fitted values, summed over the pattern's subjects."""
        samples, terms, visits = self.correction.shape
        spread = (self.axes @ self.axes.mT).reshape(samples, terms, visits, terms, visits)
        sums = self.moments.term_products @ spread.swapaxes(2, 3).reshape(samples, terms**2, -1)
        return self.whitening @ sums.reshape(samples, -1, visits, visits) @ self.whitening.mT


def pattern_weights(covariances: np.ndarray, pairs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The inverse and the log determinant of each covariance at the visits of its pattern (see `Moments.pairs`)."""
    factor, logs = _inverse_factor(np.where(pairs, covariances, identity(pairs.shape[-1])))
    return factor.mT @ factor * pairs, logs


def _inverse_factor(matrices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """F with F'F the inverse, and the log determinant. A plain inverse would lose its least eigenvalues to rounding."""
    root = np.linalg.cholesky(matrices)
    return np.linalg.inv(root), 2 * np.log(root.diagonal(0, -2, -1)).sum(axis=-1)


def state_at(moments: Moments, covariance: Covariance) -> State:
    """Either may have one sample, which then serves all of the other's. The covariance must be regular."""
    (terms, visits), span = moments.least_squares.shape, moments.span
    covariances = covariance.roots @ covariance.roots.mT
    weights, logs = pattern_weights(moments.for_patterns(covariances), moments.pairs)
    crossed = moments.term_products.mT @ weights.reshape(*weights.shape[:2], -1)
    crossed = crossed.reshape(-1, terms, terms, visits, visits).swapaxes(2, 3).reshape(-1, len(span), len(span))
    information = span.T @ crossed @ span
    if moments.ridge:
        diagonal = np.einsum("sii->si", information)
        diagonal += moments.ridge / covariances.max(axis=(1, 2, 3))[:, None]
    factor, log_information = _inverse_factor(information)
    axes = span @ factor.mT
    pull = (moments.products[:, :, :terms, terms:] @ weights).sum(axis=1).reshape(len(axes), 1, -1)
    correction = (pull @ axes @ axes.mT).reshape(-1, terms, visits)
    return State(moments, covariance, weights, (moments.counts * logs).sum(axis=1) + log_information, axes, correction)


@dataclass(frozen=True, eq=False)
class Derivatives:
    """Of the deviance, in the steps of all groups.

    One small term of the curvatures takes as long as all the rest. Here it has the value that it would have if every
    coefficient were free and nobody missed a visit, which is near enough for Newton's method. `Slopes` has it exactly.
    """

    gradient: np.ndarray
    observed: np.ndarray
    state: State

    @property
    def expected(self) -> np.ndarray:
        state = self.state
        return _traces(state, state.moments.counts[..., None, None] * state.projections - state.leverage)


def derivatives_at(state: State) -> Derivatives:
    moments, covariance, whitening = state.moments, state.covariance, state.whitening
    (samples, terms, visits), (with_terms, squares) = state.correction.shape, state.residual_products
    squares = whitening @ squares @ whitening.mT
    excess = moments.counts[..., None, None] * state.projections - state.leverage - squares
    observed, with_terms = _traces(state, squares - excess), with_terms @ whitening.mT
    gradients, pulls = [], []
    for group, (part, basis, steps) in enumerate(zip(moments.parts, covariance.bases, covariance.steps, strict=True)):
        total = excess[:, part].sum(axis=1)
        gradients.append((basis @ total.reshape(samples, -1, 1))[..., 0])
        observed[:, steps, steps] += covariance.structures[group].bend(covariance.parameters[group], total)
        pull = _summed_products(whitening[:, part], with_terms[:, part]).transpose(0, 1, 4, 3, 2)
        pulls.append(basis @ pull.reshape(samples, visits**2, terms * visits) @ state.axes)
    pull = np.concatenate(pulls, axis=1)
    return Derivatives(np.concatenate(gradients, axis=1), observed - 2 * pull @ pull.mT, state)


@dataclass(frozen=True, eq=False)
class Slopes:
    """How the information on the coefficients, along `State.axes`, changes with the covariance; for one sample."""

    rows: np.ndarray  # (rows, visits, rank): whitened X of a few made-up subjects with the real ones' sums of squares
    patterns: np.ndarray  # of those
    slopes: np.ndarray  # (steps, rank, rank): X' inv(V) V_k inv(V) X
    shortfall: np.ndarray  # (steps, steps): what `Derivatives.observed` lacks


def slopes_at(state: State) -> Slopes:
    moments, (terms, visits) = state.moments, state.moments.least_squares.shape
    axes, (made_up, patterns) = state.axes[0], moments.few_subjects()
    rank = axes.shape[1]
    rows = state.whitening[0, patterns] @ (made_up @ axes.reshape(terms, -1)).reshape(len(made_up), visits, rank)
    slopes = []
    for group, basis in enumerate(state.covariance.bases):
        own = rows[moments.groups[patterns] == group].reshape(-1, visits * rank)
        products = (own.T @ own).reshape(visits, rank, visits, rank).swapaxes(1, 2)
        slopes.append(basis.reshape(-1, visits**2) @ products.reshape(visits**2, -1))
    flat = np.concatenate(slopes)
    shortfall = _traces(state, state.leverage)[0] - flat @ flat.T
    return Slopes(rows, patterns, flat.reshape(len(flat), rank, rank), shortfall)


def _summed_products(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """[sample, i, j, k, l] is the sum over patterns of first[i, j] second[k, l]."""
    products = first.reshape(*first.shape[:2], -1).mT @ second.reshape(*second.shape[:2], -1)
    return products.reshape(-1, *first.shape[2:], *second.shape[2:])


def _traces(state: State, matrices: np.ndarray) -> np.ndarray:
    """(samples, steps, steps): the sum over patterns of tr(E_k W E_l M), for their projections W and matrices M."""
    covariance, cells = state.covariance, matrices.shape[-1] ** 2
    traces = np.zeros((len(matrices), covariance.steps[-1].stop, covariance.steps[-1].stop))
    for part, basis, steps in zip(state.moments.parts, covariance.bases, covariance.steps, strict=True):
        products = _summed_products(state.projections[:, part], matrices[:, part]).swapaxes(2, 3)
        traces[:, steps, steps] = basis @ products.reshape(-1, cells, cells) @ basis.mT
    return traces
