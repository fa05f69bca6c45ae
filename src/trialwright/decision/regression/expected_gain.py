"""The gain from choosing once some inputs are known, by regression, with an error that covers what it missed.

Splines are fitted first. If their residuals still follow the inputs by enough to matter, a network's predictions join
the regression. Whatever pattern is left after that is valued, added to the estimate, and counted in the error.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from math import erfc, exp, pi, sqrt

import numpy as np

from trialwright.decision.draws import standard_error
from trialwright.decision.regression.misfit import Misfit, misfit
from trialwright.decision.regression.network import CrossFit, cross_fitted
from trialwright.decision.regression.splines import WIDEST_TERM, Fitted, expected, varying
from trialwright.errors import InputError
from trialwright.output.text import number

_CONTENDERS = 6  # the strategies, of those that add most to EVPI, whose residuals are checked
_NEGLIGIBLE = 0.005  # of EVPI
# At a step from -1 to 1 along a normal index, a straight line's rule earns (1 - 2 / pi) / 2 more than it promises,
# and loses 2 / pi for each radian by which the index is turned. This is the loss for each radian and unit of that gap.
_STEP_LOSS = 4 / (pi - 2)


@dataclass(frozen=True)
class Gain:
    """`unexplained` is the share of the variance of the differences between strategies that the fit leaves."""

    value: float
    se: float
    unexplained: float
    note: str = ""


@dataclass(frozen=True)
class _Rule:
    """The choice that a fit makes in each draw: its value, and the worth of what it leaves."""

    value: float
    error: float
    lost_at_step: float
    unexplained: float
    missed: Misfit[float]

    @property
    def doubt(self) -> float:
        """An error within two of which lie both the fit's own value and the most that the checks allow."""
        return max(self.missed.measured, self.missed.most - self.missed.measured) / 2


def value_of_knowing(gains: np.ndarray, inputs: Sequence[np.ndarray], others: bool = True) -> Gain:
    """`gains` (strategies, draws) are over the strategy that is best on average.

    `others` is whether other inputs are known to exist, to which what is left unexplained may be due.
    """
    centered, ceiling = gains - gains.mean(axis=0), float(gains.max(axis=0).mean())
    fitted, inputs = expected(centered, inputs), varying(inputs)
    worth = np.maximum(gains, 0).mean(axis=1)
    contenders = np.argsort(-worth)[: min(_CONTENDERS, np.count_nonzero(worth))]
    if not inputs or not len(contenders):
        return Gain(0.0, 0.0, float(not inputs))
    rule = first = _rule(gains, contenders, fitted, inputs)
    negligible = max(first.error / 3, _NEGLIGIBLE * ceiling)
    if first.doubt > negligible:
        network = cross_fitted(gains[contenders], inputs)
        with suppress(InputError):  # the draws may be too few for more inputs
            second = _rule(gains, contenders, expected(centered, inputs, network.predictions), inputs, network)
            rule = min(first, second, key=lambda one: one.unexplained)

    value = min(max(rule.value + rule.missed.measured, first.value + first.lost_at_step), ceiling)
    doubt, note = max(rule.doubt, (value - rule.value) / 2), ""
    left = f"The regression left {rule.unexplained:.0%} of the variance unexplained"
    if doubt > negligible:
        note = (
            f"{left}, and some of that follows these inputs. The value and its error allow for it: the fit alone gives "
            f"{number(rule.value)}, and EVPI is {number(ceiling)}. More draws would narrow the error."
        )
    if not others and len(inputs) > WIDEST_TERM and ceiling - value > 3 * negligible:
        doubt = max(doubt, (rule.value + rule.missed.undetectable - value) / 2)
        note = f"{note or left + '.'} If net benefit rests on no other inputs, the value is EVPI, {number(ceiling)}."
    return Gain(value, float(np.hypot(rule.error, doubt)), rule.unexplained, note)


def _rule(
    gains: np.ndarray,
    contenders: np.ndarray,
    fitted: Fitted,
    inputs: Sequence[np.ndarray],
    network: CrossFit | None = None,
) -> _Rule:
    size, ceiling = gains.shape[1], float(gains.max(axis=0).mean())
    predicted = fitted.values - fitted.values[gains.any(axis=1).argmin()]
    residuals = gains - predicted
    chosen = predicted.argmax(axis=0)[None]
    promised, earned = (np.take_along_axis(values, chosen, axis=0)[0] for values in (predicted, gains))
    # What the fitted rule promises is the less noisy estimate, but what it earns on the draws is right to first order
    # even where the splines fit badly, as at a step. The second corrects the first as far as they differ beyond noise.
    gap, gap_error = float((earned - promised).mean()), standard_error(earned - promised)
    value = promised.mean() + (gap - gap_error**2 / gap if abs(gap) > gap_error else 0)
    value = float(np.clip(value, 0, ceiling))

    # If no effect was found the rule never switches and has no variance, though a small effect may have been missed.
    seen, left = predicted.std(axis=1), residuals.std(axis=1)
    unseen = left * sqrt(max(fitted.freedom, len(inputs)) / size)
    overlooked = max(
        _normal_gain(mean, np.hypot(spread, more)) - _normal_gain(mean, spread)
        for mean, spread, more in zip(gains.mean(axis=1), seen, unseen, strict=True)
    )
    at_step = len(inputs) > WIDEST_TERM and gap > 2 * gap_error
    lost_at_step = _STEP_LOSS * gap * float(np.arctan2(unseen, seen)[contenders[0]]) if at_step else 0.0

    shares = (left[contenders] / gains[contenders].std(axis=1)) ** 2 * size / (size - fitted.freedom)
    unexplained = float(min(np.average(shares, weights=np.maximum(gains[contenders], 0).mean(axis=1)), 1))
    missed = [
        (ceiling - value) * _way_to_evpi(predicted, residuals, contenders, part) if part.any() else 0.0
        for part in misfit(residuals[contenders], inputs, network)
    ]
    return _Rule(value, max(standard_error(earned), overlooked), lost_at_step, unexplained, Misfit(*missed))


def _way_to_evpi(predicted: np.ndarray, residuals: np.ndarray, contenders: np.ndarray, shares: np.ndarray) -> float:
    """How far, from 0 to 1, knowing these shares of the residuals' variance would take the value towards EVPI."""
    scales = np.full((len(residuals), 1), np.sqrt(shares.mean()))
    scales[contenders, 0] = np.sqrt(shares)
    none, some, whole = ((predicted + scale * residuals).max(axis=0).mean() for scale in (0, scales, 1))
    # A rough fit's residuals can lower the value at first, so the share itself is the least that is taken.
    way = (some - none) / (whole - none) if whole > none else 0
    return float(np.clip(way, shares.min(), 1))


def _normal_gain(mean: float, sd: float) -> float:
    """E[max(X, 0)] for a normal X."""
    if 5 * sd <= abs(mean):  # less than 1e-7 of the SD
        return 0.0
    deviate = mean / sd
    return float(sd * exp(-(deviate**2) / 2) / sqrt(2 * pi) + mean * erfc(-deviate / sqrt(2)) / 2)
