"""The limits of a model's censored endpoints on the rows of a data set."""

from dataclasses import dataclass

import numpy as np

from trialwright.data import Data
from trialwright.data.names import fold
from trialwright.data.tidy.censoring import ABOVE, BELOW, is_mark, mark_columns
from trialwright.expressions.columns import Input, Score
from trialwright.expressions.functions import compute
from trialwright.expressions.graph import Expression, Value, as_expression, leaves
from trialwright.families.censored import Censored
from trialwright.families.censored_ranges import OPEN
from trialwright.families.family import arguments_of
from trialwright.modeling.inputs import column_values
from trialwright.modeling.model import Model
from trialwright.modeling.structure import column


@dataclass(frozen=True, eq=False)
class Limits:
    """One endpoint's, with an entry for each row."""

    side: np.ndarray  # BELOW or ABOVE where the score is censored, else 0
    lower: np.ndarray  # the range in which a censored score lies
    upper: np.ndarray
    below: np.ndarray  # the limits that another score on the row would have met; infinite where there is none
    above: np.ndarray

    def take(self, rows: np.ndarray) -> "Limits":
        return Limits(**{name: values[rows] for name, values in vars(self).items()})

    def shown(self, scores: np.ndarray) -> np.ndarray:
        """The scores, with its limit for each that is censored."""
        return np.where(self.side == BELOW, self.upper, np.where(self.side == ABOVE, self.lower, scores))


def limits_of(model: Model, data: Data, name: str) -> Limits | None:
    """None unless the endpoint is `Censored`. Where the model gives no limit, the data's least strict one stands in."""
    if not isinstance(family := model.structure.conditionals[name], Censored):
        return None
    score, observed = column(Score(name)), ~np.isnan(data.observed(name))
    under, over, *ends = _on_rows([*family.sides(score), *family.bounds(score), *family.limits()], model, data)
    lower, upper, below, above = (np.where(abs(end) < OPEN, end, np.copysign(np.inf, end)) for end in ends)
    under, over = observed & (under != 0), observed & (over != 0)
    if family.below is None and under.any():
        below = upper[under].min()
    if family.above is None and over.any():
        above = lower[over].max()
    return Limits(
        BELOW * under + ABOVE * over, lower, upper, np.where(under, upper, below), np.where(over, lower, above)
    )


def normal_records(model: Model, data: Data) -> int:
    """How many scores count by a normal density."""
    count = 0
    for name, family in model.structure.conditionals.items():
        (is_normal,) = _on_rows([family.is_normal_record(column(Score(name)))], model, data)
        count += int(np.count_nonzero(is_normal[~np.isnan(data.observed(name))]))
    return count


def with_simulated_marks(model: Model, data: Data, recorded: bool) -> Data:
    """Data whose scores have just been simulated, with the marks of the old scores gone and those of the new made."""
    endpoints = model.structure.endpoints
    censored = [name for name, family in endpoints.items() if isinstance(family, Censored) and recorded]
    if any(map(is_mark, data.frame.columns.tolist())):
        read = leaves(arguments_of(list(endpoints.values())), "column")
        kept = {fold(item.label.name) for item in read if isinstance(item.label, Input)}
        # The columns of one endpoint go first, and those that they stood in for after them.
        for _ in range(2):
            stale = {mark for name in endpoints for mark in mark_columns(data, data.column(name)).values()}
            data = data.without_columns([mark for mark in stale if fold(mark) not in kept])
    found = {name: limits_of(model, data, name) for name in censored}
    marks = {f"{data.column(name)}_CENS": limits.side for name, limits in found.items() if limits is not None}
    return data.with_columns(**marks) if marks else data


def _on_rows(values: list[Value], model: Model, data: Data) -> list[np.ndarray]:
    roots = [as_expression(value) for value in values]
    given: dict[Expression, Value] = {item: model.values[item.label] for item in leaves(roots, "parameter")}
    return [np.broadcast_to(own, len(data)) for own in compute(roots, given | column_values(roots, data))]
