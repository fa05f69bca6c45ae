"""A rule of integration as the node kernel takes it, whether of quadrature or of sampling."""

from dataclasses import dataclass

import numpy as np

from trialwright.estimation.likelihood.problem import Problem
from trialwright.expressions.precision import DOUBLE, Precision


@dataclass(frozen=True, eq=False)
class Rule:
    """The nodes of each unit's components: `batches` vectors of the table, from `offsets`. See `node_kernel`."""

    levels: np.ndarray  # each unit's place in the method's own ladder of ever finer rules
    table: np.ndarray
    offsets: np.ndarray
    batches: np.ndarray
    spans: np.ndarray
    components: np.ndarray | None = None  # for a lattice, rows of `component_sizes`
    shifts: np.ndarray | None = None  # for a lattice, (replicates, effects, units)
    precision: Precision = DOUBLE  # that the sums are computed in


def node_width(problem: Problem, precision: Precision = DOUBLE) -> int:
    """Two registers at a time keep the processor busy while each waits for its last result."""
    return 2 * problem.layout.width * DOUBLE.bits // precision.bits


def as_table(sets: list[np.ndarray], width: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Sets of nodes, each (nodes, effects + 1) with the log weight last, as a table and each set's offset and size."""
    sizes = np.array([-(-len(nodes) // width) for nodes in sets])
    offsets = sizes.cumsum() - sizes
    table = np.empty((sizes.sum() * width, sets[0].shape[1]))
    for nodes, offset, size in zip(sets, offsets, sizes, strict=True):
        table[offset * width : (offset + size) * width] = np.append(nodes[0, :-1], -np.inf)
        table[offset * width : offset * width + len(nodes)] = nodes
    return np.ascontiguousarray(table.reshape(-1, width, table.shape[1]).mT), offsets, sizes


def active_effects(problem: Problem) -> tuple[bool, ...]:
    """The effects that need integrating: not those held at 0, unless a fixed correlation passes through them."""
    model, cells = problem.coordinates.model, problem.formula.factor_cells
    present = map(model.varies, model.structure.effects)
    return tuple(
        own or (sum(j == k for _, j in cells) > 1 and bool(model.fixed & set(model.structure.correlations.values())))
        for k, own in enumerate(present)
    )
