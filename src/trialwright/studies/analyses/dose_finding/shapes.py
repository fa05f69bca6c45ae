"""The shapes that a response may have in dose. Each is a curve up to its level and size."""

import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
from scipy import special

from trialwright.data.columns import plain
from trialwright.data.names import listed
from trialwright.errors import InputError, suggestion

MOST_CANDIDATES = 30
_OFFSET, _BETA_SCALE = 0.01, 1.2  # of the highest dose


@dataclass(frozen=True)
class Bounds:
    """Of a fitted parameter. Those of one that is a dose are multiples of the highest tried."""

    name: str
    low: float
    high: float
    is_dose: bool = True


@dataclass(frozen=True, eq=False)
class Shape:
    name: str
    curve: Callable[..., np.ndarray]  # of the dose, the highest dose, and the guessed parameters
    guessed: tuple[str, ...]
    coefficients: tuple[str, ...]  # those in which the fit is linear, besides the level
    searched: tuple[Bounds, ...] = ()

    @property
    def size(self) -> int:
        """How many parameters a fit has."""
        return 1 + len(self.coefficients) + len(self.searched)


def _beta(dose: np.ndarray, top: float, first: Any, second: Any) -> np.ndarray:
    """It peaks at 1."""
    share, peak = dose / (_BETA_SCALE * top), first / (first + second)
    return (share / peak) ** first * ((1 - share) / (1 - peak)) ** second


_ED50 = Bounds("ed50", 0.001, 1.5)
SHAPES = {
    shape.name: shape
    for shape in (
        Shape("linear", lambda dose, top: dose, (), ("slope",)),
        Shape("log-linear", lambda dose, top: np.log(dose + _OFFSET * top), (), ("slope",)),
        Shape("quadratic", lambda dose, top, bend: dose + bend * dose**2, ("bend",), ("slope", "square")),
        Shape("emax", lambda dose, top, ed50: dose / (ed50 + dose), ("ed50",), ("emax",), (_ED50,)),
        Shape(
            "sigmoid-emax",
            lambda dose, top, ed50, hill: 1 - 1 / (1 + (dose / ed50) ** hill),
            ("ed50", "hill"),
            ("emax",),
            (_ED50, Bounds("hill", 0.5, 10, is_dose=False)),
        ),
        Shape(
            "exponential",
            lambda dose, top, scale: np.expm1(dose / scale),
            ("scale",),
            ("factor",),
            (Bounds("scale", 0.1, 2),),
        ),
        Shape(
            "logistic",
            lambda dose, top, ed50, scale: special.expit((dose - ed50) / scale),
            ("ed50", "scale"),
            ("emax",),
            (_ED50, Bounds("scale", 0.01, 0.5)),
        ),
        Shape(
            "beta",
            _beta,
            ("rise", "fall"),
            ("emax",),
            (Bounds("rise", 0.05, 4, is_dose=False), Bounds("fall", 0.05, 4, is_dose=False)),
        ),
    )
}
# Without their hyphens; the last three are as DoseFinding spells them.
_SPELLINGS = {name.replace("-", ""): name for name in SHAPES} | {
    "linlog": "log-linear",
    "sigemax": "sigmoid-emax",
    "betamod": "beta",
}


@dataclass(frozen=True)
class Candidate:
    shape: str
    guesses: tuple[float, ...]

    def at(self, doses: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore"):
            return SHAPES[self.shape].curve(doses, doses.max(), *self.guesses)

    def __str__(self) -> str:
        return f"{self.shape} {', '.join(map(plain, self.guesses))}".strip()


def candidates_of(shapes: Any) -> tuple[Candidate, ...]:
    if not isinstance(shapes, Mapping) or not shapes:
        raise InputError('shapes= maps each shape to its guesses, as in {"linear": None, "emax": [10, 50]}.')
    found = []
    for typed, given in shapes.items():
        if (name := _SPELLINGS.get(re.sub(r"[\s_-]", "", str(typed)).casefold())) is None:
            raise InputError(f"There is no shape {typed!r}. {suggestion(str(typed), SHAPES)}")
        wanted, guesses = SHAPES[name].guessed, np.ravel(np.array([] if given is None else given, dtype=object))
        valid = all(
            isinstance(own, Real) and math.isfinite(own) and (float(own) > 0 or name == "quadratic") for own in guesses
        )
        if not valid or bool(wanted) != bool(len(guesses)) or len(guesses) % max(len(wanted), 1):
            needs = f"a {'' if name == 'quadratic' else 'positive '}guess of {' and '.join(wanted)}, or a list of such"
            raise InputError(f"The shape {name} takes {needs if wanted else 'None'}, not {given!r}.")
        rows = guesses.astype(float).reshape(-1, len(wanted)).tolist() if wanted else [[]]
        found += [Candidate(name, tuple(row)) for row in rows]
    if len(found) > MOST_CANDIDATES:
        raise InputError(f"shapes= has {len(found)} candidates, and the limit is {MOST_CANDIDATES}.")
    return tuple(dict.fromkeys(found))


def check_enough_doses(candidates: tuple[Candidate, ...], doses: np.ndarray) -> None:
    if (widest := max((SHAPES[own.shape] for own in candidates), key=lambda shape: shape.size)).size > len(doses):
        raise InputError(
            f"The shape {widest.name} has {widest.size} parameters, so it needs {widest.size} doses, placebo included. "
            f"The trial has {len(doses)}: {listed(map(plain, doses.tolist()))}."
        )
