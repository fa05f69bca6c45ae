"""The stored results of a power study, seen one analysis and one n at a time."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from trialwright.errors import InputError
from trialwright.estimation.results.uncertainty import moved
from trialwright.studies.analyses.analysis import Tally, Trials
from trialwright.studies.power.replicates import MEASURES, Replicator


@dataclass(frozen=True, eq=False)
class Outcomes:
    """One analysis's results in one scenario: arrays are (sizes, replicates)."""

    replicator: Replicator
    scenario: int
    analysis: str
    numbers: np.ndarray  # (sizes, replicates, the entries of a row)

    def __getitem__(self, measure: str) -> np.ndarray:
        return self.numbers[..., self.replicator.spans[self.analysis].start + MEASURES.index(measure)]

    @property
    def succeeded(self) -> np.ndarray:
        return ~np.isnan(self["p_value"])

    @property
    def alpha(self) -> float:
        return self.replicator.analyses[self.analysis].significance(self.replicator.alpha)

    @cached_property
    def true_effects(self) -> Mapping[str, float]:
        scenario = self.replicator.scenarios[self.scenario]
        try:
            return self.replicator.analyses[self.analysis].true_effects(scenario.truth.model, scenario.design)
        except InputError:
            return {}

    def tally(self, position: int, words: Mapping[int, Mapping[str, Any]]) -> Tally:
        """At one n, what the analysis makes of its own findings."""
        significant = self["p_value"][position] <= self.alpha
        frame = pd.DataFrame([words.get(number, {}) for number in range(len(significant))])
        trials = Trials(frame.assign(significant=significant), lambda: self.true_effects)
        return self.replicator.analyses[self.analysis].tally(trials)

    @cached_property
    def true_effect(self) -> float:
        scenario = self.replicator.scenarios[self.scenario]
        try:
            return self.replicator.analyses[self.analysis].true_effect(scenario.truth.model, scenario.design)
        except InputError:  # such as a visit too rare to be in every trial
            return math.nan

    @cached_property
    def direction(self) -> float:
        """The side of the null on which the truth lies; if that is not known, where the estimates clearly are."""
        analysis = self.replicator.analyses[self.analysis]
        differences = self["estimate"][~np.isnan(self["estimate"])] - analysis.no_effect()
        if analysis.alternative != "two-sided" or not len(differences):
            return 0.0
        if not math.isnan(self.true_effect):
            return float(np.sign(self.true_effect - analysis.no_effect()))
        signs = np.sign(differences).sum()
        return float(np.sign(signs)) if abs(signs) > 4 * math.sqrt(len(differences)) else 0.0

    def parameters(self) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        """Each of the fitted model's estimates and standard errors."""
        names = self.replicator.parameters[self.analysis]
        own = self.numbers[..., self.replicator.spans[self.analysis]][..., len(MEASURES) :]
        return {name: (own[..., k], own[..., len(names) + k]) for k, name in enumerate(names)}

    def drawn(self) -> dict[str, np.ndarray]:
        """Each trial's own truth, if it drew one."""
        truth = self.replicator.scenarios[self.scenario].truth
        names = list(truth.model.values) if truth.uncertain else []
        return {name: self.numbers[..., k - len(names)] for k, name in enumerate(names)}

    def accuracy(self, position: int, words: Mapping[int, Mapping[str, Any]]) -> Iterator[dict[str, Any]]:
        """At one n: each estimate against the true parameter of its name, and the coverage of 95% intervals."""
        model, good = self.replicator.analyses[self.analysis].fitted(), self.succeeded[position]
        truth = self.replicator.scenarios[self.scenario].truth.model.values
        extras = [words.get(number, {}) for number in np.flatnonzero(good).tolist()]
        degrees = np.array([own.get("df", math.inf) for own in extras], dtype=float)
        for name, arrays in (self.parameters() or {"effect": (self["estimate"], self["se"])}).items():
            estimates, errors = (values[position, good] for values in arrays)
            if np.isnan(estimates).all():
                continue
            true = truth.get(name, math.nan) if model else self.true_effect
            reach = special.stdtrit(degrees, 0.975) * errors
            lower, upper = (
                moved(estimates, side * reach, model.structure.parameters[name]) if model else estimates + side * reach
                for side in (-1, 1)
            )
            if not model and self.replicator.analyses[self.analysis].has_looks:  # its own interval allows for them
                lower, upper = np.array([(own["lower"], own["upper"]) for own in extras], dtype=float).T
            known = ~np.isnan(errors + lower)
            covered = ((lower <= true) & (true <= upper))[known]
            spread = float(estimates.std(ddof=1)) if len(estimates) > 1 else math.nan
            yield {
                "parameter": name,
                "true_value": true,
                "mean": estimates.mean(),
                "bias": estimates.mean() - true,
                "bias_se": spread / math.sqrt(len(estimates)),
                "rmse": math.sqrt(((estimates - true) ** 2).mean()),
                "sd": spread,
                "median_se": np.median(errors[known]) if known.any() else math.nan,
                "coverage": covered.mean() if known.any() and not math.isnan(true) else math.nan,
                "intervals": int(known.sum()),
            }
