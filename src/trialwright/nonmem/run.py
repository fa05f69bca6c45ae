"""`tw.from_nonmem`."""

import math
import os
import re
import textwrap
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path, PureWindowsPath

import pandas as pd

from trialwright.data import Data
from trialwright.data.names import counted, listed
from trialwright.errors import InputError, suggestion
from trialwright.estimation.results.fit import Fit
from trialwright.expressions.graph import as_expression
from trialwright.families.censored import uncensored
from trialwright.modeling.limits import normal_records
from trialwright.modeling.model import Model
from trialwright.nonmem.comparison import in_nonmem_terms
from trialwright.nonmem.dataset.events import trial_data
from trialwright.nonmem.dataset.items import DataFormat, read_layout
from trialwright.nonmem.dataset.table import read_table
from trialwright.nonmem.files import find, lines_of
from trialwright.nonmem.remarks import Remarks, shortened
from trialwright.nonmem.results.finding import results_for
from trialwright.nonmem.results.tables import Results
from trialwright.nonmem.stream.estimation import Estimation, read_errors
from trialwright.nonmem.stream.problem import Problem, read_problem
from trialwright.nonmem.stream.records import Stream, read_stream
from trialwright.nonmem.translation.assembly import Translation, translate
from trialwright.nonmem.translation.parameters import Element
from trialwright.nonmem.translation.source import WIDTH, identifier, python_source
from trialwright.output.text import Printed, printable

Location = str | os.PathLike[str]
_MOST_BYTES = 100_000_000  # of a listing, of which the stream is the beginning
_WITHOUT_DATA = (
    "The data were not found, so this takes every record as plain: one endpoint, no ADDL, and no compartment that is "
    "turned off. Give them with --data for the exact model."
)


@dataclass(frozen=True, eq=False, repr=False)
class Run(Printed):
    """A control stream as a model and its data, with NONMEM's results if they lie beside it."""

    name: str
    model: Model  # at the stream's initial values
    data: Data
    method: str  # of `tw.fit`: the stream's, or the nearest to it
    same_method: bool  # whether that gives the objective function that NONMEM reports
    evaluates_only: bool  # MAXEVAL=0
    errors: str  # of `tw.fit`: the kind of standard errors that $COVARIANCE gives
    final: Model | None  # at NONMEM's estimates
    results: Results | None
    same_run: bool  # whether they are of this very code and these data, as far as a listing tells
    ofv_constant: float  # what NONMEM's OFV has more than a fit's, by LNTWOPI or for likelihoods of 0
    notes: tuple[str, ...]
    _translation: Translation = field(kw_only=True)

    @property
    def ofv(self) -> float | None:
        """NONMEM's."""
        return self.results.ofv if self.results else None

    @cached_property
    def elements(self) -> list[Element]:
        """The THETAs, and the entries of OMEGA and SIGMA, in terms of the model's parameters."""
        return list(self._translation.parameters.elements())

    def compare(self, *fits: Fit, errors: str | None = None) -> pd.DataFrame:
        """NONMEM's estimates and standard errors beside those of these fits of `model`, as THETA, OMEGA and SIGMA.

        errors: as for `tw.fit`; by default the stream's kind.
        """
        names = {own.label: own.name + " (fixed)" * own.fixed for own in self.elements}
        columns = {"name": pd.Series(names, dtype="str")}
        if self.results:
            columns["NONMEM"] = pd.Series(self.results.estimates, dtype=float)
            columns["NONMEM se"] = pd.Series(self.results.standard_errors, dtype=float)
        for fit in fits:
            own = in_nonmem_terms(fit, self.elements, errors or self.errors)
            title = fit.method + "'" * sum(column.rstrip("'") == fit.method for column in columns)
            columns |= {title: own["estimate"], f"{title} se": own["se"]}
        return pd.DataFrame(columns, index=list(names))

    def python(self) -> str:
        """The model as the source of a Python file."""
        return _source(self._translation, self.name, self.notes)

    @property
    def heading(self) -> str:
        observations = counted(int(self.data.observation_rows.sum()), "observation")
        return f"{self.name}: {observations} of {counted(len(self.data.subjects), 'subject')}"

    def __str__(self) -> str:
        found = "" if self.ofv is None else f" NONMEM's OFV is {self.ofv:.3f}."
        return printable(
            "\n".join([f"{self.heading}, for method={self.method!r}.{found}", *self.notes, "", str(self.model)])
        )


@dataclass(frozen=True, eq=False)
class _Read:
    stream: Stream
    problem: Problem
    translation: Translation
    remarks: Remarks


def from_nonmem(path: Location, data: Location | None = None, results: Location | None = None) -> Run:
    """Reads a NONMEM control stream, its data, and its results. Nothing in the stream is run as code.

    path: the stream, or a listing that begins with it.
    data: the data file, if it is not where $DATA says.
    results: the .ext file or the listing, if its name is not the stream's with another ending.
    """
    path = _path(path, "path")
    read = _read(path, data, needs_data=True)
    translation, remarks, estimation = read.translation, read.remarks, read.problem.estimation
    model, trial = translation.program.model(), translation.data
    assert trial is not None
    found = _results(read, path, results)
    final = None
    if found:
        values = translation.parameters.values(found.estimates)
        final = model.update({name: value for name, value in values.items() if name in model.values})
    same_run = found is not None and _is_of(read, found)
    method, same = _method(estimation, model, remarks)
    constant = translation.penalty
    if estimation and estimation.with_constant:
        constant += math.log(math.tau) * normal_records(model, trial)
    notes = (*remarks.notes, *trial.notes)
    return Run(
        name=path.name,
        model=model,
        data=replace(trial, notes=notes),
        method=method,
        same_method=same,
        evaluates_only=bool(estimation and estimation.evaluates_only),
        errors=read_errors(read.stream),
        final=final,
        results=found,
        same_run=same_run,
        ofv_constant=constant,
        notes=notes,
        _translation=translation,
    )


def convert(path: Location, data: Location | None = None) -> str:
    """The Python of a stream's model. Its data make the translation exact, but are not needed."""
    read = _read(_path(path, "path"), data, needs_data=False)
    read.translation.program.model()  # to refuse what the engine would
    return _source(read.translation, Path(path).name, tuple(read.remarks.notes))


def _path(given: Location, option: str) -> Path:
    if not isinstance(given, str | os.PathLike):
        raise InputError(f"{option}= takes the path of a file, not {type(given).__name__}.")
    return Path(given)


def _read(path: Path, data: Location | None, needs_data: bool) -> _Read:
    remarks = Remarks(path.name, lines_of(path, _MOST_BYTES))
    stream = read_stream(remarks)
    layout, problem = read_layout(stream, remarks), read_problem(stream, remarks)
    name = identifier(path.stem)
    if stream.all("MSFI") or (remarks.refusals and not (problem.kinetics or stream.all("PRED"))):
        raise remarks.error()
    file = _path(data, "data") if data is not None else _data_file(path.parent, layout, remarks)
    trial = None
    if file is None and needs_data:
        others = [own.name for own in sorted(path.parent.iterdir()) if own.suffix.lower() in (".csv", ".dat", ".dta")]
        advice = (
            f"Name it with data= (--data). {suggestion(PureWindowsPath(layout.file).name, others) if others else ''}"
        )
        remarks.refuse(layout.line, f"There is no data file {shortened(layout.file)!r}. {advice}".strip())
    elif file is None:
        remarks.note(_WITHOUT_DATA)
    elif not remarks.refusals:
        earlier = len(remarks.notes)
        try:
            table = read_table(file, layout, remarks)
            trial = trial_data(table, file.name, problem.kinetics, problem.calls_at_doses, remarks)
        except InputError as error:  # what reading left out, or found out of step, is often the cause
            raise InputError(printable(" ".join([str(error), *list(remarks.notes)[earlier:]]))) from None
    return _Read(stream, problem, translate(name, problem, layout.labels, trial, remarks), remarks)


def _data_file(folder: Path, layout: DataFormat, remarks: Remarks) -> Path | None:
    if found := find(folder, layout.file):
        return found
    if found := find(folder, PureWindowsPath(layout.file).name):
        remarks.note(f"The data are not where $DATA says. {found.name} beside the stream was read instead.")
    return found


def _results(read: _Read, path: Path, given: Location | None) -> Results | None:
    elements, estimation = list(read.translation.parameters.elements()), read.problem.estimation
    if given is not None:
        if not (base := _path(given, "results")).is_file():
            raise InputError(f"There is no file {base}.")
        said = Remarks(base.name, [])
        if not (found := results_for(base, base.suffix.lower() != ".ext", "", elements, said)):
            raise InputError(" ".join(said.notes))
        return found
    if read.stream.all("SIMULATION") or estimation is None:  # any results are of other data than the file's
        return None
    return results_for(path, read.stream.is_listing, estimation.file, elements, read.remarks)


def _is_of(read: _Read, results: Results) -> bool:
    count, differences = read.translation.observations, results.stream and read.stream.differences(results.stream)
    if results.observations not in (None, count):
        read.remarks.note(f"NONMEM's listing is of other data: {results.observations:,} observations, not {count:,}.")
    if differences:
        read.remarks.note(f"NONMEM's listing is of a stream with another {listed(differences)}. It can be read as one.")
    return results.observations in (None, count) and not differences


def _method(estimation: Estimation | None, model: Model, remarks: Remarks) -> tuple[str, bool]:
    """The method of `tw.fit`, and whether it has the stream's objective function."""
    if estimation is None or estimation.samples:
        if estimation and estimation.method in ("SAEM", "BAYES", "NUTS"):
            remarks.note(f"The OFV that {estimation.method} reports is no likelihood, and cannot be compared.")
        return "auto", estimation is not None and estimation.method in ("IMP", "IMPMAP", "DIRECT")
    normal = all(family.normal_moments() for family in model.structure.conditionals.values())
    families = [uncensored(family) for family in model.structure.conditionals.values()]
    sds = [as_expression(own[1]) for family in families if (own := family.normal_moments())]
    varies = any(sd.kinds - {"parameter", "column"} for sd in sds)
    interacts = estimation.interaction or not varies
    if not model.structure.effects:
        return "focei" if normal and not estimation.laplace else "laplace", True
    if estimation.laplace or not normal:
        method = "laplace" if interacts else "laplace-no-interaction"
    else:
        method = "fo" if estimation.method == "ZERO" else "focei" if interacts else "foce"
    is_first_order = method == "fo" and not (estimation.interaction and varies)
    same = is_first_order or (estimation.method in ("CONDITIONAL", "ITS") and not estimation.centering)
    if not same:
        remarks.note(f"The stream asks for {estimation.title}. The nearest here is {method!r}, so the OFVs differ.")
    return method, same


def _source(translation: Translation, name: str, notes: tuple[str, ...]) -> str:
    """The heading is of harmless characters alone, so that no name or note can end a comment or declare an encoding."""
    name = name if re.fullmatch(r"[\w .-]{1,80}", name, flags=re.ASCII) else "FILE"
    heading = ["A NONMEM control stream, converted.", "", f'Its data are tw.from_nonmem("{name}").data.']
    for note in notes:
        heading += textwrap.wrap(re.sub(r"[^ -~]", "?", note), WIDTH - 2, initial_indent="- ", subsequent_indent="  ")
    return python_source(translation.program, heading)
