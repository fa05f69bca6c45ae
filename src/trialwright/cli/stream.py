"""`trialwright fit` of a NONMEM control stream."""

import argparse
import sys
from typing import Any

import pandas as pd

from trialwright.cli.model_file import load_model
from trialwright.cli.reading import print_notes
from trialwright.errors import InputError
from trialwright.estimation.fitting import evaluate, fit
from trialwright.estimation.likelihood.approximations import APPROXIMATIONS
from trialwright.estimation.results.fit import METHOD_NAMES, Fit
from trialwright.estimation.results.uncertainty import ERRORS
from trialwright.nonmem.run import Run, from_nonmem
from trialwright.output.text import number, printable, table, to_json

_OF_A_STREAM = {"file", "data", "results", "model", "method", "errors", "nonmem", "save", "json", "run"}


def fit_stream(arguments: argparse.Namespace) -> int:
    """By default: by the stream's own method, and then by the true likelihood, which is the result."""
    others = {name: value for name, value in vars(arguments).items() if name not in _OF_A_STREAM}
    if given := [name for name, value in others.items() if value is not None and value is not False]:  # 0 is given
        raise InputError(f"Leave out --{given[0].replace('_', '-')}. A control stream says that itself.")
    run = from_nonmem(arguments.file, arguments.data, arguments.results)
    print_notes(run.notes)
    model, errors = load_model(arguments.model) if arguments.model else run.model, arguments.errors or run.errors

    def say(*lines: str) -> None:
        if not arguments.json:
            print(printable("\n".join(lines)), flush=True)

    say(run.heading, "")
    checked = _at_nonmems_estimates(run)
    say(*_nonmem_lines(run, checked))
    method = run.method if arguments.method in ("auto", "nonmem") else arguments.method
    if arguments.method == "nonmem" and run.evaluates_only:
        fits = [evaluate(model, run.data, method)]
    else:
        fits = [fit(model, run.data, method, errors)]
    say(*_fit_lines(fits[0]))
    if arguments.method == "auto" and fits[0].method in APPROXIMATIONS:
        fits.append(fit(fits[0].model if fits[0].converged else model, run.data, "auto", errors))
        say(*_fit_lines(fits[1]))

    result, frame = fits[-1], run.compare(*fits, errors=errors)
    if len(fits) > 1:
        frame["change"] = _changes(frame)
    if arguments.json:
        print(to_json(result.summary() | _summary(run, checked, fits[0], frame)))
    else:
        shown = frame.dropna(axis=1, how="all").rename(columns=lambda name: "se" if name.endswith(" se") else name)
        say("", table(shown), "", _legend(errors, len(fits) > 1))
    if arguments.save:
        result.save(arguments.save)
    return 0 if result.status.kind != "not converged" else 1


def _at_nonmems_estimates(run: Run) -> Fit | None:
    try:
        return evaluate(run.final, run.data, run.method) if run.final else None
    except InputError as error:
        print(printable(f"The model cannot be evaluated at NONMEM's estimates. {error}"), file=sys.stderr)
        return None


def _line(ofv: float, what: str) -> str:
    return f"OFV {ofv:13.3f}  {what}"


def _nonmem_lines(run: Run, checked: Fit | None) -> list[str]:
    if run.results is None:
        return ["NONMEM's results are not beside the stream; --results names its .ext file or its listing."]
    found = run.results
    took = f", in {number(found.seconds, 3)} s" if found.seconds else ""
    lines = [] if found.ofv is None else [_line(found.ofv, f"NONMEM: {found.method or found.source}{took}")]
    if found.ofv is not None and run.ofv_constant:
        lines.append(_line(found.ofv - run.ofv_constant, "the same, less the constant that is left out here"))
    if checked:
        rounded = ", as rounded in its listing" if found.rounded else ""
        lines.append(_line(checked.ofv, f"here, by {METHOD_NAMES[checked.method]}, at NONMEM's estimates{rounded}"))
    return lines


def _fit_lines(result: Fit) -> list[str]:
    how = METHOD_NAMES[result.method]
    if result.method not in (*APPROXIMATIONS, "exact"):
        error = f", to {number(2 * result.integration_error, 1)}" if result.integration_error > 0 else ""
        how = f"the true likelihood ({how}{error})"
    done = "at the initial values, for MAXEVAL=0" if result.status.kind == "evaluated" else "fitted"
    remarks = [] if result.status.kind in ("converged", "evaluated") else [str(result.status)]
    return [_line(result.ofv, f"here, by {how}, {done}"), *(f"    {text}" for text in (*remarks, *result.notes))]


def _changes(frame: pd.DataFrame) -> pd.Series:
    """Of each estimate, in its standard errors."""
    before, after, errors = frame.iloc[:, -4], frame.iloc[:, -2], frame.iloc[:, -1]
    return ((after - before) / errors.where(errors > 0)).round(2)


def _legend(errors: str, has_change: bool) -> str:
    change = (
        "\nThe last column is what the true likelihood does to each estimate, in standard errors." if has_change else ""
    )
    return f"Standard errors here are from {ERRORS[errors]}.{change}"


def _summary(run: Run, checked: Fit | None, first: Fit, frame: pd.DataFrame) -> dict[str, Any]:
    return {
        "stream": {
            "method": run.method,
            "same_method": run.same_method,
            "same_run": run.same_run,
            "nonmem_ofv": run.ofv,
            "ofv_constant": run.ofv_constant,
            "ofv_at_nonmem_estimates": checked and checked.ofv,
            "first_fit": {"method": first.method, "ofv": first.ofv, "status": str(first.status)},
            "estimates": frame.to_dict("index"),
            "notes": list(run.notes),
        }
    }
