"""`m.seen`, `m.since` and `m.previous` of an event, which look back to the last time that it happened.

A record of 0 says only that it has not. It must start no clock, or a model would depend on how its rows are cut.
"""

from dataclasses import replace

from trialwright.data.names import fold
from trialwright.expressions.columns import Previous, Score, Seen, Since
from trialwright.expressions.functions import where
from trialwright.expressions.graph import Expression, Value, leaf, leaves
from trialwright.families.event import Event
from trialwright.modeling.structure import TIME, Structure, column
from trialwright.modeling.substitution import parts_of, substituted


def past_of(event: str) -> tuple[Expression, Expression]:
    """Two states: whether the event has happened on an earlier row, and when it last did (0 until then)."""
    return leaf("state", f"{event}.happened"), leaf("state", f"{event}.last time")


def remembered(structure: Structure) -> list[str]:
    """The events whose past the model reads."""
    return [name for name in structure.endpoints if past_of(name)[0].label in structure.states]


def with_past_events(structure: Structure) -> Structure:
    """The structure with states in the place of the columns that look back to an event's last record."""
    events = {fold(name): name for name, family in structure.endpoints.items() if isinstance(family, Event)}
    used = leaves(parts_of(replace(structure, calls=())), "column")  # calls are only for printing
    looks = [item for item in used if isinstance(item.label, Seen | Since | Previous)]
    replacements: dict[Expression, Value] = {}
    states: dict[str, Expression] = {}
    for item in looks:
        if name := events.get(fold(item.label.name)):
            (happened, last), now = past_of(name), column(Score(name))
            meanings = {Seen: happened, Previous: 1, Since: where(happened, TIME - last, 0)}
            replacements[item] = meanings[type(item.label)]
            states |= {happened.label: where(now, 1, happened), last.label: where(now, TIME, last)}
    if not replacements:
        return structure
    structure = substituted(structure, replacements)
    return replace(structure, states={**structure.states, **states})
