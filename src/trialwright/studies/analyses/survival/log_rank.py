"""The log-rank test (Mantel 1966; Peto and Peto 1972)."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from trialwright.data import Data
from trialwright.errors import InputError
from trialwright.studies.analyses.analysis import Finding
from trialwright.studies.analyses.survival.comparison import (
    SurvivalAnalysis,
    SurvivalFinding,
    curves_by_arm,
    without_spells,
)
from trialwright.studies.analyses.survival.risk_sets import RiskSets, kaplan_meier, median_time, spells_of

_NO_VARIANCE = 1e-10


@dataclass(frozen=True, eq=False)
class LogRank(SurvivalAnalysis):
    """Compares the arms' times to an event. `statistic` is the chi-square.

    `estimate` is Peto's log hazard ratio, (observed - expected) / variance, which holds for small effects; `tw.Cox`
    estimates one of any size.

    event: the column that is 1 on the row of an event, and 0 where the subject is known to be free of it.
    strata: columns within whose levels the arms are compared.
    entry: the column of times at which subjects came under observation, if not at time 0.
    repeated: "first" for the time to the first of repeated events.
    alternative: "less" tests for a lower hazard than the control's.
    """

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.repeated is True:
            raise InputError('tw.LogRank takes repeated="first". To count every event, use tw.Cox with repeated=True.')

    def analyse(self, data: Data) -> Finding:
        arms, strata = self.arms(data), self.strata_of(data)
        title = self.title("Log-rank test", data, arms)
        spells = spells_of(data, self.event, self.entry, self.repeated)
        spells = spells.take(strata[data.row_subjects[spells.rows]] >= 0)
        if not spells.event.any():
            return Finding.failed(title, "There are no events.")
        subjects = data.row_subjects[spells.rows]
        members = arms.codes[subjects] == np.arange(len(arms.levels))[:, None]
        sets = RiskSets.of(spells, strata[subjects])
        at_risk = np.array([sets.at_risk(own) for own in members])
        everyone, events = at_risk.sum(axis=0), sets.with_event(np.ones(len(subjects)))
        shares = at_risk / everyone
        observed, expected = (members & spells.event).sum(axis=1), shares @ events
        # Given each time's numbers at risk, its events are shared among the arms as a hypergeometric draw.
        weighted = shares * (events * (everyone - events) / np.maximum(everyone - 1, 1))
        covariance = np.diag(weighted.sum(axis=1)) - weighted @ shares.T
        excess, variance = (observed - expected)[1:], covariance[1:, 1:]
        if not (covariance.diagonal() > _NO_VARIANCE).all():
            return Finding.failed(title, "An arm has nobody at risk beside another arm at the time of any event.")
        inverse = np.linalg.pinv(variance, hermitian=True)
        log_ratios, se = inverse @ excess, np.sqrt(inverse.diagonal())
        chi_square, degrees = float(excess @ log_ratios), int(np.round(np.sum(inverse * variance)))

        def details() -> pd.DataFrame:
            columns = {"arm": arms.levels, "subjects": members.sum(axis=1), "events": observed, "expected": expected}
            return pd.DataFrame(columns).assign(
                median=[median_time(*kaplan_meier(spells.take(own))) for own in members]
            )

        return SurvivalFinding(
            title,
            self.p_value(chi_square, degrees, log_ratios / se),
            chi_square,
            degrees,
            *((float(log_ratios[0]), float(se[0])) if len(excess) == 1 else (math.nan, math.nan)),
            notes=("The estimate is Peto's log hazard ratio.",) * (len(excess) == 1) + without_spells(data, spells),
            extras={"events": int(observed.sum())},
            details=details,
            by_arm=partial(self.by_arm, arms, log_ratios, inverse, log_ratios / se),
            tabulate_curves=partial(curves_by_arm, data, spells, arms),
            time=data.time or "time",
        )
