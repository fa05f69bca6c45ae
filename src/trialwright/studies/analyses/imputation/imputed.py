"""An imputed trial, which gives its estimates at any visits and under any shifts."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from trialwright.studies.analyses.imputation.jackknife import Jackknife
from trialwright.studies.analyses.imputation.rubin import Rubin
from trialwright.studies.analyses.mmrm.inference import Estimates
from trialwright.studies.analyses.mmrm.study import Columns, by_arm_and_visit
from trialwright.studies.analyses.mmrm.testing import Test
from trialwright.studies.analyses.mmrm.variables import Variables


@dataclass(frozen=True, eq=False)
class Imputed:
    variables: Variables
    pooled: Jackknife | Rubin
    shifts: np.ndarray  # each arm's
    tested: Sequence[int]
    test: Test
    known: np.ndarray  # the visits whose missing scores the model determines
    counts: np.ndarray  # (arms, 1 + visits): the subjects, and those imputed at each visit
    spread: float  # of the scores at the tested visits

    def _estimates(self, contrasts: np.ndarray, visits: Sequence[int], further: np.ndarray | float) -> Estimates:
        found = self.pooled.estimates(contrasts, list(visits), self.shifts + further)
        blank = np.where(self.known[list(visits)].all() & (found.standard_errors > 0), 1, np.nan)
        return Estimates(found.values * blank, found.covariance * blank * blank[:, None], found.degrees * blank)

    def differences(self, visits: Sequence[int], further: np.ndarray | float = 0.0) -> Estimates:
        """Of each active arm from the control, with further shifts."""
        arms = np.eye(len(self.shifts))
        return self._estimates(arms[1:] - arms[0], visits, further)

    def columns(self, visits: Sequence[int]) -> Columns:
        found = self.differences(visits)
        return self.test.columns(found) | (self.test.dunnett_columns(found) if len(self.shifts) > 2 else {})

    def table(self) -> pd.DataFrame:
        return by_arm_and_visit(self.variables.arms.levels[1:], self.variables.visits.labels, self.tested, self.columns)

    def means(self) -> pd.DataFrame:
        def columns(visits: Sequence[int]) -> Columns:
            sizes = {"n": self.counts[:, 0], "imputed": self.counts[:, 1:][:, visits].max(axis=1)}
            return sizes | self.test.intervals(self._estimates(np.eye(len(self.shifts)), visits, 0.0))

        return by_arm_and_visit(self.variables.arms.levels, self.variables.visits.labels, self.tested, columns)
