"""How the standard model uses the data's arms and covariates."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from operator import add
from typing import Any

import numpy as np

from trialwright.data import Data
from trialwright.data.names import as_list, listed
from trialwright.errors import InputError
from trialwright.expressions.functions import where
from trialwright.expressions.graph import Value
from trialwright.modeling import curves
from trialwright.modeling.calls import shown_by_name
from trialwright.modeling.tracing import Tracer
from trialwright.simulation.controls import usual_control
from trialwright.studies.analyses.visit_scores import refuse_unread_baseline

MOST_LEVELS = 30
_LEAST_FOR_SPREAD = 8  # subjects


Shapes = Mapping[str, Callable[[Value], Value]]  # functions of time, by the name of the parameter that scales each


@dataclass(frozen=True, eq=False)
class Terms:
    arm: str | None = None
    control: str | None = None
    drugs: Mapping[str, str] = field(default_factory=dict)  # each active arm's parameter, and its level
    covariates: Mapping[str, tuple[str, str | float]] = field(default_factory=dict)  # a column; a level or a centre
    # For each drug, how its effect may vary over time. Each shape averages 0 over the scores after baseline.
    variations: Mapping[str, Shapes] = field(default_factory=dict)
    departures: Shapes = field(default_factory=dict)  # how the mean of all arms may depart from the time course
    has_baseline: bool = True
    spreads: bool = False  # whether each drug may widen the noise
    is_free: bool = False  # whether those shapes leave every visit free
    exposure: str | None = None  # the column of the time at risk behind a count

    @property
    def null(self) -> dict[str, float]:
        """The values at which the arms do not differ at all."""
        null = {name: 0.0 for drug in self.drugs for name in (drug, *self.variations.get(drug, ()))}
        return null | {f"spread_{drug}": 1.0 for drug in self.drugs if self.spreads}

    @property
    def columns(self) -> list[str]:
        """Those of the covariates."""
        return list(dict.fromkeys(column for column, _ in self.covariates.values()))

    def of_covariates(self, m: Tracer) -> Iterator[Value]:
        """Declares each covariate's coefficient, and yields its term."""
        for name, (column, reference) in self.covariates.items():
            values = m.column(column)
            yield m.parameter(name, 0.0) * (values == reference if isinstance(reference, str) else values - reference)

    def of_treatment(self, m: Tracer, time: Value, shift: bool = True) -> Iterator[Value]:
        """Declares and yields each active arm's effect; and first the changes from baseline that all arms share.

        With those, a drug's terms measure only the difference between the arms, and not a misfit of the time course.
        """
        if self.arm and shift and self.has_baseline:
            yield curves.step(time, m.parameter("shift", 0.0))
        if self.departures:
            yield curves.step(time, self._scaled(m, time, self.departures))
        for drug, level in self.drugs.items():
            effect = m.parameter(drug, 0.0)
            if shapes := self.variations.get(drug):
                effect += self._scaled(m, time, shapes)
            yield curves.offset_effect(time, effect * (m.column(str(self.arm)) == level))

    def with_spreads(self, m: Tracer, sd: Value) -> Value:
        """Declares by what factor each drug widens a standard deviation, and applies that."""
        for drug, level in self.drugs.items() if self.spreads else ():
            sd *= where(m.column(str(self.arm)) == level, m.parameter(f"spread_{drug}", 1.0, lower=0), 1)
        return sd

    def _scaled(self, m: Tracer, time: Value, shapes: Shapes) -> Value:
        def by_visit(time: Value, *sizes: Value) -> Value:
            return reduce(add, (size * shape(time) for size, shape in zip(sizes, shapes.values(), strict=True)))

        return (shown_by_name(by_visit) if self.is_free else by_visit)(time, *(m.parameter(own, 0.0) for own in shapes))


def standard_terms(
    data: Data, score: str, control: Any, covariates: Sequence[str], exposure: str | None = None
) -> Terms:
    observed = ~np.isnan(data.observed(score))
    effects: dict[str, tuple[str, str | float]] = {}
    exposure = exposure and data.column(exposure)
    for column in map(data.column, as_list(covariates)):
        if column in (data.arm, score):
            raise InputError(
                f"{column} cannot be a covariate, since it is the {'score' if column == score else 'arm'}."
            )
        data.require(column, observed)
        if data.is_factor(column):
            effects |= {f"beta_{column}_{level}": (column, level) for level in _levels(data, column, observed)[1:]}
        else:
            effects[f"beta_{column}"] = column, float(f"{data.numbers(column)[observed].mean():.4g}")
    if data.arm is None:
        if control is not None:
            raise InputError("A control needs the column of arms: arm= in tw.read (--arm).")
        return Terms(covariates=effects, exposure=exposure)

    control = control_of(data, control)
    refuse_unread_baseline(data, score)
    levels = _levels(data, data.arm, observed & (data.times > 0))
    if control not in levels or len(levels) < 2:
        raise InputError(f"A treatment effect needs scores of {score} after time 0 in the control arm and in another.")
    active = [level for level in levels if level != control]
    drugs = {"drug" if len(active) == 1 else f"drug_{level}": level for level in active}
    return Terms(data.arm, control, drugs, effects, has_baseline=data.has_baseline(score), exposure=exposure)


def spreads_can_differ(data: Data, score: str) -> bool:
    """Whether every arm with scores after baseline has enough subjects to estimate its own spread."""
    rows = np.flatnonzero(~np.isnan(data.observed(score)) & (data.times > 0))
    rows = rows[np.unique(data.row_subjects[rows], return_index=True)[1]]
    arms = data.labels(data.arm)[0][rows] if data.arm else np.zeros(len(rows))
    return bool(np.unique(arms, return_counts=True)[1].min() >= _LEAST_FOR_SPREAD)


def control_of(data: Data, control: Any) -> str:
    """The control's label. Unless it is named, that of the one arm that is called placebo, 0 or the like."""
    if not (labels := data.labels(arm := str(data.arm))[1]):
        raise InputError(f"The column {arm} is empty, so there are no arms.")
    code = usual_control(dict(enumerate(labels))) if control is None else data.level(arm, control)
    if code is None:
        raise InputError(f"Say which {arm} is the control: control= (--control), one of {listed(labels)}.")
    return labels[code]


def _levels(data: Data, column: str, rows: np.ndarray) -> list[str]:
    codes, levels = data.labels(column)
    used = [levels[code] for code in np.unique(codes[rows]) if code >= 0]
    if len(used) > MOST_LEVELS:
        raise InputError(f"{column} has {len(used):,} levels; the standard model takes at most {MOST_LEVELS}.")
    return used
