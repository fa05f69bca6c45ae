"""Shows a person at a terminal or in a notebook how long work is getting on. Pipes and workers see nothing."""

import multiprocessing
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from functools import wraps
from inspect import signature
from typing import Any, ParamSpec, TypeVar

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_DELAY = 1  # seconds; quicker work shows nothing
_hidden: ContextVar[bool] = ContextVar("hidden", default=False)
_counter: ContextVar[Callable[[], Any]] = ContextVar("counter", default=lambda: None)


@contextmanager
def hidden() -> Iterator[None]:
    """No bar begins within this."""
    token, counter = _hidden.set(True), _counter.set(lambda: None)
    try:
        yield
    finally:
        _counter.reset(counter)
        _hidden.reset(token)


def heeding_progress(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Makes a function's `progress=False` hide the bars of all that it calls, such as those of its fits."""
    position = list(signature(function).parameters).index("progress")

    @wraps(function)
    def heeding(*arguments: Arguments.args, **options: Arguments.kwargs) -> Result:
        progress = arguments[position] if position < len(arguments) else options.get("progress")
        with hidden() if progress is False else nullcontext():
            return function(*arguments, **options)

    return heeding


@contextmanager
def bar(
    label: str, total: int | None, progress: bool | None = None, done: int = 0, unit: str = ""
) -> Iterator[Callable[..., Any]]:
    """Gives a function to call with the number of steps just done, by default one. The bar is wiped at the end.

    progress: whether to show it; None shows it if a person is watching and the work is long.
    """
    if _hidden.get() or not (_watched() if progress is None else progress):
        yield lambda steps=1: None
        return
    from tqdm import tqdm

    with tqdm(desc=label, total=total, initial=done, delay=0 if progress else _DELAY, leave=False, unit=unit) as shown:
        yield shown.update


def tracked(parts: Iterable[slice], label: str) -> Iterator[slice]:
    """The parts of some work in turn, with a bar that advances by the length of each."""
    parts = list(parts)
    with bar(label, sum(part.stop - part.start for part in parts)) as advance:
        for part in parts:
            yield part
            advance(part.stop - part.start)


@contextmanager
def counting(label: str, unit: str) -> Iterator[None]:
    """For work of unknown length, such as a search: shows the calls of `count` within it. It is also a decorator."""
    with bar(label, None, unit=f" {unit}") as advance:
        token = _counter.set(advance)
        try:
            yield
        finally:
            _counter.reset(token)


def count() -> None:
    """One more step of the work that is `counting`, if there is any."""
    _counter.get()()


def _watched() -> bool:
    shown = sys.stderr is not None and (sys.stderr.isatty() or "ipykernel" in sys.modules)
    return shown and multiprocessing.parent_process() is None
