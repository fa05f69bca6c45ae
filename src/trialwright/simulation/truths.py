"""The model that trials are simulated from, and what is uncertain about its values."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from trialwright.data.names import listed
from trialwright.errors import InputError
from trialwright.estimation.results.fit import Fit
from trialwright.modeling.model import Model
from trialwright.simulation.covariates import Covariates
from trialwright.simulation.spread import Spread, error_rows, open_parameters

_MOST_TRIES = 1000


@dataclass(frozen=True, eq=False)
class Truth:
    """`errors` is as `error_rows` gives it; `others` is drawn as covariates are."""

    model: Model
    errors: Mapping[str, np.ndarray] = field(default_factory=dict)
    others: Covariates = field(default_factory=lambda: Covariates({}, {}))

    @classmethod
    def of(cls, source: Any, uncertainty: Any = False) -> "Truth":
        """`uncertainty` is True for a fit's own; a table of draws, such as a bootstrap's; or distributions by name."""
        if uncertainty is True and isinstance(getattr(source, "draws", None), pd.DataFrame):
            uncertainty = source.draws  # the result of a bootstrap or of importance resampling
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
            if undecided := open_parameters(source):
                raise InputError(
                    f"The fit leaves {listed(undecided)} unidentified, so its standard errors understate what is "
                    "unknown. Simplify the model, or give uncertainty= a table of draws or a mapping of distributions."
                )
            return cls(model, error_rows(source))
        if not isinstance(uncertainty, pd.DataFrame | Mapping) or not len(uncertainty):
            raise InputError("uncertainty= is True, a table of parameter draws, or a mapping of distributions.")
        others = Covariates.of(uncertainty)
        model.free(*others.names)  # refuses an unknown name
        return cls(model, others=others)

    @property
    def uncertain(self) -> bool:
        return bool(self.errors or self.others.names)

    def draw(self, generator: np.random.Generator) -> Model:
        """The model at drawn values. Impossible ones, such as a user's negative sd, are drawn again."""
        if not self.uncertain:
            return self.model
        for _ in range(_MOST_TRIES):
            drawn = self._spread.values(generator.standard_normal(len(self.errors))) if self.errors else {}
            drawn |= {name: own[0] for name, own in self.others.draw(1, generator).items()}
            try:
                model = self.model.update(drawn)
                model.covariance()
            except InputError as error:
                refusal = error
            else:
                return model
        raise InputError(f"None of {_MOST_TRIES:,} draws of the parameters was possible. {refusal}")

    @cached_property
    def _spread(self) -> Spread:
        return Spread.around(self.model, self.errors)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_spread"}
