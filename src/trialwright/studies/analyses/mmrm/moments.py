"""Sums of squares by pattern of visits, which are all that REML needs. An iteration then costs the same for any number
of subjects.

A subject's mean at the visits is `terms @ coefficients`, with a coefficient for each term and visit. A model ties some
of those together, and fixes others at 0: it lets the flattened coefficients range over the columns of a `span`.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np
from scipy.linalg import lapack

from trialwright.studies.analyses.visit_scores import distinct_codes

DEPENDENT = 1e-9  # the share of a column's sum of squares that the others leave, at which it is a combination of them


@dataclass(frozen=True, eq=False)
class Moments:
    """The scores in it are what least squares leaves of them. A sample is the trial itself, or it less one subject."""

    seen: np.ndarray  # (patterns, visits)
    groups: np.ndarray  # (patterns,), in order; each group has its own covariance
    counts: np.ndarray  # (samples, patterns)
    products: np.ndarray  # (samples, patterns, terms + visits, terms + visits), of `rows`
    rows: np.ndarray  # (subjects, terms + visits), with 0 for a missing score
    patterns: np.ndarray  # each subject's
    least_squares: np.ndarray  # (terms, visits)
    span: np.ndarray  # (terms x visits, rank), scaled so that least squares' X'X is the identity
    log_volume: float  # the log determinant of X'X before that
    aliases: np.ndarray  # (terms x visits, any): changes of the coefficients that the model allows and no score shows
    ridge: float = 0.0  # a share of the information, for samples that may have lost a level's only subject

    @property
    def terms(self) -> int:
        return len(self.least_squares)

    @cached_property
    def parts(self) -> list[slice]:
        """Each group's patterns."""
        edges = self.groups.searchsorted(np.arange(self.groups[-1] + 2)).tolist()
        return [slice(*ends) for ends in pairwise(edges)]

    @cached_property
    def pairs(self) -> np.ndarray:
        """(patterns, visits, visits): whether it has both."""
        return self.seen[:, :, None] & self.seen[:, None]

    @cached_property
    def term_products(self) -> np.ndarray:
        """(samples, patterns, terms x terms)."""
        return self.products[:, :, : self.terms, : self.terms].reshape(*self.counts.shape, -1)

    def for_patterns(self, by_group: np.ndarray) -> np.ndarray:
        """From a second axis of groups to one that broadcasts against the patterns."""
        return by_group if by_group.shape[1] == 1 else by_group[:, self.groups]

    def few_subjects(self) -> tuple[np.ndarray, np.ndarray]:
        """The terms and patterns of subjects with the trial's sums of squares: a large pattern's are made up."""
        large = self.counts[0] > self.terms
        crossed, real = self.products[0, large, : self.terms, : self.terms], ~large[self.patterns]
        sizes = np.sqrt(np.maximum(crossed.sum(axis=0).diagonal(), 1e-300))
        shares, directions = np.linalg.eigh(crossed / sizes / sizes[:, None])
        made_up = (directions * np.sqrt(np.maximum(shares, 0))[:, None]).mT.reshape(-1, self.terms) * sizes
        patterns = np.concatenate([large.nonzero()[0].repeat(self.terms), self.patterns[real]])
        return np.concatenate([made_up, self.rows[real, : self.terms]]), patterns

    def without(self, subjects: np.ndarray) -> "Moments":
        """A sample for each of these subjects, which lacks that one."""
        samples, rows = np.arange(len(subjects)), self.rows[subjects]
        counts, products = (np.repeat(own, len(subjects), axis=0) for own in (self.counts, self.products))
        counts[samples, self.patterns[subjects]] -= 1
        products[samples, self.patterns[subjects]] -= rows[:, :, None] * rows[:, None]
        return replace(self, counts=counts, products=products, ridge=DEPENDENT)

    def samples(self, kept: np.ndarray) -> "Moments":
        return replace(self, counts=self.counts[kept], products=self.products[kept])

    def estimable(self, weights: np.ndarray) -> np.ndarray:
        """Which rows of weights on the flattened coefficients have a sum that the data determine."""
        if not self.aliases.size:
            return np.ones(len(weights), dtype=bool)
        reach = np.linalg.norm(weights @ self.span, axis=1)
        return np.abs(weights @ self.aliases).max(axis=1) <= 1e-4 * reach


def moments_of(terms: np.ndarray, scores: np.ndarray, span: np.ndarray, groups: np.ndarray | None = None) -> Moments:
    """terms: (subjects, terms). scores: (subjects, visits), NaN where missing. groups: each subject's, from 0."""
    seen, (width, visits) = ~np.isnan(scores), (terms.shape[1], scores.shape[1])
    filled, by_visit = np.where(seen, scores, 0), span.reshape(width, visits, -1).swapaxes(0, 1)
    crossed = ((terms.T * seen.T[:, None]) @ terms @ by_visit).swapaxes(0, 1).reshape(span.shape)
    span, log_volume, aliases = _independent_axes(span, span.T @ crossed)
    least_squares = (span @ ((terms.T @ filled).ravel() @ span)).reshape(width, visits)
    rows = np.concatenate([terms, (filled - terms @ least_squares) * seen], axis=1)

    codes = seen @ (1 << np.arange(visits))
    if groups is not None:
        codes += groups << visits
    distinct, patterns = distinct_codes(codes)
    counts = np.bincount(patterns)
    in_order = rows[patterns.astype(np.min_scalar_type(len(distinct))).argsort(kind="stable")]
    blocks = (in_order[first:last] for first, last in pairwise([0, *counts.cumsum().tolist()]))
    return Moments(
        (distinct[:, None] >> np.arange(visits) & 1).astype(bool),
        distinct >> visits,
        counts[None] * 1.0,
        np.array([[block.T.dot(block) for block in blocks]]),
        rows,
        patterns,
        least_squares,
        span,
        log_volume,
        aliases,
    )


def _independent_axes(span: np.ndarray, crossed: np.ndarray) -> tuple[np.ndarray, float, np.ndarray]:
    """`span`, `log_volume` and `aliases` of `Moments`, by a pivoted Cholesky factor of X'X."""
    sizes = np.sqrt(np.where(crossed.diagonal() > 0, crossed.diagonal(), 1))
    factor, pivots, rank, _ = lapack.dpstrf(crossed / sizes / sizes[:, None], tol=DEPENDENT)
    columns, upper = (span / sizes)[:, pivots - 1], np.arange(rank)[:, None] <= np.arange(rank)
    axes = columns[:, :rank] @ (lapack.dtrtri(factor[:rank, :rank])[0] * upper) if rank else columns[:, :0]
    log_volume = 2 * np.log(factor.diagonal()[:rank] * sizes[pivots[:rank] - 1]).sum()
    return axes, float(log_volume), columns[:, rank:] - axes @ factor[:rank, rank:]
