"""The design strategy of enrolling only subjects with a minimum number of trials."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from trialwright.data.names import as_list
from trialwright.errors import InputError
from trialwright.output.text import Printed, printable, table
from trialwright.rates.checks import whole
from trialwright.rates.distributions.sizes import LARGEST_LAMBDA
from trialwright.rates.planning.formula import Formula
from trialwright.rates.planning.methods import Method
from trialwright.rates.planning.options import make_plan
from trialwright.rates.planning.plan import Plan
from trialwright.rates.planning.power import solve
from trialwright.seeds import Seed

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class Screening(Printed):
    """`table` has a row for each minimum size; see `screening`."""

    plan: Plan
    target: float
    table: pd.DataFrame
    notes: tuple[str, ...]

    def plot(self) -> "Figure":
        """The numbers enrolled and screened against the minimum size."""
        from trialwright.rates.planning.plots import screening

        return screening(self.table)

    def __str__(self) -> str:
        heading = f"Subjects needed for a power of {self.target:g}, by the fewest trials that a subject must have"
        return printable("\n".join([heading, "", table(self.table, index=False), "", str(self.plan), *self.notes]))


def screening(
    *,
    minimum_sizes: Iterable[int] | None = None,
    power: float = 0.8,
    method: str = "auto",
    replicates: int = 10_000,
    seed: Seed = None,
    **options: Any,
) -> Screening:
    """For each minimum size, how many subjects must be enrolled, and how many screened to find them.

    The table has the share `eligible`, their `mean_size`, the numbers `enrolled` and `screened` in all, and both
    relative to those with no such rule, before rounding. Those screened are counted among the subjects that
    `cluster_size` describes, so not among any who have no trials. Without `minimum_sizes` it shows up to six, while
    1% are eligible. The other arguments are those of `sample_size`.
    """
    plan = make_plan(**options)
    if minimum_sizes is None:
        first = plan.analysis.minimum_size
        minimum_sizes = [size for size in range(first, first + 6) if _eligible(plan, size) >= 0.01]
    rows, notes = [], list(plan.notes)
    for given in as_list(minimum_sizes):
        minimum = whole("A minimum size", given, 1, LARGEST_LAMBDA)
        if not (eligible := _eligible(plan, minimum)):
            raise InputError(f"No subject would have {minimum} trials or more.")
        selective = plan.at_least(minimum)
        size = solve(Method(selective, method, replicates, seed), power)
        notes.extend(size.notes)
        relative = Formula(selective).unit_variance / Formula(plan).unit_variance
        rows.append(
            {
                "minimum_size": minimum,
                "eligible": eligible,
                "mean_size": np.average([arm.sizes.mean for arm in selective.arms], weights=[1, plan.allocation]),
                "enrolled": size.n,
                "screened": math.ceil(round(size.n / eligible, 9)),
                "relative_enrolled": relative,
                "relative_screened": relative / eligible,
            }
        )
    return Screening(plan, power, pd.DataFrame(rows), tuple(dict.fromkeys(notes)))


def _eligible(plan: Plan, minimum: int) -> float:
    """The number enrolled over the number screened, when each arm is filled from its own subjects."""
    if plan.halves:
        return plan.halves.share_at_least(minimum)
    shares = [arm.sizes.share_at_least(minimum) for arm in plan.arms]
    return (1 + plan.allocation) / (1 / shares[0] + plan.allocation / shares[1]) if all(shares) else 0.0
