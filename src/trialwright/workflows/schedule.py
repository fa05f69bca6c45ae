"""The visits at which an analysis reports, and who came to them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from trialwright.data import Data
from trialwright.data.columns import plain
from trialwright.data.names import counted, fold, match_column
from trialwright.diagnostics.bins import bin_values
from trialwright.output.text import number
from trialwright.studies.analyses.visit_scores import Arms, Visits, baseline_rows


@dataclass(frozen=True, eq=False)
class Schedule:
    """One score's visits after baseline: those that a column names, or the times, or else windows about usual times."""

    data: Data
    score: str
    visits: Visits
    is_named: bool  # by a column
    exposure: str | None = None

    @classmethod
    def of(cls, data: Data, score: str, column: str | None, exposure: str | None = None) -> "Schedule | None":
        """None if no score is after baseline."""
        score, exposure = data.column(score), exposure and data.column(exposure)
        if not len(rows := np.flatnonzero(~np.isnan(data.observed(score)) & (data.times > 0))):
            return None
        if (column := column or data.visit) and data.column(column) != data.time:
            return cls(data, score, Visits.of(data, score, column), True, exposure)
        codes = bin_values(data.times[rows], data.row_subjects[rows]).codes
        visits = Visits.grouped(data, str(data.time), rows, codes, [""] * (codes.max() + 1))
        return cls(data, score, replace(visits, labels=tuple(map(plain, visits.times.tolist()))), False, exposure)

    @property
    def times(self) -> np.ndarray:
        return self.visits.times

    @cached_property
    def labels(self) -> list[str]:
        """The file's own words, or else the column's name and the number."""
        visits, when = self.visits, [f"{self.data.time} {number(time)}" for time in self.times]
        if not self.is_named:
            return when if len(set(when)) == len(when) else [f"{visits.column} {label}" for label in visits.labels]
        if any(label[:1].isalpha() for label in visits.labels):
            return list(visits.labels)
        return [f"{visits.column} {label} ({own})" for label, own in zip(visits.labels, when, strict=True)]

    def find(self, at: Any) -> list[int]:
        """As `Visits.find`; a visit may also be given as the analysis prints it."""
        printed = {fold(label): own for label, own in zip(self.labels, self.visits.labels, strict=True)}
        return self.visits.find(
            [printed.get(fold(own), own) for own in at] if np.ndim(at) else printed.get(fold(at), at)
        )

    @cached_property
    def subjects(self) -> np.ndarray:
        """The positions of those who are in `by_visit`, since they have a baseline or a later score."""
        with_baseline = np.flatnonzero(baseline_rows(self.data, self.score) >= 0)
        return np.union1d(with_baseline, self.data.row_subjects[self.visits.rows])

    @property
    def is_windowed(self) -> bool:
        return not self.is_named and bool((self.data.times[self.visits.rows] != self.times[self.visits.codes]).any())

    @cached_property
    def _cells(self) -> np.ndarray:
        """For each score, a number for its subject and visit."""
        return self.data.row_subjects[self.visits.rows] * len(self.times) + self.visits.codes

    @cached_property
    def is_diary(self) -> bool:
        """Whether subjects usually have several scores in a window."""
        return self.is_windowed and bool(np.median(np.unique(self._cells, return_counts=True)[1]) > 1)

    @cached_property
    def _nearest(self) -> np.ndarray:
        """For each subject and visit in order, which of the scores is nearest to its usual time."""
        distances = np.abs(self.data.times[self.visits.rows] - self.times[self.visits.codes])
        order = np.lexsort((distances, self._cells))
        return order[np.diff(self._cells[order], prepend=-1) > 0]

    @property
    def _averages(self) -> bool:
        return (self.is_diary or not self.is_windowed) and len(self._nearest) < len(self._cells)

    @property
    def notes(self) -> list[str]:
        """What `by_visit` did."""
        windows = f"Times are grouped in windows about {self.data.time} {', '.join(map(number, self.times))}."
        notes, spare = [windows] * self.is_windowed, len(self._cells) - len(self._nearest)
        if self._averages:
            return [*notes, "A subject's scores at one visit are averaged."]
        return notes + [f"That leaves out {counted(spare, 'score')} with a nearer one in the window."] * bool(spare)

    @cached_property
    def by_visit(self) -> Data:
        """A row for each subject's baseline, at time 0, and for each visit that they came to, at its usual time.

        A visit's score is the one nearest to that time or, in a diary and for replicates, the mean. Columns that name
        visits are left out, since the times now do.
        """
        data, visits, before = self.data, self.visits, baseline_rows(self.data, self.score)
        # Visits that a column tells apart must stay apart, even if they are on one day.
        usual = self.times + np.cumsum(np.diff(self.times, prepend=0) == 0) * 1e-6 * self.times
        rows = np.append(before := before[before >= 0], visits.rows[self._nearest])
        columns = {str(data.time): np.append(np.zeros(len(before)), usual[visits.codes[self._nearest]])}
        for name in filter(None, (self.score, self.exposure)) if self._averages else ():
            values = data.observed(name)
            columns[name] = np.append(values[before], pd.Series(values[visits.rows]).groupby(self._cells).mean())
        order = np.lexsort((columns[str(data.time)], data.row_subjects[rows]))
        tidy = data.take_rows(rows[order]).with_columns(**{name: own[order] for name, own in columns.items()})
        naming = {match_column(data.frame, name) for name in ("AVISIT", "AVISITN")} - {None, data.time}
        return replace(tidy, frame=tidy.frame.drop(columns=list(naming)), repeats=False)

    def observed(self, arms: Arms | None) -> pd.DataFrame:
        """For each arm and visit, baseline included: arm, visit, time, subjects, mean, sd, and the mean change.

        A count with an exposure is taken as a rate.
        """
        data, tidy = self.data, self.by_visit
        scores = tidy.observed(self.score) / (tidy.numbers(self.exposure) if self.exposure else 1)
        visits, firsts = (
            np.unique(np.append(0, tidy.times), return_inverse=True)[1][1:],
            baseline_rows(tidy, self.score),
        )
        changes = scores - np.where(firsts >= 0, scores[firsts], np.nan)[tidy.row_subjects]
        each = pd.DataFrame({"score": scores, "change": changes})
        groups = each.groupby([_codes(data, arms)[self.subjects][tidy.row_subjects], visits])
        table = groups["score"].agg(subjects="size", mean="mean", sd="std").assign(change=groups["change"].mean())
        places, visits = (table.index.get_level_values(level) for level in (0, 1))
        keys = {
            "arm": np.array(arms.levels if arms else ["all"])[places],
            "visit": np.array(["baseline", *self.labels])[visits],
            "time": np.append(0.0, self.times)[visits],
        }
        return pd.concat([pd.DataFrame(keys), table.reset_index(drop=True)], axis=1)

    def dropout(self, arms: Arms | None) -> pd.DataFrame:
        """By arm: subjects; those with no score after baseline; all who left before the last visit; and their share."""
        last = np.full(len(self.data.subjects), -1)
        np.maximum.at(last, self.data.row_subjects[self.visits.rows], self.visits.codes)
        each = pd.DataFrame({"subjects": 1, "baseline_only": last < 0, "left": last < len(self.times) - 1})
        table = each.groupby(_codes(self.data, arms)).sum().set_axis(list(arms.levels if arms else ["all"]))
        return table.assign(share=table["left"] / table["subjects"]).rename_axis("arm")


def _codes(data: Data, arms: Arms | None) -> np.ndarray:
    return arms.codes if arms else np.zeros(len(data.subjects), dtype=int)
