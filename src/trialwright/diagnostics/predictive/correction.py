"""Prediction correction (Bergstrand et al. 2011): takes out of a bin the differences that the design explains."""

import math
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from trialwright.diagnostics.concentrations import typical_means
from trialwright.diagnostics.predictive.statistics import Series
from trialwright.diagnostics.trials import Trials
from trialwright.errors import InputError
from trialwright.expressions.columns import Membership, Previous, Score
from trialwright.expressions.graph import leaves
from trialwright.modeling.evaluation import roots_of
from trialwright.modeling.limits import Limits


@dataclass(frozen=True, eq=False)
class Correction:
    """Moves each score as far as its own prediction is from the median prediction of its bin and stratum."""

    factor: np.ndarray | None = None
    shift: np.ndarray | float = 0.0
    limits: Limits | None = None

    def __call__(self, scores: np.ndarray) -> np.ndarray:
        if self.factor is None:
            return scores
        corrected = scores * self.factor + self.shift
        if self.limits is None:
            return corrected
        # A censored score stays at its limit. Where the prediction is far below that, its factor would be huge.
        return np.where((scores <= self.limits.below) | (scores >= self.limits.above), scores, corrected)

    @classmethod
    def of(cls, trials: Trials, name: str, series: Series, how: bool | str) -> "Correction":
        if how not in (True, False, "additive", "proportional"):
            raise InputError(f"correct= is True, False, 'additive' or 'proportional', not {how!r}.")
        if not how:
            return cls()
        low, high = trials.model.structure.endpoints[name].support()
        floor, predicted = low if math.isfinite(low) else 0.0, _predictions(trials, name)
        usual = pd.Series(predicted).groupby([series.strata, series.bins.codes]).transform("median").to_numpy()
        # Before the first dose, or within its lag, the prediction is the floor itself. Such a score is left as it is.
        unmoved = (predicted == floor) & trials.data.dosing.is_dose.any()
        positive = bool(((predicted > floor) | unmoved).all())
        if how == "proportional" and not positive:
            raise InputError(f"A proportional correction needs predictions of {name} above {floor:g}. Use 'additive'.")
        # An assay's noise can take a concentration below 0. It still scales with the dose.
        scales = positive and math.isinf(high) and (series.scores.min() >= floor or name in trials.concentrations)
        if how == "proportional" or (how is True and scales):
            factor = np.divide(
                usual - floor, predicted - floor, out=np.ones(len(usual)), where=~unmoved & (usual > floor)
            )
            return cls(factor, floor * (1 - factor), series.limits)
        return cls(np.ones(len(predicted)), usual - predicted, series.limits)


@np.errstate(all="ignore")
def _predictions(trials: Trials, name: str) -> np.ndarray:
    """A typical subject's expected score. Where that depends on earlier scores or a class, the simulated mean."""
    model, data = trials.model, trials.data
    if any(isinstance(item.label, Score | Previous | Membership) for item in leaves(roots_of(model), "column")):
        others = replace(trials, seed=trials.seed + 1, leaving=None)
        return np.sum([batch[name].sum(axis=0) for batch in others.batches()], axis=0) / trials.replicates
    return typical_means(model, data)[name][trials.rows[name]]
