"""Power and sample size, by formula and by simulation."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from trialwright.errors import InputError
from trialwright.output.text import Printed, printable, table
from trialwright.rates.checks import one_of, random_generator, whole, within
from trialwright.rates.comparison import compare
from trialwright.rates.formula import Formula
from trialwright.rates.options import make_plan
from trialwright.rates.plan import Plan, Subjects
from trialwright.rates.simulation import as_frame, check_work, tally
from trialwright.rates.sizes import Seed

if TYPE_CHECKING:
    from matplotlib.figure import Figure

METHODS = ("formula", "simulation")
MOST_SUBJECTS = 10**9
_FOR_THE_PILOT = ("estimator", "variance", "missing", "sheet", "columns", "separator", "decimal", "encoding")
_ROUGH = 'With so few subjects or events the formula is rough. Confirm it by method="simulation" (--replicates).'


@dataclass(frozen=True, eq=False, repr=False)
class Power(Printed):
    """`table` has a row for each size of trial. `replicates` is None if the power is by formula."""

    plan: Plan
    table: pd.DataFrame
    replicates: int | None

    @property
    def power(self) -> Any:
        """The power: a number if one size of trial was asked for, else an array."""
        values = self.table["power"].to_numpy()
        return float(values[0]) if values.size == 1 else values

    @property
    def notes(self) -> tuple[str, ...]:
        sizes = zip(self.table["n_control"], self.table["n_treated"], strict=True)
        return (*self.plan.notes, *_cautions(self.plan, sizes, self.replicates))

    def plot(self) -> "Figure":
        """Power against the number of subjects."""
        from trialwright.rates.plots import plot_power_curves

        return plot_power_curves({"": self})

    def __str__(self) -> str:
        parts = [f"Power {_how(self.replicates)}", "", table(self.table, index=False), "", str(self.plan)]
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

    @property
    def n(self) -> int:
        """The number of subjects in all; if paired, of pairs."""
        return self.plan.total((self.n_control, self.n_treated))

    @property
    def n_per_arm(self) -> int | None:
        """The number of subjects in each arm, or None if the arms differ."""
        return self.n_control if self.n_control == self.n_treated else None

    @property
    def notes(self) -> tuple[str, ...]:
        return (*self.plan.notes, *_cautions(self.plan, [(self.n_control, self.n_treated)], self.replicates))

    def to_dict(self) -> dict[str, Any]:
        """The result as plain values."""
        sizes = {name: getattr(self, name) for name in ("n", "n_per_arm", "n_control", "n_treated", "power", "target")}
        rates = {"control": self.plan.control.p, "treated": self.plan.treated.p}
        return {**sizes, **rates, "alpha": self.plan.alpha, "notes": self.notes}

    def plot(self) -> "Figure":
        """The power curve, with this size marked."""
        from trialwright.rates.plots import sample_size

        return sample_size(self)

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
    method: str = "formula",
    replicates: int = 10_000,
    seed: Seed = None,
    **options: Any,
) -> Power:
    """The chance of a significant result in the right direction, for one size of trial or several.

    `n` counts the subjects of both arms together (a pair is one subject); or give `n_per_arm`. With
    `method="simulation"` the table also has the share significant in the `wrong_direction` and the intervals'
    `coverage`. The options are `control`, `treated`, `cluster_size`, `icc` and the others of `make_plan`.
    """
    plan = make_plan(**options)
    one_of("method", method, METHODS)
    sizes = _trial_sizes(plan, n, n_per_arm)
    if method == "formula":
        results = [{"power": value} for value in map(Formula(plan).power, sizes)]
    else:
        replicates, generator = check_work(plan, sizes, replicates), random_generator(seed)
        results = [tally(plan, subjects, replicates, generator).row() for subjects in sizes]
    rows = [
        {"n": plan.total(subjects), "n_control": subjects[0], "n_treated": subjects[1], **result}
        for subjects, result in zip(sizes, results, strict=True)
    ]
    return Power(plan, pd.DataFrame(rows), None if method == "formula" else replicates)


def sample_size(
    *, power: float = 0.8, method: str = "formula", replicates: int = 10_000, seed: Seed = None, **options: Any
) -> SampleSize:
    """The smallest trial that has the given power, by "formula" or by "simulation".

    The options are `control`, `treated`, `cluster_size`, `icc` and the others of `make_plan`.
    """
    return solve(make_plan(**options), power, method, replicates, seed)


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
    return as_frame(plan.draw(sizes[0], check_work(plan, sizes, 1), random_generator(seed)))


def solve(plan: Plan, target: float, method: str, replicates: int, seed: Seed) -> SampleSize:
    """The smallest trial of this plan that has the target power."""
    one_of("method", method, METHODS)
    tail = plan.alpha / plan.analysis.sides
    target = within("power", target, tail, 1)
    if plan.distance < 1e-12:
        raise InputError(
            f"No trial is large enough: with the rates {plan.control.p:g} (control) and {plan.treated.p:g} (treated), "
            f"it is not true that there is a {plan.analysis.hypothesis}."
        )
    formula = Formula(plan)
    guess = (ndtri(target) - ndtri(tail)) ** 2 * formula.unit_variance / plan.distance**2
    if guess * (1 + plan.allocation) > MOST_SUBJECTS:
        raise InputError(f"So small an effect needs more than {MOST_SUBJECTS:,} subjects, which is the limit.")
    controls, reached = _smallest(lambda n: formula.power(plan.beside(n)), target, math.ceil(guess))
    result = SampleSize(plan, *plan.beside(controls), reached, target, None)
    if method == "formula":
        return result
    replicates, generator = check_work(plan, [plan.beside(controls)], replicates), random_generator(seed)
    controls, reached = _smallest(lambda n: tally(plan, plan.beside(n), replicates, generator).power, target, controls)
    return replace(result, n_control=controls, n_treated=plan.beside(controls)[1], power=reached, replicates=replicates)


def _smallest(power_at: Callable[[int], float], target: float, guess: int) -> tuple[int, float]:
    """An n of at least 2 that has the target power while n - 1 does not, and its power."""
    power_at = cache(power_at)
    step = max(1, guess // 50)
    high = max(2, guess)
    low = max(1, high - step)
    while power_at(high) < target:
        low, high, step = high, high + step, 2 * step
    while low > 1 and power_at(low) >= target:
        low, high, step = max(1, low - step), low, 2 * step
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if power_at(middle) < target else (low, middle)
    return high, power_at(high)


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


def _cautions(plan: Plan, sizes: Iterable[Subjects], replicates: int | None) -> list[str]:
    return [_ROUGH] if replicates is None and any(map(Formula(plan).rough, sizes)) else []


def _how(replicates: int | None) -> str:
    return f"in {replicates:,} simulated trials" if replicates else "by formula"
