"""From the cells of a source to clean columns: numbers, labels or dates."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from trialwright.data.columns import (
    BEYOND_LIMIT,
    BLANKS,
    EXACT_DIGITS,
    GAPS,
    Spread,
    among,
    distinct,
    factorize,
    letters_of,
    matching,
    matching_with,
    only_digits,
    plain,
    spelt_numbers,
    texts_of,
    whole_array,
)
from trialwright.data.files.numerals import EITHER, Numerals, decimal_mark, parse_numerals
from trialwright.data.files.source import Source
from trialwright.data.names import counted, fold, listed, tidy
from trialwright.errors import InputError

# pandas.read_sas gives 16^-65, the least IBM float, for a transport file's zero.
_SAS_ZERO = 16.0**-65
_LONGEST_EXACT = 10.0**EXACT_DIGITS


def as_text(value: object) -> str:
    """A value of any type as the text that stands for it in any locale."""
    if isinstance(value, str):
        return value
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if isinstance(value, timedelta):
        seconds = round(abs(value.total_seconds()), 3)
        clock = f"{seconds // 3600:.0f}:{seconds % 3600 // 60:02.0f}:{seconds % 60:06.3f}".removesuffix(".000")
        return f"-{clock}" if value < timedelta(0) else clock
    text = plain(value)
    return f"{text}0" if re.match(EITHER, text) else text


def stored_as_labels(frame: pd.DataFrame) -> frozenset[str]:
    """The columns that a frame holds as categories, or as text by choice.

    It is no choice if every column is text, or if a dot for a gap or a decimal comma kept a reader from making numbers.
    """
    typed = any(dtype.kind != "O" for dtype in frame.dtypes)
    names = set()
    for name, column in frame.items():
        if isinstance(column.dtype, pd.CategoricalDtype):
            names.add(name)
        elif typed and column.dtype.kind == "O" and pd.api.types.infer_dtype(column) in ("string", "bytes"):
            # Words make a factor in any case, so the other rows are looked at only if the first are all numerals.
            parts = (pc.utf8_trim_whitespace(distinct(_typed(part))[0]) for part in (column.iloc[:100], column))
            if all(matching(texts, r"^(-?\d+(\.\d+)?)?$").all() for texts in parts):
                names.add(name)
    return frozenset(tidy(as_text(name)) for name in names)


@dataclass(frozen=True, eq=False)
class _Text:
    """A column of text, as its distinct values."""

    texts: pa.Array
    spread: Spread  # from a value for each text to one for each row
    gaps: np.ndarray
    numerals: Numerals
    as_written: pd.Series | None  # the column itself, if no text needed tidying

    @cached_property
    def mostly_numbers(self) -> bool:
        """Cells such as <1.0 count as numbers here, since they can be most of an assay's results."""
        numbers = np.zeros(len(self.texts), dtype=bool)
        numbers[~self.gaps] = ~np.isnan(self.numerals.values) | self.numerals.either
        words = ~numbers & ~self.gaps
        if numbers.any() and words.any():
            words[words] = ~matching(self.texts.filter(words), BEYOND_LIMIT)
        return bool(not words.any() or (numbers.any() and self.spread(numbers).sum() > self.spread(words).sum()))

    def positions(self) -> np.ndarray:
        return self.spread(np.arange(len(self.texts)))

    def with_gaps(self, numbers: np.ndarray) -> np.ndarray:
        """A value for each text, from those of the texts that are no gaps."""
        if len(numbers) == len(self.gaps):
            return numbers
        values = np.full(len(self.gaps), np.nan)
        values[~self.gaps] = numbers
        return values


def clean_columns(
    source: Source, identifiers: Collection[str], missing: Mapping[str, Sequence[object]], decimal: str | None
) -> tuple[pd.DataFrame, list[str]]:
    """Each column as numbers if all its values spell numbers, else as tidy labels; with notes on what was changed.

    `identifiers` are kept as they were written, unless they are plain whole numbers.
    """
    if decimal not in (None, ".", ","):
        raise InputError(f"decimal= must be '.' or ',', not {decimal!r}.")
    notes: list[str] = []
    columns = {str(name): _typed(column) for name, column in source.frame.items()}
    texts = {name: _parse(column, decimal) for name, column in columns.items() if column.dtype == "str"}
    proof = [text.numerals.marks for name, text in texts.items() if name not in identifiers and text.mostly_numbers]
    clean, declared = {}, {}
    for name, column in columns.items():
        codes = [plain(code) for code in missing.get(name, ())]
        numbers = spelt_numbers(pa.array(codes, pa.string()))
        if name in texts:
            text = texts[name]
            if name in identifiers:
                _check_not_rounded(source, name, text)
                values = text.with_gaps(text.numerals.values)
            else:
                values = text.with_gaps(_numbers(source, name, text, frozenset().union(*proof)))
            coded = np.isin(values, numbers) | among(text.texts, [fold(code) for code in codes]) if codes else None
            # Such as the sites 1.1 and 1.10.
            alike = name in source.factors and len(pd.unique(values[~text.gaps])) < len(text.numerals.texts.unique())
            column = _from_text(
                text, values, coded, name in identifiers or (alike and not np.isnan(values[~text.gaps]).any())
            )
            declared[name] = 0 if coded is None else int(text.spread(coded).sum())
            if column.dtype == "str" and name not in identifiers and _may_merge(text.texts):
                column, merged = merge_spellings(column)
                notes += [f"In {name}, {listed(merged, 4)}."] if merged else []
            if column.dtype == "str" and "NA" in text.texts.filter(text.gaps).to_pylist() and (column == "NA").any():
                count = counted(int((column == "NA").sum()), "row")
                notes.append(f"NA in {name} is a label ({count}). If it is a gap, pass missing=['NA'] (--missing NA).")
        else:
            if codes and (rows := column.isin(numbers[~np.isnan(numbers)])).any():
                column, declared[name] = column.mask(rows), int(rows.sum())
            if column.dtype.kind == "f" and (rows := _are_sas_zeros(column.to_numpy())).any():
                column = column.mask(rows, 0.0)
        clean[name] = column.array
    if counts := [f"{counted(count, 'value')} of {name}" for name, count in declared.items() if count]:
        notes.append(f"Missing as declared: {listed(counts)}.")
    return pd.DataFrame(clean, index=source.frame.index, copy=False), notes


def _typed(column: pd.Series) -> pd.Series:
    """A column of any type as int64, float64, dates or text."""
    kind = column.dtype.kind
    if kind == "M":
        return column.astype("datetime64[us]" if column.dt.tz is None else pd.DatetimeTZDtype("us", column.dt.tz))
    if kind == "m":
        return column.astype("timedelta64[us]") / pd.Timedelta(days=1)
    if kind == "f" and column.dtype.itemsize == 4:
        # Through its shortest spelling, so that a single-precision 0.1 stays 0.1.
        spelt = pa.array(column.to_numpy(np.float32, na_value=np.nan)).cast(pa.string())
        return pd.Series(spelt.cast(pa.float64()).to_numpy())
    if kind in "fb" or (kind in "iu" and not _too_long(column)):
        return column.astype(np.float64 if kind == "f" or column.hasnans else np.int64)
    if isinstance(column.dtype, pd.StringDtype):
        return column.astype("str")
    try:
        codes, levels = column.factorize()
    except TypeError:  # Cells that hold lists or the like.
        codes, levels = column.map(str, na_action="ignore").factorize()
    return pd.Series(pd.array([as_text(level) for level in levels], dtype="str").take(codes, allow_fill=True))


def _too_long(integers: pd.Series) -> bool:
    return any(pd.notna(end) and abs(float(end)) >= _LONGEST_EXACT for end in (integers.min(), integers.max()))


def _parse(column: pd.Series, decimal: str | None) -> _Text:
    # Finding the distinct values pays unless nearly all are, as measurements of many digits can be.
    varied = len(column) > 10_000 and len(texts_of(column)[:10_000].unique()) > 7_000
    texts, spread = (whole_array(texts_of(column).fill_null("")), np.asarray) if varied else distinct(column)
    written = texts
    # Only a text with a space or something other than printable ASCII can be untidy.
    raw = np.frombuffer(texts.buffers()[2] or b"", dtype=np.uint8)
    if len(raw) and (raw.min() <= 32 or raw.max() > 126):
        texts = pc.ascii_trim_whitespace(texts)
        if (untidy := matching(texts, "[^ -~]|  ")).any():
            tidied = pa.array([tidy(text) for text in texts.filter(untidy).to_pylist()], pa.large_string())
            texts = pc.replace_with_mask(texts, untidy, tidied)
    gaps = pc.binary_length(texts).to_numpy() <= max(map(len, GAPS))
    gaps[gaps] = ~only_digits(texts.filter(gaps))
    gaps[gaps] = among(texts.filter(gaps), GAPS)
    numerals = parse_numerals(texts.filter(~gaps) if gaps.any() else texts, decimal)
    return _Text(texts, spread, gaps, numerals, column if texts.equals(written) else None)


def _numbers(source: Source, name: str, text: _Text, marks: frozenset[str]) -> np.ndarray:
    numerals = text.numerals
    if not numerals.either.any() or not text.mostly_numbers:
        return numerals.values
    if mark := decimal_mark(numerals, marks, source.separator):
        return numerals.settled(mark)
    first = np.flatnonzero(~text.gaps)[numerals.either.argmax()]
    value, row = text.texts[first].as_py(), source.frame.index[(text.positions() == first).argmax()]
    raise InputError(
        f"{name} is {value} in row {row} of {source.name}, which could "
        f"be {value.replace(',', '.')} or {re.sub('[.,]', '', value)}. Say which is the decimal mark: pass "
        "decimal='.' or decimal=',' (--decimal)."
    )


def _check_not_rounded(source: Source, name: str, text: _Text) -> None:
    """Refuses an ID such as 1.0100E+05, which has more digits than were written."""
    texts = text.texts.filter(matching_with("+", text.texts, r"\+"))
    for value in texts.to_pylist():
        parts = re.fullmatch(r"\d[.,](\d+)([eE])\+(\d+)", value)
        # R writes 11000000 as 1.1e+07, and loses nothing.
        if parts and int(parts[3]) > len(parts[1]) and (parts[2] == "E" or parts[1].endswith("0")):
            raise InputError(
                f"{name} in {source.name} has values such as {value}: their last digits are lost, so different "
                "subjects may look the same. Export the column again, as text or, in NONMEM's $TABLE, with IDFORMAT=I."
            )


def _from_text(text: _Text, values: np.ndarray, coded: np.ndarray | None, identifier: bool) -> pd.Series:
    """A column's numbers, given the value of each distinct text; or its labels, if numbers would lose something."""
    texts = text.texts
    absent = text.gaps if coded is None else text.gaps | coded
    written, numbers = (texts.filter(~absent), values[~absent]) if absent.any() else (texts, values)
    if len(written) and among(written[:100], ["true", "false"]).all() and among(written, ["true", "false"]).all():
        values = among(texts, ["true"]).astype(float)
        numbers = values[~absent]
    whole = all((part == np.floor(part)).all() for part in (numbers[:100], numbers))
    is_label = bool(np.isnan(numbers).any())
    if whole and not is_label:
        # Labels such as 007, and those too long for a float. An identifier may also be like 1E5.
        padded = pc.starts_with(written, "0").to_numpy(zero_copy_only=False)
        unusual = written.filter(padded | (numbers >= _LONGEST_EXACT) | ~only_digits(written))
        is_label = bool(matching(unusual, r"^(0\d+|\d{16,})$" + (r"|^\d+[eE]\d+$" if identifier else "")).any())
    if not is_label and (not identifier or (whole and len(numbers))):
        if whole and not absent.any() and (np.abs(numbers) < _LONGEST_EXACT).all():
            return pd.Series(text.spread(values.astype(np.int64)), copy=False)
        values = values.copy()
        values[_are_sas_zeros(values)], values[absent] = 0, np.nan
        return pd.Series(text.spread(values), copy=False)
    if not len(numbers) or np.isnan(numbers).any():
        blanks = text.gaps.copy()
        blanks[text.gaps] = among(texts.filter(text.gaps), BLANKS)
        absent = blanks if coded is None else blanks | coded
    if not identifier and text.mostly_numbers:
        # Numbers among a few words, such as BLQ, get the spelling that later steps read.
        respell = ~np.isnan(values) & (spelt_numbers(texts) != values)
        respelt = pa.array([plain(value) for value in values[respell]], pa.large_string())
        texts = pc.replace_with_mask(texts, respell, respelt)
    elif text.as_written is not None and not absent.any():
        return text.as_written.reset_index(drop=True)
    return pd.Series(pd.array(pc.if_else(absent, None, texts).take(text.positions()), dtype="str"), copy=False)


def _are_sas_zeros(values: np.ndarray) -> np.ndarray:
    return (values > 0.999 * _SAS_ZERO) & (values < 1.001 * _SAS_ZERO)


def _loosely(texts: pa.Array) -> pa.Array:
    return pc.utf8_rtrim(pc.utf8_lower(texts), ".")


def _may_merge(texts: pa.Array) -> bool:
    return len(_loosely(texts).unique()) < len(texts)


def _in_capitals(column: pd.Series) -> bool:
    """Whether no label has a small letter or a full stop, as is so of most IDs. Those have only one spelling."""
    return not any(own.max(initial=0) >= ord("a") or (own == ord(".")).any() for own in letters_of(texts_of(column)))


def merge_spellings(column: pd.Series) -> tuple[pd.Series, list[str]]:
    """Labels that differ only in case or a final full stop, all in their commonest spelling; and what was merged."""
    if _in_capitals(column):
        return column, []
    codes, levels = factorize(column)
    texts = texts_of(levels)
    if not _may_merge(texts):
        return column, []
    # In a genotype such as Aa, the case is the meaning.
    pairs = [f"{letter}{joint}{letter}" for letter in "abcdefghijklmnopqrstuvwxyz" for joint in ("", "/")]
    groups, kinds = pd.array(pc.if_else(among(texts, pairs), texts, _loosely(texts)), dtype="str").factorize()
    if len(kinds) == len(levels):
        return column, []
    counts = np.bincount(codes[codes >= 0])
    names = levels.tolist()
    usual: dict[int, str] = {}
    for level in sorted(range(len(names)), key=lambda level: (-counts[level], names[level])):
        usual.setdefault(groups[level], names[level])
    spellings = [usual[group] for group in groups]
    merged = [f"{old!r} was read as {new!r}" for old, new in sorted(zip(names, spellings, strict=True)) if old != new]
    return pd.Series(pd.array(spellings, dtype="str").take(codes, allow_fill=True), column.index), merged
