"""The minimal continuous-time Markov model (Schindler and Karlsson 2017), for scores at irregular visits."""

from collections.abc import Sequence
from itertools import pairwise
from numbers import Real

import numpy as np

from trialwright.errors import InputError
from trialwright.expressions.functions import expit, lookup, softplus, where
from trialwright.expressions.graph import Value
from trialwright.families.counts import times_log
from trialwright.families.family import Family, History
from trialwright.families.inflation import Wrapper

_MOST_CATEGORIES = 21
_NOISE = 1e-12  # a sum below this share of its largest term has lost its leading digits

_Complex = tuple[Value, Value]


class ContinuousMarkov(Wrapper):
    """A score that moves between neighbouring values in continuous time, and settles into `distribution`.

    It moves from k to its neighbour j at the rate P_j / (P_k + P_j) / `equilibration_time`, where P is `distribution`
    on the row that ends the gap. A subject's first score follows P. The scale has at most 21 categories.

    Transition probabilities are good to 1e-10 for any gap, and a long move in a short gap keeps seven digits. Between
    two scores that both have a probability below about 1e-12, a gap of over 30 equilibration times counts as endless.
    The time to compile grows as the square of the number of categories.
    """

    equilibration_time: Value

    def __post_init__(self) -> None:
        super().__post_init__()
        low, high = self.support()
        if high - low >= _MOST_CATEGORIES:
            raise InputError(
                f"ContinuousMarkov needs a scale of at most {_MOST_CATEGORIES} categories, not {low:g} to {high:g}. "
                "For a longer one, use tw.MarkovInflated with a stay= that falls with m.since()."
            )
        if isinstance(self.equilibration_time, Real) and self.equilibration_time <= 0:
            raise InputError(f"The equilibration time must be above 0, not {self.equilibration_time}.")

    def given(self, history: History) -> Family:
        periods = history.since / self.equilibration_time
        return ContinuousMarkovStep(self.distribution.given(history), periods, history.previous, history.seen)

    def after(self, previous: Value, gap: Value) -> Family:
        """The distribution of the score at the time `gap` after the score `previous`."""
        return ContinuousMarkovStep(self.distribution, gap / self.equilibration_time, previous, 1)

    def log_probability(self, score: Value) -> Value:
        """That of a first score."""
        return self.distribution.log_probability(score)


class ContinuousMarkovStep(Wrapper):
    """`ContinuousMarkov`, given the last score if there is one, and the equilibration times since."""

    periods: Value
    previous: Value
    seen: Value

    def log_probability(self, score: Value) -> Value:
        low, high = self.support()
        logs = [self.distribution.log_probability(k) for k in range(int(low), int(high) + 1)]
        start = where(self.seen, self.previous, score)
        moved, resolved = _log_transition(logs, self.periods, start - low, score - low)
        return where(resolved * self.seen, moved, lookup(logs, score - low))


def _log_transition(logs: Sequence[Value], periods: Value, start: Value, end: Value) -> tuple[Value, Value]:
    """The log of the entry (start, end) of exp(Q), where Q is the generator over the whole gap.

    exp(Q) is the integral of exp(z) inv(z - Q) around Q's eigenvalues, which are real since the chain is reversible.
    Q is tridiagonal, so an entry of that inverse is the product of the rates on the path, times the determinant of
    z - Q without the path's rows, over the whole determinant. The product stays a logarithm, which keeps an unlikely
    move's relative accuracy.

    Also says whether the integral rose above its own error. It fails to only between two scores that are both all but
    impossible, after so long a gap that the chain has settled.
    """
    steps = abs(end - start)
    climbs = [above - below for below, above in pairwise(logs)]
    first, last, sign = np.minimum(start, end), np.maximum(start, end), np.sign(end - start)
    log_path = sum(where((first <= k) & (k < last), -softplus(-sign * climb), 0) for k, climb in enumerate(climbs))

    # A long path in a short gap makes a pole of high order, and the contour moves out to the integrand's saddle.
    # Any shift gives the same integral; a whole number has no derivatives.
    shift = np.floor(np.maximum(steps - periods / 2 - 2, 0))
    unit = np.floor(periods + shift) + 4  # keeps the determinants in range
    up = [expit(climb) * (periods / unit) for climb in climbs] + [0]
    down = [0] + [expit(-climb) * (periods / unit) for climb in climbs]
    whole = _determinant(up, down, [True] * len(logs))
    part = _determinant(up, down, [(k < first) | (k > last) for k in range(len(logs))])[:-1]

    terms = []
    for node, weight in _contour(max(11, 9 + len(logs) // 2)):  # enough for an error of 1e-10
        z = (node.real + shift) / unit, node.imag / unit
        (a, b), (c, d) = _polynomial_at(part, z), _polynomial_at(whole, z)
        terms.append((weight.real * (a * c + b * d) - weight.imag * (b * c - a * d)) / (c * c + d * d))
    total = sum(terms)
    resolved = total > _NOISE * abs(terms[0])
    scale = shift + times_log(steps, np.log(periods / unit)) - np.log(unit)
    return np.log(where(resolved, total, 1)) + scale + log_path, resolved


def _contour(points: int) -> list[tuple[complex, complex]]:
    """Nodes and weights such that exp(x), for x <= 0, is the real part of the sum of weight / (node - x).

    This is the midpoint rule on the upper half of Talbot's contour, with the constants of Trefethen, Weideman and
    Schmelzer (2006). Each point gains more than a digit.
    """
    angles = (np.arange(points) + 0.5) * np.pi / points
    cotangents = 1 / np.tan(0.6407 * angles)
    nodes = 2 * points * (0.5017 * angles * cotangents - 0.6122 + 0.2645j * angles)
    slopes = 0.5017 * (cotangents - 0.6407 * angles * (1 + cotangents**2)) + 0.2645j
    return list(zip(nodes.tolist(), (-2j * np.exp(nodes) * slopes).tolist(), strict=True))


def _determinant(up: Sequence[Value], down: Sequence[Value], kept: Sequence[Value]) -> list[Value]:
    """The coefficients, from z^0 up, of the determinant of z - Q on the kept rows and columns.

    `minor` is the leading minor, and `closed` is the same without its last row's rate upward. Their recurrence has no
    subtraction to cancel when the rates are large. Coefficients make a far smaller graph than a recurrence at each z.
    """
    closed: list[Value] = [0]
    minor: list[Value] = [1]
    for rise, fall, keep in zip(up, down, kept, strict=True):
        before = [*minor, 0]
        closed = [raised + fall * own for raised, own in zip([0, *minor], [*closed, 0], strict=True)]
        minor = [own + rise * old for own, old in zip(closed, before, strict=True)]
        if keep is not True:
            closed, minor = ([where(keep, *pair) for pair in zip(new, before, strict=True)] for new in (closed, minor))
    return minor


def _polynomial_at(coefficients: Sequence[Value], z: _Complex) -> _Complex:
    """By division by the real quadratic whose root is z, which takes half the work of Horner's rule."""
    twice_real, square = 2 * z[0], z[0] ** 2 + z[1] ** 2
    linear, constant = 0, coefficients[-1]
    for coefficient in coefficients[-2::-1]:
        linear, constant = constant + twice_real * linear, coefficient - square * linear
    return constant + linear * z[0], linear * z[1]
