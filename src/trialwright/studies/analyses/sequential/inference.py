"""P-values and intervals that allow for the looks.

Once a trial has stopped, outcomes are ordered stagewise (Tsiatis, Rosner and Mehta 1984): an earlier stop for efficacy
is more extreme than any later outcome, and at one look a larger z is. While it goes on, they are the repeated ones of
Jennison and Turnbull (1989), which hold whatever is then decided.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import special
from scipy.optimize import brentq

from trialwright.studies.analyses.sequential.boundaries import Look, Monitor, Rule
from trialwright.studies.analyses.sequential.paths import Paths

_MOST_STEPS = 60
_TOLERANCE = 1e-4  # in standard errors, of the last step; the secant method's error is far less
_HIGHEST_LEVEL = 0.4999


def stagewise_tail(looks: Sequence[Look], drifts: np.ndarray, z: np.ndarray) -> np.ndarray:
    """The chance of an outcome at least as extreme as z at the last of these looks, whose z has the mean `drifts`."""
    paths, total = Paths(drifts), np.zeros(len(drifts))
    for look in looks[:-1]:
        share = look.information / looks[-1].information
        total += paths.above(share, look.efficacy)
        paths = paths.through(share, upper=look.efficacy)
    return total + paths.above(1.0, z)


def stagewise_interval(looks: Sequence[Look], ratio: float, degrees: float, alpha: float) -> np.ndarray:
    """The median-unbiased estimate and the interval's ends, in standard errors. `ratio` is the last look's t."""
    chances = np.array([0.5, alpha, 1 - alpha])
    now = ratio + special.stdtrit(degrees, chances)
    if all(look.efficacy == math.inf for look in looks[:-1]):
        return now

    def excess(drifts: np.ndarray) -> np.ndarray:
        tails = stagewise_tail(looks, drifts, drifts + normal_score(ratio - drifts, degrees))
        return special.ndtri(np.clip(tails, 1e-15, 1 - 1e-15)) - special.ndtri(chances)

    # No end is above that at which one earlier look alone is crossed so often. From there the probit is nearly a line.
    for look in looks[:-1]:
        now = np.minimum(
            now, (look.efficacy + special.ndtri(chances)) * math.sqrt(looks[-1].information / look.information)
        )
    gaps, slopes = excess(now), np.ones(3)
    for _ in range(_MOST_STEPS):
        if np.abs(steps := -gaps / slopes).max() < _TOLERANCE:
            break
        now, earlier, gaps = now + steps, gaps, excess(now + steps)
        slopes = np.where(np.abs(steps) > 1e-9, (gaps - earlier) / np.where(steps, steps, 1), slopes).clip(0.02, 2)
    return now + steps


def normal_score(ratio: np.ndarray, degrees: float) -> np.ndarray:
    """The z that is as far out as this t."""
    return -np.sign(ratio) * special.ndtri(np.maximum(special.stdtr(degrees, -np.abs(ratio)), 1e-300))


def repeated_p_value(rule: Rule, looks: Sequence[Look], z: float) -> float:
    """The least level at which z would cross the boundary of the last of these looks; 0.5 stands for any higher."""

    def short(alpha: float) -> float:
        monitor = Monitor(replace(rule, alpha=alpha), futile=False)
        return min([monitor.add(own.information, own.fraction) for own in looks][-1].efficacy, 40) - z

    return 0.5 if short(_HIGHEST_LEVEL) > 0 else float(brentq(short, rule.alpha, _HIGHEST_LEVEL, xtol=1e-8))
