"""What each parameter does in a model, which tells where else a search could start."""

from collections.abc import Iterator
from dataclasses import dataclass, fields
from functools import lru_cache

import numpy as np

from trialwright.estimation.likelihood.coordinates import Coordinates
from trialwright.expressions.graph import Expression, leaves, walk
from trialwright.families.family import Family, arguments_of
from trialwright.modeling.evaluation import structure_roots
from trialwright.modeling.structure import Structure


@dataclass(frozen=True)
class Roles:
    """Masks over the coordinates."""

    noise: np.ndarray  # positive, and only in what a family declares as its `noise_arguments`
    scales: np.ndarray  # the other positive parameters, or their logs: a half-life, a clearance, an ED50
    shapes: np.ndarray  # those, and the parameters with two bounds
    coefficients: np.ndarray  # the rest, but for cutpoints and the random effects' own
    nonlinear: np.ndarray  # the standard deviations of effects that act through a log or a logit

    @classmethod
    def of(cls, coordinates: Coordinates) -> "Roles":
        structure, kinds = coordinates.model.structure, coordinates.kinds
        ordinary = {name for name, parameter in structure.parameters.items() if parameter.kind == "population"}
        population, in_noise, in_link = (
            np.array([name in names for name in coordinates.names], bool)
            for names in (ordinary, _only_in_noise(structure), _in_links(structure))
        )
        positive = population & ((kinds == "log") | ((kinds == "plain") & in_link))
        noise = positive & in_noise
        shapes = population & (positive | (kinds == "logit")) & ~noise
        return cls(noise, positive & ~noise, shapes, population & ~shapes & ~noise, coordinates.sds & in_link)


@lru_cache(maxsize=256)
def _only_in_noise(structure: Structure) -> set[str]:
    """A state that a noise goes into, as a residual does, leaves it a noise."""
    arguments = [pair for family in structure.endpoints.values() for pair in _arguments(family)]
    noise = [argument for argument, is_noise in arguments if is_noise]
    others = [*arguments_of(structure.compartments), *(argument for argument, is_noise in arguments if not is_noise)]
    return {item.label for item in leaves(noise, "parameter")} - {item.label for item in leaves(others, "parameter")}


def _arguments(family: Family) -> Iterator[tuple[Expression, bool]]:
    for field in fields(family):  # type: ignore[arg-type]
        if isinstance(part := getattr(family, field.name), Family):
            yield from _arguments(part)
        else:
            yield from ((argument, field.name in family.noise_arguments) for argument in arguments_of(part))


@lru_cache(maxsize=256)
def _in_links(structure: Structure) -> set[str]:
    """The parameters, and the effects' standard deviations, that are terms of a sum inside exp or expit.

    A distribution's own link, as in Poisson(exp(a + b x)), does not count: that is an ordinary regression.
    """
    own = set(arguments_of(list(structure.endpoints.values())))
    links = [
        item for item in walk(structure_roots(structure)) if item.operation in ("exp", "expit") and item not in own
    ]
    terms = walk([item.arguments[0] for item in links], stop=lambda item: item.operation != "add")
    sds = {structure.effect(item.label).sd for item in terms if item.operation == "effect"}
    return sds | {item.label for item in terms if item.operation == "parameter"}
