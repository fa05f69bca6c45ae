"""What a data set's doses need of the loop."""

from collections.abc import Mapping

import numpy as np

from trialwright.data.tidy.dosing import MODEL_GIVES_DURATION, MODEL_GIVES_RATE
from trialwright.errors import InputError
from trialwright.expressions.calculus import ZERO
from trialwright.expressions.functions import compute
from trialwright.expressions.graph import Expression, parameter_leaves, walk
from trialwright.modeling.dynamics.doses import (
    AMOUNT,
    DURATION,
    PERIOD,
    RATE,
    STEADY,
    Given,
    Regimen,
    dose_columns,
    place_of,
    with_initiating,
)
from trialwright.modeling.structure import TIME, Structure

MOST_SLOTS = 64
# A lag or duration that the parameters decide is given room to be this many times longer than at their present
# values, with random effects this many standard deviations out.
_ROOM, _SDS = 2.0, 3.0


def regimen_of(
    structure: Structure, values: Mapping[str, float], columns: Mapping[Expression, np.ndarray], starts: np.ndarray
) -> Regimen:
    compartments = structure.compartments
    if not dose_columns(compartments):
        return Regimen()
    rows = np.flatnonzero((columns[AMOUNT] > 0) | (columns[STEADY] > 0))
    places, rates = columns[place_of(compartments)][rows].astype(int), columns[RATE][rows]
    for k in np.unique(places):
        own = compartments[k]
        if not own.takes_doses:
            raise InputError(f"The data give a dose to the compartment {own.name!r}, which takes none.")
        for code, argument in ((MODEL_GIVES_RATE, "rate"), (MODEL_GIVES_DURATION, "duration")):
            if getattr(own, argument) is None and (rates[places == k] == code).any():
                raise InputError(
                    f"RATE is {code} for a dose into {own.name!r}, so the model must give the infusion's {argument}: "
                    f"m.compartment({own.name!r}, {argument}=...)."
                )
    infused = (rates != 0) | (columns[DURATION][rows] > 0)
    kinds = tuple(np.unique(places).tolist()), tuple(np.unique(places[infused]).tolist()), bool(columns[STEADY].any())
    given = Given.of(compartments, Regimen(*kinds))
    if given.lag is ZERO and not infused.any():
        return Regimen(*kinds)
    own_columns = {item: own[rows] for item, own in with_initiating(compartments, columns).items()}
    subjects = np.searchsorted(starts, rows, side="right")
    return Regimen(
        *kinds, _slots(_longest(structure, values, given.lag + given.duration, own_columns), own_columns, subjects)
    )


def _longest(
    structure: Structure, values: Mapping[str, float], delay: Expression, columns: Mapping[Expression, np.ndarray]
) -> np.ndarray:
    """For how long each dose may be under way. State and classes are not known here, and count as 0."""
    known = {item: 0.0 for item in walk([delay]) if item.kinds and not item.arguments}
    known |= parameter_leaves(values)
    effects = [effect for effect in structure.effects if effect.leaf in known]
    trials = [{}, *({effect.leaf: side * values[effect.sd]} for effect in effects for side in (-_SDS, _SDS))]
    found = [
        np.broadcast_to(compute([delay], {**known, **columns, **trial})[0], columns[TIME].shape) for trial in trials
    ]
    return np.nan_to_num(np.abs(found), posinf=0).max(axis=0) * (1 if delay.kinds <= {"column"} else _ROOM)


def _slots(longest: np.ndarray, columns: Mapping[Expression, np.ndarray], subjects: np.ndarray) -> int:
    """The most doses under way when one is given, up to a power of 2 so that like data sets share a kernel."""
    times, ends = columns[TIME], columns[TIME] + longest * (1 + 1e-9)
    weights = np.where(columns[STEADY] > 0, longest // compute([PERIOD], columns)[0] + 1, 1)
    crowd = weights.copy()
    for back in range(1, min(MOST_SLOTS, len(times))):
        still = (subjects[back:] == subjects[:-back]) & (ends[:-back] >= times[back:]) & (times[:-back] <= times[back:])
        crowd[back:] += still * weights[:-back]
        if not still.any():
            break
    return min(MOST_SLOTS, 2 ** int(np.ceil(np.log2(crowd.max()))))
