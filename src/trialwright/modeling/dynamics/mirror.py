"""Flip-flop: oral data fit as well with the rates of absorption and elimination exchanged."""

from collections.abc import Mapping

import numpy as np

from trialwright.expressions.calculus import dependents
from trialwright.expressions.functions import compute
from trialwright.expressions.graph import Expression, parameter_leaves, walk
from trialwright.modeling.dynamics.clock import CLOCK
from trialwright.modeling.dynamics.doses import AMOUNT, dose_columns, place_of
from trialwright.modeling.dynamics.loop import system_of
from trialwright.modeling.structure import Structure
from trialwright.output.text import number


def flip_flops(
    structure: Structure, values: Mapping[str, float], columns: Mapping[Expression, np.ndarray]
) -> list[str]:
    """A sentence for each depot that empties more slowly, in the typical subject, than the compartment that it feeds.

    Doses into that compartment itself, or a flow back into it, would tell the two rates apart.
    """
    compartments = structure.compartments
    if not compartments:
        return []
    system = system_of(compartments)
    dosed = {k for k, item in enumerate(compartments) if item.added.kinds}
    if dose_columns(compartments):
        dosed |= set(columns[place_of(compartments)][columns[AMOUNT] > 0].astype(int).tolist())
    sentences = []
    for depot in sorted(dosed):
        for central in (row for row, column in system.jacobian if column == depot and row not in dosed):
            into = {cell for cell in system.jacobian if cell[0] in (depot, central)}
            if into != {(depot, depot), (central, depot), (central, central)}:
                continue
            slopes = [system.jacobian[k, k] for k in (depot, central)]
            if dependents(slopes, {*system.amounts, CLOCK}):
                continue
            known = {item: 0.0 for item in walk(slopes) if item.kinds and not item.arguments}
            found = compute(slopes, {**known, **columns, **parameter_leaves(values)})
            absorption, elimination = (-float(np.nanmedian(own)) for own in found)
            if 0 < absorption < elimination:
                names = [repr(compartments[k].name) for k in (depot, central)]
                sentences.append(
                    f"This may be a flip-flop's mirror image. The compartment {names[0]} empties at "
                    f"{number(absorption, 3)}, more slowly than {names[1]} at {number(elimination, 3)}. These doses "
                    "give the same typical concentrations with the two rates exchanged, and a volume "
                    f"{number(elimination / absorption, 3)} times as large. Unless absorption is known to be the "
                    "slower, start again from there."
                )
    return sentences
