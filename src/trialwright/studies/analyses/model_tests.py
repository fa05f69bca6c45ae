"""Likelihood-ratio and Wald tests of a model's parameters."""

import math
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from trialwright.data import Data
from trialwright.data.names import listed
from trialwright.errors import InputError
from trialwright.estimation.comparison.likelihood_ratio import QUICK_TOLERANCE, NestedFits, fit_nested
from trialwright.estimation.fitting import fit as fit_model
from trialwright.estimation.results.fit import Fit
from trialwright.estimation.results.uncertainty import check_errors
from trialwright.estimation.search.solving import METHODS, pose
from trialwright.estimation.search.true_likelihood import will_sample
from trialwright.modeling.model import Model
from trialwright.simulation.design import Design
from trialwright.simulation.trials import simulate
from trialwright.studies.analyses.analysis import (
    Analysis,
    ArmEffects,
    Finding,
    check_alternative,
    monte_carlo_p,
    sides,
    tail,
)
from trialwright.studies.analyses.nulls import hypothesis, vanishing
from trialwright.studies.arguments import check_count
from trialwright.studies.running.runner import generator_for, run, study_seed


@dataclass(frozen=True, eq=False)
class ModelTest(Analysis):
    """`null` maps the tested parameters to their null values; a bare name is tested against 0."""

    model: Model
    null: Any
    _: KW_ONLY
    alternative: str = "two-sided"
    method: str = "auto"

    def __post_init__(self) -> None:
        vars(self)["model"], vars(self)["null"] = hypothesis(self.model, self.null)
        check_alternative(self.alternative, effects=len(self.null))
        if self.method not in METHODS:
            raise InputError(f"method= is one of {', '.join(map(repr, METHODS))}, not {self.method!r}.")

    def fitted(self) -> Model | None:
        return self.model

    def effect(self, values: Mapping[str, float]) -> float:
        """The tested parameter's entry, if just one is tested."""
        return values.get(next(iter(self.null)), math.nan) if len(self.null) == 1 else math.nan

    def true_effect(self, truth: Model, design: Design) -> float:
        return self.effect(truth.values)

    def true_effects(self, truth: Model, design: Design) -> Mapping[str, float]:
        return {name: truth.values[name] - null for name, null in self.null.items() if name in truth.values}

    def by_parameter(self, full: Fit, errors: str, degrees: float = math.inf, margin: float = 0) -> ArmEffects:
        """Each tested parameter's distance from its null, with a Wald test of it alone."""
        names = list(self.null)
        differences = np.array([full.values[name] - null for name, null in self.null.items()])
        covariance = full.covariance(errors).loc[names, names].to_numpy()
        p_values = tail(differences, np.sqrt(covariance.diagonal()), self.alternative, margin, degrees)
        return ArmEffects(tuple(names), differences, covariance, np.full(len(names), degrees), p_values)

    def no_effect(self) -> float:
        return self.effect(self.null)

    def title(self, kind: str) -> str:
        return f"{kind} of {listed(f'{name} = {value:g}' for name, value in self.null.items())}"

    @cached_property
    def vanishing(self) -> list[str]:
        return vanishing(self.model, self.null)

    def needs_calibration(self) -> str | None:
        if not self.vanishing:
            return None
        return f"The null leaves {listed(self.vanishing)} unidentified, so the statistic is not chi-square."


@dataclass(frozen=True, eq=False, kw_only=True)
class LikelihoodRatio(ModelTest):
    """Fits the model with the parameters in `null` held and free, and refers twice the gain to chi-square.

    errors: the kind of standard errors, for coverage; None saves their cost.
    simulations: where the null leaves another parameter unidentified, a real trial's p-value comes from so many
        trials simulated from its null fit, with this `seed`.
    """

    errors: str | None = "hessian"
    simulations: int = 999
    seed: int = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        check_count("simulations", self.simulations, 1, 1_000_000)
        if self.errors is not None:
            check_errors(self.errors)

    def analyse(self, data: Data) -> Finding:
        fits = self._fits(data, precise=True)
        finding = self._finding(fits)
        if finding.failure or not (reason := self.needs_calibration()):
            return finding
        again, seed = replace(self, errors=None), study_seed(self.seed)

        def simulated(number: int) -> float:
            trial = simulate(fits.null, data, seed=generator_for(seed, number))
            return again._finding(again._fits(trial, precise=False)).p_value

        others = np.array(run(simulated, range(self.simulations), progress=None, label="Simulating the null"))
        p_value = monte_carlo_p(-finding.p_value, -others)
        note = f"{reason} The p-value is from {len(others):,} trials simulated under the null."
        return replace(finding, p_value=p_value, notes=(*finding.notes, note))

    def replicate(self, data: Data, generator: np.random.Generator, alpha: float) -> Finding:
        return self._finding(self._fits(data, precise=False))

    def _fits(self, data: Data, precise: bool) -> NestedFits:
        return fit_nested(self.model, self.null, data, self.method, precise)

    def _finding(self, fits: NestedFits) -> Finding:
        title, full = self.title("Likelihood-ratio test") + sides(self.alternative), fits.full
        if not fits.converged:
            return Finding.failed(title, str((fits.null if full.converged else full).status))
        estimate, p_value = self.effect(full.values), fits.p_value
        if self.alternative != "two-sided":
            root = math.copysign(math.sqrt(fits.statistic), estimate - self.no_effect())
            p_value = float(tail(root, 1, self.alternative))
        errors = {} if self.errors is None else full.standard_errors_from(self.errors)
        return Finding(
            title,
            p_value,
            fits.statistic,
            len(fits.restriction.parameters),
            estimate,
            self.effect(errors),
            values=full.values,
            errors=errors,
            details=lambda: full.intervals(errors=self.errors).loc[list(self.null)].drop(columns="rse"),
            by_arm=lambda: self.by_parameter(full, self.errors or "hessian"),
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class Wald(ModelTest):
    """Fits the model once, and compares the tested estimates with their standard errors.

    margin: for non-inferiority. With alternative="less" the test is that the effect is below null + margin, and with
        "greater" that it is above null - margin.
    errors: as in `tw.fit`. "adjusted" ones go with a t distribution.
    """

    margin: float = 0.0
    errors: str = "hessian"

    def __post_init__(self) -> None:
        super().__post_init__()
        check_alternative(self.alternative, self.margin)
        check_errors(self.errors)
        if self.vanishing:
            raise InputError(
                f"The null leaves {listed(self.vanishing)} unidentified, so a Wald test has no meaning. Hold it with "
                "model.fix(), or use tw.LikelihoodRatio or a randomisation test."
            )

    def replicate(self, data: Data, generator: np.random.Generator, alpha: float) -> Finding:
        samples = self.method in ("auto", "importance") and will_sample(pose(self.model, data), self.method)
        return self.analyse(data, QUICK_TOLERANCE * math.sqrt(len(data.starts) - 1) if samples else None)

    def analyse(self, data: Data, tolerance: float | None = None) -> Finding:
        title = self.title("Wald test") + sides(self.alternative, self.margin)
        full = fit_model(self.model, data, self.method, self.errors, tolerance)
        errors, names = full.standard_errors if full.converged else {}, list(self.null)
        if not all(errors.get(name, math.nan) > 0 for name in names):
            return Finding.failed(title, f"{listed(names)} has no standard error. {full.status}")
        differences = np.array([full.values[name] - value for name, value in self.null.items()])
        degrees = max(full.subjects - len(names), 1) if self.errors == "adjusted" else math.inf
        if len(names) == 1:
            statistic = float(differences[0] / errors[names[0]]) ** 2
            p_value = tail(differences[0], errors[names[0]], self.alternative, self.margin, degrees)
        else:
            statistic = float(differences @ np.linalg.solve(full.covariance().loc[names, names], differences))
            p_value = special.fdtrc(len(names), min(degrees, 1e9), statistic / len(names))
        return Finding(
            title,
            float(p_value),
            statistic,
            len(names),
            self.effect(full.values),
            self.effect(errors),
            values=full.values,
            errors=errors,
            details=lambda: full.estimates.loc[names].drop(columns="rse"),
            by_arm=lambda: self.by_parameter(full, self.errors, degrees, self.margin),
        )
