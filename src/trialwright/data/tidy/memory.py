"""What a `Data` remembers, and the guards that keep that from going stale."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import wraps
from typing import Any, TypeVar, cast

import numpy as np
import pandas as pd

from trialwright.errors import InputError

# By method's name and then arguments, of which the first is a column's name.
Memory = dict[tuple[Any, ...], Any]
Method = TypeVar("Method", bound=Callable[..., Any])


class PrivateFrame:
    """A field that takes and hands out copy-on-write copies, so that no outside change can make a cache stale.

    It also takes a function that makes the frame, for data whose frame may never be asked for.
    """

    def __get__(self, data: object, owner: type) -> pd.DataFrame:
        if data is None:
            raise AttributeError("frame")  # Tells dataclass that the field has no default.
        return own_frame(data).copy(deep=False)

    def __set__(self, data: object, frame: Any) -> None:
        data.__dict__["_frame"] = frame if callable(frame) else frame.copy(deep=False)


def own_frame(data: object) -> pd.DataFrame:
    """What a `PrivateFrame` holds, made now if it has not been."""
    if callable(frame := data.__dict__["_frame"]):
        frame = data.__dict__["_frame"] = frame()
    return frame


@dataclass(frozen=True, eq=False)
class Source:
    """Other data, of whose `rows` these are copies. What has been checked there need not be checked again."""

    data: Any
    rows: np.ndarray
    changed: Collection[str]  # the columns that are not copies

    def answer(self, method: str, name: str, *arguments: Any, **options: Any) -> Any:
        """None if the source cannot tell."""
        if method not in ("column", "numbers", "observed", "scores", "labels"):
            return None
        if name in self.changed:
            return name if method == "column" else None
        try:
            column = self.data.column(name)
            if method == "column" or column in self.changed:
                return column if method == "column" else None
            whole = getattr(self.data, method)(name, *arguments, **options)
        except InputError:  # which may be about rows that were not copied
            return None
        if method != "labels":
            return read_only(whole[self.rows])
        codes, levels = whole[0][self.rows], whole[1]
        return (read_only(codes), levels) if np.bincount(codes + 1, minlength=len(levels) + 1)[1:].all() else None


def remembered(method: Method) -> Method:
    """Keeps a method's results on its object, since every fit asks the same questions."""

    @wraps(method)
    def recall(data: Any, *arguments: Any, **options: Any) -> Any:
        key = (method.__name__, *arguments, *options.items())
        if key not in data._memory:
            source = data.__dict__.get("_source")
            known = source.answer(method.__name__, *arguments, **options) if source and arguments else None
            data._memory[key] = method(data, *arguments, **options) if known is None else known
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
