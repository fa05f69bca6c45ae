"""The layout of a tidy table: whose each row is, when, and where it came from."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np
import pandas as pd

from trialwright.data.columns import as_numbers, changes, encode, is_numeric, plain, run_starts
from trialwright.data.names import find_column, fold, listed, match_column
from trialwright.data.tidy import events
from trialwright.data.tidy.memory import Memory, PrivateFrame, Source, own_frame, read_only, remembered
from trialwright.data.tidy.origin import Origin
from trialwright.errors import InputError


@dataclass(frozen=True, eq=False, repr=False)
class Table:
    """What the checks need to know of `Data`, which builds its checked views on them."""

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
        return len(source.rows) if (source := self.__dict__.get("_source")) else len(self._own_frame)

    @property
    def _own_frame(self) -> pd.DataFrame:
        """For reading only. `frame` makes a copy, whose cost grows with the number of columns."""
        return own_frame(self)

    def note_source(
        self, source: "Table", rows: np.ndarray, subjects: np.ndarray, changed: Collection[str] = ()
    ) -> None:
        """Says that these are copies of another table's rows, but for some columns. `subjects` numbers each row's.

        That changes no answer. It spares each of many simulated trials the reading and checking of its columns.
        """
        known = vars(self)
        known["_source"] = Source(source, rows, changed)
        known["starts"] = read_only(np.append(np.flatnonzero(changes(subjects)), len(rows)))
        if self.time not in changed:
            known["times"] = read_only(source.times[rows])
        if events.DECIDING_ITEMS.isdisjoint(map(fold, changed)):
            known["observation_rows"] = read_only(source.observation_rows[rows])

    def note_numbers(self, name: str, values: np.ndarray) -> None:
        """Says that a column holds these numbers, none of them censored, which spares it those checks."""
        self._memory["numbers", name], self._memory["censoring", name] = read_only(values.astype(float)), None
        self._memory["observed", name] = read_only(np.where(self.rows_for(name), values, np.nan))

    @cached_property
    def _memory(self) -> Memory:
        return {}

    @cached_property
    def starts(self) -> np.ndarray:
        """The row at which each subject starts, then the number of rows: shape (subjects + 1,)."""
        firsts = np.any([run_starts(self._own_frame[name]) for name in self.subject], axis=0)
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
        times = read_only(as_numbers(self._own_frame[self.time])[0])
        in_order = (times[1:] >= times[:-1]) | changes(self.row_subjects)[1:]
        if not in_order.all() and not (in_order := in_order | events.reset_rows(self.frame)[1:]).all():
            row = int(in_order.argmin()) + 1
            raise self.error(lambda place: f"{place(row)} is out of order. tw.read sorts a table.")
        return times

    @cached_property
    def row_periods(self) -> np.ndarray:
        """For each row, its stretch of unbroken time, from 0. A subject has one, and another each time it restarts."""
        back = np.append(False, self.times[1:] < self.times[:-1])
        return read_only(np.cumsum(changes(self.row_subjects) | back) - 1)

    @cached_property
    def observation_rows(self) -> np.ndarray:
        """Which rows can hold an observation: not doses, nor those that MDV or EVID rule out."""
        return read_only(events.observation_rows(self._own_frame))

    @remembered
    def column(self, name: str) -> str:
        """The column's actual name, matched without regard to case or stray spaces."""
        frame = self._own_frame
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
        return not is_numeric(self._own_frame[self.column(name)])

    @remembered
    def labels(self, name: str) -> tuple[np.ndarray, tuple[str, ...]]:
        """A code for each row (-1 if missing), and the levels as text: SPSS's or Stata's labels, if each has one."""
        codes, levels = encode(self._own_frame[self.column(name)])
        known = self.origin.value_labels.get(self.column(name), {})
        named = list(dict.fromkeys(known[level] for level in levels if level in known)) if known else []
        return read_only(codes), tuple(named if len(named) == len(levels) else map(plain, levels.tolist()))

    def rows_for(self, endpoint: str) -> np.ndarray:
        """Which rows could observe an endpoint. A row made for one endpoint's baseline observes no other."""
        added = self.origin.added
        own = self.column(endpoint) in self.origin.baselines
        return self.observation_rows if added is None or own else self.observation_rows & ~added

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
