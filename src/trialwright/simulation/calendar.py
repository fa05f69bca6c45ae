"""A simulated trial in calendar time, and what is known of it at a date."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from trialwright.data import Data
from trialwright.errors import InputError
from trialwright.simulation.accrual import ENROLLED, arrival_order
from trialwright.simulation.stopping import DROPOUT, REASON, STOPPED
from trialwright.simulation.trials import SimulatedData, arrays_of

ONGOING = "ongoing"  # the reason of a subject who is on treatment, with visits still to come
_ROUNDING = 1e-12  # of a date less a date, as a share of it


@dataclass(frozen=True, eq=False)
class Calendar:
    """A whole trial, with the date of each subject's time 0.

    Without accrual, a date is a place in the queue, and each subject is followed to the end before the next begins.
    """

    trial: Data
    enrolled: np.ndarray
    follow_up: float | None

    @classmethod
    def of(cls, trial: Data, generator: np.random.Generator) -> "Calendar":
        firsts = trial.starts[:-1]
        if isinstance(trial, SimulatedData) and trial.follow_up is not None:
            return cls(trial, trial.numbers(ENROLLED)[firsts], trial.follow_up)
        arms = trial.labels(trial.arm)[0][firsts] if trial.arm else np.zeros(len(firsts), dtype=np.int64)
        places = np.empty(len(firsts))
        places[np.argsort(arms, kind="stable")] = arrival_order(np.bincount(arms), generator) + 1
        return cls(trial, places, None)

    @property
    def end(self) -> float:
        return float(self.enrolled.max()) + (self.follow_up or 0)

    def dates_of(self, event: str) -> np.ndarray:
        """Those of all the events of this endpoint, in order."""
        rows = np.flatnonzero(self.trial.observed(event) == 1)
        return np.sort(self.enrolled[self.trial.row_subjects[rows]] + self.trial.times[rows])

    def at(self, date: float) -> Data:
        """The rows so far. Events are censored at the date, and `stopped` and `reason` say what is known by then."""
        trial, followed = self.trial, date * (1 + _ROUNDING) - self.enrolled
        if date >= self.end:
            return trial
        if self.follow_up is None:
            followed = np.where(followed >= 0, np.inf, -1)
        limits = followed[trial.row_subjects]
        known = (trial.times <= limits) & (limits >= 0)
        events = getattr(trial, "events", ()) if self.follow_up is not None else ()
        closing = self._next_rows(known, limits > 0) if events else np.zeros(len(trial), dtype=bool)
        if not len(rows := np.flatnonzero(known | closing)):
            raise InputError("That date comes before any data.")
        censored = self._censored(rows, closing[rows], limits[rows], events) if events else {}
        frame = partial(self._frame, rows, followed, censored)
        data = replace(trial, frame=frame, origin=trial.origin.take(rows))
        status = () if self.follow_up is None else (STOPPED, REASON)
        data.note_source(trial, rows, trial.row_subjects[rows], {*censored, *status})
        return data

    def _frame(self, rows: np.ndarray, followed: np.ndarray, censored: dict[str, np.ndarray]) -> pd.DataFrame:
        columns = {name: values.take(rows) for name, values in self._columns.items()} | censored
        if self.follow_up is not None:
            columns |= self._status(followed, self.trial.row_subjects[rows], self.follow_up)
        return pd.DataFrame(columns, index=self.trial.frame.index[rows], copy=False)

    @cached_property
    def _columns(self) -> dict[str, Any]:
        return arrays_of(self.trial)

    def _next_rows(self, known: np.ndarray, enrolled: np.ndarray) -> np.ndarray:
        """Marks each subject's first observation still to come, which shows that they are being followed."""
        later = np.flatnonzero(~known & enrolled & self.trial.observation_rows)
        marks = np.zeros(len(known), dtype=bool)
        marks[later[np.diff(self.trial.row_subjects[later], prepend=-1) != 0]] = True
        return marks

    def _censored(
        self, rows: np.ndarray, closing: np.ndarray, limits: np.ndarray, events: tuple[str, ...]
    ) -> dict[str, np.ndarray]:
        """The closing rows move to the date. They have no scores, and a 0 for each event that has a later record."""
        trial, columns = self.trial, {}
        for name in trial.endpoints:
            values = trial.observed(name)
            last = np.maximum.reduceat(np.where(np.isnan(values), -1, np.arange(len(trial))), trial.starts[:-1])
            at_risk = (rows <= last[trial.row_subjects[rows]]) & (name in events)
            columns[trial.column(name)] = np.where(closing, np.where(at_risk, 0, np.nan), values[rows])
        return columns | {str(trial.time): np.where(closing, limits, trial.times[rows])}

    def _status(self, followed: np.ndarray, subjects: np.ndarray, follow_up: float) -> dict[str, Any]:
        """For rows of these subjects, when each has been followed for so long."""
        times, noticed, codes, reasons = self._stops
        stopped = noticed <= followed
        codes = np.where(stopped, codes, np.where(followed < follow_up, len(reasons), -1))
        names = pd.array([*reasons, ONGOING, None], dtype="str")
        return {STOPPED: np.where(stopped, times, np.nan)[subjects], REASON: names.take(codes[subjects])}

    @cached_property
    def _stops(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, tuple[str, ...]]:
        """For each subject, the time of stopping, the time at which that is known, and its place among the reasons.

        In a trial that records none, a subject is known to have left once the next visit has been missed.
        """
        trial, firsts = self.trial, self.trial.starts[:-1]
        if STOPPED in self._columns and REASON in self._columns:
            times, (codes, reasons) = trial.numbers(STOPPED)[firsts], trial.labels(REASON)
            return times, times, codes[firsts], tuple(reasons)
        seen = np.where(trial.observation_rows, trial.times, -np.inf)
        lasts, visits = np.maximum.reduceat(seen, firsts), np.append(np.unique(seen), np.inf)
        missed = visits[visits.searchsorted(lasts, "right")]
        return np.maximum(lasts, 0), missed, np.zeros(len(firsts), dtype=np.int64), (DROPOUT,)
