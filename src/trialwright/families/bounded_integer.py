"""The bounded integer model (Wellhagen, Kjellsson and Karlsson 2019)."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from trialwright.errors import InputError
from trialwright.expressions.graph import Value
from trialwright.families.family import check_range
from trialwright.families.links import find_link
from trialwright.families.threshold import Ruler, Threshold


class BoundedInteger(Threshold):
    """A whole score from `low` to `high`: the number of cutpoints below latent + noise x a standard draw.

    By default the n categories are cut at the link's quantiles k / n, so that a latent value of 0 with a noise
    of 1 makes all scores equally likely. The link is "probit", "logit" or "t" (4 degrees of freedom).
    """

    latent: Value
    noise: Value
    low: int | None = None
    high: int | None = None
    cutpoints: Sequence[Value] | None = None
    link: str = "probit"
    noise_arguments = ("noise",)

    def __post_init__(self) -> None:
        check_range(self, self.low, self.high)
        super().__post_init__()
        if self.support()[1] != self.high:
            needed = self.high - self.low  # type: ignore[operator]
            raise InputError(
                f"A scale from {self.low} to {self.high} needs {needed} cutpoints, not {len(self.ruler().cutpoints)}."
            )

    def ruler(self) -> Ruler:
        assert self.low is not None
        assert self.high is not None
        cutpoints = self.cutpoints or equal_shares(int(self.high - self.low) + 1, self.link)
        return Ruler(self.latent, self.noise, cutpoints, self.low, self.link)


@cache
def equal_shares(categories: int, link: str) -> tuple[float, ...]:
    """The cutpoints that give each category the same share of the link's distribution."""
    return tuple(find_link(link).quantile(np.arange(1, categories) / categories).tolist())
