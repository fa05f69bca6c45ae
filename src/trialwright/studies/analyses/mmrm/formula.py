"""A model's formula as its terms. formulaic reads it, and evaluates nothing."""

import math
import re
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from trialwright.errors import InputError

_EXAMPLE = 'Write it like "baseline + site + arm * visit".'
_LONGEST = 2000  # characters
_MOST_TERMS = 2000  # before those that repeat are dropped
MOST_FACTORS = 6  # in one interaction


@dataclass(frozen=True)
class Name:
    """A column; or, if computed, arithmetic on columns."""

    text: str
    is_computed: bool = False


Term = tuple[Name, ...]  # their product; the intercept has none


@dataclass(frozen=True)
class Formula:
    score: str | None  # to the left of a ~
    terms: tuple[Term, ...]

    @property
    def names(self) -> list[Name]:
        return list(dict.fromkeys(name for term in self.terms for name in term))


def parse(text: Any) -> Formula:
    if not isinstance(text, str) or not text.strip() or len(text) > _LONGEST:
        raise InputError(f"formula= is text of up to {_LONGEST:,} characters. {_EXAMPLE}")
    if "|" in re.sub("`[^`]*`", "", text):
        raise InputError(
            "The formula has only the fixed effects, with no | in it. Name the covariance between visits with "
            "covariance= (--covariance), which is unstructured by default."
        )
    return _parsed(text)


@lru_cache(maxsize=64)
def _parsed(text: str) -> Formula:
    from formulaic.errors import FormulaicError
    from formulaic.parser import DefaultFormulaParser

    parser = DefaultFormulaParser()
    try:
        if _size(parser.get_ast(text)) > _MOST_TERMS:
            raise InputError(f"The formula expands to more than {_MOST_TERMS:,} terms.")
        parts = parser.get_terms(text)
    except InputError:
        raise
    except (FormulaicError, SyntaxError, ValueError, TypeError, IndexError, StopIteration, RecursionError) as error:
        reason = "Name each column, in place of the dot." if "`.`" in str(error) else str(error).partition("\n")[0]
        raise InputError(f"The formula {text!r} cannot be read: {reason.rstrip('.')}. {_EXAMPLE}") from None
    left, right = (parts.lhs, parts.rhs) if "lhs" in parts else ((), parts.root)
    terms = [
        tuple(Name(own.expr, kind == "python") for own in term.factors if (kind := own.eval_method.value) != "literal")
        for term in right
    ]
    if (longest := max(map(len, terms), default=0)) > MOST_FACTORS:
        raise InputError(f"The formula has an interaction of {longest} columns, and the limit is {MOST_FACTORS}.")
    return Formula(" + ".join(map(str, left)) or None, tuple(terms))


def _size(node: Any) -> float:
    """How many terms formulaic would go through, which a few powers or products can make endless."""
    if not hasattr(node, "operator"):
        return 1
    sizes = [_size(part) for part in node.args]
    if node.operator.symbol in ("**", "^"):
        power = float(str(node.args[1])) if re.fullmatch(r"\d+", str(node.args[1])) else math.inf
        return min(sizes[0], _MOST_TERMS + 1) ** power if power <= MOST_FACTORS else math.inf
    return {"*": math.prod(sizes) + sum(sizes), ":": math.prod(sizes)}.get(node.operator.symbol, sum(sizes))
