"""One trial's MMRM with all that went into it, and its tables of means and differences."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from trialwright.data.names import listed
from trialwright.studies.analyses.mmrm.fitted import Fitted
from trialwright.studies.analyses.mmrm.mean_model import Product
from trialwright.studies.analyses.mmrm.testing import Test
from trialwright.studies.analyses.mmrm.variables import Variables

Columns = dict[str, np.ndarray]


@dataclass(frozen=True, eq=False)
class Study:
    plan: Any  # the `MMRM`
    variables: Variables
    terms: Sequence[Product]
    used: np.ndarray  # which of the trial's subjects
    scores: np.ndarray  # (subjects, visits)
    tested: Sequence[int]
    test: Test
    fitted: Fitted
    structure: str

    def differences(self) -> pd.DataFrame:
        def columns(visits: Sequence[int]) -> Columns:
            found = self.fitted.estimates(self.fitted.differences(visits))
            return self.test.columns(found) | (self.test.dunnett_columns(found) if self.plan.adjust else {})

        return by_arm_and_visit(self.variables.arms.levels[1:], self.variables.visits.labels, self.tested, columns)

    def means(self) -> pd.DataFrame:
        """`change` is what the same model would give for the change from baseline."""
        arms, seen = self.variables.arms, self.fitted.model.seen
        baseline = next((own for term in self.terms for own in term if own.name == "baseline"), None)

        def columns(visits: Sequence[int]) -> Columns:
            counts = np.bincount(arms.codes[self.used][seen[:, visits].any(axis=1)], minlength=len(arms.levels))
            found = {"n": counts} | self.test.intervals(self.fitted.estimates(self.fitted.means(visits)))
            if baseline is None or baseline.levels or baseline.changes or (baseline,) not in self.fitted.model.blocks:
                return found
            start = np.average(baseline.values[self.used, 0], weights=seen.sum(axis=1))
            return found | {"change": found["estimate"] - start}

        return by_arm_and_visit(arms.levels, self.variables.visits.labels, self.tested, columns)

    def why_no_estimate(self) -> str:
        arms, visits, seen = self.variables.arms, self.variables.visits, self.fitted.model.seen
        for visit in self.tested:
            if not (sizes := np.bincount(arms.codes[self.used], seen[:, visit], len(arms.levels))).all():
                empty = listed(np.array(arms.levels)[sizes == 0])
                return f"{arms.column} {empty} has no scores at {visits.column} {visits.labels[visit]}."
        return "The arms cannot be told from the covariates there."


def by_arm_and_visit(
    arms: Sequence[str], labels: Sequence[str], tested: Sequence[int], columns: Callable[[Sequence[int]], Columns]
) -> pd.DataFrame:
    """A row for each arm at each visit, and over the tested ones. `columns` gives all arms' numbers for some visits."""
    parts = [(label, [k]) for k, label in enumerate(labels)] + [("average", list(tested))] * (len(tested) > 1)
    found = [columns(visits) for _, visits in parts]
    keys = {"arm": np.repeat(arms, len(parts)), "visit": [label for label, _ in parts] * len(arms)}
    return pd.DataFrame(keys | {name: np.column_stack([own[name] for own in found]).ravel() for name in found[0]})
