"""The kinds of value that a row of data can give to a model. Each is the label of a leaf of the graph."""

from dataclasses import astuple, dataclass
from typing import ClassVar, dataclass_transform


@dataclass_transform(frozen_default=True)
@dataclass(frozen=True)
class Column:
    kind: ClassVar[str]  # its name in printouts and in stored files

    def __init_subclass__(cls, kind: str = "") -> None:
        cls.kind = kind
        dataclass(frozen=True)(cls)

    def stored(self) -> tuple[object, ...]:
        return self.kind, *astuple(self)


class Time(Column, kind="time"):
    pass


class RowTime(Time, kind="row time"):
    """Unlike `Time`, it does not run on between rows."""


class Elapsed(Column, kind="elapsed"):
    """The time since the subject's previous row."""


class FirstRow(Column, kind="first"):
    pass


class Input(Column):
    """Read from the data's column of this name."""

    name: str


class Number(Input, kind="value"):
    pass


class Level(Input, kind="level"):
    """1 where the column has this level, else 0."""

    level: str


class Occasion(Input, kind="occasion"):
    """The number, from 0, of the column's level among the subject's own, in the order in which they appear."""


class Dose(Column, kind="dose"):
    """An item of the row's dose record, as `data.dosing` has it."""

    item: str


class Place(Column, kind="place"):
    """The position among these compartments of the one that the row's dose goes to, or -1."""

    compartments: tuple[str, ...]


class OfEndpoint(Column):
    """Worked out from the scores of the endpoint of this name."""

    name: str


class Score(OfEndpoint, kind="score"):
    """0 where there is none."""


class Observed(OfEndpoint, kind="observed"):
    pass


class Previous(OfEndpoint, kind="previous"):
    """The last score before this row, or 0."""


class Seen(OfEndpoint, kind="seen"):
    """1 once there is an earlier score."""


class Since(OfEndpoint, kind="since"):
    """The time since the last score, or 0."""


class Supplied(Column, kind="supplied"):
    """Not in the data: whoever evaluates the model gives it."""

    name: str


class Membership(Supplied, kind="class"):
    """1 for a subject in the hidden class of the mixture of this name."""


TIMED = (Time, Elapsed, Since)
