"""The usual compartment models, as short functions of `m.compartment` and `m.derivative`."""

from collections.abc import Sequence
from functools import reduce
from itertools import pairwise
from numbers import Integral
from operator import sub
from typing import Any

from trialwright.errors import InputError
from trialwright.expressions.graph import Expression, Value, as_expression, substitute
from trialwright.modeling.structure import ROW_TIME, TIME
from trialwright.modeling.tracing import Tracer


def pk(
    m: Tracer,
    clearance: Value,
    volume: Value,
    absorption_rate: Value = None,
    peripheral: Sequence[tuple[Value, Value]] = (),
    transit: int | tuple[int, Value] | None = None,
    lag: Value = 0,
    bioavailability: Value = 1,
    *,
    rate: Value = None,
    duration: Value = None,
    name: str = "",
) -> Expression:
    """The concentration of a drug. Its compartments are in NONMEM's order: "depot", if it is absorbed; "central";
    "peripheral_1" and so on; and last "transit_1" and so on.

    peripheral: the intercompartmental clearance and the volume of each, as in [(q, v2)].
    transit: the number of compartments between the depot and the central one. All empty at `absorption_rate`; or give
        (number, rate), for a chain at that rate of which only the last empties at `absorption_rate`.
    lag, bioavailability: of doses into the first compartment.
    rate, duration: of an infusion whose RATE is -1 or -2.
    name: goes before each compartment's, to tell two drugs apart.
    """
    first = {"lag": lag, "bioavailability": bioavailability}
    infusion, prefix = {"rate": rate, "duration": duration}, f"{name}_" if name else ""
    return _concentration(m, prefix, clearance, volume, absorption_rate, peripheral, transit, first, infusion)


def _concentration(
    m: Tracer,
    prefix: str,
    clearance: Value,
    volume: Value,
    absorption_rate: Value,
    peripheral: Any,
    transit: Any,
    first: dict[str, Any],
    each: dict[str, Any],
) -> Expression:
    """`first` has the first compartment's further arguments, and `each` those of the depot and the central one."""
    count, transit_rate = (
        transit if isinstance(transit, tuple | list) and len(transit) == 2 else (transit or 0, absorption_rate)
    )
    if not isinstance(count, Integral) or count < 0 or (count and absorption_rate is None):
        raise InputError("transit= is a whole number of compartments, or (number, rate), and needs an absorption_rate.")
    if not isinstance(peripheral, Sequence) or not all(
        isinstance(own, Sequence) and len(own) == 2 for own in peripheral
    ):
        raise InputError("peripheral= lists a clearance and a volume for each compartment, as in [(q, v2)].")
    chain = [] if absorption_rate is None else [m.compartment(f"{prefix}depot", **each | first)]
    central = m.compartment(f"{prefix}central", **(each if chain else each | first))
    concentration = central / volume
    leaving = [clearance * concentration]
    for number, (flow, own_volume) in enumerate(peripheral, start=1):
        amount = m.compartment(f"{prefix}peripheral_{number}")
        m.derivative(amount, exchange := flow * (concentration - amount / own_volume))
        leaving.append(exchange)
    chain += [m.compartment(f"{prefix}transit_{number + 1}") for number in range(int(count))]
    flows = [0, *(transit_rate * amount for amount in chain[:-1]), *(absorption_rate * amount for amount in chain[-1:])]
    for amount, (inflow, outflow) in zip(chain, pairwise(flows), strict=True):
        m.derivative(amount, -outflow if amount is chain[0] else inflow - outflow)
    m.derivative(central, reduce(sub, leaving[1:], flows[-1] - leaving[0] if chain else -leaving[0]))
    return concentration


def effect_compartment(m: Tracer, concentration: Value, rate: Value, *, name: str = "effect") -> Expression:
    """The concentration at a site of action, which follows `concentration` at this rate (ke0)."""
    site = m.compartment(name, takes_doses=False)
    m.derivative(site, rate * (concentration - site))
    return site


def turnover(
    m: Tracer,
    baseline: Value,
    rate: Value,
    *,
    inhibits_production: Value = 0,
    inhibits_loss: Value = 0,
    stimulates_production: Value = 0,
    stimulates_loss: Value = 0,
    name: str = "response",
) -> Expression:
    """A response that is made at a constant rate and lost at the first-order `rate` (kout), and starts at `baseline`.

    The four effects are the indirect response models I to IV of Dayneka, Garg and Jusko (1993). Each is a share of
    the untreated process, such as `emax(concentration, imax, ic50)`.
    """

    def acted_on(process: Value, inhibition: Value, stimulation: Value) -> Value:
        process = process * (1 - inhibition) if isinstance(inhibition, Expression) or inhibition else process
        return process * (1 + stimulation) if isinstance(stimulation, Expression) or stimulation else process

    response = m.compartment(name, initial=baseline, takes_doses=False)
    made = acted_on(baseline, inhibits_production, stimulates_production)
    m.derivative(response, rate * (made - acted_on(response, inhibits_loss, stimulates_loss)))
    return response


def bolus(
    m: Tracer, dose: Value, clearance: Value, volume: Value, *, effect_rate: Value = None, name: str = "drug"
) -> Value:
    """The concentration in one compartment, into which each dose goes at once. `tw.pk` also knows infusions.

    dose: the amount given on this row, which is 0 on most: usually the column AMT.
    effect_rate: gives instead the concentration in an effect compartment, which follows at this rate (ke0).
    name: tells the compartments of two drugs apart.
    """
    return first_order_absorption(m, dose, clearance, volume, None, effect_rate=effect_rate, name=name)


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
    """As `bolus`, with each dose absorbed at `absorption_rate` (ka). Multiply `dose` by any bioavailability.

    The arguments on a row, even if they depend on time, hold over the time since the row before.
    """
    clearance, volume, absorption_rate, effect_rate = (
        None if value is None else substitute([as_expression(value)], {TIME: ROW_TIME})[0]
        for value in (clearance, volume, absorption_rate, effect_rate)
    )
    found = _concentration(
        m, f"{name}_", clearance, volume, absorption_rate, (), None, {"added": dose}, {"takes_doses": False}
    )
    return found if effect_rate is None else effect_compartment(m, found, effect_rate, name=f"{name}_effect")
