"""The results so far of a long study, in a file that survives a kill.

It is JSON lines: a header with the format's version, the study's fingerprint, its seed, and the release and the
processor that began it (both absent from the first release's); then [job's key, result] for each job.
"""

import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from trialwright import __version__
from trialwright.errors import InputError
from trialwright.kernels.machine import host, vector_width
from trialwright.output.files import whole_file

_FORMAT, _VERSION = "trialwright checkpoint", 1
FilePath = str | os.PathLike[str]


@dataclass(frozen=True)
class AsStored:
    """`checkpoint=tw.AsStored(path)` takes a checkpoint's results as they are, even if the code now gives others.

    The call must otherwise be the same, and ask for no more than is stored. Nothing is added to the file.
    """

    path: FilePath

    def __fspath__(self) -> str:
        return os.fspath(self.path)

    __str__ = __fspath__

    @property
    def results(self) -> list[Any]:
        """Every stored result, in the order in which they came. This needs no study."""
        header_of(self)
        return list(results_in(self).values())


def header_of(path: FilePath) -> dict[str, Any] | None:
    """The first line of a checkpoint; None if the file is absent or empty."""
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"checkpoint= is the name of a file, not {path!r:.80}.")
    try:
        with open(path, "rb") as file:
            line = file.readline(10_000)
    except FileNotFoundError:
        line = b""
    except OSError as error:
        raise InputError(f"Cannot read the checkpoint {path}: {error.strerror or error}.") from error
    if not line and isinstance(path, AsStored):
        raise InputError(f"There is no checkpoint {path}.")
    if not line:
        return None
    try:
        header = json.loads(line)
    except ValueError:
        header = None
    if not isinstance(header, dict) or header.get("format") != _FORMAT:
        raise InputError(f"{path} is not a checkpoint, and was left as it is. Name another file.")
    if header.get("version") != _VERSION:
        raise InputError(f"The checkpoint {path} is from a later release of trialwright. Upgrade to resume it.")
    return header


def processor() -> str:
    """What decides how the kernels round."""
    return f"{host().cpu}, {vector_width()} lanes"


def begin(path: FilePath, study: str, seed: int | None) -> None:
    header = {"format": _FORMAT, "version": _VERSION, "study": study, "seed": seed, "release": __version__}
    with whole_file(path) as scratch:
        scratch.write_text(json.dumps(header | {"processor": processor()}) + "\n")


def results_in(path: FilePath) -> dict[str, Any]:
    """The stored results by key."""
    stored = {}
    with open(path, "rb") as lines:
        next(lines)
        for line in lines:
            try:
                key, result = json.loads(line, object_hook=_array)
            except (ValueError, TypeError):  # cut short by a kill or a full disk; that job runs again
                continue
            stored[key] = result
    return stored


@contextmanager
def extending(path: FilePath) -> Iterator[Callable[[str, Any], None]]:
    """Yields a function that stores a result by its key."""

    def write(line: bytes) -> None:
        with _writing(path):
            while line:  # a disk that is nearly full takes part of a line without complaint
                line = line[file.write(line) :]

    with _writing(path):
        file = Path(path).open("a+b", buffering=0)  # noqa: SIM115
    try:
        file.seek(-1, os.SEEK_END)
        if file.read(1) != b"\n":
            write(b"\n")
        yield lambda key, result: write(
            json.dumps([key, result], default=_plain, separators=(",", ":")).encode() + b"\n"
        )
    finally:
        with _writing(path):  # a network disk may report that it is full only now
            file.close()


@contextmanager
def _writing(path: FilePath) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"Cannot write the checkpoint {path}: {error.strerror or error}. The results in it are kept, and the same "
            "call will resume from them."
        ) from error


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return {"__array__": value.tolist(), "dtype": value.dtype.str}
    if isinstance(value, np.generic):
        return value.item()
    raise TypeError(f"A checkpoint holds numbers, text, lists, dictionaries and arrays, not {type(value).__name__}.")


def _array(value: dict[str, Any]) -> Any:
    return np.array(value["__array__"], value["dtype"]) if "__array__" in value else value
