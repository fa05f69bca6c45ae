"""A node's value as columns of draws. A mapping, a vector or a cohort has several parts, and each is a column."""

from collections.abc import Mapping
from copy import copy
from typing import Any

import numpy as np
import pandas as pd

from trialwright.decision.checks import call
from trialwright.decision.cohorts.rewards import StateModel

Part = tuple[Any, ...]  # the keys that lead to it; () is the whole of a plain node


def parts_of(node: str, value: Any, size: int) -> dict[Part, np.ndarray] | None:
    """Each part's draws (size,), or None if something in the value is not a number or a label for each draw."""
    if isinstance(value, StateModel):
        effect, cost = (np.broadcast_to(total, size) for total in call(value.totals, f"node {node!r}"))
        return {(): effect, ("cost",): cost} if value.has_costs else {(): effect}
    if isinstance(value, Mapping | pd.DataFrame):
        members = list(value.items())
    elif isinstance(value, list | tuple) and not all(map(np.isscalar, value)):
        members = list(enumerate(value))
    elif not (np.isscalar(value) or isinstance(value, list | tuple) or hasattr(value, "__array__")):
        return None
    elif (array := np.asarray(value)).shape in ((), (1,), (size,)):
        return {(): np.broadcast_to(array, size)}
    elif array.shape[-1] == size:
        members = list(enumerate(array))
    else:
        return None
    found: dict[Part, np.ndarray] = {}
    for key, member in members:
        if (inner := parts_of(node, member, size)) is None:
            return None
        found |= {(key, *part): draws for part, draws in inner.items()}
    return found or None


def column_name(node: str, part: Part) -> str:
    """What a part of a node is called in a frame."""
    return node + "".join(f"[{key}]" for key in part)


def named_columns(nodes: Mapping[str, Mapping[Part, np.ndarray]]) -> dict[str, np.ndarray]:
    """The parts of several nodes, by their names in a frame."""
    return {column_name(node, part): draws for node, parts in nodes.items() for part, draws in parts.items()}


def with_parts(value: Any, changed: Mapping[Part, np.ndarray]) -> Any:
    """A copy of an input's draws (an array, or a mapping of arrays) with some parts replaced."""
    if isinstance(value, dict):
        mapping = copy(value)  # which keeps its type
        mapping.update({key: draws for (key,), draws in changed.items()})
        return mapping
    array = np.array(value, dtype=np.result_type(value, *changed.values()))
    for part, draws in changed.items():
        array[part] = draws
    return array
