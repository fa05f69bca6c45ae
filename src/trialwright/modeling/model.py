"""A model: a structure, with values for its parameters."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from itertools import pairwise
from numbers import Real
from typing import Any

import numpy as np

from trialwright.errors import InputError, suggestion
from trialwright.modeling.description import describe
from trialwright.modeling.structure import RandomEffect, Structure
from trialwright.modeling.tracing import trace
from trialwright.output.text import Printed


class Values(dict[str, float]):
    """Each parameter's value. Read-only, since a model is."""

    def _refuse(self, *arguments: Any, **options: Any) -> Any:
        raise TypeError("A model does not change. model.update(name=value) gives a new one.")

    __setitem__ = __delitem__ = __ior__ = clear = pop = popitem = setdefault = update = _refuse

    def __reduce__(self) -> tuple[Any, ...]:
        return Values, (dict(self),)


@dataclass(frozen=True, eq=False, repr=False)
class Model(Printed):
    """An immutable model. `update`, `fix` and `free` give new ones that share its compiled code.

    Values are on the natural scale. A cutpoint's is NaN until it is given, or the data start it.
    """

    structure: Structure
    values: Mapping[str, float]
    fixed: frozenset[str] = frozenset()

    def __post_init__(self) -> None:
        for name, value in self.values.items():
            parameter = self.structure.parameters[name]
            if not isinstance(value, Real) or math.isinf(value):
                raise InputError(f"The value of {name} must be a finite number, not {value!r}.")
            unset = math.isnan(value) and parameter.kind == "cutpoint" and name not in self.fixed
            if not (unset or parameter.lower <= value <= parameter.upper):
                raise InputError(f"{name} needs a value from {parameter.lower:g} to {parameter.upper:g}, not {value}.")
        object.__setattr__(self, "values", Values({name: float(value) for name, value in self.values.items()}))
        for names in self.structure.cutpoints.values():
            for below, above in pairwise(name for name in names if not math.isnan(self.values[name])):
                if self.values[below] > self.values[above]:
                    raise InputError(f"Cutpoints must increase, but {below} is above {above}.")

    @property
    def name(self) -> str:
        return self.structure.name

    @property
    def estimated(self) -> tuple[str, ...]:
        """The parameters that a fit estimates: not the fixed ones, nor correlations with an effect held at 0."""
        idle = self.structure.correlations_of([name for name in self.fixed if not self.values[name]])
        return tuple(name for name in self.values if name not in self.fixed and name not in idle)

    def varies(self, effect: RandomEffect) -> bool:
        """Whether the random effect is not held at 0."""
        return effect.sd not in self.fixed or self.values[effect.sd] > 0

    def update(self, values: Mapping[str, float] | None = None, /, **named: float) -> "Model":
        """The model with these values: the start of a fit, or the truth of a simulation."""
        changes = {**(values or {}), **named}
        self._check(changes)
        return replace(self, values={**self.values, **changes})

    def fix(self, *held: str | Mapping[str, float], **named: float) -> "Model":
        """The model with these parameters held, at the values given or, for bare names, at their present ones."""
        names = self._check([item for item in held if isinstance(item, str)])
        values = {name: value for item in (*held, named) if not isinstance(item, str) for name, value in item.items()}
        return replace(self.update(values), fixed=self.fixed.union(names, values))

    def free(self, *names: str) -> "Model":
        """The model with these parameters estimated again."""
        return replace(self, fixed=self.fixed.difference(self._check(names)))

    def covariance(self) -> np.ndarray:
        """The covariance of the random effects, (effects, effects)."""
        effects = self.structure.effect_names
        correlation = np.eye(len(effects))
        for (first, second), name in self.structure.correlations.items():
            row, column = effects.index(first), effects.index(second)
            correlation[row, column] = correlation[column, row] = self.values[name]
        if self.structure.correlations and np.linalg.eigvalsh(correlation)[0] < -1e-9:
            given = ", ".join(f"{name} = {self.values[name]:g}" for name in self.structure.correlations.values())
            raise InputError(f"No random effects can have all of these correlations at once: {given}.")
        sds = np.array([self.values[effect.sd] for effect in self.structure.effects])
        return correlation * np.outer(sds, sds)

    def _check(self, names: Any) -> list[str]:
        """The parameters that these names mean. The name of a set of cutpoints means all of them, but has no value."""
        found: list[str] = []
        for name in names:
            if name in self.values:
                found.append(name)
            elif name in self.structure.cutpoints and not isinstance(names, Mapping):
                found += self.structure.cutpoints[name]
            else:
                raise InputError(f"{self.name} has no parameter {name!r}. {suggestion(str(name), self.values)}")
        return found

    def __str__(self) -> str:
        return describe(self.structure, self.values, self.fixed)


def model(function: Callable[..., Any]) -> Model:
    """Makes a model of a function that takes `m` and columns, and returns a distribution for each endpoint."""
    return Model(*trace(function))
