"""The normal distribution."""

from typing import ClassVar

import numpy as np

from trialwright.expressions.graph import Value
from trialwright.families.family import check_range, open_range
from trialwright.families.gaussian import Gaussian
from trialwright.families.serial import Serial


class Normal(Gaussian):
    """A continuous score. `sd` is any expression: `b * mean` is a proportional error, `np.hypot(a, b * mean)` combined.

    `low` and `high` do not change the density. Data are checked against them, and simulated scores keep to them.
    """

    location: ClassVar[str] = "mean"
    mean: Value
    sd: Value
    serial: Serial | None = None
    low: float | None = None
    high: float | None = None

    def __post_init__(self) -> None:
        check_range(self, self.low, self.high, optional=True)

    def support(self) -> tuple[float, float]:
        return open_range(self.low, self.high)

    def expectation(self) -> np.ndarray:
        return self.mean + np.zeros(self.shape())

    def variance(self) -> np.ndarray:
        return self.sd**2 + np.zeros(self.shape())
