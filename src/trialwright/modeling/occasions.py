"""Random effects that are drawn anew for each of a subject's occasions.

Such an effect is a lookup, by the row's occasion, among copies that share one standard deviation. A model is traced
with one copy, and is given as many as a data set needs. All else then sees ordinary random effects.
"""

from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache

import numpy as np

from trialwright.errors import InputError
from trialwright.expressions.columns import Occasion
from trialwright.expressions.functions import lookup
from trialwright.expressions.graph import Expression, substitute, walk
from trialwright.modeling.structure import RandomEffect, Structure, column
from trialwright.modeling.substitution import parts_of, substituted

MOST_WITH_OCCASIONS = 200  # random effects of one subject; the work of their algebra grows as the cube


def widened(structure: Structure, columns: Mapping[Expression, np.ndarray]) -> Structure:
    """With copies enough for these columns' occasions."""
    counts = tuple((name, max(count, _needed(name, columns))) for name, count in structure.occasions.items())
    return with_counts(structure, counts) if counts else structure


def check_occasions(structure: Structure, columns: Mapping[Expression, np.ndarray]) -> None:
    for name, count in structure.occasions.items():
        if (needed := _needed(name, columns)) > count:
            raise InputError(
                f"A subject has {needed} levels of {name} here, and none had more than {count} in the fit."
            )


def _needed(name: str, columns: Mapping[Expression, np.ndarray]) -> int:
    return int(np.nan_to_num(columns.get(column(Occasion(name)), 0)).max()) + 1


@lru_cache(maxsize=64)
def with_counts(structure: Structure, counts: tuple[tuple[str, int], ...]) -> Structure:
    """With so many occasions for each column. The effects as declared stay first."""
    if dict(counts) == structure.occasions:
        return structure
    declared, sizes = [effect for effect in structure.effects if not effect.occasion], dict(counts)
    if (total := sum(sizes.get(effect.per or "", 1) for effect in declared)) > MOST_WITH_OCCASIONS:
        raise InputError(
            f"With up to {max(sizes.values()):,} occasions, a subject would have {total:,} random effects, and the "
            f"limit is {MOST_WITH_OCCASIONS}. Join neighbouring occasions, or let fewer parameters vary between them."
        )

    def copies(effect: RandomEffect) -> list[RandomEffect]:
        later = range(1, sizes.get(effect.per or "", 1))
        return [effect, *(replace(effect, name=f"{effect.name}[{k + 1}]", occasion=k) for k in later)]

    of = {effect.name: copies(effect) for effect in declared}
    listed = list(structure.individuals.values())
    chosen = [item for item in walk([*parts_of(structure), *listed]) if is_by_occasion(item)]
    wider = {item: lookup([copy.leaf for copy in of[item.arguments[1].label]], item.arguments[0]) for item in chosen}
    correlations = {
        (first.name, second.name): name
        for pair, name in structure.correlations.items()
        if pair[0] in of
        for first, second in zip(of[pair[0]], of[pair[1]], strict=True)
    }
    effects = sorted((copy for own in of.values() for copy in own), key=lambda copy: copy.occasion)
    individuals = dict(zip(structure.individuals, substitute(listed, wider), strict=True))
    return replace(
        substituted(structure, wider), effects=tuple(effects), correlations=correlations, individuals=individuals
    )


def is_by_occasion(item: Expression) -> bool:
    return item.operation == "lookup" and isinstance(item.arguments[0].label, Occasion)
