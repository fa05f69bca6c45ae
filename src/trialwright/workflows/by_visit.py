"""Values that are free at each visit, and lie on straight lines between."""

from collections.abc import Sequence

import numpy as np

from trialwright.data.columns import plain
from trialwright.expressions.functions import lookup
from trialwright.expressions.graph import Value
from trialwright.modeling.calls import shown_by_name


def visit_names(stem: str, times: Sequence[float]) -> list[str]:
    """Those of a parameter that has a value at each of these visits."""
    return [f"{stem}_{plain(float(f'{time:.7g}'))}" for time in times]


@shown_by_name
def visit_number(time: Value, *times: float) -> Value:
    """0 at the first of the times, 1 at the second, and so on, with straight lines between."""
    steps = zip(times, np.diff(times).tolist(), strict=False)
    return sum((np.clip((time - start) / length, 0, 1) for start, length in steps), 0 * time)


@shown_by_name
def at_visit(number: Value, *values: Value) -> Value:
    """The value at a `visit_number`."""
    below = np.floor(number)
    return lookup(values, below) + (number - below) * (lookup(values, below + 1) - lookup(values, below))
