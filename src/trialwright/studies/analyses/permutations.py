"""A trial as it would have been recorded had its subjects been randomised otherwise."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from trialwright.data import Data
from trialwright.data.names import listed
from trialwright.data.tidy.runs import rows_of
from trialwright.data.tidy.summary import arm_column
from trialwright.errors import InputError
from trialwright.simulation.covariates import arm_columns, constant_within
from trialwright.simulation.templates import column_for
from trialwright.studies.subjects import subject_codes

_MOST_ARMS = 30


@dataclass(frozen=True, eq=False)
class Permuter:
    """Gives each subject the treatment of another, the donor, from the same stratum."""

    data: Data
    columns: tuple[str, ...]
    arm: str | None  # the column that names the arms, if one does
    strata: np.ndarray

    @classmethod
    def of(cls, data: Data, permute: Sequence[str], strata: Sequence[str], used: Sequence[str]) -> "Permuter":
        """Of the columns `used`, those that tell the arms apart are permuted too."""
        named = list(dict.fromkeys(map(data.column, permute or filter(None, [arm_column(data)]))))
        if not named:
            raise InputError('Name the columns that say how a subject was treated, as in permute=["TRT"].')
        if wrong := [name for name in named if name in (*data.subject, data.time, *map(data.column, strata))]:
            raise InputError(f"{wrong[0]} cannot be permuted, since it is a subject's label, the time or a stratum.")
        frame, most = data.frame, min(_MOST_ARMS, max(len(data.starts) // 2, 2))
        candidates = [name for name in (*named, data.arm) if name and 1 < len(data.labels(name)[1]) <= most]
        arm = next((name for name in candidates if constant_within(frame[name], data.row_subjects)), None)
        others = [name for name in dict.fromkeys(map(data.column, used)) if name not in named]
        if arm is not None and others:
            named += [name for name in arm_columns(data, subject_codes(data, arm)[data.row_subjects]) if name in others]
        for name in strata:
            data.require(name, (subject_codes(data, name) < 0)[data.row_subjects])
        codes = np.array([np.zeros(len(data.starts) - 1), *(subject_codes(data, name) for name in strata)])
        permuter = cls(data, tuple(named), arm, np.unique(codes, axis=1, return_inverse=True)[1].ravel())
        if arm is not None and strata and constant_within(pd.Series(permuter.arms), permuter.strata):
            raise InputError(f"Each stratum of {listed(strata)} has one {arm}, so there is nothing to permute.")
        return permuter

    @cached_property
    def arms(self) -> np.ndarray:
        return subject_codes(self.data, self.arm) if self.arm else np.zeros(len(self.strata), dtype=np.int64)

    def draw(self, generator: np.random.Generator) -> Data:
        donors = np.empty(len(self.strata), dtype=np.int64)
        donors[np.argsort(self.strata, kind="stable")] = np.lexsort([generator.random(len(donors)), self.strata])
        return self.given(donors)

    def given(self, donors: np.ndarray) -> Data:
        data = self.data
        for name, rows in self._constant.items():
            data = data.with_values_from(rows[donors][data.row_subjects], [name])
        if self._doses:
            data = self._with_doses(data, donors)
        courses = {name: self._course(name, donors[data.row_subjects], data.times) for name in self._courses}
        return data.with_columns(**courses) if courses else data

    @cached_property
    def _doses(self) -> str | None:
        name = column_for(self.data, "AMT")
        return name if name in self.columns and not self.data.observation_rows.all() else None

    @cached_property
    def _constant(self) -> dict[str, np.ndarray]:
        """For each column that never changes within a subject: a row of each subject that has the value, if any has."""
        data, found = self.data, {}
        for name in self.columns:
            if name != self._doses and constant_within(data.frame[name], data.row_subjects):
                filled = np.where(data.labels(name)[0] >= 0, np.arange(len(data)), 0)
                found[name] = np.maximum(np.maximum.reduceat(filled, data.starts[:-1]), data.starts[:-1])
        return found

    @cached_property
    def _courses(self) -> dict[str, tuple[dict[int, pd.Series], bool]]:
        """For each column that changes over time: every arm's mean course, and whether all subjects follow it."""
        data, found = self.data, {}
        for name in self.columns:
            if name not in self._constant and name != self._doses:
                if data.is_text(name):
                    raise InputError(
                        f"{name} is text that changes within a subject. Recode it as numbers to permute it."
                    )
                groups = pd.Series(data.numbers(name)).groupby([self.arms[data.row_subjects], data.times])
                means = {arm: part.droplevel(0) for arm, part in groups.mean().dropna().groupby(level=0)}
                found[name] = means, bool(groups.nunique().max() <= 1 and groups.size().median() > 1)
        return found

    def _course(self, name: str, donors: np.ndarray, times: np.ndarray) -> np.ndarray:
        """The donor's value at each time, interpolated; beyond the donor's follow-up, the mean of the donor's arm."""
        data, (means, shared), values = self.data, self._courses[name], np.full(len(times), np.nan)
        for arm, mean in means.items():
            rows = self.arms[donors] == arm
            values[rows] = np.interp(times[rows], mean.index, mean)
        if shared:
            return values
        known = ~np.isnan(data.numbers(name))
        span = np.ptp(data.times) + 1  # lays the subjects end to end on one axis
        axis, wanted = (data.row_subjects * span + data.times)[known], donors * span + times
        own = np.where(known, data.times, np.nan)
        first, last = (extreme.reduceat(own, data.starts[:-1])[donors] for extreme in (np.fmin, np.fmax))
        return np.where((times >= first) & (times <= last), np.interp(wanted, axis, data.numbers(name)[known]), values)

    def _with_doses(self, data: Data, donors: np.ndarray) -> Data:
        """Each subject's own other rows and the donor's dose rows, which take the subject's latest covariates."""
        name = str(self._doses)
        amounts = np.nan_to_num(data.numbers(name))
        own = np.flatnonzero(data.observation_rows | (amounts == 0) | (np.diff(data.row_subjects, prepend=-1) > 0))
        starts, given = rows_of(data.starts, donors)
        takers = np.repeat(np.arange(len(donors)), np.diff(starts))[amounts[given] > 0]
        given = given[amounts[given] > 0]
        # A dose keeps its place before or after a score at the same time.
        tied = np.append((np.diff(data.times) == 0) & (np.diff(data.row_subjects) == 0), False)
        rank = np.concatenate([np.zeros(len(own)), np.where(tied[given], -1, 1)])
        subjects, times = np.concatenate([data.row_subjects[own], takers]), data.times[np.concatenate([own, given])]
        order = np.lexsort([rank, times, subjects])
        dose = order >= len(own)
        latest = np.maximum.accumulate(np.concatenate([own, data.starts[takers]])[order])
        changed = {str(data.time): times[order], name: np.concatenate([np.zeros(len(own)), amounts[given]])[order]}
        flag = "EVID" if column_for(data, "EVID") else "MDV"
        return data.take_rows(latest).with_columns(**changed, **{flag: (dose | ~data.observation_rows[latest]) * 1})
