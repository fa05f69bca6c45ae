"""The numbers of a whole analysis, which its text, its figure and its report show."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from trialwright.data import Data
from trialwright.estimation.results.fit import Fit
from trialwright.estimation.storage.patients import fingerprint
from trialwright.studies.analyses.analysis import Finding
from trialwright.studies.analyses.imputation.sensitivity import Sensitivity
from trialwright.studies.analyses.visit_scores import Arms
from trialwright.workflows.analysis.checks import Checks
from trialwright.workflows.analysis.effects import Effects
from trialwright.workflows.event_effects import EventEffects
from trialwright.workflows.standard import StandardFit
from trialwright.workflows.visit_fit import VisitFit

Choice = StandardFit | VisitFit


@dataclass(frozen=True, eq=False, repr=False)
class AnalysisParts:
    """Mappings are by endpoint. A part that could not be done is absent, and `omitted` says why."""

    data: Data
    fit: Fit
    choice: Choice | None  # None for the user's own model
    arms: Arms | None
    characteristics: pd.DataFrame  # at baseline, by arm
    observed: dict[str, pd.DataFrame]  # by arm and visit
    dropout: pd.DataFrame | None  # by arm
    effects: dict[str, Effects]
    sensitivity: dict[str, Sensitivity]  # to dropout that is not at random, where over a tenth leave
    events: dict[str, EventEffects]  # of a model with a `tw.Event`
    test: Finding | None  # of no difference at any time
    checks: Checks
    observational: bool
    seed: int
    omitted: tuple[str, ...]

    @property
    def p_value(self) -> float | None:
        """That of the primary contrast in the first score, adjusted for the number of active arms.

        The contrast of a model of your own presumes that model, so there it is the randomisation test's.
        """
        if self.choice is None:
            return self.test.p_value if self.test else None
        return next((own.p_value for own in self.effects.values()), None)

    @property
    def data_hash(self) -> str:
        return fingerprint(self.fit.model, self.fit.data)

    def summary(self) -> dict[str, Any]:
        """The analysis as plain values."""
        return (self.choice or self.fit).summary() | {
            "p_value": self.p_value,
            "test": self.test and self.test.summary(),
            "effects": {name: own.summary() for name, own in self.effects.items()},
            "sensitivity": {name: own.summary() for name, own in self.sensitivity.items()},
            "events": {name: own.summary() for name, own in self.events.items()},
            "population": list(self.data.population),
            "characteristics": self.characteristics.to_dict("records"),
            "observed": {name: own.to_dict("records") for name, own in self.observed.items()},
            "dropout": None if self.dropout is None else self.dropout.to_dict("index"),
            "checks": self.checks.summary(),
            "omitted": list(self.omitted),
            "seed": self.seed,
            "data_hash": self.data_hash,
        }
