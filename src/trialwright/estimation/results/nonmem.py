"""A fit's estimates under NONMEM's names."""

import numpy as np
import pandas as pd

from trialwright.estimation.results.individuals import declared_effects
from trialwright.expressions.graph import Expression, as_expression, is_constant, leaves
from trialwright.families.censored import uncensored
from trialwright.families.family import arguments_of
from trialwright.modeling.model import Model


def nonmem_table(model: Model, covariance: pd.DataFrame) -> pd.DataFrame:
    """THETA in the order of declaration, OMEGA and SIGMA as variances and covariances; errors by the delta method.

    An effect that varies between occasions has one OMEGA, which NONMEM would repeat as SAME.
    """
    structure, values = model.structure, model.values
    sigmas = _residual_sds(model)
    thetas = [name for name, item in structure.parameters.items() if item.kind in ("population", "cutpoint")]
    thetas = [name for name in thetas if name not in sigmas]
    # Each entry is a product of parameters.
    products = {f"THETA({k})": (name, [name]) for k, name in enumerate(thetas, start=1)}
    for i, row in enumerate(declared_effects(model), start=1):
        for j, other in enumerate(declared_effects(model)[: i - 1], start=1):
            if correlation := structure.correlations.get((other.name, row.name)):
                products[f"OMEGA({i},{j})"] = f"{other.name}, {row.name}", [other.sd, row.sd, correlation]
        products[f"OMEGA({i},{i})"] = f"{row.name}, per {row.per}" if row.per else row.name, [row.sd] * 2
    products |= {f"SIGMA({k},{k})": (name, [name] * 2) for k, name in enumerate(sigmas, start=1)}

    rows = {}
    for label, (meaning, factors) in products.items():
        sizes = np.array([values[name] for name in factors])
        free = [k for k, name in enumerate(factors) if name in covariance.index]
        slopes, names = np.array([np.delete(sizes, k).prod() for k in free]), [factors[k] for k in free]
        variance = slopes @ covariance.loc[names, names].to_numpy() @ slopes if free else np.nan
        rows[label] = meaning, sizes.prod(), np.sqrt(variance)
    return pd.DataFrame.from_dict(rows, orient="index", columns=["name", "estimate", "se"])


def _residual_sds(model: Model) -> list[str]:
    """The parameters that are the standard deviation of an independent normal error, and nothing else."""
    sds, others = [], list(model.structure.carried())
    for family in map(uncensored, model.structure.endpoints.values()):
        moments = family.normal_moments()
        sds += [as_expression(moments[1])] if moments else []
        others += [argument for argument in arguments_of(family) if not moments or argument is not moments[1]]
    elsewhere = {item.label for item in leaves(others, "parameter")}
    return list(dict.fromkeys(name for sd in sds for name in _scales(sd, elsewhere, squared=False)))


def _scales(item: Expression, elsewhere: set[str], squared: bool) -> list[str]:
    """The parameters that multiply a standard deviation or, if `squared`, whose squares multiply a variance's terms."""
    parts = item.arguments
    match item.operation:
        case "parameter" if not squared and item.label not in elsewhere:
            return [item.label]
        case "multiply":
            first, second = (_scales(part, elsewhere, squared) for part in parts)
            return [] if first and second else first + second
        case "divide" | "absolute":
            return _scales(parts[0], elsewhere, squared)
        case "sqrt" if not squared:
            return _scales(parts[0], elsewhere, True)
        case "power" if squared and is_constant(parts[1], 2):
            return _scales(parts[0], elsewhere, False)
        case "add" if squared:
            return [name for part in parts for name in _scales(part, elsewhere, True)]
    return []
