"""The cutpoints of a long scale from a few parameters."""

from numbers import Integral

import numpy as np

from trialwright.errors import InputError
from trialwright.expressions.graph import Value
from trialwright.families.bounded_integer import equal_shares
from trialwright.families.family import MOST_CATEGORIES
from trialwright.modeling.calls import shown_by_name
from trialwright.modeling.tracing import Tracer

DEFAULT_PARAMETERS = 4


def smooth_cutpoints(
    m: Tracer,
    name: str,
    n: int,
    parameters: int = DEFAULT_PARAMETERS,
    *,
    within: tuple[int, int] | None = None,
    middle: float = 0.0,
    spread: float = 1.0,
) -> tuple[Value, ...]:
    """n increasing cutpoints that bend the bounded integer model's grid, for use in place of `m.cutpoints`.

    With z the grid, the cutpoint at z = 0 is `<name>_middle`, and the gap around z is the grid's own times
    `<name>_spread` x exp(sum over j of `<name>_bend_j` x P_j(t)), where P_j is Legendre's polynomial and t is z
    rescaled to run from -1 to 1. Two parameters shift and stretch the grid, the third skews it and the fourth shapes
    its tails. A category that nobody scored keeps a width, and a standard error.

    within: the first and last cutpoints, counted from 1, between which t runs; beyond them it stays at -1 or 1. Give
        it if the data use only part of the scale, since a polynomial extrapolates badly.
    middle, spread: starting values.
    """
    if not isinstance(n, Integral) or not 1 < n < MOST_CATEGORIES:
        raise InputError(f"The number of smooth cutpoints must be from 2 to {MOST_CATEGORIES - 1:,}, not {n!r}.")
    if not isinstance(parameters, Integral) or not 2 <= parameters <= n:
        raise InputError(f"{n} smooth cutpoints take from 2 to {n} parameters, not {parameters!r}.")
    first, last = (1, n) if within is None else within
    if not (isinstance(first, Integral) and isinstance(last, Integral) and 1 <= first < last <= n):
        raise InputError(f"within= takes the numbers of two cutpoints, rising from 1 to {n}, not {within!r}.")
    z = np.array(equal_shares(n + 1, "probit"))
    centre, stretch = m.parameter(f"{name}_middle", middle), m.parameter(f"{name}_spread", spread, lower=0)
    bends = [m.parameter(f"{name}_bend_{j}", 0.0) for j in range(1, parameters - 1)]

    def outward(grid: np.ndarray, start: Value) -> list[Value]:
        """The cutpoints at these points of the grid, which lead away from 0."""
        before = np.append(0.0, grid[:-1])
        t = np.interp((before + grid) / 2, z[[first - 1, last - 1]], [-1, 1])
        shapes = np.polynomial.legendre.legvander(t, len(bends))[:, 1:]
        found = [start]
        for gap, shape in zip((grid - before).tolist(), shapes.tolist(), strict=True):
            exponent = sum(bend * weight for bend, weight in zip(bends, shape, strict=True))
            found.append(found[-1] + stretch * gap * np.exp(exponent))
        return found[1:]

    cutpoints = [*outward(z[: n // 2][::-1], centre)[::-1], *outward(z[n // 2 :], centre)]

    @shown_by_name  # a printed model then shows this call, and not a sum of n / 2 terms
    def smooth_cutpoint(k: int, *of: Value) -> Value:
        return cutpoints[k - 1]

    return tuple(smooth_cutpoint(k + 1, centre, stretch, *bends) for k in range(n))
