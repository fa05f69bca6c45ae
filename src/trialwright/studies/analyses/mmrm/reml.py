"""Restricted maximum likelihood by Newton's method: of a trial, and of many samples that are nearly that trial."""

import math
from dataclasses import dataclass

import numpy as np

from trialwright.chunks import chunks
from trialwright.studies.analyses.mmrm.covariances import is_positive, structure_for
from trialwright.studies.analyses.mmrm.likelihood import (
    Covariance,
    Derivatives,
    Slopes,
    State,
    derivatives_at,
    slopes_at,
    state_at,
)
from trialwright.studies.analyses.mmrm.moments import Moments
from trialwright.studies.analyses.mmrm.starts import first_roots

_MOST_ITERATIONS = 100
_MOST_HALVINGS = 20
_ROUGH_ITERATIONS = 6  # after which a search that has not ended pays for the exact curvature
_TOLERANCE = 1e-9  # twice the fall in deviance that one more step promises
_SLACK = 1e-5  # a rise in deviance that may be rounding error
_ROUNDING = 1e-15  # of a whitened score's square, times the share of its variance that earlier visits leave
_CONSTANT = 1e-20  # the residuals' variance, as a share of the scores' mean square, that is only rounding error
# What is left of the way from the trial's covariance to a sample's. The covariance is a small part of an estimate's
# change, and the errors average out: this moves a jackknife's standard error by about 1 in 100,000.
_SAMPLE_TOLERANCE = 3e-3
_BATCH = 200_000  # numbers


class NotEstimable(ArithmeticError):
    """These data do not determine the model."""


@dataclass(frozen=True, eq=False)
class Optimum:
    state: State
    slopes: Slopes
    spread: np.ndarray  # the covariance of the covariance's own estimate, in its steps

    @property
    def moments(self) -> Moments:
        return self.state.moments

    @property
    def axes(self) -> np.ndarray:
        return self.state.axes[0]

    @property
    def size(self) -> int:
        """About how many numbers are in the largest arrays of one sample's fit."""
        return self.moments.products.size + len(self.axes) ** 2 + self.moments.seen.shape[1] ** 4

    @property
    def loglik(self) -> float:
        """Restricted, with every constant, and with factors coded by indicators as R and SAS have them."""
        scores = self.moments.counts[0] @ self.moments.seen.sum(axis=1)
        constant = self.moments.log_volume + (scores - self.moments.span.shape[1]) * math.log(2 * math.pi)
        return float(-(self.state.deviance[0] + constant) / 2)


def fit(moments: Moments, structure: str, free: np.ndarray) -> Optimum:
    """`free` says which terms have a coefficient at each visit."""
    _check_scores(moments, own_variances=structure.startswith(("unstructured", "heterogeneous")))
    covariance = _start(moments, structure, free)
    try:
        state = state_at(moments, covariance)
        for iteration in range(_MOST_ITERATIONS):
            derivatives = derivatives_at(state)
            tolerance = _TOLERANCE + len(moments.rows) * (_ROUNDING / state.covariance.unexplained[0]) ** 2
            step, promise = _newton(derivatives)
            if promise[0] < tolerance or iteration >= _ROUGH_ITERATIONS:
                slopes = slopes_at(state)
                step, promise = _newton(derivatives, slopes.shortfall)
                if promise[0] < tolerance:
                    return Optimum(state, slopes, 2 * np.linalg.inv(derivatives.observed[0] + slopes.shortfall))
            if (lower := _descended(state, step)) is None:
                break
            state, covariance = lower, lower.covariance
    except np.linalg.LinAlgError:
        pass
    raise NotEstimable(_failure(moments, covariance, structure, free))


def refit(optimum: Optimum, samples: Moments) -> tuple[np.ndarray, np.ndarray]:
    """Each sample's coefficients (terms, visits) and the roots of its covariances (groups, visits, visits)."""
    count, failure = len(samples.counts), "the covariance between visits rests on a single subject"
    state = state_at(samples, optimum.state.covariance)
    coefficients, roots = state.coefficients, state.covariance.roots.repeat(count, axis=0)
    # A sample's first step promises about twice the number of steps over that of subjects.
    pending, tolerance = np.arange(count), _SAMPLE_TOLERANCE**2 * len(optimum.spread) / len(samples.rows)
    try:
        for _ in range(_MOST_ITERATIONS):
            step, promise = _newton(derivatives_at(state), optimum.slopes.shortfall)
            unfinished = ~(promise < tolerance)
            coefficients[pending], roots[pending] = state.coefficients, state.covariance.roots
            if not len(pending := pending[unfinished]):
                return coefficients, roots
            if (lower := _descended(state, step, unfinished)) is None:
                break
            state = lower
    except np.linalg.LinAlgError:
        pass
    raise NotEstimable(failure)


def batches(samples: int, size: int) -> list[slice]:
    """So many samples at a time, each of so many numbers, that their arrays stay in the processor's cache."""
    return list(chunks(samples, max(_BATCH // size, 1)))


def _newton(derivatives: Derivatives, shortfall: np.ndarray | float = 0.0) -> tuple[np.ndarray, np.ndarray]:
    """Each sample's step, and twice the fall that it promises: infinite where the deviance is not convex."""
    curvature, gradient = derivatives.observed + shortfall, derivatives.gradient
    if not (convex := is_positive(curvature)).all():
        curvature = np.where(convex[:, None, None], curvature, derivatives.expected - shortfall)
    step = -np.linalg.solve(curvature, gradient[..., None])[..., 0]
    return step, np.where(convex, -(step * gradient).sum(axis=1), np.inf)


def _descended(state: State, step: np.ndarray, kept: np.ndarray | None = None) -> State | None:
    """The state of the kept samples after their steps, each halved until it lowers the deviance."""
    moments, covariance, deviance = state.moments, state.covariance, state.deviance
    if kept is not None and not kept.all():
        moments, step, deviance = moments.samples(kept), step[kept], deviance[kept]
        covariance = covariance.samples(kept) if len(covariance.roots) > 1 else covariance
    slack = _SLACK + len(moments.rows) * _ROUNDING / covariance.unexplained
    for _ in range(_MOST_HALVINGS):
        moved = covariance.moved(step)
        if (fine := moved.is_regular).all():
            trial = state_at(moments, moved)
            if (fine := trial.deviance < deviance + slack).all():
                return trial
        step = np.where(fine[:, None], step, step / 2)
    return None


def _start(moments: Moments, name: str, free: np.ndarray) -> Covariance:
    structures, parameters = [], []
    for part in moments.parts:
        structures.append(structure := structure_for(name, moments.seen[part].T @ moments.seen[part]))
        starts = (structure.start(root)[None] for root in first_roots(moments, part, free))
        parameters.append(next(own for own in starts if Covariance([structure], [own]).is_regular[0]))
    return Covariance(structures, parameters)


def _check_scores(moments: Moments, own_variances: bool) -> None:
    """Each variance needs more scores than the model has coefficients for them, and scores that it does not fit."""
    terms, visits = moments.least_squares.shape
    span = moments.span.reshape(terms, visits, -1).swapaxes(0, 1)
    for part in moments.parts:
        seen, products = moments.seen[part].T * 1.0, moments.products[0, part]
        counts = seen @ moments.counts[0, part]
        crossed = (seen @ products[:, :terms, :terms].reshape(len(products), -1)).reshape(visits, terms, terms)
        fitted = (crossed @ moments.least_squares.T[:, :, None])[..., 0] * moments.least_squares.T
        spare = counts - (crossed @ span * span).sum(axis=(1, 2))
        varying = products.sum(axis=0).diagonal()[terms:] > _CONSTANT * fitted.sum()
        enough = np.all if own_variances else np.any
        if not enough(spare > 1e-6):
            raise NotEstimable("a visit has no more scores than the model has terms")
        if not enough(varying):
            raise NotEstimable("the scores at a visit do not vary, beyond what the arm and the covariates explain")


def _failure(moments: Moments, covariance: Covariance, structure: str, free: np.ndarray) -> str:
    """The likelihood grows without bound if some combination of visits is fitted exactly in all who have them."""
    for root, part in zip(covariance.roots[0], moments.parts, strict=True):
        axes, sizes, _ = np.linalg.svd(root / np.linalg.norm(root, axis=1, keepdims=True))
        if sizes[-1] > 1e-3:
            continue
        involved = np.abs(axes[:, -1]) > 100 * sizes[-1]
        subjects = int(moments.counts[0, part] @ moments.seen[part][:, involved].all(axis=1))
        if structure == "unstructured" and subjects < (visits := involved.sum()) + free.sum():
            return (
                f"too few subjects ({subjects}) have all of {visits} visits to estimate the covariance between them, "
                "though a simpler one may fit (covariance=, --covariance)"
            )
        return "the scores at one visit follow from those at others all but exactly, so their covariance is singular"
    return "the data do not determine the covariance between visits"
