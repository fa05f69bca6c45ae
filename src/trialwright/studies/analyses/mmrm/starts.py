"""A first covariance between visits, from the residuals of least squares."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from trialwright.studies.analyses.mmrm.moments import DEPENDENT, Moments


def first_roots(moments: Moments, part: slice, free: np.ndarray) -> Iterator[np.ndarray]:
    """Cholesky factors for one group's patterns, the most promising first.

    They are from each visit's regression on the earlier ones and on the `free` terms, those with a coefficient at each
    visit; or, if gaps leave too few subjects for that, from pairs of visits; or from each visit alone.
    """
    seen, counts, products = moments.seen[part], moments.counts[0, part], moments.products[0, part]
    kept = np.concatenate([np.flatnonzero(free), moments.terms + np.arange(seen.shape[1])])
    with suppress(np.linalg.LinAlgError):
        if (root := _by_regression(seen, counts, products[:, kept[:, None], kept])) is not None:
            yield root
    squares = products[:, moments.terms :, moments.terms :].sum(axis=0) / np.maximum(seen.T * counts @ seen, 1)
    with suppress(np.linalg.LinAlgError):
        yield np.linalg.cholesky(squares)
    yield np.diag(np.sqrt(np.where(squares.diagonal() > 0, squares.diagonal(), squares.max())))


def _by_regression(seen: np.ndarray, counts: np.ndarray, products: np.ndarray) -> np.ndarray | None:
    """In the subjects who have all visits so far. Without gaps, and with all terms free, that is the optimum itself."""
    visits, unbroken = np.arange(seen.shape[1]), np.cumprod(seen, axis=1).T * 1.0
    sums = (unbroken @ products.reshape(len(products), -1)).reshape(-1, *products.shape[1:])
    least, degrees = DEPENDENT * sums.diagonal(0, 1, 2), unbroken @ counts
    for term in range(products.shape[1] - len(visits)):
        is_new = sums[:, 0, 0] > least[:, term]
        column = sums[:, 1:, :1]
        sums = sums[:, 1:, 1:] - column * column.mT / np.where(is_new, sums[:, 0, 0], np.inf)[:, None, None]
        degrees -= is_new
    if (degrees <= visits * (3 if (unbroken < seen.T).any() else 1)).any():
        return None
    so_far = np.maximum.outer(visits, visits) <= visits[:, None, None]
    roots = np.linalg.cholesky(np.where(so_far, sums, np.eye(len(visits))))
    return np.linalg.inv(np.linalg.inv(roots)[visits, visits] * np.sqrt(degrees)[:, None]) * (visits <= visits[:, None])
