"""What the code can read, as the leaves of a graph. Each stands for a value that the model function will declare."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TypeVar

from trialwright.expressions.columns import Number
from trialwright.expressions.graph import Expression, leaf, walk
from trialwright.nonmem.dataset.events import column_of

_Label = TypeVar("_Label")


@dataclass(frozen=True)
class Eta:
    number: int


@dataclass(frozen=True)
class Eps:
    number: int


@dataclass(frozen=True)
class Amount:
    number: int


@dataclass(frozen=True)
class Kept:
    """A variable as the record before left it."""

    name: str


@dataclass(frozen=True)
class InClass:
    """1 for a subject of this subpopulation, unless it is of an earlier one."""

    number: int


@dataclass(frozen=True)
class ThisScore:
    endpoint: str


@dataclass(frozen=True)
class Untranslated:
    """Refused, but only if the likelihood comes to depend on it."""

    line: int
    reason: str


def symbol(label: object) -> Expression:
    """What NM-TRAN counts as random is an effect."""
    return leaf("effect" if isinstance(label, Eta | Eps | Amount) else "state", label)


def data_column(name: str) -> Expression:
    return leaf("column", Number(name))


def item(name: str) -> Expression:
    """A data item, as the code sees it."""
    return data_column(column_of(name))


SCORE = item("DV")


def found_in(roots: Iterable[Expression], kind: type[_Label]) -> dict[Expression, _Label]:
    return {part: part.label for part in walk(roots) if isinstance(part.label, kind)}
