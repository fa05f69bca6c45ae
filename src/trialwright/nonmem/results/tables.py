"""The .ext and .phi files: a table for each $ESTIMATION, of which the last counts."""

import re
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from trialwright.errors import InputError
from trialwright.nonmem.files import lines_of
from trialwright.nonmem.stream.records import Stream

_FINAL, _STANDARD_ERRORS = -1_000_000_000, -1_000_000_001
# In the title of a step that comes after estimation, or in its place, and has no OFV.
NO_ESTIMATION = re.compile(r"Variance-Covariance|Chain Method|OPTIMALITY|Nonparametric")
_NOT_ESTIMATED = 1e10  # in place of a standard error


@dataclass(frozen=True, eq=False)
class Results:
    """What NONMEM found. Estimates go by their labels: THETA(1), OMEGA(2,1), SIGMA(1,1)."""

    source: str  # the file's name
    method: str  # in NONMEM's words
    ofv: float | None
    estimates: dict[str, float]
    standard_errors: dict[str, float] = field(default_factory=dict)
    rounded: bool = False  # whether the estimates have only the few digits of a listing
    initial_ofv: float | None = None
    seconds: float | None = None  # of all its estimation steps
    observations: int | None = None
    stream: Stream | None = None  # with which the listing begins
    individuals: pd.DataFrame | None = None  # the .phi file


def fortran_number(text: str) -> float:
    """NaN for what is none. An exponent of three digits has no E."""
    try:
        return float(re.sub(r"(?<=[0-9])([+-][0-9]{3})$", r"E\1", text.upper().replace("D", "E")))
    except ValueError:
        return np.nan


def _tables(path: Path) -> list[tuple[str, pd.DataFrame]]:
    """Those of the first problem, each with its title."""
    found: list[tuple[str, list[list[str]]]] = []
    for line in lines_of(path):
        if line.lstrip().startswith("TABLE NO."):
            if re.search(r"Problem=(?!1\b)|Subproblem=(?![01]\b)", line):
                break
            found.append((line, []))
        elif found and line.strip():
            found[-1][1].append(re.findall(r"(?:[^\s,;(]|\([^()]*\))+", line))
    tables = []
    for title, (header, *rows) in (own for own in found if own[1] and not NO_ESTIMATION.search(own[0])):
        values = [[fortran_number(text) for text in row] for row in rows if len(row) == len(header)]
        if len(set(header)) == len(header) > 2:
            tables.append((title, pd.DataFrame(values, columns=header, dtype=float)))
    if not tables:
        raise InputError(f"{path.name} has no table of an estimation, with a title and a header.")
    return tables


def read_ext(path: Path) -> Results:
    tables = _tables(path)
    title, table = tables[-1]
    table = table.rename(columns=lambda name: re.sub(r"^THETA([0-9]+)$", r"THETA(\1)", name))
    steps = table.iloc[:, 0]
    if not (steps == _FINAL).any():
        raise InputError(f"{path.name} has no final estimates: NONMEM did not finish.")
    final, errors, first = (table[steps == step] for step in (_FINAL, _STANDARD_ERRORS, 0))
    known = errors.iloc[-1, 1:-1] if len(errors) else pd.Series(dtype=float)
    return Results(
        path.name,
        title.split(":")[1].strip() if ":" in title else "",
        float(final.iloc[-1, -1]),
        final.iloc[-1, 1:-1].to_dict(),
        known[(known > 0) & (known < _NOT_ESTIMATED)].to_dict(),
        initial_ofv=float(first.iloc[0, -1]) if len(first) and len(tables) == 1 else None,
    )


def read_phi(path: Path) -> pd.DataFrame:
    """A row for each subject: its ID, its ETAs or PHIs, their covariances, and last its part of the OFV."""
    return _tables(path)[-1][1]
