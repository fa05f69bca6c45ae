"""Whether a checkpoint's results are those of this study, with the code as it is now.

A fingerprint cannot see into an imported module, a class or a file that the code reads, so some stored jobs run again.
Across releases only that counts, since a truth that is fitted anew differs in its last digits, and so in fingerprint.
"""

import time
import warnings
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from trialwright import __version__
from trialwright.errors import InputError
from trialwright.studies.running.checkpoints import AsStored, FilePath, begin, header_of, processor, results_in
from trialwright.studies.running.fingerprints import fingerprint, runs_users_code

_LEAST, _MOST, _SHARE = 4, 100, 0.25  # of the stored jobs; a change may show in only some, as a new threshold's does
_SECONDS = 5.0  # after which only the least number run
_TOLERANCE = 1e-3  # another processor rounds otherwise, and a search then stops at a slightly different point
_NEGLIGIBLE = 1e-5
# Another processor also sends about one sampled fit in a hundred on by other draws. One in so many may then differ.
_ONE_IN_ELSEWHERE = 16


class CannotExtend(InputError):
    """The call needs results that the checkpoint lacks, and new ones would not be of a piece with those that it has."""


@dataclass(frozen=True)
class Replay:
    compute: Callable[[list[int]], Generator[tuple[int, Any], None, None]]  # jobs' results, from and with their indexes
    kinds: int  # the first so many jobs are of different kinds, and each must run again
    essence: Callable[[Any], Any]  # the part of a result that must be as it was

    def agrees(self, stored: Mapping[int, Any], elsewhere: bool) -> bool:
        """`elsewhere`: they were computed on another kind of processor."""
        *earlier, last = stored
        least = max(2 * _ONE_IN_ELSEWHERE if elsewhere else _LEAST, self.kinds + 1)
        jobs = [last, *earlier][: max(least, min(int(_SHARE * len(stored)), _MOST))]
        began, rest_differs, differing = time.perf_counter(), False, 0
        with closing(self.compute(jobs)) as results:
            for count, (index, now) in enumerate(results, start=1):
                if _close(self.essence(stored[index]), self.essence(now)):
                    rest_differs = rest_differs or not _close(stored[index], now)
                elif (differing := differing + 1) > elsewhere * min(len(jobs), max(count, least)) // _ONE_IN_ELSEWHERE:
                    return False
                if count >= least and time.perf_counter() - began > _SECONDS:
                    break
        if rest_differs:
            warnings.warn(
                "The checkpoint's p-values and estimates are as the code now gives them, but some further values of "
                "an analysis are not. The stored trials keep those that they had.",
                stacklevel=6,
            )
        return True

    def has_same_layout(self, stored: Mapping[int, Any]) -> bool:
        ((index, now),) = dict(self.compute([next(iter(stored))])).items()
        return len(_numbers(self.essence(stored[index]))) == len(_numbers(self.essence(now)))


def resumed(path: FilePath, study: Any, seed: int | None, keys: Sequence[str], replay: Replay) -> dict[int, Any]:
    """The stored results that may be used, by the index of their job's key. A checkpoint that is absent is begun."""
    if (header := header_of(path)) is None:
        begin(path, fingerprint(study), seed)
        return {}
    stored = results_in(path)
    results = {index: stored[key] for index, key in enumerate(keys) if key in stored}
    same, older = header.get("study") == fingerprint(study), header.get("release") != __version__
    if not (same or (older and results and header.get("seed") == seed)):
        raise _different(path, _CHANGED, older)
    if isinstance(path, AsStored):
        if not (same or replay.has_same_layout(results)):
            raise _different(path, _CHANGED, older)
        _require_all(path, len(results), len(keys), "tw.AsStored adds none")
    elif results and not replay.agrees(results, header.get("processor", processor()) != processor()):
        if not (same and older) or runs_users_code(study):
            raise _different(path, _EDITED if same else _CHANGED, older, can_open=True)
        reason = "this release computes them otherwise than the one that wrote it, so it cannot be extended"
        _require_all(path, len(results), len(keys), reason)
        warnings.warn(f"The results in the checkpoint {path} are given as they were stored: {reason}.", stacklevel=5)
    return results


_CHANGED = "a model, design, analysis, seed or the data have changed"
_EDITED = (
    "its results are not what the code now gives. A function, class, module or file that the study uses has changed, "
    "or draws random numbers without a seed"
)


def _different(path: FilePath, cause: str, older: bool, can_open: bool = False) -> InputError:
    release = ", or this release computes otherwise than the one that wrote it" if older else ""
    opening = (
        "checkpoint=tw.AsStored(path) gives the study as it was" if can_open else "tw.AsStored(path).results reads it"
    )
    return InputError(
        f"The checkpoint {path} is from a different study: {cause}{release}. It was left as it is, and {opening}. "
        "Name another file, or delete this one to start again."
    )


def _require_all(path: FilePath, stored: int, wanted: int, reason: str) -> None:
    if stored < wanted:
        raise CannotExtend(
            f"The checkpoint {path} has {stored:,} of the {wanted:,} results that this call needs, and {reason}. It "
            "was left as it is. Ask for fewer replicates to open it, or name another file to start again."
        )


def _close(stored: Any, now: Any) -> bool:
    first, second = _numbers(stored), _numbers(now)
    return len(first) == len(second) and np.allclose(first, second, _TOLERANCE, _NEGLIGIBLE, equal_nan=True)


def _numbers(result: Any) -> list[float]:
    """Text is left out, since a message may be reworded."""

    def within(item: Any) -> Iterator[Any]:
        if isinstance(item, np.ndarray):
            yield from within(item.tolist())
        elif isinstance(item, Mapping | list | tuple):
            for part in item.values() if isinstance(item, Mapping) else item:
                yield from within(part)
        elif isinstance(item, Real | np.bool_):
            yield item

    return [float(number) for number in within(result)]
