"""Which endpoints are a drug's concentrations. Those are sampled, checked and drawn otherwise than a clinical score."""

import math

import numpy as np

from trialwright.data import Data
from trialwright.data.names import match_column
from trialwright.estimation.results.individuals import row_distributions
from trialwright.modeling.evaluation import Subjects, roots_of, with_occasions
from trialwright.modeling.inputs import column_values
from trialwright.modeling.model import Model


def concentrations(model: Model, data: Data) -> list[str]:
    """The continuous endpoints that the model puts at nothing, or at the log of nothing, until there is a dose."""
    endpoints = model.structure.endpoints
    names = [name for name, family in endpoints.items() if not family.discrete and math.isinf(family.support()[1])]
    if not names or not data.dosing.is_dose.any():
        return []
    undosed = data.with_columns(**{item: 0 for item in ("AMT", "RATE", "SS") if match_column(data.frame, item)})
    given, withheld = typical_means(model, data), typical_means(model, undosed)
    found = []
    for name in names:
        rows = ~np.isnan(data.observed(name))
        level, empty = given[name][rows], withheld[name][rows]
        is_nothing = rows.any() and empty[0] <= 0 and (empty == empty[0]).all()
        # A guard against the log of 0 may put nothing above some levels. A change from baseline can look the same,
        # but that is measured without drug too.
        if is_nothing and ((level >= empty).all() or (level != empty).all()):
            found.append(name)
    return found


@np.errstate(all="ignore")
def typical_means(model: Model, data: Data) -> dict[str, np.ndarray]:
    """Each endpoint's mean on every row, with random effects of 0."""
    columns, count = column_values(roots_of(model), data), len(data.subjects)
    model = with_occasions(model, columns)
    effects, classes = (np.zeros((len(own), count)) for own in (model.structure.effects, model.structure.mixtures))
    families = row_distributions(model, Subjects(data.starts, columns, effects, classes))
    return {name: np.broadcast_to(family.expectation(), len(data)) for name, family in families.items()}
