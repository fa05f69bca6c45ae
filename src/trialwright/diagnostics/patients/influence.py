"""`tw.influence`: how far the estimates would move without each subject."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from trialwright.diagnostics.arguments import subject_names
from trialwright.errors import InputError
from trialwright.estimation.fitting import fit as fit_model
from trialwright.estimation.results.fit import Fit
from trialwright.estimation.results.sensitivity import steps_without_each_subject
from trialwright.output.text import Printed, printable, table
from trialwright.studies.arguments import check_count, fit_behind

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class Influence(Printed):
    """Both tables are by subject, the most influential first. `cook` is as PsN has it: the square root of the
    change's quadratic form in the inverse covariance, so the most standard errors that any combination moves.
    """

    table: pd.DataFrame  # cook, the parameter that moves most, its change in standard errors, and whether refitted
    changes: pd.DataFrame  # each estimate without the subject, less that with; in standard errors

    def plot(self, parameter: str | None = None) -> "Figure":
        """Each subject's Cook distance, and the change in a parameter: by default, the one that moves most."""
        from trialwright.diagnostics.patients.plots import influence_figure

        return influence_figure(self.table, self.changes, parameter)

    def summary(self) -> dict[str, Any]:
        """The ten most influential subjects as plain values."""
        top = self.table.head(10)
        return {"subjects": top.set_axis(subject_names(top.index)).to_dict("index")}

    def __str__(self) -> str:
        closing = "Changes are in standard errors, on leaving the subject out."
        return printable("\n".join(["The most influential subjects", table(self.table.head(10), 3), "", closing]))


def influence(fit: Any, *, refit: int | None = None) -> Influence:
    """Case deletion for every subject, by one Newton step from the estimates: inv(H - H_i) times the subject's score.

    refit: so many of the most influential subjects are then really left out, and the model fitted again. By default
        five; but if the likelihood is sampled, only those beyond one standard error, since new draws move it too.
    """
    fit = fit_behind(fit, "tw.influence")
    check_count("refit", refit or 0, 0, 100_000)
    covariance = fit.covariance("hessian")
    known = list(covariance.index[np.isfinite(np.diag(covariance)) & (np.diag(covariance) > 0)])
    if not known:
        raise InputError(f"Influence is measured in standard errors, and this fit has none. {fit.status}")
    errors = np.sqrt(np.diag(covariance.loc[known, known]))
    variances, vectors = np.linalg.eigh(covariance.loc[known, known].to_numpy() / np.outer(errors, errors))
    kept = variances > 1e-12
    root = errors[:, None] * vectors[:, kept] * np.sqrt(variances[kept])
    steps, positions = steps_without_each_subject(fit, known, root)

    refitted = np.zeros(len(steps), dtype=bool)
    distances = np.linalg.norm(steps, axis=1)
    if refit is None:
        refit = min(5, int((distances > (1 if fit.method == "importance" else 0)).sum()))
    for k in np.argsort(-distances)[:refit]:
        others = fit.data.take_subjects(np.delete(np.arange(len(fit.data.subjects)), positions[k]))
        if (again := _refit(fit, others)) is not None:
            steps[k] = np.linalg.lstsq(root, [again.values[name] - fit.values[name] for name in known])[0]
            refitted[k] = True

    changes = pd.DataFrame(steps @ root.T / errors, fit.data.subjects[positions], known)
    largest = np.abs(changes.to_numpy()).argmax(axis=1)
    columns = {
        "cook": np.linalg.norm(steps, axis=1),
        "parameter": np.array(known)[largest],
        "change": changes.to_numpy()[np.arange(len(steps)), largest],
        "refitted": refitted,
    }
    order = np.lexsort((positions, -columns["cook"]))
    return Influence(pd.DataFrame(columns, changes.index).iloc[order], changes.iloc[order])


def _refit(fit: Fit, data: Any) -> Fit | None:
    """None if the model cannot do without the subject, such as the only one with a level that it names."""
    try:
        again = fit_model(fit.model, data, "auto" if fit.method == "exact" else fit.method)
    except InputError:
        return None
    return again if again.converged else None
