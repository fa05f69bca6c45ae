"""What each row does to the compartments: advance to its time, then apply its reset or dose."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from trialwright.expressions.calculus import ZERO, largest, least, plus
from trialwright.expressions.functions import held, where
from trialwright.expressions.graph import Expression, Value
from trialwright.expressions.stages import Assign, Stage, While, when
from trialwright.modeling.dynamics.clock import CLOCK, FAULT, ROUNDING, STEPS, STOP, failing, over_budget, own
from trialwright.modeling.dynamics.doses import AMOUNT, IS_CONSTANT, RESET, Queue, Regimen, dose_columns
from trialwright.modeling.dynamics.exponential import exponential
from trialwright.modeling.dynamics.matrices import reachable
from trialwright.modeling.dynamics.rosenbrock import PROPOSAL, peaks_of, rosenbrock
from trialwright.modeling.dynamics.steady import CYCLES, SteadyState
from trialwright.modeling.dynamics.system import PASSED, System
from trialwright.modeling.structure import FIRST_ROW, TIME, Compartment

_MOST_FLOWS = 160  # cells of a matrix exponential; a larger one takes longer to compile than Rodas4 takes to run
_NEXT, _AGAIN = own("next"), own("again")

system_of = lru_cache(maxsize=128)(System.of)


def is_exact(compartments: tuple[Compartment, ...]) -> bool:
    """Whether the amounts have no error but rounding."""
    system = system_of(compartments)
    return system.is_linear and len(reachable(system.jacobian, system.size)) <= _MOST_FLOWS


@lru_cache(maxsize=128)
def row_stages(compartments: tuple[Compartment, ...], regimen: Regimen, from_zero: bool) -> tuple[Stage, ...]:
    """The clock starts at the subject's first row or, `from_zero`, at time 0 if that is earlier."""
    if not compartments:
        return ()
    system, queue = system_of(compartments), Queue(compartments, regimen)
    starts = FIRST_ROW | RESET if dose_columns(compartments) else FIRST_ROW
    fresh: dict[Expression, Value] = {item.amount: item.initial for item in compartments}
    fresh |= dict.fromkeys([PROPOSAL, *peaks_of(system)], 0) | queue.emptied(1) | {PASSED: -np.inf}
    fresh[CLOCK] = where(FIRST_ROW, least(TIME, 0), TIME) if from_zero else TIME
    stages: list[Stage] = [when(starts, Assign.of(fresh)), Assign.of({STEPS: 0})]

    if regimen.steady:
        steady = SteadyState(compartments, system, queue, is_exact(compartments))
        dose = when((AMOUNT > 0) | (IS_CONSTANT & (CYCLES > 0)), Assign.of(queue.give()))
        advance = _advance(compartments, queue, steady.after_stretch())
        cycle = (*advance, steady.at_row(), dose, Assign.of({_AGAIN: CYCLES > 0}))
        stages += [Assign.of({_AGAIN: 1}), While(_AGAIN & (FAULT == 0), cycle)]
    else:
        stages += _advance(compartments, queue, [])
        stages += [when(AMOUNT > 0, Assign.of(queue.give()))] if regimen.dosed else []
    return *stages, Assign.of({item.amount: plus(item.amount, item.added) for item in compartments})


def _advance(compartments: tuple[Compartment, ...], queue: Queue, after_stretch: Sequence[Stage]) -> list[Stage]:
    """To the row's time, in stretches from one event to the next.

    Events go one at a time even where their times are equal, since the derivatives of those times differ. A delayed
    dose that arrives at the row's own time comes before the row, as in NONMEM.
    """
    system = system_of(compartments)
    solver = exponential if is_exact(compartments) else rosenbrock
    events = [(slot.time, slot.is_active) for slot in queue.slots]
    events += [(time, (time >= PASSED) & (time < TIME - ROUNDING)) for time in system.switches]
    soonest, chosen = TIME + ROUNDING, ZERO
    for number, (time, pending) in enumerate(events, start=1):
        sooner = pending & (time <= soonest)
        soonest, chosen = where(sooner, time, soonest), where(sooner, number, chosen)
    choice = Assign.of({STOP: where(chosen, soonest, TIME), _NEXT: chosen})
    stretch = [choice, *solver(system, queue.infusions()), *after_stretch]
    if not events:
        return [when((CLOCK < TIME) & (FAULT == 0), *stretch)]
    happened = queue.fire([_NEXT.isin([number + 1]) for number in range(len(queue.slots))])
    happened |= {PASSED: held(where(len(queue.slots) < _NEXT, CLOCK + ROUNDING, PASSED))}
    happened |= {STEPS: STEPS + 1, FAULT: failing(over_budget())}
    # A row's columns may move a switch into the past, where it must stay.
    first = Assign.of({PASSED: held(largest(PASSED, CLOCK - 2 * ROUNDING)), _NEXT: CLOCK < TIME})
    return [first, While(_NEXT & (FAULT == 0), (*stretch, Assign.of(happened)))]
