"""A clean column seen as numbers or as labels."""

import weakref
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from trialwright.data.names import fold, listed
from trialwright.errors import InputError

NUMBER = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"
SPREADSHEET_ERROR = r"^#(N/A|[A-Z/0]+[!?])$"
SIGNS = "<>\u2264\u2265"
# Such as <1.0, >= 500, BLQ and "below LLOQ".
BEYOND_LIMIT = rf"(?i)^[{SIGNS}]|\b(b[lq][lq]|[abul]?l?lo[qd]|alq|bdl|bld|nq|below|undetect\w*|not detect\w*)\b"
# A float holds every whole number of up to so many digits.
EXACT_DIGITS = 15

# What programs and people write for "no value", in lower case. Among numbers these are gaps. Among labels only the
# BLANKS are, since a site can be called NA. "None" is never one: it can be a dose or a grade of severity.
BLANKS = ("", ".", "#n/a", "#null!", "<na>", "nan", "\\n")
GAPS = (*BLANKS, "na", "n/a", "n.a.", "null", "-", "--", "\u2013", "\u2014")
YES, NO = ("y", "yes", "true", "1"), ("n", "no", "false", "0")

Spread = Callable[[np.ndarray], np.ndarray]


def is_numeric(column: pd.Series) -> bool:
    return column.dtype.kind in "fiub"


def plain(value: object) -> str:
    """A value as a user would type it: 3.0 is "3", and a date has no midnight after it."""
    if isinstance(value, bool | np.bool_):
        return str(int(value))
    if isinstance(value, float | np.floating):
        return repr(float(value) + 0.0).removesuffix(".0")
    return str(value).removesuffix(" 00:00:00")


def texts_of(column: pd.Series | pd.Index) -> pa.Array:
    """Text as an Arrow array, for Arrow's kernels."""
    return pa.array((column if column.dtype == "str" else column.astype("str")).array, pa.large_string())


def factorize(column: pd.Series) -> tuple[np.ndarray, pd.Index]:
    """A code for each row (-1 if missing) and the distinct values, in order of appearance."""
    heads, spread = _runs(column)
    codes, levels = heads.factorize()
    return spread(codes), levels


def _runs(column: pd.Series) -> tuple[pd.Series, Spread]:
    """The values that need looking up, and a function that spreads what is found for them over all the rows.

    IDs, arms and covariates come in runs, one for each subject. Values are compared far faster than they are looked
    up, so then only the first of each run is.
    """
    comparable = is_numeric(column) or column.dtype == "str"
    if len(column) < 10_000 or not comparable or run_starts(column.iloc[:1000]).mean() > 0.3:
        return column, lambda found: found
    runs = _Runs.of(column)
    return runs.heads(column), lambda found: np.repeat(found, runs.lengths)


@dataclass(eq=False)
class _Runs:
    """Those of an array of text are kept for as long as it lives, since each step of reading asks for them again."""

    starts: np.ndarray
    _heads: pd.Series | None = None
    _of_texts: ClassVar[dict[int, "_Runs"]] = {}

    @classmethod
    def of(cls, column: pd.Series) -> "_Runs":
        if column.dtype != "str":
            return cls(changes(column.to_numpy() if isinstance(column.dtype, np.dtype) else column.factorize()[0]))
        if id(texts := texts_of(column)) not in cls._of_texts:  # Arrow's arrays never change.
            differs = pc.not_equal(texts[1:], texts[:-1]).fill_null(True).to_numpy(zero_copy_only=False)
            cls._of_texts[id(texts)] = cls(np.concatenate([np.ones(min(len(texts), 1), dtype=bool), differs]))
            weakref.finalize(texts, cls._of_texts.pop, id(texts), None)
        return cls._of_texts[id(texts)]

    @cached_property
    def lengths(self) -> np.ndarray:
        return np.diff(np.flatnonzero(self.starts), append=len(self.starts))

    def heads(self, column: pd.Series) -> pd.Series:
        if self._heads is None:
            self._heads = pd.Series(column.array[self.starts], copy=False)
        return self._heads


def run_starts(column: pd.Series) -> np.ndarray:
    """For each row, whether it is the first, is missing, or differs from the row before."""
    return _Runs.of(column).starts.copy()


def distinct(column: pd.Series) -> tuple[pa.Array, Spread]:
    """The distinct texts (blank for a missing one), and a function from a value for each to one for each row."""
    heads, spread = _runs(column)
    texts = texts_of(heads)
    if _ascend(texts):
        return whole_array(texts), spread
    encoded = whole_array((texts.fill_null("") if texts.null_count else texts).dictionary_encode())
    return encoded.dictionary, lambda found: spread(found.take(encoded.indices.to_numpy()))


def _ascend(texts: pa.Array) -> bool:
    """Whether they are many, and each is above the last, as a sorted file's IDs are. Then none needs looking up."""
    if len(texts) < 1000 or texts.null_count:
        return False
    return all(pc.all(pc.less(part[:-1], part[1:])).as_py() for part in (texts[:100], texts))


def letters_of(texts: pa.Array | pa.ChunkedArray) -> Iterator[np.ndarray]:
    """The bytes behind the texts, which for a slice include others'. They show quickly what no text has."""
    for chunk in pa.chunked_array(texts, pa.large_string()).chunks:
        yield np.frombuffer(chunk.buffers()[2] or b"", dtype=np.uint8)


def matching_with(letter: str, texts: pa.Array, pattern: str) -> np.ndarray:
    """As `matching`, and faster, for a pattern that needs a rare letter."""
    is_there = any((own == ord(letter)).any() for own in letters_of(texts))
    return matching(texts, pattern) if is_there else np.zeros(len(texts), dtype=bool)


def whole_array(texts: pa.Array | pa.ChunkedArray) -> pa.Array:
    return texts.combine_chunks() if isinstance(texts, pa.ChunkedArray) else texts


def only_digits(texts: pa.Array) -> np.ndarray:
    """Which texts are nothing but digits: a quick way to spare most of them a regular expression."""
    return pc.ascii_is_decimal(texts).to_numpy(zero_copy_only=False)


def matching(texts: pa.Array, pattern: str) -> np.ndarray:
    """Which texts contain a match of a regular expression."""
    return pc.match_substring_regex(texts, pattern).fill_null(False).to_numpy(zero_copy_only=False)


def among(texts: pa.Array, words: Sequence[str]) -> np.ndarray:
    """Which texts are one of these lower-case words, in any case."""
    return pc.is_in(pc.utf8_lower(texts), pa.array(words, pa.large_string())).to_numpy(zero_copy_only=False)


def spelt_numbers(texts: pa.Array) -> np.ndarray:
    """The number that each text spells, or NaN."""
    if (pc.min(texts).as_py() or "") >= ":":  # None starts with a sign, a point or a digit, so no pattern is compiled.
        return np.full(len(texts), np.nan)
    spelt = pc.if_else(matching(texts, NUMBER), texts, None)
    return spelt.cast(pa.float64()).to_numpy(zero_copy_only=False)


def encode(column: pd.Series) -> tuple[np.ndarray, pd.Index]:
    """A code for each row (-1 if missing) and the levels that the codes stand for.

    Levels that are or spell numbers come first, by value, then the rest by the alphabet. So the order is the same
    whatever the order of the rows, and whether numbers were stored as numbers or as text.
    """
    heads, spread = _runs(column)
    if heads.dtype == np.int64 and len(heads) > 10_000 and 0 <= heads.min() <= heads.max() < 2 * len(heads):
        # Small whole numbers are their own places in a table, which is in order already.
        numbers = heads.to_numpy()
        present = np.bincount(numbers) > 0
        return spread((np.cumsum(present) - 1)[numbers]), pd.Index(np.flatnonzero(present))
    if heads.dtype == "str" and _are_levels_in_order(texts_of(heads)):
        return spread(np.arange(len(heads))), pd.Index(heads.array)
    codes, levels = heads.factorize()
    if levels.dtype.kind in "fiubM":
        order = levels.argsort()
    else:
        texts = texts_of(levels)
        keys = pa.table({"number": spelt_numbers(texts), "lower": pc.utf8_lower(texts), "text": texts})
        order = pc.sort_indices(keys, [(key, "ascending") for key in keys.column_names]).to_numpy().astype(np.int64)
    if (order[1:] > order[:-1]).all():
        return spread(codes), levels
    rank = np.full(len(order) + 1, -1)
    rank[order] = np.arange(len(order))
    return spread(rank[codes]), levels.take(order)


def _are_levels_in_order(texts: pa.Array) -> bool:
    if not (_ascend(texts) and _ascend(pc.utf8_lower(texts))):
        return False
    return texts[0].as_py() >= ":" or bool(np.isnan(spelt_numbers(texts)).all())  # No number sorts after a colon.


def as_numbers(column: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    """The column as floats, and which rows hold something that is neither a number nor a gap (NaN in the floats)."""
    if is_numeric(column):
        values = column.to_numpy(np.float64, na_value=np.nan)
        return values, np.isinf(values)
    codes, levels = factorize(column)
    texts = texts_of(levels)
    values = spelt_numbers(texts)
    gaps = among(texts, GAPS)
    return np.append(values, np.nan)[codes], np.append(~np.isfinite(values) & ~gaps, False)[codes]


def find_level(name: str, levels: Sequence[str], value: object) -> int:
    """The position among a column's levels of one that a user typed."""
    typed = plain(value)
    if typed in levels:
        return levels.index(typed)
    wanted = fold(typed)
    found = [code for code, level in enumerate(levels) if fold(level) == wanted]
    if not found:
        numbers = spelt_numbers(pa.array([*levels, {"true": "1", "false": "0"}.get(wanted, wanted)]))
        found = np.flatnonzero(numbers[:-1] == numbers[-1]).tolist()
    if not levels:
        raise InputError(f"The column {name} is empty, so it has no level {typed!r}.")
    if len(found) != 1:
        raise InputError(f"The column {name} has no level {typed!r}. Its levels are: {listed(map(repr, levels), 20)}.")
    return found[0]


def up_to_last(starts: np.ndarray, marked: np.ndarray) -> np.ndarray:
    """The rows up to each subject's last marked one. `starts` has each subject's first row, and then the end."""
    earlier = np.append(0, marked.cumsum())
    return earlier[:-1] < np.repeat(earlier[starts[1:]], np.diff(starts))


def changes(*keys: np.ndarray) -> np.ndarray:
    """For each row, whether it is the first or differs in any key from the row before."""
    changed = np.zeros(len(keys[0]), dtype=bool)
    changed[:1] = True
    for key in keys:
        changed[1:] |= key[1:] != key[:-1]
    return changed


def sorting(*codes: np.ndarray) -> np.ndarray:
    """The stable order of rows by these non-negative codes, the first foremost.

    Each row's position rides in the low bits of its code, since NumPy sorts values far faster than it sorts indices.
    """
    count = len(codes[0])
    bits = count.bit_length()
    keys: list[np.ndarray] = []
    room = 0
    for key in codes:
        # As many codes as fit share one sort.
        if (size := int(key.max(initial=0)).bit_length()) < room:
            keys[-1] <<= size
            keys[-1] |= key
        else:
            keys.append(key.astype(np.int64))
            room = 63 - bits
        room -= size
    order = None
    for key in reversed(keys):
        packed = key if order is None else key[order]
        packed <<= bits
        packed |= np.arange(count)
        packed.sort()
        packed &= (1 << bits) - 1
        order = packed if order is None else order[packed]
    assert order is not None
    return order


def one_per_group(column: pd.Series, groups: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """For each group, its first row that has a value (-1 if none); and which rows have another value than that."""
    codes = factorize(column)[0]
    filled = np.flatnonzero(codes >= 0)
    first = np.full(count, len(codes))
    np.minimum.at(first, groups[filled], filled)
    first[first == len(codes)] = -1
    return first, (codes >= 0) & (codes != codes[first[groups]])


def picked(column: pd.Series, positions: np.ndarray) -> Any:
    """The column's values at these positions, with a gap for -1."""
    return column.array.take(positions, allow_fill=True)


def gaps(column: pd.Series) -> np.ndarray:
    """Which rows have no value. In text that is all numbers, such as 007, that includes NA and its like."""
    if is_numeric(column) or as_numbers(column.iloc[:100])[1].any():
        return column.isna().to_numpy()
    values, text = as_numbers(column)
    return column.isna().to_numpy() if text.any() else np.isnan(values)


def flagged(column: pd.Series) -> np.ndarray:
    """Which rows of a flag say yes."""
    codes, levels = factorize(column)
    return np.array([*(fold(plain(level)) in YES for level in levels), False])[codes]


def group_codes(frame: pd.DataFrame, names: Sequence[str]) -> np.ndarray:
    """A number from 0 for each combination of these columns' values. A gap counts as a value."""
    groups = np.zeros(len(frame), dtype=np.int64)
    for name in names:
        codes, levels = factorize(frame[name])
        groups = factorize(pd.Series(groups * (len(levels) + 1) + codes))[0]
    return groups
