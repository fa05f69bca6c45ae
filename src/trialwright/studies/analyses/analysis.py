"""What every analysis of a trial is, and gives."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from trialwright.data import Data, read
from trialwright.errors import InputError
from trialwright.modeling.model import Model
from trialwright.output.text import Printed, number, printable, table
from trialwright.simulation.design import Design

ALTERNATIVES = ("two-sided", "less", "greater")


@dataclass(frozen=True, eq=False)
class ArmEffects:
    """Each active arm's difference from the control, or each tested parameter's from its null. NaN if not estimable."""

    names: tuple[str, ...]  # the arms' labels, or the parameters
    estimates: np.ndarray
    covariance: np.ndarray
    degrees: np.ndarray  # of freedom; infinite for a normal test
    p_values: np.ndarray  # of each alone, by the analysis's own alternative and margin
    control: str | None = None  # its label; None for parameters


@dataclass(frozen=True, eq=False, repr=False)
class Finding(Printed):
    """The result of one analysis of one trial. `estimate` and `se` are the tested effect's, if there is just one."""

    title: str
    p_value: float
    statistic: float = math.nan
    degrees: float = 1  # how many things are tested at once
    estimate: float = math.nan
    se: float = math.nan
    failure: str | None = None  # why there is no p-value
    notes: tuple[str, ...] = ()
    values: Mapping[str, float] = field(default_factory=dict)  # of a model's parameters
    errors: Mapping[str, float] = field(default_factory=dict)
    extras: Mapping[str, Any] = field(default_factory=dict)  # further plain values
    details: Callable[[], pd.DataFrame] = pd.DataFrame  # a replicate never pays for a table
    by_arm: Callable[[], ArmEffects] | None = None  # what dose finding and tests of several hypotheses build on

    @classmethod
    def failed(cls, title: str, reason: str) -> "Finding":
        return cls(title, math.nan, failure=reason)

    @property
    def table(self) -> pd.DataFrame:
        return self.details()

    def summary(self) -> dict[str, Any]:
        """The finding as plain values."""
        names = ("title", "p_value", "statistic", "degrees", "estimate", "se", "failure")
        frame = self.table
        rows = (frame.reset_index() if frame.index.name else frame).to_dict("records")
        return {name: getattr(self, name) for name in names} | {**self.extras, "table": rows, "notes": list(self.notes)}

    def __str__(self) -> str:
        if self.failure is not None:
            return printable(f"{self.title}: no result. {self.failure}")
        effect = "" if math.isnan(self.estimate) else f"estimate {number(self.estimate)}, "
        lines, frame = [f"{self.title}: {effect}p = {number(self.p_value, 3)}", *self.notes], self.table
        return printable("\n".join([*lines, "", table(frame, index=bool(frame.index.name))] if len(frame) else lines))


@dataclass(frozen=True, eq=False)
class Trials:
    """One analysis's simulated trials of one size."""

    frame: pd.DataFrame  # each finding's extras, and whether it is `significant`
    true_effects: Callable[[], Mapping[str, float]]


@dataclass(frozen=True, eq=False)
class Tally:
    """What an analysis adds to a power study: columns of its table, tables of its own, and notes."""

    columns: Mapping[str, float] = field(default_factory=dict)
    tables: Mapping[str, pd.DataFrame] = field(default_factory=dict)
    notes: tuple[str, ...] = ()


class Analysis:
    """A test of a trial. Call it on real data, or give it to `tw.power`."""

    alternative: str = "two-sided"
    has_looks = False

    def __call__(self, data: Any) -> Finding:
        return self.analyse(read(data))

    def analyse(self, data: Data) -> Finding:
        raise NotImplementedError

    def replicate(self, data: Data, generator: np.random.Generator, alpha: float) -> Finding:
        """As one of many simulated trials, which may take short cuts that do not change a decision at this level."""
        return self.analyse(data)

    def fitted(self) -> Model | None:
        """The model whose parameters a finding holds."""
        return None

    def true_effect(self, truth: Model, design: Design) -> float:
        """What `Finding.estimate` estimates in trials simulated so; NaN if that is not known."""
        return math.nan

    def true_effects(self, truth: Model, design: Design) -> Mapping[str, float]:
        """What `Finding.by_arm` estimates, by its names; empty if that is not known."""
        return {}

    def no_effect(self) -> float:
        """The effect's value under the null hypothesis."""
        return 0.0

    def needs_calibration(self) -> str | None:
        """Why the test's reference distribution is known to be wrong, if it is."""
        return None

    def significance(self, usual: float) -> float:
        """The p-value that is significant in a study at the `usual` level. An analysis that decides has its own."""
        return usual

    def in_study(self, alpha: float | None, truths: Sequence[tuple[Model, Design]]) -> "Analysis":
        """With what it left open taken from a study: the level, if the study was given one, or a direction."""
        return self

    def planned(self, truth: Model, design: Design, n: int) -> "Analysis":
        """With what a protocol would fix before a trial of this size, such as the dates of its looks."""
        return self

    def tally(self, trials: Trials) -> Tally:
        return Tally()


@dataclass(frozen=True, eq=False)
class OwnAnalysis(Analysis):
    """A user's function of a trial. It gives a p-value; a decision; or a mapping or object that has `p_value`."""

    function: Callable[[Data], Any]

    def analyse(self, data: Data) -> Finding:
        result = self.function(data)
        if isinstance(result, Finding):
            return result
        if isinstance(result, bool | np.bool_):
            result = {"p_value": 0.0 if result else 1.0}
        elif isinstance(result, Real):
            result = {"p_value": result}
        elif not isinstance(result, Mapping):
            result = {
                name: getattr(result, name) for name in ("p_value", "pvalue", "estimate", "se") if hasattr(result, name)
            }
        given = {str(name): value for name, value in result.items() if isinstance(value, Real | str | np.bool_)}
        p_value: Any = given.pop("p_value", given.pop("pvalue", None))
        if not isinstance(p_value, Real) or not 0 <= float(p_value) <= 1:
            return Finding.failed(
                "Own analysis", f"The function must give a p-value from 0 to 1, but gave {p_value!r}."
            )
        estimate, se = (float(given.pop(name, math.nan)) for name in ("estimate", "se"))
        return Finding("Own analysis", float(p_value), estimate=estimate, se=se, extras=given)


def as_analysis(given: Any) -> Analysis:
    return given if isinstance(given, Analysis) else OwnAnalysis(given)


def direction_in(analysis: Analysis, truths: Sequence[tuple[Model, Design]]) -> str | None:
    """The side on which the truths have their largest effects, if they agree."""
    signs = set()
    for truth, design in truths:
        effects = analysis.true_effects(truth, design).values()
        signs.add(
            np.sign(max(effects, key=abs) if effects else analysis.true_effect(truth, design) - analysis.no_effect())
        )
    return {frozenset([-1]): "less", frozenset([1]): "greater"}.get(frozenset(signs & {-1, 1}))


def check_alpha(alpha: float | None) -> None:
    if not (alpha is None or (isinstance(alpha, Real) and 0 < alpha < 1)):
        raise InputError(f"alpha= is between 0 and 1, such as 0.05, not {alpha!r}.")


def check_alternative(alternative: str, margin: float = 0, effects: int = 1) -> None:
    if alternative not in ALTERNATIVES:
        raise InputError(f"alternative= is one of {', '.join(map(repr, ALTERNATIVES))}, not {alternative!r}.")
    if not isinstance(margin, Real) or not 0 <= float(margin) < math.inf:
        raise InputError(f"margin= is how much worse still counts as non-inferior, a positive number, not {margin!r}.")
    if margin and alternative == "two-sided":
        raise InputError("A margin needs the direction of benefit: alternative='less' or 'greater'.")
    if effects > 1 and alternative != "two-sided":
        raise InputError(f"A one-sided test is of one parameter, but null= names {effects}.")


def tail(difference: Any, se: Any, alternative: str, margin: float = 0, degrees: Any = math.inf) -> Any:
    """The p-value of a t or normal test that a difference is not 0, is below +margin, or is above -margin."""
    if alternative == "two-sided":
        return 2 * special.stdtr(degrees, -np.abs(difference) / se)
    return special.stdtr(degrees, ((difference if alternative == "less" else -difference) - margin) / se)


def monte_carlo_p(observed: float, others: np.ndarray) -> float:
    """The share of all the statistics that are at least the observed one. One that failed, NaN, counts as such."""
    return (1 + int(np.count_nonzero(~(others < observed)))) / (1 + len(others))


def sides(alternative: str, margin: float = 0) -> str:
    """For a title."""
    return (
        "" if alternative == "two-sided" else f", one-sided ({alternative}{f', margin {margin:g}' if margin else ''})"
    )
