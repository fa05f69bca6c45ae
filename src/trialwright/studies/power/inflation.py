"""Whether a test's type I error is too high, judged by exact binomial tests in two stages.

One stage cannot both spare valid tests and catch poor ones: at 500 trials, a threshold that a valid test passes in all
but 1 of 5,000 studies misses a level of 9% four times in ten. So a count that is high, but not beyond doubt, is settled
by further trials. Arrays are (..., sizes): the significant trials without an effect, and the number of trials.
"""

import numpy as np
from scipy import special

FURTHER = 2  # the further trials at a doubtful n, as a multiple of the replicates
_FALSE_ALARM = 2e-4  # of each of two tests at each stage, so that a study of several analyses seldom has any
_DOUBT = 0.1  # the most that a valid test is followed up, over all n


def inflated(counts: np.ndarray, totals: np.ndarray | int, alpha: float) -> np.ndarray:
    """By a test of this n, allowing for how many there are; or of all n together, if this one is high too."""
    trials = np.broadcast_to(totals, counts.shape)
    alone = _tail(counts, trials, alpha) < _FALSE_ALARM / counts.shape[-1]
    pooled = _tail(counts.sum(axis=-1, keepdims=True), trials.sum(axis=-1, keepdims=True), alpha) < _FALSE_ALARM
    return alone | (pooled & (counts > alpha * trials))


def doubtful(counts: np.ndarray, replicates: int, alpha: float) -> np.ndarray:
    """The sizes that need further trials."""
    settled = inflated(counts, replicates, alpha).any(axis=-1, keepdims=True)
    return ~settled & (_tail(counts, replicates, alpha) < _DOUBT / counts.shape[-1])


def _tail(counts: np.ndarray, totals: np.ndarray | int, alpha: float) -> np.ndarray:
    """The chance that a valid test rejects this often or more."""
    return special.bdtrc(counts - 1, totals, alpha)
