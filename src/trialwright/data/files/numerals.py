"""Numbers as each locale writes them."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trialwright.data.columns import matching, only_digits


def _pattern(decimal: str, thousands: str) -> str:
    grouped = rf"[1-9]\d{{0,2}}([{thousands} '\x{{2019}}]\d{{3}})+"
    return rf"^[+-]?(({grouped}|\d+)([{decimal}]\d*)?|[{decimal}]\d+)([eE][+-]?\d+)?$"


_PATTERNS = {".": _pattern(".", ","), ",": _pattern(",", ".")}
# Fortran writes D for the E of a double, and no letter at all before an exponent of three digits: 1.2340-100.
_FORTRAN = r"^[+-]?\d\.(\d+[dD][-+]\d\d|\d{3,}[-+][1-3]\d\d)$"
# Such as 1.234 and 1,234, which each convention reads in its own way.
EITHER = r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$"


@dataclass(frozen=True, eq=False)
class Numerals:
    """Texts with the number that each one spells, as far as that can be told from the texts alone."""

    texts: pa.Array
    # NaN where a text is no number, or could be two.
    values: np.ndarray
    either: np.ndarray
    # The decimal marks that these texts prove to be in use.
    marks: frozenset[str]

    def settled(self, mark: str) -> np.ndarray:
        """The values, given the decimal mark."""
        values = self.values.copy()
        values[self.either] = _convert(self.texts.filter(self.either), mark)
        return values


def parse_numerals(texts: pa.Array, decimal: str | None) -> Numerals:
    """Reads texts that are not blank. With `decimal` given, only that convention is allowed."""
    if decimal != "," and (values := _cast(texts)) is not None:
        # One value that is not like 1.234 shows the point to be a decimal point, which settles all the others.
        fractions = texts.take(_first_fractions(values))
        if decimal or not matching(fractions, EITHER).all():
            return Numerals(texts, values, np.zeros(len(texts), dtype=bool), frozenset("."))
        if not len(fractions) and not matching(texts.filter(~only_digits(texts)), r"\.").any():
            return Numerals(texts, values, np.zeros(len(texts), dtype=bool), frozenset())
    values = np.full(len(texts), np.nan)
    if not matching(texts, r"^[-+.,\d]").any():
        return Numerals(texts, values, np.zeros(len(texts), dtype=bool), frozenset())
    if decimal != "," and (fortran := matching(texts, _FORTRAN)).any():
        respelt = pc.replace_substring_regex(texts.filter(fortran), r"(\d)[dD]?([-+]\d+)$", r"\1E\2")
        texts = pc.replace_with_mask(texts, fortran, respelt)
    either = matching(texts, EITHER) & (decimal is None)
    marks = set()
    for mark in decimal or ".,":
        fits = matching(texts, _PATTERNS[mark]) & ~either & np.isnan(values)
        values[fits] = _convert(texts.filter(fits), mark)
        if matching(texts.filter(fits), "[.,]").any():
            marks.add(mark)
    return Numerals(texts, values, either, frozenset(marks))


def decimal_mark(numerals: Numerals, others: frozenset[str], separator: str | None) -> str | None:
    """The decimal mark of a column that has values such as 1,234; None if neither it nor the other columns tell."""
    if len(numerals.marks) == 1:
        return next(iter(numerals.marks))
    written = {mark for mark in ".," if matching(numerals.texts.filter(numerals.either), f"[{mark}]").any()}
    # Semicolons separate the fields where the comma is the decimal mark.
    usual = "," if separator == ";" else "."
    if written == {usual} and (usual in others or not others):
        return usual
    if len(others) == 1 and (others == {usual} or others == written):
        return next(iter(others))
    return None


def _first_fractions(values: np.ndarray, count: int = 100) -> np.ndarray:
    """The positions of the first so many that are not whole."""
    for part in (values[: 100 * count], values):
        if len(found := np.flatnonzero(part != np.floor(part))) >= count:
            break
    return found[:count]


def _cast(texts: pa.Array) -> np.ndarray | None:
    try:
        texts[:100].cast(pa.float64())  # A cast that fails is slow, so labels are found out on a few.
        return texts.cast(pa.float64()).to_numpy(zero_copy_only=False)
    except pa.ArrowInvalid:
        return None


def _convert(texts: pa.Array, mark: str) -> np.ndarray:
    digits = pc.replace_substring_regex(texts, rf"[^-+\deE{mark}]", "")
    return pc.replace_substring(digits, ",", ".").cast(pa.float64()).to_numpy(zero_copy_only=False)
