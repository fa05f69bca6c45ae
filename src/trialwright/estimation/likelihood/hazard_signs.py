"""Finds the row on which a hazard is negative, before a fit meets it as an undefined likelihood."""

import numpy as np

from trialwright.data import Data
from trialwright.errors import InputError
from trialwright.expressions.columns import Membership
from trialwright.expressions.functions import compute
from trialwright.expressions.graph import Expression, Value, as_expression, leaves
from trialwright.modeling.evaluation import parameter_values, roots_of
from trialwright.modeling.hazards.accumulation import events_of, record_of
from trialwright.modeling.hazards.records import up_to_last_record
from trialwright.modeling.history import Subjects, along_rows
from trialwright.modeling.inputs import column_values, on_rows
from trialwright.modeling.model import Model
from trialwright.modeling.structure import TIME, column


def check_signs(model: Model, data: Data) -> None:
    """For a typical subject, at the model's values, on the rows."""
    structure = model.structure
    for name, event in events_of(structure).items():
        hazard = record_of(structure, name).hazard
        if _is_never_negative(hazard, model):
            continue
        hidden = [*leaves([hazard], "effect"), *(column(Membership(own)) for own in structure.mixtures)]
        given: dict[Expression, Value] = {
            **parameter_values(model),
            **dict.fromkeys(hidden, 0.0),
            **column_values([hazard], data),
        }
        if "state" in hazard.kinds:
            sizes = len(structure.effects), len(structure.mixtures)
            effects, classes = (np.zeros((size, len(data.starts) - 1)) for size in sizes)
            subjects = Subjects(data.starts, column_values(roots_of(model), data), effects, classes)
            given |= along_rows(model, subjects, leaves([hazard], "state"))
        values = np.broadcast_to(compute([hazard], given)[0], len(data))
        entry = 0 if event.entry is None else on_rows([as_expression(event.entry)], data)[0]
        at_risk = data.times > np.maximum(entry, 0)
        if (negative := (values < 0) & at_risk & up_to_last_record(data.starts, data.observed(name))).any():
            raise _refusal(name, data, int(negative.argmax()), float(values[negative][0]))


def _is_never_negative(item: Expression, model: Model) -> bool:
    """As far as its form shows."""
    match item.operation:
        case "constant":
            return item.label >= 0
        case "parameter":
            return model.structure.parameters[item.label].lower >= 0
        case "add" | "multiply" | "divide" | "where":
            return all(_is_never_negative(part, model) for part in item.arguments[-2:])
    return item.operation in ("exp", "expit", "softplus", "absolute", "sqrt") or item is TIME


def _refusal(name: str, data: Data, row: int, value: float) -> InputError:
    return data.error(
        lambda place: (
            f"At the model's values, the hazard of {name} is {value:.4g} in {place(row)}. A hazard cannot be negative: "
            "write it as np.exp(...) of its terms, or keep its parameters positive with lower=0."
        )
    )
