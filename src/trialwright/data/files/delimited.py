"""Text files: separated by commas, semicolons, tabs or bars, or aligned with spaces."""

import codecs
import csv
import io
import re
from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any

import chardet
import clevercsv
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from trialwright.data.columns import NUMBER, matching, texts_of
from trialwright.data.files.header import SAMPLE_ROWS, Header, find_header
from trialwright.data.files.loans import Loan
from trialwright.data.files.packing import gather
from trialwright.data.files.remarks import drop_remarks
from trialwright.data.files.source import MOST_ROWS, Source, check_size
from trialwright.data.names import counted
from trialwright.errors import InputError

# A table has too few letters to tell one national code page from another, so those are for `encoding=` to name.
_ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
_SEPARATORS = [",", ";", "\t", "|", " "]
_SAMPLE_BYTES = 1 << 18


def read_delimited(
    name: str, content: bytes, separator: str | None, encoding: str | None, columns: Sequence[str] | None
) -> Source:
    content, notes = _as_utf8(name, content, encoding)
    if len(content) > MOST_ROWS:
        check_size(name, (content.count(b"\n") or content.count(b"\r")) - 1)
    separator = separator or _separator(_opening(content))
    if len(separator) != 1 or not separator.isascii() or separator in '"\r\n\0':
        raise InputError(f"The separator must be one character, such as ';', not {separator!r}.")
    # Aligned columns become fields with one space between them.
    fields = content
    if separator == " ":
        fields = "\n".join(" ".join(line.split()) for line in io.StringIO(content.decode(), None)).encode()
    try:
        header, offset = _header(name, _opening(fields), separator, columns)
        cells, widths = _cells(name, fields, offset, separator, header)
    except (csv.Error, pa.ArrowInvalid) as error:
        raise InputError(f"{name} is not a readable table ({str(error)[:200]}). Is a quote left open?") from error
    cells, remarks = drop_remarks(cells.set_axis(header.names, axis=1))
    ragged = _ragged(cells, widths, separator)
    if len(ragged):
        aligned = _by_position(content.decode(), header, cells.index) if separator == " " else None
        if aligned is None:
            raise InputError(
                f"Row {ragged.index[0]} of {name} has {counted(ragged.iloc[0], 'value')}, but the header names "
                f"{counted(len(header.names), 'column')}. Give each row a value for each column (a dot if it is "
                f"missing), and put quotes around any value that holds a {separator!r}."
            )
        cells = aligned
    is_table = content[:100].lstrip().startswith(b"TABLE NO.")
    return Source(name, cells, (*notes, *header.notes, *remarks), separator, is_nonmem_table=is_table)


def _as_utf8(name: str, content: bytes, given: str | None) -> tuple[bytes, list[str]]:
    # Unless all are ASCII, all the bytes are looked at, since a file's only accent can be in its last row.
    most = _SAMPLE_BYTES if content.isascii() else len(content) + 1
    options: Any = {"max_bytes": most, "include_encodings": _ENCODINGS, "no_match_encoding": None}
    encoding = given or chardet.detect(content, **options)["encoding"]
    if encoding is None:
        raise InputError(
            f"{name} is a binary file of no kind that can be read (Excel, SAS, SPSS, Stata, Parquet), or text in an "
            "unusual encoding. Save it as CSV, or pass encoding= (--encoding), such as cp1251 or shift_jis."
        )
    try:
        converted = content if encoding == "ascii" and not given else content.decode(encoding).encode()
    except (LookupError, UnicodeError) as error:
        raise InputError(f"{name} cannot be read as {encoding}: {error}.") from error
    notes = []
    if not given and encoding == "Windows-1252" and not content.isascii():
        notes.append("The file was read as Windows-1252. If its labels look wrong, pass encoding= (--encoding).")
    # Old programs end a file with Ctrl-Z.
    return converted.removeprefix(codecs.BOM_UTF8).removesuffix(b"\x1a"), notes


def _opening(content: bytes) -> str:
    return content[:_SAMPLE_BYTES].decode(errors="ignore")  # The cut may split a letter.


def _separator(text: str) -> str:
    lines = (" ".join(filter(None, line.split(" "))) for line in text[:32768].replace("\0", "").splitlines())
    sample = "\n".join(islice((line for line in lines if line and not line.startswith("# ")), 40))
    dialect = clevercsv.Detector().detect(sample, delimiters=_SEPARATORS)
    return (dialect and dialect.delimiter) or ","


def _header(name: str, text: str, separator: str, columns: Sequence[str] | None) -> tuple[Header, int]:
    """The header, and the number of bytes before the first row of data."""
    lines = io.StringIO(text, newline="").readlines()
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=separator == " " or ' "' in text[:65536])
    sample, ends = [], [0]
    for record in islice(reader, SAMPLE_ROWS):
        sample.append(record)
        ends.append(reader.line_num)
    header = find_header(name, sample, columns)
    names, body = header.names, [record for record in sample[header.skip :] if record]
    extra = {len(record) - len(names) for record in body}
    if extra == {1} and not any(record[-1].strip() for record in body):
        names = [*names, ""]  # A separator ends every row.
    elif extra == {-1} and names[0] in ("C", "#", "@"):
        names = names[1:]  # The header's comment mark stands apart, as in "C ID TIME DV".
    elif "$INPUT" in names[0].upper() and len(names[0].split()) == 1:
        names = [*names[1:], ""] if extra == {0} else names[1:]  # It was copied from a control stream.
    elif extra == {1} and all(record[0] == str(number) for number, record in enumerate(body, 1)):
        names = ["", *names]  # R's write.table gives its row numbers no name.
    return replace(header, names=names), len("".join(lines[: ends[header.skip]]).encode())


def _cells(name: str, content: bytes, offset: int, separator: str, header: Header) -> tuple[pd.DataFrame, pd.Series]:
    """The rows below the header, cut or padded to its width, and by row the width of each that had another."""
    width = len(header.names)
    if offset >= len(content):
        return pd.DataFrame(columns=range(width), dtype="str"), pd.Series(dtype=int)
    odd: dict[int, list[str]] = {}

    def set_aside(row: pa.csv.InvalidRow) -> str:
        odd[header.skip + row.number] = [row.text]
        return "skip"

    keys = [str(column) for column in range(width)]
    quoted = content.find(b'"', offset) >= 0
    # R puts quotes around all text, names included. Then a bare NA is a gap, and "NA" in quotes is a label.
    like_r = quoted and all(f'"{column}"'.encode() in content[:offset] for column in header.names if column)
    reading = pa.csv.ReadOptions(column_names=keys, use_threads=False, block_size=1 << 20)  # Threads lose row numbers.
    parsing = {"delimiter": separator, "newlines_in_values": quoted, "ignore_empty_lines": False}
    parsing["quote_char"] = quoted and '"'
    converting = pa.csv.ConvertOptions(
        check_utf8=False,
        column_types=dict.fromkeys(keys, pa.large_string()),
        null_values=["NA"],
        strings_can_be_null=like_r,
        quoted_strings_can_be_null=False,
    )

    def batches(loan: Loan) -> Generator[pa.RecordBatch, None, None]:
        yield from pa.csv.open_csv(
            pa.BufferReader(loan.of(memoryview(content)[offset:])),
            reading,
            pa.csv.ParseOptions(**parsing, invalid_row_handler=loan.of(partial(set_aside))),
            converting,
        )

    with Loan() as loan, closing(batches(loan)) as stream:
        cells = gather(stream, width)
    rows = pd.RangeIndex(header.skip + 1, header.skip + 1 + len(cells) + len(odd))
    cells.index = rows.difference(pd.Index(odd, dtype=int)) if odd else rows
    if quoted and f'{separator} "'.encode() in content[:_SAMPLE_BYTES]:
        cells = cells.astype("str").apply(lambda column: column.str.replace(r'^ +"(.*)" *$', r"\1", regex=True))
    records = {row: next(csv.reader(line, delimiter=separator, skipinitialspace=True)) for row, line in odd.items()}
    if records:
        fitted = [(record + [""] * width)[:width] for record in records.values()]
        cells = pd.concat([cells.astype("str"), pd.DataFrame(fitted, index=list(records), dtype="str")]).sort_index()
    if quoted:
        _check_quotes(name, cells, separator)
    widths = {row: len(record) for row, record in records.items() if len(record) < width or any(record[width:])}
    return cells, pd.Series(widths, dtype=int)


def _check_quotes(name: str, cells: pd.DataFrame, separator: str) -> None:
    """Refuses a value that holds whole rows, as one does when its closing quote is missing."""
    for _, column in cells.select_dtypes(exclude="number").items():
        for row, value in column[column.str.contains("\n", regex=False)].items():
            lines = value.splitlines()[1:]
            if any(line.count(separator) == cells.shape[1] - 1 and re.search(r"\d", line) for line in lines):
                raise InputError(f"Row {row} of {name} opens a quote that takes in the rows below it. Close the quote.")


def _ragged(cells: pd.DataFrame, widths: pd.Series, separator: str) -> pd.Series:
    """The widths of the rows whose values may be in the wrong columns. Text at the end of a row may be left off."""
    widths = widths[cells.index.get_indexer(widths.index) >= 0] if len(widths) else widths
    if separator == " " or not len(widths):
        return widths
    numeric = [column for column in range(cells.shape[1]) if matching(texts_of(cells.iloc[:, column]), NUMBER).any()]
    named = [column for column in numeric if cells.columns[column]]
    return widths[(widths > cells.shape[1]) | (widths <= max(named, default=0))]


def _by_position(text: str, header: Header, rows: pd.Index) -> pd.DataFrame | None:
    """An aligned table with blank cells or spaces in its labels, cut at its gutters; None if they miss its names."""
    lines = [line.rstrip("\n") for line in io.StringIO(text, None)]
    table = "\n".join(lines[row - 1] for row in [header.skip, *rows])
    cells = pd.read_fwf(io.StringIO(table), header=None, dtype="str", na_filter=False, infer_nrows=len(rows) + 1)
    names = [name.lstrip("#@ ") for name in cells.iloc[0]]
    if len(cells) != len(rows) + 1 or " ".join(names).split() != header.names or not all(names):
        return None
    if any(cells[column].str.fullmatch(r"[-\d.]+( +[-\d.]+)+").any() for column in cells):
        return None
    return cells.iloc[1:].set_axis(rows).set_axis(names, axis=1)
