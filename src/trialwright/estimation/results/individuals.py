"""Each subject's estimates and predictions."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from trialwright.data import Data
from trialwright.estimation.search.solving import Solution
from trialwright.expressions.columns import Occasion
from trialwright.expressions.functions import compute
from trialwright.expressions.graph import Value, leaves
from trialwright.families.family import Family
from trialwright.modeling.evaluation import Subjects, distributions, hidden_values, leaf_values, roots_of
from trialwright.modeling.inputs import column_values
from trialwright.modeling.limits import limits_of
from trialwright.modeling.model import Model
from trialwright.modeling.structure import RandomEffect, column


@dataclass(frozen=True, eq=False)
class EmpiricalBayes:
    """What the data say of each subject, in the data's order. Those without observations have NaN."""

    effects: np.ndarray  # (effects, subjects): the mode, in the most probable class
    classes: np.ndarray  # (mixtures, subjects): that class
    probabilities: np.ndarray  # (mixtures, subjects)
    fitted: np.ndarray  # the positions of the subjects with observations


@np.errstate(all="ignore")
def empirical_bayes_of(solution: Solution, subjects: int) -> EmpiricalBayes:
    formula, layout = solution.problem.formula, solution.problem.layout
    modes, shares = solution.modes().detail, solution.optimum.point.shares
    likeliest = shares.argmax(axis=1)
    bits = np.arange(layout.classes) >> np.arange(layout.classes.bit_length() - 1)[:, None] & 1
    effects = formula.factor_values(modes.shared) @ modes.mode[:, np.arange(len(shares)) * layout.classes + likeliest]

    def in_order(values: np.ndarray) -> np.ndarray:
        ordered = np.full((len(values), subjects), np.nan)
        ordered[:, layout.subjects] = values
        return ordered

    return EmpiricalBayes(
        in_order(effects), in_order(bits[:, likeliest]), in_order(bits @ shares.T), np.sort(layout.subjects)
    )


def individuals_table(model: Model, data: Data, estimates: EmpiricalBayes) -> pd.DataFrame:
    structure = model.structure
    columns = dict(zip(structure.individuals, _at_first_observations(model, data, estimates), strict=True))
    for effect, own in _by_occasion(model, data, estimates).items():
        columns |= {f"eta_{effect.name}" + f"[{k + 1}]" * bool(effect.per): values for k, values in enumerate(own)}
    columns |= {f"p_{name}": values for name, values in zip(structure.mixtures, estimates.probabilities, strict=True)}
    return pd.DataFrame(columns, index=data.subjects).iloc[estimates.fitted]


@np.errstate(all="ignore")  # rows that observe nothing may lack a covariate
def _at_first_observations(model: Model, data: Data, estimates: EmpiricalBayes) -> list[Value]:
    """Each individual parameter's value for every subject."""
    roots, subjects = list(model.structure.individuals.values()), fitted_subjects(model, data, estimates)
    subjects = replace(subjects, columns={**subjects.columns, **column_values(roots, data)})
    given = (leaf_values if leaves(roots, "state") else hidden_values)(model, subjects)
    observed = np.flatnonzero(~np.isnan([data.observed(name) for name in model.structure.endpoints]).all(axis=0))
    rows = observed[np.minimum(observed.searchsorted(data.starts[:-1]), len(observed) - 1)]
    return compute(roots, {item: np.broadcast_to(values, len(data))[rows] for item, values in given.items()})


def shrinkage(model: Model, data: Data, estimates: EmpiricalBayes) -> pd.Series:
    shares = {
        effect.name: 1 - pd.Series(own.ravel()).std() / (model.values[effect.sd] or np.nan)
        for effect, own in _by_occasion(model, data, estimates).items()
    }
    return pd.Series(shares, dtype=float, name="shrinkage")


def declared_effects(model: Model) -> list[RandomEffect]:
    """Without the copies for later occasions."""
    return [effect for effect in model.structure.effects if not effect.occasion]


def _by_occasion(model: Model, data: Data, estimates: EmpiricalBayes) -> dict[RandomEffect, np.ndarray]:
    """The modes of each effect as declared, (occasions, subjects), with NaN for an occasion that a subject lacks."""
    effects, found = model.structure.effects, {}
    for effect in declared_effects(model):
        found[effect] = own = estimates.effects[[other.sd == effect.sd for other in effects]]
        if effect.per:
            (occasions,) = column_values([column(Occasion(effect.per))], data).values()
            own[np.arange(len(own))[:, None] > np.fmax.reduceat(occasions, data.starts[:-1])] = np.nan
    return found


def fitted_subjects(model: Model, data: Data, estimates: EmpiricalBayes) -> Subjects:
    """The data's rows with each subject at its own estimates."""
    columns = column_values(roots_of(model), data)
    return Subjects(data.starts, columns, np.nan_to_num(estimates.effects), np.nan_to_num(estimates.classes))


def row_distributions(model: Model, subjects: Subjects) -> dict[str, Family]:
    """Each endpoint's distribution on every row, given the subject's earlier scores."""
    conditionals = model.structure.conditionals
    families = distributions(list(conditionals.values()), leaf_values(model, subjects), int(subjects.starts[-1]))
    return dict(zip(conditionals, families, strict=True))


@np.errstate(all="ignore")  # rows that observe nothing may lack a covariate
def predictions_table(model: Model, data: Data, estimates: EmpiricalBayes) -> pd.DataFrame:
    own = fitted_subjects(model, data, estimates)
    typical = row_distributions(model, replace(own, effects=np.zeros_like(own.effects)))
    keys = data.frame[data.key_columns]
    tables = []
    for name, individual in row_distributions(model, own).items():
        scores = data.observed(name)
        means = {"population": typical[name].expectation(), "individual": individual.expectation()}
        if (limits := limits_of(model, data, name)) is not None:
            scores, means["censored"] = limits.shown(scores), limits.side
        tables.append(keys.assign(endpoint=name, observed=scores, **means)[~np.isnan(scores)])
    return pd.concat(tables)
