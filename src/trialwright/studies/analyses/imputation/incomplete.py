"""A trial that is ready for imputation: its subjects' rows, and the ANCOVA that its completed scores will get."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from trialwright.studies.analyses.imputation.conditional import Cases
from trialwright.studies.analyses.mmrm.mean_model import MeanModel, Product
from trialwright.studies.analyses.mmrm.moments import moments_of
from trialwright.studies.analyses.mmrm.reml import NotEstimable
from trialwright.studies.analyses.mmrm.variables import Variables


@dataclass(frozen=True, eq=False)
class Regression:
    """Least squares of an outcome y on the subjects' constant terms. The arms' means are `means @ axes.T @ y`."""

    axes: np.ndarray  # (subjects, rank), orthonormal
    means: np.ndarray  # (arms, rank): as if all subjects were in that arm

    @classmethod
    def of(cls, terms: Sequence[Product], variables: Variables, used: np.ndarray) -> "Regression":
        constant = [tuple(own for own in term if not own.changes and own is not variables.visit) for term in terms]
        everyone = np.ones((int(used.sum()), 1), dtype=bool)
        model = MeanModel.of([*constant, (variables.arm,)], variables.arm, variables.visit, used, everyone)
        design, cells = model.terms(), model.cells("observed")[:, :, 0]
        moments = moments_of(design, np.zeros(everyone.shape), model.span())
        if not moments.estimable(cells).all():
            raise NotEstimable("the arms cannot be told from the covariates")
        regression = cls(design @ moments.span, cells @ moments.span)
        if regression.degrees < 1:
            raise NotEstimable("there are no more subjects than the model has terms")
        return regression

    @property
    def degrees(self) -> int:
        return self.axes.shape[0] - self.axes.shape[1]

    @cached_property
    def shares(self) -> np.ndarray:
        """(subjects, arms): each outcome's weight in each mean."""
        return self.axes @ self.means.T

    @cached_property
    def enlargements(self) -> np.ndarray:
        """1 / (1 - leverage), from a residual to what it would be were that subject left out; 0 if they are alone."""
        spare = 1 - (self.axes**2).sum(axis=1)
        return 1 / np.where(spare > 1e-9, spare, np.inf)


@dataclass(frozen=True, eq=False)
class Incomplete:
    cases: Cases
    rows: np.ndarray  # (subjects, columns), as `Cases.completed` takes them
    arms: np.ndarray
    shifted: np.ndarray  # (subjects, visits): the missing scores that a shift applies to
    regression: Regression
