"""A traced model with some of its parts replaced."""

from collections.abc import Mapping
from dataclasses import replace

from trialwright.expressions.graph import Expression, Value, substitute
from trialwright.families.family import arguments_of, map_arguments
from trialwright.modeling.structure import Structure


def substituted(structure: Structure, replacements: Mapping[Expression, Value]) -> Structure:
    """The table of individual parameters keeps its formulas, which may not depend on rows."""
    parts = ("endpoints", "conditionals", "states", "mixtures")
    roots = arguments_of(
        [*(list(getattr(structure, part).values()) for part in parts), structure.names, structure.calls]
    )
    new = dict(zip(roots, substitute(roots, replacements), strict=True)).__getitem__
    changes = {
        part: {name: map_arguments(item, new) for name, item in getattr(structure, part).items()} for part in parts
    }
    names, calls = map_arguments(structure.names, new), map_arguments(structure.calls, new)
    return replace(structure, names=names, calls=calls, **changes)  # type: ignore[arg-type]
