"""What a subject's loop does on a row before it observes: assignments to its state, some of them repeated."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from trialwright.expressions.graph import Expression, Value, as_expression


@dataclass(frozen=True)
class Assign:
    """Gives these states new values, all at once. With `exact`, a jump such as a floor falls as it does in NumPy.

    `unless_zero` is one of the states. Where it is set to 0, all that have derivatives keep their values, and the
    formulas that they would have had may be undefined.
    """

    states: tuple[Expression, ...]
    values: tuple[Expression, ...]
    exact: bool = True
    unless_zero: Expression | None = None

    @classmethod
    def of(
        cls, changes: Mapping[Expression, Value], exact: bool = True, unless_zero: Expression | None = None
    ) -> "Assign":
        kept = {state: as_expression(value) for state, value in changes.items() if value is not state}
        return cls(tuple(kept), tuple(kept.values()), exact, unless_zero)


@dataclass(frozen=True)
class While:
    """Repeats the body for each subject for as long as the condition holds for it, or at most `once`."""

    condition: Expression
    body: tuple["Stage", ...]
    once: bool = False


Stage = Assign | While


def when(condition: Value, *body: Stage) -> While:
    """Unlike a `where`, it costs nothing on a row where the condition holds for none of the subjects at hand."""
    return While(as_expression(condition), body, once=True)


def flattened(stages: Iterable[Stage]) -> Iterator[Stage]:
    for stage in stages:
        yield stage
        if isinstance(stage, While):
            yield from flattened(stage.body)


def expressions_in(stages: Sequence[Stage]) -> list[Expression]:
    return [
        item
        for stage in flattened(stages)
        for item in (stage.values if isinstance(stage, Assign) else [stage.condition])
    ]
