"""Small symmetric matrices as formulas, so that a kernel solves one in each lane."""

from collections.abc import Callable

import casadi as ca
from casadi import SX

from trialwright.expressions.lowering import column


def triangle(matrix: SX) -> SX:
    """The lower triangle as a column."""
    return column([matrix[j:, j] for j in range(matrix.size1())])


def symmetric(entries: SX, size: int) -> SX:
    """The inverse of `triangle`."""
    return ca.tril2symm(SX(ca.Sparsity.lower(size), entries)) if size else SX(0, 0)


def decompose(matrix: SX, mend: Callable[[SX], SX] = lambda pivot: pivot) -> tuple[SX, SX]:
    """(inv(L), D), where matrix = L diag(D) L' and L is unit lower triangular, once each pivot has been mended."""
    size = matrix.size1()
    inverse, pivots, rest = SX.eye(size), [], matrix
    for j in range(size):
        pivots.append(mend(rest[0, 0]))
        if j + 1 < size:
            multipliers = rest[1:, 0] / pivots[j]
            rest = rest[1:, 1:] - multipliers @ rest[1:, 0].T
            inverse[j + 1 :, :] -= multipliers @ inverse[j, :]
    return inverse, column(pivots)


def positive(pivot: SX) -> SX:
    """Makes an indefinite Hessian positive definite, so that Newton's step goes downhill. Others stay as they are."""
    return ca.if_else(pivot > 1e-3, pivot, ca.fmax(-pivot, 1))


def invert(inverse_lower: SX, pivots: SX) -> SX:
    return symmetric(triangle(inverse_lower.T @ (ca.diag(1 / pivots) @ inverse_lower)), pivots.numel())
