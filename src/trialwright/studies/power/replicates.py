"""One simulated trial through every analysis, and its row of results."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from trialwright.errors import InputError
from trialwright.simulation.design import Design
from trialwright.simulation.trials import SimulatedData, simulate_arms
from trialwright.simulation.truths import Truth
from trialwright.studies.analyses.analysis import Analysis, Finding
from trialwright.studies.running.runner import generator_for

KINDS = ("effect", "null", "uncertain")  # the truth as given, without its effect, and drawn for each trial
MEASURES = ("p_value", "statistic", "degrees", "estimate", "se")
FIRST_P_VALUE = 1  # its place in a row
_FIRST_FAILURES = 10

Job = tuple[int, ...]  # the scenario, n, the replicate's number and, if only one is wanted, the analysis's position
# The numbers, laid out as `Replicator.spans` says; and for some analyses a failure's reason or further values.
Row = Sequence[Any]


@dataclass(frozen=True, eq=False)
class Scenario:
    kind: str
    truth: Truth
    design: Design


@dataclass(frozen=True, eq=False)
class Replicator:
    """Scenarios of one kind share their random numbers, which takes noise out of a sweep's differences."""

    scenarios: tuple[Scenario, ...]
    analyses: Mapping[str, Analysis]
    seed: int
    alpha: float

    @cached_property
    def parameters(self) -> dict[str, tuple[str, ...]]:
        return {
            name: model.estimated if (model := analysis.fitted()) else () for name, analysis in self.analyses.items()
        }

    @cached_property
    def spans(self) -> dict[str, slice]:
        """First is the number screened; then each analysis's measures, estimates and errors; then any drawn truth."""
        ends = np.cumsum([1, *(len(MEASURES) + 2 * len(names) for names in self.parameters.values())]).tolist()
        return {name: slice(ends[k], ends[k + 1]) for k, name in enumerate(self.analyses)}

    @cached_property
    def _plans(self) -> dict[tuple[int, int], dict[str, Analysis]]:
        return {}

    def planned(self, scenario: int, n: int) -> dict[str, Analysis]:
        """The analyses, as planned for these trials."""
        if (scenario, n) not in self._plans:
            truth, design = self.scenarios[scenario].truth.model, self.scenarios[scenario].design
            self._plans[scenario, n] = {name: own.planned(truth, design, n) for name, own in self.analyses.items()}
        return self._plans[scenario, n]

    def trial(self, job: Job) -> SimulatedData:
        scenario, generator = self.scenarios[job[0]], self._generator(job, 0)
        counts = scenario.design.allocate(job[1])
        return simulate_arms(scenario.truth.draw(generator), scenario.design, counts, generator)

    def _generator(self, job: Job, use: int) -> np.random.Generator:
        return generator_for(self.seed, KINDS.index(self.scenarios[job[0]].kind), job[1], job[2], use)

    def __call__(self, job: Job) -> Row:
        """A job for one analysis gives the row that a study of that analysis alone would."""
        trial, words = self.trial(job), {}
        numbers: list[float] = [trial.screened]
        for position, (name, analysis) in enumerate(self.planned(job[0], job[1]).items()):
            if job[3:] and position != job[3]:
                continue
            try:
                finding = analysis.replicate(trial, self._generator(job, 1), analysis.significance(self.alpha))
            except Exception as error:  # one odd trial must not end the study; it is counted and shown
                finding = Finding.failed(
                    name, f"{'' if isinstance(error, InputError) else f'{type(error).__name__}: '}{error}"
                )
            numbers += [getattr(finding, measure) for measure in MEASURES]
            for part in (finding.values, finding.errors):
                numbers += [part.get(parameter, math.nan) for parameter in self.parameters[name]]
            if math.isnan(finding.p_value):
                words[name] = {**finding.extras, "failure": finding.failure or "The p-value is undefined."}
            elif finding.extras:
                words[name] = dict(finding.extras)
        if self.scenarios[job[0]].truth.uncertain:
            numbers += trial.truth.values()
        return np.array(numbers), words or None


@dataclass(frozen=True, eq=False)
class EarlyStop:
    """Ends a study in which an analysis has failed on each of a scenario's first trials."""

    trials: int  # of each scenario
    failures: Counter[tuple[int, str]] = field(default_factory=Counter)
    seen: Counter[int] = field(default_factory=Counter)

    def __call__(self, job: Job, row: Row) -> None:
        self.seen[job[0]] += 1
        for name, words in (row[1] or {}).items():
            self.failures[job[0], name] += "failure" in words
            if self.failures[job[0], name] == self.seen[job[0]] == min(_FIRST_FAILURES, self.trials):
                raise InputError(
                    f"The analysis {name!r} failed on each of the first {self.seen[job[0]]} trials. {words['failure']}"
                )
