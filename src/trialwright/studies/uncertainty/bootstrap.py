"""`tw.bootstrap`: the model fitted again to resampled subjects, or to trials simulated from it."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from trialwright.data import Data
from trialwright.data.names import as_list, counted, listed
from trialwright.errors import InputError
from trialwright.estimation.fitting import fit as fit_model
from trialwright.estimation.results.fit import Fit
from trialwright.estimation.results.uncertainty import check_level
from trialwright.modeling.model import Model
from trialwright.output.progress import heeding_progress
from trialwright.simulation.trials import simulate
from trialwright.studies.arguments import check_count, converged_fit
from trialwright.studies.refitting import method_for
from trialwright.studies.running.runner import generator_for, run, study_seed
from trialwright.studies.subjects import scored_rows, subject_codes
from trialwright.studies.uncertainty.samples import Sample

_SMALL_STRATUM = 5


@dataclass(frozen=True, eq=False, repr=False)
class Bootstrap(Sample):
    """`draws` has the replicates that converged, by their numbers; `statuses` says how each one ended."""

    statuses: pd.Series
    seed: int

    @property
    def failed(self) -> int:
        return len(self.statuses) - len(self.draws)

    def summary(self) -> dict[str, Any]:
        """The result as plain values."""
        return super().summary() | {"failed": self.failed, "seed": self.seed}


@heeding_progress
def bootstrap(
    fit: Any,
    replicates: int = 1000,
    *,
    parametric: bool = False,
    strata: str | Sequence[str] | None = None,
    method: str | None = None,
    level: float = 0.95,
    seed: int | None = None,
    workers: Any = None,
    progress: bool | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
) -> Bootstrap:
    """Percentile intervals from fits to resampled subjects.

    parametric: simulates new scores on the data's own rows instead. It trusts the model, but suits a small trial.
    strata: the columns within whose levels subjects are resampled: by default the arm, and with [] none.
    method: by default the fit's. With another, such as "laplace", the data are first fitted by that one too.
    """
    fit = converged_fit(fit, "tw.bootstrap")
    check_count("replicates", replicates, 20, 1_000_000)
    check_level(level)
    if parametric and strata is not None:
        raise InputError("A parametric bootstrap keeps the trial's own subjects and arms, so it takes no strata=.")
    if method is not None and method != fit.method and method != method_for(fit):
        fit = converged_fit(fit_model(fit.model, fit.data, method, fit.errors), "tw.bootstrap")
    columns = [] if parametric else _columns(fit.data, strata)
    groups = [] if parametric else _strata(fit, columns)
    seed = study_seed(seed, checkpoint)
    task = _Replicate(fit.model, fit.data, method or method_for(fit), groups, seed)
    results = run(task, range(replicates), workers, progress, checkpoint, label="Bootstrapping", seed=seed)

    statuses = pd.Series([status for status, _ in results], name="status").rename_axis("replicate")
    kept = {k: estimates for k, (_, estimates) in enumerate(results) if estimates is not None}
    failures = Counter(status for status, estimates in results if estimates is None)
    if len(kept) < replicates / 2:
        raise InputError(f"Most bootstrap fits failed, so the rest say little. {failures.most_common(1)[0][0]}")
    draws = pd.DataFrame(list(kept.values()), pd.Index(kept, name="replicate"), list(fit.model.estimated))
    notes = []
    if failures:
        notes.append(
            f"{counted(failures.total(), 'replicate')} failed, so the intervals, which are from the rest, may be too "
            f"narrow. Most often: {failures.most_common(1)[0][0]}"
        )
    if unusual := Counter(statuses[k] for k in kept if statuses[k] != "converged"):
        notes.append(
            f"Kept although not ordinary optima: {listed(f'{count} {kind}' for kind, count in unusual.items())}."
        )
    if 10 * (few := sum(len(group) for group in groups if len(group) < _SMALL_STRATUM)) > fit.subjects:
        notes.append(f"{few} subjects are in strata of under {_SMALL_STRATUM}, which makes the intervals too narrow.")
    kind = "simulated trials" if parametric else f"resamples of subjects{' within ' * bool(columns)}{listed(columns)}"
    return Bootstrap(fit, draws, f"the bootstrap, with {len(draws):,} {kind}", level, tuple(notes), statuses, seed)


@dataclass(frozen=True, eq=False)
class _Replicate:
    model: Model
    data: Data
    method: str
    strata: list[np.ndarray]  # none for the parametric bootstrap
    seed: int

    def __call__(self, replicate: int) -> tuple[str, list[float] | None]:
        generator = generator_for(self.seed, replicate)
        if self.strata:
            data = self.data.take_subjects(np.concatenate([generator.choice(own, len(own)) for own in self.strata]))
        else:
            data = simulate(self.model, self.data, seed=generator)
        try:
            fit = fit_model(self.model, data, self.method)
        except InputError as error:  # such as a level that no resampled subject has
            return str(error), None
        if not fit.converged:
            return "The fit did not converge.", None
        return fit.status.kind, [fit.values[name] for name in self.model.estimated]


def _columns(data: Data, strata: str | Sequence[str] | None) -> list[str]:
    if strata is None:
        return [data.arm] if data.arm else []
    return [data.column(name) for name in as_list(strata)]


def _strata(fit: Fit, columns: list[str]) -> list[np.ndarray]:
    """The positions of each stratum's subjects, among those that have scores."""
    data, observed = fit.data, scored_rows(fit.model, fit.data)
    subjects, advice = np.unique(data.row_subjects[observed]), "Name other strata with strata=, or [] for none."
    own = [subject_codes(data, name, observed, advice)[subjects] for name in columns]
    codes = np.column_stack([np.zeros_like(subjects), *own])
    _, stratum, sizes = np.unique(codes, axis=0, return_inverse=True, return_counts=True)
    if 2 * (sizes == 1).sum() > len(subjects):
        raise InputError(f"Most subjects are alone in their stratum of {listed(columns)}, so none would be resampled.")
    return np.split(subjects[np.argsort(stratum.ravel(), kind="stable")], sizes.cumsum()[:-1])
