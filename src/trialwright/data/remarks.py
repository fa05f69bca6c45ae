"""Rows of a text file or a sheet that are not data: blanks, comments, repeated headers, footnotes and totals."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from trialwright.data.columns import distinct, matching, texts_of
from trialwright.data.header import is_numeral
from trialwright.data.names import fold, rows_note

_SUMMARY = re.compile(r"(grand |sub)?(totals?|sum|mean|average|median|sd|min|max|count|summe|gesamt|mittelwert):?")
_MOST_FOOTER_ROWS = 50


def drop_remarks(cells: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    """The rows that hold data, and notes on the others."""
    names = cells.columns.tolist()
    first, codes = distinct(texts_of(cells.iloc[:, 0]))
    first = pc.utf8_trim_whitespace(first)
    blank = _all_blank(cells, matching(first, "^$")[codes], start=1)
    marked = _comments(cells, names[0], first, codes) & ~blank
    repeated = _repeated_headers(cells, names, matching(first, f"(?i)^[#@ ]*{_literal(names[0].strip())}$")[codes])
    footer = _footer(cells, ~(blank | marked | repeated))
    kinds = {"comment": marked, "repeated header": repeated & ~marked, "footnote or total": footer}
    notes = [rows_note(cells.index[rows], f"as a {kind}") for kind, rows in kinds.items() if rows.any()]
    dropped = blank | marked | repeated | footer
    return cells[~dropped] if dropped.any() else cells, notes


def _literal(text: str) -> str:
    """A pattern for exactly this text, in the syntax of Arrow's regular expressions."""
    return "".join(f"\\x{{{ord(character):x}}}" for character in text[:200])


def _all_blank(cells: pd.DataFrame, among: np.ndarray, start: int) -> np.ndarray:
    """Which of these rows have nothing from column `start` on."""
    among = among.copy()
    for column in range(start, cells.shape[1]):
        if among.any():
            among[among] = (cells.iloc[:, column][among].fillna("").str.strip() == "").to_numpy()
    return among


def _comments(cells: pd.DataFrame, name: str, first: pa.Array, codes: np.ndarray) -> np.ndarray:
    """NONMEM's comments: TABLE NO. lines, rows marked in a first column called C, and rows that start with # or @.

    A mark on a full row counts only if the column is otherwise numbers, so that labels such as #12 or CS36 stay.
    """
    titles = matching(first, r"^TABLE( NO\.|$)")[codes]
    pattern = "^[Cc#@]" if fold(name) == "c" else "^[#@]"
    marks = matching(first, pattern) & ~matching(first, r"^#(N/A|[A-Z/0]+[!?])$")
    if not marks.any():
        return titles
    marked = marks[codes]
    otherwise_numbers = matching(first, r"^([-+]?[\d.,]*|NA)$")
    if (marks | otherwise_numbers).all() and not marked.all():
        return titles | marked
    return titles | _all_blank(cells, marked, start=1) | matching(first, r"^#(\s|$)")[codes] & ~marked.all()


def _repeated_headers(cells: pd.DataFrame, names: Sequence[str], among: np.ndarray) -> np.ndarray:
    for column, name in enumerate(names[1:], 1):
        if among.any():
            among[among] = (
                cells.iloc[:, column][among].fillna("").str.strip().str.lower() == name.strip().lower()
            ).to_numpy()
    return among


def _footer(cells: pd.DataFrame, kept: np.ndarray) -> np.ndarray:
    """The last rows, as long as each is a remark or is headed by a word such as Total."""
    footer = np.zeros(len(cells), dtype=bool)
    last = np.flatnonzero(kept)[-_MOST_FOOTER_ROWS:]
    rows = [[fold(cell) for cell in row] for row in cells.iloc[last].fillna("").to_numpy()]
    while len(rows) > 1 and any(row := rows.pop()):
        column, lead = next((column, cell) for column, cell in enumerate(row) if cell)
        alone = not any(map(is_numeral, row)) and sum(map(bool, row)) < max(sum(map(bool, other)) for other in rows)
        is_label = is_numeral(lead) or any(other[column] == lead for other in rows)
        if is_label or not (alone or _SUMMARY.fullmatch(lead)):
            break
        footer[last[len(rows)]] = True
    return footer
