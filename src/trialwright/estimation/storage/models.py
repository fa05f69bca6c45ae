"""A model: its parameters, formulas and distributions."""

from dataclasses import replace
from typing import Any

from trialwright.estimation.storage import families, own_family, values
from trialwright.estimation.storage.graph import Reader, Writer
from trialwright.estimation.storage.values import Malformed
from trialwright.families.censored import Censored, uncensored
from trialwright.families.family import Family
from trialwright.modeling.model import Model
from trialwright.modeling.occasions import with_counts
from trialwright.modeling.structure import (
    MOST_COMPARTMENTS,
    MOST_EFFECTS,
    Compartment,
    Parameter,
    RandomEffect,
    Structure,
)
from trialwright.modeling.tracing import with_endpoints

_BOUNDS = {"sd": (0.0, float("inf")), "correlation": (-1.0, 1.0), "cutpoint": (-float("inf"), float("inf"))}
_MOST_MIXTURES = 6
_FORMULAS = ("derivative", "initial", "lag", "bioavailability", "rate", "duration", "added", "kept")
_NOT_IN_VERSION_1 = ("per", "occasions", "compartments", "outputs")


def write(model: Model) -> dict[str, Any]:
    """With one copy of each effect that varies between occasions, and the number that it had."""
    counts = model.structure.occasions
    structure, position = with_counts(model.structure, tuple((name, 1) for name in counts)), Writer()
    endpoints, known = {}, {}
    for name, family in structure.endpoints.items():
        try:
            endpoints[name] = families.write(family, position)
            known[name] = family
        except families.Foreign:
            inner, label = uncensored(structure.conditionals[name]), type(uncensored(family)).__name__
            endpoints[name] = own_family.write(own_family.traced(inner, label), position)
            if isinstance(family, Censored):
                limits = {end: families.write(getattr(family, end), position) for end in ("below", "above")}
                endpoints[name] = {"family": "Censored", "distribution": endpoints[name], **limits}
    automatic = with_endpoints(replace(structure, states={}), known).states  # which a known family makes again
    return {
        "name": model.name,
        "parameters": [[name, _write_parameter(model, name)] for name in structure.parameters],
        "effects": list(structure.effect_names),
        "correlations": [[name, list(pair)] for pair, name in structure.correlations.items()],
        "cutpoints": [[name, list(members)] for name, members in structure.cutpoints.items()],
        "individuals": [[name, position(item)] for name, item in structure.individuals.items()],
        "mixtures": [[name, position(item)] for name, item in structure.mixtures.items()],
        "states": [[name, position(item)] for name, item in structure.states.items() if name not in automatic],
        "per": [[effect.name, effect.per] for effect in structure.effects if effect.per],
        "occasions": [list(item) for item in counts.items()],
        "compartments": [[item.name, _write_compartment(item, position)] for item in structure.declared_compartments],
        "outputs": [[name, position(item)] for name, item in structure.outputs.items()],
        "endpoints": [list(item) for item in endpoints.items()],
        "names": [[position(item), name] for item, name in structure.names],
        "calls": [[position(item), position(call)] for item, call in structure.calls],
        "nodes": position.nodes,
    }


def _write_compartment(compartment: Compartment, position: Writer) -> dict[str, Any]:
    given = {part: position(item) for part in _FORMULAS if (item := getattr(compartment, part)) is not None}
    return given | {"takes_doses": compartment.takes_doses}


def _read_compartment(name: str, entry: dict[str, Any], expression: Reader) -> Compartment:
    optional = {"rate", "duration"} - entry.keys()
    formulas: dict[str, Any] = {part: None if part in optional else expression(entry[part]) for part in _FORMULAS}
    return Compartment(name, **formulas, takes_doses=values.typed(entry["takes_doses"], bool))


def _write_parameter(model: Model, name: str) -> dict[str, Any]:
    parameter = model.structure.parameters[name]
    bounds = {"bounds": values.written([parameter.lower, parameter.upper])} if parameter.kind == "population" else {}
    return {"kind": parameter.kind, "value": model.values[name], "fixed": name in model.fixed, **bounds}


def read(entry: Any) -> Model:
    entry = {key: [] for key in _NOT_IN_VERSION_1} | values.typed(entry, dict)
    given, compartments = (
        values.by_name(lambda item: values.typed(item, dict), entry[key]) for key in ("parameters", "compartments")
    )
    per, counts = (
        values.by_name(values.name, entry["per"]),
        values.by_name(lambda n: values.whole(n, 1), entry["occasions"]),
    )
    parameters = {name: _read_parameter(item) for name, item in given.items()}
    effects = tuple(values.each(values.name, entry["effects"]))
    pairs, cutpoints = (
        values.by_name(lambda names: tuple(values.each(values.name, names)), entry[key])
        for key in ("correlations", "cutpoints")
    )
    _check_declared(parameters, effects, pairs, cutpoints)
    mixtures, states = (values.by_name(values.whole, entry[key]) for key in ("mixtures", "states"))
    if len(effects) > MOST_EFFECTS or len(mixtures) > _MOST_MIXTURES or len(compartments) > MOST_COMPARTMENTS:
        raise Malformed("it has more random effects, mixtures or compartments than a model can")
    expression = Reader(
        entry["nodes"],
        {"parameter": parameters, "effect": effects, "state": {*states, *compartments}, "class": mixtures},
    )
    structure = Structure(
        name=values.name(entry["name"]),
        parameters=parameters,
        effects=tuple(RandomEffect.named(name, per.get(name)) for name in effects),
        correlations={(first, second): name for name, (first, second) in pairs.items()},
        cutpoints=cutpoints,
        individuals=values.by_name(expression, entry["individuals"]),
        mixtures={name: expression(position) for name, position in mixtures.items()},
        endpoints={},
        conditionals={},
        states={name: expression(position) for name, position in states.items()},
        names=tuple((expression(position), values.name(name)) for position, name in values.typed(entry["names"], list)),
        calls=tuple((expression(part), expression.shown(call)) for part, call in values.typed(entry["calls"], list)),
        compartments=tuple(_read_compartment(name, item, expression) for name, item in compartments.items()),
        outputs=values.by_name(expression, entry["outputs"]),
    )
    endpoints = values.by_name(lambda item: _read_family(item, expression), entry["endpoints"])
    if not endpoints:
        raise Malformed("it has no endpoint")
    model = Model(
        with_counts(with_endpoints(structure, endpoints), tuple(counts.items())),
        {name: values.number(item["value"]) for name, item in given.items()},
        frozenset(name for name, item in given.items() if values.typed(item["fixed"], bool)),
    )
    model.covariance()  # refuses impossible correlations
    return model


def _read_family(entry: Any, expression: Reader) -> Family:
    own = values.typed(entry, dict)["family"] == "own"
    if entry["family"] == "Censored" and values.typed(entry["distribution"], dict)["family"] == "own":
        limits = (families.read(entry[end], expression) for end in ("below", "above"))
        return Censored(own_family.read(entry["distribution"], expression), *limits)
    return own_family.read(entry, expression) if own else families.read(entry, expression)


def _read_parameter(entry: dict[str, Any]) -> Parameter:
    kind: Any = values.one_of(entry["kind"], ("population", *_BOUNDS), "a kind of parameter")
    lower, upper = _BOUNDS.get(kind) or values.each(values.number, entry["bounds"])
    if not lower < upper:
        raise Malformed("a parameter's bounds are out of order")
    return Parameter(kind, lower, upper)


def _check_declared(
    parameters: dict[str, Parameter],
    effects: tuple[str, ...],
    pairs: dict[str, tuple[str, ...]],
    cutpoints: dict[str, tuple[str, ...]],
) -> None:
    """Each parameter that is not a population's belongs to exactly one effect, pair of effects or set of cutpoints."""
    members = {
        "sd": [RandomEffect.named(name).sd for name in effects],
        "correlation": list(pairs),
        "cutpoint": [name for names in cutpoints.values() for name in names],
    }
    for kind, names in members.items():
        if sorted(names) != sorted(name for name, parameter in parameters.items() if parameter.kind == kind):
            raise Malformed(f"the parameters of the kind {kind!r} are not those that the model needs")
    ordered = all(effects.index(first) < effects.index(second) for first, second in pairs.values())
    if not ordered or len(set(pairs.values())) < len(pairs) or not all(cutpoints.values()):
        raise Malformed("a correlation or a set of cutpoints is impossible")
