"""What any model of health states shares: its cycles, and the QALYs, costs and life-years that it adds up."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from trialwright.decision.checks import count, defaulted_arguments, known, numbers, required_arguments
from trialwright.decision.cohorts.cycles import Cycle, Entry, Move, everyone
from trialwright.decision.cohorts.ledger import Ledger
from trialwright.decision.cohorts.life_tables import LifeTable
from trialwright.errors import InputError

MEASURES = ("life_years", "discounted_life_years", "effect", "cost")
MOST_CYCLES = 100_000
_CLOCKS = ("cycle", "time", "age", "time_in_state")
# The share of a cycle's reward that goes by the count at its start; the rest goes by the count at its end.
_RULES = {"half-cycle": 0.5, "start": 1.0, "end": 0.0}


class Totals(NamedTuple):
    """Discounted sums over the horizon, for each draw."""

    effect: Any
    cost: Any


@dataclass(frozen=True, kw_only=True, eq=False)
class StateModel:
    """A subclass says how people move between the states. `Cohort` documents the options."""

    utilities: Mapping[str, Any] = field(default_factory=dict)
    costs: Mapping[str, Any] = field(default_factory=dict)
    cycles: int
    cycle_length: float = 1.0
    discount: Any = 0.0
    cost_discount: Any = None
    weights: str | Sequence[float] = "half-cycle"
    age: Any = None
    mortality: Any = None
    dead: str = "dead"

    def __post_init__(self) -> None:
        count(self.cycles, "The number of cycles", 1, MOST_CYCLES)
        numbers(self.cycle_length, "The cycle length", 0, strict=True)
        if self.age is not None:
            numbers(self.age, "The cohort's age", 0)
        elif isinstance(self.mortality, LifeTable):
            raise InputError("A life table needs the cohort's age= at the start.")

    def _cycles(self) -> Iterator[Cycle]:
        raise NotImplementedError

    def _living(self) -> list[str]:
        raise NotImplementedError

    def _on_moves(self) -> tuple[Mapping[Move, Any], Mapping[Move, Any]]:
        """The utilities and the costs that are paid once."""
        raise NotImplementedError

    @property
    def has_costs(self) -> bool:
        return bool(self.costs or self._on_moves()[1])

    def totals(self) -> Totals:
        """The QALYs and costs."""
        return Totals(*(sum(amounts.values(), 0.0) for amounts in self._earned(self._ledgers())))

    def by_state(self) -> pd.DataFrame:
        """Life-years, QALYs (`effect`) and costs in each state, and on each move that has a reward: mean of draws."""
        means = {name: list(map(np.mean, amounts)) for name, amounts in self.accounts().items()}
        return pd.DataFrame.from_dict(means, "index", columns=MEASURES).rename_axis("state")

    def accounts(self) -> dict[str, list[Any]]:
        """`by_state` for each draw."""
        effect, cost = self._ledgers()
        alive = dict.fromkeys(self._living(), self._entry(1.0, "A year"))
        earned = self._earned([Ledger(alive, {}, 0.0), Ledger(alive, {}, effect.rate), effect, cost])
        places = dict.fromkeys(place for amounts in earned for place in amounts)
        return {
            " to ".join(map(str, place)) if isinstance(place, tuple) else place: [own.get(place, 0.0) for own in earned]
            for place in places
        }

    def trace(self) -> pd.DataFrame:
        """The share in each state (the mean over draws) at the start and after each cycle, by time in years."""
        counts = []
        for clock, before, _, after in self._cycles():
            for occupancy in (before, after) if clock["cycle"] == 1 else (after,):
                counts.append([np.mean(everyone(occupancy[state])) for state in occupancy])
        times = pd.Index(np.arange(len(counts)) * self.cycle_length, name="time")
        return pd.DataFrame(counts, index=times, columns=list(after))

    def _ledgers(self) -> list[Ledger]:
        effect_rate = numbers(self.discount, "The discount rate (0.03 is 3%)", 0, 0.999)
        cost_rate = effect_rate
        if self.cost_discount is not None:
            cost_rate = numbers(self.cost_discount, "The discount rate of costs (0.03 is 3%)", 0, 0.999)
        return [Ledger(*rewards, rate) for rewards, rate in zip(self._rewards, (effect_rate, cost_rate), strict=True)]

    def _earned(self, ledgers: list[Ledger]) -> list[dict[str | Move, Any]]:
        at_start, at_end = self._weights()
        for clock, before, flows, after in self._cycles():
            cycle = clock["cycle"]
            for ledger in ledgers:
                early, late = ((1 + ledger.rate) ** -(moment * self.cycle_length) for moment in (cycle - 1, cycle))
                ledger.earn(before, at_start[cycle - 1] * self.cycle_length * early, clock)
                ledger.earn(after, at_end[cycle - 1] * self.cycle_length * late, clock)
                ledger.move(flows, late, clock)
        return [ledger.close() for ledger in ledgers]

    @cached_property
    def _times(self) -> np.ndarray:
        """The start, and each cycle's end. Rounded, so that twelve months make one year in a user's comparison."""
        return np.round(np.arange(int(self.cycles) + 1) * self.cycle_length, 10)

    @cached_property
    def _rewards(self) -> list[tuple[dict[str, Entry], dict[Move, Entry]]]:
        """The utilities in states and on moves, and then the costs."""

        def entries(kind: str, given: Mapping[Any, Any]) -> dict[Any, Entry]:
            return {where: self._entry(value, f"The {kind} of {where!r}") for where, value in given.items()}

        utilities, costs = self._on_moves()
        return [
            (entries("utility", self.utilities), entries("utility", utilities)),
            (entries("cost", self.costs), entries("cost", costs)),
        ]

    def _weights(self) -> tuple[np.ndarray, np.ndarray]:
        """For each cycle, the weights of the counts at its start and at its end."""
        cycles = int(self.cycles)
        if isinstance(self.weights, str):
            known([self.weights], _RULES, "rule for weights called")
            return np.full(cycles, _RULES[self.weights]), np.full(cycles, 1 - _RULES[self.weights])
        weights = np.array(numbers(self.weights, "A cycle's weight", 0))
        if weights.shape != (cycles + 1,):
            raise InputError(f"{cycles} cycles need {cycles + 1} weights, the first for the start, not {weights.size}.")
        weights[1:-1] /= 2
        return weights[:-1], weights[1:]

    def _entry(self, value: Any, what: str, low: float = -np.inf, high: float = np.inf) -> Entry:
        clocks = required_arguments(value) if callable(value) else ()
        if callable(value) and (unclear := set(defaulted_arguments(value)) & set(_CLOCKS)):
            raise InputError(f"{what} has a default for {min(unclear)!r}, which would never advance. Drop the default.")
        for name in clocks:
            if name not in _CLOCKS:
                raise InputError(f"{what} is a function of {name!r}; it may use only {', '.join(_CLOCKS)}.")
            if name == "age" and self.age is None:
                raise InputError(f"{what} depends on age, so the cohort needs its age= at the start.")
        if not clocks:
            value = numbers(value() if callable(value) else value, what, low, high)
            if np.ndim(value) > 1:
                raise InputError(f"{what} must be one number a draw. To vary it in time, give a function of cycle.")
        return Entry(value, clocks, what, low, high)

    def _hazard(self) -> Entry:
        """The cumulative hazard of background death over one cycle."""
        if isinstance(self.mortality, LifeTable):
            return self._entry(lambda age: self.mortality.hazard(age, self.cycle_length), "The mortality", 0)
        rate = self._entry(0.0 if self.mortality is None else self.mortality, "The mortality", 0)
        if "time_in_state" in rate.clocks:
            raise InputError("Mortality is common to all states; let hazard_ratios depend on time_in_state instead.")
        if not rate.clocks:
            return self._entry(rate.value * self.cycle_length, "The mortality")
        return Entry(lambda **clock: rate.at(clock) * self.cycle_length, rate.clocks, rate.what, 0, np.inf)
