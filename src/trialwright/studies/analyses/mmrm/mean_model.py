"""The fixed effects: from terms of variables to a design, and to the weights of least-squares means."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np

from trialwright.data.names import counted, listed
from trialwright.errors import InputError
from trialwright.studies.analyses.mmrm.variables import Variable

Product = tuple[Variable, ...]
_MOST_COLUMNS = 5500  # of terms x visits, and of coefficients x visits: the sides of the largest matrices
_MOST_TERMS = 400


@dataclass(frozen=True, eq=False)
class MeanModel:
    """Of the subjects who are analysed.

    Each block is a product of variables, in which a factor has an indicator for each level but its first. It has one
    set of coefficients, or one for each visit. A block that changes within subjects has a term for each visit.
    """

    blocks: Mapping[Product, bool]  # whether it has coefficients for each visit
    values: Mapping[Variable, np.ndarray]  # (subjects, 1 or visits): numbers, or positions in `levels`
    levels: Mapping[Variable, np.ndarray]  # of a factor's own, those that these subjects have
    seen: np.ndarray  # (subjects, visits)
    arm: Variable

    @classmethod
    def of(
        cls, terms: Sequence[Product], arm: Variable, visit: Variable, used: np.ndarray, seen: np.ndarray
    ) -> "MeanModel":
        """`used` says which subjects are analysed, and `seen` which of their visits have a score."""
        blocks = _blocks(terms, visit)
        values, levels = {}, {}
        for variable in dict.fromkeys([arm, *(variable for block in blocks for variable in block)]):
            own = variable.values[used]
            if variable is arm:
                levels[arm], own = np.arange(len(arm.levels or ())), own.astype(np.int64)
            elif variable.levels is not None:
                levels[variable] = np.bincount(own[~np.isnan(own)].astype(np.int64)).nonzero()[0]
                own = levels[variable].searchsorted(np.fmax(own, 0))
            else:
                # Centred, it keeps its digits. That is the same model if it has each product without it too.
                centre = np.nanmean(own) if variable.changes else own.mean()
                own = np.where(np.isnan(own), centre, own) - centre * _may_centre(variable, blocks)
            values[variable] = own
        model = cls(blocks, values, levels, seen, arm)
        model.check_size()
        return model

    def _width(self, block: Product) -> int:
        return math.prod(len(self.levels[variable]) - 1 for variable in block if variable in self.levels)

    def _copies(self, block: Product) -> int:
        return self.seen.shape[1] if any(variable.changes for variable in block) else 1

    def check_size(self) -> None:
        visits = self.seen.shape[1]
        terms = sum(self._width(block) * self._copies(block) for block in self.blocks)
        count = sum(self._width(block) * (visits if by_visit else 1) for block, by_visit in self.blocks.items())
        if terms > _MOST_TERMS or max(terms, count) * visits > _MOST_COLUMNS:
            raise InputError(
                f"The model cannot take {terms:,} terms at {counted(visits, 'visit')}. Look for a column with many "
                f"levels among {listed(variable.name for variable in self.values)}."
            )

    def _coded(self, variable: Variable, values: np.ndarray) -> np.ndarray:
        """With a last axis for its columns."""
        if variable not in self.levels:
            return values[..., None]
        return (values[..., None] == np.arange(1, len(self.levels[variable]))) * 1.0

    def terms(self, arm: int | None = None) -> np.ndarray:
        """(subjects, terms); with `arm`, as if everybody were in that one."""
        values = self.values if arm is None else {**self.values, self.arm: np.full((1, 1), arm)}
        parts = [_product(block, lambda own: self._coded(own, values[own])) for block in self.blocks]
        terms, first = np.empty((len(self.seen), sum(math.prod(part.shape[1:]) for part in parts))), 0
        for part in parts:
            terms[:, first : (first := first + math.prod(part.shape[1:]))] = part.reshape(len(part), -1)
        return terms

    @cached_property
    def free(self) -> np.ndarray:
        """Which terms have a coefficient for each visit."""
        return np.repeat(list(self.blocks.values()), [self._width(own) * self._copies(own) for own in self.blocks])

    def span(self) -> np.ndarray:
        """(terms x visits, coefficients): 1 where a term has that coefficient at that visit."""
        visits, cells, columns, terms, count = self.seen.shape[1], list[int](), list[int](), 0, 0
        for block, by_visit in self.blocks.items():
            width, changes = self._width(block), self._copies(block) > 1
            for k in range(width):
                cells += [(terms + k + changes * width * visit) * visits + visit for visit in range(visits)]
                columns += [count + by_visit * visit for visit in range(visits)]
                count = columns[-1] + 1
            terms += width * self._copies(block)
        span = np.zeros((terms * visits, count))
        span[cells, columns] = 1
        return span

    def cells(self, weights: str, fixed: Mapping[Variable, int] | None = None) -> np.ndarray:
        """(arms, terms, visits): the terms' values in each least-squares mean.

        With "equal" weights a factor's levels count alike, and a number is at its mean over the scores. With "observed"
        each term is averaged over the scores. `fixed` holds some factors at one level.
        """
        arms, visits = len(self.levels[self.arm]), self.seen.shape[1]
        shares = self.seen / self.seen.sum()

        def averaged(columns: np.ndarray) -> np.ndarray:
            """The axes are arm, visit of the mean, subject, visit of the score, and column."""
            if columns.shape[2:4] == (1, 1):
                return columns
            own = shares if columns.shape[3] > 1 else shares.sum(axis=1, keepdims=True)
            flat = columns.reshape(*columns.shape[:2], own.size, columns.shape[-1])
            return (own.ravel() @ flat)[:, :, None, None]

        def columns(variable: Variable) -> np.ndarray:
            values = self.values[variable]
            if fixed and variable in fixed:
                return self._coded(variable, np.full((1, 1, 1, 1), fixed[variable]))
            if variable is self.arm:
                return self._coded(variable, np.arange(arms).reshape(-1, 1, 1, 1))
            if variable.changes and (values == values[0]).all():
                return self._coded(variable, values[0].reshape(1, -1, 1, 1))
            if variable in self.of_arm:
                return self._coded(variable, self.of_arm[variable].reshape(-1, 1, 1, 1))
            if weights == "observed":
                return self._coded(variable, values[None, None])
            if variable in self.levels:
                return np.full((1, 1, 1, 1, len(self.levels[variable]) - 1), 1 / len(self.levels[variable]))
            return averaged(values[None, None, :, :, None])

        cells, first = np.empty((arms, len(self.free), visits)), 0
        for block in self.blocks:
            part = averaged(_product(block, columns, axes=5))[:, :, 0, 0].mT
            for _ in range(self._copies(block)):
                cells[:, first : (first := first + part.shape[1])] = part
        return cells

    @cached_property
    def of_arm(self) -> dict[Variable, np.ndarray]:
        """In a model without the arm itself, the variables that stand for it, such as a dose; and each arm's value."""
        if any(self.arm in block for block in self.blocks):
            return {}
        found, arms = {}, self.values[self.arm][:, 0]
        for variable, values in self.values.items():
            (own := np.full(len(self.levels[self.arm]), np.nan))[arms] = values[:, 0]
            if variable is not self.arm and not variable.changes and (own[arms] == values[:, 0]).all():
                found[variable] = own
        return found

    def empty_cell(self, terms: Sequence[Product], visit: Variable) -> str | None:
        """Names a combination of levels without a score, in any interaction of factors with the arm or the visit."""
        subjects, visits = np.nonzero(self.seen)
        for term in sorted(terms, key=len):
            factors = [own for own in term if own.levels is not None and (own is visit or not own.changes)]
            if self.arm not in factors and visit not in factors:
                continue
            codes = [visits if own is visit else self.values[own][subjects, 0] for own in factors]
            levels = [np.arange(self.seen.shape[1]) if own is visit else self.levels[own] for own in factors]
            filled = np.zeros([len(own) for own in levels], dtype=bool)
            filled[tuple(codes)] = True
            if not filled.all():
                cell = zip(factors, levels, np.argwhere(~filled)[0], strict=True)
                return " and ".join(f"{own.name} {(own.levels or ())[known[k]]}" for own, known, k in cell)
        return None


def _blocks(terms: Sequence[Product], visit: Variable) -> dict[Product, bool]:
    """A term with a column for every cell of its factors spans the blocks of all subsets of those factors."""
    order = {variable: k for k, variable in enumerate(dict.fromkeys(own for term in terms for own in term))}
    blocks: dict[Product, bool] = {}
    for term in terms:
        others = sorted({own for own in term if own is not visit}, key=order.__getitem__)
        factors = [own for own in others if own.levels is not None]
        for count in range(len(factors), -1, -1):
            for dropped in combinations(factors, count):
                block = tuple(own for own in others if own not in dropped)
                blocks[block] = blocks.get(block, False) or visit in term
    return blocks


def _may_centre(variable: Variable, blocks: Mapping[Product, bool]) -> bool:
    rests = ((tuple(own for own in block if own is not variable), by_visit) for block, by_visit in blocks.items())
    return all(rest in blocks and blocks[rest] >= by_visit for rest, by_visit in rests)


def _product(block: Product, columns: Callable[[Variable], np.ndarray], axes: int = 3) -> np.ndarray:
    """Each column of each variable times each of the others'."""
    product = columns(block[0]) if block else np.ones((1,) * axes)
    for variable in block[1:]:
        pairs = product[..., None] * columns(variable)[..., None, :]
        product = pairs.reshape(*pairs.shape[:-2], pairs.shape[-2] * pairs.shape[-1])
    return product
