"""CDISC's Dataset-JSON: versions 1.0 and 1.1, and the form of 1.1 that has a line for each row."""

import json
from typing import Any

import pandas as pd

from trialwright.data.files.source import Source, check_size
from trialwright.data.names import tidy
from trialwright.errors import InputError


def read_dataset_json(name: str, content: bytes) -> Source:
    try:
        columns, rows = _columns_and_rows(content.decode("utf-8-sig").strip())
        check_size(name, len(rows))
        if ragged := [number for number, row in enumerate(rows, 1) if len(row) != len(columns)]:
            raise InputError(f"Row {ragged[0]} of {name} does not have a value for each of its columns.")
        names = [column["name"] for column in columns]
        frame = pd.DataFrame(rows, pd.RangeIndex(1, len(rows) + 1), names, dtype=object).infer_objects()
        titles = {column["name"]: tidy(column["label"]) for column in columns if column.get("label")}
        texts = [column["name"] for column in columns if column.get("dataType", column.get("type")) == "string"]
    except InputError:
        raise
    except (json.JSONDecodeError, UnicodeError, RecursionError) as error:
        raise InputError(f"{name} is damaged JSON: {error}.") from error
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise InputError(f"{name} is JSON, but not one table of CDISC's Dataset-JSON. Save it as CSV.") from error
    # Version 1.0 numbers the rows in a column of its own.
    frame = frame.drop(columns="ITEMGROUPDATASEQ", errors="ignore")
    return Source(name, frame, titles=titles, factors=frozenset(texts))


def _columns_and_rows(text: str) -> tuple[list[dict[str, Any]], list[list[Any]]]:
    about, end = json.JSONDecoder().raw_decode(text)
    if "columns" in about:
        lines = [json.loads(line) for line in text[end:].split("\n") if line.strip()]
        rows = about.get("rows") or lines
        if about.get("records", len(rows)) != len(rows):
            raise json.JSONDecodeError(f"it has {len(rows):,} of its {about['records']:,} records", text, len(text))
        return about["columns"], rows
    (table,) = (about.get("clinicalData") or about["referenceData"])["itemGroupData"].values()
    return table["items"], table["itemData"]
