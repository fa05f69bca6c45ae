"""Results as text for a terminal, a notebook or a program."""

import html
import json
import math
import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd

# Control characters other than the line feed, and the marks that reorder text.
_CONTROLS = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: object) -> str:
    """The text with its control characters spelt out, so that a label cannot drive the terminal."""
    return _CONTROLS.sub(lambda match: match[0].encode("unicode_escape").decode(), str(text))


def number(value: float, digits: int = 4) -> str:
    """A number to so many significant digits, but never fewer than its whole part has; a dash if missing."""
    if math.isnan(value):
        return "-"
    return f"{value:.0f}" if 10**digits <= abs(value) < 1e15 else f"{value + 0.0:.{digits}g}"


def p_text(p_value: float) -> str:
    return "-" if math.isnan(p_value) else "<0.0001" if p_value < 1e-4 else f"{p_value:.{3 if p_value > 9e-4 else 4}f}"


def p_clause(p_value: float) -> str:
    return f"p = {p_text(p_value)}".replace("= <", "< ")


def decimals(errors: "pd.Series") -> int:
    """Enough for two digits of a usual standard error, and at least two."""
    usual = errors[errors > 0].median()
    return 2 if math.isnan(usual) else max(2, 1 - math.floor(math.log10(usual)))


def fixed(value: float, places: int) -> str:
    return "-" if math.isnan(value) else f"{value:z.{places}f}"


def interval_text(lower: float, upper: float, places: int, null: float = 0) -> str:
    """An end that would be rounded to the value of no effect gets more digits, to show on which side of it it lies."""

    def end(value: float) -> str:
        enough = (own for own in range(places, places + 3) if round(value, own) != null)
        return number(value, 2) if null and not 0.1 <= value < 100 else fixed(value, next(enough, places))

    return "-" if math.isnan(lower + upper) else f"{end(lower)} to {end(upper)}"


def table(frame: "pd.DataFrame", digits: int = 4, index: bool = True) -> str:
    """A frame as aligned text."""
    return printable(frame.to_string(float_format=lambda value: number(value, digits), na_rep="-", index=index))


class Printed:
    """Gives a result that defines `__str__` the same look at a prompt and in a notebook."""

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        # The class keeps a notebook's MathJax from reading two dollar signs in a label as a formula.
        return f'<pre class="tex2jax_ignore mathjax_ignore">{html.escape(str(self))}</pre>'


def to_json(result: Mapping[str, Any]) -> str:
    """Strict JSON: NumPy's numbers become Python's, and a number that is not finite becomes null."""
    return json.dumps(_plain(result), indent=2, allow_nan=False)


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
