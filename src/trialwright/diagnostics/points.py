"""Points at which to evaluate a model: a lattice of random effects, and subjects' rows repeated for each point."""

from collections.abc import Mapping

import numpy as np

from trialwright.data.tidy.runs import runs
from trialwright.estimation.likelihood.lattices import lattice_table
from trialwright.expressions.graph import Expression
from trialwright.modeling.evaluation import Subjects


def even_points(count: int, dimensions: int) -> np.ndarray:
    """A lattice that fills the unit cube evenly, (dimensions, count). `count` is a power of 2."""
    table, offsets, _ = lattice_table((True,) * dimensions, count.bit_length() - 1, 1)
    return table[offsets[-1] :, :-1, 0][:count].T + 0.5 / count


def repeated(
    columns: Mapping[Expression, np.ndarray],
    firsts: np.ndarray,
    sizes: np.ndarray,
    effects: np.ndarray,
    classes: np.ndarray,
) -> Subjects:
    """Subjects that each have `sizes` rows of the data from `firsts` on."""
    starts, rows = runs(firsts, sizes)
    return Subjects(starts, {item: values.take(rows) for item, values in columns.items()}, effects, classes)
