"""Fits beside NONMEM's results, under NONMEM's names."""

import math
from collections.abc import Mapping

import numpy as np
import pandas as pd

from trialwright.estimation.results.fit import Fit
from trialwright.nonmem.translation.parameters import Element


def in_nonmem_terms(fit: Fit, elements: list[Element], errors: str) -> pd.DataFrame:
    """By label: the estimate, and its standard error of this kind. Both are NaN for what is unused."""
    evaluated = fit.status.kind == "evaluated"
    covariance = pd.DataFrame() if evaluated else fit.covariance(errors)
    rows = {own.label: _product(own, fit.values, covariance) for own in elements}
    return pd.DataFrame.from_dict(rows, orient="index", columns=["estimate", "se"])


def _product(element: Element, values: Mapping[str, float], covariance: pd.DataFrame) -> tuple[float, float]:
    if element.fixed:
        return element.initial, math.nan
    sizes = np.array([values.get(name, math.nan) for name in element.factors])
    free = [k for k, name in enumerate(element.factors) if name in covariance.index]
    slopes, names = np.array([np.delete(sizes, k).prod() for k in free]), [element.factors[k] for k in free]
    variance = slopes @ covariance.loc[names, names].to_numpy() @ slopes if free else math.nan
    return float(sizes.prod()), math.sqrt(variance) if variance >= 0 else math.nan
