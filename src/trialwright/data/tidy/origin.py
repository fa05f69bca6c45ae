"""What reading knew about the source, kept so that later checks can speak in the user's terms."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd


@dataclass(frozen=True, eq=False)
class Origin:
    name: str = "the data"
    # In a long source: the column that named each row's endpoint, and the one that held its value.
    long: tuple[str, str] | None = None
    # For each endpoint of a long source, the source's row behind each tidy row.
    rows: Mapping[str, pd.Index] = field(default_factory=dict)
    # The column that each endpoint's baseline was taken from, and which tidy rows were made to hold baselines.
    baselines: Mapping[str, str] = field(default_factory=dict)
    added: np.ndarray | None = None
    # For each column, the first row that had a value in it but was left out for having no time.
    untimed: Mapping[str, object] = field(default_factory=dict)
    # The names that an SPSS or Stata file gives to each column's numeric codes.
    value_labels: Mapping[str, Mapping[float, str]] = field(default_factory=dict)
    # Whether `Data.from_first_row` has set the clock, as it then must for other data that the same fit is to meet.
    from_first_row: bool = False
    # The file's own labels for columns and endpoints.
    titles: Mapping[str, str] = field(default_factory=dict)
    # The columns whose numbers are codes, by how they were stored or by `factors=`.
    factors: frozenset[str] = frozenset()
    # The columns in which a value such as -99 may be a code for a missing one, and that value.
    suspected_codes: Mapping[str, float] = field(default_factory=dict)
    # See `Data.population`.
    population: tuple[str, ...] = ()
    selection_names_subjects: bool = False

    def for_copy(self, name: str) -> "Origin":
        """The origin of other rows with the same columns, such as those of a simulated trial."""
        return Origin(name, value_labels=self.value_labels, titles=self.titles, factors=self.factors)

    def take(self, positions: np.ndarray) -> "Origin":
        """The origin of these tidy rows."""
        rows = {name: index[positions] for name, index in self.rows.items()}
        return replace(self, rows=rows, added=None if self.added is None else self.added[positions])
