"""Lets the steps of one piece of work share a costly result, without keeping it any longer than that work lasts."""

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from copy import deepcopy
from typing import Any, TypeVar

Result = TypeVar("Result")

_MOST_NUMBERS = 25_000_000  # 200 MB
_kept: ContextVar[dict[Hashable, tuple[int, Any]] | None] = ContextVar("kept", default=None)


@contextmanager
def reusing() -> Iterator[None]:
    """Within this, `reused` keeps the first results that fit in its memory. It is also a decorator."""
    token = _kept.set({})
    try:
        yield
    finally:
        _kept.reset(token)


def can_keep(size: int) -> bool:
    """Whether a result of so many numbers could be reused now."""
    return _kept.get() is not None and size <= _MOST_NUMBERS


def reused(key: Callable[[], Hashable], size: int, make: Callable[[], Result]) -> Result:
    """`make()`, or a copy of what it gave before for the same `key()`. `size` is how many numbers it holds."""
    if (kept := _kept.get()) is None or not can_keep(size):
        return make()
    if (name := key()) not in kept:
        if size + sum(taken for taken, _ in kept.values()) > _MOST_NUMBERS:
            return make()
        kept[name] = size, make()
    return deepcopy(kept[name][1])
