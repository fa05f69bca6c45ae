"""What users pass as `seed=`. Where they pass none, this is the one place that takes a new one."""

from collections.abc import Sequence
from numbers import Integral

import numpy as np

from trialwright.errors import InputError

Seed = int | Sequence[int] | np.random.Generator | None


def generator_from(seed: Seed) -> np.random.Generator:
    """A generator from a seed, from another generator, or from nothing."""
    try:
        return np.random.default_rng(seed)
    except (TypeError, ValueError):
        raise InputError(f"seed= is a whole number from 0, or a NumPy generator, not {seed!r}.") from None


def checked_seed(seed: int | None) -> int:
    """The seed, or a new one, for a result that records it."""
    if seed is None:
        return int(generator_from(None).integers(2**32))
    if not isinstance(seed, Integral) or seed < 0:
        raise InputError(f"seed= is a whole number from 0, not {seed!r}.")
    return int(seed)
