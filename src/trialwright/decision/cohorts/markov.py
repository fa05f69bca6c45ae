"""Markov cohorts. Each number may be an array with a value for each draw, and all the draws advance together."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from trialwright.decision.checks import (
    ROUNDING,
    count,
    defaulted_arguments,
    known,
    numbers,
    probability,
    required_arguments,
    sums_to_one,
)
from trialwright.decision.cohorts.cycles import Chain, Cycle, Entry, Exits, Move, everyone
from trialwright.decision.cohorts.ledger import Ledger
from trialwright.decision.cohorts.life_tables import LifeTable
from trialwright.errors import InputError

MOST_CYCLES = 100_000
_CLOCKS = ("cycle", "time", "age", "time_in_state")
# The share of a cycle's reward that goes by the count at its start; the rest goes by the count at its end.
_RULES = {"half-cycle": 0.5, "start": 1.0, "end": 0.0}


class Totals(NamedTuple):
    """Discounted sums over the horizon, for each draw."""

    effect: Any
    cost: Any


@dataclass(frozen=True, kw_only=True, eq=False)
class Cohort:
    """A cohort that moves between states, and earns QALYs and costs as it goes.

    `transitions` maps each state to its destinations' probabilities in one cycle; whoever does not leave stays.
    `utilities` and `costs` are per year in a state. `transition_utilities` and `transition_costs` are keyed by
    (from, to) and are paid once, at the end of the cycle.

    Any of those may be a function of `cycle` (1 for the first), `time` and `age` (years, at the cycle's start), or
    `time_in_state` (years; 0 on arrival). That last stops counting at `max_time_in_state`, which saves much work.

    `mortality` is a yearly rate, a function that gives one, or a `LifeTable`. It takes people from every state to
    `dead`, scaled by `hazard_ratios`, and `transitions` then apply to the survivors.

    `weights` says which counts of the cohort earn a cycle's rewards: "half-cycle" (the mean of those at its start and
    end), "start", "end", or a weight for each of the `cycles` + 1 counts. Discount rates are yearly.
    """

    states: Sequence[str]
    start: str | Mapping[str, Any]
    transitions: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    utilities: Mapping[str, Any] = field(default_factory=dict)
    costs: Mapping[str, Any] = field(default_factory=dict)
    transition_utilities: Mapping[tuple[str, str], Any] = field(default_factory=dict)
    transition_costs: Mapping[tuple[str, str], Any] = field(default_factory=dict)
    cycles: int
    cycle_length: float = 1.0
    discount: Any = 0.0
    cost_discount: Any = None
    weights: str | Sequence[float] = "half-cycle"
    age: Any = None
    mortality: Any = None
    hazard_ratios: Mapping[str, Any] = field(default_factory=dict)
    dead: str = "dead"
    max_time_in_state: float | None = None

    def __post_init__(self) -> None:
        if len(set(self.states)) != len(self.states):
            raise InputError("A cohort's states must have different names.")
        count(self.cycles, "The number of cycles", 1, MOST_CYCLES)
        numbers(self.cycle_length, "The cycle length", 0, strict=True)
        for named in (self._start, self.transitions, self.utilities, self.costs, self.hazard_ratios):
            known(named, self.states, "state")
        for state, row in self.transitions.items():
            if not isinstance(row, Mapping):
                raise InputError(f"The transitions from {state!r} must map each destination to its probability.")
            known(row, self.states, "state")
        if self.mortality is not None:
            known([self.dead], self.states, "state for mortality to lead to (dead=) called")
        elif self.hazard_ratios:
            raise InputError("hazard_ratios scale mortality=, which the cohort lacks.")
        if self.age is not None:
            numbers(self.age, "The cohort's age", 0)
        elif isinstance(self.mortality, LifeTable):
            raise InputError("A life table needs the cohort's age= at the start.")
        for move in (*self.transition_utilities, *self.transition_costs):
            if not (isinstance(move, tuple) and len(move) == 2 and move[1] in self._destinations(move[0])):
                raise InputError(f"{move!r} has a reward, but is not a (from, to) pair that the cohort can move by.")
        for state in self.states:
            if self.utilities and state not in self.utilities and state != self.dead and self._destinations(state):
                raise InputError(f"The state {state!r} has no utility. Give it one, even if that is 0.")

    def totals(self) -> Totals:
        """The QALYs and costs."""
        at_start, at_end = self._weights()
        effect_rate = numbers(self.discount, "The discount rate (0.03 is 3%)", 0, 0.999)
        cost_rate = effect_rate
        if self.cost_discount is not None:
            cost_rate = numbers(self.cost_discount, "The discount rate of costs (0.03 is 3%)", 0, 0.999)
        ledgers = [
            Ledger(*rewards, rate) for rewards, rate in zip(self._rewards, (effect_rate, cost_rate), strict=True)
        ]
        for clock, before, flows, after in self._cycles():
            cycle = clock["cycle"]
            for ledger in ledgers:
                early, late = ((1 + ledger.rate) ** -(moment * self.cycle_length) for moment in (cycle - 1, cycle))
                ledger.earn(before, at_start[cycle - 1] * self.cycle_length * early, clock)
                ledger.earn(after, at_end[cycle - 1] * self.cycle_length * late, clock)
                ledger.move(flows, late, clock)
        return Totals(*(ledger.close() for ledger in ledgers))

    def trace(self) -> pd.DataFrame:
        """The share in each state (the mean over draws) at the start and after each cycle, by time in years."""
        counts = []
        for clock, before, _, after in self._cycles():
            for occupancy in (before, after) if clock["cycle"] == 1 else (after,):
                counts.append([np.mean(everyone(occupancy[state])) for state in self.states])
        times = pd.Index(np.arange(len(counts)) * self.cycle_length, name="time")
        return pd.DataFrame(counts, index=times, columns=list(self.states))

    @cached_property
    def _start(self) -> dict[str, Any]:
        shares = self.start if isinstance(self.start, Mapping) else {self.start: 1.0}
        checked = {state: probability(share, f"The starting share of {state!r}") for state, share in shares.items()}
        sums_to_one(sum(checked.values()), "The starting shares")
        return checked

    def _destinations(self, state: str) -> set[str]:
        dying = {self.dead} if self.mortality is not None and state in self.states else set()
        return (set(self.transitions.get(state, ())) | dying) - {state}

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

    @cached_property
    def _rewards(self) -> list[tuple[dict[str, Entry], dict[Move, Entry]]]:
        """The utilities in states and on moves, and then the costs."""

        def entries(kind: str, given: Mapping[Any, Any]) -> dict[Any, Entry]:
            return {where: self._entry(value, f"The {kind} of {where!r}") for where, value in given.items()}

        return [
            (entries("utility", self.utilities), entries("utility", self.transition_utilities)),
            (entries("cost", self.costs), entries("cost", self.transition_costs)),
        ]

    def _exits(self, state: str) -> Exits:
        moves = {
            target: self._entry(value, f"The probability of moving from {state!r} to {target!r}", 0, 1 + ROUNDING)
            for target, value in self.transitions.get(state, {}).items()
        }
        ratio = self._entry(self.hazard_ratios.get(state, 1.0), f"The hazard ratio of {state!r}", 0)
        return Exits(state, moves, ratio, None if self.mortality is None or state == self.dead else self.dead)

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

    def _cycles(self) -> Iterator[Cycle]:
        exits = {state: self._exits(state) for state in self.states}
        entries = [(state, entry) for state, ways in exits.items() for entry in ways.entries]
        for in_states, on_moves in self._rewards:
            entries += [*in_states.items(), *((move[0], entry) for move, entry in on_moves.items())]
        timed = {state for state, entry in entries if "time_in_state" in entry.clocks}
        # Rounded, so that twelve months make exactly one year in a user's comparison.
        times = np.round(np.arange(int(self.cycles) + 1) * self.cycle_length, 10)
        longest = int(self.cycles)
        if self.max_time_in_state is not None:
            longest = int(np.searchsorted(times, round(numbers(self.max_time_in_state, "max_time_in_state", 0), 10)))
        return Chain(exits, self._hazard(), times, self.age, timed, longest).run(self._start)
