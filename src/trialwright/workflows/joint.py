"""The standard model of several scales that follow one latent course."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from trialwright.data import Data, read
from trialwright.data.names import as_list
from trialwright.errors import InputError, suggestion
from trialwright.expressions.graph import Value
from trialwright.families.bounded_integer import BoundedInteger, equal_shares
from trialwright.families.family import Family
from trialwright.modeling.model import Model, model
from trialwright.modeling.scales import find_scale
from trialwright.modeling.smooth_cutpoints import DEFAULT_PARAMETERS, smooth_cutpoints
from trialwright.modeling.tracing import Tracer
from trialwright.output.progress import heeding_progress
from trialwright.output.text import printable, table
from trialwright.workflows.arms import with_arms
from trialwright.workflows.courses import Course, Starts, latent_course
from trialwright.workflows.outcomes import OUTCOMES, Scale
from trialwright.workflows.progress import Progress
from trialwright.workflows.schedule import Schedule
from trialwright.workflows.standard import CourseChooser, StandardFit, on_the_trials_clock, stated
from trialwright.workflows.standard_model import starts_from
from trialwright.workflows.terms import Terms, standard_terms

_FAMILY = "bounded-integer"
_MOST_FREE = 14  # cutpoints; a longer scale has smooth ones by default
_WEAK = 0.4  # a rank correlation


@dataclass(frozen=True)
class _Link:
    """How a further scale is tied to the first."""

    scale: Scale
    correlation: float  # of ranks, with the first scale's nearest score
    reverse: bool
    noise: float
    smooth: Mapping[str, Any] | None  # the options of `smooth_cutpoints`; None for free ones


@dataclass(frozen=True, eq=False, repr=False)
class JointFit(StandardFit):
    scales: pd.DataFrame  # by scale: low, high, cutpoints, reverse, and the rank correlation with the first

    def summary(self) -> dict[str, Any]:
        return super().summary() | {"scales": self.scales.to_dict("index"), "cautions": self.cautions}

    @property
    def cautions(self) -> list[str]:
        first, strengths = self.scales.index[0], self.scales["correlation"].abs()
        return [
            f"{name} is only weakly related to {first}, so one latent course may not describe both."
            for name in strengths.index[strengths < _WEAK]
        ]

    def __str__(self) -> str:
        lines = [f"Scales, on the latent scale of {self.scales.index[0]}", table(self.scales.rename_axis(None), 2)]
        return "\n".join([printable("\n".join([*lines, *self.cautions])), "", super().__str__()])


@heeding_progress
def joint_fit(
    data: Any,
    scores: Mapping[str, tuple[float, float] | str],
    *,
    control: Any = None,
    covariates: Sequence[str] = (),
    course: str | None = None,
    effect: str = "free",
    method: str = "auto",
    errors: str = "adjusted",
    progress: Progress = None,
    cutpoints: str = "auto",
    reverse: Sequence[str] | None = None,
    own_levels: bool = False,
) -> JointFit:
    """`standard_fit` for several bounded scores. They share the latent course, and each has its own noise.

    scores: each one's (low, high), or its name in `tw.SCALES`. The first keeps the fixed cutpoints, which set the
        latent scale and its direction.
    cutpoints: those of the others, "free" or "smooth"; "auto" smooths a scale of more than 15 categories.
    reverse: the scores that run against the first. By default, those whose ranks correlate negatively with it.
    own_levels: gives each subject a lasting deviation on each scale.
    """
    if cutpoints not in ("auto", "free", "smooth"):
        raise InputError(f"cutpoints= is 'auto', 'free' or 'smooth', not {cutpoints!r}.")
    data = read(data)
    first, *others = scales = _declared(data, scores)
    if both := [scale.name for scale in others if scale.name in map(data.column, as_list(covariates))]:
        raise InputError(f"{both[0]} cannot be a covariate, since it is a score.")
    data = on_the_trials_clock(with_arms(data, covariates))
    terms, starts = standard_terms(data, first.name, control, covariates), starts_from(data, first, _FAMILY)
    against = None if reverse is None else _reversed(data, reverse, others)
    links = [_link(data, first, scale, starts, cutpoints, against) for scale in others]

    def build(course: Course, terms: Terms) -> Model:
        return _joint_model(first, links, course, terms, starts, own_levels)

    times = np.concatenate([data.times[~np.isnan(data.observed(scale.name))] for scale in scales])
    choice = CourseChooser(build, data, times[times > 0], starts, method, errors, Schedule.of(data, first.name, None))
    chosen = replace(choice.make(_FAMILY, terms, course, effect, progress), stated=stated(None, course, effect))
    return JointFit(**vars(chosen), scales=_overview(first, links))


def _joint_model(
    first: Scale, links: Sequence[_Link], course: Course, terms: Terms, starts: Starts, own_levels: bool
) -> Model:
    def joint(m: Tracer, time: Value) -> dict[str, Family]:
        latent = latent_course(m, time, course, terms, starts, True)

        def scored(scale: Scale, shared: Value, noise: float, link: _Link | None = None) -> Family:
            own = shared + m.random(f"level_{scale.name}", noise / 2) if own_levels else shared
            own_noise = m.parameter(f"noise_{scale.name}", noise, lower=0)
            return BoundedInteger(own, own_noise, scale.low, scale.high, _cutpoints(m, link) if link else None)

        return {first.name: scored(first, latent, starts.noise)} | {
            link.scale.name: scored(link.scale, -latent if link.reverse else latent, link.noise, link) for link in links
        }

    joint.__name__ = "the standard joint model"
    return model(joint)


def _cutpoints(m: Tracer, link: _Link) -> tuple[Value, ...]:
    name, count = f"cut_{link.scale.name}", link.scale.high - link.scale.low
    return m.cutpoints(name, count) if link.smooth is None else smooth_cutpoints(m, name, count, **link.smooth)


def _declared(data: Data, scores: Mapping[str, Any]) -> list[Scale]:
    if not isinstance(scores, Mapping) or len(scores) < 2:
        raise InputError('A joint model takes two scores or more with their ranges: {"IPSS": (0, 35), "QOL": (0, 6)}.')
    scales: list[Scale] = []
    for name, given in scores.items():
        ends = find_scale(given) if isinstance(given, str) else given
        if np.shape(ends) != (2,) or None in ends:
            raise InputError(f"Declare the range of {name}, as (low, high) (--score {name}:LOW:HIGH).")
        scale = Scale.declared(data.column(name), *ends)
        BoundedInteger(0.0, 1.0, scale.low, scale.high)  # checks the range
        if scale.name in [other.name for other in scales]:
            raise InputError(f"{scale.name} is among the scores twice.")
        scales.append(scale)
    if scales[0].high - scales[0].low < 2:
        raise InputError(f"The first score sets the latent scale, which the two categories of {scales[0].name} cannot.")
    return scales


def _reversed(data: Data, reverse: Sequence[str], others: Sequence[Scale]) -> list[str]:
    names = [data.column(name) for name in as_list(reverse)]
    allowed = [scale.name for scale in others]
    if unknown := [name for name in names if name not in allowed]:
        raise InputError(f"reverse= takes scores after the first, not {unknown[0]}. {suggestion('', allowed)}")
    return names


def _link(data: Data, first: Scale, scale: Scale, starts: Starts, cutpoints: str, against: list[str] | None) -> _Link:
    """Starts that match the scale's distribution to that of the first scale's latent values at the same visits."""
    scores = pd.Series(data.scores(scale.name, scale.low, scale.high, True))
    if scores.nunique() < 2:
        raise InputError(f"{scale.name} has {'one value only' if scores.count() else 'no observations'}.")
    rough = pd.Series(OUTCOMES[_FAMILY].rough(data.observed(first.name), first)).groupby(data.row_subjects).ffill()
    pairs = pd.DataFrame({"score": scores, "latent": rough.groupby(data.row_subjects).bfill()}).dropna()
    if pairs.nunique().min() < 2:
        raise InputError(f"Too few subjects have both {first.name} and {scale.name} to tie one to the other.")
    correlation = float(pairs.rank().corr().iloc[0, 1])
    reverse = correlation < 0 if against is None else scale.name in against

    # The correlation is the shared variance over the product of the two noisy latent values' spreads.
    spread = float(pairs["latent"].std())
    shared = max(spread**2 - starts.noise**2, spread**2 / 10)
    noise = math.sqrt(max((shared / spread / max(abs(correlation), 0.2)) ** 2 - shared, starts.noise**2))
    smooth = None
    if cutpoints == "smooth" or (cutpoints == "auto" and scale.high - scale.low > _MOST_FREE):
        centre = pairs["latent"].mean() * (-1 if reverse else 1)
        smooth = _smoothing(scores.dropna().to_numpy(dtype=int), scale, centre, math.sqrt(shared + noise**2))
    return _Link(scale, correlation, reverse, noise, smooth)


def _smoothing(scores: np.ndarray, scale: Scale, centre: float, sd: float) -> dict[str, Any] | None:
    """Smooth cutpoints that start near those which cut a normal into the scores' shares; None if too few differ."""
    count = scale.high - scale.low
    shares = np.bincount(scores - scale.low, minlength=count + 1).cumsum()[:-1] / len(scores)
    inside = np.flatnonzero((shares > 0) & (shares < 1))
    if (distinct := len(np.unique(shares[inside]))) < 2:
        return None
    shares, grid = shares[inside], np.array(equal_shares(count + 1, "probit"))[inside]
    spread, middle = np.polyfit(grid, centre + sd * special.ndtri(shares), 1, w=np.sqrt(shares * (1 - shares)))
    within = int(inside[0]) + 1, int(inside[-1]) + 1
    return {"parameters": min(DEFAULT_PARAMETERS, distinct), "within": within, "middle": middle, "spread": spread}


def _overview(first: Scale, links: Sequence[_Link]) -> pd.DataFrame:
    rows = {first.name: (first.low, first.high, "fixed", False, 1.0)}
    for link in links:
        kind = "free" if link.smooth is None else "smooth"
        rows[link.scale.name] = (link.scale.low, link.scale.high, kind, link.reverse, link.correlation)
    columns = ["low", "high", "cutpoints", "reverse", "correlation"]
    return pd.DataFrame.from_dict(rows, orient="index", columns=columns).rename_axis("scale")
