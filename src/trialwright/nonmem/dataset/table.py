"""A data file to a table of numbers, as NM-TRAN reads it: by position, whatever its header, and 0 for a null."""

import re
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from trialwright.data.files.source import check_size
from trialwright.data.names import counted
from trialwright.errors import InputError
from trialwright.nonmem.dataset.clock import days, hours
from trialwright.nonmem.dataset.items import DATES, Condition, DataFormat
from trialwright.nonmem.files import lines_of
from trialwright.nonmem.remarks import Remarks, shortened

# Fortran's numbers, in which 2-1 is 0.2 and a sign alone is 0.
_NUMBER = re.compile(r"([+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+))(?:[EeDd]([+-]?[0-9]+)|([+-][0-9]+))?")
_SEPARATOR = r" *[,\t] *| +"
_QUOTED = r'"([\w.:+-]*)"'  # one item, as R and spreadsheets may write it
_NULLS = ("", ".")
_CLOCK_DECIMALS = 2


class Cells:
    """A file's records as text. `rows` are their line numbers."""

    def __init__(self, name: str, layout: DataFormat, rows: np.ndarray, records: pa.Array) -> None:
        self.name, self.layout, self.rows, self._records = name, layout, rows, records

    def take(self, kept: np.ndarray) -> "Cells":
        return Cells(self.name, self.layout, self.rows[kept], self._records.filter(pa.array(kept)))

    @property
    def widths(self) -> np.ndarray:
        return np.asarray(pc.list_value_length(self._records))

    def texts(self, position: int) -> tuple[np.ndarray, list[str]]:
        """A code for each record, and the distinct texts. A record that ends early has nulls."""
        there = self.widths > position
        starts = np.asarray(self._records.offsets)[:-1]
        cells = self._records.values.take(pa.array(starts + position, mask=~there)).fill_null("").dictionary_encode()
        return np.asarray(cells.indices), cells.dictionary.to_pylist()

    def parsed(self, position: int, parse: Callable[[str], float], what: str = "a number") -> np.ndarray:
        """`parse` raises ValueError for a text that is not what it should be."""
        codes, texts = self.texts(position)
        values = np.empty(len(texts))
        for code, text in enumerate(texts):
            try:
                values[code] = parse(text)
            except (ValueError, OverflowError):
                raise self._error(position, text, int((codes == code).argmax()), what) from None
        return values[codes]

    def numbers(self, position: int) -> np.ndarray:
        return self.parsed(position, self.number)

    def number(self, text: str) -> float:
        if text in _NULLS:
            return self.layout.null
        if text in ("+", "-"):
            return 0.0
        if not (parts := _NUMBER.fullmatch(text)) or np.isinf(
            value := float(f"{parts[1]}e{parts[2] or parts[3] or 0}")
        ):
            raise ValueError(text)
        return 0.0 if value in self.layout.missing else value

    def _error(self, position: int, text: str, record: int, what: str) -> InputError:
        label = self.layout.fields[position].name
        advice = f"A missing value is a dot, and an item of text is left out with {label}=DROP in $INPUT."
        if ";" in text:
            advice = "NM-TRAN separates items by commas, blanks or tabs, and not by semicolons."
        elif not record and not position:
            mark = "@" if text[:1].isalpha() else f"'{text[:1]}'"
            advice = f"If that line is a title or a header, add IGNORE={mark} to $DATA."
        return InputError(
            f"{label} is {shortened(text)!r} in line {self.rows[record]} of {self.name}, and must be {what}. {advice}"
        )


def read_table(path: Path, layout: DataFormat, remarks: Remarks) -> pd.DataFrame:
    """A column for each item that is not dropped. The index is the line in the file."""
    cells = _selected(_cells(path, layout, remarks), remarks)
    if not len(cells.rows):
        raise InputError(f"No record of {path.name} is left to read.")
    needed = max(k for k, own in enumerate(layout.fields) if not own.dropped) + 1
    if short := int((cells.widths < needed).sum()):
        remarks.note(f"{path.name} has fewer items than $INPUT in {counted(short, 'record')}. The rest are null.")
    kept = {own.name: k for k, own in enumerate(layout.fields) if not own.dropped and own.name not in DATES}
    columns = {name: cells.numbers(k) for name, k in kept.items() if name not in ("TIME", "II")}
    if "II" in kept:
        columns["II"] = _intervals(cells, kept["II"])
    if "TIME" in kept:
        columns["TIME"] = _times(cells, kept["TIME"], columns, remarks)
    return pd.DataFrame({name: columns[name] for name in kept}, index=cells.rows)


def _cells(path: Path, layout: DataFormat, remarks: Remarks) -> Cells:
    written = lines_of(path)
    check_size(path.name, len(written))
    lines, mark = pa.array(written, pa.large_string()), layout.comment_mark
    comments = pc.match_substring_regex(lines, r"^\s*[A-Za-z@#]") if mark == "@" else pc.starts_with(lines, mark)
    blank = np.asarray(pc.match_substring_regex(lines, r"^[\s,]*$"))
    kept = ~np.asarray(comments) & ~blank
    if skipped := int(np.asarray(comments).sum()) - bool(np.asarray(comments)[0]):  # a header needs no mention
        remarks.note(f"Left out {counted(skipped, 'comment line')} of {path.name}, by IGNORE={mark}.")
    if layout.columns:
        records = pa.array([_by_format(written[row], layout) for row in np.flatnonzero(kept)], pa.list_(pa.string()))
        return Cells(path.name, layout, np.flatnonzero(kept) + 1, records)
    first = int(kept.argmax())
    header = next((row for row in (first, first - 1) if row >= 0 and _is_header(written[row], layout)), None)
    if header is not None:
        _note_misplaced(path.name, written[header], layout, remarks)
        kept[header] = False
    texts = pc.utf8_trim(pc.replace_substring_regex(lines.filter(pa.array(kept)), _QUOTED, r"\1"), " ")
    return Cells(path.name, layout, np.flatnonzero(kept) + 1, pc.split_pattern_regex(texts, _SEPARATOR))


def _by_format(line: str, layout: DataFormat) -> list[str]:
    cells = [(line[start:end].replace(" ", ""), decimals) for start, end, decimals in layout.columns]
    return [f"{text}E-{decimals}" if re.fullmatch(r"[+-]?[0-9]+", text) else text for text, decimals in cells]


def _labels_in(line: str) -> list[str]:
    return re.split(_SEPARATOR, line.replace('"', "").upper().strip(" #@"))


def _is_header(line: str, layout: DataFormat) -> bool:
    """Whether it has names for most items, and no number."""
    labels = _labels_in(line)
    names = [label for label in labels if re.match(r"[A-Z]", label)]
    return len(names) > len(layout.fields) / 2 and not any(map(_NUMBER.fullmatch, labels))


def _note_misplaced(name: str, header: str, layout: DataFormat, remarks: Remarks) -> None:
    """Where nothing of the header is where $INPUT has it from some item on, a column has come or gone."""
    labels = _labels_in(header)
    named = [(k, own.name) for k, own in enumerate(layout.fields) if own.name in labels and not own.dropped]
    moved = [(k, label) for k, label in named if labels[k : k + 1] != [label]]
    if moved and moved == named[-len(moved) :] and (len(moved) > 2 or "" in labels[: moved[0][0] + 1]):
        k, label = moved[0]
        remarks.note(
            f"{label} is item {k + 1} of $INPUT, but column {labels.index(label) + 1} by the header of {name}, and "
            "those after it are out of step too. As in NM-TRAN, $INPUT counts: check that it is meant for this file."
        )


def _selected(cells: Cells, remarks: Remarks) -> Cells:
    layout = cells.layout
    if isinstance(layout.records, int):
        cells = cells.take(np.arange(len(cells.rows)) < layout.records)
    elif layout.records:
        codes = cells.texts(layout.position(layout.records))[0]
        cells = cells.take(np.logical_and.accumulate(codes == codes[:1]))
    # Each condition sees only the records that the earlier ones left undecided, so text can be ignored before it is
    # compared as a number.
    undecided = cells
    for condition in layout.ignore or layout.accept:
        undecided = undecided.take(~_holds(undecided, condition, remarks))
    kept = cells.take(~np.isin(cells.rows, undecided.rows)) if layout.accept else undecided
    if dropped := len(cells.rows) - len(kept.rows):
        word = "ACCEPT" if layout.accept else "IGNORE"
        remarks.note(f"{word} left out {counted(dropped, 'record')} of {len(cells.rows):,}.")
    return kept


def _holds(cells: Cells, condition: Condition, remarks: Remarks) -> np.ndarray:
    relation, value = getattr(np, condition.relation), condition.value
    if not isinstance(value, str):
        return relation(cells.numbers(condition.position), value)
    codes, texts = cells.texts(condition.position)
    numbers = [text for text in texts if text != value and _NUMBER.fullmatch(text) and _NUMBER.fullmatch(value)]
    if alike := [text for text in numbers if _same_number(cells, text, value)]:
        remarks.note(
            f"As in NM-TRAN, $DATA compares {cells.layout.fields[condition.position].name} as text, so "
            f"{shortened(alike[0])} is not {shortened(value)}. .EQN. and .NEN. compare numbers."
        )
    return relation(np.array([text == value for text in texts], dtype=bool)[codes], True)


def _same_number(cells: Cells, first: str, second: str) -> bool:
    try:
        return cells.number(first) == cells.number(second)
    except ValueError:
        return False


def _has_clock(cells: Cells, position: int) -> bool:
    return any(":" in text for text in cells.texts(position)[1])


def _hours(cells: Cells, position: int) -> np.ndarray:
    return cells.parsed(position, lambda text: hours(text) if ":" in text else cells.number(text), "a time")


def _intervals(cells: Cells, position: int) -> np.ndarray:
    values = _hours(cells, position)
    divisor, decimals = cells.layout.translations.get("II", (1, _CLOCK_DECIMALS))
    return (
        _rounded(values / divisor, decimals)
        if "II" in cells.layout.translations or _has_clock(cells, position)
        else values
    )


def _times(cells: Cells, position: int, columns: dict[str, np.ndarray], remarks: Remarks) -> np.ndarray:
    """Clock times and dates become hours since the subject's first record, or since a reset."""
    layout, times = cells.layout, _hours(cells, position)
    date = next((k for k, own in enumerate(layout.fields) if own.name in DATES), None)
    is_relative = date is not None or _has_clock(cells, position)
    if date is not None:
        order = layout.fields[date].name
        times = times + 24 * cells.parsed(
            date, lambda text: days(text, order, layout.last_20), f"a date, in the order of {order}"
        )
    if is_relative:
        begins = np.diff(columns.get("ID", np.zeros(len(times))), prepend=np.nan) != 0
        begins |= np.isin(columns.get("EVID", 0), (3, 4))
        times = times - times[begins][np.cumsum(begins) - 1]
    divisor, decimals = layout.translations.get("TIME", (1, _CLOCK_DECIMALS))
    if not is_relative and "TIME" not in layout.translations:
        return times
    remarks.note(f"As in NM-TRAN, the translated times are rounded to {decimals} decimals.")
    return _rounded(times / divisor, decimals)


def _rounded(values: np.ndarray, decimals: int) -> np.ndarray:
    """As they would be printed: np.round scales first, which can tip a half the other way."""
    distinct, codes = np.unique(values, return_inverse=True)
    return np.array([round(value, decimals) for value in distinct.tolist()])[codes]
