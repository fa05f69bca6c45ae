"""The placebo time courses that the standard model chooses among, and the latent value that it builds on one."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np

from trialwright.expressions.graph import Value
from trialwright.modeling import curves
from trialwright.modeling.calls import shown_by_name
from trialwright.modeling.tracing import Tracer
from trialwright.workflows.terms import Terms


@dataclass(frozen=True)
class Starts:
    """Rough values from the data, on the latent scale and in the data's own unit of time."""

    base: float = 0.0
    sd_base: float = 1.0
    change: float = 0.0  # from baseline, on average
    noise: float = 1.0
    middle: float = 1.0  # the median time after baseline
    duration: float = 1.0


@dataclass(frozen=True)
class Course:
    """`curve` takes the time, the size of the response, which varies between subjects, and then its arguments."""

    curve: Callable[..., Value] | None
    shape: Mapping[str, Callable[[Starts], float]] = field(default_factory=dict)  # positive parameters, and starts
    drifts: bool = False

    def at(self, time: Value, size: Value, shape: Mapping[str, Value], starts: Starts) -> Value:
        assert self.curve is not None
        unscaled = self.curve in (curves.linear, curves.power)  # then `size` is the response at the trial's end
        return self.curve(time / starts.duration if unscaled else time, size, *(shape[name] for name in self.shape))

    @property
    def is_step(self) -> bool:
        """Whether it is already a step that all arms share."""
        return self.curve is curves.step


@shown_by_name
def rise_and_fall(time: Value, size: Value, peak: Value) -> Value:
    """The inverse Bateman curve with equal half-lives, scaled to reach `size` at the time `peak`."""
    scaled = np.maximum(time, 0) / peak
    return size * scaled * np.exp(1 - scaled)


COURSES = {
    "constant": Course(None),
    "step": Course(curves.step),
    "step with drift": Course(curves.step, drifts=True),
    "linear": Course(curves.linear),
    "power": Course(curves.power, {"exponent": lambda starts: 0.5}),
    "exponential": Course(curves.exponential, {"half_life": lambda starts: starts.middle / 2}),
    "exponential with drift": Course(curves.exponential, {"half_life": lambda starts: starts.middle / 3}, drifts=True),
    "weibull": Course(curves.weibull, {"half_life": lambda starts: starts.middle / 2, "shape": lambda starts: 1.0}),
    "rise and fall": Course(rise_and_fall, {"peak": lambda starts: starts.middle}),
    "inverse bateman": Course(
        curves.inverse_bateman,
        {"onset_half_life": lambda starts: starts.middle / 3, "recovery_half_life": lambda starts: starts.duration},
    ),
}


def latent_course(m: Tracer, time: Value, course: Course, terms: Terms, starts: Starts, intercept: bool) -> Value:
    latent = m.individual("base", starts.base, starts.sd_base) if intercept else m.random("base", starts.sd_base)
    latent = sum(terms.of_covariates(m), latent)
    if course.curve:
        response = m.individual("response", starts.change, starts.sd_base / 2)
        m.correlate("base", "response")
        shape = {name: m.parameter(name, start(starts), lower=0) for name, start in course.shape.items()}
        latent += course.at(time, response, shape, starts)
    if course.drifts:
        latent += curves.drift(time, m.individual("drift", 0.0, starts.sd_base / 2), starts.duration)
    return sum(terms.of_treatment(m, time, shift=not course.is_step), latent)


def rough_starts(latent: np.ndarray, times: np.ndarray, subjects: np.ndarray) -> Starts:
    """From each observation's approximate latent value, time and subject. The arms play no part."""
    after = times > 0
    base = float(latent[~after].mean() if not after.all() else latent.mean())
    change = float(latent[after].mean() - base) if after.any() else 0.0
    rest = latent - base - change * after
    within = np.diff(rest)[np.diff(subjects) == 0]
    spread = float(rest.std()) or 1.0
    noise = max(float(within.std()) / np.sqrt(2), spread / 20) if len(within) else spread / np.sqrt(2)
    sd_base, later = np.sqrt(max(spread**2 - noise**2, spread**2 / 10)), times[after] if after.any() else np.ones(1)
    return Starts(base, sd_base, change, noise, float(np.median(later)), float(later.max()))
