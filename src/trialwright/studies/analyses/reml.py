"""A linear model of repeated scores with an unstructured covariance, by restricted maximum likelihood.

Every visit has its own coefficients. Subjects with the same visits share their sums of squares, so an iteration costs
the same for any number of subjects.

Closely correlated visits make the covariance ill-conditioned, and the likelihood's curvature in its entries twice as
much so. Each iteration therefore works in whitened scores, inv(L) y for the covariance L L'. The parameters are the
entries of D in L (I + D) L', in which the covariance is linear.
"""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np

_MOST_ITERATIONS = 100
_DEPENDENT = 1e-9
_SINGULAR = 1e-13  # the share of a visit's variance that the earlier visits leave, at which it is rounding error


class NotEstimable(ArithmeticError):
    """These data do not determine the model."""


@dataclass(frozen=True, eq=False)
class Estimates:
    coefficients: np.ndarray  # (terms, visits); NaN where a term is a combination of earlier ones
    covariance: np.ndarray  # of the flattened coefficients, 0 for those that are NaN
    slopes: np.ndarray  # the derivatives of X' inv(V) X in each covariance parameter
    spread: np.ndarray  # the covariance of those parameters

    def contrast(self, weights: np.ndarray) -> tuple[float, float, float]:
        """The estimate, standard error and Satterthwaite's degrees of freedom of a sum of flattened coefficients."""
        pull = self.covariance @ weights
        variance, gradient = weights @ pull, self.slopes @ pull @ pull
        estimate = weights[weights != 0] @ self.coefficients.ravel()[weights != 0]
        if np.isnan(estimate):
            return np.nan, np.nan, np.nan
        return estimate, np.sqrt(variance), 2 * variance**2 / (gradient @ self.spread @ gradient)

    def joint(self, weights: np.ndarray) -> tuple[float, float]:
        """F for several contrasts (rows), and its denominator's degrees of freedom (Fai and Cornelius 1996)."""
        axes = np.linalg.eigh(weights @ self.covariance @ weights.T)[1]
        estimates, errors, degrees = np.array([self.contrast(row) for row in axes.T @ weights]).T
        mean = (degrees / (degrees - 2)).sum() if degrees.min() > 2 else np.inf
        return float(((estimates / errors) ** 2).mean()), 2 / (1 - len(weights) / mean)


@dataclass(frozen=True, eq=False)
class _Sums:
    """By pattern of visits. The scores are what least squares at each visit leaves of them."""

    seen: np.ndarray  # (patterns, visits)
    counts: np.ndarray
    xx: np.ndarray  # (patterns, terms, terms)
    xy: np.ndarray  # (patterns, terms, visits)
    y: np.ndarray  # (patterns, visits, visits): a root of the sums of squares, y y', which keeps twice their digits
    free: np.ndarray  # (terms, visits): the coefficients that are estimated
    least_squares: np.ndarray  # (terms, visits)


@dataclass(frozen=True, eq=False)
class _State:
    """At the covariance root @ root.T. All that follows `deviance` is of the whitened scores."""

    root: np.ndarray
    whitener: np.ndarray  # its inverse
    deviance: float
    weights: np.ndarray  # each pattern's inverse covariance: a projection on what its visits show
    covariance: np.ndarray
    coefficients: np.ndarray
    residuals: np.ndarray  # (patterns, terms, visits): their products with the terms
    squares: np.ndarray  # of the residuals


def fit_unstructured(terms: np.ndarray, scores: np.ndarray) -> Estimates:
    """terms: (subjects, terms). scores: (subjects, visits), NaN where missing. Best with both of about unit size."""
    sums = _sums(terms, scores)
    together = (sums.seen.T * sums.counts) @ sums.seen
    state = _start(sums, together)
    for _ in range(_MOST_ITERATIONS):
        basis = _basis(state, together)
        gradient, observed, expected, slopes = _derivatives(sums, state, basis.reshape(len(basis), -1))
        exact = np.linalg.eigvalsh(observed)[0] > 0
        try:
            step = np.linalg.solve(observed if exact else expected, gradient)
        except np.linalg.LinAlgError:
            break
        if exact and step @ gradient < 1e-11:
            return _estimates(sums, state, slopes, 2 * np.linalg.inv(observed))
        change = np.tensordot(step, basis, 1)
        trials = (_state(sums, _moved(state.root, -change / 2**halvings)) for halvings in range(20))
        if not (lower := next((trial for trial in trials if trial and trial.deviance < state.deviance + 1e-5), None)):
            break
        state = lower
    raise NotEstimable(_failure(sums, state))


def _start(sums: _Sums, together: np.ndarray) -> _State:
    """From a regression on earlier visits; or if gaps leave too few subjects for that, from pairs of visits."""
    if (together.diagonal() <= sums.free.sum(axis=0)).any():
        raise NotEstimable("a visit has no more scores than the model has terms")
    squares = sums.y @ sums.y.mT
    pairwise = squares.sum(axis=0) / np.maximum(together, 1)
    if pairwise.diagonal().min() < 1e-20:
        raise NotEstimable("the scores at a visit do not vary, beyond what the arm and the covariates explain")
    with suppress(np.linalg.LinAlgError):
        if (root := _by_regression(sums, squares)) is not None and (state := _state(sums, root)):
            return state
    for sigma in (pairwise, np.diag(pairwise.diagonal())):
        with suppress(np.linalg.LinAlgError):
            if state := _state(sums, np.linalg.cholesky(sigma)):
                return state
    raise NotEstimable("a covariate is all but a combination of the others")


def _by_regression(sums: _Sums, squares: np.ndarray) -> np.ndarray | None:
    """Each visit on the earlier ones, in the subjects who have them all. Without gaps that is the optimum itself."""
    visits, unbroken = np.arange(sums.seen.shape[1]), np.cumprod(sums.seen, axis=1).T * 1.0
    xx, xy, yy = (np.tensordot(unbroken, products, 1) for products in (sums.xx, sums.xy, squares))
    free, coefficients = _least_squares(xx, xy)
    degrees, gaps = unbroken @ sums.counts - free.sum(axis=1), (unbroken < sums.seen.T).any()
    if (degrees <= visits * (3 if gaps else 1)).any():
        return None
    so_far = np.maximum.outer(visits, visits) <= visits[:, None, None]
    roots = np.linalg.cholesky(np.where(so_far, yy - xy.mT @ coefficients, np.eye(len(visits))))
    return np.tril(np.linalg.inv(np.linalg.inv(roots)[visits, visits] * np.sqrt(degrees)[:, None]))


def _basis(state: _State, together: np.ndarray) -> np.ndarray:
    """The changes D that the data can tell: none that only alters the covariance of visits that nobody has both of."""
    visits = len(together)
    rows, columns = np.nonzero(np.tri(visits))
    basis = np.zeros((len(rows), visits, visits))
    basis[np.arange(len(rows)), rows, columns] = basis[np.arange(len(rows)), columns, rows] = 1
    if (apart := together[rows, columns] == 0).any():
        unseen = (state.whitener @ basis[apart] @ state.whitener.T)[:, rows, columns]
        basis = np.tensordot(np.linalg.svd(unseen)[2][len(unseen) :], basis, 1)
    return basis


def _moved(root: np.ndarray, change: np.ndarray) -> np.ndarray:
    """A root of L (I + change) L', to first order. Unlike that straight line, it never leaves the positive matrices."""
    return root @ (np.tril(change, -1) + np.diag(np.exp(np.clip(change.diagonal() / 2, -3, 3))))


def _estimates(sums: _Sums, state: _State, slopes: np.ndarray, spread: np.ndarray) -> Estimates:
    """In the scores' own terms."""
    identity = np.eye(len(sums.free))
    back, forth = np.kron(identity, state.root) * sums.free.reshape(-1, 1), np.kron(identity, state.whitener)
    coefficients = np.where(sums.free, sums.least_squares + state.coefficients @ state.root.T, np.nan)
    return Estimates(coefficients, back @ state.covariance @ back.T, forth.T @ slopes @ forth, spread)


def _failure(sums: _Sums, state: _State) -> str:
    """The likelihood grows without bound if some combination of visits is fitted exactly in all who have them."""
    axes, sizes, _ = np.linalg.svd(state.root / np.linalg.norm(state.root, axis=1, keepdims=True))
    if sizes[-1] > 1e-3:
        return "the data do not determine the covariance between visits"
    involved = np.abs(axes[:, -1]) > 100 * sizes[-1]
    subjects, visits = int(sums.counts @ sums.seen[:, involved].all(axis=1)), int(involved.sum())
    if subjects < visits + sums.free[:, involved].any(axis=1).sum():
        return f"too few subjects ({subjects}) have all of {visits} visits to estimate the covariance between them"
    return "the scores at one visit follow from those at others all but exactly, so their covariance is singular"


def _sums(terms: np.ndarray, scores: np.ndarray) -> _Sums:
    seen, width = ~np.isnan(scores), terms.shape[1]
    codes = seen @ (1 << np.arange(scores.shape[1]))
    order = np.argsort(codes, kind="stable")
    firsts = np.flatnonzero(np.diff(codes[order], prepend=-1))
    patterns, filled = seen[order[firsts]], np.where(seen, scores, 0)

    free, solved = _least_squares((terms.T * seen.T[:, None]) @ terms, (filled.T @ terms)[:, :, None])
    least_squares = solved[:, :, 0].T
    blocks = np.split(np.hstack([terms, (filled - terms @ least_squares) * seen])[order], firsts[1:])
    products = np.array([block.T @ block for block in blocks])
    xx, xy, yy = products[:, :width, :width], products[:, :width, width:], products[:, width:, width:]
    sizes, axes = np.linalg.eigh(yy)
    y = axes * np.sqrt(np.maximum(sizes, 0))[:, None] * patterns[:, :, None]
    return _Sums(patterns, np.diff(firsts, append=len(order)), xx, xy, y, free.T, least_squares)


def _least_squares(xx: np.ndarray, xy: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From each visit's X'X and X'Y: which terms are free, (visits, terms), and the coefficients, 0 for the others."""
    free = _independent(xx)
    padded = np.where(free[:, :, None] & free[:, None], xx, np.eye(xx.shape[1]))
    return free, np.linalg.solve(padded, xy * free[:, :, None])


def _independent(products: np.ndarray) -> np.ndarray:
    """Which terms are no combination of the earlier ones, from each visit's X'X: (visits, terms)."""
    left, free = products.copy(), np.zeros(products.shape[:2], dtype=bool)
    for k in range(products.shape[1]):
        free[:, k] = left[:, k, k] > _DEPENDENT * products[:, k, k]
        share = free[:, k] / np.where(free[:, k], left[:, k, k], 1)
        left -= left[:, :, k, None] * left[:, None, k] * share[:, None, None]
    return free


def _state(sums: _Sums, root: np.ndarray) -> _State | None:
    """The deviance is minus twice the restricted log-likelihood, less a constant. None at a singular root."""
    if not (root.diagonal() ** 2 > _SINGULAR * (root**2).sum(axis=1)).all():
        return None
    (terms, visits), seen, whitener = sums.free.shape, sums.seen[:, None], np.linalg.inv(root)
    # A pattern's rows of the root are R'Q', so R'R is its covariance. A visit that it lacks gets a 1 of its own.
    q, r = np.linalg.qr(np.concatenate([root.T * seen, np.eye(visits) * ~seen], axis=1))
    q = q[:, :visits]
    weights, whiten = q @ q.mT, q @ np.linalg.inv(r).mT
    xy, y = sums.xy @ whiten.mT, whiten @ sums.y

    information = np.tensordot(sums.xx, weights, (0, 0)).transpose(0, 2, 1, 3).reshape(terms * visits, -1)
    span, volume = _whitened_span(sums.free, whitener)
    information = span.T @ information @ span
    try:
        logs = np.log(np.linalg.cholesky(information).diagonal()).sum() + volume
        covariance = span @ np.linalg.inv(information) @ span.T
    except np.linalg.LinAlgError:
        return None
    coefficients = (covariance @ xy.sum(axis=0).ravel()).reshape(terms, visits)
    fitted = coefficients @ weights
    residuals = xy - sums.xx @ fitted
    squares = y @ y.mT - xy.mT @ fitted - fitted.mT @ residuals
    logs += sums.counts @ np.log(np.abs(r.diagonal(0, 1, 2))).sum(axis=1)
    deviance = 2 * logs + squares.diagonal(0, 1, 2).sum()
    return _State(root, whitener, deviance, weights, covariance, coefficients, residuals, squares)


def _whitened_span(free: np.ndarray, whitener: np.ndarray) -> tuple[np.ndarray, float]:
    """Orthonormal axes for the whitened coefficients that the free ones can give, and the log of the map's volume."""
    if free.all():
        return np.eye(free.size), len(free) * np.log(whitener.diagonal()).sum()
    span, sizes = np.linalg.qr(np.kron(np.eye(len(free)), whitener)[:, free.ravel()])
    return span, np.log(np.abs(sizes.diagonal())).sum()


def _derivatives(sums: _Sums, state: _State, basis: np.ndarray) -> tuple[np.ndarray, ...]:
    """The deviance's gradient, its observed and expected curvature, and the derivatives of X' inv(V) X (negated)."""
    w, (patterns, terms, visits) = state.weights, sums.xy.shape
    counted = sums.counts[:, None, None] * w
    leverage = w @ np.tensordot(sums.xx, state.covariance.reshape(terms, visits, terms, visits), ([1, 2], [0, 2])) @ w
    gradient = basis @ (counted - state.squares - leverage).sum(axis=0).ravel()

    def traces(other: np.ndarray) -> np.ndarray:
        """The sum over patterns of tr(E_k W E_l other), for the basis matrices E."""
        return basis @ np.tensordot(w, other, (0, 0)).transpose(0, 2, 1, 3).reshape(visits**2, -1) @ basis.T

    scaled = (sums.xx.reshape(patterns, -1, 1) * w.reshape(patterns, 1, -1)).reshape(
        patterns, terms, terms, visits, visits
    )
    slopes = np.tensordot(scaled, w, (0, 0)).transpose(3, 4, 0, 2, 1, 5).reshape(visits**2, -1)
    slopes = (basis @ slopes).reshape(len(basis), terms * visits, -1)
    pulls = basis @ np.tensordot(state.residuals, w, (0, 0)).transpose(1, 2, 0, 3).reshape(visits**2, -1)
    moved = state.covariance @ slopes
    second = moved.reshape(len(basis), -1) @ moved.mT.reshape(len(basis), -1).T
    expected = traces(counted - 2 * leverage) + second
    return gradient, 2 * traces(state.squares) - 2 * pulls @ state.covariance @ pulls.T - expected, expected, slopes
