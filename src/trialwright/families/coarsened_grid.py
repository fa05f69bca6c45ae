"""The coarsened grid (Lesaffre, Rizopoulos and Tsonaka 2007)."""

import numpy as np

from trialwright.expressions.functions import logit
from trialwright.expressions.graph import Value
from trialwright.families.family import check_range
from trialwright.families.threshold import Ruler, Threshold


class CoarsenedGrid(Threshold):
    """A logit-normal share of the scale, rounded to the nearest score. The end categories are half as wide."""

    latent: Value
    sd: Value
    low: int
    high: int
    noise_arguments = ("sd",)

    def __post_init__(self) -> None:
        check_range(self, self.low, self.high)

    def ruler(self) -> Ruler:
        steps = self.high - self.low
        return Ruler(self.latent, self.sd, logit((np.arange(steps) + 0.5) / steps).tolist(), self.low, "probit")
