"""The randomisation test, whose level is exact even if the model is wrong."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from trialwright.data import Data, read
from trialwright.data.names import as_list, counted, listed
from trialwright.errors import InputError
from trialwright.estimation.comparison.likelihood_ratio import wald_statistic
from trialwright.estimation.comparison.nearby import Nearby
from trialwright.estimation.comparison.restrictions import Restriction
from trialwright.estimation.fitting import fit as fit_model
from trialwright.estimation.likelihood.approximations import APPROXIMATIONS
from trialwright.estimation.results.fit import Fit
from trialwright.estimation.results.sensitivity import dependent_subjects
from trialwright.modeling.model import Model
from trialwright.output.progress import heeding_progress
from trialwright.studies.analyses.analysis import Finding, monte_carlo_p, sides
from trialwright.studies.analyses.model_tests import ModelTest
from trialwright.studies.analyses.nulls import columns_among, live_leaves
from trialwright.studies.analyses.permutations import Permuter
from trialwright.studies.running.checkpoints import FilePath
from trialwright.studies.running.runner import generator_for, run, study_seed

_TIE = 1e-4  # statistics closer than the fits can tell apart count as equal
_BY_MODES = (*APPROXIMATIONS, "exact")


@dataclass(frozen=True, eq=False, kw_only=True)
class RandomizationTest(ModelTest):
    """The likelihood-ratio statistic, referred to its values when the treatments are permuted between subjects.

    permute: the columns that say how a subject was treated; by default the data's arm. The model's other columns that
        tell the arms apart, such as a dose or an exposure, go with them.
    strata: the columns within whose levels the trial was randomised.
    permutations: by default 999 for a real trial, and 10 / alpha - 1 for each simulated one.
    """

    permute: Sequence[str] = ()
    strata: Sequence[str] = ()
    permutations: int | None = None
    method: str = "laplace"
    seed: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        for option in ("permute", "strata"):
            vars(self)[option] = tuple(as_list(getattr(self, option)))
        if self.permutations is not None and not (isinstance(self.permutations, Integral) and self.permutations > 0):
            raise InputError(f"permutations= is a positive whole number, not {self.permutations!r}.")

    def needs_calibration(self) -> None:
        return None

    def analyse(
        self, data: Data, workers: Any = None, progress: Any = None, checkpoint: FilePath | None = None
    ) -> Finding:
        seed, count = study_seed(self.seed, checkpoint), self.permutations or 999
        statistics, full, observed = self._observe(data, generator_for(seed))
        title = self.title("Randomisation test") + sides(self.alternative)
        if np.isnan(observed[0]):
            return Finding.failed(title, str(full.status))
        results = run(
            lambda number: statistics.permuted(generator_for(seed, number)),
            range(count),
            workers,
            progress,
            checkpoint,
            label="Permutations",
            study=(replace(self, permutations=None, seed=seed), data),
            seed=seed,
        )
        others = np.array(results)
        failed, permuter = int(np.isnan(others[:, 0]).sum()), statistics.permuter
        rivals = [others[:, 0], *[others[:, 1:].max(axis=1, initial=-np.inf)] * len(statistics.arms)]
        p_values = [monte_carlo_p(own - _TIE, rival) for rival, own in zip(rivals, observed, strict=True)]
        within = f" within {listed(self.strata)}" if self.strata else ""
        notes = [f"{counted(count, 'permutation')} of {listed(permuter.columns)}{within}, with seed {seed}."]
        if failed:
            notes.append(
                f"{counted(failed, 'fit')} failed; each counts as at least as large as the observed statistic."
            )
        if statistics.arms:
            notes.append(
                "Each arm's p-value is against the control, and adjusted by the largest of the arms' statistics."
            )
        if not statistics.blind:
            notes.append(
                "The null model also uses those columns. The test is of no difference between the arms at all."
            )
        estimates = [self.effect(full.values), *(full.values[names[0]] for names in statistics.arms.values())]
        rows = {"arm": ["all", *statistics.arms], "estimate": estimates, "statistic": observed, "p_value": p_values}
        return Finding(
            title,
            p_values[0],
            float(observed[0]),
            len(self.null),
            estimates[0],
            notes=tuple(notes),
            values=full.values,
            extras={"permutations": count, "failed": failed, "seed": seed, "permuted": list(permuter.columns)},
            details=lambda: pd.DataFrame(rows),
        )

    def replicate(self, data: Data, generator: np.random.Generator, alpha: float) -> Finding:
        """Stops once the trial can no longer be significant; the p-value stays valid (Besag and Clifford 1991)."""
        statistics, full, observed = self._observe(data, generator)
        if np.isnan(observed[0]):
            return Finding.failed("Randomisation test", str(full.status))
        count = self.permutations or math.ceil(10 / alpha - 1e-9) - 1
        enough, larger = max(math.floor(alpha * (count + 1) + 1e-9), 1), 0
        for done in range(1, count + 1):
            larger += not statistics.permuted(generator)[0] < observed[0] - _TIE
            if larger == enough:
                p_value = max(larger / done, (1 + larger) / (1 + count))
                break
        else:
            p_value = (1 + larger) / (1 + count)
        return Finding("Randomisation test", p_value, estimate=self.effect(full.values), values=full.values)

    def _observe(self, data: Data, generator: np.random.Generator) -> tuple["_Statistics", Fit, np.ndarray]:
        """Also gives the trial's own fit, or else the one that failed, and its statistics."""
        used, held = columns_among(live_leaves(self.model), data), self.model.fix(self.null)
        permuter = Permuter.of(data, self.permute, self.strata, used)
        if not set(permuter.columns).intersection(used):
            raise InputError(
                f"{self.model.name} does not use {listed(permuter.columns)}, so permuting changes nothing."
            )
        if wrong := set(permuter.columns).intersection(map(data.column, self.model.structure.endpoints)):
            raise InputError(
                f"{wrong.pop()} is an endpoint. permute= names the columns that say how a subject was treated."
            )
        blind = set(permuter.columns).isdisjoint(columns_among(live_leaves(held), data))
        if not blind and any(self.null.values()):
            raise InputError(
                "A randomisation test needs a null under which the arms do not differ, such as an effect of 0."
            )
        held = held.fix(*self.vanishing)
        statistics = _Statistics(self, permuter, held, fit_model(held, data, self.method), blind, {})
        null, full = statistics.searched(data)
        if not (null.converged and full.converged):
            return statistics, null if full.converged else full, statistics.of(null, full)
        statistics = replace(statistics, arms=_own_parameters(full, list(self.null), permuter))
        if blind and null.method in _BY_MODES and self._is_regular():
            # A random permutation gives the curvature, so that it owes nothing to the real arms.
            nearby = Nearby.of(null.model.free(*self.null), null.method, permuter.draw(generator))
            statistics = replace(statistics, nearby=nearby)
        return statistics, full, statistics.of(*(statistics.fits(data) if statistics.nearby else (null, full)))

    def _is_regular(self) -> bool:
        """Whether a descent can leave the null: it is not on a bound, and leaves no other parameter undecided."""
        return not (self.vanishing or Restriction.between(self.model, self.model.fix(self.null)).on_boundary)


@dataclass(frozen=True, eq=False)
class _Statistics:
    """The observed and the permuted trials go through these same steps, from a start that has not seen the arms."""

    test: RandomizationTest
    permuter: Permuter
    held: Model
    null: Fit
    blind: bool  # whether the null fit is the same for every permutation
    arms: dict[str, list[str]]  # each active arm's own tested parameters, if several arms have some
    nearby: Nearby | None = None

    def searched(self, data: Data) -> tuple[Fit, Fit]:
        """The null fit and the full one."""
        test = self.test
        null = self.null if self.blind else fit_model(self.held, data, test.method)
        return null, fit_model(null.model.free(*test.null, *test.vanishing), data, test.method)

    def fits(self, data: Data) -> tuple[Fit, Fit]:
        if self.nearby is not None and (full := self.nearby.fit(data, measure=bool(self.arms))):
            return self.null, full
        return self.searched(data)

    def permuted(self, generator: np.random.Generator) -> np.ndarray:
        return self.of(*self.fits(self.permuter.draw(generator)))

    def of(self, null: Fit, full: Fit) -> np.ndarray:
        """The global statistic, then each arm's Wald statistic; NaN if a fit failed."""
        if not (null.converged and full.converged):
            return np.full(1 + len(self.arms), np.nan)
        test, statistic = self.test, max(2 * (full.loglik - null.loglik), 0.0)
        if test.alternative != "two-sided":
            direction = (test.effect(full.values) - test.no_effect()) * (1 if test.alternative == "greater" else -1)
            statistic = math.copysign(statistic, direction)
        return np.array([statistic, *(self._wald(full, names) for names in self.arms.values())])

    def _wald(self, full: Fit, names: list[str]) -> float:
        """On the scale of chi-square with one degree of freedom, so that arms with more parameters compare."""
        statistic = wald_statistic(full, {**full.values, **self.test.null}, names)
        return min(statistic, float(special.chdtri(1, special.chdtrc(len(names), statistic))))


def _own_parameters(full: Fit, tested: list[str], permuter: Permuter) -> dict[str, list[str]]:
    """A parameter is an arm's own if the likelihood of no subject outside that arm depends on it."""
    if permuter.arm is None:
        return {}
    levels, owned = permuter.data.labels(permuter.arm)[1], {}
    for name, subjects in dependent_subjects(full).items():
        if name in tested and len(owners := np.unique(permuter.arms[subjects])) == 1:
            owned[name] = levels[owners[0]]
    by_arm = {
        level: [name for name in tested if owned.get(name) == level] for level in levels if level in owned.values()
    }
    return by_arm if len(by_arm) > 1 else {}


@heeding_progress
def randomization_test(
    model: Any,
    data: Any,
    permute: Sequence[str] = (),
    null: Any = None,
    *,
    strata: Sequence[str] = (),
    permutations: int = 999,
    alternative: str = "two-sided",
    method: str = "laplace",
    seed: int | None = None,
    workers: Any = None,
    progress: bool | None = None,
    checkpoint: FilePath | None = None,
) -> Finding:
    """Tests a real trial; see `tw.RandomizationTest`. p = (1 + permutations at least as large) / (1 + permutations).

    Where several arms have parameters of their own in `null`, `.table` also has each against the control.
    """
    test = RandomizationTest(
        model,
        null,
        permute=permute,
        strata=strata,
        permutations=permutations,
        alternative=alternative,
        method=method,
        seed=seed,
    )
    return test.analyse(read(data), workers, progress, checkpoint)
