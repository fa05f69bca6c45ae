"""A fit's parameters as an input, with their uncertainty."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import special

from trialwright.data import Data
from trialwright.decision.checks import known, numbers
from trialwright.decision.cohorts.fitted_survival import FittedSurvival
from trialwright.decision.cohorts.survival import Survival
from trialwright.decision.inputs.distributions import Samples
from trialwright.decision.inputs.quantiles import Distribution
from trialwright.errors import InputError
from trialwright.modeling.model import Model
from trialwright.simulation.spread import Spread
from trialwright.simulation.truths import Truth

_IN_A_YEAR = {"hours": 365.25 * 24, "days": 365.25, "weeks": 365.25 / 7, "months": 12.0, "years": 1.0}


class Parameters(dict[str, np.ndarray]):
    """The draws of each estimated parameter."""

    model: Model
    data: Data | None
    per_year: float | None

    def survival(self, event: str | None = None, /, **columns: Any) -> Survival:
        """An event's curve for patients with these values of the model's columns, each one value or one for each draw.

        It is averaged over any random effects and hidden classes. `event` may be left out if the model has one.
        Another event that the hazard reads is given like a column: 1 if it happened at the curve's time 0, else 0.
        """
        if self.per_year is None:
            raise InputError('A curve needs the unit of the fit\'s times, as in Estimates(fit, time_unit="days").')
        return Survival(FittedSurvival(self.model, self.data, self, event, columns, self.per_year))


class Estimates(Distribution):
    """The parameters of a fit, by its covariance; or those of `tw.bootstrap` or `tw.sir`, by their draws.

    The node maps each estimated parameter to its draws, which keep to its bounds, and has `.survival()` for a model
    with a `tw.Event`. `time_unit` is that of the fit's data: "days", "weeks", "months", "years", or so many to a year.
    """

    def __init__(self, fit: Any, time_unit: str | float | None = None) -> None:
        if isinstance(time_unit, str):
            known([time_unit := time_unit.casefold().removesuffix("s") + "s"], _IN_A_YEAR, "unit of time called")
            time_unit = _IN_A_YEAR[time_unit]
        self._per_year = None if time_unit is None else float(numbers(time_unit, "time_unit=", 0, strict=True))
        if isinstance(fit, Model):
            raise InputError("Estimates takes the result of tw.fit, whose standard errors a model lacks.")
        truth = Truth.of(fit, uncertainty=True)
        self._model, fitted = truth.model, getattr(fit, "fit", fit)
        self._data = fitted.data if getattr(fitted, "has_data", False) else None
        self._source = Spread.around(truth.model, truth.errors) if truth.errors else Samples(fit.draws)
        self.width = self._source.dimensions if isinstance(self._source, Spread) else 1

    def draw(self, deviates: np.ndarray) -> Parameters:
        if isinstance(self._source, Samples):
            return self._node(self._source.draw(deviates))
        # Nested Monte Carlo repeats each outer draw many times.
        fresh = np.append(True, (deviates[:, 1:] != deviates[:, :-1]).any(axis=0))
        rows = [self._source.values(own) for own in deviates.T[fresh]]
        return self._node({name: np.array([row[name] for row in rows])[fresh.cumsum() - 1] for name in rows[0]})

    def central(self) -> Parameters:
        return self._node({name: np.array([value]) for name, value in self._model.values.items()})

    def ends(self, tail: float) -> dict[tuple[Any, ...], Any]:
        if isinstance(self._source, Samples):
            return self._source.ends(tail)
        spread, ends = self._source, {}
        for name, axis in zip(spread.coordinates.names, spread.axes, strict=True):
            step = special.ndtri(1 - tail) * axis / np.linalg.norm(axis)
            ends[(name,)] = np.sort([spread.values(side * step)[name] for side in (-1, 1)])
        return ends

    def _node(self, draws: Mapping[str, np.ndarray]) -> Parameters:
        node = Parameters({name: draws[name] for name in self._model.estimated})
        node.model, node.data, node.per_year = self._model, self._data, self._per_year
        return node
