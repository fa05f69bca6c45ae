"""THETA, OMEGA and SIGMA as a model's parameters: values, standard deviations and correlations."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np

from trialwright.expressions.calculus import ONE, ZERO
from trialwright.expressions.graph import Expression, as_expression, leaf
from trialwright.nonmem.remarks import Refused
from trialwright.nonmem.stream.initials import Block, Theta
from trialwright.nonmem.translation.algebra import make, product, total
from trialwright.nonmem.translation.naming import Register, from_comment

_LEAST_EIGENVALUE = 1e-8
_DIGITS = 10  # of a standard deviation: more than any stream gives, and short enough to read


@dataclass(frozen=True, eq=False)
class Variances:
    """A block of OMEGA or SIGMA, with those that are the SAME as it."""

    block: Block
    names: list[str]  # of its rows
    starts: list[int]  # the number, from 1, of the first row of each copy

    def numbers(self, row: int) -> list[int]:
        return [start + row for start in self.starts]

    def sd_name(self, row: int) -> str:
        return f"sd_{self.names[row]}"

    def correlation_name(self, row: int, other: int) -> str:
        return f"corr_{self.names[min(row, other)]}_{self.names[max(row, other)]}"

    def correlated(self, rows: Sequence[int]) -> list[tuple[int, int]]:
        """The pairs among these. A covariance that starts at 0 stays there."""
        return [pair for pair in combinations(rows, 2) if self.block.covariance[pair]]

    def sd(self, row: int) -> Expression:
        variance = self.block.covariance[row, row]
        return (
            as_expression(variance) if self.block.fixed and variance in (0, 1) else leaf("parameter", self.sd_name(row))
        )

    def correlation(self, row: int, other: int) -> Expression:
        return leaf("parameter", self.correlation_name(row, other)) if self.block.covariance[row, other] else ZERO

    def factor(self, rows: Sequence[int]) -> list[list[Expression]]:
        """The lower Cholesky factor of these rows' covariance."""
        root: list[list[Expression]] = []
        for i, row in enumerate(rows):
            own: list[Expression] = []
            for j, other in enumerate(rows[:i]):
                left = make("subtract", self.correlation(row, other), total(map(product, own, root[j])))
                own.append(make("divide", left, root[j][j]))
            root.append([*own, make("sqrt", make("subtract", ONE, total(make("power", each, 2) for each in own)))])
        return [[product(self.sd(row), each) for each in own] for row, own in zip(rows, root, strict=True)]

    def values(self, covariance: np.ndarray) -> dict[str, float]:
        """The parameters for this block. Rounded entries are drawn in until the block is positive definite."""
        sds = np.sqrt(np.maximum(np.diag(covariance), 0))
        correlation = np.divide(covariance, np.outer(sds, sds), out=np.eye(len(sds)), where=np.outer(sds, sds) > 0)
        correlation /= 1 + max(_LEAST_EIGENVALUE - np.linalg.eigvalsh(correlation)[0], 0)
        found = {self.correlation_name(*pair): float(correlation[pair]) for pair in self.correlated(range(len(sds)))}
        found = {self.sd_name(row): float(sd) for row, sd in enumerate(sds)} | found
        return {name: float(f"{value:.{_DIGITS}g}") for name, value in found.items()}


@dataclass(frozen=True)
class Element:
    """One of NONMEM's estimates, which is the product of these parameters."""

    label: str  # such as OMEGA(2,1)
    name: str
    factors: tuple[str, ...]
    initial: float
    fixed: bool


class Parameters:
    def __init__(
        self, thetas: list[Theta], omega: list[Block], sigma: list[Block], labels: Mapping[tuple[str, int], str]
    ) -> None:
        self.thetas, self._labels, self._register = thetas, labels, Register()
        self.omega, self.sigma = self._variances("ETA", omega), self._variances("EPS", sigma)
        written = [self._name("THETA", k, theta.label, theta.comment) for k, theta in enumerate(thetas, start=1)]
        self.theta_names = [self._register.new(name, k) for k, name in enumerate(written, start=1)]
        self.subscripts = {("THETA", theta.label.upper()): k for k, theta in enumerate(thetas, start=1)}
        for array, blocks in (("ETA", omega), ("EPS", sigma)):
            rows = [label for block in blocks for label in block.labels]
            self.subscripts |= {(array, label.upper()): k for k, label in enumerate(rows, start=1)}

    def _name(self, array: str, number: int, label: str, comment: str) -> str:
        written = from_comment(label) or from_comment(comment) or from_comment(self._labels.get((array, number), ""))
        return written or f"{array.lower()}{number}"

    def _variances(self, array: str, blocks: list[Block]) -> list[Variances]:
        found: list[Variances] = []
        start = 1
        for block in blocks:
            if block.same:
                found[-1].starts.append(start)
            else:
                rows = enumerate(zip(block.labels, block.comments, strict=True), start=start)
                names = [self._register.new(f"sd_{self._name(array, k, *texts)}", k)[3:] for k, texts in rows]
                found.append(Variances(block, names, [start]))
            start += len(block)
        return found

    def new_effect(self, name: str, number: int) -> str:
        return self._register.new(f"sd_{name}", number)[3:]

    def theta(self, number: int) -> Expression:
        if not 1 <= number <= len(self.thetas):
            raise Refused(f"$THETA gives no THETA({number}).")
        return leaf("parameter", self.theta_names[number - 1])

    def locate(self, matrix: str, number: int) -> tuple[Variances, int, int]:
        """The block of "OMEGA" or "SIGMA" that has this row; which copy of it; and the row within that."""
        for variances in self.omega if matrix == "OMEGA" else self.sigma:
            for copy, start in enumerate(variances.starts):
                if 0 <= number - start < len(variances.block):
                    return variances, copy, number - start
        raise Refused(f"${matrix} gives no initial value for {'ETA' if matrix == 'OMEGA' else 'EPS'}({number}).")

    def covariance(self, matrix: str, first: int, second: int) -> Expression:
        (own, copy, row), (other, other_copy, column) = (self.locate(matrix, number) for number in (first, second))
        if first == second:
            return make("power", own.sd(row), 2)
        alike = own is other and copy == other_copy
        return product(own.correlation(row, column), own.sd(row), own.sd(column)) if alike else ZERO

    @cached_property
    def initial(self) -> dict[str, float]:
        """Every parameter's value, whether or not the model comes to use it."""
        return self.values({element.label: element.initial for element in self.elements()})

    @cached_property
    def bounds(self) -> dict[str, tuple[float, float]]:
        found = {name: (0.0, math.inf) if name.startswith("sd_") else (-1.0, 1.0) for name in self.initial}
        return found | {name: (own.lower, own.upper) for name, own in zip(self.theta_names, self.thetas, strict=True)}

    @cached_property
    def fixed(self) -> set[str]:
        return {element.factors[-1] for element in self.elements() if element.fixed}

    def values(self, estimates: Mapping[str, float]) -> dict[str, float]:
        """From NONMEM's estimates, by their labels."""
        found = {}
        for k, (name, theta) in enumerate(zip(self.theta_names, self.thetas, strict=True), start=1):
            found[name] = min(max(estimates[f"THETA({k})"], theta.lower), theta.upper)
        for matrix, blocks in (("OMEGA", self.omega), ("SIGMA", self.sigma)):
            for variances in blocks:
                rows = range(variances.starts[0], variances.starts[0] + len(variances.block))
                block = [[estimates.get(f"{matrix}({max(i, j)},{min(i, j)})", 0.0) for j in rows] for i in rows]
                found |= variances.values(np.array(block))
        return found

    def elements(self) -> Iterator[Element]:
        """In NONMEM's order, without the blocks that are the SAME as another and the covariances that stay 0."""
        for k, (name, theta) in enumerate(zip(self.theta_names, self.thetas, strict=True), start=1):
            yield Element(f"THETA({k})", name, (name,), theta.value, theta.fixed)
        for matrix, blocks in (("OMEGA", self.omega), ("SIGMA", self.sigma)):
            for own in blocks:
                for row, column in np.transpose(np.tril_indices(len(own.block))).tolist():
                    value, factors = own.block.covariance[row, column], (own.sd_name(row), own.sd_name(column))
                    label = f"{matrix}({own.starts[0] + row},{own.starts[0] + column})"
                    if row == column:
                        yield Element(label, own.names[row], factors, value, own.block.fixed)
                    elif value:
                        name = f"{own.names[column]}, {own.names[row]}"
                        yield Element(
                            label, name, (*factors, own.correlation_name(row, column)), value, own.block.fixed
                        )
