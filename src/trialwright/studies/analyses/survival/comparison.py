"""What the log-rank test and Cox's model share."""

import math
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import special

from trialwright.data import Data
from trialwright.data.names import as_list, counted
from trialwright.errors import InputError
from trialwright.studies.analyses.analysis import Analysis, ArmEffects, Finding, check_alternative, sides, tail
from trialwright.studies.analyses.survival.risk_sets import Spells, kaplan_meier
from trialwright.studies.analyses.visit_scores import Arms, arms_of
from trialwright.studies.subjects import subject_codes

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class SurvivalFinding(Finding):
    """`estimate` and `se` are of the log of the hazard ratio, the active arm's over the control's."""

    tabulate_curves: Callable[[], pd.DataFrame] = pd.DataFrame
    time: str = "time"

    @property
    def hazard_ratio(self) -> float:
        return math.exp(self.estimate)

    @property
    def curves(self) -> pd.DataFrame:
        """Kaplan and Meier's estimate of the time to the first event: arm, time, survival."""
        return self.tabulate_curves()

    def plot(self) -> "Figure":
        """Each arm's curve."""
        from trialwright.studies.analyses.survival.plots import survival_curves

        return survival_curves(self.curves, self.time)


@dataclass(frozen=True, eq=False)
class SurvivalAnalysis(Analysis):
    event: str
    arm: str | None = None
    control: Any = None
    _: KW_ONLY
    strata: Sequence[str] | str = ()
    entry: str | None = None
    repeated: bool | str = False
    alternative: str = "two-sided"

    def __post_init__(self) -> None:
        if not isinstance(self.event, str):
            name = type(self).__name__
            raise InputError(f'tw.{name} takes the name of the event first, as in tw.{name}("death", arm="TRT").')
        if self.repeated not in (False, True, "first"):
            raise InputError(f'repeated= is False, True or "first", not {self.repeated!r}.')
        check_alternative(self.alternative)
        vars(self)["strata"] = tuple(as_list(self.strata))

    def arms(self, data: Data) -> Arms:
        return arms_of(data, self.arm, self.control, directed=self.alternative != "two-sided")

    def title(self, method: str, data: Data, arms: Arms | None) -> str:
        against = "" if arms is None else f", against {arms.column} {arms.levels[0]}"
        stratified = f", stratified by {' and '.join(map(data.column, self.strata))}" if self.strata else ""
        return f"{method} of {data.column(self.event)}{against}{stratified}{sides(self.alternative)}"

    def strata_of(self, data: Data) -> np.ndarray:
        """Each subject's stratum, or -1 for one that is unknown."""
        strata = np.zeros(len(data.starts) - 1, dtype=np.int64)
        for name in self.strata:
            codes = subject_codes(data, name)
            crossed = np.unique(strata * (codes.max() + 1) + codes, return_inverse=True)[1]
            strata = np.where((strata < 0) | (codes < 0), -1, crossed)
        return strata

    def p_value(self, chi_square: float, degrees: int, deviates: np.ndarray) -> float:
        """Two-sided, all arms are tested together. One-sided, each is against the control, by Bonferroni's rule."""
        if self.alternative == "two-sided":
            return float(special.chdtrc(degrees, max(chi_square, 0)))
        return min(float(tail(deviates, 1, self.alternative).min()) * len(deviates), 1.0)

    def by_arm(self, arms: Arms, effects: np.ndarray, covariance: np.ndarray, deviates: np.ndarray) -> ArmEffects:
        degrees, p_values = np.full(len(effects), np.inf), tail(deviates, 1, self.alternative)
        return ArmEffects(arms.levels[1:], effects, covariance, degrees, p_values, arms.levels[0])


def log_margin(margin: Any, alternative: str) -> float:
    """A margin of non-inferiority, which is given as a hazard ratio, on the scale of the estimate."""
    if not isinstance(margin, Real) or not 1 <= float(margin) < math.inf:
        raise InputError(f"margin_ratio= is a hazard ratio of at least 1, such as 1.3, not {margin!r}.")
    check_alternative(alternative, math.log(margin))
    return math.log(margin)


def without_spells(data: Data, spells: Spells) -> tuple[str, ...]:
    """A note on the subjects who have no spell."""
    lost = len(data.starts) - 1 - int(np.count_nonzero(np.diff(data.row_subjects[spells.rows], prepend=-1)))
    return (f"Left out {counted(lost, 'subject')} without time at risk, a stratum or a covariate.",) * bool(lost)


def curves_by_arm(data: Data, spells: Spells, arms: Arms | None) -> pd.DataFrame:
    """Each curve runs from time 0 to the end of its arm's follow-up."""
    subjects, parts = data.row_subjects[spells.rows], []
    earlier = spells.event.cumsum() - spells.event
    first = earlier == earlier[subjects.searchsorted(subjects)]
    for code, label in enumerate(["all"] if arms is None else arms.levels):
        own = spells.take(first & (True if arms is None else arms.codes[subjects] == code))
        times, survival = kaplan_meier(own)
        levels = np.append(1, survival)
        curve = {"time": [0, *times, own.stop.max(initial=0)], "survival": np.append(levels, levels[-1])}
        parts.append(pd.DataFrame({"arm": label, **curve}).drop_duplicates())
    return pd.concat(parts, ignore_index=True)
