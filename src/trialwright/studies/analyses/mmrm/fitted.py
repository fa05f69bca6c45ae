"""A fitted MMRM, which gives any sum of its least-squares means."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from trialwright.studies.analyses.mmrm.inference import METHODS, Estimates, Satterthwaite
from trialwright.studies.analyses.mmrm.mean_model import MeanModel
from trialwright.studies.analyses.mmrm.moments import Moments, moments_of
from trialwright.studies.analyses.mmrm.reml import NotEstimable, fit
from trialwright.studies.analyses.mmrm.variables import Variable


@dataclass(frozen=True, eq=False)
class Fitted:
    """A sum is given by its shares: (sums, arms, visits), the weight of each arm's least-squares mean at each visit."""

    model: MeanModel
    inference: Satterthwaite
    margins: str  # the `weights` of `MeanModel.cells`

    @classmethod
    def of(cls, model: MeanModel, moments: Moments, structure: str, method: str, margins: str) -> "Fitted":
        return cls(model, METHODS[method](fit(moments, structure, model.free)), margins)

    @cached_property
    def _cells(self) -> np.ndarray:
        return self.model.cells(self.margins)

    def weights(self, shares: np.ndarray, fixed: Mapping[Variable, int] | None = None) -> np.ndarray:
        """(sums, terms x visits). An arm without a weight takes no part, even if its terms are not known."""
        cells = self.model.cells(self.margins, fixed) if fixed else self._cells
        parts = np.where(shares[:, :, None] != 0, shares[:, :, None] * cells, 0)
        return parts.sum(axis=1).reshape(len(shares), -1)

    def estimates(self, shares: np.ndarray) -> Estimates:
        return self.inference.estimates(self.weights(shares))

    def means(self, visits: Sequence[int]) -> np.ndarray:
        """The shares of each arm's mean over these visits."""
        arms = np.arange(len(self._cells))
        shares = np.zeros((len(arms), len(arms), self.model.seen.shape[1]))
        shares[arms[:, None], arms[:, None], visits] = 1 / len(visits)
        return shares

    def differences(self, visits: Sequence[int]) -> np.ndarray:
        """The shares of each active arm's difference from the control."""
        means = self.means(visits)
        return means[1:] - means[0]


def moments_for(model: MeanModel, scores: np.ndarray, by_arm: bool) -> Moments:
    arms = model.values[model.arm][:, 0]
    if by_arm and not (sizes := np.bincount(arms, model.seen.any(axis=1), len(model.levels[model.arm]))).all():
        name = f"{model.arm.name} {(model.arm.levels or ())[sizes.argmin()]}"
        raise NotEstimable(f"{name} has no scores, and so no covariance of its own")
    return moments_of(model.terms(), scores, model.span(), arms if by_arm else None)
