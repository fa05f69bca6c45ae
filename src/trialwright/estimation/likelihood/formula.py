"""A model's likelihood as one row's formulas, in the terms that kernels are built from."""

import math
from functools import cached_property, lru_cache

import numpy as np

from trialwright.errors import InputError
from trialwright.estimation.likelihood.approximations import APPROXIMATIONS
from trialwright.estimation.likelihood.stacking import CLOSES, OPENS, is_stacked, row_log_likelihood
from trialwright.estimation.likelihood.typical import Typical
from trialwright.expressions.columns import Observed
from trialwright.expressions.functions import where
from trialwright.expressions.graph import Expression, as_expression, walk
from trialwright.expressions.precision import DOUBLE, SINGLE, Precision
from trialwright.expressions.stages import Assign, Stage, when
from trialwright.kernels.routine import Routine
from trialwright.modeling.dynamics.clock import FAULT
from trialwright.modeling.dynamics.doses import Regimen
from trialwright.modeling.dynamics.loop import row_stages
from trialwright.modeling.structure import Structure, column


class Formula(Routine):
    """Minus the log-likelihood of a row, given the random effects eta = factor @ u, where u is standard normal.

    A kernel's shared vector holds the values of `shared`, then the entries of the factor at `factor_cells`.
    For FOCEI, `moments` has each endpoint's mean and standard deviation in turn.
    """

    def __init__(
        self,
        before: tuple[Stage, ...],
        results: tuple[Expression, ...],
        after: Assign,
        effects: tuple[Expression, ...],
        factor_cells: tuple[tuple[int, int], ...],
        stacked: bool,
        method: str,
        precision: Precision = DOUBLE,
    ) -> None:
        super().__init__(before, results, after, effects, precision)
        self._given = before, results, after, effects, factor_cells, stacked, method
        self.effects, self.factor_cells, self.stacked = len(effects), factor_cells, stacked
        self.term, self.moments = -self.results[0], self.results[1:, 0]
        self.method, self.uses_information = method, len(results) > 1
        self.effort = 20 if self.repeats else 1  # roughly, of a row against a plain one, to decide on threads

    @cached_property
    def in_single(self) -> "Formula":
        """The same, for a kernel in single precision."""
        return Formula(*self._given, SINGLE)

    def factor_values(self, shared: np.ndarray) -> np.ndarray:
        matrix = np.zeros((self.effects, self.effects))
        for cell, entry in zip(self.factor_cells, shared[len(self.shared) :], strict=True):
            matrix[cell] = entry
        return matrix

    @cached_property
    def is_quadratic(self) -> bool:
        """Whether the log-likelihood is a quadratic in the random effects, so that Laplace's formula is exact."""
        states: dict[Expression, int] = {}
        while True:
            degrees: dict[Expression, int] = {}
            for item in walk([*self.roots, *(value for _, value in self.assignments)]):
                degrees[item] = states.get(item) or _degree(item, [degrees[part] for part in item.arguments])
            higher = {
                state: degrees[value] for state, value in self.assignments if degrees[value] > states.get(state, 0)
            }
            if not higher:
                return degrees[self.roots[0]] <= 2
            states |= higher


def _degree(item: Expression, arguments: list[int]) -> int:
    """The degree of a polynomial in the random effects; 3 stands for anything beyond a quadratic."""
    if not any(arguments) or item.operation == "held":
        return int(item.operation == "effect")
    match item.operation:
        case "add" | "subtract" | "negative":
            return max(arguments)
        case "multiply":
            return min(sum(arguments), 3)
        case "divide" if not arguments[1]:
            return arguments[0]
        case "power":
            return min(arguments[0] * int(item.arguments[1].label), 3)
        case "where" | "lookup" if not arguments[0]:
            return max(arguments)
    return 3


_formula = lru_cache(maxsize=128)(Formula)


@lru_cache(maxsize=256)
def formula_of(structure: Structure, method: str = "laplace", regimen: Regimen | None = None) -> Formula:
    """Models that trace to the same graph share one formula, and so its kernels."""
    method = method if method in APPROXIMATIONS else _start_of_true_likelihood(structure)
    approximation, copied = APPROXIMATIONS[method], dict[Expression, Expression]()
    solving = row_stages(structure.compartments, regimen or Regimen(), structure.starts_at_zero)
    before, faults = (*structure.integrals, *solving), [FAULT] if solving else []
    if not approximation.interaction:
        typical = Typical(structure, before, approximation.is_linear)
        if approximation.is_linear:
            before, faults = typical.before, typical.values(faults)
        else:
            before, faults = (*before, *typical.before), [*faults, *typical.values(faults)]
        structure, copied = typical.structure(), typical.following
    moments = _moments(structure, method) if approximation.uses_information else []
    stacked = is_stacked(structure) and not moments
    term, following = row_log_likelihood(structure, stacked), structure.following() | copied
    for fault in faults:
        term = term + where(fault, math.nan, 0)
    if stacked:
        before = (when(OPENS, *before),)
        following = {state: where(CLOSES, value, state) for state, value in following.items()}
    effects, cells = tuple(effect.leaf for effect in structure.effects), _factor_cells(structure)
    return _formula(before, (term, *moments), Assign.of(following), effects, cells, stacked, method)


def _start_of_true_likelihood(structure: Structure) -> str:
    """FOCEI is as good a start as Laplace's approximation, and spares a solver its second derivatives."""
    normal = all(family.normal_moments() for family in structure.conditionals.values())
    return "focei" if normal and structure.compartments else "laplace"


def _moments(structure: Structure, method: str) -> list[Expression]:
    moments: list[Expression] = []
    for name, family in structure.conditionals.items():
        if (normal := family.normal_moments()) is None:
            raise InputError(
                f"method={method!r} needs normal endpoints, and {name} is {type(family).__name__}. Use the default "
                "method, or method='laplace' as NONMEM does."
            )
        observed = column(Observed(name))
        moments += [as_expression(where(observed, moment, idle)) for moment, idle in zip(normal, (0, 1), strict=True)]
    return moments


def _factor_cells(structure: Structure) -> tuple[tuple[int, int], ...]:
    """The lower triangle of each set of effects that correlations connect, row by row."""
    effects = structure.effect_names
    sets = {name: {name} for name in effects}
    for first, second in structure.correlations:
        joined = sets[first] | sets[second]
        sets |= dict.fromkeys(joined, joined)
    return tuple((i, j) for i, name in enumerate(effects) for j in range(i + 1) if effects[j] in sets[name])
