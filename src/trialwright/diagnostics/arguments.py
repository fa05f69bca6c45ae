"""What the checks take: a fit or a model, other data, an endpoint, and subjects by their labels."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from trialwright.data import Data, read
from trialwright.data.columns import plain
from trialwright.data.names import as_list, fold
from trialwright.errors import InputError, suggestion
from trialwright.estimation.results.fit import Fit
from trialwright.estimation.storage.patients import as_fitted
from trialwright.modeling.model import Model
from trialwright.studies.arguments import converged_fit


def model_and_data(
    source: Any, data: Any, caller: str, converged: bool = True
) -> tuple[Model, Data | None, Fit | None]:
    """What a caller was given: a fit, a result that has one, or a model; and data, by default those of the fit."""
    source = getattr(source, "fit", source)
    if isinstance(source, Fit):
        if converged and source.status.kind != "evaluated":
            converged_fit(source, caller)
        return source.model, source.data if data is None else as_fitted(data, source), source
    if not isinstance(source, Model):
        raise InputError(f"{caller} takes a fit or a model first, not {type(source).__name__}.")
    if unset := [name for name, value in source.values.items() if np.isnan(value)]:
        raise InputError(f"{unset[0]} has no value yet. Fit the model, or give its cutpoints values.")
    return source, None if data is None else read(data), None


def chosen_endpoint(endpoints: Iterable[str], wanted: str | None, also: Iterable[str] = ()) -> str:
    """The endpoint that the user means; by default the first. `also` has further names to suggest."""
    names = list(endpoints)
    if found := [name for name in names if wanted is None or fold(name) == fold(wanted)]:
        return found[0]
    raise InputError(f"There is no endpoint {wanted!r}. {suggestion(str(wanted), [*names, *also])}")


def logged_endpoints(endpoints: Iterable[str], log: Any) -> set[str]:
    """Those that a plot's `log=` asks for: all if it is True, or the ones named."""
    return set(endpoints) if log is True else {chosen_endpoint(endpoints, name) for name in as_list(log or None)}


def chosen_subjects(data: Data, labels: Iterable[Any], among: np.ndarray) -> np.ndarray:
    """The positions in the data of the subjects with these labels, which must be `among` those positions."""
    names = subject_names(data.subjects[among])
    known = dict(zip(map(fold, names), among, strict=True)) | dict(zip(names, among, strict=True))
    found = []
    for name in subject_names(labels):
        if name not in known and fold(name) not in known:
            raise InputError(f"No subject with scores is called {name!r}. {suggestion(name, names)}")
        found.append(known[name if name in known else fold(name)])
    return np.array(list(dict.fromkeys(found)))


def subject_names(labels: Iterable[Any]) -> list[str]:
    return ["/".join(map(plain, label)) if isinstance(label, tuple) else plain(label) for label in labels]
