"""`tw.treatment_effect`: what a fitted model says of the arms, in the score's own points."""

import inspect
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from trialwright.data import Data
from trialwright.data.names import as_list, counted, fold, listed
from trialwright.data.tidy.summary import arm_column
from trialwright.errors import InputError, suggestion
from trialwright.estimation.results.fit import Fit
from trialwright.modeling.hazards.accumulation import events_of
from trialwright.modeling.hazards.past_events import remembered
from trialwright.modeling.model import Model
from trialwright.output.text import Printed, printable, table
from trialwright.simulation.controls import usual_control
from trialwright.studies.arguments import check_count, fit_behind, reach
from trialwright.studies.effects.averages import Averages, Rule, needs_baseline
from trialwright.studies.effects.counterfactual import MOST_VISITS, Counterfactual
from trialwright.studies.effects.events import from_time_zero
from trialwright.studies.subjects import scored_rows
from trialwright.studies.uncertainty.derived import delta_errors, method_of
from trialwright.studies.uncertainty.samples import Sample, percentiles

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_ARMS, _MOST_TIMES = 30, 200


@dataclass(frozen=True, eq=False, repr=False)
class TreatmentEffect(Printed):
    """`estimate`, `se`, `lower` and `upper` are of the difference from the control, except in `means`."""

    table: pd.DataFrame  # a row for each active arm and visit: arm, time, estimate, se, lower, upper
    average: pd.DataFrame  # a row for each active arm: the mean of its differences over the visits
    means: pd.DataFrame  # for each arm and visit, baseline included: the mean score, and its `change` from baseline
    responders: pd.DataFrame  # responder, arm, time, rate, rate_lower, rate_upper, and the difference in rates
    score: str
    arm: str
    control: str
    time: str
    level: float
    method: str
    notes: tuple[str, ...]
    _outcomes: "_Outcomes"
    ends: tuple[float, float]  # of the score's scale, if it is discrete

    @property
    def in_points(self) -> bool:
        """Whether the score is neither yes/no nor a count."""
        return self.ends[1] - self.ends[0] != 1 and self.ends != (0, math.inf)

    @property
    def what(self) -> str:
        return f"the risk of {self.score}" if self.ends[1] - self.ends[0] == 1 else f"mean {self.score}"

    @property
    def outcomes(self) -> list[str]:
        """The columns of `under`."""
        return list(self._outcomes.positions)

    def under(self, draws: pd.DataFrame) -> pd.DataFrame:
        """Averages over the visits for each row of parameters: `effect` (`effect_<arm>` if there are several), and each
        responder rate as `<rule>_<arm>`. Parameters that the table lacks keep their estimates."""
        own = self._outcomes
        rows = [own.averages(row)[list(own.positions.values())] for row in draws.to_dict("records")]
        return pd.DataFrame(rows + own.offsets, draws.index, self.outcomes)

    def summary(self) -> dict[str, Any]:
        """The result as plain values."""
        tables = {"effects": self.table, "average": self.average, "means": self.means, "responders": self.responders}
        described = {name: getattr(self, name) for name in ("score", "arm", "control", "level", "method", "notes")}
        return described | {name: frame.to_dict("records") for name, frame in tables.items()}

    def plot(self) -> "Figure":
        """The mean scores, their differences from the control, and any responder rates, over time."""
        from trialwright.studies.effects.plots import Names, effect_over_time

        names = Names(self.score, self.arm, self.control, self.time)
        return effect_over_time(self.means, self.table, self.responders, names, self.level)

    def __str__(self) -> str:
        lines = [f"Difference in {self.what} from {self.arm} {self.control}{', in points' * self.in_points}"]
        lines += [
            table(self.table, 3, index=False),
            "",
            "Averaged over these visits",
            table(self.average, 3, index=False),
        ]
        if len(self.responders):
            lines += ["", "Responder rates, and their differences", table(self.responders, 3, index=False)]
        source = f"Standard errors and {100 * self.level:g}% intervals are from {self.method}."
        return printable("\n".join([*lines, "", source, *self.notes]))


def treatment_effect(
    fit: Any,
    arm: str | None = None,
    control: Any = None,
    *,
    score: str | Sequence[str] | None = None,
    times: Sequence[float] | float | None = None,
    columns: Sequence[str] | None = None,
    courses: Mapping[str, str] | None = None,
    responders: Rule | Mapping[str, Rule] | None = None,
    level: float = 0.95,
    draws: int = 4096,
) -> TreatmentEffect:
    """The mean score at each visit had all the trial's patients been in each arm and stayed, and the differences.

    fit: from `tw.fit` or `tw.standard_fit`; or from `tw.bootstrap` or `tw.sir`, for percentile intervals.
    arm, control: by default the data's arm, and the standard model's control or the arm called placebo, 0 or the like.
    score: the endpoint, if there are several; or a list of them, such as a questionnaire's items, for their total.
    times: by default the visits after baseline, or ten typical times if there are no common visits.
    columns: the doses and exposures that go with the arm. By default, those that are found to.
    courses: how a column goes on where a patient has no row: "carried" keeps the patient's last value, "clock" takes
        the other patients' value at that time, and "schedule" the arm's. A column follows the clock, or the arm's
        schedule, if no two patients differ at one time, and either every time has two patients or all rows together
        rise and fall no more often than one patient's. If two differ, it is carried; otherwise you are asked.
    responders: a rule such as `lambda baseline, score: score <= baseline / 2`, or a mapping of named rules.
    draws: the number of virtual patients that the average is taken over.
    """
    source, fit = fit, fit_behind(fit, "tw.treatment_effect")
    data, radius = fit.data, reach(fit, level)
    check_count("draws", draws, 256, 1_000_000)
    endpoints, rules = _endpoints(fit.model, data, score), _rules(responders)
    control = getattr(getattr(source, "terms", None), "control", None) if control is None and arm is None else control
    arm, levels = compared_arms(fit, arm, control)
    baseline, later = _visits(data, endpoints, times)
    visits = np.append(baseline, later)
    if not baseline and any(needs_baseline(rule) for rule in rules.values()):
        data.require_baseline(endpoints[0])
    model = from_time_zero(fit.model, all_stay=True) if remembered(fit.model.structure) else fit.model
    patients = Counterfactual.of(model, data, arm, next(iter(levels)), columns, visits, courses)

    def averages(size: int) -> Averages:
        return Averages(patients, list(levels), size, endpoints, list(rules.values()), len(baseline))

    fine, coarse = averages(draws), averages(draws // 8)
    estimates = fine(fit.values)
    if not np.isfinite(estimates).all():
        raise InputError(f"The model's mean of {listed(endpoints)} is undefined at some of these times or treatments.")
    offsets = estimates - coarse(fit.values)  # the error of the fewer draws, which hardly changes with the parameters
    if isinstance(source, Sample):
        sampled = np.array(list(map(coarse, source.values()))) + offsets
        (se, lower, upper), notes = percentiles(sampled, level), list(source.notes)
    else:
        # Drawn scores move in jumps, which only a long step averages out.
        se, notes = delta_errors(fit, coarse, 1.0 if coarse.by_simulation or rules else 0.01)
        lower, upper = estimates - radius * se, estimates + radius * se
    cells = np.stack([estimates, se, lower, upper], axis=-1).reshape(2, 1 + len(rules), len(levels), len(visits) + 1, 4)
    if not isinstance(source, Sample):
        cells[0, 1:, ..., 2:] = _within_0_and_1(cells[0, 1:, ..., 0], radius * cells[0, 1:, ..., 1])

    through = (
        "" if patients.treatment == (arm,) else f", each with the {listed(patients.treatment)} of a patient in the arm"
    )
    notes = [
        f"The means are over all {counted(patients.patients, 'patient')}{through}, as if none had dropped out.",
        *patients.notes(),
        *notes,
    ]
    if baseline and np.abs(cells[1, 0, :, 0, 0]).max() > 0.05 * np.abs(cells[1, 0, :, -1, 0]).max() > 0:
        notes.append("The model lets the arms differ at baseline too, and the differences include that. See .means.")
    names = list(levels.values())
    tables = _tables(cells, names, visits, len(baseline), list(rules))
    title = data.column(endpoints[0]) if len(endpoints) == 1 else f"total of {listed(endpoints, 3)}"
    positions = _positions(np.arange(len(estimates)).reshape(cells.shape[:-1])[..., -1], names, list(rules))
    outcomes, time = _Outcomes(coarse, positions, offsets[list(positions.values())]), data.time or "time"
    family = fit.model.structure.endpoints[endpoints[0]]
    ends = family.support() if family.discrete and len(endpoints) == 1 else (-math.inf, math.inf)
    return TreatmentEffect(*tables, title, arm, names[0], time, level, method_of(source), tuple(notes), outcomes, ends)


class _Outcomes(NamedTuple):
    averages: Averages
    positions: dict[str, int]
    offsets: np.ndarray


def _positions(cells: np.ndarray, arms: list[str], rules: list[str]) -> dict[str, int]:
    """By names that can be a function's arguments."""
    named = {"effect" if len(arms) == 2 else f"effect_{arm}": cells[1, 0, k] for k, arm in enumerate(arms) if k}
    named |= {f"{rule}_{arm}": cells[0, j, k] for j, rule in enumerate(rules, start=1) for k, arm in enumerate(arms)}
    return {re.sub(r"\W", "_", name): int(position) for name, position in named.items()}


def _within_0_and_1(rate: np.ndarray, half_width: np.ndarray) -> np.ndarray:
    """An interval that is symmetric in the logit."""
    width = half_width / np.maximum(rate * (1 - rate), 1e-300)
    return special.expit(special.logit(rate)[..., None] + np.stack([-width, width], axis=-1))


def _tables(
    cells: np.ndarray, arms: list[str], visits: np.ndarray, baselines: int, rules: list[str]
) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    def frame(part: np.ndarray, **keys: Any) -> pd.DataFrame:
        index = pd.MultiIndex.from_product(list(keys.values()), names=list(keys))
        return pd.DataFrame(part.reshape(-1, 4), index, ["estimate", "se", "lower", "upper"]).reset_index()

    (levels, differences), later, times = cells, slice(baselines, -1), visits[baselines:]
    means = frame(levels[0, :, :-1], arm=arms, time=visits)
    means["change"] = (levels[0, :, :-1, 0] - levels[0, :, :1, 0]).ravel() if baselines else math.nan
    differences[:, 0] = math.nan
    responders = frame(differences[1:, :, later], responder=rules, arm=arms, time=times)
    for position, (name, cell) in enumerate({"rate": 0, "rate_lower": 2, "rate_upper": 3}.items(), start=3):
        responders.insert(position, name, levels[1:, :, later, cell].ravel())
    effects = frame(differences[0, 1:, later], arm=arms[1:], time=times)
    return effects, frame(differences[0, 1:, -1], arm=arms[1:]), means, responders


def _endpoints(model: Model, data: Data, score: str | Sequence[str] | None) -> list[str]:
    known = {fold(alias): name for name in model.structure.endpoints for alias in (data.column(name), name)}
    scores = [name for name in model.structure.endpoints if name not in events_of(model.structure)]
    if score is None and len(scores) > 1:
        raise InputError(f"Say which endpoint with score=, or list those to add up: {listed(scores)}.")
    wanted = as_list(score) or scores
    if not wanted or any(fold(name) in known and known[fold(name)] not in scores for name in wanted):
        raise InputError("The effect on a tw.Event is given by tw.survival_effect.")
    if unknown := [name for name in wanted if fold(name) not in known]:
        raise InputError(
            f"The model has no endpoint {unknown[0]!r}. {suggestion(unknown[0], model.structure.endpoints)}"
        )
    return list(dict.fromkeys(known[fold(name)] for name in wanted))


def _rules(responders: Any) -> dict[str, Rule]:
    rules = (
        dict(responders) if isinstance(responders, Mapping) else {} if responders is None else {"responder": responders}
    )
    for rule in rules.values():
        if not callable(rule) or set(inspect.signature(rule).parameters) - {"baseline"} != {"score"}:
            raise InputError(
                "responders= takes a function of `score`, and of `baseline` if it needs that: "
                "lambda baseline, score: score <= baseline / 2."
            )
    return {str(name): rule for name, rule in rules.items()}


def compared_arms(fit: Fit, arm: str | None, control: Any) -> tuple[str, dict[int, str]]:
    """The arms' column, and the label of each code that has scores, the control first."""
    data = fit.data
    if (arm := arm or arm_column(data)) is None:
        raise InputError("Name the column of arms: arm= here, or in tw.read.")
    arm, (codes, labels) = data.column(arm), data.labels(arm)
    levels = {int(code): labels[code] for code in np.unique(codes[scored_rows(fit.model, data)]) if code >= 0}
    if not 2 <= len(levels) <= _MOST_ARMS:
        raise InputError(f"{arm} has {counted(len(levels), 'level')} with scores; arms number from 2 to {_MOST_ARMS}.")
    chosen = usual_control(levels) if control is None else data.level(arm, control)
    if chosen is None or chosen not in levels:
        raise InputError(f"Say which {arm} is the control: control=, one of {listed(levels.values())}.")
    return arm, {chosen: levels[chosen]} | levels


def _visits(data: Data, endpoints: list[str], times: Any) -> tuple[list[float], np.ndarray]:
    """The time of the baseline, if there is one, and those after it."""
    seen = data.times[np.all([~np.isnan(data.observed(name)) for name in endpoints], axis=0)]
    baseline, after = [float(seen[seen <= 0].max())] if (seen <= 0).any() else [], seen[seen > 0]
    if times is None:
        if not len(after):
            return [], np.array(baseline or [0.0])
        distinct = np.unique(after)
        typical = np.quantile(after, np.linspace(0.1, 1, 10) - 0.02, method="nearest")
        return baseline, distinct if len(distinct) <= MOST_VISITS else np.unique(typical)
    try:
        chosen = np.unique(np.array(times, dtype=float))
    except (TypeError, ValueError):
        chosen = np.array([])
    if not (0 < len(chosen) <= _MOST_TIMES and np.isfinite(chosen).all() and chosen[0] > 0):
        raise InputError(f"times= lists 1 to {_MOST_TIMES} times after 0, when treatment began, not {times!r}.")
    return baseline, chosen
