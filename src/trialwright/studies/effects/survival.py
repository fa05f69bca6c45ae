"""`tw.survival_effect`: what a fitted model says of the arms' times to an event."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import special

from trialwright.data import Data
from trialwright.data.names import counted, fold, listed
from trialwright.errors import InputError, suggestion
from trialwright.modeling.evaluation import with_occasions
from trialwright.modeling.hazards.accumulation import events_of, row_hazard
from trialwright.modeling.history import Subjects
from trialwright.modeling.inputs import column_values
from trialwright.modeling.model import Model
from trialwright.modeling.structure import TIME
from trialwright.modeling.tracing import with_endpoints
from trialwright.output.text import Printed, printable, table
from trialwright.simulation.added_rows import insertion, rearranged
from trialwright.simulation.scores import draw_subjects, given_leaves, score_leaves, scores_at, square_root
from trialwright.studies.arguments import check_count, fit_behind, reach
from trialwright.studies.effects.averages import even_normals
from trialwright.studies.effects.counterfactual import MOST_VISITS, Counterfactual
from trialwright.studies.effects.treatment import compared_arms
from trialwright.studies.uncertainty.derived import delta_errors, method_of
from trialwright.studies.uncertainty.samples import Sample, percentiles

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_TIMES = 50
_PANELS = 24  # for Simpson's rule; they are shortest near time 0, where a curve may have no slope
MEASURES = ("survival", "restricted_mean", "incidence", "hazard_ratio")


@dataclass(frozen=True, eq=False, repr=False)
class SurvivalEffect(Printed):
    """The tables have measure, arm, time, estimate, se, lower and upper.

    The measures are "survival", the share still free of the event; "restricted_mean", the mean time free of it up to
    that time; "incidence", the share who have had it, if other events compete with it; and "hazard_ratio".
    """

    table: pd.DataFrame  # for each active arm: the difference from the control; the hazard ratio, with its log's se
    means: pd.DataFrame  # for each arm
    curves: pd.DataFrame  # each arm's survival at many times
    event: str
    arm: str
    control: str
    time: str
    level: float
    method: str
    notes: tuple[str, ...]

    def summary(self) -> dict[str, Any]:
        """The result as plain values."""
        described = {name: getattr(self, name) for name in ("event", "arm", "control", "level", "method", "notes")}
        return described | {"effects": self.table.to_dict("records"), "means": self.means.to_dict("records")}

    def plot(self) -> "Figure":
        """Each arm's survival, with its interval."""
        from trialwright.studies.analyses.survival.plots import survival_curves

        return survival_curves(self.curves.rename(columns={"estimate": "survival"}), self.time)

    def __str__(self) -> str:
        lines = [f"Time to {self.event}, against {self.arm} {self.control}: differences, and the hazard ratio"]
        lines += [table(self.table, 4, index=False), "", "In each arm", table(self.means, 4, index=False)]
        source = f"Standard errors and {100 * self.level:g}% intervals are from {self.method}."
        return printable("\n".join([*lines, "", source, *self.notes]))


def survival_effect(
    fit: Any,
    arm: str | None = None,
    control: Any = None,
    *,
    event: str | None = None,
    times: Sequence[float] | float | None = None,
    columns: Sequence[str] | None = None,
    level: float = 0.95,
    draws: int = 4096,
) -> SurvivalEffect:
    """Survival, its restricted mean and the hazard ratio, had all the trial's patients been in each arm.

    event: the endpoint, if the model has several events.
    times: by default the latest time to which every arm was followed. Later ones extrapolate.

    The other options are those of `tw.treatment_effect`. The hazard ratio is the geometric mean, over patients, of each
    one's own; where hazards are proportional, it is the model's at every time.
    """
    source, fit = fit, fit_behind(fit, "tw.survival_effect")
    data, radius, name = fit.data, reach(fit, level), _event(fit.model, event)
    check_count("draws", draws, 256, 1_000_000)
    arm, levels = compared_arms(fit, arm, control)
    recorded, codes = ~np.isnan(data.observed(name)), data.labels(arm)[0]
    followed = min(data.times[recorded & (codes == code)].max(initial=0) for code in levels)
    chosen = _times(followed if times is None else times)
    events = {own: replace(family, entry=None) for own, family in events_of(fit.model.structure).items()}
    model = replace(
        fit.model, structure=with_endpoints(fit.model.structure, {**fit.model.structure.endpoints, **events})
    )
    patients = Counterfactual.of(model, data, arm, next(iter(levels)), columns, _visits(model, data, chosen[-1]))
    competing = [own for own, family in events.items() if family.is_terminal and own != name]
    edges = np.union1d(chosen[-1] * np.linspace(0, 1, _PANELS + 1) ** 2, chosen)

    fine, coarse = (_Curves(patients, list(levels), size, name, competing, edges) for size in (draws, draws // 8))
    estimates = fine(fit.values)
    if not np.isfinite(estimates.reshape(2, len(MEASURES), -1)[:, :-1]).all():
        raise InputError(f"The hazard of {name} is negative or undefined at some of these times or treatments.")
    if isinstance(source, Sample):
        sampled = np.array(list(map(coarse, source.values()))) + estimates - coarse(fit.values)
        (se, lower, upper), notes = percentiles(sampled, level), list(source.notes)
    else:
        se, notes = delta_errors(
            fit, coarse, 1.0 if score_leaves(model.structure) or model.structure.mixtures else 0.01
        )
        lower, upper = estimates - radius * se, estimates + radius * se
    cells = np.stack([estimates, se, lower, upper], axis=-1).reshape(2, len(MEASURES), len(levels), len(edges) - 1, 4)
    if not isinstance(source, Sample):
        shares = cells[0, [0, 2]]
        width = radius * shares[..., 1] / np.maximum(shares[..., 0] * (1 - shares[..., 0]), 1e-300)
        shares[..., 2:] = special.expit(special.logit(shares[..., :1]) + np.stack([-width, width], axis=-1))
        cells[0, [0, 2]] = shares
    cells[1, -1, ..., [0, 2, 3]] = np.exp(cells[1, -1, ..., [0, 2, 3]])

    def frame(part: np.ndarray, arms: list[str], measures: Sequence[str], at: np.ndarray) -> pd.DataFrame:
        index = pd.MultiIndex.from_product([measures, arms, at], names=["measure", "arm", "time"])
        values = part[list(map(MEASURES.index, measures))][:, :, np.searchsorted(edges, at) - 1]
        return pd.DataFrame(values.reshape(-1, 4), index, ["estimate", "se", "lower", "upper"]).reset_index()

    names, shown = list(levels.values()), [own for own in MEASURES if competing or own != "incidence"]
    remarks = [f"The curves are over all {counted(patients.patients, 'patient')}.", *patients.notes()]
    if competing:
        remarks.append(f"Survival is as if {listed(competing)} never happened; incidence allows for that.")
    if chosen[-1] > followed:
        remarks.append(f"Beyond {data.time} {followed:g}, the curves rest on the hazard's form alone.")
    return SurvivalEffect(
        frame(cells[1, :, 1:], names[1:], shown, chosen),
        frame(cells[0], names, shown[:-1], chosen),
        frame(cells[0], names, ["survival"], edges[1:]).drop(columns="measure"),
        data.column(name),
        arm,
        names[0],
        str(data.time),
        level,
        method_of(source),
        (*remarks, *notes),
    )


@dataclass(frozen=True, eq=False)
class _Curves:
    """From parameters to a flat (levels and differences, measures, arms, edges after 0). Ratios are in logs."""

    patients: Counterfactual
    arms: list[int]
    size: int
    event: str
    competing: list[str]
    edges: np.ndarray

    @cached_property
    def _grid(self) -> np.ndarray:
        """The edges after 0, and the middle of each panel before its end."""
        return np.ravel([(self.edges[:-1] + self.edges[1:]) / 2, self.edges[1:]], "F")

    @cached_property
    def _cohorts(self) -> list[tuple[Subjects, dict[str, np.ndarray], np.ndarray]]:
        """For each arm: the rows; the uniform numbers that give scores and no events; and the rows of the grid."""
        structure, pairs, count = self.patients.model.structure, self.size // 2, self.patients.patients
        is_random = bool(structure.effects or structure.mixtures or score_leaves(structure))
        pairs = pairs if count > 4 * pairs else count * (max(round(pairs / count), 1) if is_random else 1)
        cohorts = []
        for arm in self.arms:
            data = self.patients.cohort(arm, 2 * pairs).data
            given = column_values([*given_leaves(structure), TIME], data)
            grid = np.unique(np.append(data.times, self._grid))
            keys = data.row_subjects * len(grid) + np.searchsorted(grid, data.times)
            wanted = np.arange(2 * pairs)[:, None] * len(grid) + np.searchsorted(grid, self._grid)
            starts, source, new = insertion(data.starts, np.searchsorted(keys, wanted.ravel()))
            observed = {name: ~np.isnan(data.observed(name))[source] & ~new for name in structure.endpoints}
            blank = Subjects(data.starts, given, np.empty((0, 2 * pairs)), np.empty((0, 2 * pairs)))
            subjects = rearranged(blank, starts, source, new, np.tile(self._grid, 2 * pairs), observed)
            uniforms = {}
            for number, (name, rows) in enumerate(observed.items()):
                # A patient has the same noise at each visit in every arm.
                noise = np.random.default_rng(number).random((2 * pairs, len(grid))).ravel()[keys[source]]
                uniforms[name] = np.where(rows, 0 if name in events_of(structure) else noise, np.nan)
            cohorts.append((subjects, uniforms, np.flatnonzero(new).reshape(2 * pairs, -1)))
        return cohorts

    @np.errstate(all="ignore")
    def __call__(self, values: Mapping[str, float]) -> np.ndarray:
        levels = np.array([self._of_arm(self.patients.model.update(values), *own) for own in self._cohorts])
        levels = levels.swapaxes(0, 1)
        return np.stack([levels, levels - levels[:, :1]]).ravel()

    def _of_arm(self, model: Model, rows: Subjects, uniforms: Mapping[str, np.ndarray], grid: np.ndarray) -> np.ndarray:
        model = with_occasions(model, rows.columns)
        structure = model.structure
        subjects = draw_subjects(model, rows.starts, dict(rows.columns), np.random.default_rng(0))
        normals = even_normals(len(structure.effects), len(grid))
        subjects = replace(subjects, effects=square_root(model.covariance()) @ normals)
        extras = [*row_hazard(structure, self.event), *(row_hazard(structure, name)[0] for name in self.competing)]
        own, hazard, *others = scores_at(model, subjects, uniforms, True, extras)[1]

        def accumulated(increments: np.ndarray) -> np.ndarray:
            """On the grid, from time 0."""
            sums = np.add.reduceat(increments, np.column_stack([rows.starts[:-1], grid + 1]).ravel())
            return np.pad(sums.reshape(len(grid), -1)[:, :-1].cumsum(axis=1), ((0, 0), (1, 0)))

        total = accumulated(own)
        survival = np.exp(-total).mean(axis=0)
        area = np.diff(self.edges) * (survival[:-1:2] + 4 * survival[1::2] + survival[2::2]) / 6
        incidence = 1 - survival
        if others:  # the causes share each step's events in proportion to their hazards
            every = total + accumulated(np.sum(others, axis=0))
            steps = -np.diff(np.exp(-every)) * np.diff(total) / np.maximum(np.diff(every), 1e-300)
            incidence = np.append(0, steps.mean(axis=0).cumsum())
        logs = np.log(hazard[grid[:, 1::2]])
        at_risk = np.isfinite(logs)  # a patient who is cured has no ratio
        mean_log = np.where(at_risk, logs, 0).sum(axis=0) / at_risk.sum(axis=0)
        return np.array([survival[2::2], area.cumsum(), incidence[2::2], mean_log])


def _event(model: Model, wanted: str | None) -> str:
    events = list(events_of(model.structure))
    if not events:
        raise InputError(f"{model.name} has no tw.Event. For its scores, use tw.treatment_effect.")
    if wanted is None and len(events) > 1:
        raise InputError(f"Say which event with event=: {listed(events)}.")
    if not (found := [name for name in events if wanted is None or fold(name) == fold(wanted)]):
        raise InputError(f"The model has no event {wanted!r}. {suggestion(str(wanted), events)}")
    return found[0]


def _times(times: Any) -> np.ndarray:
    try:
        chosen = np.unique(np.array(times, dtype=float))
    except (TypeError, ValueError):
        chosen = np.array([])
    if not (0 < len(chosen) <= _MOST_TIMES and 0 < chosen[0] <= chosen[-1] < math.inf):
        raise InputError(f"times= lists 1 to {_MOST_TIMES} times after 0, not {times!r}.")
    return chosen


def _visits(model: Model, data: Data, horizon: float) -> np.ndarray:
    """The times at which a virtual patient's scores are seen and columns change: the usual ones, and the horizon."""
    seen = data.times[data.times < horizon]
    scores = [name for name in model.structure.endpoints if name not in events_of(model.structure)]
    if scores:
        seen = data.times[np.any([~np.isnan(data.observed(name)) for name in scores], axis=0) & (data.times < horizon)]
    if len(distinct := np.unique(seen)) > MOST_VISITS:
        distinct = np.linspace(max(distinct[0], 0), horizon, min(np.diff(data.starts).max(), 4 * MOST_VISITS) + 1)
    return np.union1d(distinct, horizon)
