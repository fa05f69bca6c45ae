"""When subjects leave by a model of dropout that was fitted apart from their scores."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from trialwright.data import Data
from trialwright.expressions.columns import Input, OfEndpoint
from trialwright.modeling.inputs import column_values, require_columns
from trialwright.simulation.dropout import Departures, FittedDropout
from trialwright.simulation.events import draw_events
from trialwright.simulation.scores import draw_subjects, given_leaves
from trialwright.simulation.visits import Visit


def fitted_departures(
    dropout: FittedDropout,
    visit: Visit,
    scores: Mapping[str, np.ndarray],
    starts: np.ndarray,
    generator: np.random.Generator,
) -> Departures:
    """As `departures`. A subject who leaves before any visit has the row before their first for `last`."""
    model, known = dropout.exact, visit.adding(scores)
    (name,), needed = model.structure.endpoints, given_leaves(model.structure)
    owners = np.repeat(np.arange(len(starts) - 1), np.diff(starts))
    visits = np.any([~np.isnan(values) for values in scores.values()], axis=0)
    read = {item.label.name for item in needed if isinstance(item.label, Input | OfEndpoint)} - {name}
    columns = {own: known[own] for own in read} | {name: np.where(visits, 0.0, np.nan)}
    data = Data(
        pd.DataFrame({**columns, "subject": owners, "clock": visit["time"]}), ("subject",), "clock", repeats=True
    )
    require_columns(needed, data, data.times > 0)
    subjects = draw_subjects(model, starts, column_values(needed, data), generator)
    drawn = draw_events(model, subjects, {name: columns[name]}, generator, True)
    times, rows = np.full(len(starts) - 1, np.inf), np.flatnonzero(drawn.scores[name] == 1)
    times[owners[drawn.source[rows]]] = drawn.times[rows]
    attended = np.where(visits & (data.times < times[owners]), np.arange(len(owners)), -1)
    last = np.maximum(np.maximum.reduceat(attended, starts[:-1]), starts[:-1] - 1)
    return Departures(np.where(times < np.inf, last, starts[1:] - 1), times)
