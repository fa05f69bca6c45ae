"""A pilot's doses, for a design that has other subjects or other visits."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from trialwright.data import Data
from trialwright.data.tidy.events import DOSE_ITEMS
from trialwright.errors import InputError
from trialwright.simulation.visits import Visit

_EXPLAINED = 0.5  # the share of the variance of log dose within arms from which a covariate is taken to set the dose
_PROPORTIONAL = 0.1  # a power this near 1 is 1, with doses that were rounded
_COMPLETE = 0.75  # the quantile of the times of subjects' last doses that stands for the planned one


@dataclass(frozen=True)
class ByCovariate:
    """Doses in proportion to a power of a covariate, as those by weight are."""

    name: str
    power: float

    def __call__(self, visit: Visit) -> np.ndarray:
        return visit[self.name].astype(float) ** self.power

    @classmethod
    def found_in(cls, pilot: Data, covariates: Iterable[str]) -> "ByCovariate | None":
        """The covariate that best explains the subjects' first doses within their arms, if any does."""
        given = np.flatnonzero(pilot.dosing.amount > 0)
        rows = given[np.unique(pilot.row_subjects[given], return_index=True)[1]]
        arms = pilot.labels(pilot.arm)[0][rows] if pilot.arm else np.zeros(len(rows))

        def within_arms(values: np.ndarray) -> np.ndarray:
            logs = pd.Series(np.log(values))
            return (logs - logs.groupby(arms).transform("mean")).to_numpy()

        doses, best, most = within_arms(pilot.dosing.amount[rows]), None, _EXPLAINED
        for name in covariates if len(rows) - len(set(arms)) > 4 and doses @ doses > 1e-12 else ():
            if pilot.is_factor(name) or not (values := per_subject(pilot, name)).min() > 0:
                continue
            logs = within_arms(values[rows])
            if logs @ logs > 1e-12 and (explained := (logs @ doses) ** 2 / (logs @ logs) / (doses @ doses)) > most:
                power = float(logs @ doses / (logs @ logs))
                best, most = cls(name, 1.0 if abs(power - 1) < _PROPORTIONAL else power), explained
        return best

    def planned(self, pilot: Data) -> np.ndarray:
        """Each row's amount, had the covariate been 1."""
        return pilot.dosing.amount / per_subject(pilot, self.name) ** self.power


def per_subject(data: Data, name: str) -> np.ndarray:
    """On each row, the subject's value of a number that some rows may lack."""
    return np.fmax.reduceat(data.frame[data.column(name)].to_numpy(float), data.starts[:-1])[data.row_subjects]


def regimens_in(pilot: Data, subjects: np.ndarray, amounts: np.ndarray) -> dict[int, pd.DataFrame]:
    """The dose rows of those of these subjects who stayed until dosing ended."""
    if pilot.row_periods[-1] - pilot.row_periods[0] >= len(pilot.starts) - 1:
        raise InputError(
            "Time starts again within the pilot's subjects, so its doses have no place among times=. Give doses= too."
        )
    dosing = pilot.dosing
    events = dosing.is_dose | dosing.reset
    items = {"time": pilot.times, "AMT": amounts, "EVID": np.where(dosing.reset, 3, 0) + dosing.is_dose}
    further = {"RATE": dosing.rate, "DUR": dosing.duration, "SS": dosing.steady, "II": dosing.interval}
    items |= {name: values for name, values in further.items() if values.any()}
    items |= {name.upper(): own.to_numpy() for name, own in pilot.frame.items() if name.upper() in ("CMT", "ADM")}
    table = pd.DataFrame(items)
    stayed = stayed_for_dosing(pilot, subjects)
    table.index = pd.Index(np.zeros(len(table), dtype=np.int64))
    rows = {subject: slice(*pilot.starts[subject : subject + 2]) for subject in stayed.tolist()}
    return {subject: table.iloc[own][events[own]] for subject, own in rows.items()}


def stayed_for_dosing(data: Data, subjects: np.ndarray) -> np.ndarray:
    """Those of these subjects who had the last of their planned doses, or were still in the trial after its time."""
    events = data.dosing.is_dose | data.dosing.reset
    ends = np.maximum.reduceat(np.where(events, data.times, -np.inf), data.starts[:-1])[subjects]
    planned = np.quantile(ends, _COMPLETE, method="lower")
    return subjects[(ends >= planned) | (data.times[data.starts[1:] - 1][subjects] > planned)]


def dose_item_names(data: Data) -> list[str]:
    """Those that describe doses, and so belong to neither the arm nor the covariates."""
    return [name for name in data.frame if name.upper() in DOSE_ITEMS] if data.dosing.is_dose.any() else []
