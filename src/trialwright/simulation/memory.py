"""Refuses a simulation that memory cannot hold, before it starts. The system would kill the process without a word."""

import math
import os
import sys
import tracemalloc
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from trialwright.errors import InputError

_USABLE = 0.8  # of all memory
_MOST_BYTES_PER_SCORE = 5000  # the costliest family, a count truncated to 101 values, takes 3,400
_PROBE_SCORES = 40_000
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
_ADVICE = "Simulate fewer subjects or replicates at a time."


def usable_bytes() -> float:
    """By the machine's memory, a container's limit and the process's own. Windows raises MemoryError by itself."""
    if sys.platform == "win32":
        return math.inf
    import resource

    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), resource.getrlimit(resource.RLIMIT_AS)[0]]
    for path in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):
            limits.append(int(Path(path).read_text()))
    return _USABLE * min(limit for limit in limits if limit > 0)


@contextmanager
def room_for(scores: int, probe: Callable[[float], object] | None = None) -> Iterator[None]:
    """Around the simulation of so many scores.

    `probe` does a given share of the work. What a score takes differs fifty-fold between models, so it is measured on
    two small shares. Without a probe, only the scores themselves count.
    """
    if scores > 8 * _PROBE_SCORES and scores * _MOST_BYTES_PER_SCORE > (usable := usable_bytes()):
        needed = 8.0 * scores
        if probe is not None:
            share = _PROBE_SCORES / scores
            probe(share / 100)  # compiles
            needed = (_peak(probe, 2 * share) - _peak(probe, share)) / share
        if needed > usable:
            raise InputError(
                f"Simulating {scores:,} scores would take about {needed / 1e9:.1f} GB of memory, and there is room for "
                f"{usable / 1e9:.1f} GB. {_ADVICE}"
            )
    try:
        yield
    except MemoryError:
        raise InputError(f"There is not enough memory to simulate {scores:,} scores. {_ADVICE}") from None


def _peak(probe: Callable[[float], object], share: float) -> int:
    """The most bytes that the call holds at once."""
    if not (watched := tracemalloc.is_tracing()):
        tracemalloc.start()
    try:
        tracemalloc.reset_peak()
        before = tracemalloc.get_traced_memory()[0]
        probe(share)
        return tracemalloc.get_traced_memory()[1] - before
    finally:
        if not watched:
            tracemalloc.stop()
