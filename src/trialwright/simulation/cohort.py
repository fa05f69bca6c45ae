"""The rows of simulated subjects."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from trialwright.data.tidy.runs import rows_of
from trialwright.modeling.hazards.accumulation import events_of
from trialwright.modeling.structure import Structure
from trialwright.simulation.added_rows import insertion
from trialwright.simulation.events import Histories, exact_events

# The marks of a cohort whose events were drawn: each row's time; whether it was added; and whether it is a visit that
# the subject was found to have left before. With events as recorded, the one mark is the log-likelihood of those.
CLOCK, ADDED, MISSED, LOG_WEIGHT = "time", "added", "missed", "log weight"


@dataclass(frozen=True, eq=False)
class Cohort:
    starts: np.ndarray
    rows: np.ndarray  # the template's row behind each
    columns: Mapping[str, np.ndarray]  # covariates, exposure, own doses, and when treatment stopped
    scores: Mapping[str, np.ndarray]
    present: np.ndarray  # which rows take place
    marks: Mapping[str, np.ndarray] = field(default_factory=dict)  # what events add to each row
    complete: Mapping[str, np.ndarray] | None = None  # the scores had nobody left, if anybody could

    @property
    def added(self) -> np.ndarray:
        """Which rows are those of an event or of leaving, and no visit of the template."""
        return self.marks.get(ADDED, np.zeros(len(self.rows), dtype=bool))

    def per_row(self, values: np.ndarray) -> np.ndarray:
        """From a value for each subject."""
        return np.repeat(values, np.diff(self.starts))

    def through(self, last: np.ndarray) -> np.ndarray:
        """Which rows are no later than each subject's given one."""
        return np.arange(len(self.rows)) <= self.per_row(last)

    def take(self, subjects: np.ndarray) -> "Cohort":
        return self.copied(*rows_of(self.starts, subjects))

    def copied(self, starts: np.ndarray, rows: np.ndarray) -> "Cohort":
        parts = (self.columns, self.scores, self.marks)
        columns, scores, marks = ({name: item[rows] for name, item in part.items()} for part in parts)
        return Cohort(starts, self.rows[rows], columns, scores, self.present[rows], marks)

    @staticmethod
    def joined(parts: Sequence["Cohort"]) -> "Cohort":
        return Cohort(
            np.append(0, np.cumsum(np.concatenate([np.diff(part.starts) for part in parts]))),
            np.concatenate([part.rows for part in parts]),
            {name: np.concatenate([part.columns[name] for part in parts]) for name in parts[0].columns},
            {name: np.concatenate([part.scores[name] for part in parts]) for name in parts[0].scores},
            np.concatenate([part.present for part in parts]),
            {name: np.concatenate([part.marks[name] for part in parts]) for name in parts[0].marks},
        )


def with_histories(cohort: Cohort, structure: Structure, drawn: Histories) -> Cohort:
    """With the rows of its events, and the end that they put to follow-up."""
    cohort, missed = cohort.copied(drawn.starts, drawn.source), np.zeros(len(drawn.source), dtype=bool)
    for name, event in events_of(structure).items():
        missed |= (drawn.scores[name] == 1) & event.is_terminal & event.interval
    return replace(
        cohort,
        columns={**cohort.columns, **drawn.outputs},
        scores=drawn.scores,
        present=(cohort.present | drawn.added) & drawn.followed,
        marks={CLOCK: drawn.times, ADDED: drawn.added, MISSED: missed},
    )


def censored(cohort: Cohort, structure: Structure, times: np.ndarray) -> Cohort:
    """With follow-up ended at each subject's time, where a row says that the events at risk have not happened."""
    later, rows = cohort.marks[CLOCK] > cohort.per_row(times), np.arange(len(cohort.rows))
    at_risk = {
        name: np.logical_or.reduceat(later & cohort.present & ~np.isnan(cohort.scores[name]), cohort.starts[:-1])
        for name in exact_events(structure)
    }
    who = np.flatnonzero(np.any(list(at_risk.values()), axis=0))
    starts, source, new = insertion(
        cohort.starts, np.minimum.reduceat(np.where(later, rows, len(rows)), cohort.starts[:-1])[who]
    )
    cohort = replace(cohort, present=cohort.present & ~later).copied(starts, source)
    for name, values in (*cohort.scores.items(), *((name, cohort.columns[name]) for name in structure.outputs)):
        values[new] = np.where(at_risk[name][who], 0, np.nan) if name in at_risk else np.nan
    cohort.marks[CLOCK][new], cohort.marks[ADDED][new], cohort.marks[MISSED][new] = times[who], True, False
    return replace(cohort, present=cohort.present | new)
