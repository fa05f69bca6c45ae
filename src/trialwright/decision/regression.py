"""The expected value of responses given some inputs, by penalised regression on products of splines.

The function is a sum of terms: a curve in each input, a surface in each pair, and so on. Each term has a penalty of its
own, estimated from the draws, so a term with no effect drops out. A full tensor product would need 12^inputs columns;
this one starts with the smoothest products, and adds those others that the residuals call for. The draws are read only
to form cross-products, so time is linear in their number and the design is never held whole.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations, islice
from math import log, prod

import numpy as np
from scipy.linalg import lapack

from trialwright.decision.bases import Basis, basis
from trialwright.errors import InputError

FEWEST_DRAWS = 50
MOST_INPUTS = 200
_ROWS = 20_000  # columns are chosen on so many draws, and the rest are read so many at a time
_FIRST_COLUMNS = 260
_ROUNDS, _NEW_COLUMNS = 3, 50
# The greatest product of orders in a column of 1, 2, 3 or 4 inputs, from generous to bare.
_LIMITS = ((27, 8, 3, 1), (11, 8, 3, 1), (11, 4, 2, 1), (8, 2, 1), (6, 1, 1), (5, 1), (3,), (1,))

Column = tuple[int, ...]  # the functions that it multiplies; () is the constant


@dataclass(frozen=True)
class Fitted:
    """Expected responses (responses, draws), and the effective number of coefficients behind each of them."""

    values: np.ndarray
    freedom: float


def expected(responses: np.ndarray, inputs: Sequence[np.ndarray]) -> Fitted:
    """E[responses | inputs] at each draw. Responses are (responses, draws); an input of integers is one of labels."""
    size = responses.shape[1]
    if size < FEWEST_DRAWS:
        raise InputError(f"Regression needs at least {FEWEST_DRAWS} draws, and thousands to be precise, not {size}.")
    if len(inputs) > MOST_INPUTS:
        raise InputError(f"A group may have up to {MOST_INPUTS} inputs, not {len(inputs)}.")
    means = responses.mean(axis=1, keepdims=True)
    # Principal components are fitted, so that strategies which move together share their smoothing.
    centered = responses - means
    variances, directions = np.linalg.eigh(centered @ centered.T / size)
    varies = variances > 1e-12 * variances[-1]
    inputs = [values for values in inputs if np.ptp(values) > 1e-12 * np.abs(values).max()]
    if not inputs or variances[-1] <= 0:
        return Fitted(np.broadcast_to(means, responses.shape), 0.0)
    spreads = np.sqrt(variances[varies])
    components = (directions[:, varies] / spreads).T @ centered

    functions = _Functions(inputs, [basis(values) for values in inputs])
    pilot = slice(None) if size <= _ROWS else np.sort(np.random.default_rng(0).choice(size, _ROWS, replace=False))
    columns, design, (coefficients, freedom) = _choose_columns(functions, pilot, components[:, pilot])
    if size <= _ROWS:
        fitted = coefficients @ design
    else:
        del design
        parts = [slice(start, start + _ROWS) for start in range(0, size, _ROWS)]
        gram, cross = np.zeros((len(columns), len(columns))), np.zeros((len(components), len(columns)))
        for rows in parts:
            design = _design(functions.at(rows), columns)
            gram += design @ design.T
            cross += components[:, rows] @ design.T
        coefficients, freedom = _fit(functions, columns, gram, cross, (components**2).sum(axis=1), size)
        used = np.flatnonzero(coefficients.any(axis=0))
        kept = [columns[position] for position in used]
        fitted = np.hstack([coefficients[:, used] @ _design(functions.at(rows), kept) for rows in parts])
    return Fitted(means + (directions[:, varies] * spreads) @ fitted, freedom)


class _Functions:
    """The basis functions of all the inputs, numbered through."""

    def __init__(self, inputs: Sequence[np.ndarray], bases: Sequence[Basis]) -> None:
        self.inputs, self.bases = inputs, bases
        self.owners = [owner for owner, one in enumerate(bases) for _ in one.orders]
        self.orders = [order for one in bases for order in one.orders]

    def at(self, rows: slice | np.ndarray) -> np.ndarray:
        """(functions, rows)."""
        values = np.empty((len(self.owners), len(self.inputs[0][rows])))
        return np.concatenate(
            [one.at(draws[rows]) for one, draws in zip(self.bases, self.inputs, strict=True)], out=values
        )

    def order(self, column: Column) -> int:
        return prod(self.orders[function] for function in column)

    def products(self, limits: Sequence[int]) -> Iterator[Column]:
        """The columns whose order is within the limit for their number of inputs."""
        owned: list[list[int]] = [[] for _ in self.bases]
        for function, owner in enumerate(self.owners):
            owned[owner].append(function)
        yield ()
        for width, limit in enumerate(limits, 1):
            for members in combinations(owned, width):
                columns: list[Column] = [()]
                for member in members:
                    longer = ((*column, function) for column in columns for function in member)
                    columns = [column for column in longer if self.order(column) <= limit]
                yield from columns


def _design(values: np.ndarray, columns: Sequence[Column]) -> np.ndarray:
    """(columns, rows), from the functions' values."""
    design = np.empty((len(columns), values.shape[1]))
    for row, column in zip(design, columns, strict=True):
        row[:] = values[column[0]] if column else 1.0
        for function in column[1:]:
            row *= values[function]
    return design


def _choose_columns(
    functions: _Functions, rows: slice | np.ndarray, responses: np.ndarray
) -> tuple[list[Column], np.ndarray, tuple[np.ndarray, float]]:
    """The columns, their design on these rows, and the fit to it."""
    size = responses.shape[1]
    room = min(_FIRST_COLUMNS, size // 8)
    fitting = (limits for limits in _LIMITS if next(islice(functions.products(limits), room, None), None) is None)
    columns = list(functions.products(next(fitting, _LIMITS[-1])))
    if len(columns) > size // 2:
        raise InputError(f"{size} draws are too few for a regression on these {len(functions.bases)} inputs.")
    values = functions.at(rows)
    design = _design(values, columns)
    gram, squares = design @ design.T, (responses**2).sum(axis=1)
    for round_ in range(_ROUNDS + 1):
        fit = _fit(functions, columns, gram, responses @ design.T, squares, size)
        more = _wanted(functions, columns, values, design, fit[0], responses) if round_ < _ROUNDS else []
        if not more or len(columns) + len(more) > size // 2:
            break
        added = _design(values, more)
        between = added @ design.T
        gram = np.block([[gram, between.T], [between, added @ added.T]])
        columns, design = columns + more, np.vstack([design, added])
    return columns, design, fit


def _wanted(
    functions: _Functions,
    columns: list[Column],
    values: np.ndarray,
    design: np.ndarray,
    coefficients: np.ndarray,
    responses: np.ndarray,
) -> list[Column]:
    """The products of a strong column, or a straight line, with one more function, that the residuals follow."""
    size, strength = design.shape[1], np.abs(coefficients).max(axis=0)
    strong = [position for position in np.argsort(-strength)[:20] if strength[position] > 0.01]
    plain = [position for position, column in enumerate(columns) if len(column) <= 1 and functions.order(column) == 1]
    parents = sorted({*strong, *plain})
    factors, squared = design[parents], values**2
    gains = np.zeros((len(parents), len(values)))
    for residuals in responses - coefficients @ design:
        weighted = factors * residuals
        sums = weighted @ values.T
        # This variance holds although the noise differs between draws, as it does in most decision models.
        significant = sums**2 > (2 * log(gains.size) + 4) * (weighted**2 @ squared.T)
        gains = np.maximum(gains, np.where(significant, (sums / size) ** 2, 0))
    more: dict[Column, None] = {}
    present = set(columns)
    # Responses have variance 1, so a column that explains less than 1e-4 cannot move a decision.
    for position in np.argsort(-gains, axis=None)[: np.count_nonzero(gains > 1e-4)]:
        row, function = divmod(int(position), len(values))
        parent = columns[parents[row]]
        column = tuple(sorted((*parent, function)))
        if column not in present and all(functions.owners[other] != functions.owners[function] for other in parent):
            more[column] = None
    return list(more)[:_NEW_COLUMNS]


def _fit(
    functions: _Functions, columns: list[Column], gram: np.ndarray, cross: np.ndarray, squares: np.ndarray, size: int
) -> tuple[np.ndarray, float]:
    """Coefficients (responses, columns) from the cross-products, and the most degrees of freedom that one uses."""
    numbered: dict[object, int] = {}
    keys = [
        (tuple(functions.owners[function] for function in column), functions.order(column) == 1) for column in columns
    ]
    terms = np.array([numbered.setdefault(key, len(numbered)) for key in keys])
    roughness = np.array([float(functions.order(column)) ** 3 for column in columns])
    fits = [_ridge(gram, *response, size, terms, roughness) for response in zip(cross, squares, strict=True)]
    return np.array([coefficients for coefficients, _ in fits]), max(freedom for _, freedom in fits)


def _ridge(
    gram: np.ndarray, cross: np.ndarray, square: float, size: int, terms: np.ndarray, roughness: np.ndarray
) -> tuple[np.ndarray, float]:
    """Ridge regression in which a coefficient's prior variance is its term's variance over its roughness.

    The variances are found by MacKay's fixed point: a term's sum of squares over its degrees of freedom. Those degrees
    are inflated, the more so the more terms there are, since noise that is fitted looks like information.
    """
    count = terms.max() + 1
    caution = 1 + log(count)
    variances, noise = np.ones(count), 0.1
    alive, last = np.arange(len(cross)), np.inf
    for _ in range(40):
        own, part = terms[alive], gram[np.ix_(alive, alive)]
        penalties = noise * roughness[alive] / variances[own] + 1e-10 * np.diag(part)
        inverse_root = lapack.dtrtri(np.linalg.cholesky(part + np.diag(penalties)), lower=1)[0]
        solved = inverse_root.T @ (inverse_root @ cross[alive])
        freedom = np.maximum(1 - penalties * (inverse_root**2).sum(axis=0), 1e-12)
        left = square - 2 * solved @ cross[alive] + solved @ part @ solved
        noise = max(left / (size - freedom.sum()), 1e-9)
        coefficients = np.zeros(len(cross))
        coefficients[alive] = solved
        if abs(freedom.sum() - last) < 0.01:
            break
        last, used = freedom.sum(), np.bincount(own, freedom, count)
        variances = np.bincount(own, roughness[alive] * solved**2, count) / (caution * used + 1e-300) + 1e-30
        variances[0] = 1  # the constant's, which is not shrunk
        alive = alive[(used[own] > 0.02) | (own == 0)]
    return coefficients, float(freedom.sum())
