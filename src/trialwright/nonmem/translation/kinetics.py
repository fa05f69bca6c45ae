"""PREDPP's models as differential equations. The engine finds those that are linear, and advances them exactly."""

import re
from collections.abc import Callable, Mapping

from trialwright.expressions.calculus import ONE, ZERO
from trialwright.expressions.graph import Expression
from trialwright.nonmem.remarks import Refused
from trialwright.nonmem.stream.subroutines import DIFFERENTIAL, GENERAL_LINEAR, Kinetics
from trialwright.nonmem.translation.algebra import Name, Names, give_name, make, product, total
from trialwright.nonmem.translation.execution import element_name
from trialwright.nonmem.translation.symbols import Amount, symbol

Rates = dict[tuple[int, int], Expression]  # from a compartment to another, or to 0, the output
_WITH_DEPOT = (2, 4, 12)


def derivatives(kinetics: Kinetics, variables: Mapping[str, Expression], names: Names) -> list[Expression]:
    """Of each compartment's amount, and last the rate at which the drug leaves them all."""
    numbers = range(1, kinetics.output)
    if kinetics.advan in DIFFERENTIAL:
        own = [variables.get(element_name("DADT", k), ZERO) for k in numbers]
        return [*own, make("negative", total(own))]

    def read(*spellings: str) -> Expression:
        if (name := next((name for name in spellings if name in variables), None)) is None:
            raise Refused(
                f"ADVAN{kinetics.advan} with TRANS{kinetics.trans} needs {spellings[0]}, and $PK does not set it."
            )
        return variables[name]

    if kinetics.advan == 10:
        leaving = read("VM") * symbol(Amount(1)) / (read("KM") + symbol(Amount(1)))
        return [make("negative", leaving), leaving]
    rates = _general(kinetics, variables) if kinetics.advan in GENERAL_LINEAR else _ready_made(kinetics, read)
    scale = variables.get("TSCALE", variables.get("XSCALE", ONE))
    rates = {pair: product(scale, rate) for pair, rate in rates.items()}
    last = max((name.order for name in names.values()), default=0)
    for (source, target), rate in rates.items():
        give_name(names, rate, Name(last + 1, f"K{source}{target}"))
    flows = {pair: product(rate, symbol(Amount(pair[0]))) for pair, rate in rates.items()}
    found = []
    for k in [*numbers, 0]:
        inflow = total(flow for (_, target), flow in flows.items() if target == k)
        rate, amount = total(rate for (source, _), rate in rates.items() if source == k), symbol(Amount(k))
        found.append(
            product(make("negative", rate), amount)
            if inflow is ZERO
            else make("subtract", inflow, product(rate, amount))
        )
    return found


def _general(kinetics: Kinetics, variables: Mapping[str, Expression]) -> Rates:
    """From K12, or K1T2 where the numbers could be read in two ways."""
    rates = {}
    for name, value in variables.items():
        if parts := re.fullmatch(r"K([0-9]+)T([0-9]+)", name):
            splits = [(parts[1], parts[2])]
        elif re.fullmatch(r"K[0-9]{2,4}", name):
            splits = [(name[1:k], name[k:]) for k in range(2, len(name)) if not re.fullmatch(r"0.+", name[k:])]
        else:
            continue
        pairs = [(int(source[:9]), int(target[:9])) for source, target in splits]
        pairs = [(i, j) for i, j in pairs if 1 <= i < kinetics.output and j <= kinetics.output and i != j]
        if len(pairs) > 1:
            raise Refused(f"{name} could join two pairs of compartments. Write it as K{pairs[0][0]}T{pairs[0][1]}.")
        if pairs:
            rates[pairs[0][0], pairs[0][1] % kinetics.output] = value
    return rates


def _ready_made(kinetics: Kinetics, read: Callable[..., Expression]) -> Rates:
    central = 2 if kinetics.advan in _WITH_DEPOT else 1
    outer = range(central + 1, kinetics.output)
    elimination, exchanges = _constants(kinetics.trans, read, central, outer)
    rates = {(1, 2): read("KA")} if central == 2 else {}
    rates[central, 0] = elimination
    for k, (out, back) in zip(outer, exchanges, strict=True):
        rates |= {(central, k): out, (k, central): back}
    return rates


def _constants(
    trans: int, read: Callable[..., Expression], central: int, outer: range
) -> tuple[Expression, list[tuple[Expression, Expression]]]:
    """The rate of elimination, and for each peripheral compartment those out to it and back."""
    if trans == 1:
        return read("K"), [(read(f"K{central}{k}"), read(f"K{k}{central}")) for k in outer]
    if trans == 2:
        return read("CL") / read("V"), []
    if trans == 3:
        return read("CL") / read("V"), [(read("Q") / read("V"), read("Q") / (read("VSS") - read("V")))]
    if trans == 4:
        volume = read(f"V{central}")
        flows = {k: read("Q" if len(outer) == 1 else f"Q{k}") for k in outer}
        return read("CL") / volume, [(flow / volume, flow / read(f"V{k}")) for k, flow in flows.items()]
    # The exponents are the eigenvalues of the system, so their sums and products give its constants.
    alpha, beta = read("ALPHA"), read("BETA")
    if len(outer) == 1:
        back = (read("AOB") * beta + alpha) / (read("AOB") + 1) if trans == 5 else read(f"K{outer[0]}{central}")
        elimination = alpha * beta / back
        return elimination, [(alpha + beta - back - elimination, back)]
    gamma, (first, second) = read("GAMMA"), (read(f"K{k}{central}") for k in outer)
    elimination = alpha * beta * gamma / (first * second)
    both = alpha + beta + gamma - elimination - first - second
    pairs = alpha * beta + alpha * gamma + beta * gamma - first * second - elimination * (first + second)
    to_second = (pairs - both * second) / (first - second)
    return elimination, [(both - to_second, first), (to_second, second)]
