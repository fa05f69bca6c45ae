"""Concentrations from dose rows, exact for any spacing. They are written with `m.state`, as a user's own would be.

A row's dose is given at its time, and counts in that row's concentration. The parameters on a row hold over the
time since the row before, as in NONMEM.
"""

from collections.abc import Mapping

import numpy as np

from trialwright.expressions.graph import Value
from trialwright.modeling.decays import mean_decay, second_decay
from trialwright.modeling.tracing import Tracer


def bolus(
    m: Tracer, dose: Value, clearance: Value, volume: Value, *, effect_rate: Value = None, name: str = "drug"
) -> Value:
    """The concentration in one compartment, into which each dose goes at once.

    dose: the amount given on this row, which is 0 on most: usually the column AMT.
    effect_rate: gives instead the concentration in an effect compartment, which follows at this rate (ke0).
    name: tells the states of two drugs apart.
    """
    return _concentration(m, name, dose, {"central": clearance / volume}, volume, effect_rate)


def first_order_absorption(
    m: Tracer,
    dose: Value,
    clearance: Value,
    volume: Value,
    absorption_rate: Value,
    *,
    effect_rate: Value = None,
    name: str = "drug",
) -> Value:
    """As `bolus`, with each dose absorbed at `absorption_rate` (ka). Multiply `dose` by any bioavailability."""
    rates = {"depot": absorption_rate, "central": clearance / volume}
    return _concentration(m, name, dose, rates, volume, effect_rate)


def _concentration(
    m: Tracer, name: str, dose: Value, rates: Mapping[str, Value], volume: Value, effect_rate: Value
) -> Value:
    """A chain of compartments, each emptying at its rate. What flows down it is a divided difference of exp(-x)."""
    outflows = {**rates, **({} if effect_rate is None else {"effect": effect_rate})}
    losses = [rate * m.elapsed for rate in outflows.values()]
    # The effect compartment holds a concentration, and takes nothing from the central one.
    gains = [losses[k] / volume if part == "effect" else losses[k - 1] for k, part in enumerate(outflows) if k]
    before = [m.state(f"{name}_{part}", 0) for part in outflows]
    for k, part in enumerate(outflows):
        content = before[k] * np.exp(-losses[k])
        if k == 0:
            content += dose
        if k >= 1:
            content += before[k - 1] * gains[k - 1] * mean_decay(*losses[k - 1 : k + 1])
        if k == 2:
            content += before[0] * gains[0] * gains[1] * second_decay(*losses)
        m.carry(f"{name}_{part}", content)
    return content / volume if effect_rate is None else content
