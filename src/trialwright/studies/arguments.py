"""Checks of the arguments that many studies and diagnostics take."""

from numbers import Integral
from typing import Any

from scipy import special

from trialwright.data.names import as_list
from trialwright.errors import InputError
from trialwright.estimation.results.fit import Fit
from trialwright.estimation.results.uncertainty import check_level


def fit_behind(source: Any, caller: str) -> Fit:
    """The fit itself, or that of a result which has one, such as `tw.standard_fit`'s."""
    fit = getattr(source, "fit", source)
    if not isinstance(fit, Fit):
        raise InputError(f"{caller} takes the result of tw.fit first, not {type(source).__name__}.")
    return fit


def converged_fit(source: Any, caller: str) -> Fit:
    fit = fit_behind(source, caller)
    if not fit.converged:
        raise InputError(f"{caller} needs a fit that converged. {fit.status}")
    return fit


def chosen_parameters(fit: Fit, names: Any) -> list[str]:
    """The estimated parameters that these names mean; all of them if there are no names."""
    names = as_list(names)
    meant = fit.model.free(*fit.model.fixed).fix(*names).fixed
    if held := [name for name in meant if name not in fit.model.estimated]:
        raise InputError(f"{held[0]} was not estimated in this fit.")
    return [name for name in fit.model.estimated if name in meant or not names]


def check_count(option: str, count: Any, least: int, most: int) -> None:
    if not isinstance(count, Integral) or not least <= int(count) <= most:
        raise InputError(f"{option}= is a whole number from {least:,} to {most:,}, not {count!r}.")


def reach(fit: Fit, level: float) -> float:
    """How many standard errors an interval extends to each side."""
    check_level(level)
    return float(special.stdtrit(fit.degrees(), (1 + level) / 2))
