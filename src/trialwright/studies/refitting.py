"""What the studies that fit one model again and again have in common."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from trialwright.data import Data
from trialwright.estimation.fitting import fit
from trialwright.estimation.likelihood.approximations import APPROXIMATIONS
from trialwright.estimation.results.fit import Fit
from trialwright.modeling.model import Model


def method_for(fitted: Fit) -> str:
    """The `method=` that gives likelihoods of the same kind as this fit's."""
    return fitted.method if fitted.method in APPROXIMATIONS else "auto"


@dataclass(frozen=True, eq=False)
class Reference:
    """A fit that jobs compare theirs with. Each process makes it anew, so that all of them have the very same."""

    model: Model
    data: Data
    method: str
    tolerance: float | None = None

    @classmethod
    def of(cls, fitted: Fit) -> "Reference":
        return cls(fitted.model, fitted.data, method_for(fitted))

    @cached_property
    def fit(self) -> Fit:
        return fit(self.model, self.data, self.method, tolerance=self.tolerance)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "fit"}
