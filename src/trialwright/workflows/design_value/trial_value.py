"""`tw.trial_value`: from a fitted score model and a decision to the trial that is most worth running."""

import math
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import product
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from trialwright.data.names import counted, listed
from trialwright.decision.diagram import Diagram
from trialwright.decision.voi.perfect_information import evpi, evppi
from trialwright.decision.voi.sample_information import SampleValue, evsi_from_summaries
from trialwright.decision.voi.trial_size import TrialValue, enbs
from trialwright.errors import InputError
from trialwright.output.progress import heeding_progress
from trialwright.simulation.design import Design
from trialwright.simulation.truths import Truth
from trialwright.studies.analyses.analysis import Analysis, Finding, as_analysis
from trialwright.studies.arguments import check_count
from trialwright.studies.power.rejections import share
from trialwright.studies.power.replicates import EarlyStop, Row
from trialwright.studies.power.results import PowerStudy
from trialwright.studies.power.study import MOST_TRIALS, USUAL_ALPHA
from trialwright.studies.power.study import power as power_study
from trialwright.studies.running.runner import generator_for, run, study_seed
from trialwright.workflows.design_value.results import DesignValue
from trialwright.workflows.design_value.trials import Trial
from trialwright.workflows.design_value.valuing import valued

_POWER_REPLICATES, _ENOUGH_DRAWS = 1000, 5000


@heeding_progress
def trial_value(
    fit: Any,
    design: Any,
    analysis: Any,
    decision: Any,
    n: int | Sequence[int],
    *,
    population: Any,
    cost_per_patient: Any,
    fixed_cost: Any = 0.0,
    recruitment: Any = None,
    follow_up: Any = 0.0,
    wtp: float | None = None,
    outcomes: Any = None,
    summaries: Callable[[Finding], Any] | None = None,
    uncertainty: Any = True,
    draws: int = 10_000,
    power: float = 0.8,
    alpha: float | None = None,
    seed: int | None = None,
    workers: Any = None,
    progress: bool | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
) -> DesignValue:
    """Draws parameters, simulates each design at each n for every draw, and values what those trials would teach.

    fit: of pilot data; or its `tw.bootstrap` or `tw.sir`; or a model, with `uncertainty` as in `tw.simulate`.
    design: a `tw.Design`, or a mapping of named ones. `analysis` is one for all, or a mapping by design. With a
        `tw.GroupSequential`, n is the most that may be randomised, and the cost is that of the number expected.
    decision: a function that gives each strategy's net benefit from arrays of draws, or a diagram with `wtp`. Its
        arguments, or its uncertain nodes, are parameters or outcomes by name: `effect` is the difference in points.
    outcomes: a `tw.treatment_effect` that defines `effect` and any responder rates; by default, that of the fit.
    summaries: from a trial's finding to the numbers that the decision will rest on; by default, its estimate.
    alpha: as in `tw.power`.
    population, cost_per_patient, fixed_cost, recruitment, follow_up: as in `tw.decision.enbs`.
    """
    check_count("draws", draws, 200, MOST_TRIALS)
    level = USUAL_ALPHA if alpha is None else alpha
    if not (isinstance(level, Real) and isinstance(power, Real) and 0 < level < power < 1):
        raise InputError(f"alpha= and power= lie between 0 and 1, such as 0.05 and 0.8, not {alpha!r} and {power!r}.")
    if not (truth := Truth.of(fit, uncertainty)).uncertain:
        raise InputError("With no uncertainty about the parameters, a trial has nothing to teach. See uncertainty=.")
    designs, sizes = _designs(design, n, draws)
    analyses = {
        name: own.in_study(alpha, [(truth.model, designs[name])]) for name, own in _analyses(analysis, designs).items()
    }
    costs = {"cost_per_patient": cost_per_patient, "fixed_cost": fixed_cost, "follow_up": follow_up}
    net = partial(enbs, population=population, recruitment=recruitment, **costs)
    net(SampleValue(pd.DataFrame({"design": list(designs), "n": sizes[0], "evsi": 0.0, "se": 0.0})))  # checks them now

    seed = study_seed(seed, checkpoint)
    generator = generator_for(seed)
    parameters = pd.DataFrame([dict(truth.draw(generator).values) for _ in range(draws)])
    found = valued(decision, parameters, getattr(fit, "fit", fit), outcomes, wtp, seed, workers, progress)
    task = Trial(
        truth, parameters.to_numpy(), tuple(designs.values()), tuple(analyses.values()), summaries, seed, level
    )
    for k, size in product(range(len(designs)), sizes):
        task.planned(k, size)  # once, and not by each worker
    jobs = [(k, size, draw) for draw in range(draws) for k in range(len(designs)) for size in sizes]
    stop, kinds = EarlyStop(draws * len(sizes)), len(designs) * len(sizes)
    rows = run(task, jobs, workers, progress, checkpoint, label="Trials", seed=seed, watch=stop, kinds=kinds)

    cells = [(name, size) for name in designs for size in sizes]
    results = {
        cell: pd.DataFrame([dict(enumerate(row[0])) for row in rows[k :: len(cells)]]) for k, cell in enumerate(cells)
    }
    sample = evsi_from_summaries(found.net_benefit, {cell: own.iloc[:, 2:] for cell, own in results.items()})
    if any(own.has_looks for own in analyses.values()):
        enrolled = [_expected_n(rows[k :: len(cells)], size) for k, (_, size) in enumerate(cells)]
        sample = replace(sample, table=sample.table.assign(expected_n=enrolled))
    trial = net(sample)
    replicates = min(draws, _POWER_REPLICATES)
    studies = {
        name: power_study(
            truth.model,
            own,
            {"analysis": analyses[name]},
            sizes,
            replicates,
            seed=seed,
            alpha=alpha,
            workers=workers,
            progress=progress,
        )
        for name, own in designs.items()
    }

    values = pd.DataFrame(cells, columns=["design", "n"])
    # A test that is known to miss its level has had null trials too, which give its true critical p-value.
    powers = pd.concat([study.table for study in studies.values()], ignore_index=True)
    calibrated = powers.reindex(columns=["calibrated_power", "critical_p"])
    values["power"] = calibrated["calibrated_power"].fillna(powers["power"])
    values[["assurance", "assurance_lower", "assurance_upper"]] = [
        _assurance(results[name, size], results[name, sizes[-1]], analyses[name], critical, level)
        for (name, size), critical in zip(cells, calibrated["critical_p"], strict=True)
    ]
    values = values.join(sample.table.filter(["expected_n"]))
    values = values.assign(failed=sample.table["failed"], evsi=trial.table["evsi"], evsi_se=sample.table["se"])
    values = values.join(trial.table[["cost", "enbs", "se"]])
    bound = (
        evppi(found.net_benefit, found.worlds, found.used) if isinstance(decision, Diagram) else evpi(found.net_benefit)
    )
    notes = (*sample.notes, *_notes(decision, found.used, draws, trial, rows, analyses))
    return DesignValue(
        values,
        _sizes(trial, studies, power),
        trial,
        studies,
        bound,
        found.worlds,
        found.net_benefit,
        power,
        seed,
        notes,
    )


def _designs(design: Any, n: Any, draws: int) -> tuple[dict[Any, Design], list[int]]:
    given = design if isinstance(design, Mapping) else {"the trial": design}
    designs = {name: own if isinstance(own, Design) else Design.from_data(own) for name, own in given.items()}
    sizes = list(n) if np.ndim(n) else [n]
    if not 0 < len(designs) * len(sizes) * draws <= MOST_TRIALS:
        raise InputError(f"Designs x sizes x draws must come to between 1 and {MOST_TRIALS:,} trials.")
    for own in designs.values():
        for size in sizes:
            own.allocate(size)
    return designs, sorted(set(map(int, sizes)))


def _analyses(analysis: Any, designs: Mapping[Any, Design]) -> dict[Any, Analysis]:
    given: dict[Any, Any] = {
        name: analysis.get(name) if isinstance(analysis, Mapping) else analysis for name in designs
    }
    if any(isinstance(own, type) or not callable(own) for own in given.values()):
        raise InputError(f'analysis= is one analysis, such as tw.MMRM("DV"), or maps each of {listed(designs)} to one.')
    return {name: as_analysis(own) for name, own in given.items()}


def _expected_n(rows: Sequence[Row], n: int) -> float:
    """Over all the worlds."""
    return float(np.mean([row[1]["analysis"].get("subjects", n) if row[1] else n for row in rows]))


def _assurance(
    results: pd.DataFrame, largest: pd.DataFrame, analysis: Analysis, critical: float, level: float
) -> tuple[float, ...]:
    """Significance counts in the direction that most of the largest trials take, which is the pilot's."""
    alpha = analysis.significance(level) if math.isnan(critical) else critical
    direction = np.sign(largest[1].median()) if analysis.alternative == "two-sided" and largest[1].notna().any() else 0
    return share(int(((results[0] <= alpha) & ~(results[1] * direction < 0)).sum()), len(results))


def _sizes(trial: TrialValue, studies: Mapping[Any, PowerStudy], target: float) -> pd.DataFrame:
    """The ENBS at the n from power is NaN if that lies outside the sizes simulated."""
    rows = {}
    for name, curve in trial.curve.groupby("design", sort=False):
        best, needed = curve.loc[curve["enbs"].idxmax()], studies[name].sample_size(target)["n"].iloc[0]
        there = np.interp(needed, curve["n"], curve["enbs"], math.nan, math.nan)
        rows[name] = (int(best["n"]) if best["enbs"] > 0 else 0, max(best["enbs"], 0.0), needed, there)
    return pd.DataFrame(
        list(rows.values()), pd.Index(list(rows), name="design"), ["best_n", "enbs", "power_n", "power_enbs"]
    )


def _notes(
    decision: Any, used: list[str], draws: int, trial: TrialValue, rows: list[Row], analyses: Mapping[Any, Analysis]
) -> tuple[str, ...]:
    notes = [f"The diagram takes these from the score model: {listed(used)}."] if isinstance(decision, Diagram) else []
    if trial.at_edge:
        notes.append("That is at an end of the sizes tried, so the best may lie beyond: widen n=.")
    if draws < _ENOUGH_DRAWS:
        notes.append(f"With {draws:,} draws, EVSI is rough. Use 10,000 for a real decision.")
    if failures := [row[1]["analysis"]["failure"] for row in rows if row[1] and "failure" in row[1]["analysis"]]:
        reason = pd.Series(failures).mode()[0]
        notes.append(f"The analysis failed on {counted(len(failures), 'trial')}, which teach nothing. Mostly: {reason}")
    reasons = dict.fromkeys(own.needs_calibration() for own in analyses.values())
    return (
        *notes,
        *(f"{reason} So power and assurance are calibrated on null trials." for reason in reasons if reason),
    )
