"""The arms of a trial that was read without naming them."""

from collections.abc import Sequence

from trialwright.data import Data, read
from trialwright.data.names import as_list
from trialwright.data.tidy.summary import arm_column


def with_arms(data: Data, covariates: Sequence[str] | None) -> Data:
    """With the arms that `describe` shows, unless there is only one, or their column is asked for as a covariate."""
    if data.arm or (column := arm_column(data)) is None:
        return data
    if column in map(data.column, as_list(covariates)) or len(data.labels(column)[1]) < 2:
        return data
    return read(data, arm=column)
