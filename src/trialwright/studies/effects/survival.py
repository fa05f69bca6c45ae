"""`tw.survival_effect`: what a fitted model says of the arms' times to an event."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from trialwright.covariances import square_root
from trialwright.data import Data
from trialwright.data.names import counted, fold, listed
from trialwright.errors import InputError, suggestion
from trialwright.estimation.results.fit import Fit
from trialwright.expressions.graph import as_expression
from trialwright.modeling.evaluation import with_occasions
from trialwright.modeling.hazards.accumulation import events_of, row_hazard
from trialwright.modeling.hazards.past_events import remembered
from trialwright.modeling.history import Subjects
from trialwright.modeling.inputs import column_values
from trialwright.modeling.model import Model
from trialwright.modeling.structure import TIME, Structure
from trialwright.output.text import Printed, printable, table
from trialwright.simulation.added_rows import insertion, rearranged
from trialwright.simulation.events import draw_events
from trialwright.simulation.scores import draw_subjects, given_leaves, score_leaves, scores_at
from trialwright.studies.arguments import check_count, fit_behind, reach
from trialwright.studies.effects.averages import even_normals
from trialwright.studies.effects.counterfactual import MOST_VISITS, Counterfactual
from trialwright.studies.effects.events import from_time_zero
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
    courses: Mapping[str, str] | None = None,
    level: float = 0.95,
    draws: int = 4096,
) -> SurvivalEffect:
    """Survival, its restricted mean and the hazard ratio, had all the trial's patients been in each arm.

    event: the endpoint, if the model has several events. Others that its hazard reads, such as a progression, happen
        as the model has them.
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
    model, events = from_time_zero(fit.model), events_of(fit.model.structure)
    patients = Counterfactual.of(
        model, data, arm, next(iter(levels)), columns, _visits(model, data, chosen[-1]), courses
    )
    competing = [own for own, family in events.items() if family.is_terminal and _cuts_short(own, name, fit)]
    edges = np.union1d(chosen[-1] * np.linspace(0, 1, _PANELS + 1) ** 2, chosen)

    fine, coarse = (_Curves(patients, list(levels), size, name, competing, edges) for size in (draws, draws // 8))
    estimates = fine(fit.values)
    if not np.isfinite(estimates.reshape(2, len(MEASURES), -1)[:, :-1]).all():
        raise InputError(f"The hazard of {name} is negative or undefined at some of these times or treatments.")
    if isinstance(source, Sample):
        sampled = np.array(list(map(coarse, source.values()))) + estimates - coarse(fit.values)
        (se, lower, upper), notes = percentiles(sampled, level), list(source.notes)
    else:
        se, notes = delta_errors(fit, coarse, 1.0 if coarse.moves_in_jumps else 0.01)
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

    @property
    def moves_in_jumps(self) -> bool:
        """As it does where scores, events or classes are drawn. Only a long step then gives a slope."""
        structure = self.patients.model.structure
        return bool(
            structure.mixtures
            or self._intermediate
            or set(score_leaves(structure).values()) - set(events_of(structure))
        )

    @cached_property
    def _intermediate(self) -> list[str]:
        """The events, such as a progression, that can happen meanwhile and change the hazard."""
        return [name for name in remembered(self.patients.model.structure) if name not in (self.event, *self.competing)]

    @cached_property
    def _structure(self) -> Structure:
        """Its outputs are the event's hazard on each row, and since the row before; and that of its competitors."""
        structure = self.patients.model.structure
        own, hazard = row_hazard(structure, self.event)
        others = as_expression(sum(row_hazard(structure, name)[0] for name in self.competing))
        return replace(structure, outputs={"own": own, "hazard": hazard, "others": others})

    @cached_property
    def _cohorts(self) -> list["_Arm"]:
        structure, pairs, count = self.patients.model.structure, self.size // 2, self.patients.patients
        is_random = bool(structure.effects) or self.moves_in_jumps
        pairs = pairs if count > 4 * pairs else count * (max(round(pairs / count), 1) if is_random else 1)
        cohorts = []
        for arm in self.arms:
            data = self.patients.cohort(arm, 2 * pairs).data
            data, shares = (data, np.full(2 * pairs, 0.5 / pairs)) if is_random else _distinct(data)
            given, size = column_values([*given_leaves(structure), TIME], data), len(shares)
            grid = np.unique(np.append(data.times, self._grid))
            keys = data.row_subjects * len(grid) + np.searchsorted(grid, data.times)
            wanted = np.arange(size)[:, None] * len(grid) + np.searchsorted(grid, self._grid)
            starts, source, new = insertion(data.starts, np.searchsorted(keys, wanted.ravel()))
            observed = {name: ~np.isnan(data.observed(name))[source] & ~new for name in structure.endpoints}
            for name in events_of(structure).keys() - self._intermediate:
                observed[name][:] = False
            blank = Subjects(data.starts, given, np.empty((0, size)), np.empty((0, size)))
            subjects = rearranged(blank, starts, source, new, np.tile(self._grid, size), observed)
            uniforms = {}
            for number, (name, rows) in enumerate(observed.items()):
                # A patient has the same noise at each visit in every arm.
                noise = np.random.default_rng(number).random((size, len(grid))).ravel()[keys[source]]
                uniforms[name] = np.where(rows, noise, np.nan)
            cohorts.append(_Arm(subjects, uniforms, np.flatnonzero(new).reshape(size, -1), shares))
        return cohorts

    @np.errstate(all="ignore")
    def __call__(self, values: Mapping[str, float]) -> np.ndarray:
        model = replace(self.patients.model.update(values), structure=self._structure)
        levels = np.array([self._of_arm(model, arm) for arm in self._cohorts]).swapaxes(0, 1)
        return np.stack([levels, levels - levels[:, :1]]).ravel()

    def _of_arm(self, model: Model, arm: "_Arm") -> np.ndarray:
        model, generator = with_occasions(model, arm.rows.columns), np.random.default_rng(0)
        starts, grid, structure = arm.rows.starts, arm.grid, model.structure
        subjects = draw_subjects(model, starts, dict(arm.rows.columns), generator)
        if structure.effects:
            normals = even_normals(len(structure.effects), len(grid))
            subjects = replace(subjects, effects=square_root(model.covariance()) @ normals)
        if self._intermediate:
            drawn = draw_events(model, subjects, arm.uniforms, generator, True)
            starts, grid = drawn.starts, np.flatnonzero(~drawn.added)[grid]
            own, hazard, others = drawn.outputs.values()
        else:
            own, hazard, others = scores_at(model, subjects, arm.uniforms, True, list(structure.outputs.values()))[1]

        def accumulated(increments: np.ndarray) -> np.ndarray:
            """On the grid, from time 0."""
            sums = np.add.reduceat(increments, np.column_stack([starts[:-1], grid + 1]).ravel())
            return np.pad(sums.reshape(len(grid), -1)[:, :-1].cumsum(axis=1), ((0, 0), (1, 0)))

        total = accumulated(own)
        survival = arm.shares @ np.exp(-total)
        area = np.diff(self.edges) * (survival[:-1:2] + 4 * survival[1::2] + survival[2::2]) / 6
        incidence = 1 - survival
        if self.competing:  # the causes share each step's events in proportion to their hazards
            every = total + accumulated(others)
            steps = -np.diff(np.exp(-every)) * np.diff(total) / np.maximum(np.diff(every), 1e-300)
            incidence = np.append(0, (arm.shares @ steps).cumsum())
        logs = np.log(hazard[grid[:, 1::2]])
        at_risk = np.isfinite(logs)  # a patient who is cured has no ratio
        mean_log = arm.shares @ np.where(at_risk, logs, 0) / (arm.shares @ at_risk)
        return np.array([survival[2::2], area.cumsum(), incidence[2::2], mean_log])


class _Arm(NamedTuple):
    rows: Subjects
    uniforms: dict[str, np.ndarray]  # which give the scores, and say when intermediate events are at risk
    grid: np.ndarray  # (patients, times): the row of each
    shares: np.ndarray  # of the arm, that each patient stands for


def _distinct(data: Data) -> tuple[Data, np.ndarray]:
    """One of each kind of patient, and the share of that kind."""
    rows = pd.util.hash_pandas_object(data.frame.drop(columns=list(data.subject)), index=False).to_numpy()
    kinds = pd.factorize(np.add.reduceat(rows, data.starts[:-1]))[0]
    firsts, counts = np.unique(kinds, return_index=True, return_counts=True)[1:]
    return data.take_rows(np.flatnonzero(np.isin(data.row_subjects, firsts))), counts / len(kinds)


def _event(model: Model, wanted: str | None) -> str:
    events = list(events_of(model.structure))
    if not events:
        raise InputError(f"{model.name} has no tw.Event. For its scores, use tw.treatment_effect.")
    if wanted is None and len(events) > 1:
        raise InputError(f"Say which event with event=: {listed(events)}.")
    if not (found := [name for name in events if wanted is None or fold(name) == fold(wanted)]):
        raise InputError(f"The model has no event {wanted!r}. {suggestion(str(wanted), events)}")
    return found[0]


def _cuts_short(other: str, event: str, fit: Fit) -> bool:
    """Whether the other event competes with this one. Death does not with progression-free survival, as it counts."""
    if other == event or events_of(fit.model.structure)[event].repeated:
        return other != event
    had_other, had = (
        np.logical_or.reduceat(fit.data.observed(own) == 1, fit.data.starts[:-1]) for own in (other, event)
    )
    return bool((had_other & ~had).any())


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
