"""`tw.MultipleTest`."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from trialwright.data import Data
from trialwright.data.columns import find_level
from trialwright.data.names import listed
from trialwright.errors import InputError, suggestion
from trialwright.modeling.model import Model
from trialwright.simulation.design import Design
from trialwright.studies.analyses.analysis import Analysis, Finding, Tally, Trials, as_analysis, check_alpha
from trialwright.studies.analyses.multiplicity.procedures import by_graph, hochberg, holm_transitions

METHODS = {
    "holm": "Holm's test",
    "hochberg": "Hochberg's test",
    "fixed-sequence": "Fixed-sequence test",
    "bonferroni": "Bonferroni's test",
    "graph": "Graphical test",
}
_ROUNDING = 1e-9
_REJECTED = "rejected: "  # before a hypothesis's name, among a finding's extras: the sign of its estimate if so, else 0


@dataclass(frozen=True)
class _Hypothesis:
    name: str
    p_value: float
    estimate: float
    se: float
    sign: float  # of the estimate's distance from no effect; 1 if there is none


@dataclass(frozen=True, eq=False)
class MultipleTest(Analysis):
    """Several hypotheses, with the chance of rejecting any true one held to `alpha`. Its p-value is that of any.

    hypotheses: a mapping from names to analyses, or to pairs (analysis, arm). An analysis of several active arms, or
        of several parameters, stands for a hypothesis about each; it may also be given alone.
    method: "holm", "hochberg", "fixed-sequence" (in the order given), "bonferroni" or "graph".
    weights: each hypothesis's share of alpha, by name. They sum to 1 at most.
    transitions: for a graph, where each one's share goes once it is rejected, as in {"a": {"b": 0.5, "c": 0.5}}.
    alpha: by default 0.05 for two-sided analyses and 0.025 for one-sided ones, or that given to `tw.power`.
    """

    hypotheses: Any
    method: str = "holm"
    _: KW_ONLY
    weights: Mapping[str, float] | None = None
    transitions: Mapping[str, Mapping[str, float]] | None = None
    alpha: float | None = None

    def __post_init__(self) -> None:
        given = self.hypotheses if isinstance(self.hypotheses, Mapping) else {"": self.hypotheses}
        pairs = {str(name): own if isinstance(own, tuple) else (own, None) for name, own in given.items()}
        if not pairs or any(
            len(own) != 2 or isinstance(own[0], type) or not callable(own[0]) for own in pairs.values()
        ):
            raise InputError('tw.MultipleTest maps names to analyses, or to pairs such as (tw.MMRM("DV"), "high").')
        vars(self)["hypotheses"] = pairs = {name: (as_analysis(own), arm) for name, (own, arm) in pairs.items()}
        if self.method == "holm" and self.transitions is not None:
            vars(self)["method"] = "graph"
        if self.method not in METHODS:
            raise InputError(f"method= is one of {listed(map(repr, METHODS))}, not {self.method!r}.")
        check_alpha(self.alpha)
        for name, (analysis, _) in pairs.items():
            if analysis.has_looks:
                raise InputError(f"{name} has interim looks, whose boundaries are for one level. Test it apart.")
            if reason := analysis.needs_calibration():
                raise InputError(f"{name} has no p-value to adjust. {reason}")
        if len({analysis.alternative == "two-sided" for analysis, _ in pairs.values()}) > 1:
            raise InputError("The hypotheses share one level, so they must be all one-sided or all two-sided.")
        vars(self)["alternative"] = next(iter(pairs.values()))[0].alternative
        self._check_graph()

    def _check_graph(self) -> None:
        if (self.method == "graph") != (self.transitions is not None) or (self.transitions and self.weights is None):
            raise InputError('method="graph" goes with both weights= and transitions=.')
        if self.weights is not None and self.method in ("hochberg", "fixed-sequence"):
            raise InputError(f"{METHODS[self.method]} takes no weights.")
        if not isinstance(rows := self.transitions or {}, Mapping):
            raise InputError('transitions= maps each hypothesis to the shares that it hands on: {"a": {"b": 1}}.')
        parts = {f"The transitions from {name}": own for name, own in rows.items()}
        for what, shares in (({} if self.weights is None else {"The weights": self.weights}) | parts).items():
            if not isinstance(shares, Mapping) or not all(isinstance(s, Real) and s >= 0 for s in shares.values()):
                raise InputError(f"{what} map names of hypotheses to shares from 0 to 1, not {shares!r}.")
            if (total := sum(shares.values())) > 1 + _ROUNDING:
                raise InputError(f"{what} sum to {total:g}. They are shares of alpha, so their sum is 1 at most.")
        if self.weights is not None and not any(self.weights.values()):
            raise InputError("The weights are all 0, so nothing could be rejected.")
        if loops := [name for name, own in rows.items() if own.get(name)]:
            raise InputError(f"{loops[0]} cannot hand its share to itself.")

    def significance(self, usual: float | None = None) -> float:
        return self.alpha or (0.05 if self.alternative == "two-sided" else 0.025)

    def in_study(self, alpha: float | None, truths: Sequence[tuple[Model, Design]]) -> Analysis:
        return replace(self, alpha=self.alpha or alpha)

    def analyse(self, data: Data) -> Finding:
        return self._finding(lambda analysis: analysis.analyse(data))

    def replicate(self, data: Data, generator: np.random.Generator, alpha: float) -> Finding:
        least = self.significance() * min(filter(None, (self.weights or {"": 1}).values())) / len(self.hypotheses)
        return self._finding(lambda analysis: analysis.replicate(data, generator, least))

    def _finding(self, run: Callable[[Analysis], Finding]) -> Finding:
        findings = {analysis: run(analysis) for analysis in dict.fromkeys(own for own, _ in self.hypotheses.values())}
        sides = "two" if self.alternative == "two-sided" else "one"
        title = f"{METHODS[self.method]}, {sides}-sided {self.significance():g}"
        for name, (analysis, arm) in self.hypotheses.items():
            # How many hypotheses such an analysis stood for is unknown, and so is the others' share.
            if (failure := findings[analysis].failure) and arm is None and self.weights is None:
                return Finding.failed(title, f"{name}: {failure}".removeprefix(": "))
        found = [
            each
            for name, (analysis, arm) in self.hypotheses.items()
            for each in self._hypotheses(name, analysis, arm, findings[analysis])
        ]
        names, p_values = [each.name for each in found], np.array([each.p_value for each in found])
        if (untested := np.isnan(p_values)).all():
            return Finding.failed(
                title, next(own.failure or "No hypothesis has a p-value." for own in findings.values())
            )
        adjusted = self.adjust(dict(zip(names, np.where(untested, 1, p_values), strict=True)))
        rejected = [adjusted[name] <= self.significance() for name in names]

        def details() -> pd.DataFrame:
            frame = pd.DataFrame(map(vars, found)).set_index("name").rename_axis("hypothesis")
            return frame[["estimate", "se", "p_value"]].assign(adjusted_p_value=pd.Series(adjusted), rejected=rejected)

        return Finding(
            title,
            min(adjusted.values()),
            degrees=len(found),
            notes=tuple(f"{name} has no p-value, and is not rejected." for name in np.array(names)[untested]),
            extras={_REJECTED + each.name: each.sign * own for each, own in zip(found, rejected, strict=True)},
            details=details,
        )

    def _hypotheses(self, name: str, analysis: Analysis, arm: Any, finding: Finding) -> list[_Hypothesis]:
        effects = finding.by_arm() if finding.by_arm and (arm is not None or math.isnan(finding.estimate)) else None
        if effects is None or (arm is None and len(effects.names) == 1):
            if arm is not None and not finding.failure:
                raise InputError(f"{name} names the arm {arm!r}, but its analysis gives no effect for each arm.")
            sign = -1.0 if finding.estimate < analysis.no_effect() else 1.0
            return [_Hypothesis(name or "effect", finding.p_value, finding.estimate, finding.se, sign)]
        if arm is None and self.method == "fixed-sequence":
            raise InputError(
                f"A fixed sequence needs the order of {listed(effects.names)}. Give a pair (analysis, arm) for each."
            )
        errors, signs = np.sqrt(effects.covariance.diagonal()), np.where(effects.estimates < 0, -1, 1)
        rows = np.array([effects.p_values, effects.estimates, errors, signs]).T.tolist()
        return [_Hypothesis(own, *rows[k]) for own, k in _named(name, arm, effects.names).items()]

    def adjust(self, p_values: Mapping[str, float]) -> dict[str, float]:
        """The adjusted p-value of each hypothesis, from its own."""
        names, own = list(p_values), np.array(list(p_values.values()), dtype=float)

        def vector(shares: Mapping[str, float]) -> np.ndarray:
            if unknown := [name for name in shares if name not in names]:
                raise InputError(f"There is no hypothesis {unknown[0]!r}. {suggestion(str(unknown[0]), names)}")
            return np.array([shares.get(name, 0) for name in names], dtype=float)

        weights = np.full(len(own), 1 / len(own)) if self.weights is None else vector(self.weights)
        if self.method == "hochberg":
            adjusted = hochberg(own)
        elif self.method == "fixed-sequence":
            adjusted = np.maximum.accumulate(own)
        elif self.method == "holm":
            adjusted = by_graph(own, weights, holm_transitions(weights))
        else:
            rows = self.transitions or {}
            vector(dict.fromkeys(rows, 0))
            adjusted = by_graph(own, weights, np.array([vector(rows.get(name, {})) for name in names]))
        return dict(zip(names, adjusted.tolist(), strict=True))

    def true_effects(self, truth: Model, design: Design) -> Mapping[str, float]:
        """By hypothesis, as the distance from no effect."""
        analyses = dict.fromkeys(own for own, _ in self.hypotheses.values())
        by_arm = {analysis: analysis.true_effects(truth, design) for analysis in analyses}
        effects: dict[str, float] = {}
        for name, (analysis, arm) in self.hypotheses.items():
            if (own := by_arm[analysis]) and (arm is not None or len(own) > 1):
                values = list(own.values())
                effects |= {each: values[k] for each, k in _named(name, arm, tuple(own)).items()}
            elif arm is None:
                alone = next(iter(own.values())) if own else analysis.true_effect(truth, design) - analysis.no_effect()
                effects[name or "effect"] = alone
        return effects

    def tally(self, trials: Trials) -> Tally:
        """A two-sided rejection on the wrong side of a true effect is no power. One of a true hypothesis is false."""
        signs = trials.frame.filter(regex=f"^{_REJECTED}").fillna(0)
        names = [name.removeprefix(_REJECTED) for name in signs]
        effects = np.array([trials.true_effects().get(name, math.nan) for name in names])
        sources = [self._source(name) for name in names]
        if self.alternative == "two-sided":
            right, true = (signs != 0) & ~(signs * effects < 0), effects == 0
        else:
            gains = effects * [1 if own.alternative == "greater" else -1 for own in sources]
            right, true = signs != 0, gains + [getattr(own, "margin", 0) for own in sources] <= 0
        wrongly = (signs != 0).loc[:, true].any(axis=1).mean() if true.any() else math.nan
        rows = [{"hypothesis": name, "true_effect": effects[k]} for k, name in enumerate(names)]
        table = pd.DataFrame(rows).assign(rejected=right.mean().to_numpy())
        return Tally({"power_all": right.all(axis=1).mean(), "false_rejection": wrongly}, {"hypotheses": table})

    def _source(self, name: str) -> Analysis:
        """The analysis behind a hypothesis, whose name may end in an arm's."""
        starts = [own for own in self.hypotheses if name == own or name.startswith(f"{own}: ") or not own]
        return self.hypotheses[max(starts, key=len)][0]


def _named(name: str, arm: Any, arms: tuple[str, ...]) -> dict[str, int]:
    """The name of each hypothesis that an entry stands for, and its position among the arms."""
    if arm is not None:
        return {name: find_level("of active arms", arms, arm)}
    return {f"{name}: {own}" if name else own: k for k, own in enumerate(arms)}
