"""A simulated trial in one possible world, and what it would report."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from trialwright.errors import InputError
from trialwright.simulation.design import Design
from trialwright.simulation.truths import Truth
from trialwright.studies.analyses.analysis import Analysis, Finding
from trialwright.studies.analyses.sequential.findings import Interim
from trialwright.studies.power.replicates import Job, Replicator, Row, Scenario


@dataclass(frozen=True, eq=False)
class Trial:
    """One trial in one world: its p-value, its estimate's distance from no effect, and its summaries.

    Beside those numbers is the reason for any failure, and the `subjects` of a trial that may stop early.
    """

    truth: Truth
    worlds: np.ndarray  # (draws, parameters)
    designs: tuple[Design, ...]
    analyses: tuple[Analysis, ...]
    summaries: Callable[[Finding], Any] | None
    seed: int
    alpha: float

    @cached_property
    def _plans(self) -> dict[tuple[int, int], Analysis]:
        return {}

    def planned(self, which: int, n: int) -> Analysis:
        """The protocol is written at the pilot's estimates, and is the same in every world."""
        if (which, n) not in self._plans:
            self._plans[which, n] = self.analyses[which].planned(self.truth.model, self.designs[which], n)
        return self._plans[which, n]

    def __call__(self, job: Job) -> Row:
        which, n, draw = job
        model = self.truth.model.update(dict(zip(self.truth.model.values, self.worlds[draw].tolist(), strict=True)))
        analysis = _Reporting(self.planned(which, n), self.summaries)
        scenario = Scenario("uncertain", Truth(model), self.designs[which])
        words = Replicator((scenario,), {"analysis": analysis}, self.seed, self.alpha)((0, n, draw))[1]
        if "failure" in words["analysis"]:
            return [math.nan] * 3, words
        if not (reported := words["analysis"].pop("reported"))[2:]:
            raise InputError(
                "The analysis gives no one estimate to decide on. Say what the trial reports, as in "
                'summaries=lambda finding: finding.table["estimate"].'
            )
        return reported, words if words["analysis"] else None


@dataclass(frozen=True, eq=False)
class _Reporting(Analysis):
    """An analysis that also says what its trial reports."""

    inner: Analysis
    summaries: Callable[[Finding], Any] | None

    def replicate(self, data: Any, generator: np.random.Generator, alpha: float) -> Finding:
        finding = self.inner.replicate(data, generator, alpha)
        if math.isnan(finding.p_value):
            return finding
        if self.summaries:
            reported = np.ravel(np.asarray(self.summaries(finding), dtype=float)).tolist()
        elif isinstance(finding, Interim):  # the estimate so far, and how much it rests on, are all that it knows
            reported = [finding.analysis.estimate, finding.look]
        elif math.isnan(finding.estimate):
            reported = [finding.values[name] for name in getattr(self.inner, "null", ()) if name in finding.values]
        else:
            reported = [finding.estimate]
        distance = finding.estimate - self.inner.no_effect()
        extras = {"subjects": finding.extras["subjects"]} if self.inner.has_looks else {}
        return Finding(
            finding.title, finding.p_value, extras=extras | {"reported": [finding.p_value, distance, *reported]}
        )

    def significance(self, usual: float) -> float:
        return self.inner.significance(usual)
