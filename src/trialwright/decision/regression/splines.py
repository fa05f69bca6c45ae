"""The expected value of responses given some inputs, by penalised regression on products of splines.

The function is a sum of terms: a curve in each input, a surface in each pair, and so on. Each term has a penalty of its
own, estimated from the draws, so a term with no effect drops out. A full tensor product would need 12^inputs columns;
this one starts with the smoothest products, and adds those others that the residuals call for. The draws are read only
to form cross-products, so time is linear in their number and the design is never held whole.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations, islice
from math import log, prod
from typing import Any

import numpy as np
from scipy.linalg import lapack

from trialwright.chunks import chunks
from trialwright.decision.regression.bases import Basis, basis
from trialwright.errors import InputError

FEWEST_DRAWS = 50
MOST_INPUTS = 200
WIDEST_TERM = 4  # inputs in a product that is offered before the residuals call for it
_ROWS = 20_000  # columns are chosen on so many draws, and the rest are read so many at a time
_CELLS = 130_000  # of the design that exist at once, so that it stays in the processor's cache
_FIRST_COLUMNS = 260
_ROUNDS, _NEW_COLUMNS = 3, 50
# The greatest product of orders in a column of 1, 2, 3 or 4 inputs, from generous to bare.
_LIMITS = ((27, 6, 3, 1), (11, 6, 3, 1), (11, 4, 2, 1), (8, 2, 1), (6, 1, 1), (5, 1), (3,))

Column = tuple[int, ...]  # the functions that it multiplies; () is the constant


@dataclass(frozen=True)
class Fitted:
    """Expected responses (responses, draws), and the effective number of coefficients behind each of them."""

    values: np.ndarray
    freedom: float


def expected(responses: np.ndarray, inputs: Sequence[np.ndarray], derived: Iterable[np.ndarray] = ()) -> Fitted:
    """E[responses | inputs] at each draw. Responses are (responses, draws); an input of integers is one of labels.

    `derived` are functions of the inputs, to be regressed on beside them.
    """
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
    inputs = varying([*derived, *inputs])
    if not inputs or variances[-1] <= 0:
        return Fitted(np.broadcast_to(means, responses.shape), 0.0)
    spreads = np.sqrt(variances[varies])
    components = (directions[:, varies] / spreads).T @ centered

    functions = _Functions(inputs, [basis(values) for values in inputs])
    pilot = slice(None) if size <= _ROWS else np.sort(np.random.default_rng(0).choice(size, _ROWS, replace=False))
    values = functions.at(pilot)
    columns, coefficients, freedom = _choose_columns(functions, values, components[:, pilot])
    if size <= _ROWS:
        fitted = _predict(values, columns, coefficients)
    else:
        parts = list(chunks(size, _ROWS))
        products = sum(_cross_products(functions.at(rows), columns, components[:, rows]) for rows in parts)
        coefficients, freedom = _fit(functions, columns, products, size)
        fitted = np.hstack([_predict(functions.at(rows), columns, coefficients) for rows in parts])
    return Fitted(means + (directions[:, varies] * spreads) @ _stretched(fitted, components), freedom)


def varying(inputs: Sequence[np.ndarray]) -> list[np.ndarray]:
    """The inputs that are not constant."""
    return [values for values in inputs if np.ptp(values) > 1e-12 * np.abs(values).max()]


def _stretched(fitted: np.ndarray, responses: np.ndarray) -> np.ndarray:
    """Each centred fit, scaled so that its variance is the variance that it explains.

    Penalties shrink a fit. That suits prediction, but information is worth as much as the expected response varies,
    so a weak effect would be valued too low.
    """
    squares = (fitted**2).sum(axis=1, keepdims=True)
    explained = 2 * (fitted * responses).sum(axis=1, keepdims=True) - squares
    return fitted * np.sqrt(np.maximum(explained / (squares + 1e-12), 1))


class _Functions:
    """The basis functions of all the inputs, numbered through."""

    def __init__(self, inputs: Sequence[np.ndarray], bases: Sequence[Basis]) -> None:
        self.inputs, self.bases = inputs, bases
        self.owners = [owner for owner, one in enumerate(bases) for _ in one.orders]
        self.orders = [order for one in bases for order in one.orders]

    def at(self, rows: slice | np.ndarray) -> np.ndarray:
        """(functions, rows)."""
        inputs = [draws[rows] for draws in self.inputs]
        values, first = np.empty((len(self.owners), len(inputs[0]))), 0
        for one, draws in zip(self.bases, inputs, strict=True):
            for block in chunks(len(draws), _CELLS // len(one.orders)):
                values[first : first + len(one.orders), block] = one.at(draws[block])
            first += len(one.orders)
        return values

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
                orders: dict[Column, int] = {(): 1}
                for member in members:
                    orders = {
                        (*column, function): order * self.orders[function]
                        for column, order in orders.items()
                        for function in member
                        if order * self.orders[function] <= limit
                    }
                yield from orders


def _designs(values: np.ndarray, columns: Sequence[Column]) -> Iterator[tuple[slice, np.ndarray]]:
    """Blocks of rows, each with its design (columns, rows). The columns must be in order of length."""
    longest = max(map(len, columns))
    factors = [np.array([column[depth] for column in columns if len(column) > depth]) for depth in range(longest)]
    for rows in chunks(values.shape[1], max(_CELLS // len(columns), 256)):
        design = np.ones((len(columns), rows.stop - rows.start))
        for functions in factors:
            design[-len(functions) :] *= values[functions, rows]
        yield rows, design


def _cross_products(values: np.ndarray, columns: Sequence[Column], responses: np.ndarray) -> Any:
    """The sums of products among the columns and, after them, the responses."""
    width = len(columns)
    products = np.zeros((width + len(responses),) * 2)
    for rows, design in _designs(values, columns):
        products[:width, :width] += design @ design.T
        products[width:, :width] += responses[:, rows] @ design.T
    products[width:, width:] = responses @ responses.T
    return products


def _predict(values: np.ndarray, columns: Sequence[Column], coefficients: np.ndarray) -> np.ndarray:
    used = [0, *(1 + np.flatnonzero(coefficients[:, 1:].any(axis=0)))]
    designs = _designs(values, [columns[position] for position in used])
    return np.hstack([coefficients[:, used] @ design for _, design in designs])


def _choose_columns(
    functions: _Functions, values: np.ndarray, responses: np.ndarray
) -> tuple[list[Column], np.ndarray, float]:
    """The columns, and the coefficients and degrees of freedom of their fit to these rows."""
    size = responses.shape[1]
    room = min(_FIRST_COLUMNS, size // 8)
    offers = (list(islice(functions.products(limits), room + 1)) for limits in _LIMITS)
    columns = next((offer for offer in offers if len(offer) <= room), None) or list(functions.products((1,)))
    if len(columns) > size // 2:
        raise InputError(f"{size} draws are too few for a regression on these {len(functions.bases)} inputs.")
    for round_ in range(_ROUNDS + 1):
        coefficients, freedom = _fit(functions, columns, _cross_products(values, columns, responses), size)
        more = _wanted(functions, columns, values, coefficients, responses) if round_ < _ROUNDS else []
        if not more or len(columns) + len(more) > size // 2:
            break
        columns = sorted(columns + more, key=len)
    return columns, coefficients, freedom


def _wanted(
    functions: _Functions,
    columns: list[Column],
    values: np.ndarray,
    coefficients: np.ndarray,
    responses: np.ndarray,
) -> list[Column]:
    """The products of a strong column, or a straight line, with one more function, that the residuals follow."""
    size, strength = values.shape[1], np.abs(coefficients).max(axis=0)
    strong = [position for position in np.argsort(-strength)[:20] if strength[position] > 0.01]
    plain = [position for position, column in enumerate(columns) if len(column) <= 1 and functions.order(column) == 1]
    parents = sorted({*strong, *plain})
    residuals = responses - _predict(values, columns, coefficients)
    sums, variances = np.zeros((2, len(responses), len(parents), len(values)))
    for rows, factors in _designs(values, [columns[position] for position in parents]):
        weighted = factors * residuals[:, None, rows]
        sums += weighted @ values[:, rows].T
        # This variance holds although the noise differs between draws, as it does in most decision models.
        variances += weighted**2 @ values[:, rows].T ** 2
    gains = ((sums**2 > (2 * log(sums.size) + 4) * variances) * (sums / size) ** 2).max(axis=0)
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


def _fit(functions: _Functions, columns: list[Column], products: Any, size: int) -> tuple[np.ndarray, float]:
    """Coefficients (responses, columns) from the cross-products, and the most degrees of freedom that one uses."""
    width = len(columns)
    gram, cross, squares = products[:width, :width], products[width:, :width], np.diag(products)[width:]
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
