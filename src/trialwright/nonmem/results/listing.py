"""NONMEM's listing. It has the estimates to three digits, and often to five in its last iteration."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from trialwright.errors import InputError
from trialwright.nonmem.files import lines_of
from trialwright.nonmem.remarks import Remarks
from trialwright.nonmem.results.tables import NO_ESTIMATION, Results, fortran_number
from trialwright.nonmem.stream.records import Stream, read_stream

_VALUE = re.compile(r"-?[0-9]*\.[0-9]+(?:[ED][+-][0-9]{2}|[+-][0-9]{3})|\.{9}")
_HEADING = re.compile(r"\s*(THETA - VECTOR|OMEGA - COV|SIGMA - COV|OMEGA - CORR|SIGMA - CORR|\*{20})")
_NUMBER = r"(-?[0-9]*\.[0-9]+(?:E[+-][0-9]+)?)"
_ROUNDING = 0.00501  # of a number with three digits, as a share of it


def read_listing(path: Path) -> tuple[Results, list[float]]:
    """The results of the first problem's last estimation, and the parameters that its last iteration shows."""
    lines = lines_of(path)
    text = re.split(r"\n PROBLEM NO\.: +2\b", "\n".join(lines))[0]
    before, *steps = re.split(r"(?=#METH:)", text)
    steps = [step for step in steps if not NO_ESTIMATION.search(step.partition("\n")[0])]
    last = steps[-1] if steps else before
    ofv = re.search(rf"(?:#OBJV:|OBJECTIVE FUNCTION +\*+\s[\s*]*?\n ?\*{{20}})\** +{_NUMBER} +\*", last)
    estimates = _estimates(last.partition("FINAL PARAMETER ESTIMATE")[2])
    if not estimates:
        raise InputError(f"{path.name} has no final estimates.")
    method = re.match(r"#METH: *(.*)", last)
    seconds = re.findall(rf"Elapsed estimation +time in seconds: +{_NUMBER}", text)
    start = re.search(rf"ITERATION NO\.: +0 +OBJECTIVE VALUE: +{_NUMBER}", last) if len(steps) < 2 else None
    observations = re.search(r"TOT\. NO\. OF OBS RECS: +([0-9]{1,12})", text)
    errors = _estimates(last.partition("STANDARD ERROR OF ESTIMATE")[2])
    results = Results(
        path.name,
        method[1].strip() if method else "",
        float(ofv[1]) if ofv else None,
        estimates,
        {label: value for label, value in errors.items() if value > 0},
        rounded=True,
        initial_ofv=float(start[1]) if start else None,
        seconds=sum(map(float, seconds)) if seconds else None,
        observations=int(observations[1]) if observations else None,
        stream=_stream(path.name, lines),
    )
    iteration = last.rpartition("NPARAMETR:")[2].partition("PARAMETER:")[0] if "NPARAMETR:" in last else ""
    return results, [fortran_number(value) for value in _VALUE.findall(iteration)]


def _stream(name: str, lines: list[str]) -> Stream | None:
    try:
        return read_stream(Remarks(name, lines))
    except InputError:
        return None


def _estimates(text: str) -> dict[str, float]:
    """From the first section of THETA, OMEGA and SIGMA in the text."""
    parts: dict[str, list[float]] = {}
    name = ""
    for line in text.split("\n"):
        if heading := _HEADING.match(line):
            if parts and heading[1].startswith("*"):
                break
            name = heading[1][:5] if re.search("VECTOR|COV", heading[1]) else ""
        elif name:
            parts.setdefault(name, []).extend(map(fortran_number, _VALUE.findall(line)))
    return {label: value for name, values in parts.items() for label, value in zip(_labels(name), values, strict=False)}


def _labels(name: str) -> Iterator[str]:
    row = 0
    while row := row + 1:
        yield from [f"THETA({row})"] if name == "THETA" else (f"{name}({row},{k})" for k in range(1, row + 1))


def with_more_digits(results: Results, candidates: Sequence[dict[str, float]]) -> Results:
    """With the values of each set of candidates that rounds to the listing's estimates."""
    estimates = dict(results.estimates)
    for own in candidates:
        shown = [results.estimates.get(label) for label in own]
        if all(
            value is not None and abs(exact - value) <= _ROUNDING * abs(value)
            for exact, value in zip(own.values(), shown, strict=True)
        ):
            estimates |= own
    return replace(results, estimates=estimates)
