"""`tw.search_models`."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pandas as pd

from trialwright.data import Data, read
from trialwright.errors import InputError
from trialwright.estimation.comparison.ranking import Comparison, compare
from trialwright.estimation.fitting import fit
from trialwright.estimation.results.fit import Fit
from trialwright.modeling.model import Model
from trialwright.output.progress import heeding_progress
from trialwright.output.text import Printed, printable
from trialwright.studies.arguments import fit_behind
from trialwright.studies.running.runner import run

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class ModelSearch(Printed):
    table: pd.DataFrame  # by candidate, the least AIC first: the columns of `tw.compare`, and status
    comparison: Comparison  # of those that converged, with their fits and the tests of nested pairs
    failures: Mapping[str, str]

    @property
    def fit(self) -> Fit:
        """That of the candidate with the least AIC."""
        return self.comparison.best

    @property
    def best(self) -> str:
        return str(self.table.index[0])

    def summary(self) -> dict[str, Any]:
        """The result as plain values."""
        return {"best": self.best, "candidates": self.table.to_dict("index"), "failures": dict(self.failures)}

    def plot(self) -> "Figure":
        """How far each candidate's AIC is above the least."""
        from trialwright.studies.searches.plots import ranking

        return ranking(self.table)

    def __str__(self) -> str:
        ranked = self.table.rename_axis(None).to_string(float_format="{:.2f}".format, na_rep="-")
        failures = [f"{name} is not ranked. {reason}" for name, reason in self.failures.items()]
        return printable("\n".join([ranked, "", f"Least AIC: {self.best}", *self.comparison.notes, *failures]))


@heeding_progress
def search_models(
    candidates: Mapping[str, Any] | Sequence[Model],
    data: Any,
    *,
    method: str = "auto",
    workers: Any = None,
    progress: bool | None = None,
) -> ModelSearch:
    """Fits every candidate, and ranks them by AIC as `tw.compare` does, so families of any kind can be mixed.

    A candidate is a model, or a function from the data to a fit, such as one that calls `tw.standard_fit`.
    """
    named = _named(candidates)
    task = _Candidate(read(data), method)
    found = run(task, named.values(), workers, progress, label="Fitting candidates")
    results = dict(zip(named, found, strict=True))
    fits = {name: result for name, result in results.items() if isinstance(result, Fit)}
    failures = {name: result for name, result in results.items() if isinstance(result, str)}
    if len(fits) < 2:
        name, reason = next(iter(failures.items()))
        raise InputError(f"Fewer than two candidates could be fitted. {name}: {reason}")
    comparison = compare(fits)
    ranked = comparison.table.assign(status={name: own.status.kind for name, own in comparison.fits.items()})
    ranked = ranked.astype({"parameters": "Int64"}).reindex([*ranked.index, *failures]).fillna({"status": "failed"})
    return ModelSearch(ranked.rename_axis("candidate"), comparison, failures)


def _named(candidates: Any) -> dict[str, Any]:
    if isinstance(candidates, list | tuple) and all(isinstance(item, Model) for item in candidates):
        if len({item.name for item in candidates}) < len(candidates):
            raise InputError('Two candidates have one name. Name them yourself: {"first": model, "second": other}.')
        candidates = {item.name: item for item in candidates}
    if not isinstance(candidates, Mapping) or len(candidates) < 2:
        raise InputError('tw.search_models takes two or more candidates first: {"first": model, "second": other}.')
    if wrong := [name for name, item in candidates.items() if not (isinstance(item, Model) or callable(item))]:
        raise InputError(f"The candidate {wrong[0]!r} is neither a model nor a function from the data to a fit.")
    return {str(name): item for name, item in candidates.items()}


@dataclass(frozen=True, eq=False)
class _Candidate:
    data: Data
    method: str

    def __call__(self, candidate: Any) -> Fit | str:
        try:
            made = fit(candidate, self.data, self.method) if isinstance(candidate, Model) else candidate(self.data)
            result = fit_behind(made, "A search")
        except InputError as error:
            return str(error)
        # A copy has no working state, so the ranking is the same whichever process made the fit.
        return copy.copy(result) if result.converged else str(result.status)
