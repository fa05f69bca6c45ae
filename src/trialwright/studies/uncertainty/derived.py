"""`tw.derive`: intervals for any function of the parameters."""

import inspect
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from trialwright.errors import InputError, suggestion
from trialwright.estimation.results.fit import Fit
from trialwright.estimation.results.uncertainty import ERRORS
from trialwright.output.progress import bar
from trialwright.output.text import Printed, printable, table
from trialwright.simulation.spread import Spread, open_parameters
from trialwright.studies.arguments import fit_behind, reach
from trialwright.studies.uncertainty.samples import Sample, percentiles

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Quantities = Callable[[Mapping[str, float]], np.ndarray]
_STEP = 1e-3  # in standard errors


@dataclass(frozen=True, eq=False, repr=False)
class Derived(Printed):
    table: pd.DataFrame  # by quantity: estimate, se, lower, upper
    level: float
    method: str
    notes: tuple[str, ...]

    def summary(self) -> dict[str, Any]:
        """The result as plain values."""
        estimates = self.table.to_dict("index")
        return {"estimates": estimates, "level": self.level, "method": self.method, "notes": list(self.notes)}

    def plot(self) -> "Figure":
        """Each quantity with its interval."""
        from trialwright.studies.uncertainty.plots import forest

        return forest(self.table, self.level)

    def __str__(self) -> str:
        source = f"Standard errors and {100 * self.level:g}% intervals are from {self.method}."
        return printable("\n".join([table(self.table.rename_axis(None)), "", source, *self.notes]))


@np.errstate(all="ignore")  # a function may be undefined far from the estimates
def derive(fit: Any, function: Any = None, /, *, level: float = 0.95, **named: Callable[..., Any]) -> Derived:
    """Estimates functions of the parameters, with standard errors and intervals.

        tw.derive(fit, odds_ratio=lambda drug: np.exp(drug), ratio=lambda p: p["drug"] / p["pmax"])

    A function's arguments are parameters by name, or else one mapping of them all. It returns a number, or several
    as a mapping, a series or an array. `fit` may be the result of `tw.bootstrap` or `tw.sir`, for percentiles.

    For a fit, the standard error is the delta method's. The interval is the function's range over the parameters
    within 1.96 standard errors of the estimates: so exp(b) gets the exponential of b's interval, and a ratio Fieller's.
    """
    source, fit = fit, fit_behind(fit, "tw.derive")
    given = function if isinstance(function, Mapping) else {} if function is None else {None: function}
    functions = {name: _by_values(item, fit) for name, item in {**given, **named}.items()}
    if not functions:
        raise InputError("tw.derive needs a function, as in tw.derive(fit, odds_ratio=lambda drug: np.exp(drug)).")

    def quantities(values: Mapping[str, float]) -> np.ndarray:
        return np.concatenate([_numbers(item(values)) for item in functions.values()])

    labels = [label for name, item in functions.items() for label in _labels(name, item(fit.values))]
    estimates, radius = quantities(fit.values), reach(fit, level)
    if not np.isfinite(estimates).all():
        raise InputError(f"{labels[np.isfinite(estimates).argmin()]} is not a finite number at the estimates.")
    if isinstance(source, Sample):
        se, lower, upper = percentiles(np.array(list(map(quantities, source.values()))), level)
        notes = list(source.notes)
    else:
        spread = Spread.of(fit)
        se, notes = delta_errors(fit, quantities, _STEP)
        lower, upper = (
            np.array(
                [_extreme(spread, quantities, k, side * radius) if se[k] > 0 else math.nan for k in range(len(se))]
            )
            for side in (-1, 1)
        )
    columns = {"estimate": estimates, "se": se, "lower": lower, "upper": upper}
    return Derived(pd.DataFrame(columns, pd.Index(labels, name="quantity")), level, method_of(source), tuple(notes))


def method_of(source: Any) -> str:
    return source.method if isinstance(source, Sample) else ERRORS[fit_behind(source, "").errors]


def delta_errors(fit: Fit, quantities: Quantities, step: float) -> tuple[np.ndarray, list[str]]:
    """The delta method's standard errors, NaN where the fit cannot give one; and what the user should know of them."""
    spread, centre = Spread.of(fit), quantities(fit.values)
    if not spread.dimensions:
        return np.full(len(centre), np.nan), [f"The fit has no standard errors. {fit.status}"]
    se = np.linalg.norm(_slopes(spread, quantities, np.zeros(spread.dimensions), step), axis=0)
    notes = []
    for name in spread.held:
        if fit.model.structure.parameters[name].kind == "cutpoint":
            continue
        change = np.abs(quantities(_nudged(fit, name)) - centre)
        if name in open_parameters(fit) and (undecided := ~(change <= 0.02 * np.nan_to_num(se))).any():
            notes.append(f"There is no interval for what depends on {name}, which the data leave unidentified.")
            se[undecided] = np.nan
        elif name not in open_parameters(fit) and change.any():
            notes.append(f"{name} has no standard error, so it is taken as known.")
            se[(se == 0) & (change > 0)] = np.nan
    return se, notes


def _nudged(fit: Fit, name: str) -> dict[str, float]:
    """The estimates with one moved away from its nearer bound. A correlation shrinks, which is always possible."""
    value, parameter = fit.values[name], fit.model.structure.parameters[name]
    if parameter.kind == "correlation":
        return {**fit.values, **{other: 0.9 * fit.values[other] for other in fit.model.structure.correlations.values()}}
    size = min(0.1 * (abs(value) or 1), (parameter.upper - parameter.lower) / 10)
    return {**fit.values, name: value + (size if value - parameter.lower <= parameter.upper - value else -size)}


def _slopes(spread: Spread, quantities: Quantities, at: np.ndarray, step: float) -> np.ndarray:
    """(dimensions, quantities)."""
    moves = step * np.eye(spread.dimensions)
    changes = []
    with bar("Standard errors", len(moves)) as advance:
        for move in moves:
            changes.append(quantities(spread.values(at + move)) - quantities(spread.values(at - move)))
            advance()
    return np.array(changes) / (2 * step)


def _extreme(spread: Spread, quantities: Quantities, which: int, radius: float) -> float:
    """A quantity's greatest value within the ball, or its least if the radius is negative, by Frank and Wolfe's steps.

    Each goes toward the point of the ball's surface that would be best if the quantity were linear.
    """
    side, at = math.copysign(1, radius), np.zeros(spread.dimensions)
    start = best = side * quantities(spread.values(at))[which]
    for _ in range(30):
        slope = _slopes(spread, quantities, at, _STEP)[:, which]
        if not 0 < (size := np.linalg.norm(slope)) < math.inf:
            break
        trials = at + 0.5 ** np.arange(10)[:, None] * (radius * slope / size - at)
        reached = np.array([side * quantities(spread.values(trial))[which] for trial in trials])
        if not (reached > best + 1e-6 * (best - start)).any():
            break
        at, best = trials[np.nanargmax(reached)], np.nanmax(reached)
    return float(side * best)


class _Parameters(dict[str, Any]):
    def __missing__(self, name: str) -> Any:
        raise InputError(f"The model has no parameter {name!r}. {suggestion(str(name), self)}")


def _by_values(function: Any, fit: Fit) -> Callable[[Mapping[str, float]], Any]:
    """Values are NumPy's numbers, so that a division by 0 far from the estimates raises nothing."""
    if not callable(function):
        raise InputError(
            f"tw.derive takes functions of the parameters, such as lambda drug: 2 * drug, not {function!r}."
        )
    arguments = inspect.signature(function).parameters.values()
    names = [item.name for item in arguments if item.default is item.empty or item.name in fit.values]

    def by_name(values: Mapping[str, float]) -> Any:
        known = _Parameters({name: np.float64(value) for name, value in values.items()})
        if len(names) != 1 or names[0] in known:
            return function(**{name: known[name] for name in names})
        try:
            return function(known)
        except TypeError as error:
            raise InputError(
                f"The function failed ({error}). Its argument {names[0]!r} is no parameter, so it was given the "
                f"mapping of them all. {suggestion(names[0], known)}"
            ) from error

    return by_name


def _numbers(result: Any) -> np.ndarray:
    try:
        return np.array(list(result.values()) if isinstance(result, Mapping) else result, dtype=float).ravel()
    except (TypeError, ValueError) as error:
        raise InputError(f"A function for tw.derive returns numbers, not {result!r}.") from error


def _labels(name: str | None, result: Any) -> list[str]:
    if isinstance(result, _Parameters):
        raise InputError("The function returns its argument, which is no parameter of the model.")
    if not isinstance(result, Mapping) and np.ndim(result) == 0:
        return ["value" if name is None else str(name)]
    keys = result.keys() if isinstance(result, Mapping | pd.Series) else range(len(_numbers(result)))
    return [str(key) if name is None else f"{name}[{key}]" for key in keys]
