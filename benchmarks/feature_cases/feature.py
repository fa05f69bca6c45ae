"""What one row of the benchmark is made of."""

from collections.abc import Callable
from typing import NamedTuple

import pandas as pd


class Input(NamedTuple):
    """`make` gives its table. `beside` has the ending and text of other files, where `{}` is the table's name."""

    name: str
    make: Callable[[], pd.DataFrame] = pd.DataFrame
    large: bool = False
    beside: tuple[tuple[str, str], ...] = ()


class Feature(NamedTuple):
    """`prepare` and `work` are Python, with the input's path in `file`. In `command` it is `{}`."""

    name: str
    inputs: tuple[Input, ...]
    prepare: str
    work: str
    command: str = ""


def sizes(unit: str, make: Callable[[int], pd.DataFrame], small: int, large: int, **options) -> tuple[Input, Input]:
    """A small and a large input of one kind."""
    return (
        Input(f"{small:,} {unit}", lambda: make(small), **options),
        Input(f"{large:,} {unit}", lambda: make(large), large=True, **options),
    )
