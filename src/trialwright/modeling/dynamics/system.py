"""A model's differential equations, read from their graph: when they switch, and whether they are linear."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from trialwright.expressions.calculus import ZERO, dependents, derivatives, largest
from trialwright.expressions.functions import where
from trialwright.expressions.graph import Expression, node, substitute, walk
from trialwright.expressions.rewriting import JUMPS, prepared
from trialwright.modeling.dynamics.clock import CLOCK, own
from trialwright.modeling.dynamics.matrices import Matrix
from trialwright.modeling.structure import TIME, Compartment

# Every switch before this time has been passed. Between two switches a jump is a constant, which is taken here.
PASSED = own("passed")


@dataclass(frozen=True, eq=False)
class System:
    """d amounts / dt = rates, which are smooth in `CLOCK` from one of the `switches` to the next."""

    amounts: list[Expression]
    rates: list[Expression]
    switches: list[Expression]  # the next time of each jump, such as that of `time > 12` or `time % 24`

    @classmethod
    def of(cls, compartments: Sequence[Compartment]) -> "System":
        amounts = [compartment.amount for compartment in compartments]
        rates = substitute([compartment.derivative for compartment in compartments], {TIME: CLOCK})
        rates, switches = _between_switches(prepared(_never_negative(rates, amounts)), amounts)
        return cls(amounts, rates, switches)

    @property
    def size(self) -> int:
        return len(self.amounts)

    @cached_property
    def jacobian(self) -> Matrix:
        columns = [derivatives(self.rates, amount) for amount in self.amounts]
        return {
            (i, j): slope for j, slopes in enumerate(columns) for i, slope in enumerate(slopes) if slope is not ZERO
        }

    @cached_property
    def timed(self) -> set[Expression]:
        """The rates, and their parts, that read the clock."""
        return dependents(self.rates, {CLOCK})

    @cached_property
    def is_linear(self) -> bool:
        """With constant coefficients and inputs. A jump in an amount has no slope, and is still not linear."""
        roots = [*self.jacobian.values(), *(item for item in walk(self.rates) if item.operation in JUMPS)]
        roots += [
            item.arguments[0] for item in walk(self.rates) if item.operation in ("where", "lookup", "logical_not")
        ]
        return not dependents(roots, set(self.amounts)) and not self.timed

    @cached_property
    def totals(self) -> set[int]:
        """The compartments that only add something up, such as an area under a curve: no rate reads them."""
        read = set(walk(self.rates))
        return {k for k, amount in enumerate(self.amounts) if amount not in read}


def _never_negative(rates: list[Expression], amounts: list[Expression]) -> list[Expression]:
    """Within a step, an amount that has decayed to nothing may dip below 0, where it has no fractional power."""
    varying, rebuilt = dependents(rates, set(amounts)), dict[Expression, Expression]()
    multiples = set(amounts)  # of one amount
    for item in walk(rates):
        parts = [rebuilt[part] for part in item.arguments]
        first, second = (*item.arguments, None, None)[:2]
        if item.operation in ("multiply", "divide") and (
            (first in multiples and second not in varying)
            or (second in multiples and first not in varying and item.operation == "multiply")
        ):
            multiples.add(item)
        elif item.operation in ("power", "sqrt") and first in multiples:
            clipped = substitute(parts[:1], {amount: largest(amount, 0) for amount in amounts})[0]
            parts[0] = clipped if second is None else where(prepared([second % 1 == 0])[0], parts[0], clipped)
        rebuilt[item] = node(item.operation, parts, item.label)
    return [rebuilt[rate] for rate in rates]


def _between_switches(rates: list[Expression], amounts: list[Expression]) -> tuple[list[Expression], list[Expression]]:
    """A solver could step over a short pulse, and has no derivative in the time of a jump that it only straddles."""
    timed = dependents(rates, {CLOCK}) - dependents(rates, set(amounts))
    switches: dict[Expression, None] = {}

    def jump(item: Expression) -> Expression:
        rounds = item.operation in ("floor", "ceil")
        measure = item.arguments[0] - item.arguments[1] if len(item.arguments) == 2 else item.arguments[0]
        (slope,) = derivatives([measure], CLOCK)
        if slope is ZERO or dependents(
            [slope, *(part for part in walk([measure]) if part.operation in JUMPS)], {CLOCK}
        ):
            return item
        constant, measure = substitute([item, measure], {CLOCK: PASSED})
        level = constant + (slope > 0) - (item.operation == "ceil") if rounds else 0
        switches[where(slope == 0, -np.inf, PASSED + (level - measure) / where(slope == 0, 1, slope))] = None
        return constant

    rebuilt: dict[Expression, Expression] = {}
    for item in walk(rates):
        parts = [rebuilt[part] for part in item.arguments]
        rebuilt[item] = node(item.operation, parts, item.label)
        if item not in timed:
            continue
        if item.operation in JUMPS:
            rebuilt[item] = jump(rebuilt[item])
        elif item.operation in ("minimum", "maximum"):
            rebuilt[item] = where(jump(parts[0] < parts[1]), *(parts if item.operation == "minimum" else parts[::-1]))
        elif item.operation == "absolute":
            rebuilt[item] = where(jump(parts[0] < 0), -parts[0], parts[0])
    return [rebuilt[rate] for rate in rates], list(switches)
