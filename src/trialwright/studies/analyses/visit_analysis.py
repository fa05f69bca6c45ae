"""What the analyses share that compare the arms' scores visit by visit."""

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from trialwright.data import Data
from trialwright.data.names import as_list
from trialwright.errors import InputError
from trialwright.modeling.model import Model
from trialwright.simulation.design import Design
from trialwright.simulation.trials import simulate_arms
from trialwright.studies.analyses.analysis import Analysis, check_alternative
from trialwright.studies.analyses.visit_scores import Visits, arms_of

_ROWS_FOR_TRUTH = 200_000


@dataclass(frozen=True, eq=False)
class VisitAnalysis(Analysis):
    score: str
    arm: str | None = None
    control: Any = None
    _: KW_ONLY
    at: Any = None
    visit: str | None = None
    covariates: Sequence[str] | None = None
    alternative: str = "two-sided"
    margin: float = 0.0

    def __post_init__(self) -> None:
        if not isinstance(self.score, str):
            name = type(self).__name__
            raise InputError(f'tw.{name} takes the name of the score first, as in tw.{name}("DV", arm="TRT").')
        check_alternative(self.alternative, self.margin)
        if self.covariates is not None:
            vars(self)["covariates"] = tuple(as_list(self.covariates))

    def true_effect(self, truth: Model, design: Design) -> float:
        """The difference in mean score between the same many subjects given each arm, with nobody dropping out."""
        design, weights = design.update(dropout=None), np.array([arm.weight for arm in design.arms.values()])

        def trial(counts: np.ndarray) -> Data:
            return simulate_arms(truth, design, counts, np.random.default_rng(0))

        sample = trial(np.full(len(weights), 50))
        treated = arms_of(sample, self.arm, self.control).codes.reshape(len(weights), -1)
        if treated.max() > 1 or np.ptp(treated, axis=1).any():
            return math.nan
        shares = np.where(
            treated[:, 0], weights / (weights @ treated[:, 0]), -weights / (weights @ (1 - treated[:, 0]))
        )
        count, differences = max(_ROWS_FOR_TRUTH * treated.size // len(sample), 1000), np.zeros(1)
        for share, alone in zip(shares, np.eye(len(weights), dtype=np.int64), strict=True):
            data = trial(count * alone)
            visits = Visits.of(data, self.score, self.visit)
            differences = differences + share * visits.only(visits.find(self.at)).scores(data, self.score).mean(axis=1)
        if not len(differences := differences[~np.isnan(differences)]):
            return math.nan
        # A pilot's subjects do not pair up, and what is left of their noise is no effect.
        noise = 4 * differences.std() / math.sqrt(len(differences)) + 1e-9
        return float(differences.mean()) if abs(differences.mean()) > noise else 0.0
