"""`tw.VisitRegression`."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from scipy import special

from trialwright.data import Data
from trialwright.data.names import listed
from trialwright.errors import InputError
from trialwright.estimation.results.uncertainty import check_level
from trialwright.simulation.trials import SimulatedData
from trialwright.studies.analyses.analysis import ArmEffects, Finding, sides, tail
from trialwright.studies.analyses.by_visit.contrasts import Contrasts
from trialwright.studies.analyses.by_visit.estimate import Estimate
from trialwright.studies.analyses.by_visit.panel import MEASURES, Panel, normality
from trialwright.studies.analyses.visit_analysis import VisitAnalysis
from trialwright.studies.analyses.visit_scores import (
    Arms,
    Visits,
    apart_from_time,
    baseline_rows,
    check_exposure,
    covariate_terms,
    refuse_unread_baseline,
)

MOST_VISITS = 60
_MOST_TERMS = 200
_SKEWED = 0.9  # the `normality` below which normal scores gain enough to be worth their assumption
_NODES, _NODE_WEIGHTS = np.polynomial.hermite_e.hermegauss(48)


@dataclass(frozen=True, eq=False, kw_only=True)
class VisitRegression(VisitAnalysis):
    """The difference from the control at each visit had nobody left, with no shape assumed for it in time.

    Scores that dropout took are predicted from the earlier ones. Each visit's scores are then regressed on the arm, any
    baseline and the covariates. Standard errors hold whatever the scores' spread by visit and arm. Several active arms
    are tested by Dunnett's rule. The options are those of `tw.MMRM`, and:

    measure: "points"; "skewed", which gains precision from the scores' ranks; "risk", for yes/no scores, which also
        gives the odds ratio; or "rate", for counts, which gives and tests the rate ratio. By default a rate if there is
        an exposure, and else one of the first three, chosen without sight of the arms.
    exposure: a column with the time at risk behind each count.
    """

    name: ClassVar[str] = "Regression by visit"
    measure: str | None = None
    exposure: str | None = None
    level: float = 0.95

    def __post_init__(self) -> None:
        super().__post_init__()
        check_level(self.level)
        if self.measure not in (None, *MEASURES):
            raise InputError(f"measure= is one of {listed(map(repr, MEASURES))}, not {self.measure!r}.")
        if self.exposure is not None and self.measure not in (None, "rate"):
            raise InputError(f"An exposure belongs to counts, so the measure is 'rate' and not {self.measure!r}.")

    def analyse(self, data: Data) -> Finding:
        data = apart_from_time(data, self.exposure)
        arms, visits = self.arms(data), Visits.of(data, self.score, self.visit)
        return self.finding(Contrasts(self.panel(data, arms, visits)), arms, visits)

    def panel(self, data: Data, arms: Arms, visits: Visits) -> Panel:
        if len(visits.labels) > MOST_VISITS:
            raise InputError(
                f"{self.score} has {len(visits.labels):,} different visits, and the limit is {MOST_VISITS}. If visits "
                "are not at the same time for everyone, name the column that labels them with visit=."
            )
        scores, firsts = visits.scores(data, self.score), baseline_rows(data, self.score)
        adjusts = (firsts >= 0) & (self.covariates != ())
        if self.covariates != () and not isinstance(data, SimulatedData):
            refuse_unread_baseline(data, self.score)
        baselines, exposures = np.where(adjusts, data.observed(self.score)[firsts], np.nan), np.ones(scores.shape)
        measure = self._measure(data, scores)
        if self.exposure is not None:
            exposures, before = _exposures(data, self.exposure, visits), data.numbers(self.exposure)[firsts]
            baselines /= before if (before[adjusts] > 0).all() else np.median(exposures)
        for name in self.covariates or ():
            data.require(name, ~np.isnan(data.observed(self.score)) & (data.times > 0))
        if len(terms := covariate_terms(data, self.covariates or ())) > _MOST_TERMS:
            raise InputError(f"{listed(self.covariates or ())} make {len(terms):,} terms; the limit is {_MOST_TERMS}.")
        lowest = math.floor(np.nanmin(scores)) if measure == "risk" and np.nanmax(scores) > 1 else 0
        covariates = np.reshape(terms, (len(terms), len(scores))).T
        return Panel(
            measure, scores / exposures - lowest, exposures, baselines, covariates, arms.codes, len(arms.levels)
        )

    def _measure(self, data: Data, scores: np.ndarray) -> str:
        seen = scores[~np.isnan(scores)]
        if (measure := self.measure or ("rate" if self.exposure else None)) is None:
            return "risk" if np.isin(seen, (0, 1)).all() else "skewed" if normality(scores) < _SKEWED else "points"
        if measure == "rate":
            data.scores(self.score, 0)
        if measure == "risk" and seen.max() > math.floor(seen.min()) + 1:
            raise InputError(f"A risk is of a yes/no score, but {self.score} is from {seen.min():g} to {seen.max():g}.")
        return measure

    def finding(self, contrasts: Contrasts, arms: Arms, visits: Visits) -> Finding:
        tested, labels, measure = visits.find(self.at), visits.labels, contrasts.panel.measure
        when = f"at {visits.column} {labels[tested[0]]}" if len(tested) == 1 else f"averaged over {len(tested)} visits"
        title = f"{self.name} of {self.score} {when}, against {arms.column} {arms.levels[0]}"
        title += sides(self.alternative, self.margin)

        def details() -> pd.DataFrame:
            parts = {label: [k] for k, label in enumerate(labels)} | ({"average": tested} if len(tested) > 1 else {})
            rows = [
                {"arm": level, "visit": label, **self.row(contrasts, arm, positions)}
                for arm, level in enumerate(arms.levels[1:], start=1)
                for label, positions in parts.items()
            ]
            return pd.DataFrame(rows)

        rows = self.primary(contrasts, tested)
        if not (adjusted := [row["adjusted_p_value"] for row in rows if not math.isnan(row["p_value"])]):
            return Finding.failed(title, "The control or every other arm has no scores there, or they do not vary.")
        p_value, only = min(adjusted), rows[0] if len(rows) == 1 else {"estimate": math.nan, "se": math.nan}
        two_sided = p_value if self.alternative == "two-sided" else 2 * min(p_value, 1 - p_value)
        statistic = float(special.chdtri(len(adjusted), max(two_sided, 1e-300)))
        extras = {"measure": measure, "df": float(np.nanmin([row["df"] for row in rows]))}

        def by_arm() -> ArmEffects:
            influence = np.array([contrasts.difference(arm, tested).influence for arm in range(1, len(arms.levels))])
            estimates, degrees, p_values = (
                np.array([row[name] for row in rows]) for name in ("estimate", "df", "p_value")
            )
            return ArmEffects(arms.levels[1:], estimates, influence @ influence.T, degrees, p_values, arms.levels[0])

        return Finding(
            title,
            p_value,
            statistic,
            len(adjusted),
            only["estimate"],
            only["se"],
            extras=extras,
            details=details,
            by_arm=by_arm,
        )

    def row(self, contrasts: Contrasts, arm: int, visits: Sequence[int]) -> dict[str, float]:
        """The difference with its interval, any ratio with its own, and the p-value."""
        difference, tested = contrasts.difference(arm, visits), self._tested(contrasts, arm, visits)
        degrees = contrasts.degrees(tested, visits)

        def interval(estimate: Estimate) -> np.ndarray:
            return estimate.value + special.stdtrit(degrees, (1 + self.level) / 2) * estimate.se * np.array([0, -1, 1])

        row = dict(zip(("estimate", "lower", "upper"), interval(difference).tolist(), strict=True))
        row = {"estimate": row["estimate"], "se": difference.se + 0 * row["estimate"], "df": degrees} | row
        if contrasts.panel.measure in ("risk", "rate"):
            ratios = np.exp(np.minimum(interval(contrasts.log_ratio(arm, visits)), 700)).tolist()
            row |= zip(("ratio", "ratio_lower", "ratio_upper"), ratios, strict=True)
        p_value = tail(tested.value, tested.se, self.alternative, self.margin, degrees) if tested.se > 0 else math.nan
        return row | {"p_value": float(p_value)}

    def _tested(self, contrasts: Contrasts, arm: int, visits: Sequence[int]) -> Estimate:
        """A rate ratio where there is one. A margin is in the score's own units."""
        is_ratio = contrasts.panel.measure == "rate" and not self.margin
        if is_ratio and not math.isnan((ratio := contrasts.log_ratio(arm, visits)).value):
            return ratio
        return contrasts.difference(arm, visits)

    def primary(self, contrasts: Contrasts, visits: Sequence[int]) -> list[dict[str, Any]]:
        """`row` for each active arm, with `adjusted_p_value`."""
        active = range(1, contrasts.panel.arm_count)
        rows = [self.row(contrasts, arm, visits) for arm in active]
        p_values = np.array([row["p_value"] for row in rows])
        if (known := ~np.isnan(p_values)).sum() > 1:
            squares = np.array([self._tested(contrasts, arm, visits).influence ** 2 for arm in active])[known]
            shared = squares[:, contrasts.panel.arms == 0].sum(axis=1) / squares.sum(axis=1)
            p_values[known] = dunnett(p_values[known], shared, self.alternative == "two-sided")
        return [row | {"adjusted_p_value": float(p_value)} for row, p_value in zip(rows, p_values, strict=True)]


def _exposures(data: Data, name: str, visits: Visits) -> np.ndarray:
    """(subjects, visits); a visit that was missed has the usual one."""
    check_exposure(data, name, np.isin(np.arange(len(data)), visits.rows))
    exposures = visits.scores(data, name)
    return np.where(np.isnan(exposures), np.nanmedian(exposures, axis=0), exposures)


def dunnett(p_values: np.ndarray, shared: np.ndarray, two_sided: bool) -> np.ndarray:
    """For each p-value, the chance that the least of them is as small, if no arm differs from the control.

    `shared` is the share of each comparison's variance that comes from the control; given the control's error, the
    comparisons are independent (Dunnett 1955). Each statistic is taken to the normal scale by its own p-value.
    """
    limits = -special.ndtri(p_values / (2 if two_sided else 1))[:, None, None]
    common, own = np.sqrt(shared)[:, None] * _NODES, np.sqrt(np.maximum(1 - shared, 1e-4))[:, None]
    beyond = special.ndtr((common - limits) / own) + two_sided * special.ndtr((-common - limits) / own)
    adjusted = -np.expm1(np.log1p(-np.minimum(beyond, 1 - 1e-16)).sum(axis=1)) @ _NODE_WEIGHTS / _NODE_WEIGHTS.sum()
    return np.clip(adjusted, p_values, np.minimum(p_values * len(p_values), 1))
