"""What a model with events asks of its data."""

from collections.abc import Mapping

import numpy as np

from trialwright.data import Data
from trialwright.errors import InputError
from trialwright.expressions.columns import Input, Number
from trialwright.expressions.graph import as_expression, leaves
from trialwright.families.event import Event
from trialwright.families.family import arguments_of
from trialwright.modeling.hazards.accumulation import events_of
from trialwright.modeling.hazards.records import (
    check_at_risk,
    check_single,
    event_records,
    first_events,
    up_to_last_record,
)
from trialwright.modeling.structure import Structure


def check_events(structure: Structure, data: Data, entries: Mapping[str, np.ndarray]) -> None:
    """`entries` has each row's time of entry, for the events that have one."""
    for name, event in events_of(structure).items():
        records = event_records(data, name)
        if not event.repeated:
            check_single(data, name, records, "write tw.Event(..., repeated=True)")
        _check_columns(structure, name, event, data, records)
        begins = np.maximum(entries.get(name, 0), 0)
        check_at_risk(data, name, (records == 1) & (data.times <= begins), "the entry" if name in entries else "time 0")
        if event.interval:
            _check_intervals(name, data, records)
        if event.is_terminal:
            _check_follow_up(structure, name, data, records)
    if events_of(structure) and (resets := np.setdiff1d(np.flatnonzero(data.dosing.reset), data.starts)).size:
        raise data.error(
            lambda place: (
                f"There is a reset in {place(int(resets[0]))}, but an event's time at risk cannot start again. Make "
                "each period a subject, or give the periods their true times and no reset."
            )
        )


def _check_columns(structure: Structure, name: str, event: Event, data: Data, records: np.ndarray) -> None:
    """The hazard reads its columns on every row up to the last record, and not only on the records."""
    hazards = [as_expression(part) for part in (event.hazard, event.cumulative_hazard) if part is not None]
    endpoints = set(map(data.column, structure.endpoints))
    for item in leaves(arguments_of(event), "column"):
        if not isinstance(item.label, Input):
            continue
        own = data.column(item.label.name)
        if own == data.time and isinstance(item.label, Number) and item in set(leaves(hazards, "column")):
            raise InputError(
                f"The hazard of {name} reads the column {own}, which has one value a row. Call that argument of the "
                "model `time`, which is the same column but runs on between rows."
            )
        if own in endpoints:
            raise InputError(
                f"The hazard of {name} reads {own}, which is known only at its visits. Use its last value, "
                f"m.previous({item.label.name!r}), or its latent value."
            )
        data.require(own, up_to_last_record(data.starts, records) & (data.times > 0))


def _check_intervals(name: str, data: Data, records: np.ndarray) -> None:
    rows = np.flatnonzero(~np.isnan(records))
    empty = (np.diff(data.times[rows]) == 0) & (np.diff(data.row_subjects[rows]) == 0) & (records[rows[1:]] == 1)
    if empty.any():
        row = int(rows[1:][empty.argmax()])
        raise data.error(
            lambda place: (
                f"{data.column(name)} is 1 in {place(row, name)}, at the same time as the record before, so the event "
                "has no interval to fall in. Put the 1 at the first visit that found it, or that the subject missed."
            )
        )


def _check_follow_up(structure: Structure, name: str, data: Data, records: np.ndarray) -> None:
    firsts = first_events(data, records)
    ended = data.times > np.append(data.times, np.inf)[firsts]
    for other in structure.endpoints:
        if (late := ended & ~np.isnan(data.observed(other))).any():
            row = int(late.argmax())
            raise data.error(
                lambda place: (
                    f"{data.column(other)} is observed in {place(row, other)}, after the end of follow-up: "  # noqa: B023
                    f"{data.column(name)} is 1 in {place(int(firsts[row]), name)}. If follow-up goes on after that "  # noqa: B023
                    "event, write tw.Event(..., ends_follow_up=False). If not, correct or drop the later rows."
                )
            )
