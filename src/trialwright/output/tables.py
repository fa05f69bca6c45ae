"""A table as a study report has it: a title, columns of text and footnotes; for a terminal, Word or Excel."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from textwrap import fill, wrap
from typing import TYPE_CHECKING, Any

from trialwright.errors import InputError
from trialwright.output.files import check_folder, check_mark, whole_file
from trialwright.output.text import Printed, printable

if TYPE_CHECKING:
    import pandas as pd

_MARK = "Tables written by trialwright"  # in a file's properties
_PORTRAIT_CHARACTERS = 105  # that fit across a page


@dataclass(frozen=True, eq=False, repr=False)
class StudyTable(Printed):
    """`frame` is all text. Its first `labels` columns are words, and a block starts where the first has any."""

    title: str
    frame: "pd.DataFrame"
    labels: int = 1
    notes: Sequence[str] = ()

    def save(self, path: str | os.PathLike[str]) -> None:
        """As Word (.docx) or Excel (.xlsx)."""
        save_tables([self], path)

    @property
    def rows(self) -> list[list[str]]:
        """The headings first."""
        return [[_cell(text) for text in row] for row in (self.frame.columns, *self.frame.itertuples(index=False))]

    @property
    def widths(self) -> list[int]:
        return [max(map(len, column)) for column in zip(*self.rows, strict=True)]

    @property
    def openings(self) -> list[bool]:
        """Which rows start a block other than the first, in a table that has blocks."""
        firsts = [bool(row[0]) for row in self.rows]
        return [k > 1 and first and not all(firsts) for k, first in enumerate(firsts)]

    def __str__(self) -> str:
        widths, lines = self.widths, []
        for row, opens in zip(self.rows, self.openings, strict=True):
            cells = (f"{text:{'<' if k < self.labels else '>'}{widths[k]}}" for k, text in enumerate(row))
            lines += [""] * opens + ["  ".join(cells).rstrip()]
        rule = "-" * (sum(widths) + 2 * len(widths) - 2)
        notes = (fill(_cell(note), max(len(rule), 80), break_on_hyphens=False) for note in self.notes)
        return "\n".join([_cell(self.title), rule, lines[0], rule, *lines[1:], rule, *notes])


def check_destination(path: str | os.PathLike[str]) -> None:
    if (target := Path(path)).suffix.lower() not in _WRITERS:
        raise InputError(f"Tables are written to Word or Excel, so the name must end in .docx or .xlsx, not {target}.")
    check_folder(target)
    check_mark(target, _MARK, "a file of trialwright's tables")


def save_tables(tables: Sequence[StudyTable], path: str | os.PathLike[str]) -> None:
    """Each on its own page or sheet."""
    check_destination(path)
    with whole_file(path) as scratch:
        _WRITERS[scratch.suffix.lower()](tables, scratch)


def _cell(text: object) -> str:
    """On one line, and without the characters that XML cannot hold."""
    line = printable(text).replace("\n", " ").replace("\ufffe", "").replace("\uffff", "")
    return line.encode(errors="backslashreplace").decode()


def _write_word(tables: Sequence[StudyTable], path: Path) -> None:
    from datetime import UTC, datetime

    import docx
    from docx.enum.section import WD_ORIENT
    from docx.enum.text import WD_ALIGN_PARAGRAPH
    from docx.oxml import OxmlElement
    from docx.oxml.ns import qn
    from docx.shared import Inches, Pt

    def rule(cell: Any, *edges: str) -> None:
        cell._tc.get_or_add_tcPr().append(borders := OxmlElement("w:tcBorders"))
        for edge in edges:
            borders.append(OxmlElement(f"w:{edge}", {qn("w:val"): "single", qn("w:sz"): "6"}))

    document = docx.Document()
    properties, style, page = document.core_properties, document.styles["Normal"], document.sections[0]
    properties.comments, properties.author = _MARK, ""
    properties.created = properties.modified = datetime.now(UTC)
    style.font.name, style.font.size = "Times New Roman", Pt(10)
    style.paragraph_format.space_after, style.paragraph_format.line_spacing = Pt(0), 1
    page.left_margin = page.right_margin = Inches(1)
    if is_wide := any(sum(own.widths) + 3 * len(own.widths) > _PORTRAIT_CHARACTERS for own in tables):
        page.orientation, page.page_width, page.page_height = WD_ORIENT.LANDSCAPE, Inches(11), Inches(8.5)
    for number, own in enumerate(tables):
        title, rows, shares = document.add_paragraph(), own.rows, [width + 4 for width in own.widths]
        title.add_run(_cell(own.title)).bold = True
        title.paragraph_format.page_break_before, title.paragraph_format.space_after = number > 0, Pt(6)
        grid = document.add_table(len(rows), len(shares))
        grid.autofit = False
        for column, share in zip(grid.columns, shares, strict=True):
            column.width = Inches((9 if is_wide else 6.5) * share / sum(shares))
        grid.rows[0]._tr.get_or_add_trPr().append(OxmlElement("w:tblHeader"))  # repeats it on each page
        for r, (line, texts, opens) in enumerate(zip(grid.rows, rows, own.openings, strict=True)):
            for k, (cell, text) in enumerate(zip(line.cells, texts, strict=True)):
                cell.width, paragraph = grid.columns[k].width, cell.paragraphs[0]
                paragraph.add_run(text).bold = r == 0
                paragraph.alignment = WD_ALIGN_PARAGRAPH.LEFT if k < own.labels else WD_ALIGN_PARAGRAPH.CENTER
                paragraph.paragraph_format.space_before = Pt(7 if opens else 1)
                if r in (0, len(rows) - 1):
                    rule(cell, *(["top"] * (r == 0)), "bottom")
        for note in own.notes:
            document.add_paragraph().add_run(_cell(note)).font.size = Pt(8)
    document.save(str(path))


def _write_excel(tables: Sequence[StudyTable], path: Path) -> None:
    """Every cell is written as text, so that none is taken for a formula."""
    from io import BytesIO

    import xlsxwriter

    def paragraph(sheet: Any, table: StudyTable, row: int, text: str, bold: bool = False) -> None:
        """Wrapped to the table's width. Excel does not fit a merged cell's height to its text."""
        style, widths = book.add_format({"bold": bold, "text_wrap": True, "valign": "top"}), table.widths
        sheet.merge_range(row, 0, row, len(widths) - 1, "", style)
        sheet.write_string(row, 0, _cell(text), style)
        sheet.set_row(row, 15 * len(wrap(_cell(text), sum(widths) + 2 * len(widths))))

    with xlsxwriter.Workbook(content := BytesIO(), {"in_memory": True}) as book:
        book.set_properties({"comments": _MARK})
        for number, own in enumerate(tables, 1):
            sheet, rows = book.add_worksheet(f"Table {number}"), own.rows
            sheet.hide_gridlines(2)
            paragraph(sheet, own, 0, own.title, bold=True)
            for r, texts in enumerate(rows):
                edges = {"bold": r == 0, "top": int(r == 0), "bottom": int(r in (0, len(rows) - 1)), "num_format": "@"}
                words, numbers = (book.add_format(edges | {"align": side}) for side in ("left", "center"))
                for k, text in enumerate(texts):
                    sheet.write_string(r + 2, k, text, words if k < own.labels else numbers)
            for k, width in enumerate(own.widths):
                sheet.set_column(k, k, width + 3)
            for r, note in enumerate(own.notes, len(rows) + 3):
                paragraph(sheet, own, r, note)
            sheet.fit_to_pages(1, 0)
            sheet.ignore_errors({"number_stored_as_text": "A1:XFD1048576"})
            sheet.freeze_panes(3, 0)
    path.write_bytes(content.getvalue())


_WRITERS = {".docx": _write_word, ".xlsx": _write_excel}
