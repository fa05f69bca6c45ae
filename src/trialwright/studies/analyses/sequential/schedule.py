"""When a simulated trial has its looks, and what is known at each."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from scipy.optimize import brentq

from trialwright.data import Data
from trialwright.errors import InputError
from trialwright.modeling.model import Model
from trialwright.simulation.accrual import arrival_order
from trialwright.simulation.calendar import Calendar
from trialwright.simulation.design import Design
from trialwright.simulation.trials import simulate_arms
from trialwright.studies.analyses.analysis import Analysis, Finding

# The trial that the looks are planned on has as many rows, within these numbers of subjects. A model's has the least.
_ROWS, _LEAST_SUBJECTS, _MOST_SUBJECTS = 60_000, 1000, 20_000
_DATE_TOLERANCE = 0.003  # as a share of the trial's duration


@dataclass(frozen=True)
class Schedule:
    """Each interim look is when so many subjects have had time for their last visit or, if that is 0, at its date."""

    title: str  # of the final analysis. One with another title, as of an earlier visit, does not count as a look
    information: float  # expected at the end
    dates: tuple[float, ...]
    finished: tuple[int, ...]

    def dates_in(self, calendar: Calendar) -> list[float]:
        """With that of the final analysis."""
        order = np.sort(calendar.enrolled) + (calendar.follow_up or 0)
        dates = [float(order[k - 1]) if k else date for date, k in zip(self.dates, self.finished, strict=True)]
        return [*(date for date in dates if date < calendar.end), calendar.end]


@dataclass(frozen=True)
class EventSchedule:
    """Each look is at so many events. If there are never so many, the trial ends with its follow-up."""

    event: str
    counts: tuple[int, ...]
    title = None

    @property
    def information(self) -> int:
        return self.counts[-1]

    def dates_in(self, calendar: Calendar) -> list[float]:
        if calendar.follow_up is None:
            raise InputError("events= times the looks in calendar time, so the design needs accrual=.")
        dates = np.append(calendar.dates_of(self.event), calendar.end)
        return np.unique(dates[np.minimum(self.counts, len(dates)) - 1]).tolist()


def information_of(finding: Finding) -> float:
    """0 if the analysis failed."""
    if math.isnan(finding.p_value):
        return 0.0
    if not finding.se > 0:
        raise InputError(
            f"Interim looks need one estimate and its standard error, which this analysis lacks: {finding.title}. With "
            "several arms, test a trend or use tw.MCPMod. A likelihood ratio needs its errors=."
        )
    return finding.se**-2


def interim(analyse: Callable[[Data], Finding], calendar: Calendar, date: float, title: str | None) -> Finding:
    """The analysis at a date. It has failed if the data so far are too few for it."""
    try:
        finding = analyse(calendar.at(date))
    except InputError as error:
        return Finding.failed("", str(error))
    return finding if title in (None, finding.title) else Finding.failed("", "Nobody has yet reached the visit tested.")


def large_trial(analysis: Analysis, truth: Model, design: Design, n: int) -> Calendar:
    """Many subjects, who arrive over the time that n would take."""
    generator = np.random.default_rng(0)
    rows = len(simulate_arms(truth, design, np.ones(len(design.arms), dtype=np.int64), generator)) / len(design.arms)
    size = max(n, _LEAST_SUBJECTS, 0 if analysis.fitted() else min(int(_ROWS / rows), _MOST_SUBJECTS))
    counts = design.allocate(size)
    places = (arrival_order(counts, generator) + 0.5) * n / size
    trial = simulate_arms(truth, design, counts, generator)
    if design.accrual is None:
        return Calendar(trial, places, None)
    return Calendar(trial, design.accrual.date_of(places), design.follow_up)


def schedule_for(
    analysis: Analysis,
    calendar: Calendar,
    n: int,
    fractions: Sequence[float],
    information: float | None,
    dates: Sequence[float] | None,
) -> Schedule:
    """From a trial that stands for one of n subjects: the dates at which the analysis has these shares."""
    weight = n / len(calendar.enrolled)

    def analyse(data: Data) -> Finding:
        return analysis.replicate(data, np.random.default_rng(0), 0.05)

    if (whole := analyse(calendar.trial)).failure:
        raise InputError(f"The looks cannot be planned, since the final analysis fails. {whole.failure}")
    expected = weight * information_of(whole)

    @cache
    def known(date: float) -> float:
        if date in (0, calendar.end):
            return expected if date else 0.0
        return weight * information_of(interim(analyse, calendar, date, whole.title))

    if dates is not None:
        if calendar.follow_up is None:
            raise InputError("dates= are in calendar time, so the design needs accrual=.")
        if early := [date for date in dates if not known(date)]:
            reason = interim(analyse, calendar, early[0], whole.title).failure
            raise InputError(f"The look at {early[0]:g} comes before any data that the analysis can use. {reason}")
        return Schedule(whole.title, information or expected, tuple(dates), (0,) * len(dates))

    def date_with(share: float) -> float:
        if share * n < 2 * max(whole.degrees + 1, 2):
            raise InputError(f"With n = {n}, the look at {share:.3g} would come before any data that can be analysed.")
        if calendar.follow_up is None:
            return share * n
        return brentq(lambda date: known(date) - share * expected, 0, calendar.end, xtol=_DATE_TOLERANCE * calendar.end)

    shares = [own * (information or expected) / expected for own in fractions[:-1]]
    found = tuple(float(date_with(share)) for share in shares if share < 1)
    done = calendar.enrolled + (calendar.follow_up or 0)
    schedule = Schedule(whole.title, information or expected, found, ())
    return replace(schedule, finished=tuple(round(weight * np.count_nonzero(done <= date)) for date in found))
