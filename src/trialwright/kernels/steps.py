"""One row's formulas in a loop that carries state, and how derivatives travel through such a loop."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import casadi as ca
from casadi import SX

from trialwright.expressions.lowering import column


@dataclass(frozen=True)
class Step:
    """The symbols that one row's formulas are written in, all columns, and the state that it hands on."""

    shared: SX  # the first entries of a vector that is the same for all subjects
    entries: SX  # others of that vector's entries, which a row loads by position
    positions: tuple[int, ...]  # for each of those, the column that holds its position
    effects: SX  # the same on all of a subject's rows
    columns: SX
    state: SX  # 0 before the first row
    next_state: SX
    resolve: Callable[[Sequence[SX]], list[SX]]  # to apply once all differentiation is done


def differentiate(step: Step, term: SX, others: SX) -> tuple[Step, SX, SX, SX]:
    """Total derivatives in the effects: the gradient and Hessian of `term`, and the Jacobian of `others`.

    They reach a row through its state as well, so the step that is returned also carries those first and second
    derivatives of the state that can differ from 0.
    """
    count = step.effects.numel()
    # The key (k, a, b), with a <= b, is d2 state[k] / d effects[a] d effects[b].
    symbols: dict[tuple[int, ...], SX] = {(k,): step.state[k] for k in range(step.state.numel())}
    formulas = {key: step.next_state[key[0]] for key in symbols}

    def further(key: tuple[int, ...], index: int) -> tuple[int, ...]:
        return key[0], *sorted((*key[1:], index))

    def total(values: SX) -> SX:
        sources = [key for key in symbols if len(key) < 3]
        seeds = SX(len(sources), count)
        for row, key in enumerate(sources):
            for index in range(count):
                if further(key, index) in symbols:
                    seeds[row, index] = symbols[further(key, index)]
        both = ca.jacobian(values, column([step.effects, *(symbols[key] for key in sources)]))
        return ca.densify(both[:, :count] + both[:, count:] @ seeds) if sources else ca.densify(both)

    for order in (1, 2):
        keys = [key for key in symbols if len(key) == order]
        known = None
        while keys and known != len(symbols):
            known = len(symbols)
            slopes = total(column([formulas[key] for key in keys]))
            for row, key in enumerate(keys):
                for index in range(count):
                    if not slopes[row, index].is_zero():
                        symbols.setdefault(further(key, index), SX.sym("tangent"))
                        formulas[further(key, index)] = slopes[row, index]

    gradient = total(term).T
    hessian = ca.tril2symm(ca.tril(total(gradient)))
    wider = replace(step, state=column(list(symbols.values())), next_state=column([formulas[key] for key in symbols]))
    return wider, gradient, hessian, total(others) if others.numel() else SX(0, count)


def adjoints(step: Step, objectives: SX) -> tuple[SX, SX, SX]:
    """For a loop from the last row to the first, which differentiates the sums of the objectives over the rows.

    Returns the symbols of the adjoints that arrive from later rows, the adjoints to hand to the row before, and
    what to differentiate on this row: each objective plus its adjoints times the next state.
    """
    arriving: list[SX] = []
    leaving, totals = [], []
    for objective in ca.vertsplit(objectives):
        symbols: dict[int, SX] = {}
        while True:
            total = objective + sum(symbol * step.next_state[k] for k, symbol in symbols.items())
            reached = ca.which_depends(total, step.state, 1, False) if step.state.numel() else []
            if not (new := [k for k, depends in enumerate(reached) if depends and k not in symbols]):
                break
            symbols |= {k: SX.sym("adjoint") for k in new}
        if symbols:
            arriving += symbols.values()
            leaving.append(ca.gradient(total, column([step.state[k] for k in symbols])))
        totals.append(total)
    return column(arriving), column(leaving), column(totals)
