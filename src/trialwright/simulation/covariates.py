"""Values drawn for each subject: from a distribution, or resampled from a table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from trialwright.data import Data
from trialwright.errors import InputError
from trialwright.simulation.pilot_doses import dose_item_names
from trialwright.simulation.visits import call_rule


def sample(name: str, source: Any, size: int, generator: np.random.Generator) -> np.ndarray:
    """From a SciPy distribution, a function (generator, size), levels' shares, a list to resample, or a constant."""
    if hasattr(source, "rvs"):
        return np.asarray(source.rvs(size=size, random_state=generator))
    if hasattr(source, "icdf"):
        return np.asarray(source.icdf(generator.random(size)))
    if callable(source):
        return call_rule(f"The function for {name}", size, source, generator, size)
    if isinstance(source, Mapping):
        shares = np.array([share if isinstance(share, Real) else np.nan for share in source.values()], dtype=float)
        if (shares < 0).any() or not abs(shares.sum() - 1) < 1e-6:
            raise InputError(f"The shares of the levels of {name} must sum to 1, not {list(source.values())}.")
        return generator.choice(np.array(list(source)), size, p=shares / shares.sum())
    if isinstance(source, Real | str):
        return np.full(size, source)
    if isinstance(source, Sequence | np.ndarray | pd.Series) and np.ndim(source) == 1 and len(source):
        return generator.choice(np.asarray(source), size)
    raise InputError(
        f"{name} needs a SciPy distribution, a function (generator, size), a mapping from levels to shares, a list to "
        f"resample or a constant, not {source!r}."
    )


def constant_within(values: pd.Series, groups: np.ndarray) -> bool:
    """Whether each group has one value. Gaps do not count."""
    return bool(values.groupby(groups).nunique().max() <= 1)


def subject_table(data: Data, without: Sequence[str] = ()) -> pd.DataFrame:
    """A row for each subject, with the columns that never change within one."""
    frame, left_out = data.frame, {*data.subject, data.time, *data.endpoints, *without}
    names = [name for name in frame if name not in left_out and constant_within(frame[name], data.row_subjects)]
    return frame[names].groupby(data.row_subjects).first()


@dataclass(frozen=True, eq=False)
class Covariates:
    """Whole rows of `table` are resampled, which keeps its columns' correlations. Each of `sources` is drawn alone."""

    table: Mapping[str, np.ndarray]
    sources: Mapping[str, Any]

    @classmethod
    def of(cls, given: Any) -> "Covariates":
        table: dict[str, np.ndarray] = {}
        sources: dict[str, Any] = {}
        for part in given if isinstance(given, list | tuple) else [] if given is None else [given]:
            if isinstance(part, Data):
                part = subject_table(part, [*arm_columns(part), "AMT", "EVID", "MDV", *dose_item_names(part)])
            if isinstance(part, pd.DataFrame) and len(part) and not table:
                table = {str(name): column.to_numpy() for name, column in part.items()}
            elif isinstance(part, Mapping):
                sources |= part
            else:
                raise InputError(
                    "covariates= takes a mapping of distributions, one table of subjects, or both in a list."
                )
        return cls({name: values for name, values in table.items() if name not in sources}, sources)

    @property
    def names(self) -> list[str]:
        return [*self.table, *self.sources]

    def levels(self, name: str) -> np.ndarray | None:
        """Every value that a covariate can have, where that is known."""
        source = self.table.get(name, self.sources.get(name))
        return np.array(list(source)) if isinstance(source, Mapping | list | tuple | np.ndarray | pd.Series) else None

    def draw(self, size: int, generator: np.random.Generator) -> dict[str, np.ndarray]:
        drawn = {}
        if self.table:
            rows = generator.integers(len(next(iter(self.table.values()))), size=size)
            drawn = {name: values[rows] for name, values in self.table.items()}
        return drawn | {name: sample(name, source, size, generator) for name, source in self.sources.items()}


def arm_columns(data: Data, arms: np.ndarray | None = None) -> list[str]:
    """The columns that tell arms apart, as doses and exposures do, and as no covariate does in a randomised trial.

    Such a column has one value in each arm; or it is 0 throughout one arm, and for at most a fifth of the subjects of
    another. `arms` is a code for each row; by default that of `data.arm`.
    """
    if arms is None and data.arm is None:
        return []
    codes = data.labels(data.arm)[0] if arms is None and data.arm else np.asarray(arms)
    frame, found = data.frame, []
    for name in frame:
        if name in (*data.subject, data.time, *data.endpoints) or frame[name].nunique() < 2:
            continue
        if constant_within(frame[name], codes):
            found.append(name)
        elif not data.is_text(name):
            exposed = np.logical_or.reduceat(np.nan_to_num(data.numbers(name)) != 0, data.starts[:-1])
            shares = pd.Series(exposed).groupby(codes[data.starts[:-1]]).mean()
            if shares.min() == 0 and shares.max() >= 0.8:
                found.append(name)
    return found
