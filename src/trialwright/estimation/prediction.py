"""`tw.predict`."""

from typing import Any

import numpy as np
import pandas as pd

from trialwright.data import Data, read
from trialwright.data.names import SUBJECTS, conventional, match_column
from trialwright.errors import InputError
from trialwright.expressions.graph import Expression, Value, leaves
from trialwright.kernels.elementwise import evaluate
from trialwright.modeling.dynamics.clock import FAULT
from trialwright.modeling.dynamics.faults import first_fault
from trialwright.modeling.evaluation import (
    Subjects,
    distributions,
    hidden_values,
    leaf_values,
    roots_of,
    with_occasions,
)
from trialwright.modeling.inputs import (
    check_defaults,
    check_doses_are_taken,
    column_values,
    needed_between,
    require_columns,
)
from trialwright.modeling.model import Model

_TOLERANCE = 1e-9  # of each step of differential equations


@np.errstate(all="ignore")
def predict(model: Any, data: Any) -> pd.DataFrame:
    """The typical subject's mean of each endpoint, and value of each `m.output`, on every row of `data.frame`.

    The data's columns of subject and time come first, and tell apart the rows of the doses that ADDL adds.
    The typical subject has random effects of 0, and is in the likelier class of each mixture. The data need no scores;
    where they have some, a model that uses earlier scores uses those. A row that lacks a covariate gets NaN.

    model: a model, or a fit.
    data: a frame with no column of subjects is one subject.
    """
    model = getattr(model, "model", model)
    if not isinstance(model, Model):
        raise InputError(f"tw.predict takes a model or a fit, not {type(model).__name__}.")
    if unset := [name for name, value in model.values.items() if np.isnan(value)]:
        raise InputError(f"{unset[0]} has no value to predict from. Give it with model.update(), or fit the model.")
    if unnamed := isinstance(data, pd.DataFrame) and not conventional(data, SUBJECTS):
        data = data.assign(ID=1)
    data = read(data)
    frame, structure = data.frame, model.structure
    data = data.with_columns(**{name: np.nan for name in structure.endpoints if match_column(frame, name) is None})
    for roots, rows in needed_between(structure, data, np.ones(len(data), dtype=bool)):
        require_columns(roots, data, rows)
    given = typical_values(model, data, _TOLERANCE, outputs=True)
    families = distributions(list(structure.conditionals.values()), given, len(data))
    columns = {name: family.expectation() for name, family in zip(structure.endpoints, families, strict=True)}
    if structure.outputs:
        columns |= zip(structure.outputs, evaluate(list(structure.outputs.values()), given, len(data)), strict=True)
    keys = frame[[name for name in data.key_columns if not (unnamed and name in data.subject)]]
    return keys.assign(**{name: np.broadcast_to(values, len(data)).copy() for name, values in columns.items()})


def typical_values(model: Model, data: Data, tolerance: float, outputs: bool = False) -> dict[Expression, Value]:
    """Every leaf's value on every row. If the compartments cannot be worked out, the error says where and why."""
    check_defaults(model.structure, data)
    check_doses_are_taken(model.structure, data)
    columns = column_values(roots_of(model, outputs), data)
    model, count = with_occasions(model, columns), len(data.starts) - 1
    effects, classes = (np.zeros((len(part), count)) for part in (model.structure.effects, model.structure.mixtures))
    subjects = Subjects(data.starts, columns, effects, classes, tolerance)
    for own, probability in zip(classes, model.structure.mixtures.values(), strict=True):
        known = hidden_values(model, subjects) | dict.fromkeys(leaves([probability], "state"), 0.0)
        own[:] = evaluate([probability], known, len(data))[0, data.starts[:-1]] > 0.5
    given = leaf_values(model, subjects)
    if FAULT in given and (fault := first_fault(given[FAULT])):
        raise data.error(lambda place: fault[1](place(fault[0])))
    return given
