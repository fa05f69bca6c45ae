"""A model's events among virtual patients, who are all followed from time 0 to the end."""

from dataclasses import replace

from trialwright.families.event import Event
from trialwright.modeling.hazards.accumulation import events_of
from trialwright.modeling.model import Model
from trialwright.modeling.tracing import with_endpoints


def from_time_zero(model: Model, *, all_stay: bool = False) -> Model:
    """Without delayed entry; and, if `all_stay`, without any risk of the events that end follow-up."""
    if not (events := events_of(model.structure)):
        return model
    changed = {
        name: Event(0.0) if all_stay and event.is_terminal else replace(event, entry=None)
        for name, event in events.items()
    }
    return replace(model, structure=with_endpoints(model.structure, {**model.structure.endpoints, **changed}))
