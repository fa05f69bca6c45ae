"""Runs many jobs of one task: the one place that starts workers."""

import multiprocessing
import secrets
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import ExitStack, closing
from numbers import Integral
from queue import SimpleQueue
from typing import Any, TypeVar

import cloudpickle
import numpy as np

from trialwright.errors import InputError
from trialwright.kernels.threads import cores
from trialwright.output.progress import bar
from trialwright.seeds import checked_seed
from trialwright.studies.running import checkpoints, replays
from trialwright.studies.running.fingerprints import fingerprint
from trialwright.studies.running.workers import Cluster, Processes, in_job, working

Job = TypeVar("Job")
Result = TypeVar("Result")

_START_SECONDS = 2.5  # for a worker to import and compile
_WAKE_SECONDS = 0.3
_BATCH_SECONDS = 0.15
_MOST_WORKERS = 1024
_MOST_DEATHS = 3


def run(
    task: Callable[[Job], Result],
    jobs: Iterable[Job],
    workers: Any = None,
    progress: bool | None = False,
    checkpoint: checkpoints.FilePath | None = None,
    *,
    label: str = "",
    study: Any = None,
    seed: int | None = None,
    watch: Callable[[Job, Result], None] | None = None,
    kinds: int = 1,
    essence: Callable[[Result], Any] = lambda result: result,
) -> list[Result]:
    """`task(job)` for each job, in order. An exception in any stops them all.

    task: any callable that cloudpickle can carry. Its result must depend on the job alone: see `generator_for`.
    workers: how many processes compute, this one included (None for all cores), or a Dask client. Others start only
        if enough work is left to repay that, and never from within a job or a worker of the user's own pool.
    progress: whether to show a bar, with this `label`; None shows it if a person is watching and the work is long.
    checkpoint: a file that keeps the results, which must then be numbers, text, lists, dictionaries or arrays.
        It is refused unless `study` (by default the task) is as it was, and some stored jobs, run again, give the same
        results. `seed` is stored for `study_seed`.
    watch: called here with each job and its result, as they arrive.
    kinds: the first so many jobs are of different kinds, such as scenarios, and each of them is run again.
    essence: the part of a result that must be the same when run again. The rest might be a timing.
    """
    jobs, results = list(jobs), {}
    if not (
        workers is None
        or hasattr(workers, "nthreads")
        or (isinstance(workers, Integral) and 0 < int(workers) <= _MOST_WORKERS)
    ):
        raise InputError(f"workers= is None, a number from 1 to {_MOST_WORKERS:,} or a Dask client, not {workers!r}.")
    with ExitStack() as stack:
        if checkpoint is not None:
            keys, replaying = [fingerprint(job)[:16] for job in jobs], workers if hasattr(workers, "nthreads") else 1
            replay = replays.Replay(lambda chosen: _results(task, jobs, deque(chosen), replaying), kinds, essence)
            results = replays.resumed(checkpoint, task if study is None else study, seed, keys, replay)
            if len(results) < len(jobs):
                store = stack.enter_context(checkpoints.extending(checkpoint))
        for index, result in results.items() if watch else ():
            watch(jobs[index], result)  # type: ignore[misc]
        advance = stack.enter_context(bar(label, len(jobs), progress, len(results)))
        waiting = deque(index for index in range(len(jobs)) if index not in results)
        for index, result in stack.enter_context(closing(_results(task, jobs, waiting, workers))):
            if index not in results:
                results[index] = result
                if watch:
                    watch(jobs[index], result)
                if checkpoint is not None:
                    store(keys[index], result)
                advance()
    return [results[index] for index in range(len(jobs))]


def study_seed(seed: int | None, checkpoint: checkpoints.FilePath | None = None) -> int:
    """The seed given; or else that of the checkpoint; or else a new one."""
    if seed is None and checkpoint is not None and (header := checkpoints.header_of(checkpoint)):
        seed = header.get("seed")
    return checked_seed(seed)


def generator_for(seed: int, *identity: int) -> np.random.Generator:
    """A job's own random numbers, whichever worker runs it and whatever other jobs there are."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=identity))


def _results(
    task: Callable[[Any], Any], jobs: Sequence[Any], waiting: deque[int], workers: Any
) -> Generator[tuple[int, Any], None, None]:
    """Works alone until the jobs' cost is known, then with others if they would help."""
    clustered = hasattr(workers, "nthreads")
    alone = in_job.get() or multiprocessing.current_process().daemon  # which may have no children
    others = 0 if clustered or alone else (workers or cores()) - 1
    with ExitStack() as stack:
        if not in_job.get():
            stack.enter_context(working())
        count, total, longest, each = 0, 0.0, 0.0, 0.0
        worth = _WAKE_SECONDS if Processes.started(others) else _START_SECONDS
        while waiting and not (clustered or (others and each * len(waiting) > worth and len(waiting) > 1)):
            index, began = waiting.popleft(), time.perf_counter()
            result = task(jobs[index])
            seconds = time.perf_counter() - began
            count, total, longest = count + 1, total + seconds, max(longest, seconds)
            # The longest job is left out, since it has compiled the model.
            each = (total - longest) / (count - 1) if count > 1 else max(seconds - _START_SECONDS, 0)
            yield index, result
        if waiting:
            yield from _shared(task, jobs, waiting, workers if clustered else others, each)


def _shared(
    task: Callable[[Any], Any], jobs: Sequence[Any], waiting: deque[int], workers: Any, each: float
) -> Iterator[tuple[int, Any]]:
    """Keeps two batches with each worker. Beside local workers this process computes too, so it never waits for them
    to start: once nothing else is left, it takes their jobs from the far end. A result may thus come twice."""
    try:
        key, packed = secrets.token_hex(8), cloudpickle.dumps(task)
    except Exception as error:
        raise InputError(f"The study cannot be sent to other processes ({error}). Pass workers=1.") from error
    local = isinstance(workers, Integral)
    pool: Any = Processes(workers, key, packed) if local else Cluster(workers, key, packed)
    sent: dict[Any, list[int]] = {}
    finished: SimpleQueue[Any] = SimpleQueue()
    left, deaths, resend, began, total = set(waiting), 0, False, time.perf_counter(), len(waiting)
    try:
        while left:
            size = pool.size()
            if not local and len(left) < total:
                each = (time.perf_counter() - began) * size / (total - len(left))
            try:
                while waiting and len(sent) < 2 * size + (not local):
                    count = max(1, min(int(_BATCH_SECONDS / each) if each else 1, len(waiting) // (4 * size + 4)))
                    batch = [waiting[k] for k in range(count)]
                    future = pool.submit([jobs[index] for index in batch], resend)
                    sent[future], resend = [waiting.popleft() for _ in batch], False
                    future.add_done_callback(finished.put)
                if local and finished.empty() and (waiting or each < _START_SECONDS):
                    index = waiting.popleft() if waiting else max(left)
                    result = task(jobs[index])
                    left.discard(index)
                    yield index, result
                elif (future := finished.get()) in sent:
                    if (results := future.result()) is None:
                        waiting.extendleft(reversed(sent.pop(future)))
                        resend = True
                    else:
                        left.difference_update(sent[future])
                        yield from zip(sent.pop(future), results, strict=True)
            except BrokenExecutor:  # a worker was killed
                Processes.abandon()
                if (deaths := deaths + 1) > _MOST_DEATHS:
                    raise
                waiting, sent, pool = deque(sorted(left)), {}, Processes(workers, key, packed)
    finally:
        if local and left:
            Processes.abandon()
        for future in () if local else sent:
            future.cancel()
