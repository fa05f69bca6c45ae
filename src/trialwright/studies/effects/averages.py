"""Mean scores and responder rates over virtual patients, as a function of the parameters."""

import inspect
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy import special

from trialwright.covariances import square_root
from trialwright.errors import InputError
from trialwright.expressions.columns import Membership, OfEndpoint
from trialwright.expressions.graph import leaves
from trialwright.families.censored import Mark
from trialwright.modeling.evaluation import Subjects, distributions, leaf_values, roots_of
from trialwright.modeling.hazards.past_events import remembered
from trialwright.modeling.inputs import column_values
from trialwright.modeling.model import Model
from trialwright.simulation.cohorts import Recruiter
from trialwright.simulation.templates import data_template
from trialwright.studies.effects.counterfactual import Cohort, Counterfactual, is_score

Rule = Callable[..., Any]
_SIMULATED = 8  # times as many patients, where scores are drawn and not averaged by formula
_ROWS_AT_ONCE, _LEAST_AT_ONCE = 1_000_000, 4096


@dataclass(frozen=True, eq=False)
class Averages:
    """From parameters to a flat (levels and differences, mean and each rule's rate, arms, visits and their average).

    Every arm and every set of parameters gets the same random numbers, so that differences are nearly free of them.
    """

    patients: Counterfactual
    arms: list[int]
    size: int
    endpoints: list[str]
    rules: list[Rule]
    baselines: int

    @cached_property
    def by_simulation(self) -> bool:
        """Whether a row's mean depends on earlier scores or a hidden class, and not on the random effects alone."""
        model = self.patients.model
        used = [item for item in leaves(roots_of(model), "column") if not isinstance(item.label, Mark)]
        return any(isinstance(item.label, Membership | OfEndpoint) or is_score(item, model) for item in used)

    def _cohorts(self, size: int) -> list[Cohort]:
        pairs, count = size // 2, self.patients.patients
        whole = pairs if count > 4 * pairs else count * max(round(pairs / count), 1)
        return [self.patients.cohort(arm, 2 * whole) for arm in self.arms]

    @property
    def _rounds(self) -> int:
        """Patients with many rows are simulated in rounds, which keeps the memory small."""
        at_once = max(_ROWS_AT_ONCE / self.patients.rows_each, _LEAST_AT_ONCE)
        return math.ceil(_SIMULATED * self.size / at_once)

    @cached_property
    def _drawn(self) -> list[tuple[np.ndarray, Recruiter]]:
        """For each arm: the rows of the visits, and what draws the scores."""
        structure = self.patients.model.structure
        recruiter = partial(Recruiter, structure, recorded=False, draws_events=bool(remembered(structure)))
        return [
            (own.visits, recruiter(data_template(own.data, list(structure.endpoints))))
            for own in self._cohorts(_SIMULATED * self.size // self._rounds)
        ]

    @cached_property
    def _integrated(self) -> list[tuple[Cohort, dict[Any, np.ndarray]]]:
        return [(own, column_values(roots_of(self.patients.model), own.data)) for own in self._cohorts(self.size)]

    @cached_property
    def _normals(self) -> np.ndarray:
        return even_normals(len(self.patients.model.structure.effects), len(self._integrated[0][0].visits))

    @np.errstate(all="ignore")
    def __call__(self, values: Mapping[str, float]) -> np.ndarray:
        model = self.patients.model.update(values)
        drawn = [self._simulate(model, *own) for own in self._drawn] if self.by_simulation or self.rules else []
        means = [raw.mean(axis=0) for raw, _ in drawn] if self.by_simulation else self._expect(model)
        levels = np.array([means, *([_rate(rule, recorded) for _, recorded in drawn] for rule in self.rules)])
        levels = np.append(levels, levels[..., self.baselines :].mean(axis=-1, keepdims=True), axis=-1)
        return np.stack([levels, levels - levels[:, :1]]).ravel()

    def _expect(self, model: Model) -> list[np.ndarray]:
        effects = square_root(model.covariance()) @ self._normals
        families, means = [model.structure.conditionals[name] for name in self.endpoints], []
        for cohort, columns in self._integrated:
            rows, subjects = cohort.visits.ravel(), Subjects(cohort.data.starts, columns, effects, effects[:0])
            given = {item: own[rows] if np.ndim(own) else own for item, own in leaf_values(model, subjects).items()}
            total = sum((own.expectation() for own in distributions(families, given, len(rows))), np.zeros(len(rows)))
            means.append(total.reshape(cohort.visits.shape).mean(axis=0))
        return means

    def _simulate(self, model: Model, visits: np.ndarray, recruiter: Recruiter) -> tuple[np.ndarray, np.ndarray]:
        """The scores, (patients, visits): as drawn, for the model's own mean; and as a trial would record them."""
        generator, everyone = np.random.default_rng(0), np.arange(len(visits))
        rounds = (recruiter.recruit(model, everyone, generator)[0] for _ in range(self._rounds))
        at_visits = [[own.scores[name][~own.added][visits] for name in self.endpoints] for own in rounds]
        raw = dict(zip(self.endpoints, np.concatenate(at_visits, axis=1), strict=True))
        recorded = [model.structure.endpoints[name].record(own) for name, own in raw.items()]
        return np.sum(list(raw.values()), axis=0), np.sum(recorded, axis=0)


def even_normals(dimensions: int, size: int) -> np.ndarray:
    """Evenly spread normal points, (dimensions, size), in opposite pairs and with exactly unit covariance."""
    ratio = 2.0
    for _ in range(60):  # the root of x^(d + 1) = x + 1, whose powers step through a cube most evenly
        ratio = (1 + ratio) ** (1 / (dimensions + 1))
    half = special.ndtri((0.37 + np.outer(ratio ** -np.arange(1.0, dimensions + 1), np.arange(size // 2))) % 1)
    half = np.linalg.solve(np.linalg.cholesky(half @ half.T / (size // 2)), half)
    return np.stack([half, -half], axis=-1).reshape(dimensions, size)


def needs_baseline(rule: Rule) -> bool:
    return "baseline" in inspect.signature(rule).parameters


def _rate(rule: Rule, scores: np.ndarray) -> np.ndarray:
    try:
        met = np.asarray(rule(score=scores, **({"baseline": scores[:, :1]} if needs_baseline(rule) else {})))
    except ValueError as error:
        raise InputError(f"A responder rule gets arrays: use & and |, not `and` and `or`. ({error})") from error
    if met.dtype != bool or met.shape != scores.shape:
        raise InputError("A responder rule says of each score whether it is a response, as in score <= baseline / 2.")
    return met.mean(axis=0)
