"""What `tw.MMRM` gives."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from trialwright.data.names import as_list
from trialwright.output.tables import StudyTable
from trialwright.studies.analyses.analysis import Finding
from trialwright.studies.analyses.mmrm import contrasts, layout, subgroups
from trialwright.studies.analyses.mmrm.study import Study

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class MMRMResult(Finding):
    """`table` has each active arm's difference from the control at each visit. What cannot be estimated is NaN."""

    study: Study = field(kw_only=True)

    @property
    def means(self) -> pd.DataFrame:
        """Each arm's least-squares mean at each visit, and its `change` from the mean baseline."""
        return self.study.means()

    @property
    def covariance(self) -> str:
        """The structure that was used."""
        return self.study.structure

    @property
    def covariance_matrix(self) -> pd.DataFrame:
        """Between visits; with a block of rows for each arm, if each has its own."""
        roots, variables = self.study.fitted.inference.optimum.state.covariance.roots[0], self.study.variables
        index = pd.Index(variables.visits.labels, name="visit")
        blocks = [pd.DataFrame(root @ root.T, index, list(index)) for root in roots]
        return blocks[0] if len(blocks) == 1 else pd.concat(blocks, keys=variables.arms.levels, names=["arm"])

    @property
    def loglik(self) -> float:
        """The restricted log-likelihood, which compares covariances but not formulas."""
        return self.study.fitted.inference.optimum.loglik

    @property
    def aic(self) -> float:
        """It counts the covariance's parameters alone, as SAS and R's mmrm do."""
        return 2 * (len(self.study.fitted.inference.optimum.spread) - self.loglik)

    def contrast(self, weights: Any, at: Any = None) -> Finding:
        """A weighted sum of least-squares means, such as {"high": 0.5, "low": 0.5, "placebo": -1}.

        A key is an arm, at the tested visits or those in `at`; or an arm and a visit, as in ("high", 24). Several
        contrasts, in a list or by name in a mapping, are also tested together by F.
        """
        return contrasts.contrast(self.study, weights, at)

    def trend(self, doses: Any = None, at: Any = None) -> Finding:
        """The slope of the least-squares means on the dose: a column, a mapping from arms, or the arms' own numbers."""
        return contrasts.trend(self.study, doses, at)

    def subgroups(self, *by: Any) -> subgroups.Subgroups:
        """The tested difference in each level of some columns, or on each side of conditions such as "age >= 65"."""
        names = [own for given in by for own in as_list(given)]
        return subgroups.subgroups(self.study, f"Subgroups. {self.title}", names)

    def study_table(self) -> StudyTable:
        """Laid out as a study report's. Its `save` writes Word or Excel."""
        return layout.study_table(self.study, self.means, self.table, self)

    def plot(self) -> "Figure":
        """The least-squares means, and the differences from the control."""
        from trialwright.studies.analyses.mmrm.plots import means_figure

        variables = self.study.variables
        words = variables.data.title(variables.score), variables.visits.column
        return means_figure(self.means, self.table, np.asarray(variables.visits.times), *words, self.study.test.level)

    def summary(self) -> dict[str, Any]:
        return super().summary() | {
            "covariance": self.covariance,
            "loglik": self.loglik,
            "means": self.means.to_dict("records"),
        }
