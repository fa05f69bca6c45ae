"""One draw of each subject's random effects and class from their posterior.

A subject's mode is shrunk toward its own scores, so residuals about it are too small. A posterior draw has the same
joint distribution with the scores as the true effects have, so residuals about it are exactly as the model says.
"""

from functools import lru_cache

import numpy as np

from trialwright.estimation.fit import Fit
from trialwright.estimation.stacking import row_log_likelihood
from trialwright.expressions.functions import where
from trialwright.expressions.graph import Expression, as_expression
from trialwright.kernels.elementwise import evaluate
from trialwright.modeling.evaluation import Subjects, leaf_values, roots_of
from trialwright.modeling.inputs import column_values
from trialwright.modeling.structure import Structure, column

_DEGREES = 5  # of the t proposal, whose tails are heavier than any posterior's
_ENOUGH = 200  # effective candidates for a subject; with 30, residuals were still slightly anticorrelated
_BATCH, _MOST_CANDIDATES = 128, 4096
_MOST_ROWS = 20_000_000  # of all candidates, beyond the first two batches
_ROWS_AT_ONCE = 400_000


@np.errstate(all="ignore")
def posterior(fit: Fit, random: np.random.Generator) -> tuple[Subjects, np.ndarray]:
    """A draw, and the posterior means, (effects, subjects), from weighted candidates about each mode.

    The draw is the candidate whose log weight plus Gumbel noise is highest.
    """
    model, data, problem = fit.model, fit.data, fit.solution.problem
    structure, layout, size = model.structure, problem.layout, problem.formula.effects
    columns = column_values([_row_term(structure), *roots_of(model)], data)
    everyone = len(data.starts) - 1
    effects, means, classes = (np.zeros((count, everyone)) for count in (size, size, len(structure.mixtures)))
    if not size and layout.classes == 1:
        return Subjects(data.starts, columns, effects, classes), means

    modes = fit.solution.modes().detail
    factor, (centres, covariances) = problem.formula.factor_values(modes.shared), modes.normal(layout.units)
    roots, lengths = np.linalg.cholesky(covariances), np.diff(data.starts)
    log_volumes = np.log(roots.diagonal(axis1=1, axis2=2)).sum(axis=1)
    best, total, squares = np.full((3, len(layout.subjects)), -np.inf)
    tried, spent, waiting = 0, 0, np.arange(len(layout.subjects))
    while len(waiting) and tried < _MOST_CANDIDATES and (spent < _MOST_ROWS or tried < 2 * _BATCH):
        each = int(np.clip(_ROWS_AT_ONCE / (lengths[layout.subjects[waiting]].sum() * layout.classes), 1, _BATCH))
        units = np.repeat(waiting[:, None] * layout.classes + np.arange(layout.classes), each)
        z = random.standard_normal((len(units), size)) / np.sqrt(random.chisquare(_DEGREES, (len(units), 1)) / _DEGREES)
        u = centres[units] + np.einsum("uij,uj->ui", roots[units], z)
        bits = (units % layout.classes >> np.arange(len(classes))[:, None] & 1).astype(float)
        candidates = _repeated(data.starts, columns, layout.subjects[units // layout.classes], factor @ u.T, bits)
        terms = evaluate([_row_term(structure)], leaf_values(model, candidates), int(candidates.starts[-1]))[0]
        weights = np.add.reduceat(terms, candidates.starts[:-1]) - (u**2).sum(axis=1) / 2 + log_volumes[units]
        weights += (_DEGREES + size) / 2 * np.log1p((z**2).sum(axis=1) / _DEGREES)
        weights = np.where(np.isnan(weights), -np.inf, weights).reshape(len(waiting), -1)

        noisy = weights + random.gumbel(size=weights.shape)
        better = np.flatnonzero(noisy.max(axis=1) > best[waiting])
        winners, owners = better * weights.shape[1] + noisy[better].argmax(axis=1), layout.subjects[waiting[better]]
        effects[:, owners], classes[:, owners] = candidates.effects[:, winners], bits[:, winners]
        best[waiting[better]] = noisy[better].max(axis=1)
        total[waiting] = np.logaddexp(total[waiting], np.logaddexp.reduce(weights, axis=1))
        shares, owners = np.nan_to_num(np.exp(weights - total[waiting, None])), layout.subjects[waiting]
        means[:, owners] *= 1 - shares.sum(axis=1)
        means[:, owners] += (candidates.effects.reshape(size, *shares.shape) * shares).sum(axis=2)
        squares[waiting] = np.logaddexp(squares[waiting], np.logaddexp.reduce(2 * weights, axis=1))
        tried, spent = tried + each, spent + len(terms)
        waiting = waiting[~(2 * total[waiting] - squares[waiting] > np.log(_ENOUGH))]
    return Subjects(data.starts, columns, effects, classes), means


@lru_cache(maxsize=32)
def _row_term(structure: Structure) -> Expression:
    """The log-likelihood of any row of the data, those without a score included."""
    term = row_log_likelihood(structure, stacked=False)
    if len(structure.endpoints) == 1 and not structure.states:
        return as_expression(where(column("observed", next(iter(structure.endpoints))), term, 0))
    return term


def _repeated(
    starts: np.ndarray, columns: dict[Expression, np.ndarray], who: np.ndarray, effects: np.ndarray, classes: np.ndarray
) -> Subjects:
    sizes = np.diff(starts)[who]
    own = np.append(0, sizes.cumsum())
    rows = np.repeat(starts[who] - own[:-1], sizes) + np.arange(own[-1])
    return Subjects(own, {item: values[rows] for item, values in columns.items()}, effects, classes)
