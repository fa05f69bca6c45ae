"""Files that carry their own types: SAS, SPSS, Stata, Parquet and Arrow."""

import io
import re
from typing import Any

import pandas as pd
import pyarrow as pa

from trialwright.data.cells import stored_as_labels
from trialwright.data.names import tidy
from trialwright.data.source import Source, check_size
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
}


def binary_kind(content: bytes) -> str | None:
    return next((kind for kind, signature in _SIGNATURES.items() if re.match(signature, content)), None)


def read_arrow(name: str, content: bytes, kind: str) -> Source:
    import pyarrow.parquet

    try:
        if kind == "parquet":
            file = pyarrow.parquet.ParquetFile(pa.BufferReader(content))
            check_size(name, file.metadata.num_rows)
            table = file.read()
        else:
            table = pa.ipc.open_file(pa.BufferReader(content)).read_all()
        return from_arrow(name, table, first_row=1)
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise InputError(f"{name} is damaged: {error}") from error


def from_arrow(name: str, table: pa.Table, first_row: int) -> Source:
    check_size(name, table.num_rows)
    # Left to itself pandas turns integers with gaps into floats, which cannot hold an ID of 18 digits.
    integers = {pa.int64(): pd.Int64Dtype(), pa.uint64(): pd.UInt64Dtype()}
    frame = table.replace_schema_metadata().to_pandas(types_mapper=integers.get, date_as_object=False)
    return Source(name, frame.set_axis(frame.index + first_row), factors=stored_as_labels(frame))


def read_statistical(name: str, content: bytes, kind: str, encoding: str | None) -> Source:
    import pyreadstat

    def load(**options: Any) -> Any:
        return getattr(pyreadstat, f"read_{kind}")(io.BytesIO(content), encoding=encoding, **options)

    try:
        check_size(name, load(metadataonly=True)[1].number_rows or 0)
        frame, about = load(dates_as_pandas_datetime=True)
    except UnicodeError as error:
        raise InputError(f"The text in {name} is not UTF-8. Pass encoding= (--encoding), such as cp1252.") from error
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, OverflowError, TypeError) as error:
        raise InputError(f"{name} cannot be read: {error}. Is it damaged, or does it need encoding=?") from error
    single = [column for column, stored in about.readstat_variable_types.items() if stored == "float"]
    frame = frame.astype(dict.fromkeys(single, "float32")).set_axis(frame.index + 1)
    titles = {column: tidy(label) for column, label in about.column_names_to_labels.items() if label and label.strip()}
    texts = frozenset(column for column, stored in about.readstat_variable_types.items() if stored == "string")
    return Source(name, frame, value_labels=about.variable_value_labels, titles=titles, factors=texts)
