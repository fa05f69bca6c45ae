"""A trial's data: one tidy table, and checked views of its columns."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from trialwright.data import checks, events, summary
from trialwright.data.columns import changes, encode, find_level, gaps, is_numeric, plain, run_starts
from trialwright.data.dosing import Dosing, compartments_of, dosing_of, require_plain
from trialwright.data.memory import Memory, PrivateFrame, moved, read_only, remembered, still_true
from trialwright.data.names import counted, find_column, fold, listed, match_column, unused_name
from trialwright.data.origin import Origin
from trialwright.data.visits import visit_column
from trialwright.errors import InputError
from trialwright.output.text import Printed

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class Data(Printed):
    """A tidy table: a column per endpoint, each subject's rows together and in order of time, treatment from time 0.

    `tw.read` makes one from anything else. The index of `frame` is the source's row, so results join back to it.
    `frame` is a copy: `with_columns` is the way to change a column. The arrays that methods return are read-only.
    """

    frame: PrivateFrame = PrivateFrame()  # noqa: RUF009 (a descriptor, which holds no value)
    subject: tuple[str, ...] = ("ID",)
    time: str | None = None
    arm: str | None = None
    notes: tuple[str, ...] = ()
    start_given: bool = False
    repeats: bool = False
    # The columns known to be endpoints, by convention or from the options. Any other column can serve as one too.
    endpoints: tuple[str, ...] = ()
    origin: Origin = field(default_factory=Origin)

    def __len__(self) -> int:
        return len(self.__dict__["_frame"])

    @cached_property
    def _memory(self) -> Memory:
        return {}

    @cached_property
    def starts(self) -> np.ndarray:
        """The row at which each subject starts, then the number of rows: shape (subjects + 1,)."""
        firsts = np.any([run_starts(self.frame[name]) for name in self.subject], axis=0)
        return read_only(np.append(np.flatnonzero(firsts), len(self)).astype(np.int64))

    @cached_property
    def subjects(self) -> pd.Index:
        """The subjects' labels; a MultiIndex if several columns identify them."""
        labels = self.frame[list(self.subject)].take(self.starts[:-1])
        return pd.MultiIndex.from_frame(labels) if len(self.subject) > 1 else pd.Index(labels.iloc[:, 0])

    @cached_property
    def row_subjects(self) -> np.ndarray:
        """For each row, its subject's position in `subjects`."""
        return read_only(np.repeat(np.arange(len(self.starts) - 1), np.diff(self.starts)))

    @cached_property
    def times(self) -> np.ndarray:
        """Each row's time since treatment began; zeros without a time column. It goes back only at a reset."""
        if self.time is None:
            return read_only(np.zeros(len(self)))
        times = self.numbers(self.time)
        in_order = (times[1:] >= times[:-1]) | changes(self.row_subjects)[1:]
        if not in_order.all() and not (in_order := in_order | events.reset_rows(self.frame)[1:]).all():
            row = int(in_order.argmin()) + 1
            raise self.error(lambda place: f"{place(row)} is out of order. tw.read sorts a table.")
        return times

    @cached_property
    def observation_rows(self) -> np.ndarray:
        """Which rows can hold an observation: not doses, nor those that MDV or EVID rule out."""
        return read_only(events.observation_rows(self.frame))

    @cached_property
    def row_periods(self) -> np.ndarray:
        """For each row, its stretch of unbroken time, from 0. A subject has one, and another each time it restarts."""
        back = np.append(False, self.times[1:] < self.times[:-1])
        return read_only(np.cumsum(changes(self.row_subjects) | back) - 1)

    @cached_property
    def dosing(self) -> Dosing:
        """What each row does to the compartments: its dose, infusion, steady state or reset."""
        return dosing_of(self)

    def dose_compartments(self, names: tuple[str, ...]) -> np.ndarray:
        """For each row, the position in `names` of the compartment that its dose goes to, or -1 if it is no dose.

        CMT holds a name or a number from 1. A 0, a gap, or no such column means the first.
        """
        return read_only(compartments_of(self, names))

    def require_plain_doses(self) -> None:
        """Refuses what a model that reads AMT itself would miss: infusions, steady state, resets, several routes."""
        require_plain(self)

    @remembered
    def column(self, name: str) -> str:
        """The column's actual name, matched without regard to case or stray spaces."""
        frame = self.frame
        if self.origin.long is not None and match_column(frame, name) is None:
            key, value = self.origin.long
            if fold(name) in (fold(value), "dv"):
                if len(self.origin.rows) == 1:
                    return next(iter(self.origin.rows))
                raise InputError(
                    f"{name} would pool several endpoints, since {key} has several values in {self.origin.name}. "
                    f"Each is now a column; name the one that you mean: {listed(self.origin.rows, 40)}."
                )
        return find_column(frame, name)

    @remembered
    def is_text(self, name: str) -> bool:
        """Whether the column holds labels (or dates) and not numbers."""
        return not is_numeric(self.frame[self.column(name)])

    @remembered
    def is_factor(self, name: str) -> bool:
        """Whether the column's values name groups, even if they are numbers; `labels` gives its levels.

        That is so of text, of a column that was stored as text or as categories, of one with value labels for at least
        half its values, and of those named in `factors=`. One whose values are numbers can still be a score.
        """
        name = self.column(name)
        if self.is_text(name) or name in self.origin.factors:
            return True
        known = self.origin.value_labels.get(name)
        return bool(known and encode(self.frame[name])[1].isin(list(known)).mean() >= 0.5)

    def title(self, name: str) -> str:
        """The file's own label for an endpoint (ADaM's PARAM) or a column, or else the column's name."""
        name = self.column(name)
        return self.origin.titles.get(name, name)

    @cached_property
    def visit(self) -> str | None:
        """The column that names each row's scheduled visit, if the file has one by convention: AVISIT, or AVISITN."""
        return visit_column(self.frame)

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
        values = checks.checked_numbers(self, self.column(name))
        checks.check_no_code(self, self.column(name), values)
        return read_only(values)

    @remembered
    def labels(self, name: str) -> tuple[np.ndarray, tuple[str, ...]]:
        """A code for each row (-1 if missing), and the levels as text: SPSS's or Stata's labels, if each has one."""
        codes, levels = encode(self.frame[self.column(name)])
        known = self.origin.value_labels.get(self.column(name), {})
        named = list(dict.fromkeys(known[level] for level in levels if level in known)) if known else []
        return read_only(codes), tuple(named if len(named) == len(levels) else map(plain, levels.tolist()))

    @remembered
    def level(self, name: str, value: object) -> int:
        """The code in `labels` of a level as a user would type it."""
        name = self.column(name)
        if name in self.origin.value_labels:
            stored = [plain(level) for level in encode(self.frame[name])[1]]
            if plain(value) in stored:
                return stored.index(plain(value))
        return find_level(name, self.labels(name)[1], value)

    @remembered
    def scores(self, name: str, low: float | None = None, high: float | None = None, whole: bool = False) -> np.ndarray:
        """An endpoint's checked scores, NaN on the rows that do not observe it."""
        name = self.column(name)
        scores = self.observed(name)
        checks.check_scale(self, name, scores, low, high, whole)
        if not self.repeats:
            checks.check_repeats(self, name, scores)
        if low is None:
            checks.check_no_code(self, name, scores)
        return scores

    @remembered
    def observed(self, name: str) -> np.ndarray:
        """As `scores`, without the checks on scale and repeats."""
        return read_only(checks.observed_scores(self, self.column(name)))

    def rows_for(self, endpoint: str) -> np.ndarray:
        """Which rows could observe an endpoint. A row made for one endpoint's baseline observes no other."""
        added = self.origin.added
        own = self.column(endpoint) in self.origin.baselines
        return self.observation_rows if added is None or own else self.observation_rows & ~added

    @remembered
    def _gaps(self, name: str) -> np.ndarray:
        column = self.frame[self.column(name)]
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

    @property
    def key_columns(self) -> list[str]:
        """Those that say whose row it is, and when."""
        return [*self.subject, *([self.time] if self.time else [])]

    def place(self, position: int, endpoint: str | None = None, *, labelled: bool = False) -> str:
        """Where a row of `frame` is in the user's terms. A long source has a row of its own for each `endpoint`.

        The subject's label is there only on request, so that no message gives one away unawares. See `error`.
        """
        frame, origin = self.frame, self.origin
        values = {key: plain(frame[key].iloc[position]) for key in self.key_columns}
        shown = [f"{key} {value}" for key, value in values.items() if labelled or key not in self.subject]
        source = f"{origin.name} ({', '.join(shown)})" if shown else origin.name
        if origin.added is not None and origin.added[position]:
            columns = origin.baselines.get(endpoint or "") or listed(dict.fromkeys(origin.baselines.values()))
            return f"the baseline row made from {columns} of {source}"
        row = origin.rows.get(endpoint or "", frame.index)[position]
        row = frame.index[position] if row is pd.NA else row
        # A frame's index may be, or hold, the subject's label.
        gives_away = not isinstance(row, int | np.integer) or any(plain(row) == values[key] for key in self.subject)
        return f"a row of {source}" if gives_away and not labelled else f"row {row} of {source}"

    def error(self, message: Callable[[Callable[..., str]], str]) -> InputError:
        """An error that names the subjects of its rows, and whose `anonymous` does not. `message` is given `place`."""
        return InputError(message(partial(self.place, labelled=True)), anonymous=message(self.place))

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
        if frame.shape == self.frame.shape and events.DECIDING_ITEMS.isdisjoint(map(fold, names)):
            data._memory.update(still_true(self._memory, names))
        if "dosing" in self.__dict__ and events.DOSE_ITEMS.isdisjoint(name.upper() for name in names):
            data.__dict__["dosing"] = self.dosing
        return self._keeping_layout(data)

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
        rows = np.repeat(self.starts[:-1][positions] - (np.cumsum(sizes) - sizes), sizes) + np.arange(sizes.sum())
        data = self.take_rows(rows)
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
        from trialwright.data.plots import time_course

        return time_course(self, scores, by)

    def __str__(self) -> str:
        return summary.describe(self)
