"""`tw.power`."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from itertools import product
from numbers import Integral
from operator import itemgetter
from typing import Any

import numpy as np

from trialwright.data.names import as_list
from trialwright.errors import InputError, suggestion
from trialwright.modeling.model import Model
from trialwright.output.progress import heeding_progress
from trialwright.simulation.design import Design
from trialwright.simulation.truths import Truth
from trialwright.studies.analyses.analysis import Analysis, as_analysis, check_alpha
from trialwright.studies.power.inflation import FURTHER
from trialwright.studies.power.replicates import FIRST_P_VALUE, EarlyStop, Job, Replicator, Row, Scenario
from trialwright.studies.power.results import PowerStudy
from trialwright.studies.running.checkpoints import FilePath
from trialwright.studies.running.fingerprints import fingerprint
from trialwright.studies.running.replays import CannotExtend
from trialwright.studies.running.runner import run, study_seed

MOST_TRIALS = 10_000_000
USUAL_ALPHA = 0.05


@heeding_progress
def power(
    truth: Any,
    design: Any,
    analyses: Any,
    n: Any,
    replicates: int = 500,
    *,
    seed: int | None = None,
    alpha: float | None = None,
    null: Mapping[str, float] | None = None,
    uncertainty: Any = False,
    workers: Any = None,
    progress: bool | None = None,
    checkpoint: FilePath | None = None,
) -> PowerStudy:
    """Simulates trials and puts each through every analysis.

    truth: a model or a fit, or a mapping of named ones. A pair (truth, design) brings its own design.
    design: a `tw.Design` or a data set, or a mapping of named ones. Every truth meets every design.
    analyses: a mapping from names to analyses, or to functions of a trial that give a p-value.
    n: the numbers randomised, over all arms.
    alpha: by default 0.05. `tw.GroupSequential`, `tw.MCPMod` and `tw.MultipleTest` have levels of their own.
    null: the truth's values without an effect. As many trials are simulated so, for type I error and calibration.
    uncertainty: as in `tw.simulate`. As many trials again each draw their own truth, for the assurance.
    workers: None for all cores, a number of processes, or a Dask client. The results do not depend on it.
    progress: whether to show a bar; by default, if a person is watching.
    checkpoint: a file from which the same call resumes, also with more replicates or other n.
    """
    sizes = as_list(n)
    if not isinstance(replicates, Integral) or replicates < 1:
        raise InputError(f"replicates= is a positive whole number, not {replicates!r}.")
    check_alpha(alpha)
    shared, truths, designs = _designs(design), {}, {}
    for name, given in _named("truth", truth):
        if isinstance(given, tuple) and isinstance(design, Mapping):
            raise InputError("A truth that brings its own design cannot also meet a mapping of designs.")
        source, designs[name] = (given[0], _designs(given[-1])) if isinstance(given, tuple) else (given, shared)
        truths[name] = Truth.of(source, uncertainty)
        if not designs[name]:
            raise InputError("Give a design, or a data set to take it from.")
        for own, size in product(designs[name].values(), sizes or [None]):
            own.allocate(size)
    sizes, tests = sorted(set(map(int, sizes))), _analyses(analyses)
    pairs = [(own.model, each) for name, own in truths.items() for each in designs[name].values()]
    tests = {name: test.in_study(alpha, pairs) for name, test in tests.items()}
    levels = {test.significance(alpha or USUAL_ALPHA) for test in tests.values()}
    alpha = levels.pop() if len(levels) == 1 else alpha or USUAL_ALPHA
    nulls = _null_models({name: own.model for name, own in truths.items()}, null, tests)

    scenarios: dict[tuple[str, str, Design], Scenario] = {}
    cells: dict[tuple[str, str], dict[str, int]] = {}
    for truth_name, own_truth in truths.items():
        kinds = {"effect": Truth(own_truth.model)} | ({"null": Truth(nulls[truth_name])} if nulls else {})
        for kind, source in (kinds | ({"uncertain": own_truth} if own_truth.uncertain else {})).items():
            identity = fingerprint(source) if len(truths) > 1 else ""  # the truths of a sweep share their null trials
            for design_name, own_design in designs[truth_name].items():
                key = kind, identity, own_design
                scenarios.setdefault(key, Scenario(kind, source, own_design))
                cells.setdefault((truth_name, design_name), {})[kind] = list(scenarios).index(key)
    if (total := len(scenarios) * len(sizes) * replicates) > MOST_TRIALS:
        raise InputError(f"That would be {total:,} trials, and the limit is {MOST_TRIALS:,}.")

    replicator = Replicator(tuple(scenarios.values()), tests, study_seed(seed, checkpoint), float(alpha))
    for k, size in product(range(len(scenarios)), sizes):
        replicator.planned(k, size)  # once, and not by each worker
    jobs: list[Job] = [
        (k, size, number) for number in range(replicates) for k in range(len(scenarios)) for size in sizes
    ]
    running = partial(
        run,
        replicator,
        workers=workers,
        progress=progress,
        checkpoint=checkpoint,
        seed=replicator.seed,
        essence=itemgetter(0),
    )
    rows = running(jobs, label="Trials", watch=EarlyStop(replicates * len(sizes)), kinds=len(scenarios) * len(sizes))
    named = tuple(name for name, given in (("truth", truth), ("design", design)) if isinstance(given, Mapping))
    return _settled(PowerStudy.of(replicator, cells, named, sizes, jobs, rows), replicates, running)


def _settled(study: PowerStudy, replicates: int, running: Callable[..., list[Row]]) -> PowerStudy:
    """Adds null trials, for that analysis and n alone, wherever a high type I error may be chance."""
    if not (doubts := study._doubts()):
        return study
    names, numbers = list(study.replicator.analyses), range(replicates, (1 + FURTHER) * replicates)
    jobs = [(scenario, n, number, names.index(name)) for scenario, n, name in doubts for number in numbers]
    try:
        rows = running(jobs, label="Further null trials")
    except CannotExtend:
        rows = running(jobs, label="Further null trials", checkpoint=None)
    p_values = np.array([row[0][FIRST_P_VALUE] for row in rows])
    further: dict[tuple[int, str], dict[int, np.ndarray]] = {}
    for (scenario, n, name), own in zip(doubts, p_values.reshape(len(doubts), -1), strict=True):
        further.setdefault((scenario, name), {})[n] = own
    return replace(study, further=further)


def _named(option: str, given: Any) -> list[tuple[Any, Any]]:
    if isinstance(given, Mapping) and not given:
        raise InputError(f"{option}= is an empty mapping.")
    return list(given.items()) if isinstance(given, Mapping) else [("", given)]


def _designs(given: Any) -> dict[Any, Design]:
    named = [] if given is None else _named("design", given)
    return {name: own if isinstance(own, Design) else Design.from_data(own) for name, own in named}


def _analyses(given: Any) -> dict[str, Analysis]:
    if not isinstance(given, Mapping):
        items = list(given) if isinstance(given, list | tuple) else [given]
        given = {getattr(item, "__name__", type(item).__name__): item for item in items}
        if len(given) < len(items):
            raise InputError("Two analyses are of one kind, so give analyses= a mapping from a name to each.")
    if not given or any(isinstance(item, type) or not callable(item) for item in given.values()):
        raise InputError(
            'analyses= maps names to analyses, such as tw.LikelihoodRatio(model, null={"drug": 0}) or tw.MMRM("DV"), '
            "or to functions of a trial that give a p-value."
        )
    return {str(name): as_analysis(item) for name, item in given.items()}


def _null_models(truths: Mapping[str, Model], null: Any, analyses: Mapping[str, Analysis]) -> dict[str, Model]:
    """Each truth takes those of the null's values that it has parameters for."""
    if null is None:
        irregular: dict[str, Any] = {name: own for name, own in analyses.items() if own.needs_calibration()}
        if not irregular:
            return {}
        null = {name: value for own in irregular.values() for name, value in own.null.items()}
        if not all(null.keys() <= model.values.keys() for model in truths.values()):
            name, own = next(iter(irregular.items()))
            raise InputError(
                f"{name}: {own.needs_calibration()} To calibrate it, give the truth's null values in null=."
            )
    if not isinstance(null, Mapping) or not null:
        raise InputError('null= gives the true values without an effect, such as {"drug": 0}.')
    known = {name for model in truths.values() for name in model.values}
    if unknown := [name for name in null if name not in known]:
        raise InputError(
            f"null= names {unknown[0]!r}, which the truth lacks. {suggestion(str(unknown[0]), sorted(known))}"
        )
    if untouched := [name for name, model in truths.items() if model.values.keys().isdisjoint(null)]:
        raise InputError(f"null= names no parameter of the truth {untouched[0]!r}. List those of every truth.")
    return {
        name: model.update({key: null[key] for key in null if key in model.values}) for name, model in truths.items()
    }
