"""What all families share whose score counts the cutpoints below a noisy latent value."""

from collections.abc import Sequence
from itertools import pairwise
from numbers import Real
from typing import NamedTuple

import numpy as np

from trialwright.errors import InputError
from trialwright.expressions.functions import log_interval, lookup
from trialwright.expressions.graph import Value
from trialwright.families.family import MOST_CATEGORIES, Family, check_range
from trialwright.families.links import find_link
from trialwright.families.normal_quantile import normal_quantile
from trialwright.kernels.bisection import count_below


class Ruler(NamedTuple):
    latent: Value
    noise: Value
    cutpoints: Sequence[Value]
    low: int
    link: str


class Threshold(Family):
    """P(Y <= low + k - 1) = F((cutpoint_k - latent) / noise), where F is the link's distribution."""

    def ruler(self) -> Ruler:
        raise NotImplementedError

    def __post_init__(self) -> None:
        for name in ("cutpoints", "difficulties"):
            if (given := getattr(self, name, None)) is not None:
                if not isinstance(given, Sequence | np.ndarray) or not 0 < len(given) < MOST_CATEGORIES:
                    raise InputError(
                        f"{name}= must be a list of 1 to {MOST_CATEGORIES - 1:,} values, such as m.cutpoints() gives."
                    )
                object.__setattr__(self, name, tuple(given))
        ruler = self.ruler()
        find_link(ruler.link)
        check_range(self, ruler.low, None, optional=True)
        numbers = [float(cutpoint) for cutpoint in ruler.cutpoints if isinstance(cutpoint, Real)]
        if not all(below <= above for below, above in pairwise(numbers)):
            raise InputError(f"The cutpoints of {type(self).__name__} must increase.")

    def support(self) -> tuple[float, float]:
        ruler = self.ruler()
        return ruler.low, ruler.low + len(ruler.cutpoints)

    def log_probability(self, score: Value) -> Value:
        latent, noise, cutpoints, low, link = self.ruler()
        category = score - low
        lower, upper = ((lookup(cutpoints, category + side) - latent) / noise for side in (-1, 0))
        return log_interval(link, lower, upper, category > 0, category < len(cutpoints))

    def cumulative(self, score: Value) -> np.ndarray:
        latent, noise, cutpoints, low, link = self.ruler()
        category = np.floor(score) - low
        inside = find_link(link).cumulative((lookup(cutpoints, category) - latent) / noise)
        return np.where(category < 0, 0.0, np.where(category >= len(cutpoints), 1.0, inside))

    def expectation(self) -> np.ndarray:
        return self.ruler().low + self._tail_sum(0)

    def variance(self) -> np.ndarray:
        return np.maximum(self._tail_sum(1) - self._tail_sum(0) ** 2, 0)

    def _tail_sum(self, power: int) -> np.ndarray:
        """E[K] is the sum of P(K > k), and E[K^2] that of (2k + 1) P(K > k), for K = Y - low."""
        latent, noise, cutpoints, _, link = self.ruler()
        above = find_link(link).cumulative
        return np.asarray(sum((2 * k + 1) ** power * above((latent - cut) / noise) for k, cut in enumerate(cutpoints)))

    def draw(self, uniform: np.ndarray) -> np.ndarray:
        return self.with_noise(self.noise_at(uniform))

    def noise_at(self, uniform: np.ndarray) -> np.ndarray:
        link = self.ruler().link
        return normal_quantile(uniform) if link == "probit" else find_link(link).quantile(uniform)

    def with_noise(self, standard: Value) -> Value:
        """The score, for arrays and expressions alike."""
        latent, noise, cutpoints, low, _ = self.ruler()
        noisy = latent + noise * standard
        if isinstance(noisy, np.ndarray) and all(np.ndim(cutpoint) == 0 for cutpoint in cutpoints):
            scores = low + count_below(np.array(cutpoints, dtype=float), noisy)
            return scores if np.all(noise > 0) else np.where(noise > 0, scores, np.nan)
        passed = sum(1.0 * (noisy > cutpoint) for cutpoint in cutpoints)
        return np.where((noise > 0) & (abs(noisy) <= np.inf), low + passed, np.nan)
