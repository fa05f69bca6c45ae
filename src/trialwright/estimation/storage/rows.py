"""The data themselves, for a fit that is saved with them."""

from typing import Any

import numpy as np
import pandas as pd

from trialwright.data import Data
from trialwright.data.tidy.origin import Origin
from trialwright.estimation.storage import values


def write(data: Data) -> dict[str, Any]:
    frame, origin = data.frame, data.origin
    return {
        "index": _write_column(frame.index.to_series()),
        "columns": [[str(name), _write_column(column)] for name, column in frame.items()],
        "endpoints": list(data.endpoints),
        "start_given": data.start_given,
        "repeats": data.repeats,
        "notes": list(data.notes),
        "long": list(origin.long or ()),
        "source_rows": [[name, _write_column(index.to_series())] for name, index in origin.rows.items()],
        "baselines": [list(item) for item in origin.baselines.items()],
        "added": None if origin.added is None else np.flatnonzero(origin.added).tolist(),
        "value_labels": [
            [name, [[values.written(code), text] for code, text in labels.items()]]
            for name, labels in origin.value_labels.items()
        ],
        "factors": sorted(origin.factors),
        "titles": [list(item) for item in origin.titles.items()],
        "population": list(origin.population),
    }


def _write_column(column: pd.Series) -> dict[str, Any]:
    kinds = {"f": "number", "i": "whole", "u": "whole", "b": "truth", "M": "date"}
    column = column.astype(object).infer_objects() if isinstance(column.dtype, pd.CategoricalDtype) else column
    kind = kinds.get(column.dtype.kind, "text")
    cell: Any = {"number": values.written, "whole": int, "truth": bool}.get(kind, str)
    return {
        "type": kind,
        "values": [None if gap else cell(value) for value, gap in zip(column, column.isna(), strict=True)],
    }


def read(entry: Any, keys: dict[str, Any]) -> Data:
    """`keys` names the columns of subject, time and arm."""
    frame = pd.DataFrame(values.by_name(_read_column, entry["columns"])).set_axis(
        pd.Index(_read_column(entry["index"]))
    )
    added = None
    if entry["added"] is not None:
        added = np.isin(np.arange(len(frame)), values.each(values.whole, entry["added"]))
    long = values.each(values.name, entry["long"])
    origin = Origin(
        "the saved data",
        (long[0], long[1]) if long else None,
        {name: pd.Index(rows) for name, rows in values.by_name(_read_column, entry["source_rows"]).items()},
        values.by_name(values.name, entry["baselines"]),
        added,
        value_labels=values.by_name(
            lambda labels: {values.number(code): values.name(text) for code, text in labels}, entry["value_labels"]
        ),
        from_first_row=keys.get("from_first_row", False),
        # These three are absent from the first release's files.
        titles=values.by_name(values.name, entry.get("titles", [])),
        factors=frozenset(values.each(values.name, entry.get("factors", []))),
        population=tuple(values.each(lambda text: values.typed(text, str), entry.get("population", []))),
    )
    endpoints = tuple(values.each(values.name, entry["endpoints"]))
    needed = [*keys["subject"], *filter(None, [keys["time"], keys["arm"]]), *endpoints]
    if (
        not keys["subject"]
        or not set(needed) <= set(frame)
        or any(len(own) != len(frame) for own in origin.rows.values())
    ):
        raise values.Malformed("the data lack a column or some rows")
    return Data(
        frame,
        tuple(keys["subject"]),
        keys["time"],
        keys["arm"],
        tuple(values.each(lambda note: values.typed(note, str), entry["notes"])),
        values.typed(entry["start_given"], bool),
        values.typed(entry["repeats"], bool),
        endpoints,
        origin,
    )


def _read_column(entry: Any) -> Any:
    cells = values.typed(entry["values"], list)
    gaps = any(cell is None for cell in cells)
    kind = values.one_of(entry["type"], ("number", "whole", "truth", "date", "text"), "a type of column")
    if kind == "number":
        return np.array([np.nan if cell is None else values.number(cell) for cell in cells], dtype=float)
    expected, dtype = {
        "whole": (int, "Int64" if gaps else "int64"),
        "truth": (bool, "boolean" if gaps else "bool"),
    }.get(kind, (str, "str"))
    if any(cell is not None and type(cell) is not expected for cell in cells):
        raise values.Malformed(f"a column of the type {kind!r} holds something else")
    column = pd.Series(cells, dtype=dtype)
    return (pd.to_datetime(column, format="ISO8601") if kind == "date" else column).array
