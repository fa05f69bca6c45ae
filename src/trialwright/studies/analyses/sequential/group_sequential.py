"""`tw.GroupSequential`."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property, partial
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from trialwright.data import Data, read
from trialwright.data.names import as_list
from trialwright.errors import InputError
from trialwright.modeling.model import Model
from trialwright.simulation.calendar import Calendar
from trialwright.simulation.design import Design
from trialwright.studies.analyses.analysis import Analysis, Finding, Tally, Trials, as_analysis, direction_in
from trialwright.studies.analyses.intercurrent.strategies import AT_RANDOM, HYPOTHETICAL
from trialwright.studies.analyses.mmrm import MMRM
from trialwright.studies.analyses.sequential import findings
from trialwright.studies.analyses.sequential.adjustment import Hypothesis, allowing_for_looks
from trialwright.studies.analyses.sequential.boundaries import Look, Monitor, Rule
from trialwright.studies.analyses.sequential.findings import CONTINUE, EFFICACY, FUTILITY, Interim, decision_at
from trialwright.studies.analyses.sequential.schedule import (
    EventSchedule,
    Schedule,
    information_of,
    interim,
    large_trial,
    schedule_for,
)
from trialwright.studies.analyses.sequential.spending import spent
from trialwright.studies.arguments import check_count


@dataclass(frozen=True, eq=False)
class GroupSequential(Analysis):
    """An analysis that gives an estimate and a standard error, made at interim looks that may stop the trial.

    At interim looks, MMRM has Kenward and Roger's standard errors in place of Satterthwaite's, which are too small
    while many patients have only their early visits.

    looks: the planned shares of the information, ending in 1; or a number of equally spaced looks.
    spending: of alpha: "obrien-fleming", "pocock", a function of the share, or None for no early stop for efficacy.
    alpha: one-sided. Around a two-sided analysis, each side has that much.
    futility: a spending of `beta`, as for alpha; or the conditional power below which to stop. It does not bind.
    information: that planned for the final analysis, 1 / se^2. In `tw.power` it is by default what the design gives.
    events: in its place, for `tw.LogRank` or `tw.Cox`: the number of events at which the trial ends. The looks are
        then shares of that.
    dates: of the interim looks in calendar time, for `tw.power`. By default, those at which the shares are expected.
    direction: of benefit, "less" or "greater", which makes a two-sided analysis one-sided. Futility needs one.
    """

    analysis: Any
    looks: Sequence[float] = (0.5, 1)
    spending: Any = "obrien-fleming"
    alpha: float = 0.025
    _: KW_ONLY
    futility: Any = None
    beta: float = 0.1
    information: float | None = None
    events: int | None = None
    dates: Sequence[float] | None = None
    direction: str | None = None
    schedule: Schedule | EventSchedule | None = None  # of simulated trials; `planned` gives it

    has_looks = True

    def __post_init__(self) -> None:
        if isinstance(self.analysis, type) or not callable(self.analysis) or getattr(self.analysis, "has_looks", False):
            raise InputError('tw.GroupSequential takes an analysis first, as in tw.GroupSequential(tw.MMRM("DV")).')
        given: Any = self.looks
        equal = isinstance(given, int) and 0 < given < 1000
        looks = tuple(((np.arange(given) + 1) / given).tolist() if equal else as_list(given))
        vars(self).update(analysis=as_analysis(self.analysis), looks=looks)
        if self.futility is True or self.futility is False:
            vars(self)["futility"] = "obrien-fleming" if self.futility else None
        _ = self.rule  # checks it
        if reason := self.analysis.needs_calibration():
            raise InputError(f"Interim looks need a statistic that is normal. {reason}")
        own = self.analysis.alternative
        if self.direction not in (None, *(["less", "greater"] if own == "two-sided" else [own])):
            raise InputError(f"direction= is 'less' or 'greater', and as the analysis has it, not {self.direction!r}.")
        vars(self)["alternative"] = self.direction or own
        self._check_timing()

    def _check_timing(self) -> None:
        if self.events is not None:
            check_count("events", self.events, len(self.looks), 10**9)
            if not hasattr(self.analysis, "event") or self.information is not None or self.dates is not None:
                raise InputError("events= goes with tw.LogRank or tw.Cox, and without information= or dates=.")
        if not (self.information is None or (isinstance(self.information, Real) and 0 < self.information < math.inf)):
            raise InputError(
                f"information= is 1 / se^2 at the final analysis, a positive number, not {self.information!r}."
            )
        if self.dates is not None:
            vars(self)["dates"] = dates = tuple(as_list(self.dates))
            if len(dates) != len(self.looks) - 1 or not all(isinstance(d, Real) and math.isfinite(d) for d in dates):
                raise InputError(f"dates= has one for each interim look, so {len(self.looks) - 1}, not {dates}.")
            if (np.diff(dates) <= 0).any():
                raise InputError(f"The looks are out of order: {dates}. Each must come after the one before.")

    def _innermost_has(self, option: str) -> Any:
        """That of the analysis, or of the one that its MCP-Mod is on; None if it has no such option."""
        return getattr(getattr(self.analysis, "response", self.analysis), option, None)

    @cached_property
    def _early(self) -> Analysis:
        """The analysis of interim looks."""
        inner = getattr(self.analysis, "response", self.analysis)
        if type(inner) is not MMRM or inner.df != "satterthwaite":
            return self.analysis
        adjusted = replace(inner, df="kenward-roger")
        return adjusted if inner is self.analysis else replace(self.analysis, response=adjusted)

    @property
    def _planned_information(self) -> float | None:
        return self.events or self.information

    def _information(self, finding: Finding) -> float:
        """1 / se^2, or the events so far; 0 if the analysis failed."""
        information = information_of(finding)
        return finding.extras["events"] if information and self.events else information

    @cached_property
    def rule(self) -> Rule:
        return Rule(tuple(self.looks), self.spending, self.alpha, self.futility, self.beta)

    @property
    def boundaries(self) -> pd.DataFrame:
        """At the planned shares: the z values at which to stop, the one-sided p-value for efficacy, and alpha spent."""
        frame = findings.boundary_table(self.rule.planned).drop(columns="information")
        used = [spent(self.spending, own, self.alpha) for own in self.looks]
        return frame.assign(nominal_p=special.ndtr(-frame["efficacy"]), alpha_spent=used)

    @property
    def inflation(self) -> float:
        """For the power 1 - beta: the most information that the trial may need, over that of one without looks."""
        return self.rule.inflation

    def __call__(self, data: Any, earlier: Any = (), *, look: int | None = None, final: bool | None = None) -> Finding:
        """A real trial's data so far.

        earlier: the data, findings or standard errors of the looks before; with `events`, their numbers of events.
            Without them, those looks were as planned.
        look: its number, from 1. By default it follows from `earlier`, or else from `information`.
        final: whether it is the last, which spends all that is left of alpha; by default, if it is so in the plan.
        """
        data = read(data)
        earlier = list(earlier) if isinstance(earlier, list | tuple) else [earlier]
        if not earlier and look is None and final is None:
            return self.analyse(data)
        return self._observed(data, self.analysis.analyse(data), earlier, look, final)

    def analyse(self, data: Data) -> Finding:
        finding = self.analysis.analyse(data)
        if (planned := self._planned_information) is None:
            return self._at_any_look(data, finding)
        fraction = self._information(finding) / planned
        nearest = np.abs(np.subtract(self.looks[:-1], fraction)).argmin() if fraction < 1 < len(self.looks) else None
        return self._observed(data, finding, [], len(self.looks) if nearest is None else int(nearest) + 1, None)

    def replicate(self, data: Data, generator: np.random.Generator, alpha: float) -> Finding:
        least = min(self.alpha, 0.005)  # the level at which a decision may be made
        return self._run(lambda own, known: own.replicate(known, generator, least), Calendar.of(data, generator))

    def _run(self, analyse: Callable[[Analysis, Data], Finding], calendar: Calendar) -> Finding:
        """A whole simulated trial, look by look. One whose data cannot be analysed yet is passed over."""
        plan = self.schedule or self._schedule(lambda: calendar, len(calendar.enrolled))
        monitor, scores, dates = Monitor(self.rule), [], plan.dates_in(calendar)
        for number, date in enumerate(dates, start=1):
            last = number == len(dates)
            if last:
                finding = analyse(self.analysis, calendar.at(date))
            else:
                finding = interim(partial(analyse, self._early), calendar, date, plan.title)
            if information := self._information(finding):
                look = monitor.add(information, 1 if last else information / plan.information)
                scores.append(self._z(finding))
                if decision_at(look, self._signed(scores[-1])) != CONTINUE:
                    break
        number = len(self.looks) if last else number
        course: dict[str, Any] = {"look": number, "subjects": int(np.count_nonzero(calendar.enrolled <= date))}
        course |= {} if calendar.follow_up is None else {"duration": date}
        course |= {"passed_over": len(scores) < dates.index(date) + 1}
        if not information:
            return replace(finding, extras=course)
        return self._interim(finding, monitor.looks, scores, number, course)

    def _observed(
        self, data: Data, finding: Finding, earlier: list[Any], look: int | None, final: bool | None
    ) -> Finding:
        self._check_control(data)
        planned, total = len(self.looks), self._planned_information
        look = look if look is not None else planned if final and not earlier else len(earlier) + 1
        if not isinstance(look, Integral) or not (look == len(earlier) + 1 if earlier else 1 <= look <= planned):
            raise InputError(f"look= is from 1 to {planned}, and one more than the earlier looks given, not {look!r}.")
        final = look >= planned if final is None else final
        if not final:
            self._check_waiting_is_not_leaving()
            finding = finding if self._early is self.analysis else self._early.analyse(data)
        if not (information := self._information(finding)):
            return finding
        if total is None and look >= planned + final:
            raise InputError("More looks than were planned need information=, that planned for the final analysis.")
        if earlier:
            before = [self._earlier(own, finding.title) for own in earlier]
        else:
            whole = total or information / (1 if final else self.looks[look - 1])
            before = [(whole * share, math.nan) for share in self.looks[: look - 1]]
        amounts = [*(own for own, _ in before), information]
        if (np.diff(amounts) < -0.25 * np.array(amounts[:-1])).any():
            shown = ", ".join(f"{own:.3g}" for own in amounts)
            raise InputError(f"The looks are out of order: their information is {shown}.")
        fractions = [own / total for own in amounts] if total else [*self.looks, 1][:look]
        if max(fractions[:-1], default=0) >= 1:
            raise InputError("An earlier look had all the planned information, so it was the final analysis.")
        looks = self.rule.looks(amounts, [*fractions[:-1], 1 if final else fractions[-1]])
        return self._interim(finding, looks, [*(z for _, z in before), self._z(finding)], look, {})

    def _check_control(self, data: Data) -> None:
        """With a direction, a two-sided analysis may no more assume its control than a one-sided one may."""
        if self.direction and getattr(self.analysis, "control", False) is None and hasattr(self.analysis, "arms"):
            replace(self.analysis, alternative=self.direction).arms(data)

    def _check_waiting_is_not_leaving(self) -> None:
        strategies = set(self._innermost_has("strategies") or ()) - {AT_RANDOM, HYPOTHETICAL}
        if strategies and self._innermost_has("events") is None:
            raise InputError(
                f"At an interim look, {min(strategies)} would take those whose last visit is still to come as having "
                'left. Say who has, as in events=tw.Intercurrent(reason="STATUS"), where theirs is "ongoing".'
            )

    def _earlier(self, given: Any, title: str) -> tuple[float, float]:
        """Its information and, if known, its z."""
        if isinstance(given, Real):
            if not 0 < float(given) < math.inf:
                raise InputError(f"A number in earlier= is that look's standard error or events, not {given!r}.")
            return float(given) ** (1 if self.events else -2), math.nan
        finding = given.analysis if isinstance(given, Interim) else given
        finding = finding if isinstance(finding, Finding) else self._early(given)
        if finding.failure or finding.title != title:
            raise InputError(f"An earlier look does not test what this one does. {finding.failure or finding.title}")
        return self._information(finding), self._z(finding)

    def _at_any_look(self, data: Data, finding: Finding) -> Finding:
        """Nothing says how far the trial has come, so this gives the decision at each look that it could be."""
        if not isinstance(result := self._observed(data, finding, [], None, True), Interim) or len(self.looks) == 1:
            return result
        decisions = [decision_at(look, result.z) for look in self.rule.planned]
        frame = findings.boundary_table(self.rule.planned).drop(columns="information")
        decision = EFFICACY if set(decisions) == {EFFICACY} else findings.UNKNOWN_LOOK
        return replace(
            result,
            title=f"{finding.title}, at one of {len(self.looks)} looks",
            decision=decision,
            notes=(
                *result.notes,
                "Those figures are for the final look. Say which this is with look= or information=.",
            ),
            extras={**result.extras, "decision": decision},
            details=lambda: frame.assign(z=result.z, decision=decisions),
        )

    def _z(self, finding: Finding) -> float:
        """From the p-value, which keeps a t or likelihood-ratio test's level. A benefit, or a rise, is positive."""
        p_value = min(max(finding.p_value, 1e-300), 1 - 1e-16)
        if self.analysis.alternative != "two-sided":
            return -float(special.ndtri(p_value))
        z = math.copysign(special.ndtri(p_value / 2), finding.estimate - self.no_effect())
        return -z if self.alternative == "less" else z

    def _check_direction(self) -> None:
        if self.alternative == "two-sided" and self.futility is not None:
            raise InputError("Futility needs the direction of benefit: give direction='less' or 'greater'.")

    def _signed(self, z: float) -> float:
        """As the boundaries see it."""
        self._check_direction()
        return abs(z) if self.alternative == "two-sided" else z

    def _interim(
        self, finding: Finding, looks: list[Look], scores: list[float], number: int, course: Mapping[str, Any]
    ) -> Interim:
        z = self._signed(scores[-1])
        hypothesis = Hypothesis(self.alternative, self.no_effect(), getattr(self.analysis, "margin", 0))
        return allowing_for_looks(finding, self.rule, hypothesis, looks, scores, z, number, course)

    def significance(self, usual: float | None = None) -> float:
        return self.alpha * (2 if self.alternative == "two-sided" else 1)

    def in_study(self, alpha: float | None, truths: Sequence[tuple[Model, Design]]) -> Analysis:
        own = replace(self, analysis=self.analysis.in_study(self.significance(), truths))
        if own.alternative != "two-sided" or self.futility is None:
            return own
        own = replace(own, direction=direction_in(own.analysis, truths))
        own._check_direction()  # the truths may have no one direction
        return own

    def planned(self, truth: Model, design: Design, n: int) -> Analysis:
        return replace(self, schedule=self._schedule(lambda: large_trial(self.analysis, truth, design, n), n))

    def _schedule(self, calendar: Callable[[], Calendar], n: int) -> Schedule | EventSchedule:
        if self.events is None:
            return schedule_for(self.analysis, calendar(), n, self.looks, self.information, self.dates)
        counts = tuple(math.ceil(round(share * self.events, 6)) for share in self.looks)
        return EventSchedule(self.analysis.event, counts)

    def tally(self, trials: Trials) -> Tally:
        frame = trials.frame.reindex(columns=["look", "decision", "subjects", "duration", "passed_over"])
        rows = []
        for number in range(1, len(self.looks) + 1):
            ended, final = frame[frame["look"] == number], number == len(self.looks)
            shares = {name: (ended["decision"] == name).sum() / len(frame) for name in (EFFICACY, FUTILITY)}
            means = ended[["subjects", "duration"]].mean().to_dict()
            rows.append({"look": number, "stops": len(ended) / len(frame), **shares, **means})
            rows[-1] |= {FUTILITY: math.nan} if final else {}
        inner, missed = self.analysis.tally(trials), frame["passed_over"].eq(True).mean()
        columns = {"expected_n": frame["subjects"].mean(), "duration": frame["duration"].mean()}
        notes = [f"in {missed:.1%} of trials a look was passed over, since its data could not be analysed."]
        tables = {"looks": pd.DataFrame(rows), **inner.tables}
        return Tally(columns | dict(inner.columns), tables, (*inner.notes, *notes[: int(missed > 0)]))

    def fitted(self) -> Model | None:
        return self.analysis.fitted()

    def true_effect(self, truth: Model, design: Design) -> float:
        return self.analysis.true_effect(truth, design)

    def true_effects(self, truth: Model, design: Design) -> Mapping[str, float]:
        return self.analysis.true_effects(truth, design)

    def no_effect(self) -> float:
        return self.analysis.no_effect()
