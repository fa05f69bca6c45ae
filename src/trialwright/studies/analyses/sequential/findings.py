"""What a look at a trial shows."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from trialwright.output.text import number, printable, table
from trialwright.studies.analyses.analysis import Finding
from trialwright.studies.analyses.sequential.boundaries import Look

EFFICACY, FUTILITY, CONTINUE, NOT_SIGNIFICANT = "efficacy", "futility", "continue", "not significant"
UNKNOWN_LOOK = "depends on the look"
_SENTENCES = {
    EFFICACY: "Stop for efficacy.",
    FUTILITY: "Stop for futility. That is advice: going on does not raise the type I error.",
    CONTINUE: "Continue.",
    NOT_SIGNIFICANT: "The trial has ended without a significant result.",
    UNKNOWN_LOOK: "What to do depends on which look this is.",
}


def decision_at(look: Look, z: float) -> str:
    if z >= look.efficacy:
        return EFFICACY
    return NOT_SIGNIFICANT if look.fraction == 1 else FUTILITY if z < look.futility else CONTINUE


def boundary_table(looks: Sequence[Look]) -> pd.DataFrame:
    frame = pd.DataFrame(map(vars, looks)).replace({"futility": {-math.inf: math.nan}})
    frame.insert(0, "look", np.arange(1, len(looks) + 1))
    return frame


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Interim(Finding):
    """`p_value`, `estimate`, `lower` and `upper` allow for the looks; `analysis` is the finding that does not."""

    decision: str  # "efficacy", "futility", "continue" or "not significant"
    look: int  # from 1
    z: float  # a benefit is positive
    lower: float
    upper: float
    level: float  # of the interval
    conditional_power: float = math.nan  # if the effect is as estimated
    analysis: Finding = field(repr=False)

    def __str__(self) -> str:
        final = self.decision == EFFICACY and self.table["fraction"].iloc[self.look - 1] == 1
        lines = [self.title, "The result is significant." if final else _SENTENCES[self.decision]]
        interval = f"{100 * self.level:g}% interval {number(self.lower)} to {number(self.upper)}"
        effect = "" if math.isnan(self.lower) else f"estimate {number(self.estimate)} ({interval}), "
        if self.lower == -math.inf:
            lines.append(f"The estimate is {number(self.estimate)}. This look spends no alpha, so it gives no test.")
        else:
            lines.append(f"Allowing for the looks: {effect}p = {number(self.p_value, 3)}")
        if not math.isnan(self.conditional_power):
            lines.append(f"Conditional power, if the effect is as estimated: {self.conditional_power:.0%}")
        lines += [*self.notes, "", table(self.table.dropna(axis=1, how="all"), index=False)]
        if self.degrees > 1 and self.decision in (EFFICACY, NOT_SIGNIFICANT):  # one estimate does not tell it all
            lines += ["", "Without allowing for the looks:", str(self.analysis)]
        return printable("\n".join(lines))
