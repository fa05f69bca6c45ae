"""How the standard model lets an arm's effect, and the mean of all arms, vary over time."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np
from scipy import linalg

from trialwright.expressions.graph import Value
from trialwright.modeling import curves
from trialwright.modeling.model import Model
from trialwright.workflows.by_visit import at_visit, visit_names, visit_number
from trialwright.workflows.courses import Course, Starts
from trialwright.workflows.schedule import Schedule
from trialwright.workflows.terms import Shapes, Terms

EFFECTS = ("free", "average", "constant")


def course_shapes(course: Course, values: Mapping[str, float], starts: Starts) -> Shapes:
    """The shapes along which subjects differ, at these values of the course's parameters."""
    shape = {name: float(f"{values[name]:.4g}") for name in course.shape}
    shapes: dict[str, Callable[[Value], Value]] = {}
    if course.curve and not course.is_step:
        shapes["response"] = lambda time: course.at(time, 1.0, shape, starts)
    if course.drifts:
        shapes["drift"] = lambda time: curves.drift(time, 1.0, starts.duration)
    return shapes


def with_smooth_effects(terms: Terms, shapes: Shapes, times: np.ndarray) -> Terms:
    """Effects that may follow these shapes. `times` are those of the scores after baseline.

    An arm's difference along such a shape looks like variation between its subjects. An offset alone would then be the
    effect at the times where subjects differ least, and 0 for a drug that acts at the other times.
    """
    usable = {name: _centred(shape, times) for name, shape in shapes.items() if np.ptp(shape(times)) > 1e-3}
    by_drug = {drug: {f"{name}_by_{level}": usable[name] for name in usable} for drug, level in terms.drugs.items()}
    return replace(terms, variations=by_drug)


def with_free_effects(terms: Terms, course: Course, blind: Model, starts: Starts, schedule: Schedule) -> Terms:
    """Every arm's mean is free at each visit at which it and the control have scores."""
    data, visits, variations = schedule.data, schedule.visits, {}
    arms, times = data.labels(str(terms.arm))[0][visits.rows], data.times[visits.rows]

    def attended(level: str | None) -> np.ndarray:
        return visits.times[np.unique(visits.codes[arms == data.level(str(terms.arm), level)])]

    for drug, level in terms.drugs.items():
        knots = np.intersect1d(attended(level), attended(terms.control)).tolist()
        names, steps = visit_names("change", knots)[1:], np.eye(len(knots))[1:]
        shapes = (_centred(_through(knots, step), times) for step in steps)
        variations[drug] = {f"{name}_by_{level}": shape for name, shape in zip(names, shapes, strict=True)}

    # The departures are what the course's own parameters cannot do, so that those keep their meaning.
    knots = attended(terms.control)
    values = blind.values
    nearby = [{**values, name: 1.05 * values[name]} for name in course.shape if name not in blind.fixed]
    spanned = [shape(knots) for own in (values, *nearby) for shape in course_shapes(course, own, starts).values()]
    others = linalg.null_space(
        np.array([np.ones(len(knots)) * ("shift" not in blind.fixed), *spanned]), rcond=1e-7
    ).T.round(3)
    departures = {f"departure_{k}": _through(knots.tolist(), row) for k, row in enumerate(others, start=1)}
    return replace(terms, variations=variations, departures=departures, is_free=True)


def _through(knots: Sequence[float], heights: np.ndarray) -> Callable[[Value], Value]:
    return lambda time: at_visit(visit_number(time, *knots), *heights.tolist())


def _centred(shape: Callable[[Value], Value], times: np.ndarray) -> Callable[[Value], Value]:
    average = float(np.mean(shape(times)))
    return lambda time: shape(time) - average
