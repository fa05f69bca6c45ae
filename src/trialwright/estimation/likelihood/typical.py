"""A second copy of a subject's loop, at random effects of 0, for the approximations that have no interaction."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from trialwright.expressions.calculus import ZERO, derivatives_along
from trialwright.expressions.columns import Score
from trialwright.expressions.functions import where
from trialwright.expressions.graph import Expression, as_expression, leaf, leaves, substitute
from trialwright.expressions.rewriting import prepared
from trialwright.expressions.stages import Assign, Stage, While, flattened
from trialwright.families.censored import Censored
from trialwright.families.family import Family, map_arguments
from trialwright.families.gaussian import Gaussian
from trialwright.modeling.structure import Structure, column
from trialwright.modeling.tracing import with_endpoints


def _copy(state: Expression) -> Expression:
    return leaf("state", ("typical", state.label))


def _change(item: Expression) -> Expression:
    return leaf("state", ("change", item.operation, item.label))


class Typical:
    """With `is_linear` the copy also carries each state's change, to first order, under the true random effects."""

    def __init__(self, structure: Structure, before: Sequence[Stage], is_linear: bool) -> None:
        self._structure, self._is_linear = structure, is_linear
        self._effects = [effect.leaf for effect in structure.effects]
        self._changes = {effect: _change(effect) for effect in self._effects} if is_linear else {}
        after = Assign.of(structure.following())
        assignments = [stage for stage in flattened([*before, after]) if isinstance(stage, Assign)]
        while new := {
            state: _change(state)
            for stage in (assignments if is_linear else ())
            for state, change in zip(stage.states, self._first_order(stage.values), strict=True)
            if change is not ZERO and state not in self._changes
        }:
            self._changes |= new
        self.before, last = tuple(map(self._stage, before)), self._assign(after)
        self.following = dict(zip(last.states, last.values, strict=True))

    def values(self, roots: Sequence[Expression]) -> list[Expression]:
        """In the copy."""
        changes = set(self._changes.values())
        replacements = {state: _copy(state) for state in leaves(roots, "state") if state not in changes}
        for effect in self._effects:
            replacements |= {effect: ZERO, _change(effect): effect}
        return substitute(roots, replacements)

    def _first_order(self, roots: Sequence[Expression]) -> list[Expression]:
        return derivatives_along(prepared(roots), self._changes)

    def _stage(self, stage: Stage) -> Stage:
        if isinstance(stage, Assign):
            return self._assign(stage)
        return While(self.values([stage.condition])[0], tuple(map(self._stage, stage.body)), stage.once)

    def _assign(self, stage: Assign) -> Assign:
        moving = {
            state: value for state, value in zip(stage.states, stage.values, strict=True) if state in self._changes
        }
        return replace(
            stage,
            states=(*map(_copy, stage.states), *map(_change, moving)),
            values=tuple(self.values([*stage.values, *self._first_order(list(moving.values()))])),
            unless_zero=None if stage.unless_zero is None else _copy(stage.unless_zero),
        )

    def structure(self) -> Structure:
        """With the normal endpoints' errors, and if it is linear their means, from the copy."""
        endpoints = self._structure.endpoints
        return with_endpoints(self._structure, {name: self._family(name, own) for name, own in endpoints.items()})

    def _family(self, name: str, family: Family) -> Family:
        if isinstance(family, Censored):
            return replace(family, distribution=self._family(name, family.distribution))
        if not isinstance(family, Gaussian):
            return family
        mean, sd = map(as_expression, family.normal_moments())
        changed: dict[str, Any] = {"sd": self.values([sd])[0]}
        changed["serial"] = map_arguments(family.process(), lambda part: self.values([part])[0])
        # The probability of a censored value is a likelihood like any other, and keeps its interaction.
        changed["sd"] = where(
            self._structure.conditionals[name].is_normal_record(column(Score(name))), changed["sd"], sd
        )
        if self._is_linear:
            typical, change = self.values([mean, *self._first_order([mean])])
            changed[family.location] = typical + change
        return replace(family, **changed)  # type: ignore[type-var]
