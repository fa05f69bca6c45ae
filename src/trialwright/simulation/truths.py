"""The model that trials are simulated from, and what is uncertain about its values."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from trialwright.errors import InputError
from trialwright.estimation.fit import Fit
from trialwright.estimation.uncertainty import moved
from trialwright.modeling.model import Model
from trialwright.modeling.structure import Parameter
from trialwright.simulation.covariates import Covariates
from trialwright.simulation.scores import square_root

_MOST_TRIES = 1000


@dataclass(frozen=True, eq=False)
class Truth:
    """`errors` holds a square root of the estimates' covariance, by rows; `others` is drawn as covariates are."""

    model: Model
    errors: Mapping[str, np.ndarray] = field(default_factory=dict)
    others: Covariates = field(default_factory=lambda: Covariates({}, {}))

    @classmethod
    def of(cls, source: Any, uncertainty: Any = False) -> "Truth":
        """`uncertainty` is True for a fit's own; a table of draws, such as a bootstrap's; or distributions by name."""
        source = source.fit if isinstance(getattr(source, "fit", None), Fit) else source
        model = source.model if isinstance(source, Fit) else source
        if not isinstance(model, Model):
            raise InputError(f"Simulation needs a model or a fit first, not {type(source).__name__}.")
        if uncertainty is None or uncertainty is False:
            return cls(model)
        if uncertainty is True:
            if not isinstance(source, Fit) or not source.converged:
                raise InputError(
                    "uncertainty=True needs a converged fit, for its standard errors. With a model, give a table of "
                    "parameter draws, or a mapping from parameters to distributions."
                )
            covariance = source.covariance()
            known = covariance.index[np.isfinite(np.diag(covariance))]
            return cls(model, dict(zip(known, square_root(covariance.loc[known, known].to_numpy()), strict=True)))
        if not isinstance(uncertainty, pd.DataFrame | Mapping) or not len(uncertainty):
            raise InputError("uncertainty= is True, a table of parameter draws, or a mapping of distributions.")
        others = Covariates.of(uncertainty)
        model.free(*others.names)  # refuses an unknown name
        return cls(model, others=others)

    @property
    def uncertain(self) -> bool:
        return bool(self.errors or self.others.names)

    def draw(self, generator: np.random.Generator) -> Model:
        """The model at drawn values. Impossible ones, such as cutpoints out of order, are drawn again."""
        if not self.uncertain:
            return self.model
        values, parameters = self.model.values, self.model.structure.parameters
        for _ in range(_MOST_TRIES):
            normal = generator.standard_normal(len(self.errors))
            drawn = {name: _drawn(values[name], row @ normal, parameters[name]) for name, row in self.errors.items()}
            drawn |= {name: own[0] for name, own in self.others.draw(1, generator).items()}
            try:
                model = self.model.update(drawn)
                model.covariance()
            except InputError as error:
                refusal = error
            else:
                return model
        raise InputError(f"None of {_MOST_TRIES:,} draws of the parameters was possible. {refusal}")


def _drawn(value: float, step: float, parameter: Parameter) -> float:
    """An sd is reflected at 0, which it crosses in a fit; in the log, one near 0 would be drawn vast."""
    return abs(value + step) if parameter.kind == "sd" else float(moved(value, step, parameter))
