"""The standard distributions of latent noise, on arrays."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import special

from trialwright.errors import InputError


class Link(NamedTuple):
    cumulative: Callable[[np.ndarray], np.ndarray]
    quantile: Callable[[np.ndarray], np.ndarray]
    variance: float


_LINKS = {
    "probit": Link(special.ndtr, special.ndtri, 1.0),
    "logit": Link(special.expit, special.logit, np.pi**2 / 3),
    "t": Link(lambda x: special.stdtr(4, x), lambda p: special.stdtrit(4, p), 2.0),
}


def find_link(name: str) -> Link:
    if name not in _LINKS:
        raise InputError(f"link= is 'probit', 'logit' or 't' (4 degrees of freedom), not {name!r}.")
    return _LINKS[name]
