"""Y as a normal distribution. As NONMEM does when it estimates, Y is taken as linear in the EPSs about 0."""

from dataclasses import dataclass

import numpy as np

from trialwright.expressions.graph import Expression, node
from trialwright.nonmem.dataset.events import REPLICATES
from trialwright.nonmem.translation.algebra import ZERO, Names, make, product, rewritten, slope, total
from trialwright.nonmem.translation.parameters import Variances
from trialwright.nonmem.translation.program import Call, call
from trialwright.nonmem.translation.scope import StreamScope
from trialwright.nonmem.translation.symbols import Eps, data_column, found_in


@dataclass(frozen=True, eq=False)
class Normal:
    mean: Expression
    own: list[Expression]  # the sizes of independent standard normal errors
    shared: list[Expression]  # and of those that the observations of one L2 record have in common
    is_linear: bool  # in the EPSs

    @property
    def sd(self) -> Expression:
        if len(self.own) < 2:
            return self.own[0] if self.own else ZERO
        return node("sqrt", [total(node("power", [size, make("add", 1, 1)]) for size in self.own)])

    def family(self) -> Call:
        if not self.shared:
            return call("tw.Normal", self.mean, self.sd)
        return call(
            "tw.Normal", self.mean, self.sd, serial=call("tw.SharedErrors", self.shared, data_column(REPLICATES))
        )


def normal_of(y: Expression, rows: np.ndarray, scope: StreamScope, names: Names) -> Normal:
    errors = dict(sorted(found_in([y], Eps).items(), key=lambda pair: pair[1].number))
    slopes = [slope(y, error) for error in errors]
    mean, *sizes = rewritten([y, *slopes], dict.fromkeys(errors, 0), names)
    needs = scope.rows.needs([(y, rows)])
    blocks: dict[tuple[Variances, int], dict[int, tuple[Expression, np.ndarray]]] = {}
    for (error, label), size in zip(errors.items(), sizes, strict=True):
        variances, copy, row = scope.parameters.locate(scope.matrix_of_errors, label.number)
        if size is not ZERO and (needs[error].any() or not len(rows)):
            blocks.setdefault((variances, copy), {})[row] = size, needs[error]

    groups = scope.rows.columns.get(REPLICATES, np.arange(len(rows))).astype(np.intp)
    own, shared = list[Expression](), list[Expression]()
    for (variances, _), used in blocks.items():
        for size, where in _independent(variances, used, groups):
            (shared if np.bincount(groups[where], minlength=1).max() > 1 else own).append(size)
    return Normal(mean, own, shared, not found_in(slopes, Eps))


def _independent(
    variances: Variances, used: dict[int, tuple[Expression, np.ndarray]], groups: np.ndarray
) -> list[tuple[Expression, np.ndarray]]:
    """A block's errors as multiples of independent standard ones, each with the rows that have it."""
    members = list(used)
    meet = [np.intersect1d(groups[used[i][1]], groups[used[j][1]]).size for i, j in variances.correlated(members)]
    if not (any(meet) or (meet and not len(groups))):  # their correlations have no effect
        return [(product(size, variances.sd(row)), where) for row, (size, where) in used.items()]
    factor, found = variances.factor(members), []
    for k in range(len(members)):
        terms = [(product(used[row][0], factor[i][k]), used[row][1]) for i, row in enumerate(members) if i >= k]
        terms = [(size, where) for size, where in terms if size is not ZERO]
        found.append((total(size for size, _ in terms), np.any([where for _, where in terms], axis=0)))
    return found
