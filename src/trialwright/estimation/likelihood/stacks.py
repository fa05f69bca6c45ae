"""A small matrix for each unit, with the units as the last axis. LAPACK would spend its time on the calls."""

import numpy as np


def inverses(matrices: np.ndarray) -> np.ndarray:
    """By Gauss-Jordan elimination without pivoting, which suits triangular and positive definite matrices."""
    work = np.array(matrices, order="C")
    for k in range(len(work)):
        column, scale = work[:, k].copy(), 1 / work[k, k]
        work[:, k], work[k, k], column[k] = 0, 1, 0
        work[k] *= scale
        work -= column[:, None] * work[k]
    return work


def inverses_by_row(matrices: np.ndarray) -> np.ndarray:
    """The same, with the units as the first axis."""
    return np.ascontiguousarray(inverses(matrices.T).T)
