"""Which of a stream's variables `fit.individuals` lists, each at the subject's first observation."""

import re
from collections.abc import Mapping, Sequence

import numpy as np

from trialwright.expressions.graph import Expression, leaves, walk
from trialwright.nonmem.translation.rows import Rows
from trialwright.nonmem.translation.symbols import SCORE, Amount, Eps, Eta, found_in, item

_NAME = re.compile(r"(?!(Y|MU_[0-9]+)$)[A-Z][A-Z0-9_]*")  # and so no element of an array
Variables = dict[str, Expression]


def individual_parameters(variables: Mapping[str, Expression], timeless: bool = False) -> Variables:
    """Those that are estimated. $PRED also holds predictions, which `timeless` leaves out by their use of TIME."""
    of_records = {SCORE, item("TIME")} if timeless else {SCORE}
    return {
        name: value
        for name, value in variables.items()
        if _NAME.fullmatch(name)
        and (leaves([value], "parameter") or found_in([value], Eta))
        and not any(isinstance(own.label, Eps | Amount) for own in leaves([value], "effect"))
        and of_records.isdisjoint(leaves([value], "column"))
    }


def set_when_observed(variables: Variables, forgotten: Sequence[Expression], rows: Rows) -> Variables:
    """Without those that at a first observation are left from an earlier record, which the model does not keep."""
    observed = np.flatnonzero(rows.observed)
    wanted = np.zeros(len(rows), dtype=bool)
    wanted[observed[np.unique(rows.subjects[observed], return_index=True)[1]]] = True

    def is_set(value: Expression) -> bool:
        if not (read := set(forgotten).intersection(walk([value]))):
            return True
        needs = rows.needs([(value, wanted)])
        return not any(needs[own].any() for own in read if own in needs)

    return {name: value for name, value in variables.items() if is_set(value)}


def of_all_occasions(variables: Variables, joined: Sequence[set[Expression]]) -> Variables:
    """Without those that hold one occasion's ETA. The model has one effect for them all, which is the row's own."""
    return {
        name: value
        for name, value in variables.items()
        if all(len(etas.intersection(found_in([value], Eta))) in (0, len(etas)) for etas in joined)
    }
