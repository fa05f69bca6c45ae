"""The two rates that best fit the data, among those with a stated effect (Miettinen and Nurminen)."""

from typing import Any

import numpy as np

from trialwright.rates.distributions.sizes import Floats
from trialwright.rates.inference.analysis import slope


def restricted_rates(scale: str, rates: Floats, weights: Floats, null: Any) -> Floats:
    """The binomial maximum-likelihood rates, if the arms' numbers of trials are as `weights`.

    `rates`, `weights` and the result have the shape (2, ...), control first. `null` is on the working scale.
    """
    solve = {"difference": _difference, "ratio": _ratio, "odds_ratio": _odds_ratio}[scale]
    return np.stack(solve(rates, weights / weights.sum(0), null))


def restricted_contrast(scale: str, rates: Floats, trials: Floats, null: Any) -> tuple[Floats, Floats, Floats]:
    """The restricted rates, each arm's weight in the effect there, and its weighted residual about its restricted rate.

    The treated arm's residual less the control's is the gap that a score test judges.
    """
    restricted = restricted_rates(scale, rates, trials, null)
    inner = restricted.clip(1e-30, 1 - 1e-15)
    weights = slope(scale, inner)
    weights = weights / weights.max(0)
    return inner, weights, weights * (rates - restricted)


def _difference(rates: Floats, shares: Floats, null: Any) -> tuple[Any, Any]:
    """The control rate is the middle root of t^3 + b t^2 + c t + d."""
    # The formula for a cubic loses half its digits where two roots are close, as they are for rare events. So the
    # rarer outcome is counted, and the far root, which is exact, is divided out.
    common = (shares * rates).sum(0) > 0.5
    rates, gap = np.where(common, 1 - rates, rates), np.where(common, -null, null)
    overall, own = (shares * rates).sum(0), shares[0] * rates[0]
    b, c, d = (
        (1 + shares[0]) * gap - 1 - overall,
        (shares[0] * gap - 1 - 2 * own) * gap + overall,
        own * gap * (1 - gap),
    )
    radius = np.sqrt(np.maximum(b * b / 9 - c / 3, 1e-30))
    cosine = (b * c / 6 - b * b * b / 27 - d / 2) / (radius * radius * radius)
    far = np.maximum(2 * radius * np.cos(np.arccos(cosine.clip(-1, 1)) / 3) - b / 3, 1e-30)
    half_sum = (c + d / far) / (2 * far)
    control = half_sum + np.sqrt(np.maximum(half_sum * half_sum + d / far, 0))
    control = control.clip(np.maximum(0, -gap), np.minimum(1, 1 - gap))
    return np.where(common, 1 - control, control), np.where(common, 1 - control - gap, control + gap)


def _ratio(rates: Floats, shares: Floats, null: Any) -> tuple[Any, Any]:
    ratio, events = np.exp(null), shares * rates
    first, second = ratio * (shares[1] + events[0]), shares[0] + events[1]
    root = np.sqrt((first - second) ** 2 + 4 * ratio * (shares - events).prod(0))
    control = 2 * events.sum(0) / (first + second + root)
    return control, ratio * control


def _odds_ratio(rates: Floats, shares: Floats, null: Any) -> tuple[Any, Any]:
    """The overall rate stays, so the control odds solve ratio (1 - overall) t^2 + 2 b t - overall = 0."""
    ratio, overall = np.exp(null), (shares * rates).sum(0).clip(1e-30, 1 - 1e-16)
    b = (shares[0] - overall + ratio * (shares[1] - overall)) / 2
    apart = abs(b) + np.sqrt(b * b + ratio * overall * (1 - overall))
    odds = np.where(b > 0, overall / apart, apart / (ratio * (1 - overall)))
    return odds / (1 + odds), ratio * odds / (1 + ratio * odds)
