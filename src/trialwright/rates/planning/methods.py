"""The choice between formula and simulation, and the search for the smallest trial."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property

from scipy.special import ndtri

from trialwright.errors import InputError
from trialwright.rates.checks import one_of, whole
from trialwright.rates.planning.formula import Formula
from trialwright.rates.planning.plan import Plan, Subjects
from trialwright.rates.planning.simulation import MOST_SIMULATED_SUBJECTS, check_work, tally
from trialwright.seeds import Seed, generator_from

METHODS = ("auto", "formula", "simulation")
MOST_SUBJECTS = 10**9
# The most subjects that are simulated unasked for one power, which takes a second or two.
_MOST_UNASKED = 10**8
# Large trials get fewer replicates, but at least so many, whose standard error is 0.013 at a power of 0.8.
_FEWEST_REPLICATES = 1_000
_ROUGH = 'With so few subjects or events the formula is rough. Confirm it by method="simulation" (--replicates).'


@dataclass(frozen=True, eq=False)
class Method:
    """How a plan's power is found. "auto" simulates where the formula is rough, with a fixed seed unless given one."""

    plan: Plan
    name: str
    replicates: int
    seed: Seed

    def __post_init__(self) -> None:
        one_of("method", self.name, METHODS)
        object.__setattr__(self, "replicates", whole("replicates", self.replicates, 1, MOST_SIMULATED_SUBJECTS))
        generator_from(self.seed)

    @cached_property
    def _formula(self) -> Formula:
        return Formula(self.plan)

    def simulates(self, subjects: Subjects) -> bool:
        if self.name != "auto":
            return self.name == "simulation"
        return self._formula.rough(subjects) and self._afforded(subjects) >= min(self.replicates, _FEWEST_REPLICATES)

    def _afforded(self, subjects: Subjects) -> int:
        most = _MOST_UNASKED // self.plan.total(subjects) if self.name == "auto" else self.replicates
        return min(self.replicates, most)

    def replicates_for(self, sizes: Sequence[Subjects]) -> int | None:
        """The fewest that any of these sizes gets; None if all go by formula."""
        return min(map(self._afforded, filter(self.simulates, sizes)), default=None)

    def notes(self, sizes: Sequence[Subjects]) -> tuple[str, ...]:
        """The plan's notes, and what a user should know of how these sizes were treated."""
        simulated = {self.simulates(subjects) for subjects in sizes if self._formula.rough(subjects)}
        notes = [_ROUGH] if False in simulated else []
        if self.name == "auto" and True in simulated:
            notes.append(
                "Where subjects or events are too few for the formula, the power is simulated "
                f"({self.replicates_for(sizes):,} trials{', with a fixed seed' if self.seed is None else ''})."
            )
        return (*self.plan.notes, *notes)

    def rows(self, sizes: Sequence[Subjects]) -> list[dict[str, float]]:
        """The power at each size and, if that is simulated, the rest of its tally."""
        if self.name == "simulation":
            check_work(self.plan, sizes, self.replicates)
        seed = 0 if self.name == "auto" and self.seed is None else self.seed
        return [
            tally(self.plan, subjects, self._afforded(subjects), seed).row()
            if self.simulates(subjects)
            else {"power": self._formula.power(subjects)}
            for subjects in sizes
        ]

    def smallest(self, target: float) -> tuple[Subjects, float]:
        """The smallest trial that has the target power, and its power."""
        plan = self.plan
        if plan.distance < 1e-12:
            raise InputError(
                f"No trial is large enough: with the rates {plan.control.p:g} (control) and {plan.treated.p:g} "
                f"(treated), it is not true that there is a {plan.analysis.hypothesis}."
            )
        guess = (ndtri(target) - ndtri(plan.tail)) ** 2 * self._formula.unit_variance / plan.distance**2
        if guess * (1 + plan.allocation) > MOST_SUBJECTS:
            raise InputError(f"So small an effect needs more than {MOST_SUBJECTS:,} subjects, which is the limit.")
        n, power = _search(lambda n: self._formula.power(plan.beside(n)), target, math.ceil(guess), 1)
        if self.simulates(plan.beside(n)):
            # A simulation cannot tell sizes apart that differ by under 1%.
            n, power = _search(lambda n: self.rows([plan.beside(n)])[0]["power"], target, n, max(1, n // 100))
        return plan.beside(n), power


def _search(power_at: Callable[[int], float], target: float, guess: int, resolution: int) -> tuple[int, float]:
    """An n of at least 2 that has the target power while one within `resolution` below it does not, and its power."""
    power_at = cache(power_at)
    step = max(1, guess // 50)
    high = max(2, guess)
    low = max(1, high - step)
    while power_at(high) < target:
        low, high, step = high, high + step, 2 * step
    while low > 1 and power_at(low) >= target:
        low, high, step = max(1, low - step), low, 2 * step
    while high - low > resolution:
        middle = (low + high) // 2
        low, high = (middle, high) if power_at(middle) < target else (low, middle)
    return high, power_at(high)
