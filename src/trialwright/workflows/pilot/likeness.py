"""Shows how far trials simulated at a pilot's size are like it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from trialwright.data import Data
from trialwright.modeling.model import Model
from trialwright.output.text import Printed, number, printable, table
from trialwright.simulation.design import Design
from trialwright.simulation.trials import simulate
from trialwright.studies.analyses.mmrm import MMRM
from trialwright.workflows.schedule import Schedule

_MEASURES = ["mean", "sd", "left"]
_LEAST_TRIALS, _BATCH, _MOST_TRIALS = 10, 50, 300
_PRECISION = 0.015  # of the mean standard error, relative to it, at which no further batch is simulated
_ROWS = 100_000  # in all the trials, unless the least number of them has more
_FAR = 0.1  # a relative difference in the standard error, which is twice that in the sample size


@dataclass(frozen=True, eq=False, repr=False)
class Likeness(Printed):
    table: pd.DataFrame  # by arm and visit: the mean, the sd and the share that has left; then each with simulated_
    pilot_se: float  # MMRM's, of the tested difference; with several active arms, their mean. NaN without MMRM.
    simulated_se: float
    trials: int

    @property
    def notes(self) -> list[str]:
        if not abs((ratio := self.simulated_se / self.pilot_se) - 1) > _FAR:
            return []
        return [
            f"The model does not reproduce the pilot: its trials' standard error is {ratio:.2f} times the pilot's. At "
            f"the pilot's precision, the same effect needs about {ratio**-2:.2f} times these sample sizes."
        ]

    def summary(self) -> dict[str, Any]:
        errors = {"pilot_se": self.pilot_se, "simulated_se": self.simulated_se, "trials": self.trials}
        return errors | {"table": self.table.to_dict("records")}

    def __str__(self) -> str:
        shown = self.table[["arm", "visit"]].copy()
        for name in _MEASURES:
            text = "{:.0%}".format if name == "left" else lambda value: number(value, 3)
            shown[name] = self.table[name].map(text) + " (" + self.table[f"simulated_{name}"].map(text) + ")"
        lines = [f"The pilot, and in brackets {self.trials} simulated trials of its size", table(shown, index=False)]
        if not math.isnan(self.pilot_se + self.simulated_se):
            lines.append(f"MMRM's standard error: {number(self.pilot_se, 3)} ({number(self.simulated_se, 3)})")
        return printable("\n".join(lines))


def likeness(truth: Model, design: Design, pilot: Data, schedule: Schedule, mmrm: MMRM | None) -> Likeness:
    """`pilot` has the rows that the design's trials copy, and `schedule` the visits that they are grouped by."""

    def error(trial: Data) -> float:
        if mmrm is None or (found := mmrm(trial)).failure:
            return math.nan
        return float(np.nanmean(np.sqrt(found.by_arm().covariance.diagonal())))

    trials, errors = list[Data](), list[float]()
    for k in range(int(np.clip(_ROWS // len(pilot), _LEAST_TRIALS, _MOST_TRIALS))):
        trials.append(simulate(truth, design, len(pilot.subjects), seed=[1, k]))
        errors.append(error(trials[-1]))
        known = pd.Series(errors) if len(trials) % _BATCH == 0 else None
        if known is not None and not known.sem() > _PRECISION * known.mean():
            break
    arms = list(dict.fromkeys([*design.arms, *_arms(pilot)[1]])) if pilot.arm else ["all"]
    cells = pd.MultiIndex.from_product([arms, ["baseline", *schedule.labels]], names=["arm", "visit"])
    seen = pd.DataFrame(_by_visit(pilot, schedule, arms), cells, _MEASURES)
    simulated = np.ma.masked_invalid([_by_visit(trial, schedule, arms) for trial in trials]).mean(axis=0).filled(np.nan)
    both = seen.join(pd.DataFrame(simulated, cells, _MEASURES).add_prefix("simulated_")).dropna(subset="mean")

    return Likeness(both.reset_index(), error(pilot), float(pd.Series(errors).mean()), len(trials))


def _arms(data: Data) -> tuple[np.ndarray, Sequence[str]]:
    return data.labels(data.arm) if data.arm else (np.zeros(len(data), dtype=int), ("all",))


@np.errstate(invalid="ignore", divide="ignore")  # a cell may be empty
def _by_visit(data: Data, schedule: Schedule, arms: Sequence[str]) -> np.ndarray:
    """(arms x visits, measures). A score counts for the visit that is nearest; up to time 0, for the baseline."""
    rows = np.flatnonzero(~np.isnan(scores := data.observed(schedule.score)))
    times, scores, (codes, labels) = data.times[rows], scores[rows], _arms(data)
    visits = np.where(times > 0, 1 + ((schedule.times[1:] + schedule.times[:-1]) / 2).searchsorted(times), 0)
    width, codes = len(schedule.times) + 1, np.array([arms.index(own) if own in arms else 0 for own in labels])[codes]
    cells, size = codes[rows] * width + visits, len(arms) * width
    counts = np.bincount(cells, minlength=size)
    means = np.bincount(cells, scores, size) / counts
    sds = np.sqrt(np.bincount(cells, (scores - means[cells]) ** 2, size) / np.maximum(counts - 1, 0))
    last = np.zeros(len(data.starts) - 1, dtype=int)
    np.maximum.at(last, data.row_subjects[rows], visits)
    ending = np.bincount(codes[data.starts[:-1]] * width + last, minlength=size).reshape(len(arms), width)
    left = (ending.cumsum(axis=1) - ending) / np.maximum(ending.sum(axis=1, keepdims=True), 1)
    return np.column_stack([means, sds, np.where(counts > 0, left.ravel(), np.nan)])
