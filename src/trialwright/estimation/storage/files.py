"""`fit.save` and `tw.load`. docs/format.md defines the format."""

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any, get_args

import pandas as pd

from trialwright.data import Data
from trialwright.errors import InputError
from trialwright.estimation.results.fit import METHOD_NAMES, Fit
from trialwright.estimation.results.individuals import declared_effects
from trialwright.estimation.results.status import Kind, Status
from trialwright.estimation.results.uncertainty import ERRORS
from trialwright.estimation.storage import models, patients, rows, values
from trialwright.output.files import whole_file
from trialwright.output.text import printable

FORMAT, VERSION = "trialwright fit", 2
MOST_BYTES = 256 * 2**20


def save(fit: Fit, path: str | os.PathLike[str], data: bool) -> None:
    if not isinstance(data, bool):
        raise InputError("data= is True to save the fit's rows and IDs with it, or False.")
    content = {
        "format": FORMAT,
        "version": VERSION,
        "written_by": f"trialwright {version('trialwright')}",
        "results": _write_results(fit, data),
        "model": models.write(fit.model),
        "subjects": vars(fit).get("_saved_subjects") or patients.write(fit),
        "data": rows.write(fit.data) if data else None,
    }
    content["sha256"] = checksum(content)
    text = _laid_out(content) + "\n"
    if len(text) > MOST_BYTES:
        raise InputError(f"The fit would take more than the limit of {MOST_BYTES >> 20} MB. Save it without its data.")
    with _explained("The fit cannot be saved, since it could not be loaded again"):
        _read(json.loads(text), None)
    with whole_file(path) as scratch:
        scratch.write_text(text, encoding="utf-8")


def load(path: str | os.PathLike[str], data: Any = None) -> Fit:
    """A fit that `fit.save` wrote. It prints and simulates without its Python function or its data.

    data: those that it was fitted to, for predictions and checks; what `tw.read` gives, a frame or a file. They are
        refused unless their hash and the model's joint density are as they were.
    """
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"tw.load takes the path of a file that fit.save wrote, not {type(path).__name__}.")
    try:
        with Path(path).open("rb") as file:
            raw = file.read(MOST_BYTES + 1 if Path(path).stat().st_size <= MOST_BYTES else 0)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read {path}: {getattr(error, 'strerror', None) or error}.") from error
    if not 0 < len(raw) <= MOST_BYTES:
        raise InputError(f"{path} is not a saved fit: it is empty, or larger than the limit of {MOST_BYTES >> 20} MB.")
    with _explained(f"{path} is not a saved fit, or is damaged"):
        content = json.loads(raw)
        if not isinstance(content, dict) or content.get("format") != FORMAT:
            raise values.Malformed("it was not written by fit.save")
        found = values.whole(content["version"], 1)
    if found > VERSION:
        raise InputError(f"{path} is in format {found}, and this release reads up to {VERSION}. Upgrade trialwright.")
    with _explained(f"{path} is damaged"):
        if content["sha256"] != checksum(content):
            raise values.Malformed("its checksum does not match, so it was changed after it was saved")
        fit = _read(content, data)
    if data is not None:
        _attach(fit, patients.as_fitted(data, fit))
    return fit


def checksum(content: dict[str, Any]) -> str:
    """Of all but the checksum itself. Spacing, encoding and the order of keys play no part."""
    rest = {key: value for key, value in content.items() if key != "sha256"}
    return hashlib.sha256(json.dumps(rest, sort_keys=True, separators=(",", ":"), allow_nan=False).encode()).hexdigest()


@contextmanager
def _explained(opening: str) -> Iterator[None]:
    """Whatever goes wrong in making objects of a file's values is the file's fault."""
    try:
        yield
    except (
        ValueError,
        TypeError,
        LookupError,
        AttributeError,
        ArithmeticError,
        AssertionError,
        RecursionError,
    ) as error:
        reason = f"it lacks {error}" if isinstance(error, KeyError) else str(error).rstrip(".")
        raise InputError(printable(f"{opening}: {reason:.400}.")) from error


def _laid_out(item: Any, depth: int = 0) -> str:
    """JSON with a line for each parameter, node or subject, for people and for version control."""
    inner, end = "\n" + " " * (depth + 1), "\n" + " " * depth
    if isinstance(item, dict) and depth < 2:
        return (
            "{"
            + ",".join(f"{inner}{json.dumps(key)}: {_laid_out(own, depth + 1)}" for key, own in item.items())
            + end
            + "}"
        )
    if isinstance(item, list) and item and isinstance(item[0], list):
        return "[" + ",".join(inner + json.dumps(own, allow_nan=False) for own in item) + end + "]"
    return json.dumps(item, allow_nan=False)


def _write_results(fit: Fit, with_ids: bool) -> dict[str, Any]:
    fit.covariance()
    return {
        "method": fit.method,
        "errors": fit.errors,
        "status": str(fit.status),
        "status_kind": fit.status.kind,
        "findings": [[kind, list(names)] for kind, names in fit.status.parameters.items()],
        **{name: values.written(getattr(fit, name)) for name in ("loglik", "integration_error", "solver_error", "ofv")},
        "subjects": fit.subjects,
        "observations": fit.observations,
        # A note names subjects only after a colon.
        "notes": [note if with_ids or ":" not in note else f"{note.partition(':')[0]}." for note in fit.notes],
        "shrinkage": values.written(fit.shrinkage.to_numpy()),
        "estimated": list(fit.model.estimated),
        "covariances": [[errors, values.written(matrix)] for errors, matrix in sorted(fit._covariances.items())],
    }


def _read(content: dict[str, Any], data: Any) -> Fit:
    """The fit, with the file's own data unless others are to take their place."""
    model, results = models.read(content["model"]), content["results"]
    status = Status(values.typed(results["status"], str))
    status.kind = values.one_of(results["status_kind"], get_args(Kind), "a status")  # type: ignore[assignment]
    status.parameters = values.by_name(  # type: ignore[assignment]
        lambda names: tuple(values.each(lambda name: values.one_of(name, model.values, "a parameter"), names)),
        results["findings"],
    )
    fit = Fit(
        model=model,
        data=None,  # type: ignore[arg-type]
        method=values.one_of(results["method"], METHOD_NAMES, "a method"),
        errors=values.one_of(results["errors"], ERRORS, "a kind of standard error"),
        status=status,
        loglik=values.number(results["loglik"]),
        integration_error=values.number(results["integration_error"]),
        solver_error=values.number(results.get("solver_error", 0.0)),  # version 1 had no differential equations
        subjects=values.whole(results["subjects"], 1),
        observations=values.whole(results["observations"], 1),
        notes=tuple(values.each(lambda note: values.typed(note, str), results["notes"])),
    )
    size, effects = len(model.estimated), [effect.name for effect in declared_effects(model)]
    covariances = values.by_name(lambda entry: values.matrix(entry, (size, size)), results["covariances"])
    shrinkage = values.matrix([results["shrinkage"]], (1, len(effects)))[0]
    if results["estimated"] != list(model.estimated) or fit.errors not in covariances:
        raise values.Malformed("its covariances are not those of the estimated parameters")
    if any((matrix.diagonal() < 0).any() for matrix in covariances.values()):
        raise values.Malformed("a variance is negative")
    vars(fit).update(
        ofv=values.number(results["ofv"]),
        _covariances=covariances,
        _shrinkage=pd.Series(shrinkage, effects, name="shrinkage"),
        _saved_subjects=patients.checked(content["subjects"], model, fit.subjects),
    )
    for printout in (model, fit):  # so that a file which cannot be shown is refused here, and not later
        str(printout).encode()
    if data is None and content["data"] is not None:
        _attach(fit, rows.read(content["data"], content["subjects"]))
    return fit


def _attach(fit: Fit, data: Data) -> None:
    vars(fit).update(empirical_bayes=patients.matched(vars(fit)["_saved_subjects"], fit.model, data), _data=data)
