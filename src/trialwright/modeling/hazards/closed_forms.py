"""The integrals of hazards that have one in closed form, however the hazard is written."""

from collections.abc import Collection

import numpy as np

from trialwright.expressions.calculus import ONE
from trialwright.expressions.functions import held, where
from trialwright.expressions.graph import Expression, Value
from trialwright.modeling.decays import relative_expm1
from trialwright.modeling.hazards.forms import CLOCK, folded, is_number, product_of, runs, shape_of, terms_of

_ROUNDING = 1e-15


class NoClosedForm(Exception):
    pass


def difference(upper: Value, lower: Value) -> Value:
    """Of a cumulative hazard at two times, rounded up.

    With delayed entry both can be so great that they round to one number. A search would be drawn there, where
    time at risk seems to cost nothing.
    """
    return upper - lower + _ROUNDING * abs(held(lower))


def integral(hazard: Expression, start: Value, end: Value, ages: Collection[Expression]) -> Value:
    """From `start` to a later `end`, of a hazard without knots.

    `ages` are the clock less a constant, and are not negative, as the time since an event is. The hazard may be a sum
    of constants, exponentials of time, powers of an age, and log-logistic and log-normal hazards.
    """

    def of(part: Expression) -> Value:
        return integral(part, start, end, ages)

    if not runs(hazard):
        return hazard * (end - start)
    first, last = (hazard.arguments or [hazard])[0], (hazard.arguments or [hazard])[-1]
    match hazard.operation:
        case "add":
            return of(first) + of(last)
        case "subtract":
            return of(first) - of(last)
        case "where" if not runs(first):
            return where(first, of(hazard.arguments[1]), of(last))
        case "multiply" if not (runs(first) and runs(last)):
            return of(first) * last if runs(first) else first * of(last)
        case "divide" if not runs(last):
            return of(first) / last
    factor, logs = product_of(hazard)
    constant = logs.pop(ONE, 0.0)
    if logs.keys() == {CLOCK}:
        rate, length = logs[CLOCK], end - start
        # From the end at which the hazard is greater, so that nothing overflows which the result would not.
        greatest = constant + rate * where(rate > 0, end, start)
        return factor * np.exp(greatest) * length * relative_expm1(where(rate > 0, -rate, rate) * length)
    for age in ages:
        if (power := logs.pop(np.log(age), None)) is not None:
            return factor * _of_power(constant, power, logs, age, start, end)
    raise NoClosedForm


def _of_power(
    constant: Value, power: Value, others: dict[Expression, Value], age: Expression, start: Value, end: Value
) -> Value:
    """The integral of exp(constant) age^power, times any other factor, whose log is the sum of `others`."""
    logs = [(at > 0, np.log(where(at > 0, at, 1))) for at in (folded(age, {CLOCK: time}) for time in (start, end))]
    if not others and not is_number(power, -1):
        lower, upper = (where(positive, np.exp(constant + (power + 1) * log), 0) for positive, log in logs)
        return difference(upper / (power + 1), lower / (power + 1))
    if len(others) == 1 and is_number(power, -1):
        ((other, exponent),) = others.items()
        if other.operation == "log" and is_number(exponent, 1) and (shape := shape_of(other.arguments[0])):
            primitive, argument = shape
            terms = terms_of(argument)
            offset, slope = terms.pop(ONE, 0.0), terms.pop(np.log(age), None)
            if slope is not None and not terms:
                lower, upper = (where(positive, primitive(offset + slope * log), 0) for positive, log in logs)
                factor = np.exp(constant) / slope
                return difference(factor * upper, factor * lower)
    raise NoClosedForm
