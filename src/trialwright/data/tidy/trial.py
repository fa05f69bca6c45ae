"""A trial's data: one tidy table, and checked views of its columns."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from trialwright.data.columns import encode, find_level, gaps, plain
from trialwright.data.names import counted, fold, match_column, unused_name
from trialwright.data.tidy import checks, events, summary
from trialwright.data.tidy.censoring import Censoring, censoring_of, is_mark
from trialwright.data.tidy.dosing import Dosing, compartments_of, dosing_of, require_plain, times_after_dose
from trialwright.data.tidy.memory import moved, read_only, remembered, still_true
from trialwright.data.tidy.runs import runs
from trialwright.data.tidy.table import Table
from trialwright.data.tidy.values import check_no_code, checked_numbers
from trialwright.data.tidy.visits import visit_column
from trialwright.errors import InputError
from trialwright.output.text import Printed

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class Data(Table, Printed):
    """A tidy table: a column per endpoint, each subject's rows together and in order of time, treatment from time 0.

    `tw.read` makes one from anything else. The index of `frame` is the source's row, so results join back to it.
    `frame` is a copy: `with_columns` is the way to change a column. The arrays that methods return are read-only.
    """

    @cached_property
    def dosing(self) -> Dosing:
        """What each row does to the compartments: its dose, infusion, steady state or reset.

        An AMT of . is 0, and so is SS 99 with no II, as in nlmixr's data sets; SS 3 is 1. CMT 0 or a gap is the first
        compartment. A negative CMT on a row that is no dose turns that compartment off, which a model says with kept=.
        A dose that ADDL adds comes after any row at its time. It has the covariates of the subject's next row, and the
        lag of its own record, to which the column ADDL_SERIES ties it. Where time starts again, a subject's rows must
        be in the order in which they happened. Times that differ by rounding alone are the same. Intervals and
        infusions are refused where the time is plain dates, which leave their unit open.
        """
        return dosing_of(self)

    @cached_property
    def time_after_dose(self) -> np.ndarray:
        """Each row's time since the latest dose. A trough listed before a dose at its time belongs to the one before.

        Rows before the first dose, also after a reset, count down to it. With no dose at all it is the time itself.
        """
        return read_only(times_after_dose(self, self.dosing))

    def dose_compartments(self, names: tuple[str, ...]) -> np.ndarray:
        """For each row, the position in `names` of the compartment that its dose goes to, or -1 if it is no dose.

        CMT holds a name or a number from 1. A 0, a gap, or no such column means the first.
        """
        return read_only(compartments_of(self, self.dosing, names))

    def require_plain_doses(self) -> None:
        """Refuses what a model that reads AMT itself would miss: infusions, steady state, resets, several routes."""
        require_plain(self, self.dosing)

    @remembered
    def is_factor(self, name: str) -> bool:
        """Whether the column's values name groups, even if they are numbers; `labels` gives its levels.

        That is so of text, of a column that was stored as text or as categories, of one with value labels for at least
        half its values, and of those named in `factors=`. One whose values are numbers can still be a score.
        A frame whose every column is text says nothing by that, nor does text that only a . or a decimal comma made.
        """
        name = self.column(name)
        if self.is_text(name) or name in self.origin.factors:
            return True
        known = self.origin.value_labels.get(name)
        return bool(known and encode(self._own_frame[name])[1].isin(list(known)).mean() >= 0.5)

    def title(self, name: str) -> str:
        """The file's own label for an endpoint (ADaM's PARAM) or a column, or else the column's name."""
        name = self.column(name)
        return self.origin.titles.get(name, name)

    @cached_property
    def visit(self) -> str | None:
        """The column that names each row's scheduled visit, if the file has one by convention: AVISIT, or AVISITN."""
        source = self.__dict__.get("_source")
        if source and source.data.visit is None and not any("avisit" in fold(name) for name in source.changed):
            return None
        return visit_column(self._own_frame)

    @property
    def population(self) -> tuple[str, ...]:
        """Sentences on which subjects and records were selected; none if all were. They name no subject.

        `selection_names_subjects` tells whether the `where=` behind them may name one.
        """
        return self.origin.population

    @property
    def selection_names_subjects(self) -> bool:
        """Whether `where=` involved a column that identifies subjects, so that a report must not quote it."""
        return self.origin.selection_names_subjects

    @remembered
    def numbers(self, name: str) -> np.ndarray:
        """The column as floats, NaN where missing."""
        values = checked_numbers(self, self.column(name))
        check_no_code(self, self.column(name), values)
        return read_only(values)

    @remembered
    def level(self, name: str, value: object) -> int:
        """The code in `labels` of a level as a user would type it."""
        name = self.column(name)
        if name in self.origin.value_labels:
            stored = [plain(level) for level in encode(self._own_frame[name])[1]]
            if plain(value) in stored:
                return stored.index(plain(value))
        return find_level(name, self.labels(name)[1], value)

    @remembered
    def scores(
        self,
        name: str,
        low: float | None = None,
        high: float | None = None,
        whole: bool = False,
        censored: bool = False,
    ) -> np.ndarray:
        """An endpoint's checked scores, NaN on the rows that do not observe it.

        Censored scores are refused, unless the caller says by `censored` that it will heed `censoring`.
        """
        name = self.column(name)
        measured = scores = self.observed(name)
        checks.check_none_on_doses(self, name)
        if (marks := self.censoring(name)) is not None:
            checks.check_censored(self, name, marks, censored)
            measured = np.where(marks.side == 0, scores, np.nan)
        checks.check_scale(self, name, measured, low, high, whole)
        if not self.repeats:
            checks.check_repeats(self, name, scores)
        if low is None:
            check_no_code(self, name, measured)
        return scores

    @remembered
    def observed(self, name: str) -> np.ndarray:
        """As `scores`, without the checks on scale and repeats."""
        return read_only(checks.observed_scores(self, self.column(name)))

    @remembered
    def censoring(self, name: str) -> Censoring | None:
        """Which of an endpoint's scores are beyond a limit of measurement; None if the data say nothing of that.

        Text such as <1.0 also counts in AVALC, --ORRES or --STRESC, where the numeric result is blank or the table has
        a column such as ALLOQ. In a long table a flag is about its row's endpoint. In a wide one it is about DV, conc,
        cp or the like and any column that rises with it, such as its log; or about all, if there is no such name.
        LIMIT plays no part on measured rows, and needs a Normal or LogitNormal.
        """
        return censoring_of(self, self.column(name))

    @remembered
    def _gaps(self, name: str) -> np.ndarray:
        column = self._own_frame[self.column(name)]
        return np.flatnonzero(gaps(column))

    def require(self, name: str, rows: np.ndarray) -> None:
        """Refuses a column that is missing on any row where `rows` is true."""
        gaps = self._gaps(name)
        if len(gaps) and len(needed := gaps[rows[gaps]]):
            raise checks.gap_error(self, self.column(name), needed)

    def has_baseline(self, endpoint: str) -> bool:
        """Whether any of its scores is at time 0 or before."""
        return not np.isnan(self.observed(endpoint)[self.times <= 0]).all()

    @remembered
    def require_baseline(self, endpoint: str) -> None:
        """Refuses to estimate a treatment effect on an endpoint that was never observed before treatment."""
        name = self.column(endpoint)
        if not self.has_baseline(name):
            raise InputError(
                f"{name} has no baseline: no score is at time 0 or before, so a treatment effect cannot be told from "
                f"a difference that was there already. If the baseline is in a column, pass baseline={{{name!r}: "
                "COLUMN} (--baseline COLUMN). If treatment began at another time than 0, pass start= (--start)."
            )

    def with_columns(self, /, **arrays: Any) -> "Data":
        """The same rows with these columns replaced or added; each has a value for every row of `frame`."""
        frame = self.frame
        names = []
        for name, values in arrays.items():
            if np.ndim(values) and len(values) != len(frame):
                raise InputError(f"{name} has {counted(len(values), 'value')} for {counted(len(frame), 'row')}.")
            names.append(match_column(frame, name) or name)
            frame[names[-1]] = values
        data = replace(self, frame=frame)
        if {*self.subject, self.time}.intersection(names):
            return data
        # What is known of the other columns still holds, which spares each permutation of a trial its checks.
        deciding = any(fold(name) in events.DECIDING_ITEMS or is_mark(name) for name in names)
        if frame.shape == self.frame.shape and not deciding:
            data._memory.update(still_true(self._memory, names))
        if "dosing" in self.__dict__ and events.DOSE_ITEMS.isdisjoint(name.upper() for name in names):
            data.__dict__["dosing"] = self.dosing
        return self._keeping_layout(data)

    def without_columns(self, names: Sequence[str]) -> "Data":
        """The same rows without these columns, which must not be those of subject, time or arm."""
        return self._keeping_layout(replace(self, frame=self.frame.drop(columns=list(names)))) if names else self

    def with_values_from(self, rows: np.ndarray, columns: Sequence[str]) -> "Data":
        """The same data, but each row takes these columns' values from its position in `rows`, as in a permutation."""
        frame, names = self.frame, [self.column(name) for name in columns]
        data = self.with_columns(**{name: frame[name].array.take(rows) for name in names})
        for name in names:
            codes, levels = self.labels(name)
            # Unless a level has gone, what is known of the column need only be moved.
            if np.bincount(codes[rows] + 1, minlength=len(levels) + 1)[1:].all():
                data._memory.update(moved(self._memory, name, rows))
        return data

    def take_subjects(self, positions: Sequence[int] | np.ndarray) -> "Data":
        """These subjects, in this order. Unless the positions increase, a new column `draw` keeps repeats apart."""
        positions = np.asarray(positions, dtype=np.int64)
        sizes = np.diff(self.starts)[positions]
        data = self.take_rows(runs(self.starts[:-1][positions], sizes)[1])
        if (np.diff(positions) > 0).all():
            return data
        frame, draw = data.frame, unused_name(data.frame, "draw")
        frame[draw] = np.repeat(np.arange(1, len(positions) + 1), sizes)
        return replace(data, frame=frame, subject=(draw, *self.subject))

    def take_rows(self, positions: np.ndarray) -> "Data":
        """These rows of `frame`, which must keep each subject's rows together and in order."""
        return replace(self, frame=self.frame.take(positions), origin=self.origin.take(positions))

    def noting(self, *notes: str) -> "Data":
        """The same data with further notes."""
        return self._keeping_layout(replace(self, notes=(*self.notes, *notes)))

    def selected(self, *sentences: str, names_subjects: bool = False) -> "Data":
        """The same data with further sentences in `population`."""
        names_subjects |= self.selection_names_subjects
        origin = replace(
            self.origin, population=(*self.population, *sentences), selection_names_subjects=names_subjects
        )
        return self._keeping_layout(replace(self, origin=origin))

    def _keeping_layout(self, data: "Data") -> "Data":
        """Hands what is known of subjects and times to data that have the same."""
        layout = ("starts", "subjects", "row_subjects", "times", "row_periods")
        data.__dict__.update({key: self.__dict__[key] for key in layout if key in self.__dict__})
        return data

    def from_first_row(self) -> "Data":
        """The same data with time counted from each subject's first row."""
        if self.time is None:
            return self
        shifted = self.with_columns(**{self.time: self.times - self.times[self.starts[:-1]][self.row_subjects]})
        return replace(shifted, origin=replace(self.origin, from_first_row=True))

    def summary(self) -> dict[str, Any]:
        """What printing shows, as plain values: subjects per arm, visits, each column's range and gaps, the notes."""
        return summary.summarize(self)

    def plot(self, *scores: str, by: str | None = None) -> "Figure":
        """The time course of these scores, or of all endpoints, by arm or by another column."""
        from trialwright.data.tidy.plots import time_course

        return time_course(self, scores, by)

    def __str__(self) -> str:
        return summary.describe(self)
