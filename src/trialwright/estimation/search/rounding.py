"""Whether importance sampling may compute in single precision, which is over twice as quick.

Its rounding is usually thousands of times smaller than the sampling error. It is not where a formula takes a small
difference of large numbers, as with a calendar date for the time, or with counts in the millions. So it is measured.
"""

import math
from functools import lru_cache

import numpy as np

from trialwright.estimation.likelihood.flows import Flow
from trialwright.estimation.likelihood.formula import Formula
from trialwright.estimation.likelihood.laplace import Modes
from trialwright.estimation.likelihood.nodes import NodeSum
from trialwright.estimation.likelihood.problem import Point, Problem
from trialwright.estimation.likelihood.rules import Rule, as_table, node_width
from trialwright.expressions.graph import Expression, walk
from trialwright.expressions.precision import DOUBLE, SINGLE, Precision

_MOST_EFFECTS = 16  # with more, the product that is a draw's density comes near to underflow
_OF_A_UNIT = 2e-4  # the most rounding in a unit's log density, as a root mean square
_OF_THE_GOAL = 1 / 20  # and in their sum
_NUDGE = 1e-4  # in standard errors: a hundredth of the step that the Hessian is measured by
_OF_A_GRADIENT = 5e-4  # the most rounding in a subject's, over its usual size; the draws then average it away
_THINNEST = 1e-4  # the share of an effect's posterior variance that the earlier effects leave; see `flow_kernel`
_POSITIVE = ("exp", "expit", "softplus")
_ZERO_ONLY_WITH_A_PART = ("add", "multiply", "divide", "power", "sqrt", "minimum", "maximum", "absolute")


def sufficient_precision(problem: Problem, anchor: Point, goal: float) -> Precision:
    """Near Laplace's `anchor`, for a log-likelihood whose sampling error is to be `goal`.

    Each unit's joint density at its mode is computed in single precision, and set against the anchor's own. Then the
    parameters are nudged, too little for a gradient to bend by anything but rounding.
    """
    modes, units, size = anchor.detail, problem.layout.units, problem.formula.effects
    # A solver's tolerance is finer than single precision.
    if problem.formula.repeats or size > _MOST_EFFECTS or _may_divide_by_zero(problem.formula):
        return DOUBLE
    centre, covariance = modes.normal(units)
    root, sizes = np.linalg.cholesky(covariance), np.linalg.norm(anchor.gradients, axis=1)
    widths = root.diagonal(axis1=1, axis2=2)
    if (widths**2 < _THINNEST * covariance.diagonal(axis1=1, axis2=2)).any() or not _holds_parameters(problem, anchor):
        return DOUBLE
    nodes = _at_modes(problem, modes, centre, root)
    below, here, above = (nodes(anchor.x + way * _NUDGE / (sizes + 1)) for way in (-1, 0, 1))
    expected = modes.joint[:units] - np.log(widths).sum(axis=1) + size * math.log(2 * math.pi) / 2
    errors = np.where(anchor.shares.ravel() > 0, here.detail.values - expected, 0)
    spread, noise = (
        np.linalg.norm(errors),
        np.linalg.norm((below.gradients + above.gradients) / 2 - here.gradients, axis=1),
    )
    exact = spread < _OF_A_UNIT * math.sqrt(units) and spread + abs(errors.sum()) < _OF_THE_GOAL * goal
    return SINGLE if exact and (noise <= _OF_A_GRADIENT * sizes).all() else DOUBLE


def _at_modes(problem: Problem, modes: Modes, centre: np.ndarray, root: np.ndarray) -> NodeSum:
    """One node for each unit. Its evaluations are no steps of the search, so nothing watches them."""
    table, offsets, batches = as_table([np.zeros((1, problem.formula.effects + 1))], node_width(problem, SINGLE))
    first, unwatched = np.zeros(len(centre), dtype=int), Problem(problem.formula, problem.layout, problem.coordinates)
    rule = Rule(first, table, offsets[first], batches[first], np.arange(len(centre) + 1), precision=SINGLE)
    return NodeSum(unwatched, modes, centre, root, rule, Flow.of_modes(modes, len(centre)))


def _holds_parameters(problem: Problem, anchor: Point) -> bool:
    """Whether rounding each entry of the shared vector moves the estimates by less than a nudge."""
    shared, slopes = problem.coordinates.shared(anchor.x)
    moves = np.linalg.lstsq(slopes.T, np.diag(shared[problem.coordinates.moving]) * SINGLE.rounding)[0]
    return bool((np.linalg.norm(anchor.gradients.T @ moves, axis=0) < _NUDGE).all())


@lru_cache(maxsize=128)
def _may_divide_by_zero(formula: Formula) -> bool:
    """Whether the random effects can take a divisor through 0, as in (exp(-ke t) - exp(-ka t)) / (ka - ke).

    The rare draws that fall near there lose all the digits of their gradients, and nothing at the modes shows it.
    """
    items, crossing = walk([*formula.roots, *(value for _, value in formula.assignments)]), set[Expression]()
    for item in items:
        if item.kinds & {"effect", "state"} and item.operation not in _POSITIVE:
            parts = item.arguments[1:] if item.operation == "where" else item.arguments
            if item.operation not in (*_ZERO_ONLY_WITH_A_PART, "where") or crossing.intersection(parts):
                crossing.add(item)
    divisors = [item.arguments[1] for item in items if item.operation == "divide"]
    divisors += [item.arguments[0] for item in items if item.operation == "power" and item.arguments[1].label < 0]
    return bool(crossing.intersection(divisors))
