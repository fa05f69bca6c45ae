"""Who stops treatment, when and why, and whether they are still seen afterwards."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from numbers import Real
from typing import Any

from trialwright.errors import InputError
from trialwright.simulation.dropout import Dropout, Leaving, as_dropout

STOPPED, REASON = "stopped", "reason"  # the columns of a simulated trial
TIME_OFF = "time_off"  # the column by which a model says for itself what follows stopping
DROPOUT = "dropout"  # the reason of those who leave while on treatment


@dataclass(frozen=True)
class Stopping:
    """One reason for stopping treatment. Afterwards a subject has no doses, and the model sees the control's columns.

    share, score, hazard_ratio, reference: as in `tw.Dropout`. `share` may also be a function of a visit that gives the
        probability of stopping before the next.
    followed: the share of those who stop that still comes to the visits.
    """

    share: Any
    score: str | None = None
    hazard_ratio: float = 1.0
    reference: float | None = None
    _: KW_ONLY
    followed: float = 1.0

    def __post_init__(self) -> None:
        if not (isinstance(self.followed, Real) and 0 <= self.followed <= 1):
            raise InputError(f"followed= is the share that stays in the trial, from 0 to 1, not {self.followed!r}.")
        _ = self.rule  # checks the rest

    @property
    def rule(self) -> Leaving:
        if (self.score, self.hazard_ratio, self.reference) == (None, 1, None) and self.share is not None:
            return as_dropout(self.share)  # type: ignore[return-value]
        return Dropout(self.share, self.score, self.hazard_ratio, self.reference)

    def __str__(self) -> str:
        return f"{'by a function of the visit' if callable(self.rule) else self.rule}; {self.followed:.0%} followed"


def by_reason(stopping: Any) -> dict[str, Stopping]:
    """From any form that `stopping=` takes."""
    given = stopping if isinstance(stopping, Mapping) else {"stopped treatment": stopping}
    return {str(reason): own if isinstance(own, Stopping) else Stopping(own) for reason, own in given.items()}
