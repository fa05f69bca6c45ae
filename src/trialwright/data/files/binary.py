"""Telling a file's kind, and reading Parquet and Arrow."""

import re

import pandas as pd
import pyarrow as pa

from trialwright.data.files.cells import stored_as_labels
from trialwright.data.files.source import Source, check_size
from trialwright.errors import InputError

# A file is known by its first bytes, since its ending can mislead: NONMEM's text files end in .dta, as Stata's do.
_SIGNATURES = {
    "xport": rb"HEADER RECORD\*{7}LIB",
    "sas7bdat": rb"\x00{12}\xc2\xea\x81\x60",
    "sav": rb"\$FL[23]",
    "dta": rb"<stata_dta>|[\x66-\x73][\x01\x02]\x01",
    "parquet": rb"PAR1[\x00-\x1f]",
    "arrow": rb"ARROW1\x00",
    "workbook": rb"PK\x03\x04|\xd0\xcf\x11\xe0",
    "por": rb"(?s).{0,160}SPSS PORT FILE.{200,420}SPSSPORT|.{400,480}SPSSPORT",
    "json": rb'(\xef\xbb\xbf)?\s*(\{\s*"[^"]*"\s*:|\[\s*[\[{])',
}
# Kinds that are not read, with what to do.
_REFUSED = {
    rb"RD[XAB][23]\n|[XB]\n\x00\x00\x00[\x02\x03]|A\n[23]\n\d+\n": (
        "an R data file (.rds or .rda), which is not supported. In R, save the table with write.csv."
    ),
    rb"\*\*COMPRESSED\*\*|LIB CONTROL": "a SAS CPORT file, which is not supported. Export it with the XPORT engine.",
}


def binary_kind(name: str, content: bytes) -> str | None:
    """None for text. Refuses, by name, the kinds that are known and not read."""
    for signature, kind in _REFUSED.items():
        if re.match(signature, content):
            raise InputError(f"{name} is {kind}")
    return next((kind for kind, signature in _SIGNATURES.items() if re.match(signature, content)), None)


def read_arrow(name: str, content: bytes, kind: str) -> Source:
    import pyarrow.parquet

    # In Arrow's own memory, which its threads can free without the GIL; see `loans`. A table may keep parts of it.
    copy = pa.allocate_buffer(len(content))
    pa.FixedSizeBufferWriter(copy).write(content)
    try:
        if kind == "parquet":
            file = pyarrow.parquet.ParquetFile(pa.BufferReader(copy))
            check_size(name, file.metadata.num_rows)
            table = file.read()
        else:
            table = pa.ipc.open_file(pa.BufferReader(copy)).read_all()
        return from_arrow(name, table, first_row=1)
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise InputError(f"{name} is damaged: {error}") from error


def from_arrow(name: str, table: pa.Table, first_row: int) -> Source:
    check_size(name, table.num_rows)
    # Left to itself pandas turns integers with gaps into floats, which cannot hold an ID of 18 digits.
    integers = {pa.int64(): pd.Int64Dtype(), pa.uint64(): pd.UInt64Dtype()}
    frame = table.replace_schema_metadata().to_pandas(types_mapper=integers.get, date_as_object=False)
    return Source(name, frame.set_axis(frame.index + first_row), factors=stored_as_labels(frame))
