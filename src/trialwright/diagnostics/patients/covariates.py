"""`tw.covariate_check`: subjects' random effects against their covariates."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import special

from trialwright.data import Data
from trialwright.data.columns import plain
from trialwright.data.names import as_list, counted
from trialwright.data.tidy.censoring import is_mark
from trialwright.data.tidy.events import DOSE_ITEMS, has_events
from trialwright.diagnostics.posterior import posterior
from trialwright.errors import InputError
from trialwright.estimation.results.fit import Fit
from trialwright.output.text import Printed, printable, table
from trialwright.studies.arguments import check_count, fit_behind

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_SHOWN = 60
_MOST_LEVELS = 12
_LEAST_SUBJECTS = 5


@dataclass(frozen=True, eq=False, repr=False)
class CovariateCheck(Printed):
    """`table` has a row for each random effect and covariate, the strongest relation first.

    `correlation` is with the covariate's ranks or, for labels, the correlation ratio. `adjusted` is Holm's p-value.
    """

    table: pd.DataFrame
    effects: pd.DataFrame  # by subject
    covariates: pd.DataFrame
    shrinkage: pd.Series

    def plot(self, most: int = 12) -> "Figure":
        """The strongest relations."""
        from trialwright.diagnostics.patients.plots import covariates_figure

        check_count("most", most, 1, _MOST_SHOWN)
        return covariates_figure(self.table.head(most), self.covariates, self.effects)

    def summary(self) -> dict[str, Any]:
        """The table as plain values."""
        return {"relations": self.table.to_dict("records"), "shrinkage": self.shrinkage.to_dict()}

    def __str__(self) -> str:
        more = [f"and {counted(len(self.table) - 20, 'weaker relation')}"] if len(self.table) > 20 else []
        shrunk = ", ".join(f"{name} {share:.0%}" for name, share in self.shrinkage.items() if share > 0.3)
        warning = [f"Shrinkage can hide a relation: {shrunk}."] if shrunk else []
        return printable("\n".join([table(self.table.head(20), 3, index=False), *more, *warning]))


def covariate_check(fit: Any, covariates: Sequence[str] | None = None) -> CovariateCheck:
    """Each subject's random effects against their covariates. A relation suggests a term that is missing.

    The effects are posterior means, which average 0 at any value of a covariate if the model is true. Modes need not.
    By default the covariates are all columns that are constant within subjects. A named one that is not counts by
    each subject's first value.
    """
    fit = fit_behind(fit, "tw.covariate_check")
    data, fitted = fit.data, fit.empirical_bayes.fitted
    means = posterior(fit.model, data, np.random.default_rng(0))[1]
    effects = pd.DataFrame(means.T, data.subjects, list(fit.model.structure.effect_names)).iloc[fitted]
    # An effect of an occasion says nothing of its subject.
    effects = effects[[own.name for own in fit.model.structure.effects if fit.values[own.sd] > 0 and not own.per]]
    if effects.empty:
        raise InputError(f"{fit.model.name} has no random effect that varies, so there is nothing to relate.")
    names = subject_covariates(fit) if covariates is None else list(map(data.column, as_list(covariates)))
    values = pd.DataFrame({name: _first_values(data, name) for name in names}, data.subjects).iloc[fitted]
    if useless := [name for name in names if not _is_usable(values[name])]:
        raise InputError(
            f"{useless[0]} cannot be checked. A covariate needs {_LEAST_SUBJECTS} subjects or more, who differ in it, "
            f"and if it is text, at most {_MOST_LEVELS} levels."
        )
    if not names:
        raise InputError("No column is constant within subjects and differs between them. Name some with covariates=.")
    rows = [(effect, name, *_relation(effects[effect], values[name])) for effect in effects for name in values]
    found = pd.DataFrame(rows, columns=["effect", "covariate", "subjects", "correlation", "p_value"])
    found = found.sort_values("p_value", kind="stable", ignore_index=True)
    found["adjusted"] = (found["p_value"] * np.arange(len(found), 0, -1)).cummax().clip(upper=1)
    return CovariateCheck(found, effects, values, fit.shrinkage[effects.columns])


def subject_covariates(fit: Fit) -> list[str]:
    """The columns that describe a subject: not its label, nor its scores, nor the column that held its baseline."""
    data, subjects = fit.data, fit.empirical_bayes.fitted
    scores = [*map(data.column, fit.model.structure.endpoints), *data.endpoints, *data.origin.baselines.values()]
    items = [name for name in data.frame.columns if name.upper() in DOSE_ITEMS] if has_events(data.frame) else []
    marks = [name for name in data.frame.columns if is_mark(name)]
    frame = data.frame.drop(columns=[data.subject[-1], data.time, *scores, *items, *marks], errors="ignore")
    constant = frame.columns[frame.groupby(data.row_subjects).nunique().max() == 1]
    return [name for name in constant if _is_usable(pd.Series(_first_values(data, name)[subjects]))]


def _first_values(data: Data, name: str) -> Any:
    """Each subject's first value. Text, the arm, part of a subject's label and a two-valued column are labels."""
    codes, levels = data.labels(name)
    as_labels = data.is_text(name) or name in (data.arm, *data.subject, *data.origin.value_labels) or len(levels) == 2
    values = np.where(codes < 0, np.nan, codes) if as_labels else data.numbers(name)
    firsts = pd.Series(values).groupby(data.row_subjects).first()
    if not as_labels:
        return firsts.to_numpy()
    labels = pd.Categorical.from_codes(firsts.fillna(-1).astype(int), pd.Index(map(plain, levels)))
    return labels.remove_unused_categories()


def _is_usable(values: pd.Series) -> bool:
    most = min(_MOST_LEVELS, values.count() - 2) if isinstance(values.dtype, pd.CategoricalDtype) else np.inf
    return values.count() >= _LEAST_SUBJECTS and 2 <= values.nunique() <= most


def _relation(effect: pd.Series, covariate: pd.Series) -> tuple[int, float, float]:
    """The F test of a regression of the effect on the covariate's ranks, or on its levels."""
    known = covariate.notna().to_numpy()
    effect, covariate = effect[known], covariate[known]
    if isinstance(covariate.dtype, pd.CategoricalDtype):
        means, terms = effect.groupby(covariate.cat.codes.to_numpy()).transform("mean"), covariate.nunique() - 1
        correlation = float(means.std() / effect.std())
    else:
        correlation, terms = float(np.corrcoef(effect, covariate.rank())[0, 1]), 1
    unexplained = max(1 - correlation**2, 0)
    return len(effect), correlation, float(special.betainc((len(effect) - terms - 1) / 2, terms / 2, unexplained))
