"""Individual model averaging (Chasseloup, Tessier and Karlsson 2021)."""

import math
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from trialwright.data import Data
from trialwright.errors import InputError
from trialwright.estimation.comparison.common_basis import on_common_draws
from trialwright.estimation.fitting import fit as fit_model
from trialwright.estimation.results.fit import Fit
from trialwright.expressions.columns import Input, Membership, Number
from trialwright.expressions.functions import where
from trialwright.expressions.graph import Expression, leaf, leaves, walk
from trialwright.expressions.rewriting import of_data
from trialwright.modeling.evaluation import roots_of
from trialwright.modeling.inputs import on_rows
from trialwright.modeling.model import Model
from trialwright.modeling.structure import Parameter, Structure, column
from trialwright.modeling.substitution import substituted
from trialwright.studies.analyses.analysis import Finding, sides, tail
from trialwright.studies.analyses.model_tests import ModelTest
from trialwright.studies.analyses.nulls import live_leaves
from trialwright.studies.analyses.visit_scores import arms_of

_CLASS, _WEIGHT, _SHARE, _TREATED = "drug model", "arm weight", "treated share", "treated by allocation"


@dataclass(frozen=True, eq=False, kw_only=True)
class ModelAveraging(ModelTest):
    """Each subject is a mixture of the model on placebo and on drug, and the test is whether the arm tells which.

    With a share r treated, the drug model has weight r + (1 - r) w for the treated and r (1 - w) for controls, and
    w = 0 is tested. The parameters in `null` are estimated under both hypotheses, so what they make up for in a wrong
    placebo model earns no credit. The estimate is w times the drug's parameter. The model must treat all active arms
    alike.
    """

    arm: str | None = None
    control: Any = None

    def fitted(self) -> None:
        return None

    def needs_calibration(self) -> None:
        return None

    def analyse(self, data: Data) -> Finding:
        title = self.title("Individual model averaging") + sides(self.alternative)
        treated = arms_of(data, self.arm, self.control, directed=True).codes > 0
        share, data = float(treated.mean()), data.with_columns(**{_TREATED: treated[data.row_subjects] * 1.0})
        # The weights stay probabilities down to this w. It is rounded so that trials of like shares compile once.
        least = min(share / (1 - share), (1 - share) / share)
        structure = _mixed(self.model.structure, self._by_arm(data), -(math.floor(20 * least) / 20 or least))
        plain = fit_model(self.model, data, "laplace")
        start = Model(structure, {**plain.values, _WEIGHT: 0.8, _SHARE: share}, self.model.fixed | {_SHARE})

        def best(*starts: Model) -> Fit:
            return max((fit_model(own, data, "laplace") for own in starts), key=_merit)

        # Under the null the drug model can explain either side of the placebo model, so there are two maxima.
        limits = structure.parameters
        mirrored = {
            name: np.clip(2 * value - plain.values[name], limits[name].lower, limits[name].upper)
            for name, value in self.null.items()
        }
        held = start.fix({_WEIGHT: 0})
        null = best(held, held.update(mirrored))
        full = best(start, null.model.free(_WEIGHT))
        null = max(null, best(full.model.fix({_WEIGHT: 0})), key=_merit)
        if self.method != "laplace":
            null, full = (fit_model(own.model, data, self.method) for own in (null, full))
        if not (null.converged and full.converged):
            return Finding.failed(title, str((null if full.converged else full).status))
        common = on_common_draws({"full": full, "null": null})
        statistic = max(2 * (common["full"][0] - common["null"][0] if common else full.loglik - null.loglik), 0.0)
        weight = full.values[_WEIGHT]
        effect = weight * (self.effect(full.values) - self.no_effect())
        p_value = special.chdtrc(1, statistic)
        if self.alternative != "two-sided":
            p_value = tail(math.copysign(math.sqrt(statistic), effect), 1, self.alternative)
        estimates = {name: full.values[name] for name in (*self.null, _WEIGHT)}
        return Finding(
            title,
            float(p_value),
            statistic,
            estimate=self.no_effect() + effect,
            extras={"weight": weight},
            details=lambda: pd.DataFrame({"estimate": estimates}).rename_axis("parameter"),
        )

    def _by_arm(self, data: Data) -> tuple[tuple[int, Expression, float, float], ...]:
        """The terms through which the drug acts, such as `dose > 0`, with their values for controls and the treated."""
        dropped = live_leaves(self.model) - live_leaves(self.model.fix(self.null))
        columns = {item for item in dropped if isinstance(item.label, Input)}

        def of_those(item: Expression) -> bool:
            return of_data(item) and columns.issuperset(leaves([item], "column"))

        items = list(filter(of_those, walk(roots_of(self.model), stop=of_those)))
        treated, found = data.numbers(_TREATED) > 0, []
        for item, values in zip(items, on_rows(items, data), strict=True):
            off, on = (np.unique(values[rows & ~np.isnan(values)]) for rows in (~treated, treated))
            if len(off) == len(on) == 1:
                found.append((id(item), item, float(off[0]), float(on[0])))
            elif len(off) == 1:
                name = leaves([item], "column")[0].label.name
                raise InputError(
                    f"Model averaging needs one drug model for all the treated, but {name} differs among "
                    "them. Use a column that says only whether a subject was treated, or a randomisation test."
                )
        if columns.intersection(leaves(self.model.structure.mixtures.values(), "column")):
            raise InputError(
                "Model averaging cannot take a drug that acts on a mixture's probability. Use a randomisation test."
            )
        if not found:
            raise InputError(
                f"{self.model.name} has no column that sets the arms apart only through the parameters in null=."
            )
        return tuple(found)


def _merit(fit: Fit) -> tuple[bool, float]:
    return fit.converged, fit.loglik


@lru_cache(maxsize=32)
def _mixed(structure: Structure, by_arm: tuple[tuple[int, Expression, float, float], ...], least: float) -> Structure:
    """The structure in which a hidden class takes the arm's place. With the ids, the cache compares no expressions."""
    replacements = {item: where(column(Membership(_CLASS)), on, off) for _, item, off, on in by_arm}
    weight, share = leaf("parameter", _WEIGHT), leaf("parameter", _SHARE)
    return replace(
        substituted(structure, replacements),
        parameters={
            **structure.parameters,
            _WEIGHT: Parameter("population", least, 1),
            _SHARE: Parameter("population"),
        },
        mixtures={**structure.mixtures, _CLASS: share + weight * (column(Number(_TREATED)) - share)},
    )
