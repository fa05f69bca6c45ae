"""One row's formulas in a loop that carries state, and how derivatives travel through such a loop."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import casadi as ca
from casadi import SX

from trialwright.expressions.lowering import column


@dataclass(frozen=True, eq=False)
class Update:
    """New values for some entries of the state, by position."""

    values: Mapping[int, SX]
    resolve: Callable[[Sequence[SX]], list[SX]]  # to apply once all differentiation is done
    exact: bool
    unless_zero: int | None = None  # see `Assign`


@dataclass(frozen=True, eq=False)
class Repeat:
    """The body, in the lanes where the condition, an update's one value, holds."""

    condition: Update
    body: tuple["Update | Repeat", ...]
    once: bool


@dataclass(frozen=True, eq=False)
class Step:
    """The symbols that a row's formulas are written in, all columns, and what the row does to the state.

    The last stage observes: a row's terms are formulas of the state that this stage finds, and share its `resolve`.
    """

    shared: SX  # the first entries of a vector that is the same for all subjects
    entries: SX  # others of that vector's entries, which a row loads by position
    positions: tuple[tuple[int, int], ...]  # for each of those, the column of its index and its table's offset
    effects: SX  # the same on all of a subject's rows
    columns: SX
    state: SX  # 0 before the first row
    stages: tuple[Update | Repeat, ...]

    @property
    def updates(self) -> list[Update]:
        return list(_updates(self.stages))

    def with_updates(self, new: Mapping[Update, Update]) -> "Step":
        def rebuilt(stage: Update | Repeat) -> Update | Repeat:
            return (
                replace(stage, body=tuple(map(rebuilt, stage.body)))
                if isinstance(stage, Repeat)
                else new.get(stage, stage)
            )

        return replace(self, stages=tuple(map(rebuilt, self.stages)))

    def holding(self, values: SX) -> tuple["Step", SX]:
        """Symbols that have these values where the row observes, but count as constants under differentiation."""
        symbols, last = SX.sym("held", values.numel()), self.updates[-1]

        def resolve(formulas: Sequence[SX]) -> list[SX]:
            return last.resolve(ca.substitute(list(formulas), [symbols], [values]))

        return self.with_updates({last: replace(last, resolve=resolve)}), symbols


def _updates(stages: Sequence[Update | Repeat]) -> Iterator[Update]:
    for stage in stages:
        yield from _updates(stage.body) if isinstance(stage, Repeat) else [stage]


class Tangents:
    """Total derivatives in the effects, to first or second order: in each effect, or along one `direction`.

    They reach a row through its state as well, so `step` also carries those derivatives of the state that can differ
    from 0. The key (k, a, b), with a <= b, is d2 state[k] / d direction a d direction b.
    """

    def __init__(self, step: Step, order: int, direction: SX | None = None) -> None:
        self._effects, self._direction = step.effects, direction
        self._count = step.effects.numel() if direction is None else 1
        self._symbols: dict[tuple[int, ...], SX] = {(k,): own for k, own in enumerate(ca.vertsplit(step.state))}
        formulas: dict[Update, dict[tuple[int, ...], SX]] = {
            update: {(k,): value for k, value in update.values.items()} for update in step.updates
        }
        for length in range(1, order + 1):
            known = None
            while known != len(self._symbols):
                known = len(self._symbols)
                for own in formulas.values():
                    self._extend(own, [key for key in own if len(key) == length])
        keys = list(self._symbols)
        wider = {
            update: replace(update, values={k: own.get(key, SX(0)) for k, key in enumerate(keys) if key[:1] in own})
            for update, own in formulas.items()
        }
        self.step = replace(step.with_updates(wider), state=column(list(self._symbols.values())))

    def _extend(self, formulas: dict[tuple[int, ...], SX], keys: list[tuple[int, ...]]) -> None:
        slopes = self.of(column([formulas[key] for key in keys]))
        for number, slope in enumerate(slopes.nonzeros()):
            if not slope.is_zero():
                key = _further(keys[number % len(keys)], number // len(keys))
                self._symbols.setdefault(key, SX.sym("tangent"))
                formulas[key] = SX(slope)

    def of(self, values: SX) -> SX:
        """The derivatives, (values, directions)."""
        if not values.numel():
            return SX(0, self._count)
        sources = [key for key in self._symbols if any(_further(key, k) in self._symbols for k in range(self._count))]
        seeds = SX(len(sources), self._count)
        for row, key in enumerate(sources):
            for index in range(self._count):
                if _further(key, index) in self._symbols:
                    seeds[row, index] = self._symbols[_further(key, index)]
        inputs = column([self._effects, *(self._symbols[key] for key in sources)])
        if self._direction is not None:
            return ca.densify(ca.jtimes(values, inputs, ca.vertcat(self._direction, seeds)))
        both = ca.jacobian(values, inputs)
        return ca.densify(both[:, : self._count] + both[:, self._count :] @ seeds if sources else both)


def _further(key: tuple[int, ...], index: int) -> tuple[int, ...]:
    return key[0], *sorted((*key[1:], index))


class Adjoints:
    """For a loop from the last row to the first, which differentiates the sum of an objective over the rows.

    `arriving` has a symbol for the sum's derivative in each entry of the state that matters. For each update,
    `totals` is what to differentiate there: the arriving adjoints times its values, plus the objective where it
    observes. `leaving` has the adjoints that it changes, on the way back through it.
    """

    def __init__(self, step: Step, objective: SX, varying: Sequence[int]) -> None:
        updates, state = step.updates, column([step.state[k] for k in varying])
        self.arriving: dict[int, SX] = {}
        self.totals: dict[Update, SX] = {}
        self.leaving: dict[Update, dict[int, SX]] = {}
        used: dict[Update, list[int]] = {}
        while stale := [item for item in reversed(updates) if used.get(item) != self._active(item)]:
            update = stale[0]
            used[update] = self._active(update)
            total = sum((self.arriving[k] * update.values[k] for k in used[update]), SX(0))
            self.totals[update] = total + objective if update is updates[-1] else total
            slopes = nonzero(ca.gradient(self.totals[update], state)) if varying else {}
            self.leaving[update] = {varying[position]: slope for position, slope in slopes.items()}
            self.arriving |= {k: SX.sym("adjoint") for k in self.leaving[update] if k not in self.arriving}
        for update, own in self.leaving.items():
            passed = {k: slope + self.arriving[k] for k, slope in own.items() if k not in update.values}
            self.leaving[update] = dict.fromkeys(used[update], SX(0)) | own | passed

    def _active(self, update: Update) -> list[int]:
        return [k for k in update.values if k in self.arriving]


def varying_state(step: Step) -> list[int]:
    """The entries of the state that have derivatives in the shared vector or the effects, unlike a count or a flag."""
    found: list[int] = []
    while True:
        known = len(found)
        for update in step.updates:
            inputs = column([step.shared, step.entries, step.effects, *(step.state[k] for k in found)])
            if (others := [k for k in update.values if k not in found]) and inputs.numel():
                slopes = ca.jtimes(column([update.values[k] for k in others]), inputs, SX.sym("seed", inputs.numel()))
                found += [others[position] for position in nonzero(slopes)]
        if known == len(found):
            return sorted(found)


def nonzero(values: SX) -> dict[int, SX]:
    return {k: value for k, value in enumerate(ca.vertsplit(ca.densify(values))) if not value.is_zero()}
