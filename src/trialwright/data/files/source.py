"""A table as it comes out of a file, before its cells are understood."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import pandas as pd

from trialwright.errors import InputError

MOST_ROWS = 50_000_000


@dataclass(frozen=True, eq=False)
class Source:
    name: str
    # Indexed by the source's own row numbers. Cells of text files and sheets are text, or integers that spell it.
    frame: pd.DataFrame
    notes: tuple[str, ...] = ()
    separator: str | None = None
    # The names that an SPSS or Stata file gives to each column's numeric codes.
    value_labels: Mapping[str, Mapping[float, str]] = field(default_factory=dict)
    # The file's own label for each column that has one.
    titles: Mapping[str, str] = field(default_factory=dict)
    # The columns that were stored as text or as categories, by a source that could have stored them as numbers.
    factors: frozenset[str] = frozenset()
    # Whether NONMEM's $TABLE wrote it.
    is_nonmem_table: bool = False


def check_size(name: str, rows: int) -> None:
    if rows > MOST_ROWS:
        raise InputError(
            f"There are {rows:,} rows in {name}, and the limit is {MOST_ROWS:,}. Split it, or take a sample."
        )
