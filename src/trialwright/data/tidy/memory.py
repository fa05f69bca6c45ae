"""What a `Data` remembers, and the guards that keep that from going stale."""

from collections.abc import Callable, Collection
from functools import wraps
from typing import Any, TypeVar, cast

import numpy as np
import pandas as pd

# By method's name and then arguments, of which the first is a column's name.
Memory = dict[tuple[Any, ...], Any]
Method = TypeVar("Method", bound=Callable[..., Any])


class PrivateFrame:
    """A field that takes and hands out copy-on-write copies, so that no outside change can make a cache stale."""

    def __get__(self, data: object, owner: type) -> pd.DataFrame:
        if data is None:
            raise AttributeError("frame")  # Tells dataclass that the field has no default.
        return data.__dict__["_frame"].copy(deep=False)

    def __set__(self, data: object, frame: pd.DataFrame) -> None:
        data.__dict__["_frame"] = frame.copy(deep=False)


def remembered(method: Method) -> Method:
    """Keeps a method's results on its object, since every fit asks the same questions."""

    @wraps(method)
    def recall(data: Any, *arguments: Any, **options: Any) -> Any:
        key = (method.__name__, *arguments, *options.items())
        if key not in data._memory:
            data._memory[key] = method(data, *arguments, **options)
        return data._memory[key]

    return cast(Method, recall)


def still_true(memory: Memory, changed: Collection[str]) -> Memory:
    """The answers about columns that are known not to be among those changed."""
    others = {key[1] for key, actual in memory.items() if key[0] == "column" and actual not in changed}
    return {key: answer for key, answer in memory.items() if isinstance(key[1], str) and key[1] in others}


def moved(memory: Memory, column: str, rows: np.ndarray) -> Memory:
    """The answers about a column whose values now come from these rows, and which has kept all its levels."""
    found: Memory = {}
    for key, answer in memory.items():
        if memory.get(("column", key[1])) != column:
            continue
        if key[0] in ("column", "is_text", "is_factor", "level") or (key[0] == "_gaps" and not len(answer)):
            found[key] = answer
        elif key[0] == "numbers":
            found[key] = read_only(answer[rows])
        elif key[0] == "labels":
            found[key] = (read_only(answer[0][rows]), answer[1])
    return found


def read_only(values: np.ndarray) -> np.ndarray:
    values = np.ascontiguousarray(values).view()
    values.flags.writeable = False
    return values
