"""Rows of a text file or a sheet that are not data: blanks, comments, repeated headers, footnotes and totals."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from trialwright.data.columns import SPREADSHEET_ERROR, among, distinct, is_numeric, matching, texts_of
from trialwright.data.files.header import is_numeral
from trialwright.data.names import fold, rows_note

_SUMMARY = re.compile(r"(grand |sub)?(totals?|sum|mean|average|median|summe|gesamt|mittelwert):?")
# These could be IDs, so they count only below a total or a mean.
_SPREAD = re.compile(r"(sd|se|min|max|count|n):?")
_MOST_FOOTER_ROWS = 30
_BLANK, _COMMENT, _HEADER, _FOOTER = range(1, 5)
_REASONS = {_COMMENT: "as a comment", _HEADER: "as a repeated header", _FOOTER: "as a footnote or total"}


def drop_remarks(cells: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    """The rows that hold data, and notes on the others."""
    names = [name.strip().lower() for name in cells.columns]
    suspects = np.flatnonzero(_starts_with(cells.iloc[:, 0], f" \t#@Tt{names[0][:1]}{names[0][:1].upper()}"))
    kinds = np.zeros(len(cells), dtype=np.int8)
    if len(suspects):
        some = cells.take(suspects)
        kinds[suspects[_spells(some, names)]] = _HEADER
        kinds[suspects[_comments(some, cells.iloc[:, 0])]] = _COMMENT
        kinds[suspects[_spells(some, [""] * len(names))]] = _BLANK
    kinds[_footer(cells, kinds == 0)] = _FOOTER
    if not kinds.any():
        return cells, []
    left_out = {reason: cells.index[kinds == kind] for kind, reason in _REASONS.items()}
    return cells[kinds == 0], [rows_note(rows, reason) for reason, rows in left_out.items() if len(rows)]


def _starts_with(column: pd.Series, characters: str) -> np.ndarray:
    """Which cells are empty or have the first byte of one of these characters: a quick way to pass over plain data."""
    if is_numeric(column) and not any(map(str.isdigit, characters)):
        return np.zeros(len(column), dtype=bool)
    wanted = np.zeros(256, dtype=bool)
    wanted[[character.encode()[0] for character in characters]] = True
    found = [np.zeros(0, dtype=bool)]
    for texts in pa.chunked_array(texts_of(column), pa.large_string()).chunks if len(column) else ():
        offsets = np.frombuffer(texts.buffers()[1], np.int64)[texts.offset : texts.offset + len(texts) + 1]
        content = np.frombuffer(texts.buffers()[2] or b"\0", np.uint8)
        found.append((offsets[1:] == offsets[:-1]) | wanted.take(content.take(offsets[:-1], mode="clip")))
    return np.concatenate(found)


def _spells(cells: pd.DataFrame, words: Sequence[str]) -> np.ndarray:
    """Which rows are these lower-case words, but for spaces, case and a header's mark."""
    rows = np.ones(len(cells), dtype=bool)
    for column, word in enumerate(words):
        if rows.any():
            texts, spread = distinct(cells.iloc[:, column][rows])
            rows[rows] = spread(among(pc.utf8_trim_whitespace(texts), [word, f"#{word}", f"@{word}"] if word else [""]))
    return rows


def _comments(cells: pd.DataFrame, whole_column: pd.Series) -> np.ndarray:
    """NONMEM's comments: TABLE NO. lines, rows that start with # or @, and rows marked C in a column made for that.

    Where every row starts so, as with the IDs #1 and #2, the mark is part of a label. And C is a mark only in a column
    that is otherwise numbers, so that CS36 stays.
    """
    first, spread = distinct(cells.iloc[:, 0])
    titles = spread(matching(first, r"^\s*TABLE( NO\.|$)"))
    letter = re.fullmatch(r"c|c ?id|c?com(ment)?", fold(whole_column.name))
    marked = spread(matching(first, r"^\s*[Cc#@]" if letter else r"^\s*[#@]") & ~matching(first, SPREADSHEET_ERROR))
    if not marked.any():
        return titles
    texts = distinct(whole_column)[0]
    others = texts.filter(~matching(texts, r"^\s*([Cc#@]|TABLE)" if letter else r"^\s*([#@]|TABLE)"))
    # A column made for the mark is blank on the rows that have none.
    unmarked = len(others) if fold(whole_column.name) in ("c", "com", "ccom") else matching(others, r"\S").sum()
    if unmarked and letter and matching(others, r"^\s*([-+]?[\d.,]*([eE][-+]?\d+)?|NA)\s*$").all():
        return titles | marked
    if unmarked:
        titles |= marked & spread(matching(first, r"^\s*[#@]"))
    alone = _spells(cells.iloc[:, 1:], [""] * (cells.shape[1] - 1)) & (cells.shape[1] > 1)
    return titles | (marked & (alone | spread(matching(first, r"^\s*#(\s|$)"))))


def _footer(cells: pd.DataFrame, kept: np.ndarray) -> np.ndarray:
    """The last rows, as long as each is a remark or is headed by a word such as Total."""
    footer = np.zeros(len(cells), dtype=bool)
    first = max(len(kept) - _MOST_FOOTER_ROWS - int(np.count_nonzero(~kept)), 0)
    last = (first + np.flatnonzero(kept[first:]))[-_MOST_FOOTER_ROWS:]
    tail = cells.iloc[last[0] :].take(last - last[0]) if len(last) else cells.iloc[:0]
    rows = [["" if pd.isna(cell) else fold(str(cell)) for cell in row] for row in tail.itertuples(index=False)]
    top = len(rows)
    while len(rows) > 1 and any(row := rows.pop()):
        filled = [(column, cell) for column, cell in enumerate(row) if cell]
        recurs = [any(other[column] == cell for other in rows) for column, cell in filled]
        short = len(filled) < max(sum(map(bool, other)) for other in rows)
        remark = short and not any(recurs) and not any(map(is_numeral, row))
        if remark or (_SUMMARY.fullmatch(filled[0][1]) and not recurs[0]):
            top = len(rows)
        elif not _SPREAD.fullmatch(filled[0][1]):
            break
    footer[last[top:]] = True
    return footer
