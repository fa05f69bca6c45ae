"""A trial's plan: its arms, visits, subjects and rules."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import lru_cache
from numbers import Real
from typing import Any

import numpy as np

from trialwright.data import Data, read
from trialwright.data.columns import plain
from trialwright.data.names import fold, listed, unused_name
from trialwright.errors import InputError
from trialwright.output.text import Printed, printable
from trialwright.simulation.accrual import ENROLLED, Accrual
from trialwright.simulation.controls import usual_control
from trialwright.simulation.covariates import Covariates, arm_columns, constant_within, subject_table
from trialwright.simulation.derived import Total
from trialwright.simulation.dropout import Rule, as_dropout
from trialwright.simulation.pilot_doses import dose_item_names
from trialwright.simulation.regimens import Dose, doses_of_arm
from trialwright.simulation.stopping import DROPOUT, REASON, STOPPED, Stopping, by_reason
from trialwright.simulation.visits import checked_times


@dataclass(frozen=True, init=False)
class Arm:
    """An arm's share of the subjects, relative to the others', and the value that it gives to each column."""

    weight: float
    columns: Mapping[str, float | str]

    def __init__(self, weight: float = 1, **columns: float | str) -> None:
        if not isinstance(weight, Real) or not 0 < weight < math.inf:
            raise InputError(f"An arm's weight= is a positive number, not {weight!r}.")
        for name, value in columns.items():
            if not (isinstance(value, str) or (isinstance(value, Real | np.bool_) and math.isfinite(value))):
                raise InputError(
                    f"An arm's {name} is a number or text, not {value!r}. What varies between subjects belongs in "
                    "covariates=, and what varies over time in exposure=."
                )
        vars(self).update(weight=weight, columns=columns)


@dataclass(frozen=True, eq=False, repr=False)
class Design(Printed):
    """What `tw.simulate` and `tw.power` need besides a model. Treatment starts at time 0.

    arms: a `tw.Arm` for each name, the control first. The names are the levels of the column `arm`.
    times: the visits, or a mapping from each endpoint, or total of items, to its own.
    covariates: a mapping from names to distributions; a table or data set whose subjects are resampled; or both.
    doses: a list of `tw.Dose`; the times of doses, each of the arm's `dose`; a mapping from times to multiples of it
        (to amounts, if the arms have no `dose`); or any of these for each arm's name.
    occasions: the times at which occasions begin, which the column OCC numbers from 1; or such lists by column.
    exposure: further columns, each a function of the columns that its arguments name, such as `dose` and `time`.
    derived: further endpoints, each a `tw.Total` or a function of the visit.
    entry: a function of the screening visit that says who is randomised.
    screening: that visit's time, by default the first. Unless it is among `times`, it is left out of the trial.
    dropout: the share that misses the last visit; a `tw.Dropout`; or a function of a visit that gives the probability
        of not coming back; or the fit of a `tw.Event` for leaving.
    stopping: the share that stops treatment and stays in the trial; a `tw.Stopping`; or either for each reason.
    accrual: the subjects randomised in a unit of time, or a `tw.Accrual`. The column `enrolled` has their dates.
    """

    arms: Mapping[str, Arm] = field(default_factory=lambda: {"all": Arm()})
    times: Any = None
    _: KW_ONLY
    covariates: Any = None
    doses: Any = None
    exposure: Mapping[str, Callable[..., Any]] = field(default_factory=dict)
    derived: Mapping[str, Rule] = field(default_factory=dict)
    entry: Rule | None = None
    screening: float | None = None
    dropout: Any = None
    stopping: Any = None
    occasions: Any = None
    accrual: Any = None
    arm: str = "arm"
    time: str = "TIME"
    pilot: Data | None = None  # without `times`, each subject has the rows of one of its subjects

    def __post_init__(self) -> None:
        if not (isinstance(self.arms, Mapping) and self.arms and all(isinstance(a, Arm) for a in self.arms.values())):
            raise InputError('arms= maps names to arms, as in {"placebo": tw.Arm(TRT=0), "active": tw.Arm(TRT=1)}.')
        if self.times is None and self.pilot is None:
            raise InputError("A design needs times=, its visits: a list, or a mapping from each endpoint to a list.")
        if isinstance(self.times, Mapping):
            vars(self)["times"] = {name: checked_times(f"times= of {name}", own) for name, own in self.times.items()}
        elif self.times is not None:
            vars(self)["times"] = checked_times("times=", self.times)
        covariates = self.covariates if isinstance(self.covariates, Covariates) else Covariates.of(self.covariates)
        arms = {plain(name): arm for name, arm in self.arms.items()}
        vars(self).update(arms=arms, covariates=covariates, dropout=as_dropout(self.dropout))
        if self.stopping is not None:
            vars(self)["stopping"] = by_reason(self.stopping)
            if self.dropout is not None and DROPOUT in map(fold, self.stopping):
                raise InputError(f"{DROPOUT!r} is the reason of those in dropout=, so stopping= needs another name.")
        if not (self.accrual is None or isinstance(self.accrual, Accrual)):
            vars(self)["accrual"] = Accrual(self.accrual)
        if self.occasions is not None:
            named = self.occasions if isinstance(self.occasions, Mapping) else {"OCC": self.occasions}
            vars(self)["occasions"] = {name: checked_times("occasions=", own) for name, own in named.items()}
        for option in ("exposure", "derived"):
            if not isinstance(given := getattr(self, option), Mapping) or not all(map(callable, given.values())):
                raise InputError(f"{option}= maps each new column's name to a function.")
        if self.entry is not None and not callable(self.entry):
            raise InputError('entry= is a function of the screening visit, such as lambda visit: visit["DV"] >= 13.')
        self._check_columns()

    @property
    def columns(self) -> list[str]:
        """Those that the design itself gives to a trial, apart from the items of doses."""
        own = dict.fromkeys([self.arm, *(name for arm in self.arms.values() for name in arm.columns)])
        further = [*self.exposure, *(self.occasions or ()), *_added_columns(vars(self))]
        return ["ID", self.time, *own, *self.covariates.names, *further]

    def _check_columns(self) -> None:
        for name in dict.fromkeys(name for arm in self.arms.values() for name in arm.columns):
            if lacking := [label for label, arm in self.arms.items() if name not in arm.columns]:
                raise InputError(f"The arm {lacking[0]!r} has no {name}. Give it in every arm.")
            if len({isinstance(arm.columns[name], str) for arm in self.arms.values()}) > 1:
                raise InputError(f"{name} is text in one arm and a number in another.")
        names = self.columns
        folded = [fold(name) for name in (*names, *self.derived)]
        if twice := [name for name in names if folded.count(fold(name)) > 1]:
            raise InputError(f"The design has two columns called {twice[-1]!r}; letter case does not tell them apart.")

    @classmethod
    def from_data(cls, data: Any, control: Any = None, **changes: Any) -> "Design":
        """The design of a data set: its arms in their proportions, and its subjects resampled.

        A simulated subject has the visits, gaps, doses and exposure of one in the same arm, and the covariates of one
        from any arm, as randomisation would have it. Doses that follow a covariate, such as weight, follow the new one.
        `times=` puts a schedule in place of the visits, and keeps the doses; any other option may be given too. If the
        arm changes within subjects, as in a crossover, each simulated subject has the whole sequence of a real one.
        """
        data = read(data)
        if data.arm is not None and not constant_within(data.frame[data.arm], data.row_subjects):
            return cls._of_crossover(data, changes)
        frame, arms, items = data.frame, {"all": Arm()}, dose_item_names(data)
        own = [name for name in arm_columns(data) if name not in items]
        if data.arm is not None:
            data.require(data.arm, np.ones(len(data), dtype=bool))
            codes, levels = data.labels(data.arm)
            fixed = frame[[name for name in own if constant_within(frame[name], codes)]].groupby(codes).first()
            fixed = fixed.dropna(axis=1).drop(columns="weight", errors="ignore")
            counts, first = (
                np.bincount(codes[data.starts[:-1]]),
                None if control is None else data.level(data.arm, control),
            )
            order = sorted(np.flatnonzero(counts), key=lambda code: code != first)
            arms = {levels[k]: Arm(int(counts[k]), **{name: fixed[name][k] for name in fixed}) for k in order}
        given = Covariates.of(changes.pop("covariates", None))
        table = {}
        keeps_doses = changes.get("doses") is None and data.dosing.amount.any()
        if data.arm is not None or (changes.get("times") is not None and not keeps_doses):
            taken = {
                fold(name) for name in (*own, *given.names, *changes.get("exposure", ()), "ID", "AMT", "EVID", "MDV")
            }
            taken |= {fold(name) for name in (*changes.get("derived", ()), data.arm or "arm", *_added_columns(changes))}
            # An item that is the same on every row comes to no harm by being resampled.
            taken |= {fold(name) for name in items if "times" in changes or frame[name].nunique(dropna=False) > 1}
            if (occasions := changes.get("occasions")) is not None:
                taken |= set(map(fold, occasions if isinstance(occasions, Mapping) else ["OCC"]))
            table = {name: column.to_numpy() for name, column in subject_table(data).items() if fold(name) not in taken}
        settings = {"arms": arms, "arm": data.arm or "arm", "time": data.time or "TIME", "pilot": data}
        return cls(**settings | changes, covariates=Covariates(given.table or table, given.sources))

    @classmethod
    def _of_crossover(cls, data: Data, changes: dict[str, Any]) -> "Design":
        if refused := [name for name in ("times", "arms") if changes.get(name) is not None]:
            raise InputError(
                f"{data.arm} changes within subjects, as in a crossover, so a simulated subject copies the rows of a "
                f"real one and {refused[0]}= cannot be given. For another schedule, write a tw.Design with an arm for "
                "each sequence, and the treatment as a function of that and of time in exposure=."
            )
        return cls.from_data(replace(data, arm=None), **{"arm": unused_name(data.frame, "sequence")} | changes)

    def update(self, **changes: Any) -> "Design":
        """The design with these options changed."""
        return replace(self, **changes)

    def allocate(self, n: int) -> np.ndarray:
        """The subjects in each arm: its exact share of n, rounded by largest remainders."""
        if not isinstance(n, Real) or not (1 <= n < 2**53 and float(n).is_integer()):
            raise InputError(f"n= is the number of subjects randomised, a positive whole number, not {n!r}.")
        counts = np.array(_allocated(tuple(arm.weight for arm in self.arms.values()), int(n)))
        if not counts.all():
            raise InputError(f"With n = {n}, the arm {list(self.arms)[int(counts.argmin())]!r} has no subjects.")
        return counts

    def visits_of(self, endpoint: str) -> tuple[float, ...]:
        """An endpoint's own times, or else those of the totals that it is an item of."""
        if not isinstance(self.times, Mapping):
            return tuple(self.times)
        times = {fold(name): own for name, own in self.times.items()}
        totals = [
            fold(name)
            for name, rule in self.derived.items()
            if isinstance(rule, Total) and fold(endpoint) in map(fold, rule.items)
        ]
        names = [fold(endpoint)] if fold(endpoint) in times else [name for name in totals if name in times]
        if not names:
            raise InputError(f"times= has no visits for {endpoint}, only for {listed(self.times)}.")
        return tuple(sorted({time for name in names for time in times[name]}))

    def doses_of(self, arm: str) -> tuple[Dose, ...]:
        """An arm's regimen."""
        return doses_of_arm(self.doses, arm, list(self.arms), self.dose_of(arm) is not None)

    def dose_of(self, arm: str) -> Any:
        """An arm's column `dose`; None if it has none."""
        return {fold(name): value for name, value in self.arms[arm].columns.items()}.get("dose")

    @property
    def control(self) -> str:
        """The arm called placebo, 0 or the like; or else the first."""
        return list(self.arms)[usual_control(dict(enumerate(self.arms))) or 0]

    @property
    def follow_up(self) -> float:
        """The time of the last visit."""
        if self.times is None and self.pilot is not None:
            return float(self.pilot.times[self.pilot.observation_rows].max())
        return max(map(max, self.times.values())) if isinstance(self.times, Mapping) else max(self.times)

    def duration(self, n: int) -> float:
        """The expected time from the start of recruitment to the last visit of the last of n; NaN without accrual."""
        return math.nan if self.accrual is None else float(self.accrual.date_of(n)) + self.follow_up

    @property
    def reasons(self) -> tuple[str, ...]:
        """Those for which subjects stop treatment. Leaving the trial while on it is "dropout"."""
        return (*(self.stopping or ()), *([] if self.dropout is None else [DROPOUT]))

    def followed(self, without: Iterable[str] = ()) -> "Design":
        """The design in which every subject comes to every visit, which defines an estimand's true value.

        Nobody stops treatment for the reasons in `without`. Those who would leave for any other stop treatment then.
        """
        stops = {**(self.stopping or {}), **({} if self.dropout is None else {DROPOUT: Stopping(self.dropout)})}
        absent = set(map(fold, without))
        kept = {reason: replace(own, followed=1.0) for reason, own in stops.items() if fold(reason) not in absent}
        return self.update(dropout=None, stopping=kept if kept or self.stopping is not None else None)

    def __str__(self) -> str:
        lines = ["Design"]
        for name, arm in self.arms.items():
            columns = "".join(f", {column} {plain(value)}" for column, value in arm.columns.items())
            lines.append(f"  arm {name}: weight {arm.weight:g}{columns}")
        for name, times in (self.times if isinstance(self.times, Mapping) else {"": self.times}).items():
            when = "those of the pilot's subjects" if times is None else listed(map(plain, times), 16)
            lines.append(f"  visits{name and ' of '}{name}: {when}")
        named = {"covariates": self.covariates.names, "exposure": self.exposure, "derived": self.derived}
        lines += [f"  {option}: {listed(names)}" for option, names in named.items() if names]
        regimens = {name: "; ".join(map(str, self.doses_of(name))) for name in self.arms}
        shared = len(set(regimens.values())) == 1
        lines += dict.fromkeys(
            f"  doses{'' if shared else f' of {name}'}: {own}" for name, own in regimens.items() if own
        )
        lines += [f"  {name} begins at {listed(map(plain, own))}" for name, own in (self.occasions or {}).items()]
        if self.entry is not None:
            lines.append(
                f"  entry criteria at {'the first visit' if self.screening is None else plain(self.screening)}"
            )
        if self.dropout is not None:
            lines.append(f"  dropout: {'by a function of the visit' if callable(self.dropout) else self.dropout}")
        lines += [f"  {reason}: {own}" for reason, own in (self.stopping or {}).items()]
        if self.accrual is not None:
            lines.append(f"  accrual: {self.accrual}")
        return printable("\n".join(lines))


@lru_cache(maxsize=256)
def _allocated(weights: tuple[float, ...], n: int) -> list[int]:
    exact = np.round(n * np.array(weights, dtype=float) / np.sum(weights, dtype=float), 9)
    counts = np.floor(exact).astype(np.int64)
    counts[np.argsort(np.round(counts - exact, 9), kind="stable")[: n - counts.sum()]] += 1
    return counts.tolist()


def _added_columns(options: Mapping[str, Any]) -> list[str]:
    """Those that these options of a design add to its trials."""
    added = {"stopping": (STOPPED, REASON), "accrual": (ENROLLED,)}
    return [name for option, names in added.items() if options.get(option) is not None for name in names]
