"""What an analysis says of a fit's events: the model's effects, with Cox's beside them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from trialwright.data.names import counted, listed
from trialwright.diagnostics.survival.curves import with_entry
from trialwright.errors import InputError
from trialwright.estimation.results.fit import Fit
from trialwright.modeling.hazards.accumulation import events_of
from trialwright.output.text import decimals, fixed, interval_text, number, p_clause
from trialwright.studies.analyses.analysis import Finding
from trialwright.studies.analyses.survival.cox import Cox
from trialwright.studies.analyses.survival.log_rank import LogRank
from trialwright.studies.analyses.visit_scores import Arms
from trialwright.studies.effects.survival import SurvivalEffect, survival_effect

_MEASURES = {
    "hazard_ratio": "Hazard ratio at",
    "survival": "Difference in the share free of it at",
    "incidence": "Difference in incidence by",
    "restricted_mean": "Difference in mean time free of it, up to",
}


@dataclass(frozen=True, eq=False)
class EventEffects:
    title: str
    counts: str  # of events and subjects, by arm
    model: SurvivalEffect | None  # None if the model does not tell the arms apart
    cox: Finding
    log_rank: Finding | None  # None if the arms were not randomised

    def table(self) -> pd.DataFrame:
        """Text for each active arm and measure."""
        rows = []
        if (model := self.model) is not None:
            for own in model.table.itertuples():
                what = f"{_MEASURES[own.measure]} {model.time} {number(own.time)}, by the model"
                places = (
                    2
                    if own.measure == "hazard_ratio"
                    else decimals(pd.Series([own.se])) - (own.se >= 1) - (own.se >= 10)
                )
                rows.append((own.arm, what, fixed(own.estimate, places), interval_text(own.lower, own.upper, places)))
        if not self.cox.failure and self.cox.by_arm:
            found = self.cox.by_arm()
            reach = special.ndtri(0.975) * np.sqrt(found.covariance.diagonal())
            ratios = np.exp(found.estimates + np.outer([0, -1, 1], reach)).T
            for arm, (ratio, lower, upper) in zip(found.names, ratios, strict=True):
                rows.append((arm, "Hazard ratio, by Cox's regression", fixed(ratio, 2), interval_text(lower, upper, 2)))
        table = pd.DataFrame(rows, columns=["Arm", "Measure", "Estimate", "95% interval"])
        return table.sort_values("Arm", key=lambda arms: arms.map(list(arms).index), kind="stable")

    def sentences(self) -> list[str]:
        test = self.log_rank
        tested = [f"Log-rank test: {p_clause(test.p_value)}."] if test and not test.failure else []
        presumed = ["The model's effects presume the form of its hazard.", *self.model.notes] if self.model else []
        return [self.counts, *tested, *presumed]

    def summary(self) -> dict[str, Any]:
        parts = {"model": self.model, "cox": self.cox, "log_rank": self.log_rank}
        return {name: part and part.summary() for name, part in parts.items()}


def event_effects(
    fit: Fit, arms: Arms, strata: Sequence[str], observational: bool, omitted: list[str]
) -> dict[str, EventEffects]:
    """By event. What the model cannot give is said in `omitted`."""
    found = {}
    for name, event in events_of(fit.model.structure).items():
        (data, entry), by_arm = with_entry(fit.data, event), (arms.column, arms.levels[0])
        try:
            model = survival_effect(fit, *by_arm, event=name)
        except InputError as error:
            model = None
            omitted.append(f"The model gives no effect on {name}. {error.anonymous}")
        options: dict[str, Any] = {"strata": strata, "entry": entry}
        events = np.bincount(arms.codes[data.row_subjects], data.observed(name) == 1).astype(int)
        counts = [
            f"{counted(int(own), 'event')} among {counted(int(subjects), 'subject')} in {arms.column} {level}"
            for level, own, subjects in zip(arms.levels, events, np.bincount(arms.codes), strict=True)
        ]
        found[name] = EventEffects(
            f"Time to {data.column(name)}, against {arms.column} {arms.levels[0]}",
            f"{listed(counts, len(counts))}.",
            model,
            Cox(name, *by_arm, repeated=event.repeated, **options)(data),
            None if observational else LogRank(name, *by_arm, repeated="first", **options)(data),
        )
    return found
