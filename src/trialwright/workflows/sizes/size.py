"""`tw.sample_size`."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import brentq

from trialwright.data.names import as_list
from trialwright.errors import InputError
from trialwright.output.text import Printed, number, printable, table
from trialwright.simulation.design import Arm, Design
from trialwright.studies.analyses.sequential.boundaries import chances
from trialwright.studies.analyses.sequential.group_sequential import GroupSequential
from trialwright.studies.power.results import PowerStudy
from trialwright.studies.power.study import power as power_study
from trialwright.workflows.sizes.endpoints import Means, Rates

_MOST_SUBJECTS, _MOST_VISITS = 1e9, 24


@dataclass(frozen=True, eq=False, repr=False)
class SampleSize(Printed):
    """Subjects to randomise. `n` has each arm rounded up; the other sizes are as the formula gives them."""

    n_control: int
    n_treated: int
    exact_n: float  # at most, with any looks
    fixed_n: float  # without looks
    expected_n: float
    expected_n_null: float
    duration: float  # expected; NaN without accrual
    information: float  # 1 / se^2 at the final analysis, as `tw.GroupSequential` takes it
    looks: pd.DataFrame  # empty without interim ones
    assumptions: tuple[str, ...]
    study: PowerStudy | None = None

    @property
    def n(self) -> int:
        return self.n_control + self.n_treated

    def summary(self) -> dict[str, Any]:
        """The result as plain values."""
        values = {"n": self.n, **vars(self), "looks": self.looks.to_dict("records")}
        return values | {"study": self.study and self.study.summary()}

    def __str__(self) -> str:
        arms = f"{self.n_control:,} control and {self.n_treated:,} treated"
        arms = f"{self.n_control:,} in each arm" if self.n_control == self.n_treated else arms
        lines = [f"Randomise {'at most ' * bool(len(self.looks))}{self.n:,} subjects: {arms}.", *self.assumptions]
        if len(self.looks):
            lines += [
                f"Before rounding: {self.fixed_n:.2f} without looks, and at most {self.exact_n:.2f} with them.",
                f"On average {self.expected_n:.2f} with the effect, and {self.expected_n_null:.2f} without it.",
                f"The information planned, 1 / se^2, is {number(self.information)}.",
            ]
        else:
            lines.append(f"Before rounding: {self.exact_n:.2f}.")
        if not math.isnan(self.duration):
            lines.append(f"The expected duration is {number(self.duration, 3)}, in the unit of the visits.")
        if len(self.looks):
            lines += ["", table(self.looks.dropna(axis=1, how="all"), index=False)]
        return printable("\n".join([*lines, *(["", str(self.study)] if self.study else [])]))


def sample_size(
    *,
    difference: float | None = None,
    sd: float | None = None,
    correlation: float = 0.0,
    covariance: str = "compound-symmetry",
    rates: Sequence[float] | None = None,
    visits: int | Sequence[float] = 1,
    dropout: float = 0.0,
    power: float = 0.8,
    alpha: float = 0.05,
    allocation: float = 1.0,
    looks: Any = None,
    spending: Any = "obrien-fleming",
    futility: Any = None,
    accrual: Any = None,
    simulate: int = 0,
    seed: int | None = None,
    workers: Any = None,
) -> SampleSize:
    """The size of a trial of two arms by formula, from `difference` and `sd` or from two `rates`.

    sd: of the score at the last visit, not of its change.
    correlation: between any two of a subject's scores, baseline included; with covariance="ar1", between neighbours.
    rates: the shares that respond, the control's first.
    visits: how many follow the baseline, or their times.
    dropout: the share that misses the last visit.
    alpha: two-sided, so that the test for benefit has half of it.
    allocation: treated subjects to each control.
    looks, spending, futility: as in `tw.GroupSequential`.
    accrual: as in `tw.Design`. Those who are enrolled and not yet through then count at each look.
    simulate: confirms the answer in so many trials with the effect, and as many without.
    """
    times = _times(visits)
    if rates is None and (difference is None or sd is None):
        raise InputError("Give the difference to detect and the sd, or else two rates.")
    if rates is not None and ((difference, sd, correlation) != (None, None, 0) or len(as_list(rates)) != 2):
        raise InputError("Give two rates, the control's first, with no difference, sd or correlation.")
    if not (isinstance(alpha, Real) and isinstance(power, Real) and 0 < alpha < 0.5 < power < 1):
        raise InputError(f"alpha is below 0.5 and power above it, such as 0.05 and 0.8, not {alpha!r} and {power!r}.")
    if not (isinstance(allocation, Real) and 0.01 <= allocation <= 100):
        raise InputError(f"The allocation is the treated to each control, from 0.01 to 100, not {allocation!r}.")
    if looks is None and futility is not None:
        raise InputError("Futility needs looks, such as 0.5 and 1.")
    endpoint = (
        Means(difference, sd, correlation, covariance, times)  # type: ignore[arg-type]
        if rates is None
        else Rates(*as_list(rates), times=times[-1:])  # type: ignore[misc]
    )
    arms = {"control": Arm(1, treated=0), "treated": Arm(allocation, treated=1)}
    design = Design(arms, [0, *endpoint.times], dropout=dropout or None, accrual=accrual)
    staying, shares = (
        (1 - dropout) ** (np.array(endpoint.times) / times[-1]),
        np.array([1, allocation]) / (1 + allocation),
    )

    def shortfall(log_n: float) -> float:
        return power - endpoint.power(*np.outer(math.exp(log_n) * shares, staying), alpha=alpha / 2)  # type: ignore[misc]

    ends = math.log(max(endpoint.least, 1 / shares.min()) / staying[-1]), math.log(_MOST_SUBJECTS)
    if shortfall(ends[1]) > 0:
        raise InputError(f"That would take over {_MOST_SUBJECTS:,.0f} subjects. Check the units of the difference.")
    fixed = math.exp(brentq(shortfall, *ends) if shortfall(ends[0]) > 0 else ends[0])
    direction = "less" if endpoint.effect < 0 else "greater"
    test = GroupSequential(
        endpoint.analysis(),
        [1] if looks is None else looks,
        spending,
        alpha / 2,
        futility=futility,
        beta=1 - power,
        direction=direction,
    )
    most = fixed * test.inflation
    course, counts = _course(test, endpoint, design, most, staying), np.ceil(np.round(most * shares, 6)).astype(int)
    lost = f", with {dropout:.0%} lost by the last visit" * bool(dropout)
    result = SampleSize(
        int(counts[0]),
        int(counts[1]),
        most,
        fixed,
        course["subjects"] @ course["stops"],
        course["subjects"] @ course["stops_null"],
        course["date"] @ course["stops"],
        (test.rule.drift / endpoint.effect) ** 2,
        course[: len(course) * (len(course) > 1)],
        (f"That gives {100 * power:g}% power at two-sided {alpha:g} for {endpoint}{lost}.",),
    )
    if not simulate:
        return result
    analyses = {"sequential": test} if len(course) > 1 else {"fixed": test.analysis}
    options: dict[str, Any] = {"null": {"effect": 0}, "seed": seed, "workers": workers, "alpha": alpha}
    return replace(result, study=power_study(endpoint.truth(), design, analyses, result.n, simulate, **options))


def _times(visits: Any) -> tuple[float, ...]:
    """Those after the baseline."""
    times = list(range(1, min(visits, _MOST_VISITS + 1) + 1)) if isinstance(visits, int) else as_list(visits)
    if not all(isinstance(time, Real) and 0 <= float(time) < math.inf for time in times) or (np.diff(times) <= 0).any():
        raise InputError(f"The visits are a count, or times that rise from 0, not {visits!r}.")
    if not 0 < len(times := [float(time) for time in times if time > 0]) <= _MOST_VISITS:
        raise InputError(f"There must be from 1 to {_MOST_VISITS} visits after the baseline.")
    return tuple(times)


def _course(
    test: GroupSequential, endpoint: Means | Rates, design: Design, n: float, staying: np.ndarray
) -> pd.DataFrame:
    """Boundaries, subjects enrolled, dates, and the chances of stopping with the effect and without."""
    frame, accrual, times = test.boundaries.drop(columns=["alpha_spent"]), design.accrual, np.array(endpoint.times)
    if accrual is None:
        frame = frame.assign(subjects=n * frame["fraction"], date=math.nan)
    else:

        def share(date: float) -> float:
            seen = staying * np.clip(accrual.expected(date - times), 1e-9, n)
            return float(endpoint.parts @ (1 / (n * staying)) / (endpoint.parts @ (1 / seen)))

        end = float(accrual.date_of(n)) + times[-1]
        dates = [brentq(lambda date, own=own: share(date) - own, 0, end) for own in test.looks[:-1]] + [end]
        frame = frame.assign(subjects=np.minimum(accrual.expected(np.array(dates)), n), date=dates)
    stops, stops_null = (np.add(*chances(test.rule.planned, drift)) for drift in (test.rule.drift, 0))
    return frame.assign(stops=stops, stops_null=stops_null)
