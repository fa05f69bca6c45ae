"""Tables as an Excel workbook. A label is always written as text, so none can become a formula or a link."""

import math
import os
from collections.abc import Mapping
from itertools import chain
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xlsxwriter

from trialwright.errors import InputError
from trialwright.output.files import check_mark, whole_file

_MARK = "Results of a trialwright decision model"
_MOST_COLUMNS = 16_384
_WIDTHS = (12, 45)  # in characters


def write_workbook(path: str | os.PathLike[str], sheets: Mapping[str, Mapping[str, pd.DataFrame | str]]) -> None:
    """Each sheet has its tables one below the other, under their titles."""
    with whole_file(path) as scratch:
        if scratch.suffix.lower() != ".xlsx":
            raise InputError(f"A workbook's name ends in .xlsx, and {Path(path).name} does not.")
        check_mark(Path(path), _MARK, "a workbook of results")
        options = {"constant_memory": True, "tmpdir": str(scratch.parent), "use_zip64": True}
        with scratch.open("wb") as file, xlsxwriter.Workbook(file, options) as book:
            book.set_properties({"comments": _MARK})
            bold = book.add_format({"bold": True})
            for name, tables in sheets.items():
                _write_sheet(book.add_worksheet(name), tables, bold)


def _write_sheet(sheet: Any, tables: Mapping[str, pd.DataFrame | str], bold: Any) -> None:
    row, widths = 0, dict[int, int]()
    for title, frame in tables.items():
        sheet.write_string(row, 0, title, bold)
        if isinstance(frame, str):
            sheet.write_string(row + 1, 0, frame)
            row += 3
            continue
        header = [*frame.index.names, *frame.columns]
        if len(header) > _MOST_COLUMNS:
            raise InputError(f"That would be {len(header):,} columns, and Excel has {_MOST_COLUMNS:,}. Pass draws=0.")
        rows = frame.reset_index(allow_duplicates=True).itertuples(index=False, name=None)
        for offset, values in enumerate(chain([header], rows), start=1):
            for column, value in enumerate(values):
                if isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value):
                    sheet.write_number(row + offset, column, value, bold if offset == 1 else None)
                elif not (value is None or (isinstance(value, float | np.floating) and np.isnan(value))):
                    sheet.write_string(row + offset, column, str(value), bold if offset == 1 else None)
                    widths[column] = max(widths.get(column, 0), len(str(value)) + 2)
        row += len(frame) + 3
    for column, width in widths.items():
        sheet.set_column(column, column, int(np.clip(width, *_WIDTHS)))
