"""A model bound to data, and what any approximation of its likelihood gives the optimiser."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from trialwright.estimation.likelihood.coordinates import Coordinates
from trialwright.estimation.likelihood.formula import Formula
from trialwright.estimation.likelihood.layout import Layout
from trialwright.expressions.precision import DOUBLE, Precision
from trialwright.modeling.model import Model


@dataclass(frozen=True, eq=False)
class Point:
    """Minus the log-likelihood at some coordinates. Where it is undefined, `value` is infinite."""

    x: np.ndarray
    value: float
    gradient: np.ndarray
    values: np.ndarray  # (subjects,)
    gradients: np.ndarray  # (coordinates, subjects)
    shares: np.ndarray  # (subjects, classes): the posterior probability of each class
    detail: Any = field(repr=False)  # the approximation's own, to start a nearby evaluation from
    precision: Precision = DOUBLE  # that the subjects' rows were computed in


# Evaluates at coordinates, given a nearby point or None. The last argument says how exact the gradient must be.
Objective = Callable[[np.ndarray, Point | None, float], Point]


@dataclass(frozen=True, eq=False)
class Problem:
    formula: Formula
    layout: Layout
    coordinates: Coordinates
    watcher: Callable[[Point], None] = lambda point: None  # is shown each evaluation, by any approximation

    def with_model(self, model: Model) -> "Problem":
        """The same data with other values, or with other parameters held."""
        old = self.coordinates
        groups = [names for names in model.structure.cutpoints.values() if model.fixed.isdisjoint(names)]
        pinned = {name: old.pinned[name] for names in groups for name in names if name in old.pinned}
        return replace(self, coordinates=Coordinates(model, self.formula, old.anchors, pinned))

    def point(
        self, x: np.ndarray, values: np.ndarray, gradients: np.ndarray, detail: Any, precision: Precision = DOUBLE
    ) -> Point:
        """From the units' values, and their derivatives in the coordinates. A subject's classes add up."""
        shares = np.ones((len(values), 1))
        if (classes := self.layout.classes) > 1:
            by_class = np.where(np.isnan(values), np.inf, values).reshape(-1, classes)
            values = -np.logaddexp.reduce(-by_class, axis=1)
            shares = np.exp(values[:, None] - by_class)
            gradients = np.where(shares > 0, gradients.reshape(len(x), *shares.shape) * shares, 0).sum(axis=2)
        value, gradient = float(values.sum()), gradients.sum(axis=1)
        defined = math.isfinite(value + gradient @ gradient)
        point = Point(x, value if defined else math.inf, gradient, values, gradients, shares, detail, precision)
        self.watcher(point)
        return point
