"""Analysis of covariance."""

from typing import ClassVar

import numpy as np

from trialwright.data import Data
from trialwright.studies.analyses.mmrm import MMRM
from trialwright.studies.analyses.visit_scores import Visits


class ANCOVA(MMRM):
    """Least squares of the score at one visit on the baseline score and the arm, among those who have that score.

    The options are those of `tw.MMRM`, of which this is the case of one visit. With several visits in `at`, a
    subject's score is the mean of those that they attended.
    """

    name: ClassVar[str] = "ANCOVA"

    def modelled(self, data: Data, visits: Visits) -> tuple[Visits, np.ndarray, list[int], tuple[str, ...]]:
        tested = visits.only(positions := visits.find(self.at))
        if self.strategy is None:
            scores, notes = tested.scores(data, self.score), tuple[str, ...]()
        else:
            courses = self.courses(data, visits)
            scores, notes = courses.counted[:, positions], courses.notes
        attended = np.count_nonzero(~np.isnan(scores), axis=1)
        means = np.nansum(scores, axis=1) / np.where(attended > 0, attended, np.nan)
        if len(positions) > 1:
            tested = Visits(visits.column, ("average",), tested.rows, 0 * tested.codes, tested.times[-1:])
        return tested, means[:, None], [0], notes
