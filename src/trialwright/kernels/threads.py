"""Spreads a large kernel call over the cores."""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache

from trialwright.errors import InputError

_LEAST_WORK = 30_000  # rows; less is done before a sleeping thread wakes
_PIECES_PER_THREAD = 4
_alone: ContextVar[bool] = ContextVar("alone", default=False)


def cores() -> int:
    """The cores that this process may use, within any container's quota, unless TRIALWRIGHT_THREADS says how many."""
    if (setting := os.environ.get("TRIALWRIGHT_THREADS")) is None:
        import joblib

        return int(joblib.cpu_count())
    if not setting.isdecimal() or int(setting) < 1:
        raise InputError(f"TRIALWRIGHT_THREADS must be a positive whole number, not {setting!r}.")
    return int(setting)


@cache
def _known_cores(process: int, setting: str | None) -> int:
    """Reading the quota takes as long as a small kernel call."""
    return cores()


@contextmanager
def one_thread() -> Iterator[None]:
    """For a caller that keeps the other cores busy itself."""
    token = _alone.set(True)
    try:
        yield
    finally:
        _alone.reset(token)


@cache
def _pool(threads: int, process: int) -> ThreadPoolExecutor:
    """A forked process has none of its parent's threads, so each process has its own pool."""
    return ThreadPoolExecutor(threads, thread_name_prefix="trialwright")


def share(run: Callable[[int, int], None], items: int, work: float) -> None:
    """Calls `run(begin, end)` on ranges that cover the items, which should come largest first."""
    alone = work < _LEAST_WORK or _alone.get()
    available = 1 if alone else _known_cores(os.getpid(), os.environ.get("TRIALWRIGHT_THREADS"))
    threads = min(available, items, int(2 * work / _LEAST_WORK))
    if threads <= 1:
        run(0, items)
        return
    count = min(items, threads * _PIECES_PER_THREAD)
    pieces = iter([(items * k // count, items * (k + 1) // count) for k in range(count)])

    def drain() -> None:
        for begin, end in pieces:
            run(begin, end)

    others = [_pool(available - 1, os.getpid()).submit(drain) for _ in range(threads - 1)]
    try:
        drain()
    finally:  # the arrays must outlive every thread that writes to them
        for other in others:
            other.result()
