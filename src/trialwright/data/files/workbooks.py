"""Excel and OpenDocument workbooks."""

import datetime
import io
import re
import zipfile
from collections.abc import Sequence
from typing import Any
from xml.etree import ElementTree

import pandas as pd
from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    CellError,
    MergedCellsNotSupported,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from trialwright.data.files.cells import as_text
from trialwright.data.files.header import SAMPLE_ROWS, find_header, is_numeral
from trialwright.data.files.remarks import drop_remarks
from trialwright.data.files.source import Source
from trialwright.data.names import SUBJECTS, conventional, counted, fold, listed
from trialwright.errors import InputError, suggestion

# A cell with a formula and no value. One whose value is the empty text has the type "str".
_UNCOMPUTED = re.compile(rb'<c (?![^>]*t="str")[^>]*><f\b[^>]*(?:/>|>[^<]*</f>)(?:<v ?/>|<v></v>)?</c>')


def read_workbook(name: str, content: bytes, sheet: str | int | None, columns: Sequence[str] | None) -> Source:
    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        chosen, notes = _choose(name, book, columns) if sheet is None else (_named(name, book, sheet), [])
        source = _table(name, _sheet(book, chosen), columns)
    except CalamineError as error:
        raise InputError(f"{name} is not a workbook that can be read: {error}. Is it damaged or locked?") from error
    if (source.frame == "").any(axis=None) and (count := _uncomputed_formulas(content, chosen)):
        notes.append(
            f"Missing, as a formula with no stored value: {counted(count, 'cell')}. To fill them in, open the workbook "
            "in a spreadsheet program and save it."
        )
    return Source(name, source.frame, (*notes, *source.notes))


def _uncomputed_formulas(content: bytes, title: str) -> int:
    """How many an .xlsx sheet has. Programs that write formulas do not compute them, and the cells read as empty."""
    if not zipfile.is_zipfile(io.BytesIO(content)):
        return 0
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        try:
            sheets = ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet")
            links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
            (entry,) = (sheet for sheet in sheets if sheet.get("name") == title)
            (key,) = (value for attribute, value in entry.items() if attribute.endswith("}id"))
            (path,) = (link.attrib["Target"] for link in links if link.get("Id") == key)
            cells = archive.read(path[1:] if path.startswith("/") else f"xl/{path}")
        except (KeyError, ValueError, ElementTree.ParseError):  # Another kind of workbook, such as OpenDocument.
            return 0
    return len(_UNCOMPUTED.findall(cells)) if b"<f" in cells else 0


def _restore_durations(rows: list[list[Any]]) -> None:
    """Among times of day, a cell of 24 hours or more comes as a date in 1900, where Excel's days begin."""
    for number, column in enumerate(zip(*rows, strict=True)):
        kinds = set(map(type, column))
        for row in rows if datetime.time in kinds and len(kinds) > 1 else ():
            if isinstance(cell := row[number], datetime.date) and cell.year < 1904:
                # Excel counts a 29 February 1900.
                zero = "1899-12-31" if (cell.year, cell.month) < (1900, 3) else "1899-12-30"
                row[number] = pd.Timestamp(cell) - pd.Timestamp(zero)


def _sheet(book: CalamineWorkbook, title: str) -> CalamineSheet:
    try:
        return book.get_sheet_by_name(title, load_merged_cells=True)
    except MergedCellsNotSupported:  # OpenDocument
        return book.get_sheet_by_name(title, load_merged_cells=False)


def _named(name: str, book: CalamineWorkbook, sheet: str | int) -> str:
    """The sheet of this name or, failing that, of this number, counting from 1."""
    known = {str(number): title for number, title in enumerate(book.sheet_names, 1)}
    known |= {fold(title): title for title in book.sheet_names}
    if fold(sheet) not in known:
        raise InputError(f"{name} has no sheet {sheet!r}. {suggestion(str(sheet), book.sheet_names)}")
    return known[fold(sheet)]


def _choose(name: str, book: CalamineWorkbook, columns: Sequence[str] | None) -> tuple[str, list[str]]:
    """The one sheet that holds data, beside any that hold notes or a code book."""
    shown = (SheetTypeEnum.WorkSheet, SheetVisibleEnum.Visible)
    titles = [sheet.name for sheet in book.sheets_metadata if (sheet.typ, sheet.visible) == shown] or book.sheet_names
    if not titles:
        raise InputError(f"{name} has no sheets.")
    tables = {}
    for title in titles if len(titles) > 1 else ():
        try:
            tables[title] = _table(name, _sheet(book, title), columns, SAMPLE_ROWS).frame
        except InputError:
            continue
    sizes = {title: sum(map(is_numeral, table.to_numpy().flat)) for title, table in tables.items()}
    if not any(sizes.values()):
        return titles[0], []
    keyed = [title for title in tables if sizes[title] and conventional(tables[title], SUBJECTS)]
    best = max(keyed or tables, key=sizes.__getitem__)
    names = set(map(fold, tables[best].columns)) - {""}
    rivals = [
        title
        for title, table in tables.items()
        if title in keyed
        or (sizes[title] and 2 * len(names.intersection(map(fold, table.columns))) > len(names))
        or (not keyed and 2 * sizes[title] > sizes[best])
    ]
    if len(rivals) > 1:
        raise InputError(f"{name} has data on the sheets {listed(map(repr, rivals))}. Name one with sheet= (--sheet).")
    return best, [f"Read the sheet {best!r} and left out {listed(repr(title) for title in titles if title != best)}."]


def _table(name: str, sheet: CalamineSheet, columns: Sequence[str] | None, most: int | None = None) -> Source:
    """A sheet's cells as text, so that they are understood just as those of a text file are."""
    top, left = sheet.start or (0, 0)
    values = sheet.to_python(nrows=most, preserve_errors=True)
    _restore_durations(values)
    rows = [[cell.value if isinstance(cell, CellError) else as_text(cell) for cell in row] for row in values]
    # Cells merged down a column, such as an ID over its visits, all hold the value that is shown.
    for (first, column), (last, _) in sheet.merged_cell_ranges or ():
        if first >= top and 0 <= column - left < sheet.width:
            for row in rows[first - top + 1 : last - top + 1]:
                row[column - left] = rows[first - top][column - left]
    header = find_header(name, [[]] * top + rows[:SAMPLE_ROWS], columns)
    if len(header.names) != sheet.width:
        raise InputError(f"{name} has {sheet.width} columns, but {len(header.names)} names were given.")
    index = pd.RangeIndex(header.skip + 1, top + len(rows) + 1)
    cells, remarks = drop_remarks(pd.DataFrame(rows[header.skip - top :], index, header.names, dtype="str"))
    return Source(name, cells, (*header.notes, *remarks))
