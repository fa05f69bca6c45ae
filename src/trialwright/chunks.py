"""Cuts long work into parts."""

from collections.abc import Iterator


def chunks(size: int, step: int) -> Iterator[slice]:
    """Slices that cover so many draws or trials."""
    return (slice(start, min(start + step, size)) for start in range(0, size, step))
