"""A traced model with some of its parts replaced."""

from collections.abc import Mapping
from dataclasses import replace

from trialwright.expressions.graph import Expression, Value, substitute
from trialwright.families.family import arguments_of, map_arguments
from trialwright.modeling.structure import Structure

_MAPPINGS, _TUPLES = (
    ("endpoints", "conditionals", "states", "mixtures", "outputs"),
    ("compartments", "integrals", "names", "calls"),
)


def parts_of(structure: Structure) -> list[Expression]:
    """Every formula but those of the individual parameters, which are only reported."""
    mapped = [list(getattr(structure, part).values()) for part in _MAPPINGS]
    return arguments_of([*mapped, *(getattr(structure, part) for part in _TUPLES)])


def substituted(structure: Structure, replacements: Mapping[Expression, Value]) -> Structure:
    roots = parts_of(structure)
    new = dict(zip(roots, substitute(roots, replacements), strict=True)).__getitem__
    changes = {part: map_arguments(getattr(structure, part), new) for part in _TUPLES}
    for part in _MAPPINGS:
        changes[part] = {name: map_arguments(item, new) for name, item in getattr(structure, part).items()}
    return replace(structure, **changes)
