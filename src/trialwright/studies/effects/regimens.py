"""The dose records that a trial's patients lend to virtual ones."""

from dataclasses import dataclass, replace

import numpy as np

from trialwright.data import Data
from trialwright.data.tidy.dosing import on_rows
from trialwright.data.tidy.events import SERIES
from trialwright.errors import InputError
from trialwright.modeling.dynamics.doses import dose_columns
from trialwright.modeling.structure import Structure
from trialwright.simulation.pilot_doses import ByCovariate, per_subject, stayed_for_dosing


@dataclass(frozen=True, eq=False)
class Regimens:
    data: Data
    items: dict[str, np.ndarray]  # NONMEM's, with an entry for each of the data's rows
    scaling: ByCovariate | None

    @classmethod
    def of(cls, structure: Structure, data: Data, arm: str, covariates: list[str]) -> "Regimens | None":
        """None unless the model takes dose records. `covariates` are those that the doses may be in proportion to."""
        if not dose_columns(structure.compartments) or not data.dosing.is_dose.any():
            return None
        if data.row_periods[-1] - data.row_periods[0] >= len(data.subjects):
            raise InputError(
                "Time starts again within subjects, so a visit's time does not say which doses came before it. Choose "
                "one period with where=, or simulate the regimens to compare with tw.simulate."
            )
        dosing = data.dosing
        items = {"AMT": dosing.amount, "EVID": 3 * dosing.reset + dosing.is_dose, "RATE": dosing.rate}
        items |= {"DUR": dosing.duration, "SS": dosing.steady, "II": dosing.interval}
        items["CMT"] = data.dose_compartments(tuple(own.name for own in structure.compartments)) + 1
        items[SERIES] = on_rows(data, SERIES, dosing.is_dose)
        return cls(data, items, ByCovariate.found_in(replace(data, arm=arm), covariates))

    def lenders(self, members: np.ndarray) -> np.ndarray:
        """Those of an arm's subjects who did not leave before dosing ended."""
        return stayed_for_dosing(self.data, members)

    def columns(self, source: np.ndarray, patients: np.ndarray) -> dict[str, np.ndarray]:
        """For rows that copy these of the data (-1 for a visit that is added), and have these subjects' covariates."""
        columns = {name: np.where(source >= 0, values[source], 0) for name, values in self.items.items()}
        if self.scaling is not None:
            values = per_subject(self.data, self.scaling.name)
            factor = (values[self.data.starts[patients]] / values[source]) ** self.scaling.power
            columns["AMT"] = columns["AMT"] * factor
            columns["RATE"] = columns["RATE"] * np.where(columns["RATE"] > 0, factor, 1)  # which keeps its duration
        return columns

    def note(self) -> str:
        scaled = f", scaled by {self.scaling.name}" if self.scaling else ""
        return f"The doses are those of the patients who stayed until dosing ended{scaled}."
