"""`tw.profile`: intervals from the likelihood itself, with the other parameters estimated again at each value."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from trialwright.errors import InputError
from trialwright.estimation.comparison.common_basis import on_common_draws
from trialwright.estimation.fitting import fit as fit_model
from trialwright.estimation.results.fit import Fit
from trialwright.estimation.results.uncertainty import check_level
from trialwright.modeling.model import Model
from trialwright.output.progress import heeding_progress
from trialwright.output.text import Printed, printable, table
from trialwright.studies.arguments import chosen_parameters, converged_fit
from trialwright.studies.refitting import Reference
from trialwright.studies.running.runner import run

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_STEPS, _MOST_FAILURES = 24, 4
_CLOSE = 2e-3  # in the root of the statistic, so in standard errors


@dataclass(frozen=True, eq=False, repr=False)
class Profile(Printed):
    fit: Fit
    table: pd.DataFrame  # by parameter: estimate, lower, upper, and the fit's own wald_lower and wald_upper
    curves: pd.DataFrame  # parameter, value, statistic (the rise in -2 log-likelihood) and its integration error
    level: float
    notes: tuple[str, ...]

    @property
    def threshold(self) -> float:
        """The rise in -2 log-likelihood at the ends of an interval."""
        return float(special.chdtri(1, 1 - self.level))

    def summary(self) -> dict[str, Any]:
        """The result as plain values."""
        return {"level": self.level, "estimates": self.table.to_dict("index"), "notes": list(self.notes)}

    def plot(self, *parameters: str) -> "Figure":
        """Each profile, beside the parabola that its standard error assumes."""
        from trialwright.studies.uncertainty.plots import profiles

        names = [name for name in chosen_parameters(self.fit, parameters) if name in self.table.index]
        return profiles(self.table.loc[names], self.curves, self.fit.standard_errors, self.threshold, self.level)

    def __str__(self) -> str:
        heading = f"{100 * self.level:g}% profile-likelihood intervals for {self.fit.model.name}"
        return printable("\n".join([heading, *self.notes, "", table(self.table.rename_axis(None))]))


@heeding_progress
def profile(
    fit: Any,
    parameters: str | Sequence[str] | None = None,
    *,
    level: float = 0.95,
    workers: Any = None,
    progress: bool | None = None,
) -> Profile:
    """For these parameters, or all: the values that a likelihood-ratio test at 1 - `level` would not reject."""
    fit = converged_fit(fit, "tw.profile")
    check_level(level)
    names, errors = chosen_parameters(fit, parameters), fit.standard_errors
    walk = _Walk(Reference.of(fit), math.sqrt(special.chdtri(1, 1 - level)))
    jobs = [(name, side, errors[name]) for name in names for side in (-1, 1)]
    sides = run(walk, jobs, workers, progress, label="Profiling")

    wald = fit.intervals(level).loc[names]
    ends = np.reshape([side.end for side in sides], (-1, 2))
    intervals = wald[["estimate"]].assign(
        lower=ends[:, 0], upper=ends[:, 1], wald_lower=wald["lower"], wald_upper=wald["upper"]
    )
    points = [(name, fit.values[name], 0.0, 0.0) for name in names]
    points += [(job[0], *point) for job, side in zip(jobs, sides, strict=True) for point in side.points]
    points.sort(key=lambda point: (names.index(point[0]), point[1]))
    curves = pd.DataFrame(points, columns=["parameter", "value", "statistic", "error"])
    notes = [side.note for side in sides if side.note]
    if len(better := curves[curves["statistic"] < -0.05 - 4 * curves["error"]]):
        name, value, statistic, _ = better.loc[better["statistic"].idxmin()]
        notes.append(
            f"The log-likelihood is {-statistic / 2:.2f} higher at {name} = {value:.6g}, so the fit is at a local "
            "optimum and these intervals do not hold. Refit from there."
        )
    return Profile(fit, intervals, curves, level, tuple(notes))


class _Side(NamedTuple):
    end: float
    points: list[tuple[float, float, float]]
    note: str = ""


class _Point(NamedTuple):
    value: float
    statistic: float
    error: float
    model: Model

    @property
    def root(self) -> float:
        """Nearly linear in the value, which makes it the scale to step and interpolate on."""
        return math.sqrt(max(self.statistic, 0))


@dataclass(frozen=True, eq=False)
class _Walk:
    """From the estimate to one end of its interval."""

    reference: Reference
    goal: float  # for the root of the statistic

    def __call__(self, job: tuple[str, int, float]) -> _Side:
        name, side, error = job
        model = self.reference.fit.model
        parameter, word = model.structure.parameters[name], "upper" if side > 0 else "lower"
        bound, path = parameter.upper if side > 0 else parameter.lower, [_Point(model.values[name], 0.0, 0.0, model)]
        step = self.goal / 2.7 * error if error > 0 else 0.05 * max(abs(path[0].value), 0.1)
        failures, first_room = 0, abs(bound - path[0].value)

        def result(end: float, note: str = "") -> _Side:
            return _Side(end, [point[:3] for point in path[1:]], note)

        while (last := path[-1]).root < self.goal:
            room = abs(bound - last.value)
            if math.isfinite(bound) and room <= max(1e-5 * first_room, 1e-12):
                return result(bound, f"The {word} end for {name} is its bound.")
            if len(path) > _MOST_STEPS:
                return result(bound, f"The likelihood sets no {word} end for {name}, as far as {last.value:.3g}.")
            step = min(step, room if parameter.kind == "sd" else 0.9 * room)
            if (point := self._at(name, last.value + side * step, last.model)) is None:
                if (failures := failures + 1) > _MOST_FAILURES:
                    return result(math.nan, f"The {word} end for {name} is unknown: fits failed past {last.value:.4g}.")
                step /= 3
                continue
            path.append(point)
            step *= np.clip(self.goal / 2.7 / max(point.root - last.root, 1e-9), 0.5, 4)

        inside, outside = path[-2:]
        for _ in range(8):
            share = (self.goal - inside.root) / (outside.root - inside.root)
            end = inside.value + share * (outside.value - inside.value)
            enough = _CLOSE + outside.error / self.goal
            if min(self.goal - inside.root, outside.root - self.goal) < enough:
                break
            if (point := self._at(name, end, inside.model)) is None:
                break
            path.append(point)
            inside, outside = (point, outside) if point.root < self.goal else (inside, point)
        return result(end)

    def _at(self, name: str, value: float, near: Model) -> _Point | None:
        best = self.reference.fit
        # A cutpoint takes the others along, or it would soon pass one.
        others = [other for names in near.structure.cutpoints.values() if name in names for other in names]
        shifted = {other: near.values[other] + value - near.values[name] for other in others if other not in near.fixed}
        try:
            held = fit_model(near.update(shifted | {name: value}).fix(name), best.data, self.reference.method)
        except InputError:  # such as correlations that cannot go together
            return None
        if not held.converged:
            return None
        if common := on_common_draws({"best": best, "held": held}):
            gain = common["best"][0] - common["held"][0]
            error = float(np.linalg.norm(common["best"][1] - common["held"][1]))
        else:
            gain, error = best.loglik - held.loglik, math.hypot(best.integration_error, held.integration_error)
        return _Point(value, 2 * gain, 2 * float(np.nan_to_num(error)), held.model)
