"""Any system advanced by Rodas4 (Hairer and Wanner 1996, section IV.7), each subject with steps of its own.

The method is of order 4 and L-stable, so a stiff system needs no other. Derivatives are exact for the steps taken,
whose lengths count as constants. Those lengths are continuous in the parameters, and so is the likelihood: a step that
barely fails is tried again barely shorter, and one that is cut short by a row changes the next in proportion.
"""

import math
from collections.abc import Mapping, Sequence
from functools import reduce

import numpy as np

from trialwright.expressions.calculus import ZERO, dependents, derivatives, largest, least, plus, product, total
from trialwright.expressions.functions import held, where
from trialwright.expressions.graph import Expression, Value, node, substitute, walk
from trialwright.expressions.stages import Assign, Stage, While, when
from trialwright.modeling.dynamics.clock import CLOCK, FAULT, STEPS, STOP, TOLERANCE, Fault, failing, over_budget, own
from trialwright.modeling.dynamics.matrices import Elimination, Matrix, reachable, with_diagonal
from trialwright.modeling.dynamics.system import System

# (I - GAMMA h J) k_i = GAMMA (h f(t + TIMES_i h, y + sum of A_ij k_j) + sum of C_ij k_j + DRIFTS_i h^2 df/dt).
# The last stage starts from a solution of order 3, so its k is that solution's error.
_GAMMA = 0.25
_TIMES = (0, 0.386, 0.21, 0.63, 1, 1)
_DRIFTS = (0.25, -0.1043, 0.1035, -0.0362, 0, 0)
_LAST = (1.221224509226641, 6.019134481288629, 12.53708332932087, -0.6878860361058950)
_A = (
    (),
    (1.544,),
    (0.9466785280815826, 0.2557011698983284),
    (3.314825187068521, 2.896124015972201, 0.9986419139977817),
    _LAST,
    (*_LAST, 1),
)
_C = (
    (),
    (-5.6688,),
    (-2.430093356833875, -0.2063599157091915),
    (-0.1073529058151375, -9.594562251023355, -20.47028614809616),
    (7.496443313967647, -10.24680431464352, -33.99990352819905, 11.70890893206160),
    (8.083246795921522, -7.981132988064893, -31.52159432874371, 16.31930543123136, -6.058818238834054),
)

_SAFETY, _MOST_GROWTH, _MOST_SHRINKAGE = 0.85, 6, 0.1
_LEAST_PIVOT = 0.5  # below it the solution grows so fast that the step might pass over a pole
_OF_PEAK = 1e-3  # below this share of its highest amount so far, a compartment's error counts absolutely
_OF_SOURCES = 1e-6  # the same for one that is still empty, as a share of the compartments that feed it
_CLOCK_ROUNDING = 1e-14  # of the time
_MOST_TRIES = 40  # at one step; by then it is too short to move the clock

PROPOSAL = own("proposal")  # the length of the next step, or 0 for as long as can be
_GOING, _ACCEPTED, _TRIES = own("going"), own("accepted"), own("tries")


def floors_of(system: System) -> list[Expression]:
    """The states that hold the size below which each amount no longer needs relative accuracy."""
    return [own("floor", k) for k in range(system.size)]


def peaks_of(system: System) -> list[Expression]:
    return [own("peak", k) for k in range(system.size)]


def rosenbrock(system: System, infusions: Mapping[int, Expression]) -> list[Stage]:
    """From `CLOCK` to `STOP`, in at least one step: where the two are equal, their derivatives need not be."""
    rates = [plus(rate, infusions.get(k, ZERO)) for k, rate in enumerate(system.rates)]
    rates, coefficients = _with_coefficients(rates, {*system.amounts, CLOCK})
    system = System(system.amounts, rates, [])
    first = coefficients | _floors(system) | {_GOING: 1, PROPOSAL: held(where(PROPOSAL, PROPOSAL, abs(STOP - CLOCK)))}
    return [Assign.of(first), *_past_singularity(system), While(_GOING & (FAULT == 0), (_attempt(system),))]


def _past_singularity(system: System) -> list[Stage]:
    """A power of time, as in a Weibull curve, starts too abruptly for a step of any length to be accurate.

    So a first sliver is integrated as that power: c s^p gives s f / (1 + p), where p is s f' / f at its end.
    """
    if not system.timed:
        return []
    sliver = held(largest(TOLERANCE**2 * (STOP - CLOCK), 100 * _CLOCK_ROUNDING * abs(CLOCK)))
    drifts = derivatives(system.rates, CLOCK)
    ends, end_drifts = (substitute(own, {CLOCK: CLOCK + sliver}) for own in (system.rates, drifts))
    abrupt, undefined, changes = ZERO, ZERO, {CLOCK: CLOCK + sliver}
    for amount, rate, drift, end, end_drift in zip(system.amounts, system.rates, drifts, ends, end_drifts, strict=True):
        power = sliver * end_drift / where(end == 0, 1, end)
        changes[amount] = amount + sliver * end / where(power > -1, 1 + power, math.nan)
        if rate in system.timed:
            abrupt = abrupt | ~(abs(rate + sliver * drift - end) <= abs(end) / 10)
            undefined = undefined | ~(abs(rate) + abs(drift) < math.inf)
    short = sliver >= STOP - CLOCK
    return [when(abrupt & ~short, Assign.of(changes, exact=False)), Assign.of({_GOING: ~(short & undefined)})]


def _with_coefficients(
    rates: list[Expression], moving: set[Expression]
) -> tuple[list[Expression], dict[Expression, Expression]]:
    """Puts a state in the place of each part that no step changes, and gives those states' values."""
    varying, states = dependents(rates, moving), dict[Expression, Expression]()

    def stored(item: Expression) -> Expression:
        return states.setdefault(item, own("coefficient", len(states))) if item.kinds else item

    rebuilt: dict[Expression, Expression] = {}
    for item in walk(rates, stop=lambda item: item not in varying):
        if item not in varying:
            continue
        if item.operation == "divide" and item.arguments[1] not in varying:
            rebuilt[item] = rebuilt[item.arguments[0]] * stored(1 / item.arguments[1])
        else:
            parts = [rebuilt[part] if part in varying else stored(part) for part in item.arguments]
            rebuilt[item] = node(item.operation, parts, item.label)
    rates = [rebuilt[rate] if rate in varying else stored(rate) for rate in rates]
    return rates, {state: item for item, state in states.items()}


def _floors(system: System) -> dict[Expression, Value]:
    """An amount that starts from 0 as a high power of time has the same relative error in a step of any length."""
    peaks = [largest(peak, abs(amount)) for peak, amount in zip(peaks_of(system), system.amounts, strict=True)]
    changes = {state: held(peak) for state, peak in zip(peaks_of(system), peaks, strict=True)}
    feeding = reachable(system.jacobian, system.size)
    for k, floor in enumerate(floors_of(system)):
        sources = largest(*[peaks[source] for row, source in feeding if row == k])
        changes[floor] = held(_OF_PEAK * peaks[k] + largest(_OF_SOURCES * sources - peaks[k] / _OF_PEAK, 0))
    return changes


def _step(system: System, length: Expression) -> tuple[list[Expression], list[Expression], list[Expression]]:
    """The amounts after a step of this length, their errors, and the pivots of its matrix."""
    scaled = _GAMMA * length
    matrix: Matrix = {cell: -scaled * slope for cell, slope in system.jacobian.items()}
    elimination = Elimination.of(with_diagonal(matrix, system.size, 1), system.size)
    drifts = derivatives(system.rates, CLOCK)
    stages: list[list[Expression]] = []

    def combined(start: Expression, weights: Sequence[float], k: int) -> Expression:
        return reduce(plus, [product(weight, stage[k]) for weight, stage in zip(weights, stages, strict=True)], start)

    for time, drift, a, c in zip(_TIMES, _DRIFTS, _A, _C, strict=True):
        point = [combined(amount, a, k) for k, amount in enumerate(system.amounts)]
        moved = dict(zip(system.amounts, point, strict=True)) | {CLOCK: plus(CLOCK, product(time, length))}
        sides = [
            combined(scaled * plus(rate, product(product(drift, length), drifts[k])), [_GAMMA * own for own in c], k)
            for k, rate in enumerate(substitute(system.rates, moved))
        ]
        stages.append(elimination.solve(sides))
    return [own + error for own, error in zip(point, stages[-1], strict=True)], stages[-1], elimination.pivots


def _attempt(system: System) -> Assign:
    """One step, which is kept if its error is within the tolerance, and the length to try next."""
    rest = STOP - CLOCK
    last = rest <= PROPOSAL
    length = where(last, rest, held(PROPOSAL))
    amounts, errors, pivots = _step(system, length)

    # A rate that reads the clock is known no better than the clock is.
    blurs = [_CLOCK_ROUNDING * abs(CLOCK * rate) + 1e-300 if rate in system.timed else 1e-300 for rate in system.rates]
    allowed = [
        TOLERANCE * (largest(abs(old), abs(new)) + floor) + blur
        for old, new, floor, blur in zip(system.amounts, amounts, floors_of(system), blurs, strict=True)
    ]
    square = total([(error / most) ** 2 for error, most in zip(errors, allowed, strict=True)])
    square = where(least(*pivots) > _LEAST_PIVOT, square, math.nan)
    from_nothing = (total(map(abs, system.amounts)) == 0) & (length < _OF_SOURCES * rest)
    # The error of a stiff step may fall so slowly with its length that it would only approach the tolerance.
    accepted = (square <= where(_TRIES > 1, 2, 1)) | (from_nothing & (square < math.inf))

    shorter = 1 / np.sqrt(np.sqrt(square + 1e-300))  # the error is of order 4, so this overshoots, as it must
    longer = least(length * _SAFETY * np.sqrt(shorter), _MOST_GROWTH * PROPOSAL)
    onward = where(length > 0, PROPOSAL + length / PROPOSAL * (longer - PROPOSAL), PROPOSAL)
    retry = length * where(shorter > _MOST_SHRINKAGE, shorter, _MOST_SHRINKAGE)
    stuck = (_TRIES > _MOST_TRIES) | (~last & (CLOCK + length == CLOCK))

    changes: dict[Expression, Value] = {
        # What has decayed to within its error of 0 keeps its sign, so that it still has a logarithm.
        old: where(accepted, where((new < 0) & (old > 0) & (-new < most), -new, new), old)
        for old, new, most in zip(system.amounts, amounts, allowed, strict=True)
    }
    changes |= {
        CLOCK: where(accepted, where(last, STOP, CLOCK + length), CLOCK),
        PROPOSAL: held(where(accepted, onward, retry)),
        _ACCEPTED: accepted,
        _GOING: ~(accepted & last),
        _TRIES: where(accepted, 0, _TRIES + 1),
        STEPS: STEPS + 1,
        FAULT: failing((stuck, Fault.UNDEFINED), over_budget()),
    }
    return Assign.of(changes, exact=False, unless_zero=_ACCEPTED)
