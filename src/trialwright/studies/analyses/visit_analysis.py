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
from trialwright.simulation.stopping import DROPOUT
from trialwright.simulation.trials import simulate_arms
from trialwright.studies.analyses.analysis import Analysis, check_alternative
from trialwright.studies.analyses.visit_scores import Arms, Visits, arms_of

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

    @property
    def directed(self) -> bool:
        """Whether the conclusion depends on which arm is the control."""
        return self.alternative != "two-sided"

    def true_effect(self, truth: Model, design: Design) -> float:
        effects = list(self.true_effects(truth, design).values())
        return effects[0] if len(effects) == 1 else math.nan

    def true_effects(self, truth: Model, design: Design) -> dict[str, float]:
        """The differences in mean outcome between the same many subjects given each arm, with no score missing."""
        design = design.followed(without=self.imagined_away(design))
        weights = np.array([arm.weight for arm in design.arms.values()])

        def trial(counts: np.ndarray) -> Data:
            return simulate_arms(truth, design, counts, np.random.default_rng(0)).complete

        arms = self.arms(sample := trial(np.full(len(weights), 50)))
        if np.ptp(codes := arms.codes.reshape(len(weights), -1), axis=1).any():
            return {}
        count = max(_ROWS_FOR_TRUTH * codes.size // len(sample), 1000)
        outcomes = np.array([self.outcomes(trial(count * alone)) for alone in np.eye(len(weights), dtype=np.int64)])
        shares = weights * (codes[:, 0] == np.arange(len(arms.levels))[:, None])
        means = shares / shares.sum(axis=1, keepdims=True) @ outcomes
        return {level: _mean(own - means[0]) for level, own in zip(arms.levels[1:], means[1:], strict=True)}

    def arms(self, data: Data) -> Arms:
        return arms_of(data, self.arm, self.control, self.directed)

    def imagined_away(self, design: Design) -> list[str]:
        """The reasons for stopping that the estimand supposes not to occur: those after which nobody is seen."""
        return [reason for reason in design.reasons if reason == DROPOUT or not design.stopping[reason].followed]

    def outcomes(self, data: Data) -> np.ndarray:
        """What the estimand is the mean of, for each subject of a trial that lacks no score."""
        visits = Visits.of(data, self.score, self.visit)
        return visits.only(visits.find(self.at)).scores(data, self.score).mean(axis=1)


def _mean(differences: np.ndarray) -> float:
    """A pilot's subjects do not pair up, and what is left of their noise is no effect."""
    if not len(differences := differences[~np.isnan(differences)]):
        return math.nan
    noise = 4 * differences.std() / math.sqrt(len(differences)) + 1e-9
    return float(differences.mean()) if abs(differences.mean()) > noise else 0.0
