"""Other processes, on this machine or a Dask cluster, and what runs in them."""

import atexit
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any

import cloudpickle
from threadpoolctl import threadpool_limits

from trialwright.kernels.threads import one_thread
from trialwright.output.progress import hidden

_IDLE_SECONDS = 120  # until then, the next study finds the workers started and the models compiled
_ONE_THREAD = dict.fromkeys(
    ["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS", "TRIALWRIGHT_THREADS"], "1"
)
in_job: ContextVar[bool] = ContextVar("in_job", default=False)
_tasks: dict[str, Callable[[Any], Any]] = {}
_turn = threading.Lock()  # tracing and compiling are not safe on several threads, which a Dask worker may have
_executors: dict[tuple[int, int], tuple[Any, float]] = {}  # by owner and size; each with the time of its start


@contextmanager
def working() -> Iterator[None]:
    """How every job runs, in any process: on one thread, in silence, and starting no workers of its own."""
    token = in_job.set(True)
    try:
        with one_thread(), threadpool_limits(1), hidden():
            yield
    finally:
        in_job.reset(token)


def run_batch(key: str, packed: bytes | None, jobs: Sequence[Any]) -> list[Any] | None:
    """The jobs' results; None if this worker has yet to be sent the task."""
    with _turn:
        if key not in _tasks:
            if packed is None:
                return None
            _tasks.clear()
            _tasks[key] = cloudpickle.loads(packed)
        with working():
            return [_tasks[key](job) for job in jobs]


class Processes:
    """Workers on this machine. loky starts them without running the user's script again."""

    def __init__(self, count: int, key: str, packed: bytes) -> None:
        from joblib.externals.loky import ProcessPoolExecutor

        self._key, self._packed, self._unsent, self._count = key, packed, count, count
        if not self.started(count) or _edited_since(_executors[os.getpid(), count][1]):
            self.abandon()
            executor = ProcessPoolExecutor(
                count, timeout=_IDLE_SECONDS, env=_ONE_THREAD, initializer=_follow, initargs=(os.getpid(),)
            )
            _executors[os.getpid(), count] = executor, time.time()
        self._executor = _executors[os.getpid(), count][0]

    @staticmethod
    def started(count: int) -> bool:
        return (os.getpid(), count) in _executors

    def size(self) -> int:
        return self._count

    def submit(self, jobs: Sequence[Any], with_task: bool) -> Any:
        self._unsent -= 1
        return self._executor.submit(
            run_batch, self._key, self._packed if with_task or self._unsent >= 0 else None, jobs
        )

    @staticmethod
    def abandon() -> None:
        while _executors:
            (owner, _), (executor, _) = _executors.popitem()
            if owner == os.getpid():
                executor.shutdown(wait=False, kill_workers=True)


atexit.register(Processes.abandon)  # an executor that outlived the modules would print an error as it goes


def _edited_since(moment: float) -> bool:
    """Whether the file of an imported module has changed. A worker that has waited would still run the old code."""
    for module in list(sys.modules.values()):
        with suppress(OSError, AttributeError, KeyError, TypeError):
            file = vars(module)["__file__"]
            if "-packages" not in file and os.path.getmtime(file) > moment:
                return True
    return False


def _follow(parent: int) -> None:
    """Leaves Ctrl-C to the parent, and ends this worker if the parent is killed."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(1)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if os.getppid() == parent:
        threading.Thread(target=watch, daemon=True).start()


class Cluster:
    """A Dask client's workers. The task is itself the result of a job, so Dask makes it again if a worker dies."""

    def __init__(self, client: Any, key: str, packed: bytes) -> None:
        self._client, self._key = client, key
        self._packed = client.submit(bytes, packed, key=f"trialwright-task-{key}")

    def size(self) -> int:
        return max(len(self._client.nthreads()), 1)

    def submit(self, jobs: Sequence[Any], with_task: bool) -> Any:
        # As bytes, since Dask would look inside tuples and strings for its own tasks and keys.
        return self._client.submit(_run_packed, self._key, self._packed, cloudpickle.dumps(jobs), pure=False)


def _run_packed(key: str, packed: bytes, jobs: bytes) -> list[Any] | None:
    return run_batch(key, packed, cloudpickle.loads(jobs))
