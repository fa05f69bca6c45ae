"""Cox's model of proportional hazards."""

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from functools import partial

import numpy as np
import pandas as pd
from scipy import special

from trialwright.data import Data
from trialwright.data.names import as_list, listed
from trialwright.errors import InputError
from trialwright.estimation.results.uncertainty import check_level
from trialwright.modeling.hazards.records import up_to_last_record
from trialwright.modeling.model import Model
from trialwright.simulation.design import Design
from trialwright.simulation.trials import simulate_arms
from trialwright.studies.analyses.analysis import Finding, tail
from trialwright.studies.analyses.survival.comparison import (
    SurvivalAnalysis,
    SurvivalFinding,
    curves_by_arm,
    log_margin,
    without_spells,
)
from trialwright.studies.analyses.survival.partial_likelihood import PartialLikelihood, maximum
from trialwright.studies.analyses.survival.risk_sets import RiskSets, spells_of
from trialwright.studies.analyses.visit_scores import Arms
from trialwright.studies.subjects import is_per_subject

_MOST_TERMS = 200
_ROWS_FOR_TRUTH = 400_000
_REDUNDANT = 1e-9  # the share of a term's information that is left, given the terms before it


@dataclass(frozen=True, eq=False)
class Cox(SurvivalAnalysis):
    """The log hazard ratio of each arm and covariate, with Efron's rule for ties and Wald's test of the arms.

    The options are those of `tw.LogRank`, and:

    covariates: further columns. One that changes within a subject has, in each interval, the value on the row that
        ends it. With covariates and no arm, they are what is tested.
    repeated: True counts every event, with a variance that allows for a subject's events being dependent.
    margin_ratio: the hazard ratio that still counts as non-inferior, such as 1.3, with `alternative="less"`.
    level: that of the intervals.
    """

    _: KW_ONLY
    covariates: Sequence[str] | str = ()
    margin_ratio: float = 1.0
    level: float = 0.95

    def __post_init__(self) -> None:
        super().__post_init__()
        log_margin(self.margin_ratio, self.alternative)
        check_level(self.level)
        vars(self)["covariates"] = tuple(as_list(self.covariates))

    @property
    def margin(self) -> float:
        """On the scale of the estimate."""
        return log_margin(self.margin_ratio, self.alternative)

    def analyse(self, data: Data) -> Finding:
        arms = None if self.covariates and not (self.arm or data.arm) else self.arms(data)
        title, strata = self.title("Cox model", data, arms), self.strata_of(data)[data.row_subjects]
        title += f", with a margin of {self.margin_ratio:g}" * bool(self.margin)
        names, columns, varying = self._terms(data, arms)
        changes = (np.diff(columns[:, varying], axis=0, append=np.nan) != 0).any(axis=1)
        spells = spells_of(data, self.event, self.entry, self.repeated, changes)
        spells = spells.take((strata[spells.rows] >= 0) & ~np.isnan(columns[spells.rows]).any(axis=1))
        if not spells.event.any():
            return Finding.failed(title, "There are no events.")
        sets, terms = RiskSets.of(spells, strata[spells.rows]), columns[spells.rows]
        units = np.maximum(terms.std(axis=0), 1e-300)
        terms = (terms - terms.mean(axis=0)) / units * (np.ptp(terms, axis=0) > 0)
        kept = _independent(PartialLikelihood(sets, terms, np.zeros(len(names))).information)
        tested = np.arange(len(names)) < (len(names) if arms is None else len(arms.levels) - 1)
        if not kept[tested].any() or (arms is not None and not kept[tested].all()):
            return Finding.failed(title, "What is tested does not differ among those at risk at any event.")
        dropped, names = np.array(names)[~kept], list(np.array(names)[kept])
        terms, units, tested = terms[:, kept], units[kept], tested[kept]

        best = maximum(PartialLikelihood(sets, terms, np.zeros(len(names))))
        covariance = np.linalg.pinv(best.information, 1e-15, hermitian=True)
        if self.repeated is True:
            firsts = np.flatnonzero(np.diff(data.row_subjects[spells.rows], prepend=-1))
            influence = np.add.reduceat(best.gradients(), firsts) @ covariance
            covariance = influence.T @ influence
        unbounded = best.unbounded
        effects = np.where(unbounded, np.copysign(np.inf, best.newton_step()), best.coefficients / units)
        se = np.where(unbounded, np.nan, np.sqrt(covariance.diagonal()) / units)
        shift = self.margin * (1 if self.alternative == "less" else -1)
        notes = [f"{listed(dropped)} adds nothing to the other terms, and is left out."] * bool(len(dropped))
        if unbounded[tested].any():
            # Wald's statistic falls to 0 as an estimate runs away. Rao's, at the hypothesis, needs no estimate.
            chi_square, deviates = _score_test(sets, terms, tested, shift * units[tested])
            notes.append("An estimate is infinite, as when an arm has no events, so this is the score test.")
        else:
            own = best.coefficients[tested]
            chi_square = float(own @ np.linalg.lstsq(covariance[np.ix_(tested, tested)], own)[0])
            deviates = (effects[tested] - shift) / se[tested]

        def details() -> pd.DataFrame:
            reach, p_values = special.ndtri((1 + self.level) / 2) * se, tail(effects, se, "two-sided")
            ratios = {"hazard_ratio": effects, "lower": effects - reach, "upper": effects + reach}
            frame = pd.DataFrame({"estimate": effects, "se": se}, pd.Index(names, name="term"))
            return frame.assign(**{name: np.exp(values) for name, values in ratios.items()}, p_value=p_values)

        finite = np.where(unbounded, np.nan, effects)[tested]
        spread = (covariance / np.outer(units, units))[np.ix_(tested, tested)]
        single = tested.sum() == 1 and not unbounded[0]
        return SurvivalFinding(
            title,
            self.p_value(chi_square, int(tested.sum()), deviates),
            chi_square,
            int(tested.sum()),
            *((float(effects[0]), float(se[0])) if single else (math.nan, math.nan)),
            notes=("Estimates are log hazard ratios.", *notes, *without_spells(data, spells)),
            extras={"events": int(spells.event.sum())},
            details=details,
            by_arm=None if arms is None else partial(self.by_arm, arms, finite, spread, deviates),
            tabulate_curves=partial(curves_by_arm, data, spells, arms),
            time=data.time or "time",
        )

    def true_effect(self, truth: Model, design: Design) -> float:
        """The estimate in a very large trial, which is an average over follow-up if hazards are not proportional."""
        size = 200 * len(design.arms)
        rows = len(simulate_arms(truth, design, design.allocate(size), np.random.default_rng(0)))
        counts = design.allocate(max(size * _ROWS_FOR_TRUTH // rows, 10 * size))
        found = self.analyse(simulate_arms(truth, design, counts, np.random.default_rng(0)))
        return 0.0 if abs(found.estimate) < 4 * found.se else found.estimate

    def _terms(self, data: Data, arms: Arms | None) -> tuple[list[str], np.ndarray, np.ndarray]:
        """The terms' names, arms first; their values, (rows, terms); and which change within a subject."""
        levels = [] if arms is None else [(f"{arms.column} {level}", arms.codes) for level in arms.levels[1:]]
        terms = {name: (codes == code)[data.row_subjects] * 1.0 for code, (name, codes) in enumerate(levels, start=1)}
        varying = [False] * len(terms)
        for name in map(data.column, self.covariates):
            if data.is_factor(name):
                codes, labels = data.labels(name)
                if len(terms) + len(labels) > _MOST_TERMS:
                    raise InputError(f"{name} has {len(labels):,} levels, and tw.Cox takes {_MOST_TERMS} terms.")
                present = np.unique(codes[codes >= 0])[1:]
                own = {f"{name} {labels[code]}": np.where(codes < 0, np.nan, codes == code) for code in present}
            else:
                own = {name: data.numbers(name)}
            if constant := is_per_subject(data, name):  # it may be written on one of the subject's rows alone
                own = {key: np.fmax.reduceat(item, data.starts[:-1])[data.row_subjects] for key, item in own.items()}
            else:
                data.require(name, up_to_last_record(data.starts, data.observed(self.event)) & (data.times > 0))
            varying += [not constant] * len(own.keys() - terms.keys())
            terms |= own
        return list(terms), np.column_stack(list(terms.values())), np.array(varying)


def _independent(information: np.ndarray) -> np.ndarray:
    """The terms that say something which those before them do not."""
    left, kept = information.copy(), np.zeros(len(information), dtype=bool)
    for k in range(len(left)):
        if left[k, k] > _REDUNDANT * max(information[k, k], 1):
            kept[k] = True
            left -= np.outer(left[k], left[k]) / left[k, k]
    return kept


def _score_test(sets: RiskSets, terms: np.ndarray, tested: np.ndarray, null: np.ndarray) -> tuple[float, np.ndarray]:
    """The chi-square that the tested coefficients are at `null`, and a normal deviate for each."""
    coefficients = np.zeros(len(tested))
    coefficients[tested] = null
    at_null = maximum(PartialLikelihood(sets, terms, coefficients), ~tested)
    inverse = np.linalg.pinv(at_null.information, 1e-15, hermitian=True)[np.ix_(tested, tested)]
    step = inverse @ at_null.gradient[tested]
    return float(step @ at_null.gradient[tested]), step / np.sqrt(inverse.diagonal())
