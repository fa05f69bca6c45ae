"""The expected value of perfect information, about everything (EVPI) or about some inputs (EVPPI)."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from trialwright.data.names import as_list
from trialwright.decision.draws import by_strategy, column, predictor, same_draws, standard_error
from trialwright.errors import InputError
from trialwright.output.text import Printed, number, printable, table


@dataclass(frozen=True, repr=False)
class Value(Printed):
    """A value for each patient treated, in the units of net benefit, with its standard error.

    After a regression, `unexplained` is the share of the variance of the differences between strategies that it left,
    and `note` says if that puts the value in doubt.
    """

    measure: str
    value: float
    se: float
    method: str
    unexplained: float | None = None
    note: str = ""

    def __str__(self) -> str:
        line = f"{self.measure}: {number(self.value)} (SE {number(self.se, 2)}; {self.method})"
        return printable(f"{line}\n{self.note}".rstrip())


@dataclass(frozen=True, repr=False)
class Values(Printed):
    """Several values of information. `table` has a row for each: measure, of, value, se. `notes` are their notes."""

    table: pd.DataFrame
    notes: tuple[str, ...] = ()

    def __str__(self) -> str:
        return "\n".join([table(self.table, index=False), *map(printable, self.notes)])

    def plot(self) -> Any:
        """Bars, with 95% intervals for the Monte Carlo error."""
        from trialwright.decision.plots import plot_values

        return plot_values(self.table)


def evpi(net_benefit: Any) -> Value:
    """E[max NB] - max E[NB], from a table with a row for each draw and a column for each strategy."""
    gains = gains_over_best(by_strategy(net_benefit).to_numpy().T).max(axis=0)
    return Value("EVPI", float(gains.mean()), standard_error(gains), f"{len(gains):,} draws")


def evppi(net_benefit: Any, inputs: Any, of: Sequence[str] | str) -> Value:
    """The value of knowing the inputs named in `of`, together: E[max E[NB | those]] - max E[NB].

    `inputs` is a table of the same draws. The inner expectation is found by regression, with interactions.
    """
    benefit = by_strategy(net_benefit)
    frame = same_draws(benefit, inputs, "inputs")
    columns = {values.name: values for values in (column(frame, name) for name in as_list(of))}
    if not columns:
        raise InputError("Name at least one input in of=.")
    measure = f"EVPPI of {', '.join(map(str, columns))}"
    return by_regression(measure, benefit, columns.values(), others=frame.shape[1] > len(columns))


def by_regression(measure: str, benefit: pd.DataFrame, columns: Iterable[pd.Series], others: bool) -> Value:
    """The gain from knowing these columns. `others` is whether there are known to be other inputs."""
    from trialwright.decision.regression.expected_gain import value_of_knowing  # SciPy's splines take a while to import

    gain = value_of_knowing(gains_over_best(benefit.to_numpy().T), [predictor(values) for values in columns], others)
    return Value(measure, gain.value, gain.se, f"regression on {len(benefit):,} draws", gain.unexplained, gain.note)


def information(net_benefit: Any, inputs: Any, of: Mapping[str, Sequence[str]] | Sequence[str] | None = None) -> Values:
    """EVPI, and the EVPPI of each input named in `of` (by default all), or of each named group of inputs."""
    benefit = by_strategy(net_benefit)
    frame = same_draws(benefit, inputs, "inputs")
    groups = of if isinstance(of, Mapping) else {name: [name] for name in as_list(frame.columns if of is None else of)}
    partial = [("EVPPI", name, evppi(benefit, frame, members)) for name, members in groups.items()]
    return tabulated([("EVPI", "all inputs", evpi(benefit)), *sorted(partial, key=lambda row: -row[2].value)])


def tabulated(rows: Sequence[tuple[str, str, Value]]) -> Values:
    """A table of (measure, of what, value)."""
    records = [(measure, of, found.value, found.se) for measure, of, found in rows]
    notes = tuple(f"{of}: {found.note}" for _, of, found in rows if found.note)
    return Values(pd.DataFrame(records, columns=["measure", "of", "value", "se"]), notes)


def gains_over_best(benefit: np.ndarray) -> np.ndarray:
    """Net benefit (strategies, draws), less that of the strategy which is best on average."""
    if benefit.shape[1] < 2:
        raise InputError("The value of information needs many draws, not one.")
    return benefit - benefit[benefit.mean(axis=1).argmax()]
