"""Single subjects' scores, beside their predictions and beside simulated subjects'."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from trialwright.data import Data
from trialwright.data.names import as_list
from trialwright.diagnostics.arguments import chosen_endpoint, chosen_subjects, subject_names
from trialwright.diagnostics.trials import Trials
from trialwright.errors import InputError
from trialwright.estimation.results.individuals import fitted_subjects, row_distributions
from trialwright.families.family import map_arguments
from trialwright.output.text import Printed, table
from trialwright.simulation.dropout import Rule
from trialwright.studies.arguments import check_count, fit_behind

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_SHOWN = 60
_GRID = (np.arange(90) + 0.5) / 90  # whose fifth and 86th numbers are 0.05 and 0.95


@dataclass(frozen=True, eq=False, repr=False)
class IndividualFits(Printed):
    """`table` has the chosen subjects' scores, both predictions, and the individual 90% range, `lower` to `upper`."""

    table: pd.DataFrame
    names: list[str]  # of each row's subject
    time: str | None

    def plot(self) -> "Figure":
        from trialwright.diagnostics.patients.plots import fits_figure

        return fits_figure(self)

    def __str__(self) -> str:
        return table(self.table, 3, index=False)


def individual_fits(fit: Any, subjects: int | Sequence[Any] = 12, endpoint: str | None = None) -> IndividualFits:
    """Some subjects' scores beside their predictions.

    subjects: their labels; or how many to take, evenly from the best fitted to the worst.
    """
    fit = fit_behind(fit, "tw.individual_fits")
    data, name = fit.data, chosen_endpoint(fit.model.structure.endpoints, endpoint)
    rows, predictions = np.flatnonzero(~np.isnan(data.observed(name))), fit.predictions
    predictions, owners = predictions[predictions["endpoint"] == name], data.row_subjects[rows]
    misfit = pd.Series((predictions["observed"] - predictions["individual"]).to_numpy() ** 2).groupby(owners).mean()
    fuller = np.bincount(owners)[misfit.index] >= np.median(np.bincount(owners)[misfit.index]) / 2
    chosen = _chosen(data, subjects, misfit.index.to_numpy(), misfit[fuller].sort_values().index.to_numpy())
    places = np.concatenate([np.flatnonzero(owners == subject) for subject in chosen])
    with np.errstate(all="ignore"):
        family = row_distributions(fit.model, fitted_subjects(fit.model, data, fit.empirical_bayes))[name]
        family = map_arguments(family, lambda values: np.tile(values[rows[places]], len(_GRID)))
        drawn = np.sort(family.record(family.draw(np.repeat(_GRID, len(places)))).reshape(len(_GRID), -1), axis=0)
    shown = predictions.iloc[places].assign(lower=drawn[4], upper=drawn[-5])
    return IndividualFits(shown, subject_names(data.subjects[owners[places]]), data.time)


@dataclass(frozen=True, eq=False, repr=False)
class SimulatedPatients(Printed):
    """`table` has the chosen subjects' scores: `observed`, and `simulated_1` and so on, of new subjects like them."""

    table: pd.DataFrame
    names: list[str]
    time: str | None

    def plot(self) -> "Figure":
        from trialwright.diagnostics.patients.plots import simulated_figure

        return simulated_figure(self)

    def __str__(self) -> str:
        return table(self.table, 3, index=False)


def simulated_patients(
    fit: Any,
    subjects: int | Sequence[Any] = 5,
    endpoint: str | None = None,
    *,
    replicates: int = 2,
    seed: int = 1,
    entry: Rule | None = None,
    screening: float | None = None,
) -> SimulatedPatients:
    """Observed subjects beside new ones with the same visits and covariates. A good model's are hard to tell apart.

    subjects: their labels, or how many to take at random.
    """
    fit = fit_behind(fit, "tw.simulated_patients")
    check_count("replicates", replicates, 1, 10)
    data, name = fit.data, chosen_endpoint(fit.model.structure.endpoints, endpoint)
    trials = Trials.like(fit.model, data, replicates, seed, entry, screening, dropout=False)
    rows = trials.rows[name]
    present, sizes = np.unique(data.row_subjects[rows], return_counts=True)
    shuffled = np.random.default_rng(seed).permutation(present[sizes >= np.median(sizes) / 2])
    places = np.concatenate(
        [np.flatnonzero(data.row_subjects[rows] == subject) for subject in _chosen(data, subjects, present, shuffled)]
    )
    drawn = trials.gathered(np.float64)[name]
    simulated = {f"simulated_{k + 1}": scores[places] for k, scores in enumerate(drawn)}
    rows = rows[places]
    shown = (
        data.frame[data.key_columns].iloc[rows].assign(endpoint=name, observed=data.observed(name)[rows], **simulated)
    )
    return SimulatedPatients(shown, subject_names(data.subjects[data.row_subjects[rows]]), data.time)


def _chosen(data: Data, subjects: Any, present: np.ndarray, ordered: np.ndarray) -> np.ndarray:
    """Positions in the data: of the subjects named among those present, or of so many evenly along `ordered`."""
    if not isinstance(subjects, Iterable):
        check_count("subjects", subjects, 1, _MOST_SHOWN)
        return ordered[np.unique(np.linspace(len(ordered) - 1, 0, subjects).round().astype(int))]
    wanted = as_list(subjects)
    if not 0 < len(wanted) <= _MOST_SHOWN:
        raise InputError(f"subjects= names 1 to {_MOST_SHOWN} subjects, not {len(wanted):,}.")
    return chosen_subjects(data, wanted, present)
