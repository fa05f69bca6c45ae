"""What each arm is given, as dose rows."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd

from trialwright.data.columns import plain
from trialwright.data.names import listed
from trialwright.data.tidy.dosing import MODEL_GIVES_DURATION, MODEL_GIVES_RATE
from trialwright.errors import InputError
from trialwright.simulation.visits import Visit, call_by_names, checked_times

_BY_MODEL = "model"


@dataclass(frozen=True)
class Dose:
    """A dose at each of these times. A regimen is a list of them.

    amount: by default the arm's `dose`. It may be a function of the columns that its arguments name.
    multiple: of that amount, as 2 is for a loading dose of twice the others.
    per: a column, such as the weight, for each unit of which the amount is given.
    compartment: its name or number; by default the model's first.
    duration, rate: make it an infusion. "model" leaves it to the compartment's own `duration=` or `rate=`.
    steady_state: the interval at which this dose has been given for long before. Doses at steady state that are less
        than one interval apart add up, as a morning's and an evening's do.
    reset: empties the compartments first, as after a washout.
    """

    times: Any = 0
    amount: float | Callable[..., Any] | None = None
    _: KW_ONLY
    multiple: float = 1
    per: str | None = None
    compartment: str | int | None = None
    duration: float | str | None = None
    rate: float | str | None = None
    steady_state: float | None = None
    reset: bool = False

    def __post_init__(self) -> None:
        vars(self)["times"] = checked_times("tw.Dose", [self.times] if isinstance(self.times, Real) else self.times)
        for name in ("multiple", *(() if self.amount is None or callable(self.amount) else ["amount"])):
            if not _is_amount(value := getattr(self, name)):
                raise InputError(f"A dose's {name}= is a number, and not negative, but is {value!r}.")
        for name in ("duration", "rate"):
            if (value := getattr(self, name)) not in (None, _BY_MODEL) and not (_is_amount(value) and value):
                raise InputError(f'An infusion\'s {name}= is a positive number or "model", not {value!r}.')
        if self.duration is not None and self.rate is not None:
            raise InputError("An infusion has either duration= or rate=; the other follows from its amount.")
        interval = self.steady_state
        if interval is not None and (isinstance(interval, bool) or not (_is_amount(interval) and interval)):
            raise InputError(f"steady_state= is the time between doses, such as 12, not {interval!r}.")
        place = self.compartment
        if not (place is None or isinstance(place, str) or (isinstance(place, Integral) and place >= 1)):
            raise InputError(f"compartment= is a name, or a number from 1, not {place!r}.")
        if not (self.per is None or isinstance(self.per, str)):
            raise InputError(f'per= names a column, such as "WT", not {self.per!r}.')

    @property
    def is_individual(self) -> bool:
        return self.per is not None or callable(self.amount)

    def factor(self, visit: Visit) -> Any:
        """What the subject's own columns multiply the planned amount by."""
        factor = call_by_names("A dose's amount=", self.amount, visit) if callable(self.amount) else 1.0
        if self.per is not None and visit[self.per].dtype.kind not in "fiub":
            raise InputError(f"Doses are per {self.per}, which is no number.")
        return factor if self.per is None else factor * visit[self.per]

    def rows(self, arm: str, arms_dose: Any) -> pd.DataFrame:
        """NONMEM's items at each time. A dose of nothing, as of placebo, is neither an infusion nor at steady state."""
        given = 1.0 if callable(self.amount) else arms_dose if self.amount is None else self.amount
        if given is None:
            raise InputError("doses= lists times, so each arm needs the amount, as in tw.Arm(dose=10).")
        if not _is_amount(given):
            raise InputError(f"The doses of the arm {arm!r} must be numbers, and not negative.")
        amount = float(given * self.multiple)
        items: dict[str, Any] = {"time": self.times, "AMT": amount, "EVID": 4 if self.reset else 1}
        if self.compartment is not None:
            items["CMT"] = self.compartment
        if self.rate is not None or self.duration == _BY_MODEL:
            rate = {None: MODEL_GIVES_DURATION, _BY_MODEL: MODEL_GIVES_RATE}.get(self.rate, self.rate)  # type: ignore[arg-type]
            items["RATE"] = rate if amount else 0
        elif self.duration is not None:
            items["DUR"] = self.duration if amount else 0
        if self.steady_state is not None:
            items |= {"SS": int(amount > 0), "II": self.steady_state if amount else 0}
        return pd.DataFrame(items)

    def __str__(self) -> str:
        amount = "the arm's dose" if self.amount is None else "by a function" if callable(self.amount) else None
        parts = [f"{self.multiple:g} x" * (self.multiple != 1), amount or plain(self.amount)]
        words = {"per": self.per, "into": self.compartment, "over": self.duration, "at the rate": self.rate}
        parts += [f"{word} {plain(value)}" for word, value in words.items() if value is not None]
        parts += [f"at {listed(map(plain, self.times), 6)}", "after a reset" * self.reset]
        parts += [f"(steady state, every {plain(self.steady_state)})" * (self.steady_state is not None)]
        return " ".join(filter(None, parts))


def _is_amount(value: Any) -> bool:
    return isinstance(value, Real) and 0 <= float(value) < math.inf


def doses_of_arm(doses: Any, arm: str, arms: Sequence[str], has_dose: bool) -> tuple[Dose, ...]:
    """One arm's doses, from any form that `doses=` takes."""
    if isinstance(doses, Mapping) and any(isinstance(own, Iterable | Dose) for own in doses.values()):
        doses = {plain(name): own for name, own in doses.items()}
        if unknown := [name for name in doses if name not in arms]:
            raise InputError(f"doses= names the arm {unknown[0]!r}, but the arms are {listed(arms)}.")
        doses = doses.get(arm)
    if doses is None or isinstance(doses, Dose):
        return () if doses is None else (doses,)
    if not isinstance(doses, Iterable):
        raise InputError(f"doses= is a list of times or of tw.Dose, or a mapping by arm or by time, not {doses!r}.")
    if isinstance(doses, Mapping):
        if not all(map(_is_amount, doses.values())):
            raise InputError(f"The doses of the arm {arm!r} must be numbers, and not negative.")
        times_of: dict[float, list[float]] = {}
        for time in checked_times("doses=", list(doses)) if doses else ():
            times_of.setdefault(doses[time], []).append(time)
        return tuple(Dose(times, multiple=k) if has_dose else Dose(times, k) for k, times in times_of.items())
    if all(isinstance(item, Dose) for item in doses):
        return tuple(doses)
    return (Dose(checked_times("doses=", list(doses))),)


def dose_rows(regimen: Sequence[Dose], arm: str, arms_dose: Any) -> pd.DataFrame:
    """The rows in order, with the position in the regimen of the dose behind each as the index.

    At one time, resets come first and then steady states, since either would undo a dose before it.
    """
    if not regimen:
        return pd.DataFrame({"time": [], "AMT": [], "EVID": np.zeros(0, dtype=np.int64)})
    parts = [dose.rows(arm, arms_dose) for dose in regimen]
    rows = pd.concat(parts).set_axis(np.repeat(np.arange(len(parts)), list(map(len, parts))))
    steady = rows["SS"].to_numpy() == 1 if "SS" in rows else np.zeros(len(rows), dtype=bool)
    order = np.lexsort((~steady, rows["EVID"] != 4, rows["time"]))
    rows, steady = rows.iloc[order], steady[order]
    times, kinds = rows["time"].to_numpy(), rows["EVID"].to_numpy()
    rows["EVID"] = np.where(np.diff(times, prepend=-np.inf) > 0, kinds, 1)
    if steady.any():
        states, intervals, covered = steady.astype(np.int64), rows["II"].to_numpy(), -math.inf
        for row in np.flatnonzero(steady):
            if times[row] < covered:
                states[row] = 2
            else:
                covered = times[row] + intervals[row]
        rows["SS"] = states
    return rows
