"""`tw.MCPMod`."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from trialwright.data import Data, read, read_table
from trialwright.data.columns import plain
from trialwright.data.names import SUBJECTS, conventional, fold, unused_name
from trialwright.errors import InputError
from trialwright.modeling.model import Model
from trialwright.simulation.design import Design
from trialwright.studies.analyses.analysis import (
    Analysis,
    Finding,
    Tally,
    Trials,
    check_alpha,
    direction_in,
    sides,
)
from trialwright.studies.analyses.dose_finding import sources
from trialwright.studies.analyses.dose_finding.contrasts import Contrasts, DoseMeans
from trialwright.studies.analyses.dose_finding.fits import Average, target_doses
from trialwright.studies.analyses.dose_finding.results import DoseResponse
from trialwright.studies.analyses.dose_finding.shapes import SHAPES, Candidate, candidates_of
from trialwright.studies.analyses.mmrm import MMRM

_CLEAR = 3.0  # a t beyond this, against the direction tested, suggests that the direction is mistaken


@dataclass(frozen=True, eq=False)
class MCPMod(Analysis):
    """Tests for a dose response with a contrast for each shape, fits those that are significant, and averages them.

    response: a score's name; or an analysis of several arms, such as `tw.MMRM`, or a `tw.Wald` with a parameter for
        each dose above the lowest, in their order. A score that subjects have several of is analysed by `tw.MMRM`.
    dose: the column of doses, or a mapping from each arm or parameter to its dose.
    shapes: a mapping from each shape to the guess of its parameters, or a list of guesses.
    delta: the change from the lowest dose that the target dose must reach. It is negative if lower is better.
    direction: of benefit, "greater" or "less"; or "two-sided". By default that of the analysis or of `delta`.
    alpha: by default 0.025 on each side, or that given to `tw.power`.
    """

    response: Any
    dose: str | Mapping[Any, float] = "dose"
    shapes: Any = None
    delta: float | None = None
    _: KW_ONLY
    direction: str | None = None
    alpha: float | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.response, str | Analysis) or getattr(self.response, "has_looks", False):
            raise InputError('tw.MCPMod takes the name of a score first, or an analysis such as tw.MMRM("DV").')
        sources.check_dose(self.dose)
        if isinstance(self.response, str) and not isinstance(self.dose, str):
            raise InputError("With a score's name, dose= names a column. A mapping goes with an analysis of the arms.")
        if not (self.delta is None or (isinstance(self.delta, Real) and 0 < abs(self.delta) < math.inf)):
            raise InputError(
                f"delta= is the change from placebo that matters, a number other than 0, not {self.delta!r}."
            )
        if self.direction not in (None, "greater", "less", "two-sided"):
            raise InputError(f"direction= is 'greater', 'less' or 'two-sided', not {self.direction!r}.")
        check_alpha(self.alpha)
        _ = self.candidates  # checks them
        vars(self)["alternative"] = self._stated_direction or "greater"
        if self.alternative == "greater" and (self.delta or 0) < 0:
            raise InputError(f"delta= is {self.delta:g}, a fall, but the test is of a rise.")

    @cached_property
    def candidates(self) -> tuple[Candidate, ...]:
        return candidates_of(self.shapes)

    @property
    def _stated_direction(self) -> str | None:
        own = getattr(self.response, "alternative", "two-sided")
        by_delta = self.delta and ("less" if self.delta < 0 else "greater")
        return self.direction or (own if own != "two-sided" else by_delta or None)

    @property
    def _change(self) -> float | None:
        """`delta`, with the sign of a benefit."""
        return -abs(self.delta) if self.delta and self.alternative == "less" else self.delta

    def significance(self, usual: float | None = None) -> float:
        return self.alpha or (0.05 if self.alternative == "two-sided" else 0.025)

    def in_study(self, alpha: float | None, truths: Sequence[tuple[Model, Design]]) -> Analysis:
        return replace(self, alpha=self.alpha or alpha, direction=self._stated_direction or direction_in(self, truths))

    def __call__(self, data: Any) -> Finding:
        """A table with no column for the subject has a row for each."""
        if not isinstance(data, Data):
            frame = data if isinstance(data, pd.DataFrame) else read_table(data)
            alone = isinstance(self.response, str) and not conventional(frame, SUBJECTS)
            data = read(frame.assign(**{unused_name(frame, "ID"): np.arange(len(frame)) + 1}) if alone else data)
        return self.analyse(data)

    def analyse(self, data: Data) -> Finding:
        return self._finding(self._means(data, lambda analysis: analysis.analyse(data)))

    def replicate(self, data: Data, generator: np.random.Generator, alpha: float) -> Finding:
        return self._finding(self._means(data, lambda analysis: analysis.replicate(data, generator, alpha)))

    def from_estimates(self, doses: Any, estimates: Any, covariance: Any, df: float = math.inf) -> Finding:
        """From any other fit's estimate at each dose, placebo included, and their covariance."""
        doses, estimates, covariance = (np.asarray(own, dtype=float) for own in (doses, estimates, covariance))
        if not (doses.ndim == 1 and estimates.shape == doses.shape and covariance.shape == doses.shape * 2):
            raise InputError("Give an estimate for each dose, and their covariance as a square matrix.")
        if len(set(doses.tolist())) < max(len(doses), 2) or not np.isfinite(estimates).all() or not doses.min() >= 0:
            raise InputError("There must be several doses, distinct and not negative, each with a finite estimate.")
        differences, order = np.diff(np.eye(len(doses)), axis=0), np.argsort(doses)
        symmetric = np.allclose(covariance, covariance.T, atol=0) and np.isfinite(covariance).all()
        if not (symmetric and np.linalg.eigvalsh(differences @ covariance @ differences.T)[0] > 0 and df > 0):
            raise InputError("The covariance must be symmetric and positive definite, and df= positive.")
        return self._finding(DoseMeans("MCP-Mod", doses[order], estimates[order], covariance[order][:, order], df))

    def _means(self, data: Data, run: Callable[[Analysis], Finding]) -> DoseMeans | Finding:
        if isinstance(self.response, str) and (means := sources.of_one_score(data, self.response, str(self.dose))):
            return means
        analysis = self._analysis(data.arm, lambda: sources.subject_doses(data, str(self.dose)).min())
        return sources.of_finding(run(analysis), data, self.dose, getattr(analysis, "arm", None) or data.arm)

    def _analysis(self, arm: str | None, lowest: Callable[[], float]) -> Any:
        """That of the arms. The doses are the arms for a score's name, and where no column of arms is known."""
        if isinstance(self.response, str):
            return MMRM(self.response, str(self.dose), lowest())
        if getattr(self.response, "arm", "") is None and arm is None and isinstance(self.dose, str):
            control = lowest() if self.response.control is None else self.response.control
            return replace(self.response, arm=self.dose, control=control)
        return self.response

    def _finding(self, means: DoseMeans | Finding) -> Finding:
        if isinstance(means, Finding):
            return replace(means, title=means.title + sides(self.alternative))
        contrasts, se = Contrasts.of(self.candidates, means, self.alternative == "two-sided"), means.se
        whitened = contrasts.whitener @ means.means / se
        statistics = contrasts.directions @ whitened * (-1 if self.alternative == "less" else 1)
        limits = np.abs(statistics) if contrasts.two_sided else statistics
        p_values = contrasts.maximum.tail(limits, means.degrees)
        significant = p_values <= self.significance()
        shapes = dict.fromkeys(own.shape for own, chosen in zip(self.candidates, significant, strict=True) if chosen)
        average = Average.of([SHAPES[name] for name in shapes], contrasts, means, whitened[None]) if shapes else None
        target = chosen = math.nan
        if average and (change := self._change):
            target = float(target_doses(average, means.doses, change)[0])
            chosen = _lowest_reaching(means.doses, average.gain(means.doses)[0], change)
        other = "less" if self.alternative == "greater" else "greater"
        mistaken = f"The response runs against the direction tested. If that is the benefit, give direction={other!r}."
        return DoseResponse(
            means.title + sides(self.alternative),
            float(p_values.min()),
            degrees=len(means.doses) - 1,
            estimate=float(means.means[-1] - means.means[0]),
            se=se,
            notes=means.notes + (mistaken,) * bool(limits.min() < -_CLEAR and not shapes),
            extras={"df": means.degrees, "target_dose": target, "chosen_dose": chosen},
            details=lambda: pd.DataFrame(
                {"statistic": statistics, "p_value": p_values, "significant": significant},
                pd.Index(map(str, self.candidates), name="shape"),
            ),
            dose_means=means,
            optimal=contrasts,
            average=average,
            delta=self._change,
            target_dose=target,
        )

    def true_effects(self, truth: Model, design: Design) -> Mapping[str, float]:
        """By dose, the difference from the lowest, which is included."""
        mapped = isinstance(self.dose, Mapping)
        given = self.dose if isinstance(self.dose, Mapping) else sources.planned_doses(design, self.dose)
        if not (doses := {fold(plain(name)): float(dose) for name, dose in given.items()}):
            return {}
        tried = sorted(set(doses.values()))
        if isinstance(self.response, str) and sources.has_one_score(truth, design, self.response):
            effects = sources.true_means(truth, design, self.response)
        else:
            effects = dict(self._analysis(design.arm, lambda: tried[0]).true_effects(truth, design))
        if not mapped and getattr(self.response, "null", None):  # a parameter for each dose, in their order
            doses = dict(zip(map(fold, self.response.null), tried[1:], strict=False))
        doses = {plain(dose): dose for dose in tried} | doses
        by_dose = {doses[fold(name)]: effect for name, effect in effects.items() if fold(name) in doses}
        if len(controls := [dose for dose in tried if dose not in by_dose]) > 1 or not by_dose:
            return {}
        by_dose |= dict.fromkeys(controls or [0.0] * (mapped and 0 not in by_dose), 0.0)
        return {plain(dose): by_dose[dose] - by_dose[min(by_dose)] for dose in sorted(by_dose)}

    def true_effect(self, truth: Model, design: Design) -> float:
        return [math.nan, *self.true_effects(truth, design).values()][-1]

    def tally(self, trials: Trials) -> Tally:
        """The dose chosen is the lowest tried whose averaged fit reaches delta; the right one, whose truth does."""
        if not (change := self._change):
            return Tally()
        chosen = trials.frame.reindex(columns=["chosen_dose"])["chosen_dose"].where(trials.frame["significant"])
        effects = {float(dose): effect for dose, effect in trials.true_effects().items()}
        doses = np.array(list(effects) or sorted(chosen.dropna().unique()))
        table = pd.DataFrame({"dose": [*doses, math.nan]})  # the last row is for no dose at all
        table["true_effect"] = table["dose"].map(effects)
        table["chosen"] = [*((chosen == dose).mean() for dose in doses), chosen.isna().mean()]
        if not effects:
            return Tally(tables={"doses": table})
        right = _lowest_reaching(doses, np.array(list(effects.values())), change)
        table["right"] = table["dose"].isna() if math.isnan(right) else table["dose"] == right
        return Tally({"right_dose": table["chosen"][table["right"]].sum()}, {"doses": table})


def _lowest_reaching(doses: np.ndarray, gains: np.ndarray, change: float) -> float:
    reached = gains / change >= 1 - 1e-9
    return float(doses[reached.argmax()]) if reached.any() else math.nan
