"""Y as a normal distribution. As NONMEM does when it estimates, Y is taken as linear in the EPSs about 0."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from trialwright.expressions.calculus import ZERO
from trialwright.expressions.graph import Expression, node
from trialwright.nonmem.dataset.events import REPLICATES
from trialwright.nonmem.remarks import Refused
from trialwright.nonmem.stream.estimation import MINUS_2LL, PREDICTION
from trialwright.nonmem.translation.algebra import Names, make, product, rewritten, slope, total
from trialwright.nonmem.translation.parameters import Variances
from trialwright.nonmem.translation.program import Call, call
from trialwright.nonmem.translation.scope import StreamScope
from trialwright.nonmem.translation.symbols import SCORE, Eps, Kept, data_column, found_in, symbol

_RANGES = (("CTLO", "CTUP"), ("YLO", "YUP"))
_MOST_CORRELATED = 30
_OPEN = 1e30  # an end that is not set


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

    def minus_2ll(self) -> Expression:
        """Of the score, without the constant that the OFV leaves out."""
        if self.shared:
            raise Refused("With L2, Y can only be a plain prediction, and the data must decide F_FLAG.")
        return make(
            "add", make("power", self.standardised(SCORE), 2), product(2, make("log", make("absolute", self.sd)))
        )

    def standardised(self, value: Expression) -> Expression:
        return make("divide", make("subtract", value, self.mean), make("absolute", self.sd))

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


def with_ranges(
    y: Expression, y_is: Expression, variables: Mapping[str, Expression], scope: StreamScope
) -> tuple[Expression, Expression]:
    """Y and F_FLAG, where a prediction is truncated (YLO, YUP) or is known only to lie in a range (CTLO, CTUP)."""
    if not any(name in variables for pair in _RANGES for name in pair):
        return y, y_is
    normal, applies = normal_of(y, scope.rows.observed, scope, {}), ZERO
    value = normal.minus_2ll()
    for names, sign in zip(_RANGES, (-2, 2), strict=True):
        ends, is_set = [], ZERO
        for name, open_end in zip(names, (-_OPEN, _OPEN), strict=True):
            end = rewritten([variables.get(name, own := symbol(Kept(name)))], {own: open_end}, {})[0]
            ends.append(make("greater", open_end, 0) if name not in variables else ndtr(normal.standardised(end)))
            is_set = make("logical_or", is_set, make("not_equal", end, open_end))
        inside = make("subtract", *ends[::-1])
        if names[1] in variables:  # ends that are the wrong way round mean outside them
            inside = make("where", make("less", inside, 0), make("add", 1, inside), inside)
        term = product(sign, make("log", inside))
        value = make("where", is_set, term if sign < 0 else make("add", value, term), value)
        applies = make("logical_or", applies, is_set)
    applies = make("logical_and", applies, make("equal", y_is, PREDICTION))
    return make("where", applies, value, y), make("where", applies, MINUS_2LL, y_is)


def _independent(
    variances: Variances, used: dict[int, tuple[Expression, np.ndarray]], groups: np.ndarray
) -> list[tuple[Expression, np.ndarray]]:
    """A block's errors as multiples of independent standard ones, each with the rows that have it."""
    if len(members := list(used)) > _MOST_CORRELATED:
        raise Refused(f"Y can have at most {_MOST_CORRELATED} EPSs of one block.")
    meet = [np.intersect1d(groups[used[i][1]], groups[used[j][1]]).size for i, j in variances.correlated(members)]
    if not (any(meet) or (meet and not len(groups))):  # their correlations have no effect
        return [(product(size, variances.sd(row)), where) for row, (size, where) in used.items()]
    factor, found = variances.factor(members), []
    for k in range(len(members)):
        terms = [(product(used[row][0], factor[i][k]), used[row][1]) for i, row in enumerate(members) if i >= k]
        terms = [(size, where) for size, where in terms if size is not ZERO]
        found.append((total(size for size, _ in terms), np.any([where for _, where in terms], axis=0)))
    return found
