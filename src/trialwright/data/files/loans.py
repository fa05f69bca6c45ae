"""Python's objects in the hands of Arrow's threads.

Arrow's readers work on its own threads, even with `use_threads=False`, and one of those may be the last to let go of
a buffer or a callback, some time after the last batch. For that it needs the GIL. If Python has begun to shut down by
then, it ends the thread inside a C++ destructor, which aborts the process.
"""

import weakref
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Self, TypeVar

_Lent = TypeVar("_Lent")
_LONGEST_WAIT = 2.0  # seconds; a debugger or a traceback can hold an object too, and for good


class Loan:
    """A block that ends only once Arrow has let go of all that was lent to it."""

    def __init__(self) -> None:
        self._returned: SimpleQueue[object] = SimpleQueue()
        self._watches: list[object] = []

    def of(self, item: _Lent) -> _Lent:
        """Nothing but Arrow may keep the item."""
        # `put` is written in C, so the thread that calls it does not give up the GIL halfway.
        self._watches.append(weakref.ref(item, self._returned.put))
        return item

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(Empty):
            for _watch in self._watches:
                self._returned.get(timeout=_LONGEST_WAIT)
