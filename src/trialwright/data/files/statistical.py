"""SAS, SPSS and Stata files."""

import datetime
import io
import re
from typing import Any

import pandas as pd
import pyreadstat

from trialwright.data.files.cells import as_text
from trialwright.data.files.source import Source, check_size
from trialwright.data.names import counted, fold, listed, tidy
from trialwright.errors import InputError

# A transport file is in records of 80 bytes: three for the library, then each data set, whose third has its name.
_RECORD = 80
_MEMBER = re.compile(rb"HEADER RECORD\*{7}MEMB(ER|V8)  HEADER RECORD!{7}")


def read_statistical(name: str, content: bytes, kind: str, encoding: str | None, sheet: str | int | None) -> Source:
    content = _member(name, content, sheet) if kind == "xport" else content
    # A portable file states its own character set, and neither it nor a transport file hands over missing codes.
    always = {} if kind == "por" else {"encoding": encoding}
    codes = {} if kind in ("por", "xport") else {"user_missing": True}

    def load(**options: Any) -> Any:
        return getattr(pyreadstat, f"read_{kind}")(io.BytesIO(content), **always, **options)

    try:
        check_size(name, load(metadataonly=True)[1].number_rows or 0)
        frame, about = load(**codes)
        notes = _blank_missing_codes(frame, about)
        for column in [column for column, values in frame.items() if _holds(values, datetime.date)]:
            frame[column] = frame[column].astype("datetime64[us]")
        if clocks := [column for column, values in frame.items() if _holds(values, datetime.time)]:
            # As times of day they would start again at 24 hours. Stata counts milliseconds, the others seconds.
            stored = load(usecols=clocks, disable_datetime_conversion=True)[0] / (1000 if kind == "dta" else 1)
            for column in clocks:
                frame[column] = pd.to_timedelta(stored[column], unit="s").map(as_text, na_action="ignore")
    except UnicodeError as error:
        raise InputError(f"The text in {name} is not UTF-8. Pass encoding= (--encoding), such as cp1252.") from error
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, OverflowError, TypeError) as error:
        raise InputError(f"{name} cannot be read: {error}. Is it damaged, or does it need encoding=?") from error
    types = about.readstat_variable_types
    single = [column for column, stored in types.items() if stored == "float" and frame[column].dtype.kind == "f"]
    return Source(
        name,
        frame.astype(dict.fromkeys(single, "float32")).set_axis(frame.index + 1),
        notes,
        value_labels=about.variable_value_labels,
        titles={column: tidy(label) for column, label in about.column_names_to_labels.items() if tidy(label or "")},
        factors=frozenset(column for column, stored in types.items() if stored == "string"),
    )


def _holds(column: pd.Series, kind: type) -> bool:
    return column.dtype == object and any(isinstance(value, kind) for value in column.dropna().iloc[:1])


def _blank_missing_codes(frame: pd.DataFrame, about: Any) -> tuple[str, ...]:
    """Makes gaps of SPSS's missing values, and of SAS's and Stata's .A to .Z; and counts them."""
    counts = {}
    for name, column in frame.items():
        coded = column.isin(about.missing_user_values.get(name, ()))
        for limits in about.missing_ranges.get(name, ()):
            coded |= column.between(limits["lo"], limits["hi"])
        if coded.any():
            frame[name], counts[name] = column.mask(coded).infer_objects(), int(coded.sum())
    found = listed(f"{counted(count, 'value')} of {name}" for name, count in counts.items())
    return (f"Missing as the file declares: {found}.",) if counts else ()


def _member(name: str, content: bytes, sheet: str | int | None) -> bytes:
    """A transport file with just one of its data sets, since the reader would take the next for more rows."""
    headers = [found for found in _MEMBER.finditer(content) if found.start() % _RECORD == 0]
    if len(headers) < 2:
        return content
    members, ends = {}, [*(found.start() for found in headers[1:]), len(content)]
    for header, end in zip(headers, ends, strict=True):
        at = header.start() + 2 * _RECORD + 8
        title = content[at : at + (32 if header[1] == b"V8" else 8)].decode("latin-1").strip()
        members[title] = slice(header.start(), end)
    known = {str(number): title for number, title in enumerate(members, 1)} | {fold(title): title for title in members}
    if sheet is None or fold(sheet) not in known:
        raise InputError(f"{name} holds the data sets {listed(map(repr, members))}. Name one with sheet= (--sheet).")
    return content[: headers[0].start()] + content[members[known[fold(sheet)]]]
