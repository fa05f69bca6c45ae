"""What the studies that fit one model again and again have in common."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

from trialwright.data import Data
from trialwright.estimation.comparison.likelihood_ratio import NestedFits
from trialwright.estimation.fitting import fit
from trialwright.estimation.results.fit import Fit
from trialwright.modeling.model import Model

Fitted = TypeVar("Fitted", Fit, NestedFits)


def retried(attempt: Callable[[Model], Fitted], model: Model) -> Fitted:
    """If a fit does not converge, goes on from where it stopped, and then starts again with other variances."""
    result = attempt(model)
    if not result.converged:
        result = attempt(model.update((result.full if isinstance(result, NestedFits) else result).values))
    sds = [name for name in model.estimated if model.structure.parameters[name].kind == "sd"]
    for factor in (0.5, 2) if sds else ():
        if not result.converged:
            result = attempt(model.update({name: factor * model.values[name] for name in sds}))
    return result


def refit(model: Model, data: Data, method: str, errors: str = "hessian", tolerance: float | None = None) -> Fit:
    """`tw.fit`, with those further attempts."""
    return retried(lambda start: fit(start, data, method, errors, tolerance), model)


def method_for(fitted: Fit) -> str:
    """The `method=` that gives likelihoods of the same kind as this fit's."""
    return fitted.method if fitted.method in ("laplace", "focei") else "auto"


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
