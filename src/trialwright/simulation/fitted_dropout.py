"""A model of dropout that was fitted apart from the scores, as a design's hazard of leaving."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from trialwright.data import Data
from trialwright.errors import InputError
from trialwright.expressions.columns import Input, OfEndpoint
from trialwright.expressions.graph import leaves
from trialwright.modeling.evaluation import structure_roots
from trialwright.modeling.hazards.accumulation import events_of, risk_start, row_hazard
from trialwright.modeling.history import Subjects, along_rows
from trialwright.modeling.inputs import column_values, require_columns
from trialwright.modeling.model import Model
from trialwright.simulation.events import check_hazards, crossing_times
from trialwright.simulation.scores import draw_subjects
from trialwright.simulation.visits import Visit

_CERTAIN = 50.0  # a cumulative hazard that nobody outlasts


@dataclass(frozen=True, eq=False)
class FittedDropout:
    """Leaving at the hazard of a model whose one endpoint is a `tw.Event`. It may read columns, and the last scores."""

    model: Model

    def __post_init__(self) -> None:
        structure = self.model.structure
        events = [event for event in events_of(structure).values() if event.is_terminal]
        if len(events) != 1 or len(structure.endpoints) > 1 or structure.compartments:
            raise InputError(
                "A model of dropout has one endpoint, a tw.Event that ends follow-up, and no compartments. A joint "
                "model of the scores and dropout is simulated as it is, with no dropout= in the design."
            )

    def along(self, rows: Visit, starts: np.ndarray, generator: np.random.Generator) -> "RowHazards":
        """Its hazard over these subjects' rows, which have their scores."""
        ((name, event),) = events_of(self.model.structure).items()
        needed, owners = leaves(structure_roots(self.model.structure), "column"), np.arange(len(starts) - 1)
        read = {item.label.name for item in needed if isinstance(item.label, Input | OfEndpoint)} - {name}
        keys = {name: np.nan, "subject": owners.repeat(np.diff(starts)), "clock": rows["time"]}
        data = Data(pd.DataFrame({own: rows[own] for own in read} | keys), ("subject",), "clock", repeats=True)
        require_columns(needed, data, data.times > 0)
        subjects = draw_subjects(self.model, starts, column_values(needed, data), generator)
        wanted = [row_hazard(self.model.structure, name)[0], risk_start(event)]
        increments, begins = map(along_rows(self.model, subjects, wanted).__getitem__, wanted)
        check_hazards(name, increments, data.times)
        return RowHazards(self.model, name, subjects, increments, begins)

    def __str__(self) -> str:
        return f"at the hazard of {self.model.name}"


@dataclass(frozen=True, eq=False)
class RowHazards:
    model: Model
    event: str
    subjects: Subjects
    increments: np.ndarray  # since the row before
    begins: np.ndarray  # the time from which each is counted

    @cached_property
    def _totals(self) -> np.ndarray:
        """Before each row, and after the last."""
        return np.append(0, np.minimum(self.increments, _CERTAIN).cumsum())

    def between(self, before: np.ndarray, following: np.ndarray) -> np.ndarray:
        """The cumulative hazard from each row to a later one."""
        return self._totals[following + 1] - self._totals[before + 1]

    def times(self, before: np.ndarray, hazards: np.ndarray) -> np.ndarray:
        """When so much has accumulated since each of these rows."""
        targets = self._totals[before + 1] + hazards
        rows = np.maximum(np.searchsorted(self._totals, targets) - 1, before + 1)
        parts = targets - self._totals[rows], self.increments[rows], self.begins[rows]
        return crossing_times(self.model, self.event, self.subjects, rows, *parts)
