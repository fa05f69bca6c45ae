"""Any supported file or frame as a plain, clean table."""

import bz2
import gzip
import io
import lzma
import os
import re
import zlib
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from trialwright.data.columns import is_numeric
from trialwright.data.dates import without_zones
from trialwright.data.files import binary
from trialwright.data.files.cells import as_text, clean_columns, stored_as_labels
from trialwright.data.files.dataset_json import read_dataset_json
from trialwright.data.files.source import Source, check_size
from trialwright.data.names import as_list, find_column, fold, tidy, without_nonmem_marks
from trialwright.errors import InputError

# By their first bytes, since R's files and Dataset-JSON's .dsjc are compressed without saying so in their names.
_COMPRESSIONS: dict[bytes, Callable[[bytes], bytes]] = {
    rb"\x1f\x8b\x08": gzip.decompress,
    rb"\x78[\x01\x9c\xda]": zlib.decompress,
    rb"BZh\d1AY&SY": bz2.decompress,
    rb"\xfd7zXZ\x00": lzma.decompress,
    rb"\x28\xb5\x2f\xfd": lambda content: pa.CompressedInputStream(pa.BufferReader(content), "zstd").read(),
}


def read_table(
    source: Any,
    *,
    missing: Any = None,
    sheet: str | int | None = None,
    columns: Sequence[str] | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
) -> pd.DataFrame:
    """A file or a frame as a table of numbers and labels, with the options of `read` but no subjects or times.

    Its index is the file's own row number, or a frame's own index. `attrs["notes"]` says what was left out.

    Text may have commas, semicolons, tabs, bars or aligned spaces, and be .gz, .bz2, .xz or .zst. UTF-8, UTF-16 and
    Windows-1252 are found; other code pages need `encoding`. The header must be in the first 200 rows. A row with too
    many values is an error; so is one with too few, unless only text is left off its end. Two columns of one name
    become "score (column 3)" and "score (column 7)".

    Of a workbook, the sheet with the data is read; if several hold data, or a transport file has several data sets,
    name one. Cells merged down a column all take its value. Formulas with no stored value, and values that a file
    declares missing, are missing, and are counted except in .xpt and .por. Dataset-JSON may be of version 1.0 or 1.1,
    also as .ndjson or .dsjc. A named pandas index counts as columns, and the 5.4e-79 of `pandas.read_sas` is zero.

    In a file that quotes all its text, as R does, a bare NA is missing. None and #DIV/0! are text. TRUE and FALSE are 1
    and 0. Fortran's 1.2340-100 and 2.5D+01 are numbers. Where nothing shows what 1.234 or 1,234 means, the decimal mark
    is a comma in a file of semicolons and a point in any other, and a value with the other mark is an error. Numbers of
    16 digits or more are labels. Labels that differ in case alone are merged, but for genotypes such as Aa and aa.
    """
    loaded = load(source, sheet, columns, separator, encoding)
    frame, notes = clean_columns(loaded, (), missing_codes(loaded.frame, missing), decimal)
    frame = without_zones(frame)
    for name, labels in loaded.value_labels.items():
        named = name in frame and frame[name].dropna().isin(list(labels)).all()
        if named and not {"yes", "no"}.issuperset(map(fold, labels.values())):
            frame[name] = frame[name].map(labels).astype("str")
    frame.attrs["notes"] = (*loaded.notes, *notes)
    return frame


def load(
    source: Any, sheet: str | int | None, columns: Sequence[str] | None, separator: str | None, encoding: str | None
) -> Source:
    """The source's cells under tidy, distinct names."""
    if isinstance(source, pd.DataFrame):
        loaded = _from_pandas(source)
    elif isinstance(source, Mapping):
        try:
            loaded = _from_pandas(pd.DataFrame(source))
        except ValueError as error:
            raise InputError(f"The columns do not make a table: {error}.") from error
    elif hasattr(source, "__arrow_c_stream__"):
        loaded = binary.from_arrow("the data", pa.table(source), first_row=0)
    else:
        name, content = _content(source)
        content = _unpacked(name, content)
        kind = binary.binary_kind(name, content)
        if kind == "workbook":
            from trialwright.data.files.workbooks import read_workbook

            loaded = read_workbook(name, content, sheet, columns)
        elif kind in ("parquet", "arrow"):
            loaded = binary.read_arrow(name, content, kind)
        elif kind == "json":
            loaded = read_dataset_json(name, content)
        elif kind:
            from trialwright.data.files.statistical import read_statistical

            loaded = read_statistical(name, content, kind, encoding, sheet)
        else:
            from trialwright.data.files.delimited import read_delimited

            decoded_already = isinstance(source, io.TextIOBase)
            loaded = read_delimited(name, content, separator, "utf-8" if decoded_already else encoding, columns)
    if loaded.frame.empty:
        raise InputError(f"There are no rows of data in {loaded.name}, only a header.")
    return replace(loaded, frame=_named(loaded.frame))


def _content(source: Any) -> tuple[str, bytes]:
    if hasattr(source, "read"):
        content = source.read()
        name = Path(str(getattr(source, "name", "the file"))).name
        return name, content.encode() if isinstance(content, str) else content
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"The data must be a path, an open file or a data frame, not {type(source).__name__}.")
    path = Path(os.path.expanduser(source))
    try:
        content = path.read_bytes()
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read {path}: {getattr(error, 'strerror', None) or error}.") from error
    return path.name, content


def _unpacked(name: str, content: bytes) -> bytes:
    for signature, unpack in _COMPRESSIONS.items():
        if re.match(signature, content):
            try:
                return unpack(content)
            except (OSError, EOFError, ValueError, zlib.error, lzma.LZMAError) as error:
                raise InputError(f"{name} is compressed, and damaged: {error}.") from error
    return content


def _from_pandas(frame: pd.DataFrame) -> Source:
    """A frame, with any named index as columns too."""
    check_size("the data", len(frame))
    frame = frame.copy(deep=False)
    for level, name in enumerate(frame.index.names):
        if name is not None and name not in frame.columns:
            frame[name] = frame.index.get_level_values(level)
    return Source("the data", frame.set_axis(frame.index.to_flat_index().rename(None)), factors=stored_as_labels(frame))


def _named(frame: pd.DataFrame) -> pd.DataFrame:
    """Drops columns with neither name nor values. Those that share a name get their numbers, so none is guessed."""
    columns: list[tuple[str, int, pd.Series]] = []
    for number, (written, column) in enumerate(frame.items(), 1):
        name = without_nonmem_marks(tidy(as_text(written)), number == 1)
        empty = not name and not is_numeric(column) and column.dropna().astype("str").str.strip().eq("").all()
        if not empty and not any(name == other and column.equals(values) for other, _, values in columns):
            columns.append((name, number, column))
    uses = Counter(name for name, _, _ in columns)
    named = {
        (name if uses[name] == 1 else f"{name} (column {number})") if name else f"column {number}": column.array
        for name, number, column in columns
    }
    return pd.DataFrame(named, index=frame.index, copy=False)


def missing_codes(frame: pd.DataFrame, missing: Any, keys: Collection[str] = ()) -> dict[str, list[object]]:
    """`missing=` as the codes of each column. A number given for all columns spares the `keys`: 999 can be an ID."""
    if isinstance(missing, Mapping):
        return {find_column(frame, name): as_list(codes) for name, codes in missing.items()}
    codes = as_list(missing)
    words = [code for code in codes if not as_text(code).lstrip("+-").replace(".", "", 1).isdigit()]
    return {name: words if name in keys else codes for name in frame.columns}
