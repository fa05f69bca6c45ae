"""`tw.sir`: sampling importance resampling, which evaluates the likelihood many times but never maximises it."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from trialwright.data.names import listed
from trialwright.errors import InputError
from trialwright.estimation.results.sensitivity import log_likelihoods_near
from trialwright.estimation.results.uncertainty import check_level
from trialwright.output.progress import heeding_progress
from trialwright.simulation.spread import Spread, open_parameters
from trialwright.studies.arguments import check_count, converged_fit
from trialwright.studies.refitting import Reference
from trialwright.studies.running.runner import generator_for, run, study_seed
from trialwright.studies.uncertainty.samples import Sample

_ADAPTING_ROUNDS, _BATCH = 3, 50
_FEW_EFFECTIVE, _LEAST_EFFECTIVE = 200, 30
_SAMPLING_ERROR = 0.06  # of each subject's log-likelihood; nearly all of it is the same for every sample


@dataclass(frozen=True, eq=False, repr=False)
class Resampling(Sample):
    """`rounds` has the samples of each round, and their effective number. The last gave the draws."""

    rounds: pd.DataFrame
    seed: int

    @property
    def effective(self) -> float:
        """As how many independent samples the last round's count."""
        return float(self.rounds["effective"].iloc[-1])

    def summary(self) -> dict[str, Any]:
        """The result as plain values."""
        return super().summary() | {"effective": self.effective, "seed": self.seed}


@heeding_progress
def sir(
    fit: Any,
    samples: int = 4000,
    draws: int = 2000,
    *,
    level: float = 0.95,
    seed: int | None = None,
    workers: Any = None,
    progress: bool | None = None,
) -> Resampling:
    """Draws parameters in proportion to their likelihood, on the log or logit scale where they have bounds.

    The proposal is a t distribution, first with the fit's covariance. Three rounds of `samples` / 4 adapt it; then
    `samples` are weighted by likelihood over proposal, and `draws` are taken from them, with replacement.
    """
    fit = converged_fit(fit, "tw.sir")
    check_count("samples", samples, 400, 1_000_000)
    check_count("draws", draws, 20, 1_000_000)
    check_level(level)
    spread, seed = Spread.of(fit), study_seed(seed)
    if not spread.dimensions or open_parameters(fit):
        raise InputError(f"tw.sir needs the standard errors of a fit, and this one lacks some. {fit.status}")
    tolerance = _SAMPLING_ERROR * math.sqrt(fit.subjects) if fit.method == "importance" else None
    task = _Likelihoods(replace(Reference.of(fit), tolerance=tolerance))
    generator, size = generator_for(seed), spread.dimensions
    mean, covariance, degrees, rounds = np.zeros(size), np.eye(size), max(8, size), []
    for count in [samples // 4] * _ADAPTING_ROUNDS + [samples]:
        standard = generator.standard_normal((count, size)) / np.sqrt(
            generator.chisquare(degrees, (count, 1)) / degrees
        )
        points = mean + standard @ np.linalg.cholesky(covariance).T
        possible = np.array([spread.is_principal(point) for point in points])
        values = [spread.values(point) for point in points[possible]]
        batches = [values[first : first + _BATCH] for first in range(0, len(values), _BATCH)]
        logs = np.concatenate(run(task, batches, workers, progress, label="Sampling"))
        logs += (degrees + size) / 2 * np.log1p((standard[possible] ** 2).sum(axis=1) / degrees)
        weights = np.exp(logs - logs.max())
        weights /= weights.sum()
        rounds.append((count, effective := 1 / (weights @ weights)))

        trust, shift = effective / (effective + 5 * size), weights @ points[possible] - mean
        centred = points[possible] - mean - trust * shift
        mean, covariance = mean + trust * shift, trust * (centred.T * weights) @ centred + (1 - trust) * covariance

    if not effective >= _LEAST_EFFECTIVE:
        raise InputError(
            f"Only {effective:.0f} of the {samples:,} samples carry any weight: the likelihood is far from the shape "
            "that the standard errors give it. Raise samples=, or look at it with tw.profile."
        )
    evenly = (generator.random() + np.arange(draws)) / draws
    chosen = generator.permutation(np.minimum(weights.cumsum().searchsorted(evenly), len(values) - 1))
    table = pd.DataFrame([values[k] for k in chosen])[list(fit.model.estimated)].rename_axis("draw")
    notes = [f"Held at their estimates, which have no standard errors: {listed(spread.held)}."] if spread.held else []
    if effective < _FEW_EFFECTIVE:
        notes.append("Few samples carry the weight, so the intervals are rough. Raise samples=, or use tw.profile.")
    if np.abs(mean).max() > 3:
        notes.append("The draws are far from the estimates: the likelihood may have a plateau. Check with tw.profile.")
    method = f"importance resampling, with {effective:,.0f} effective samples of {samples:,}"
    history = pd.DataFrame(rounds, columns=["samples", "effective"]).rename_axis("round")
    return Resampling(fit, table, method, level, tuple(notes), history, seed)


@dataclass(frozen=True, eq=False)
class _Likelihoods:
    reference: Reference

    def __call__(self, batch: list[dict[str, float]]) -> np.ndarray:
        return log_likelihoods_near(self.reference.fit, self.reference.model.values, batch)
