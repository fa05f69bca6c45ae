"""Tells a waiting user which stage has begun."""

import sys
from collections.abc import Callable

from trialwright.output.text import printable

Progress = Callable[[str], None] | bool | None


def teller(progress: Progress) -> Callable[[str], None]:
    """`progress=True` prints each stage as it begins, and a function is called with it."""
    if callable(progress):
        return progress
    return (lambda text: print(printable(text), file=sys.stderr)) if progress else lambda text: None
