"""A model's likelihood as one row's formulas, in the terms that kernels are built from."""

from functools import cached_property, lru_cache

import casadi as ca
import numpy as np
from casadi import SX

from trialwright.errors import InputError
from trialwright.estimation.likelihood.stacking import is_stacked, row_log_likelihood
from trialwright.expressions.columns import Observed
from trialwright.expressions.functions import where
from trialwright.expressions.graph import Expression, as_expression, leaf, walk
from trialwright.expressions.lowering import column, lower
from trialwright.expressions.rewriting import of_data, prepared
from trialwright.kernels.steps import Step, differentiate
from trialwright.modeling import structure as structures
from trialwright.modeling.structure import Structure


class Formula:
    """Minus the log-likelihood of a row, given the random effects eta = factor @ u, where u is standard normal.

    A kernel's shared vector holds the values of `shared`, then the entries of the factor at `factor_cells`.
    Its rows hold the values of `columns`, which the data alone decide and are computed once.
    """

    def __init__(
        self,
        term: Expression,
        states: tuple[tuple[str, Expression], ...],
        moments: tuple[Expression, ...],
        effects: tuple[str, ...],
        factor_cells: tuple[tuple[int, int], ...],
        stacked: bool,
    ) -> None:
        self.effects, self.factor_cells, self.stacked = len(effects), factor_cells, stacked
        self.carries_state, self.uses_information = bool(states), bool(moments)
        roots = prepared([term, *(following for _, following in states), *moments])
        self._roots, self._state_leaves = roots, [leaf("state", name) for name, _ in states]

        parts = walk(roots, stop=lambda item: of_data(item) or _is_loaded(item))
        parameters = [item for item in parts if item.operation == "parameter"]
        loads = [item for item in parts if _is_loaded(item)]
        self.shared, offsets = list(parameters), {}
        for table in dict.fromkeys(item.arguments[1:] for item in loads):
            offsets[table] = len(self.shared)
            self.shared += table
        # For each entry that a row loads: the index into its table, and the table's offset and size.
        self.loads = [(item.arguments[0], offsets[item.arguments[1:]], len(item.arguments) - 1) for item in loads]
        self.columns = [item for item in parts if of_data(item)]

        groups = {
            "shared": parameters,
            "entries": loads,
            "effects": [leaf("effect", name) for name in effects],
            "columns": self.columns,
            "state": self._state_leaves,
        }
        symbols = {item: SX.sym(name) for name, items in groups.items() for item in items}
        vectors = {name: column([symbols[item] for item in items]) for name, items in groups.items()}
        vectors["columns"] = column([vectors["columns"], SX.sym("positions", len(loads))])
        lowered = lower(roots, symbols)
        self.term, self._moments = -lowered.formulas[0], lowered.formulas[1 + len(states) :, 0]
        self.step = Step(
            positions=tuple(range(len(self.columns), len(self.columns) + len(loads))),
            next_state=lowered.formulas[1 : 1 + len(states), 0],
            resolve=lowered.resolve,
            **vectors,
        )

    @cached_property
    def derivatives(self) -> tuple[Step, SX, SX, SX]:
        """A step that carries derivatives too; the term's gradient and Hessian in eta; and the curvature to use.

        That is the Hessian or, for FOCEI, its expectation: (d mean d mean' + 2 d sd d sd') / sd^2.
        """
        step, gradient, hessian, slopes = differentiate(self.step, self.term, self._moments)
        if not self.uses_information:
            return step, gradient, hessian, hessian
        information = SX.zeros(self.effects, self.effects)
        for k in range(0, self._moments.numel(), 2):
            in_mean, in_sd = (slopes[k + part, :] / self._moments[k + 1] for part in (0, 1))
            information += in_mean.T @ in_mean + 2 * in_sd.T @ in_sd
        return step, gradient, hessian, information

    def factor(self, entries: SX) -> SX:
        """The factor, (effects, effects), from its entries in the shared vector."""
        matrix = SX(self.effects, self.effects)
        for cell, entry in zip(self.factor_cells, ca.vertsplit(entries), strict=True):
            matrix[cell] = entry
        return matrix

    def factor_values(self, shared: np.ndarray) -> np.ndarray:
        matrix = np.zeros((self.effects, self.effects))
        for cell, entry in zip(self.factor_cells, shared[len(self.shared) :], strict=True):
            matrix[cell] = entry
        return matrix

    @cached_property
    def is_quadratic(self) -> bool:
        """Whether the log-likelihood is a quadratic in the random effects, so that Laplace's formula is exact."""
        states = dict.fromkeys(self._state_leaves, 0)
        while True:
            degrees: dict[Expression, int] = {}
            for item in walk(self._roots):
                degrees[item] = (
                    states[item] if item in states else _degree(item, [degrees[part] for part in item.arguments])
                )
            following = {state: degrees[root] for state, root in zip(states, self._roots[1:], strict=False)}
            if list(following.values()) == list(states.values()):
                return degrees[self._roots[0]] <= 2
            states = following


def _degree(item: Expression, arguments: list[int]) -> int:
    """The degree of a polynomial in the random effects; 3 stands for anything beyond a quadratic."""
    if not any(arguments):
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


def _is_loaded(item: Expression) -> bool:
    """Whether it picks, by the data, from a table that the parameters decide."""
    if item.operation != "lookup" or "parameter" not in item.kinds:
        return False
    return of_data(item.arguments[0]) and all(entry.kinds <= {"parameter"} for entry in item.arguments[1:])


_formula = lru_cache(maxsize=128)(Formula)


@lru_cache(maxsize=256)
def formula_of(structure: Structure, focei: bool = False) -> Formula:
    """Models that trace to the same graph share one formula, and so its kernels."""
    moments: list[Expression] = []
    for name, family in structure.conditionals.items() if focei else ():
        if (normal := family.normal_moments()) is None:
            raise InputError(f"method='focei' needs normal endpoints, and {name} is {type(family).__name__}.")
        observed = structures.column(Observed(name))
        moments += [as_expression(where(observed, moment, idle)) for moment, idle in zip(normal, (0, 1), strict=True)]
    stacked = is_stacked(structure) and not focei
    term, states = row_log_likelihood(structure, stacked), tuple(structure.states.items())
    return _formula(term, states, tuple(moments), structure.effect_names, _factor_cells(structure), stacked)


def _factor_cells(structure: Structure) -> tuple[tuple[int, int], ...]:
    """The lower triangle of each set of effects that correlations connect, row by row."""
    effects = structure.effect_names
    sets = {name: {name} for name in effects}
    for first, second in structure.correlations:
        joined = sets[first] | sets[second]
        sets |= dict.fromkeys(joined, joined)
    return tuple((i, j) for i, name in enumerate(effects) for j in range(i + 1) if effects[j] in sets[name])
