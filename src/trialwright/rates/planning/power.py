"""Power and sample size, by formula and by simulation."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from trialwright.errors import InputError
from trialwright.output.text import Printed, printable, table
from trialwright.rates.checks import whole, within
from trialwright.rates.comparison.comparison import compare
from trialwright.rates.planning.methods import MOST_SUBJECTS, Method
from trialwright.rates.planning.options import make_plan
from trialwright.rates.planning.plan import Plan, Subjects
from trialwright.rates.planning.simulation import as_frame, check_work
from trialwright.seeds import Seed, generator_from

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_FOR_THE_PILOT = ("estimator", "variance", "missing", "sheet", "columns", "separator", "decimal", "encoding")


@dataclass(frozen=True, eq=False, repr=False)
class Power(Printed):
    """`table` has a row for each size of trial. `replicates` is None if every power is by formula."""

    plan: Plan
    table: pd.DataFrame
    replicates: int | None
    notes: tuple[str, ...]

    @property
    def power(self) -> Any:
        """The power: a number if one size of trial was asked for, else an array."""
        values = self.table["power"].to_numpy()
        return float(values[0]) if values.size == 1 else values

    def plot(self) -> "Figure":
        """Power against the number of subjects."""
        from trialwright.rates.planning.plots import power_curves

        return power_curves({"": (self.plan, self.table, bool(self.replicates))})

    def __str__(self) -> str:
        mixed = self.replicates and self.table["coverage"].isna().any()
        heading = f"Power {'by formula or ' if mixed else ''}{_how(self.replicates)}"
        parts = [heading, "", table(self.table, index=False), "", str(self.plan)]
        return printable("\n".join([*parts, *self.notes]))


@dataclass(frozen=True, eq=False, repr=False)
class SampleSize(Printed):
    """The smallest trial whose `power` reaches the `target`."""

    plan: Plan
    n_control: int
    n_treated: int
    power: float
    target: float
    replicates: int | None
    notes: tuple[str, ...]

    @property
    def n(self) -> int:
        """The number of subjects in all; if paired, of pairs."""
        return self.plan.total((self.n_control, self.n_treated))

    @property
    def n_per_arm(self) -> int | None:
        """The number of subjects in each arm, or None if the arms differ."""
        return self.n_control if self.n_control == self.n_treated else None

    def summary(self) -> dict[str, Any]:
        """The result as plain values."""
        sizes = {name: getattr(self, name) for name in ("n", "n_per_arm", "n_control", "n_treated", "power", "target")}
        rates = {"control": self.plan.control.p, "treated": self.plan.treated.p}
        return {**sizes, **rates, "alpha": self.plan.alpha, "replicates": self.replicates, "notes": self.notes}

    def plot(self) -> "Figure":
        """The power curve, with this size marked."""
        from trialwright.rates.planning.plots import sample_size

        return sample_size(self.plan, self.n_control, self.n, self.power, self.target, bool(self.replicates))

    def __str__(self) -> str:
        arms = f"{self.n_control:,} control and {self.n_treated:,} treated subjects"
        arms = f"{self.n_per_arm:,} subjects per arm" if self.n_per_arm else arms
        size = f"{self.n:,} pairs" if self.plan.paired else f"{arms} ({self.n:,} in all)"
        heading = f"{size} give a power of {self.power:.3f}, {_how(self.replicates)}"
        return printable("\n".join([heading, "", str(self.plan), *self.notes]))


def power(
    *,
    n: int | Iterable[int] | None = None,
    n_per_arm: int | Iterable[int] | None = None,
    method: str = "auto",
    replicates: int = 10_000,
    seed: Seed = None,
    **options: Any,
) -> Power:
    """The chance of a significant result in the right direction, for one size of trial or several.

    `n` counts the subjects of both arms together (a pair is one subject); or give `n_per_arm`. The `method` is
    "formula", "simulation", or "auto", which simulates where subjects or events are too few for the formula. A
    simulation also gives the share significant in the `wrong_direction` and the intervals' `coverage`. The options
    are `control`, `treated`, `cluster_size`, `icc` and the others of `make_plan`.
    """
    plan = make_plan(**options)
    chosen, sizes = Method(plan, method, replicates, seed), _trial_sizes(plan, n, n_per_arm)
    rows = [
        {"n": plan.total(subjects), "n_control": subjects[0], "n_treated": subjects[1], **result}
        for subjects, result in zip(sizes, chosen.rows(sizes), strict=True)
    ]
    return Power(plan, pd.DataFrame(rows), chosen.replicates_for(sizes), chosen.notes(sizes))


def sample_size(
    *, power: float = 0.8, method: str = "auto", replicates: int = 10_000, seed: Seed = None, **options: Any
) -> SampleSize:
    """The smallest trial that has the given power. The `method` is as in `power`.

    The options are `control`, `treated`, `cluster_size`, `icc` and the others of `make_plan`.
    """
    return solve(Method(make_plan(**options), method, replicates, seed), power)


def sample_size_from_pilot(
    data: Any,
    *,
    events: str,
    trials: str,
    arm: str,
    control: object,
    treated: object = None,
    subject: str | Sequence[str] | None = None,
    **options: Any,
) -> SampleSize:
    """The size of a trial like the pilot: with its design, control rate, cluster sizes and correlations.

    The data are named as in `compare`, and the options are those of `sample_size`. `difference=` states the effect
    to detect; without it the pilot's own is taken.
    """
    early = {name: options.pop(name) for name in _FOR_THE_PILOT if name in options}
    pilot = compare(
        data, events=events, trials=trials, arm=arm, control=control, treated=treated, subject=subject, **early
    )
    return sample_size(pilot=pilot, **options)


def simulate(*, n: int | None = None, n_per_arm: int | None = None, seed: Seed = None, **options: Any) -> pd.DataFrame:
    """One simulated trial, with the columns subject, arm, events and trials. The arguments are those of `power`."""
    plan = make_plan(**options)
    sizes = _trial_sizes(plan, n, n_per_arm)
    if len(sizes) > 1:
        raise InputError("simulate makes one trial, so it takes one number of subjects.")
    return as_frame(plan.draw(sizes[0], check_work(plan, sizes, 1), generator_from(seed)))


def solve(method: Method, target: float) -> SampleSize:
    """The smallest trial of this method's plan that has the target power."""
    target = within("power", target, method.plan.tail, 1)
    subjects, reached = method.smallest(target)
    replicates, notes = method.replicates_for([subjects]), method.notes([subjects])
    return SampleSize(method.plan, *subjects, reached, target, replicates, notes)


def _trial_sizes(plan: Plan, n: Any, n_per_arm: Any) -> list[Subjects]:
    if (n is None) == (n_per_arm is None):
        raise InputError("Give the size of the trial as either n (subjects in all) or n_per_arm.")
    if n is None and plan.allocation != 1:
        raise InputError("With unequal allocation, give n (subjects in all), not n_per_arm.")
    name, given = ("n", n) if n_per_arm is None else ("n_per_arm", n_per_arm)
    numbers = [whole(name, value, 2, MOST_SUBJECTS) for value in (given if np.iterable(given) else [given])]
    sizes = [(number, number) if n is None else plan.split(number) for number in numbers]
    if not sizes or min(map(min, sizes)) < 2:
        raise InputError(f"{name} must give each arm at least 2 subjects.")
    return sizes


def _how(replicates: int | None) -> str:
    return f"in {replicates:,} simulated trials" if replicates else "by formula"
