"""A trial as the classical analyses see it: a row for each subject, and a column for each visit."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from trialwright.data import Data
from trialwright.data.columns import changes, find_level, plain
from trialwright.data.names import conventional, fold, listed
from trialwright.data.tidy.summary import arm_column
from trialwright.errors import InputError
from trialwright.simulation.controls import usual_control
from trialwright.simulation.trials import SimulatedData
from trialwright.studies.subjects import subject_codes

_BASELINE = "base(line)?(val(ue)?|score)?|basval|bl|bsl|pre(test)?"  # a column's name, or what it adds to the score's


@dataclass(frozen=True, eq=False)
class Arms:
    column: str
    levels: tuple[str, ...]  # the control first
    codes: np.ndarray  # each subject's position in `levels`


def arms_of(data: Data, column: str | None, control: Any, directed: bool = False) -> Arms:
    """Unless named, the control is the level 0 or "placebo" and the like; a design's first arm; or the first of two.

    directed: more than the estimate's sign depends on which arm is the control, so the first of two will not do.
    """
    if (column := column or arm_column(data)) is None:
        raise InputError("Name the column of arms with arm= (--arm).")
    column = data.column(column)
    codes, levels = subject_codes(data, column), data.labels(column)[1]
    if (codes < 0).any():
        data.require(column, (codes < 0)[data.row_subjects])
    used = np.bincount(codes).nonzero()[0].tolist()
    if len(used) < 2:
        raise InputError(f"A comparison needs two arms, but {column} is {levels[used[0]]} for everyone.")
    usual = usual_control({code: levels[code] for code in used})
    if control is not None:
        first = data.level(column, control)
    elif usual is not None:
        first = usual
    elif isinstance(data, SimulatedData):
        first = int(codes[0])
    elif len(used) == 2 and not directed:
        first = used[0]
    else:
        raise InputError(f"Say which {column} is the control: control= (--control), one of {listed(levels)}.")
    order = [first, *(code for code in used if code != first)]
    positions = np.zeros(len(levels), dtype=np.int64)
    positions[order] = np.arange(len(order))
    return Arms(column, tuple(levels[code] for code in order), positions[codes])


def baseline_rows(data: Data, score: str) -> np.ndarray:
    """The row of each subject's last score at time 0 or before; -1 if none. Without times there is no baseline."""
    before = ~np.isnan(data.observed(score)) & (data.times <= 0) & (data.time is not None)
    return np.maximum.reduceat(np.where(before, np.arange(len(data)), -1), data.starts[:-1])


def baselines(data: Data, score: str) -> np.ndarray:
    """Each subject's baseline score; NaN if none."""
    rows = baseline_rows(data, score)
    return np.where(rows >= 0, data.observed(score)[rows], np.nan)


def refuse_unread_baseline(data: Data, score: str) -> None:
    """Randomisation makes a baseline unnecessary, but to leave out one that was measured is hardly ever meant."""
    name = data.column(score)
    if data.time is None or data.has_baseline(name):
        return
    own = re.escape(re.sub(r"[\s_.-]", "", name).casefold())
    patterns = [_BASELINE, f"{own}({_BASELINE}|0)", f"({_BASELINE}){own}"]
    if found := [own for own in conventional(data.frame, patterns) if own != name and data.frame[own].nunique() > 1]:
        raise InputError(
            f"{name} has no baseline, no score at time 0 or before, but the column {found[0]} looks like one. If it "
            f"is, pass baseline={{{name!r}: {found[0]!r}}} (--baseline {found[0]}). If not, leave it out with "
            f"drop= (--drop {found[0]})."
        )


def apart_from_time(data: Data, exposure: str | None) -> Data:
    """An exposure in a column called days or years has been read as the time. One row a subject needs no time."""
    if exposure is None or data.column(exposure) != data.time:
        return data
    if len(data) > len(data.subjects):
        raise InputError(f"{data.time} cannot be both the exposure and the time. Name the time with time= (--time).")
    return replace(data, time=None)


def check_exposure(data: Data, name: str, rows: np.ndarray) -> None:
    """Refuses a time at risk that is missing, or not above 0, on a row where `rows` is true."""
    data.require(name, rows)
    if (wrong := rows & ~(data.numbers(name) > 0)).any():
        row = int(wrong.argmax())
        raise data.error(lambda place: f"A count needs an exposure above 0, but {name} is not so in {place(row)}.")


def covariate_terms(data: Data, names: Sequence[str]) -> list[np.ndarray]:
    """For each subject, a number as it is and a factor as an indicator of each level but the first; NaN if missing."""
    terms = []
    for name in names:
        codes = subject_codes(data, name)
        if data.is_factor(name):
            terms += [np.where(codes < 0, np.nan, codes == code) for code in np.unique(codes[codes >= 0])[1:]]
        else:
            terms.append(np.fmax.reduceat(data.numbers(name), data.starts[:-1]))
    return terms


def distinct_codes(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct values in order, and each value's position among them. It is quick where they are few."""
    ordered = np.sort(values)
    distinct = ordered[changes(ordered)]
    return distinct, distinct.searchsorted(values)


@dataclass(frozen=True, eq=False)
class Visits:
    """The scores after time 0. Visits are in order of time."""

    column: str
    labels: tuple[str, ...]
    rows: np.ndarray
    codes: np.ndarray  # each of those rows' position in `labels`
    times: np.ndarray  # each visit's median

    @classmethod
    def of(cls, data: Data, score: str, visit: str | None) -> "Visits":
        """Those that the column names, by default the data's own such column; or else the times."""
        after = ~np.isnan(data.scores(score)) & ((data.times > 0) | (data.time is None))
        if not len(rows := np.flatnonzero(after)):
            raise InputError(f"{data.column(score)} has no scores after time 0.")
        if (visit := visit or data.visit) is None:
            times, codes = distinct_codes(data.times[rows])
            return cls(data.time or "time", tuple(map(plain, times.tolist())), rows, codes, times)
        data.require(visit, after)
        codes, levels = data.labels(visit)
        return cls.grouped(data, data.column(visit), rows, codes[rows], levels)

    @classmethod
    def grouped(cls, data: Data, column: str, rows: np.ndarray, codes: np.ndarray, labels: Sequence[str]) -> "Visits":
        """From each row's position in `labels`."""
        sizes, times = np.bincount(codes), data.times[rows]
        used, codes = np.flatnonzero(sizes), (np.cumsum(sizes > 0) - 1)[codes]
        sizes, medians = sizes[used], np.empty(len(used))
        medians[codes] = times
        if (medians[codes] != times).any():
            medians = times[np.lexsort((times, codes))][sizes.cumsum() - sizes + (sizes - 1) // 2]
        order = np.lexsort((np.bincount(codes, times) / sizes, medians))
        return cls(column, tuple(labels[code] for code in used[order]), rows, np.argsort(order)[codes], medians[order])

    def find(self, at: Any) -> list[int]:
        """The last visit, the one named, those listed, or all of them for "average"."""
        if at is None or (isinstance(at, str) and fold(at) == "last"):
            return [len(self.labels) - 1]
        if isinstance(at, str) and fold(at) == "average":
            return list(range(len(self.labels)))
        return sorted({self._position(item) for item in (at if np.ndim(at) else [at])})

    def _position(self, typed: Any) -> int:
        """By its label; or else by the number in that, as 8 is in "Week 8"; or else by its time."""
        numbers = [" ".join(re.findall(r"\d+(?:\.\d+)?", label)) for label in self.labels]
        for names in (self.labels, numbers, [plain(time) for time in self.times.tolist()]):
            if (folded := list(map(fold, names))).count(fold(plain(typed))) == 1:
                return folded.index(fold(plain(typed)))
        return find_level(self.column, self.labels, typed)

    def only(self, positions: Sequence[int]) -> "Visits":
        kept, labels = np.isin(self.codes, positions), tuple(self.labels[position] for position in positions)
        codes = np.searchsorted(positions, self.codes[kept])
        return Visits(self.column, labels, self.rows[kept], codes, self.times[list(positions)])

    def scores(self, data: Data, score: str) -> np.ndarray:
        """(subjects, visits), NaN where missing. True replicates are averaged."""
        shape = (len(data.starts) - 1, len(self.labels))
        cells = data.row_subjects[self.rows] * shape[1] + self.codes
        counts = np.bincount(cells, minlength=shape[0] * shape[1])
        if counts.max() > 1 and not data.repeats:
            row = int(self.rows[(counts[cells] > 1).argmax()])
            raise data.error(
                lambda place: f"{score} has several scores for one subject and {self.column}, such as {place(row)}."
            )
        totals = np.bincount(cells, data.observed(score)[self.rows], len(counts))
        return (totals / np.where(counts > 0, counts, np.nan)).reshape(shape)
