"""A Markov cohort's moves from one cycle to the next."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from trialwright.decision.checks import ROUNDING, call, numbers, sums_to_one
from trialwright.errors import InputError

# A state's occupancy is a number or (draws,). Where time in the state matters it is (cycles spent there, draws).
Occupancy = dict[str, Any]
Move = tuple[str, str]


class Cycle(NamedTuple):
    """One cycle: its clock, the occupancy before it, the flows between states, and the occupancy after."""

    clock: dict[str, Any]
    before: Occupancy
    flows: dict[Move, Any]
    after: Occupancy


@dataclass(frozen=True)
class Entry:
    """A probability or reward: a checked constant, or a function of the `clocks` named."""

    value: Any
    clocks: tuple[str, ...]
    what: str
    low: float
    high: float

    def at(self, clock: Mapping[str, Any], stays: int = 1) -> Any:
        """The value in a cycle, for people who have spent 0, 1, ... `stays` - 1 cycles in the state."""
        if not self.clocks:
            return self.value
        arguments = {name: clock[name][:stays] if name == "time_in_state" else clock[name] for name in self.clocks}
        value = call(self.value, self.what[0].lower() + self.what[1:], **arguments)
        return numbers(value, f"{self.what} in cycle {clock.get('cycle', '')}".rstrip(), self.low, self.high)


@dataclass(frozen=True)
class Exits:
    """The ways out of one state. `dead` is where background mortality leads, if any applies."""

    state: str
    moves: dict[str, Entry]  # probabilities
    curves: dict[str, Entry]  # hazards over the cycle
    hazard_ratio: Entry
    dead: str | None

    @property
    def entries(self) -> list[Entry]:
        return [*self.moves.values(), *self.curves.values(), self.hazard_ratio]

    def row(self, clock: Mapping[str, Any], hazard: Any, stays: int) -> dict[str, Any]:
        """The probability of each state after a cycle, this one included."""
        row = {target: entry.at(clock, stays) for target, entry in self.moves.items()}
        total = sum(row.values())
        when = f" in cycle {clock['cycle']}" if clock else ""
        if self.state in row:
            sums_to_one(total, f"The transitions from {self.state!r}{when}")
        elif row and np.max(total) > 1 + ROUNDING:
            raise InputError(f"The transitions out of {self.state!r}{when} sum to {np.max(total):.7g}, more than 1.")
        else:
            row[self.state] = 1 - total
        if self.curves:
            # Competing causes share the events of a cycle in proportion to their hazards.
            hazards = {target: entry.at(clock, stays) for target, entry in self.curves.items()}
            together = sum(hazards.values())
            row = {target: np.exp(-together) * share for target, share in row.items()}
            for target, own in hazards.items():
                row[target] = row.get(target, 0.0) - np.expm1(-together) * own / np.maximum(together, 1e-300)
        if self.dead is not None:
            survival = np.exp(-hazard * self.hazard_ratio.at(clock, stays))
            row = {target: survival * share for target, share in row.items()}
            row[self.dead] = row.get(self.dead, 0.0) + (1 - survival)
        return row


@dataclass(frozen=True)
class Chain:
    """How a cohort moves. `hazard` is that of background death over one cycle, and `times` are the cycles' ends.

    The time spent in the `timed` states is counted, up to `longest` cycles.
    """

    exits: Mapping[str, Exits]
    hazard: Entry
    times: np.ndarray
    age: Any
    timed: Collection[str]
    longest: int

    def run(self, start: Mapping[str, Any]) -> Iterator[Cycle]:
        steady = {
            state: ways.row({}, self.hazard.value, 1)
            for state, ways in self.exits.items()
            if not any(entry.clocks for entry in ways.entries) and not (self.hazard.clocks and ways.dead)
        }
        before = {state: start.get(state, 0.0) for state in self.exits}
        before |= {state: np.reshape(before[state], (1, -1)) for state in self.timed}
        for clock in clocks(self.times, self.age):
            dying = self.hazard.at(clock)
            rows = {
                state: steady.get(state) or ways.row(clock, dying, durations(before[state]))
                for state, ways in self.exits.items()
            }
            flows, after = self._advance(before, rows)
            yield Cycle(clock, before, flows, after)
            before = after

    def _advance(self, before: Occupancy, rows: Mapping[str, Mapping[str, Any]]) -> tuple[dict[Move, Any], Occupancy]:
        flows = {
            (state, target): before[state] * share
            for state, row in rows.items()
            for target, share in row.items()
            if target != state
        }
        arrivals = dict.fromkeys(before, 0.0)
        for (_, target), people in flows.items():
            arrivals[target] = arrivals[target] + everyone(people)
        after = {}
        for state, new in arrivals.items():
            stayers = before[state] * rows[state][state]
            after[state] = _aged(stayers, new, self.longest) if state in self.timed else stayers + new
        return flows, after


def clocks(times: np.ndarray, age: Any) -> Iterator[dict[str, Any]]:
    """What a function may know of each cycle, given the cycles' ends and the age at the start."""
    for cycle, time in enumerate(times[:-1], 1):
        now = None if age is None else np.asarray(age, dtype=float) + time
        yield {"cycle": cycle, "time": time, "age": now, "time_in_state": times[:, None]}


def everyone(people: Any) -> Any:
    """Sums over the time spent in a state, where that is tracked."""
    return people.sum(axis=0) if getattr(people, "ndim", 0) == 2 else people


def durations(people: Any) -> int:
    """How many lengths of stay are told apart."""
    return len(people) if getattr(people, "ndim", 0) == 2 else 1


def _aged(stayers: np.ndarray, arrivals: Any, longest: int) -> np.ndarray:
    """The next occupancy by time in the state: newcomers first, and the rest one cycle on, up to the `longest`."""
    people = np.empty((len(stayers) + 1, max(stayers.shape[1], np.size(arrivals))))
    people[0], people[1:] = arrivals, stayers
    people[longest : longest + 1] += people[longest + 1 :].sum(axis=0)
    return people[: longest + 1]
