"""A model as text."""

import math
from collections.abc import Mapping, Set
from dataclasses import MISSING, fields, is_dataclass
from typing import Any

from trialwright.expressions.graph import Expression, is_constant, leaf, node, walk
from trialwright.expressions.printing import formulas
from trialwright.families.family import arguments_of
from trialwright.modeling.occasions import is_by_occasion
from trialwright.modeling.structure import FIRST_ROW, Compartment, Structure
from trialwright.output.text import number, printable


def equations(structure: Structure) -> list[str]:
    """The model's definitions, states and distributions, a line each."""
    arguments = arguments_of(list(structure.endpoints.values()))
    arguments += [*arguments_of(structure.declared_compartments), *structure.outputs.values()]
    parts = walk([*arguments, *structure.mixtures.values(), *structure.states.values()])
    opened = [item for item in parts if _is_state(item, structure)]
    initial = {item.arguments[2].label: item.arguments[1] for item in opened}
    roots = [*arguments, *structure.mixtures.values(), *initial.values(), *(structure.states[name] for name in initial)]
    bare = {item: leaf("state", item.arguments[2].label) for item in opened}
    bare |= {item: item.arguments[1] for item in parts if is_by_occasion(item)}
    shown = _as_shown([*roots, *(item for item, _ in structure.names)], dict(structure.calls) | bare)
    names = {item: name for item, (_, name) in zip(shown[len(roots) :], structure.names, strict=True)}
    names |= {item: f"{name}_i" for item, name in names.items() if name in structure.parameters}
    definitions, texts = formulas(shown[: len(roots)], names)
    text_of = dict(zip(roots, texts, strict=True))

    return [
        *(
            f"{name} ~ Bernoulli({text_of[probability]}), per subject"
            for name, probability in structure.mixtures.items()
        ),
        *(f"{name} = {text}" for name, text in definitions.items()),
        *(
            f"{name} starts at {text_of[start]}; next row's = {text_of[structure.states[name]]}"
            for name, start in initial.items()
        ),
        *(_equation(compartment, text_of) for compartment in structure.declared_compartments),
        *(f"output {name} = {text_of[item]}" for name, item in structure.outputs.items() if text_of[item] != name),
        *(f"{name} ~ {_call(family, text_of)}" for name, family in structure.endpoints.items()),
    ]


def _is_state(item: Expression, structure: Structure) -> bool:
    """Whether it is what `m.state` gave."""
    parts = item.arguments
    return (
        item.operation == "where"
        and parts[0] is FIRST_ROW
        and parts[2].operation == "state"
        and parts[2].label in structure.states
    )


def _equation(compartment: Compartment, text_of: Mapping[Expression, str]) -> str:
    usual = {
        "initial": 0,
        "lag": 0,
        "bioavailability": 1,
        "rate": math.nan,
        "duration": math.nan,
        "added": 0,
        "kept": 1,
    }
    given = {name: getattr(compartment, name) for name in usual}
    further = [
        f"{name} {text_of[item]}"
        for name, item in given.items()
        if item is not None and not is_constant(item, usual[name])
    ]
    return "; ".join([f"d {compartment.name} / dt = {text_of[compartment.derivative]}", *further])


def _as_shown(roots: list[Expression], forms: Mapping[Expression, Expression]) -> list[Expression]:
    """The roots with some parts in another form, whose own arguments are parts too."""
    shown: dict[Expression, Expression] = {}
    for item in walk(roots):
        form = forms.get(item, item)
        shown[item] = node(form.operation, [shown.get(part, part) for part in form.arguments], form.label)
    return [shown[root] for root in roots]


def _call(item: Any, text_of: Mapping[Expression, str]) -> str:
    if isinstance(item, Expression):
        return text_of[item]
    if isinstance(item, tuple):
        parts = [_call(part, text_of) for part in item]
        return f"[{', '.join(parts if len(parts) <= 4 else [parts[0], '...', parts[-1]])}]"
    if not is_dataclass(item):
        return number(item, 6) if isinstance(item, float) else repr(item)
    parts = [
        ("" if field.default is MISSING else f"{field.name}=") + _call(value, text_of)
        for field in fields(item)
        if (value := getattr(item, field.name)) is not field.default
    ]
    return f"{type(item).__name__}({', '.join(parts)})"


def describe(structure: Structure, values: Mapping[str, float], fixed: Set[str]) -> str:
    lines = [f"Model {structure.name}", *(f"  {line}" for line in equations(structure))]
    if structure.effects:
        lines.append("  Each eta_<name> is normal between subjects, with mean 0 and standard deviation sd_<name>.")
    by_occasion = [effect for effect in structure.effects if effect.per and not effect.occasion]
    lines += [f"  eta_{effect.name} is drawn anew for each {effect.per}." for effect in by_occasion]
    lines.append("Parameters")
    width = max(map(len, values), default=0)
    for name, value in values.items():
        parameter = structure.parameters[name]
        remarks = ["fixed"] if name in fixed else []
        if parameter.kind == "population":
            bounds = (("above", parameter.lower), ("below", parameter.upper))
            remarks += [f"{side} {bound:g}" for side, bound in bounds if math.isfinite(bound)]
        shown = "from data" if math.isnan(value) else number(value)
        lines.append(f"  {name:<{width}}  {shown:>10}  {', '.join(remarks)}".rstrip())
    return printable("\n".join(lines))
