"""A trial's plan: its arms, visits, subjects and rules."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from numbers import Real
from typing import Any

import numpy as np

from trialwright.data import Data, read
from trialwright.data.columns import plain
from trialwright.data.names import fold, listed, unused_name
from trialwright.errors import InputError
from trialwright.output.text import Printed, printable
from trialwright.simulation.covariates import Covariates, arm_columns, constant_within, subject_table
from trialwright.simulation.derived import Total
from trialwright.simulation.dropout import Rule, as_dropout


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
    doses: the times of dose rows, whose AMT is the arm's `dose`; a mapping from times to multiples of it (to amounts,
        if the arms have no `dose`); or either of these for each arm's name.
    exposure: further columns, each a function of the columns that its arguments name, such as `dose` and `time`.
    derived: further endpoints, each a `tw.Total` or a function of the visit.
    entry: a function of the screening visit that says who is randomised.
    screening: that visit's time, by default the first. Unless it is among `times`, it is left out of the trial.
    dropout: the share that misses the last visit; a `tw.Dropout`; or a function of a visit that gives the probability
        of not coming back.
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
    arm: str = "arm"
    time: str = "TIME"
    pilot: Data | None = None  # without `times`, each subject has the rows of one of its subjects

    def __post_init__(self) -> None:
        if not (isinstance(self.arms, Mapping) and self.arms and all(isinstance(a, Arm) for a in self.arms.values())):
            raise InputError('arms= maps names to arms, as in {"placebo": tw.Arm(TRT=0), "active": tw.Arm(TRT=1)}.')
        if self.times is None and self.pilot is None:
            raise InputError("A design needs times=, its visits: a list, or a mapping from each endpoint to a list.")
        if isinstance(self.times, Mapping):
            vars(self)["times"] = {name: _times(f"times= of {name}", own) for name, own in self.times.items()}
        elif self.times is not None:
            vars(self)["times"] = _times("times=", self.times)
        covariates = self.covariates if isinstance(self.covariates, Covariates) else Covariates.of(self.covariates)
        arms = {plain(name): arm for name, arm in self.arms.items()}
        vars(self).update(arms=arms, covariates=covariates, dropout=as_dropout(self.dropout))
        for option in ("exposure", "derived"):
            if not isinstance(given := getattr(self, option), Mapping) or not all(map(callable, given.values())):
                raise InputError(f"{option}= maps each new column's name to a function.")
        if self.entry is not None and not callable(self.entry):
            raise InputError('entry= is a function of the screening visit, such as lambda visit: visit["DV"] >= 13.')
        self._check_columns()

    def _check_columns(self) -> None:
        own = list(dict.fromkeys(name for arm in self.arms.values() for name in arm.columns))
        for name in own:
            if lacking := [label for label, arm in self.arms.items() if name not in arm.columns]:
                raise InputError(f"The arm {lacking[0]!r} has no {name}. Give it in every arm.")
            if len({isinstance(arm.columns[name], str) for arm in self.arms.values()}) > 1:
                raise InputError(f"{name} is text in one arm and a number in another.")
        names = ["ID", self.time, *dict.fromkeys([self.arm, *own]), *self.covariates.names, *self.exposure]
        folded = [fold(name) for name in (*names, *self.derived)]
        if twice := [name for name in names if folded.count(fold(name)) > 1]:
            raise InputError(f"The design has two columns called {twice[-1]!r}; letter case does not tell them apart.")

    @classmethod
    def from_data(cls, data: Any, control: Any = None, **changes: Any) -> "Design":
        """The design of a data set: its arms in their proportions, and its subjects resampled.

        A simulated subject has the visits, gaps, doses and exposure of one in the same arm, and the covariates of one
        from any arm, as randomisation would have it. `times=` puts a schedule in place of the visits; any other
        option of a design may be given too. If the arm changes within subjects, as in a crossover, each simulated
        subject has the whole sequence of a real one.
        """
        data = data if isinstance(data, Data) else read(data)
        if data.arm is not None and not constant_within(data.frame[data.arm], data.row_subjects):
            return cls._of_crossover(data, changes)
        frame, arms, own = data.frame, {"all": Arm()}, arm_columns(data)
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
        if data.arm is not None or changes.get("times") is not None:
            taken = {
                fold(name) for name in (*own, *given.names, *changes.get("exposure", ()), "ID", "AMT", "EVID", "MDV")
            }
            taken |= {fold(name) for name in (*changes.get("derived", ()), data.arm or "arm")}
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
        weights = np.array([arm.weight for arm in self.arms.values()], dtype=float)
        exact = np.round(n * weights / weights.sum(), 9)
        counts = np.floor(exact).astype(np.int64)
        counts[np.argsort(np.round(counts - exact, 9), kind="stable")[: int(n) - counts.sum()]] += 1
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

    def doses_of(self, arm: str) -> dict[float, float]:
        """The amount that an arm is given at each time."""
        doses = self.doses
        if isinstance(doses, Mapping) and any(isinstance(own, Iterable) for own in doses.values()):
            doses = {plain(name): own for name, own in doses.items()}
            if unknown := [name for name in doses if name not in self.arms]:
                raise InputError(f"doses= names the arm {unknown[0]!r}, but the arms are {listed(self.arms)}.")
            doses = doses.get(arm)
        if doses is None or not len(doses):
            return {}
        times = _times("doses=", list(doses))
        amount: Any = {fold(name): value for name, value in self.arms[arm].columns.items()}.get("dose")
        if amount is None and not isinstance(doses, Mapping):
            raise InputError("doses= lists times, so each arm needs the amount, as in tw.Arm(dose=10).")
        multiples = [doses[time] for time in times] if isinstance(doses, Mapping) else [1] * len(times)
        if not all(isinstance(value, Real) and 0 <= float(value) < math.inf for value in (*multiples, amount or 0)):
            raise InputError(f"The doses of the arm {arm!r} must be numbers, and not negative.")
        return {time: k * (1 if amount is None else amount) for time, k in zip(times, multiples, strict=True)}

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
        if self.doses is not None:
            lines.append("  with dose rows")
        if self.entry is not None:
            lines.append(
                f"  entry criteria at {'the first visit' if self.screening is None else plain(self.screening)}"
            )
        if self.dropout is not None:
            lines.append(f"  dropout: {'by a function of the visit' if callable(self.dropout) else self.dropout}")
        return printable("\n".join(lines))


def _times(what: str, given: Sequence[float]) -> tuple[float, ...]:
    times = list(given) if isinstance(given, Iterable) else []
    if not times or not all(isinstance(time, Real) and math.isfinite(time) for time in times):
        raise InputError(f"{what} needs a list of finite numbers, not {given!r}.")
    if len(set(times)) < len(times):
        raise InputError(f"{what} has a time twice: {listed(map(plain, times))}.")
    return tuple(sorted(map(float, times)))
