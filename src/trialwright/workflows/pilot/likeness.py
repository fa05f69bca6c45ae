"""Shows how far trials simulated at a pilot's size are like it."""

import math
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
from trialwright.studies.analyses.visit_scores import Visits
from trialwright.workflows.schedule import Schedule

_TRIALS, _LEAST_TRIALS = 100, 10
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
        for name in ("mean", "sd", "left"):
            text = "{:.0%}".format if name == "left" else lambda value: number(value, 3)
            shown[name] = self.table[name].map(text) + " (" + self.table[f"simulated_{name}"].map(text) + ")"
        lines = [f"The pilot, and in brackets {self.trials} simulated trials of its size", table(shown, index=False)]
        if not math.isnan(self.pilot_se + self.simulated_se):
            lines.append(f"MMRM's standard error: {number(self.pilot_se, 3)} ({number(self.simulated_se, 3)})")
        return printable("\n".join(lines))


def likeness(truth: Model, design: Design, pilot: Data, schedule: Schedule, mmrm: MMRM | None) -> Likeness:
    """`pilot` has the rows that the design's trials copy, and `schedule` the visits that they are grouped by."""
    count = int(np.clip(_ROWS // len(pilot), _LEAST_TRIALS, _TRIALS))
    trials = [simulate(truth, design, len(pilot.subjects), seed=[1, k]) for k in range(count)]
    simulated = pd.concat(_by_visit(trial, schedule) for trial in trials).groupby(level=[0, 1]).mean()
    both = _by_visit(pilot, schedule).join(simulated.add_prefix("simulated_")).reset_index()
    both = both.sort_values("arm", key=lambda arms: arms.map(lambda arm: [*design.arms, arm].index(arm)), kind="stable")
    both["visit"] = np.array(["baseline", *schedule.labels])[both["visit"]]

    def error(trial: Data) -> float:
        if mmrm is None or (found := mmrm(trial)).failure:
            return math.nan
        if not math.isnan(found.se):
            return found.se
        labels = Visits.of(trial, mmrm.score, mmrm.visit)
        tested = labels.find(mmrm.at)
        return found.table["se"][
            found.table["visit"] == (labels.labels[tested[0]] if len(tested) == 1 else "average")
        ].mean()

    return Likeness(both.reset_index(drop=True), error(pilot), float(pd.Series(map(error, trials)).mean()), count)


def _by_visit(data: Data, schedule: Schedule) -> pd.DataFrame:
    """Each score counts for the visit whose usual time is nearest, and those up to time 0 for visit 0."""
    rows = np.flatnonzero(~np.isnan(scores := data.observed(schedule.score)))
    times, subjects = data.times[rows], data.row_subjects[rows]
    visits = np.where(times > 0, 1 + ((schedule.times[1:] + schedule.times[:-1]) / 2).searchsorted(times), 0)
    codes, labels = data.labels(data.arm) if data.arm else (np.zeros(len(data), dtype=int), ("all",))
    last = np.zeros(len(data.subjects), dtype=int)
    np.maximum.at(last, subjects, visits)
    arms, cells = np.array(labels), pd.Series(scores[rows]).groupby([codes[rows], visits]).agg(["mean", "std"])
    own = codes[data.starts[:-1]]
    left = [np.mean(last[own == code] < visit) if (own == code).any() else 0 for code, visit in cells.index]
    keys = [arms[cells.index.get_level_values(0)], cells.index.get_level_values(1)]
    return (
        cells.set_axis(["mean", "sd"], axis=1)
        .assign(left=left)
        .set_axis(pd.MultiIndex.from_arrays(keys, names=["arm", "visit"]))
    )
