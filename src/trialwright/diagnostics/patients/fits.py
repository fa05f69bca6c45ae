"""Single subjects' scores, beside their predictions and beside simulated subjects'."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from trialwright.data import Data
from trialwright.data.names import as_list
from trialwright.diagnostics.arguments import chosen_endpoint, chosen_subjects, subject_names
from trialwright.diagnostics.patients.between import with_rows_between
from trialwright.diagnostics.trials import Trials
from trialwright.errors import InputError
from trialwright.estimation.results.fit import Fit
from trialwright.estimation.results.individuals import fitted_subjects, row_distributions
from trialwright.families.censored import uncensored
from trialwright.families.family import Family, map_arguments
from trialwright.modeling.hazards.accumulation import events_of
from trialwright.modeling.limits import limits_of
from trialwright.output.text import Printed, table
from trialwright.simulation.dropout import Rule
from trialwright.studies.arguments import check_count, fit_behind

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_SHOWN = 60
_SAME = 1e-3  # of the largest prediction: less than a plot shows, and more than a solver errs by
_GRID = (np.arange(90) + 0.5) / 90  # whose fifth and 86th numbers are 0.05 and 0.95


@dataclass(frozen=True, eq=False, repr=False)
class IndividualFits(Printed):
    """`table` has the chosen subjects' scores, both predictions, and the individual 90% range, `lower` to `upper`.

    With doses or compartments, `curves` has the predictions between the scores too. Its column `panel` is `names`.
    """

    table: pd.DataFrame
    names: list[str]  # of each row's subject and, if its time starts again, period
    time: str | None
    curves: pd.DataFrame | None = None

    def plot(self, log: bool = False) -> "Figure":
        from trialwright.diagnostics.patients.plots import fits_figure

        return fits_figure(self.table, self.names, self.time, self.curves, log)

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
    errors = (predictions["observed"] - predictions["individual"]).to_numpy()
    if (limits := limits_of(fit.model, data, name)) is not None:  # A prediction beyond the limit has no error.
        errors = np.where(errors * limits.side[rows] > 0, 0, errors)
    misfit = pd.Series(errors**2).groupby(owners).mean()
    fuller = np.bincount(owners)[misfit.index] >= np.median(np.bincount(owners)[misfit.index]) / 2
    chosen = _chosen(data, subjects, misfit.index.to_numpy(), misfit[fuller].sort_values().index.to_numpy())
    places = np.concatenate([np.flatnonzero(owners == subject) for subject in chosen])
    estimates = fit.empirical_bayes
    with np.errstate(all="ignore"):
        family = row_distributions(fit.model, fitted_subjects(fit.model, data, estimates))[name]
    shown = predictions.iloc[places].assign(**_ranges(family, rows[places]))
    has_course = fit.model.structure.compartments or data.dosing.is_dose.any()
    curves = _curves(fit, name, np.sort(chosen)) if data.time and has_course else None
    return IndividualFits(shown, _panel_names(data, rows[places]), data.time, curves)


@np.errstate(all="ignore")
def _ranges(family: Family, rows: np.ndarray) -> dict[str, np.ndarray]:
    family = map_arguments(uncensored(family), lambda values: np.tile(values[rows], len(_GRID)))
    drawn = np.sort(family.record(family.draw(np.repeat(_GRID, len(rows)))).reshape(len(_GRID), -1), axis=0)
    return {"lower": drawn[4], "upper": drawn[-5]}


@np.errstate(all="ignore")
def _curves(fit: Fit, name: str, chosen: np.ndarray) -> pd.DataFrame | None:
    """None for a model whose state moves with each row and not with time: more rows would change its predictions."""
    model, data, estimates = fit.model, fit.data.take_subjects(chosen), fit.empirical_bayes
    estimates = replace(estimates, effects=estimates.effects[:, chosen], classes=estimates.classes[:, chosen])
    filled, own = with_rows_between(data)
    subjects = fitted_subjects(model, filled, estimates)
    family, typical, plain = (
        row_distributions(model, each)[name]
        for each in (subjects, replace(subjects, effects=0 * subjects.effects), fitted_subjects(model, data, estimates))
    )
    individual, observed = np.broadcast_to(family.expectation(), len(filled)), ~np.isnan(data.observed(name))
    known = np.broadcast_to(plain.expectation(), len(data))[observed]
    if not np.allclose(individual[own[observed]], known, rtol=0, atol=_SAME * np.abs(known).max()):
        return None
    # Each period's curve ends at its last score.
    lasts = np.full(filled.row_periods[-1] + 1, -1)
    lasts[data.row_periods[observed]] = own[observed]
    rows = np.flatnonzero(np.arange(len(filled)) <= lasts[filled.row_periods])
    means = {"population": np.broadcast_to(typical.expectation(), len(filled))[rows], "individual": individual[rows]}
    keys = filled.frame[filled.key_columns].iloc[rows].reset_index(drop=True)
    return keys.assign(panel=_panel_names(filled, rows), **means, **_ranges(family, rows))


def _panel_names(data: Data, rows: np.ndarray) -> list[str]:
    owners, periods = data.row_subjects[rows], data.row_periods
    firsts, lasts = periods[data.starts[:-1]][owners], periods[data.starts[1:] - 1][owners]
    parts = zip(subject_names(data.subjects[owners]), periods[rows] - firsts + 1, lasts > firsts, strict=True)
    return [f"{name}, period {period}" if restarts else name for name, period, restarts in parts]


@dataclass(frozen=True, eq=False, repr=False)
class SimulatedPatients(Printed):
    """`table` has the chosen subjects' scores: `observed`, and `simulated_1` and so on, of new subjects like them."""

    table: pd.DataFrame
    names: list[str]
    time: str | None

    def plot(self) -> "Figure":
        from trialwright.diagnostics.patients.plots import simulated_figure

        return simulated_figure(self.table, self.names, self.time)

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
    if name in events_of(fit.model.structure):
        raise InputError(f'{name} is an event, which has no course to show. Its check is tw.vpc(fit, "survival").')
    trials = Trials.like(fit.model, data, replicates, seed, entry, screening, dropout=False)
    rows = trials.rows[name]
    present, sizes = np.unique(data.row_subjects[rows], return_counts=True)
    shuffled = np.random.default_rng(seed).permutation(present[sizes >= np.median(sizes) / 2])
    places = np.concatenate(
        [np.flatnonzero(data.row_subjects[rows] == subject) for subject in _chosen(data, subjects, present, shuffled)]
    )
    observed, drawn = trials.observed()[name][0], trials.gathered()[name]
    simulated = {f"simulated_{k + 1}": scores[places] for k, scores in enumerate(drawn)}
    rows = rows[places]
    shown = data.frame[data.key_columns].iloc[rows].assign(endpoint=name, observed=observed[places], **simulated)
    return SimulatedPatients(shown, _panel_names(data, rows), data.time)


def _chosen(data: Data, subjects: Any, present: np.ndarray, ordered: np.ndarray) -> np.ndarray:
    """Positions in the data: of the subjects named among those present, or of so many evenly along `ordered`."""
    if not isinstance(subjects, Iterable):
        check_count("subjects", subjects, 1, _MOST_SHOWN)
        return ordered[np.unique(np.linspace(len(ordered) - 1, 0, subjects).round().astype(int))]
    wanted = as_list(subjects)
    if not 0 < len(wanted) <= _MOST_SHOWN:
        raise InputError(f"subjects= names 1 to {_MOST_SHOWN} subjects, not {len(wanted):,}.")
    return chosen_subjects(data, wanted, present)
