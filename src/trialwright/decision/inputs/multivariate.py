"""Correlated inputs from a mean and a covariance, as a regression reports them."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from trialwright.covariances import square_root
from trialwright.decision.checks import numbers
from trialwright.decision.inputs.quantiles import Distribution
from trialwright.errors import InputError

# How far a correlation, or an eigenvalue of their matrix, may be off because a covariance was printed with few digits.
_ROUNDING = 1e-3


class MultivariateNormal(Distribution):
    """By `mean` and `covariance`, or the covariance's triangular `cholesky` factor.

    If the mean or the matrix has names, the node is a mapping by those names; if not, an array, as in `b[0]`.
    One triangle of a covariance is enough, with the other empty.
    """

    def __init__(self, mean: Any, covariance: Any = None, *, cholesky: Any = None) -> None:
        if (covariance is None) == (cholesky is None):
            raise InputError("MultivariateNormal needs exactly one of covariance= and cholesky=.")
        given = cholesky if covariance is None else covariance
        named = isinstance(mean, Mapping) or (isinstance(mean, pd.Series) and not _numbered(mean.index))
        labels = list(given.columns) if isinstance(given, pd.DataFrame) and not _numbered(given.columns) else None
        self._names = labels or (list(mean.keys()) if named else None)
        if named and set(mean.keys()) != set(self._names or ()):
            raise InputError(f"The mean is of {list(mean.keys())}, but the matrix of {labels}.")
        if labels and set(given.index) == set(labels):
            given = given.loc[labels]
        self._mean = np.atleast_1d(numbers([mean[name] for name in self._names or ()] if named else mean, "A mean"))
        self.width = len(self._mean)
        matrix = _square(given, self._mean.shape)
        self._root = _root(_symmetric(matrix) if cholesky is None else _from_factor(matrix))

    def draw(self, deviates: np.ndarray) -> Any:
        return self._shaped(self._mean[:, None] + self._root @ deviates)

    def central(self) -> Any:
        return self._shaped(self._mean[:, None])

    def ends(self, tail: float) -> dict[tuple[Any, ...], Any]:
        reach = np.outer(np.linalg.norm(self._root, axis=1), special.ndtri([tail, 1 - tail]))
        parts = [(name,) for name in self._names or range(self.width)]
        return dict(zip(parts, self._mean[:, None] + reach, strict=True))

    def _shaped(self, rows: np.ndarray) -> Any:
        return rows if self._names is None else dict(zip(self._names, rows, strict=True))


def _numbered(labels: pd.Index) -> bool:
    return list(labels) == list(range(len(labels)))


def _square(given: Any, shape: tuple[int, ...]) -> np.ndarray:
    """The matrix, with NaN in its empty cells. Rows that grow by one number each are a lower triangle."""
    try:
        if isinstance(given, list | tuple) and [len(row) for row in given] == list(range(1, len(given) + 1)):
            given = [[*row, *[np.nan] * (len(given) - len(row))] for row in given]
        matrix = pd.DataFrame(given).to_numpy(dtype=float, na_value=np.nan)
    except (TypeError, ValueError):
        raise InputError("A covariance is a table of numbers. If a column holds names, make it the index.") from None
    if matrix.shape != shape * 2:
        raise InputError(
            f"The mean has {np.prod(shape)} numbers, but the matrix is {len(matrix)} by {matrix.shape[1]}."
        )
    return matrix


def _symmetric(matrix: np.ndarray) -> np.ndarray:
    matrix = numbers(np.where(np.isnan(matrix), matrix.T, matrix), "Each entry of a covariance")
    sds = np.sqrt(numbers(matrix.diagonal(), "A variance", 0))
    if (uneven := np.abs(matrix - matrix.T) > _ROUNDING * np.outer(sds, sds)).any():
        row, column = np.argwhere(uneven)[0]
        raise InputError(
            f"The covariance has {matrix[row, column]:g} in row {row + 1}, column {column + 1}, but "
            f"{matrix[column, row]:g} in the mirrored place. If it is a Cholesky factor, pass it as cholesky=; if it "
            "is one triangle, leave the other empty."
        )
    return (matrix + matrix.T) / 2


def _from_factor(matrix: np.ndarray) -> np.ndarray:
    """A spreadsheet's factor is lower triangular, and R's chol() upper."""
    factor = numbers(np.where(np.isnan(matrix), 0, matrix), "Each entry of a Cholesky factor")
    if np.triu(factor, 1).any() and np.tril(factor, -1).any():
        raise InputError("A Cholesky factor is triangular. If this is the covariance itself, pass it as covariance=.")
    return factor.T @ factor if np.triu(factor, 1).any() else factor @ factor.T


def _root(covariance: np.ndarray) -> np.ndarray:
    scale = np.where((sds := np.sqrt(covariance.diagonal())) > 0, sds, 1)
    eigenvalues = np.linalg.eigvalsh(covariance / np.outer(scale, scale))
    if eigenvalues[0] < -_ROUNDING:
        raise InputError(
            f"No inputs can have this covariance: its correlations have the eigenvalue {eigenvalues[0]:.3g}. Check its "
            "entries, and that its diagonal holds variances and not standard errors."
        )
    return square_root(covariance)
