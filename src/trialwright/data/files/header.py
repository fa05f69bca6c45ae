"""Finding the header among the first rows of a text file or a sheet."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from trialwright.data.columns import GAPS
from trialwright.data.names import ARMS, SUBJECTS, TIMES, fold, follows
from trialwright.errors import InputError

SAMPLE_ROWS = 200

_NUMERAL = re.compile(r"[-+\u2212]?[.,]?\d[\d.,:/' -]*(e[-+]?\d+)?")
_WELL_KNOWN = "|".join((*SUBJECTS, *TIMES, *ARMS, "dv", "aval"))


@dataclass(frozen=True)
class Header:
    names: list[str]
    # How many rows come before the first row of data.
    skip: int
    notes: tuple[str, ...] = ()


@lru_cache(maxsize=4096)
def is_numeral(cell: str) -> bool:
    """Whether a cell is a number or a date in any locale's spelling."""
    return _NUMERAL.fullmatch(fold(cell)) is not None


def find_header(name: str, sample: Sequence[Sequence[str]], given: Sequence[str] | None = None) -> Header:
    """The header, which may have titles above it and units below. Names that are `given` stand in for it or replace it.

    The last rows of the sample show which columns are in use and which hold numbers. The header is the row that names
    most of those columns, among the rows down to the first that is plainly data.
    """
    rows = {
        position: [cell.strip().lower() for cell in row] for position, row in enumerate(sample) if "".join(row).strip()
    }
    if not rows:
        raise InputError(f"{name} is empty.")
    used, numeric = _columns_in_use(list(rows.values()))
    first_data = next((position for position, row in rows.items() if _is_data(row, used, numeric)), max(rows))

    def merit(position: int) -> tuple[int, int, int, bool]:
        row = rows[position]
        words = {cell.lstrip("#@ ") for column, cell in enumerate(row) if column in used and _is_word(cell)}
        # A sentence that was cut at its spaces or commas runs on past the table's last column.
        overrun = any(row[max(len(sample[first_data]), max(used) + 1) :])
        filled = sum(bool(cell) for column, cell in enumerate(row) if column in used)
        return len(words) - overrun, filled, sum(follows(word, _WELL_KNOWN) for word in words), position + 1 in rows

    best = max((position for position in rows if position <= first_data), key=merit)
    below = [row for position, row in rows.items() if position > best]
    has_header = _names_columns(rows[best], below)
    if not has_header and given is None:
        raise InputError(
            f"{name} has no header: row {best + 1} holds data, not names. Add a row of names, or pass them in order as "
            "columns= (--columns ID,TIME,DV)."
        )
    if not has_header:
        best = min(position for position, row in rows.items() if position == best or any(map(is_numeral, row[:1])))
    names = list(given or sample[best])
    names[0] = names[0].strip().lstrip("#@ ") or names[0]
    above = sum(position < best for position in rows)
    notes = [f"The table starts at row {best + 1}; the text above it was left out."] if above else []
    units = has_header and best + 1 in rows and _is_units(below[0], below[1:], numeric)
    if units:
        notes.append(f"Row {best + 2} was taken for units and left out.")
    return Header(names, best + has_header + units, tuple(notes))


def _is_word(cell: str) -> bool:
    return cell not in GAPS and not is_numeral(cell)


def _columns_in_use(rows: list[list[str]]) -> tuple[set[int], set[int]]:
    """The columns that the body of the table fills, and those of them that hold numbers."""
    with_numbers = [row for row in rows if sum(map(bool, row)) > 1 and any(map(is_numeral, row))] or rows
    body = with_numbers[len(with_numbers) // 2 :][-40:]
    filled = Counter(column for row in body for column, cell in enumerate(row) if cell)
    numerals = Counter(column for row in body for column, cell in enumerate(row) if is_numeral(cell))
    used = {column for column, count in filled.items() if 2 * count >= max(filled.values())}
    return used, {column for column in used if 2 * numerals[column] > filled[column]}


def _is_data(row: list[str], used: set[int], numeric: set[int]) -> bool:
    if len(row) <= max(used) or not all(row[column] for column in used):
        return False
    return any(is_numeral(row[column]) for column in numeric) and not any(_is_word(row[column]) for column in numeric)


def _recurs(cell: str, column: int, rows: list[list[str]]) -> bool:
    return any(row[column : column + 1] == [cell] for row in rows)


def _names_columns(row: list[str], below: list[list[str]]) -> bool:
    """False for a row of numbers whose only words are levels found below. Visits may be numbers: id, 0, 2, 4."""
    if not any(map(is_numeral, row)):
        return True
    return any(_is_word(cell) and not _recurs(cell, column, below) for column, cell in enumerate(row))


def _is_units(row: list[str], below: list[list[str]], numeric: set[int]) -> bool:
    """Whether a row has no number, something written over the numbers, and no label that recurs below."""
    cells = [(column, cell) for column, cell in enumerate(row) if cell]
    marked = sum(column in numeric and (_is_word(cell) or cell == "-") for column, cell in cells)
    if not below or not marked or any(is_numeral(cell) for _, cell in cells):
        return False
    labels = [(column, cell) for column, cell in cells if column not in numeric and _is_word(cell)]
    return marked > len(labels) and not any(_recurs(cell, column, below) for column, cell in labels)
