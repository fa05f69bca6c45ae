"""A model's likelihood on one data set: the formula that those data need, and their rows laid out for it."""

from dataclasses import replace

from trialwright.data import Data
from trialwright.estimation.likelihood.formula import Formula, formula_of
from trialwright.estimation.likelihood.hazard_signs import check_signs
from trialwright.estimation.likelihood.layout import Layout, arrange
from trialwright.kernels.machine import vector_width
from trialwright.modeling.dynamics.regimens import regimen_of
from trialwright.modeling.evaluation import roots_of, with_occasions
from trialwright.modeling.inputs import column_values
from trialwright.modeling.model import Model

FIRST_TOLERANCE = 1e-3  # of each step of differential equations; the search lowers it if the likelihood needs that


def bind(
    model: Model, data: Data, method: str = "laplace", tolerance: float = FIRST_TOLERANCE, slots: int = 0
) -> tuple[Model, Formula, Layout]:
    """The model comes back with random effects for all of the data's occasions. Dose `slots` is a least number."""
    regimen = None
    if model.structure.compartments or model.structure.occasions:
        columns = column_values(roots_of(model), data)
        model = with_occasions(model, columns)
        regimen = regimen_of(model.structure, model.values, columns, data.starts)
        regimen = replace(regimen, slots=(slots := max(regimen.slots, slots)))
    formula = formula_of(model.structure, method, regimen)
    layout = arrange(model.structure, formula, data, vector_width(), tolerance)
    check_signs(model, data)
    return model, formula, replace(layout, slots=slots)


def dose_slots(model: Model, data: Data) -> int:
    """How many doses may be under way at once, at the model's values."""
    return regimen_of(model.structure, model.values, column_values(roots_of(model), data), data.starts).slots
