"""The tipping point: by how much the missing scores must differ from their imputed values to change the result."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from trialwright.data.names import as_list, listed
from trialwright.errors import InputError
from trialwright.output.tables import StudyTable
from trialwright.output.text import Printed, number, p_text
from trialwright.studies.analyses.imputation.imputed import Imputed

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_SHIFTS = 101
_FURTHEST = 64  # standard deviations of the score, to which a tipping point is looked for


@dataclass(frozen=True, eq=False, repr=False)
class TippingPoint(Printed):
    """A shift is added to an arm's imputed scores, in the score's own units.

    shift: that of the active arm alone at which the p-value is `alpha`; NaN if there is none.
    table: the estimate and its test for each `shift` of the active arm and `control_shift`.
    boundary: for each `control_shift`, the active arm's `shift` at which the p-value is `alpha`.
    imputed: how many of the tested scores were imputed, in the active arm and in the control.
    """

    title: str
    arm: str
    control: str
    alpha: float
    significant: bool  # without a shift
    shift: float
    spread: float  # the standard deviation of the scores that were seen
    table: pd.DataFrame
    boundary: pd.DataFrame
    imputed: tuple[int, int]

    @property
    def sentence(self) -> str:
        state = f"{self.arm} is {'' if self.significant else 'not '}significant at {100 * self.alpha:.3g}%"
        if not self.imputed[0]:
            return f"{state}, and has no missing scores to shift."
        if math.isnan(self.shift):
            return f"{state}, and no shift of its missing scores changes that."
        size = f"{number(abs(self.shift), 3)} {'higher' if self.shift > 0 else 'lower'}"
        return (
            f"{state}. That would change if its missing scores were {size} than imputed "
            f"({abs(self.shift) / self.spread:.2f} standard deviations), and those of {self.control} were not."
        )

    def study_table(self) -> StudyTable:
        marks = np.where(self.table["p_value"] < self.alpha, "*", " ")
        cells = self.table.assign(text=self.table["p_value"].map(p_text) + marks)
        grid = cells.pivot(index="shift", columns="control_shift", values="text")
        frame = pd.DataFrame(grid.to_numpy(), columns=[number(shift) for shift in grid.columns])
        frame.insert(0, "Shift", [number(shift) for shift in grid.index])
        legend = (
            f"p-values of this comparison alone, by the shift of {self.arm} (rows) and of {self.control} (columns). "
            "* is significant."
        )
        return StudyTable(self.title, frame, 1, (legend, self.sentence))

    def plot(self) -> "Figure":
        """The p-values over both arms' shifts, and the line at which the result tips."""
        from trialwright.studies.analyses.imputation.plots import tipping_figure

        return tipping_figure([self])

    def summary(self) -> dict[str, Any]:
        plain = {name: getattr(self, name) for name in ("title", "arm", "control", "alpha", "significant", "shift")}
        return plain | {"table": self.table.to_dict("records"), "boundary": self.boundary.to_dict("records")}

    def __str__(self) -> str:
        return str(self.study_table())


def tipping_point(
    imputed: Imputed, title: str, shifts: Any, control_shifts: Any, alpha: float | None, arm: Any
) -> TippingPoint:
    arms, test = imputed.variables.arms, imputed.test
    if arm is None and len(arms.levels) > 2:
        raise InputError(f"Say which arm's tipping point with arm=: one of {listed(arms.levels[1:])}.")
    if not (active := 1 if arm is None else imputed.variables.arm_position(arm)):
        raise InputError(f"{arms.levels[0]} is the control. arm= names the active arm that is compared with it.")
    alpha = round((1 - test.level) / (1 if test.alternative == "two-sided" else 2), 12) if alpha is None else alpha
    if not (isinstance(alpha, Real) and 0 < alpha < 0.5):
        raise InputError(f"alpha= is the level of the test, above 0 and below 0.5, not {alpha!r}.")

    def row(shift: float, control_shift: float) -> dict[str, float]:
        further = np.zeros(len(arms.levels))
        further[[0, active]] = control_shift, shift
        found = test.columns(imputed.differences(imputed.tested, further))
        return {"shift": shift, "control_shift": control_shift} | {k: float(v[active - 1]) for k, v in found.items()}

    unshifted = row(0, 0)
    side = {"less": -1, "greater": 1}.get(test.alternative, -1 if unshifted["estimate"] < 0 else 1)

    def tips_at(control_shift: float) -> float:
        def excess(shift: float) -> float:
            """Below 0 while the result is significant in the direction that it had."""
            own = row(shift, control_shift)
            opposite = test.alternative == "two-sided" and own["estimate"] * side < 0
            return (2 - own["p_value"] if opposite else own["p_value"]) - alpha

        return _nearest_root(excess, imputed.spread)

    shift = tips_at(0)
    toward = -side if math.isnan(shift) else math.copysign(1, shift)
    step = _round_step(max(np.nan_to_num(abs(shift)) / 6, imputed.spread / 16))
    rows, columns = _grid(shifts, toward * step * np.arange(-2, 9)), _grid(control_shifts, step * np.arange(-4, 5))
    table = pd.DataFrame([row(own, other) for own in rows for other in columns])
    boundary = pd.DataFrame({"control_shift": columns, "shift": [tips_at(other) for other in columns]})
    significant, names = unshifted["p_value"] < alpha, (arms.levels[active], arms.levels[0])
    title = f"Tipping point of {names[0]}. {title}"
    missing = imputed.counts[:, 1:][:, imputed.tested].sum(axis=1)
    counts = int(missing[active]), int(missing[0])
    return TippingPoint(title, *names, alpha, significant, shift, imputed.spread, table, boundary, counts)


def _nearest_root(function: Callable[[float], float], unit: float) -> float:
    """Outward from 0 on both sides, in steps that double."""
    from scipy.optimize import brentq  # which is slow to load

    at_zero, inner, outer = function(0), 0.0, unit / 4
    while outer <= _FURTHEST * unit:
        crossed = [side for side in (1, -1) if function(side * outer) * at_zero <= 0]
        if roots := [brentq(function, side * inner, side * outer, xtol=1e-6 * unit) for side in crossed]:
            return float(min(roots, key=abs))
        inner, outer = outer, 2 * outer
    return math.nan


def _round_step(least: float) -> float:
    power = 10.0 ** math.floor(math.log10(least))
    return next(power * digit for digit in (1, 2, 5, 10) if power * digit >= least)


def _grid(given: Any, usual: np.ndarray) -> list[float]:
    values = usual.tolist() if given is None else as_list(given)
    if not 0 < len(values) <= _MOST_SHIFTS or not all(isinstance(v, Real) and math.isfinite(v) for v in values):
        raise InputError(f"An arm's shifts are a list of 1 to {_MOST_SHIFTS} numbers, such as [0, 2, 4].")
    return sorted({float(f"{value:.12g}") + 0.0 for value in values})
