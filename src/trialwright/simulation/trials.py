"""`tw.simulate`."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from numbers import Integral
from typing import Any, cast

import numpy as np
import pandas as pd

from trialwright.data import Data, read
from trialwright.errors import InputError
from trialwright.modeling.limits import with_simulated_marks
from trialwright.modeling.model import Model
from trialwright.modeling.structure import Structure
from trialwright.simulation.accrual import ENROLLED
from trialwright.simulation.cohorts import Recruiter
from trialwright.simulation.design import Design
from trialwright.simulation.dropout import Rule, as_dropout
from trialwright.simulation.memory import room_for
from trialwright.simulation.stopping import REASON
from trialwright.simulation.templates import column_for, data_template, design_template, untreated_columns
from trialwright.simulation.truths import Truth

MOST_SCORES = 200_000_000
_ROWS_AT_ONCE = 30_000  # a pass then stays in the processor's cache
_SUBJECTS_AT_ONCE = 4_000  # however long their series
_STEPPED_ROWS = 200_000  # enough to hide the cost of a step, where rows are drawn one after another
_NOTE = "These data are simulated."


@dataclass(frozen=True, eq=False, repr=False)
class SimulatedData(Data):
    """Data like any other, which also know how many subjects were screened, and the values that they came from."""

    screened: int = 0
    truth: Mapping[str, float] = field(default_factory=dict)
    follow_up: float | None = None  # the time of the last planned visit, in a whole trial that has calendar time


def simulate(
    model: Any,
    design: Any,
    n: int | None = None,
    seed: Any = None,
    *,
    uncertainty: Any = False,
    recorded: bool = True,
) -> Data:
    """One virtual trial from a model or a fit.

    design: a `tw.Design`, with `n` subjects randomised. Or data, whose own rows get new scores; with `n`, they stand
        for `tw.Design.from_data`.
    uncertainty: draws the parameters first: True for a fit's own uncertainty, or a table of draws, or distributions.
    recorded: False keeps a continuous score as it was drawn, and not rounded and clipped to its scale.
    """
    truth, generator = Truth.of(model, uncertainty), generator_from(seed)
    if not isinstance(design, Design):
        data = design if isinstance(design, Data) else read(design)
        if n is None:
            scores = simulate_scores(truth.draw(generator), data, 1, generator, recorded=recorded)
            data = data.with_columns(**{column_for(data, name) or name: own[0] for name, own in scores.items()})
            data = with_simulated_marks(truth.model, data, recorded)
            return data if _NOTE in data.notes else data.noting(_NOTE)
        design = Design.from_data(data)
    if n is None:
        if design.pilot is None:
            raise InputError("Give n=, the number of subjects randomised over all arms.")
        n = len(design.pilot.starts) - 1
    return simulate_arms(truth.draw(generator), design, design.allocate(n), generator, recorded)


def simulate_arms(
    model: Model, design: Design, counts: np.ndarray, generator: np.random.Generator, recorded: bool = True
) -> SimulatedData:
    """A trial with so many subjects in each arm."""
    template = _prepared(model.structure, design, recorded)[0].template.data
    _check_size(
        scores := int(counts.sum()) * len(template) // (len(template.starts) - 1) * len(model.structure.endpoints)
    )

    def probe(share: float) -> None:
        _trial(model, design, np.ceil(share * counts).astype(int), np.random.default_rng(0), recorded)

    with room_for(scores, probe):
        return _trial(model, design, counts, generator, recorded)


def _trial(
    model: Model, design: Design, counts: np.ndarray, generator: np.random.Generator, recorded: bool
) -> SimulatedData:
    recruiter, pools, arrays = _prepared(model.structure, design, recorded)
    template, n = recruiter.template.data, int(counts.sum())
    places = np.concatenate([generator.choice(pool, count) for pool, count in zip(pools, counts, strict=True)])
    cohort, present, screened = recruiter.recruit(model, places, generator)
    kept = slice(None) if present.all() else present
    rows, subjects = cohort.rows[kept], np.repeat(np.arange(1, n + 1), np.diff(cohort.starts))[kept]
    columns = {name: values.take(rows) for name, values in arrays.items()} | {"ID": subjects}
    for name, values in (*cohort.columns.items(), *cohort.scores.items()):
        columns[column_for(template, name) or name if design.pilot else name] = values[kept]
    if design.stopping is not None:
        columns[column_for(template, REASON) or REASON] = pd.array(cohort.columns[REASON][kept], dtype="str")
    if design.accrual is not None:  # drawn last, so that the trial is otherwise the same without it
        columns[ENROLLED] = design.accrual.draw(counts, generator)[subjects - 1]
    trial = SimulatedData(
        pd.DataFrame(columns, index=pd.RangeIndex(1, len(rows) + 1), copy=False),
        ("ID",),
        template.time,
        template.arm,
        (_NOTE, *([f"Screened {screened:,} subjects to randomise {n:,}."] if design.entry else [])),
        start_given=True,
        repeats=template.repeats,
        endpoints=tuple(cohort.scores),
        origin=template.origin.for_copy("the simulated trial"),
        screened=screened,
        truth=model.values,
        follow_up=None if design.accrual is None else design.follow_up,
    )
    return cast(SimulatedData, with_simulated_marks(model, trial, recorded))


@lru_cache(maxsize=32)
def _prepared(
    structure: Structure, design: Design, recorded: bool
) -> tuple[Recruiter, list[np.ndarray], dict[str, Any]]:
    template, pools = design_template(design, list(structure.endpoints))
    rules = (design.covariates, design.exposure, design.derived, design.entry, design.dropout)
    arrays = {
        str(name): column.to_numpy() if isinstance(column.dtype, np.dtype) else column.array
        for name, column in template.data.frame.items()
    }
    untreated = untreated_columns(design, template, pools) if design.stopping else ((), 0)
    return Recruiter(structure, template, *rules, recorded, design.stopping, untreated), pools, arrays


def simulate_scores(
    model: Any,
    data: Data,
    replicates: int,
    seed: Any = None,
    *,
    uncertainty: Any = False,
    recorded: bool = True,
    derived: Mapping[str, Rule] | None = None,
    entry: Rule | None = None,
    screening: float | None = None,
    dropout: Any = None,
) -> dict[str, np.ndarray]:
    """New scores on a data set's own rows: for each endpoint (replicates, rows), NaN where the data observe nothing.

    `derived`, `entry`, `screening` and `dropout` are as in a design. A subject who fails the entry criteria is drawn
    again. Dropout blanks rows on top of those that the data lack, so give it data with every planned visit.
    """
    if not isinstance(replicates, Integral) or replicates < 1:
        raise InputError(f"replicates= is a positive whole number, not {replicates!r}.")
    truth, generator = Truth.of(model, uncertainty), generator_from(seed)
    structure, subjects = truth.model.structure, len(data.starts) - 1
    _check_size(scores := replicates * len(data) * len(structure.endpoints))
    template = data_template(data, list(structure.endpoints), entry is not None, screening)
    recruiter = Recruiter(
        structure, template, derived=derived or {}, entry=entry, dropout=as_dropout(dropout), recorded=recorded
    )
    rows = _STEPPED_ROWS if structure.has_state else _ROWS_AT_ONCE
    together = 1 if truth.uncertain else max(1, rows // len(data), _SUBJECTS_AT_ONCE // subjects)
    results: dict[str, np.ndarray] = {}
    with room_for(scores):
        for first in range(0, replicates, together):
            count = min(together, replicates - first)
            cohort = recruiter.recruit(truth.draw(generator), np.tile(np.arange(subjects), count), generator)[0]
            for name, values in cohort.scores.items():
                if name not in results:
                    results[name] = np.empty((replicates, len(data)))
                block = values.reshape(count, -1)
                results[name][first : first + count] = block if template.in_trial.all() else block[:, template.in_trial]
    return results


def generator_from(seed: Any) -> np.random.Generator:
    try:
        return np.random.default_rng(seed)
    except (TypeError, ValueError) as error:
        raise InputError(f"seed= is a whole number from 0, or a NumPy generator, not {seed!r}.") from error


def _check_size(scores: int) -> None:
    if scores > MOST_SCORES:
        raise InputError(f"That would be {scores:,} simulated scores at once, and the limit is {MOST_SCORES:,}.")
