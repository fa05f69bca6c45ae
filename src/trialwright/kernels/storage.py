"""Object code kept on disk, so that a second run or a new worker does not compile again."""

import hashlib
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import platformdirs

from trialwright.errors import InputError
from trialwright.output.files import whole_file

_MOST_FILES = 2000


def folder() -> Path | None:
    """TRIALWRIGHT_CACHE, or the user's cache folder. An empty setting keeps nothing."""
    if (setting := os.environ.get("TRIALWRIGHT_CACHE")) is None:
        return platformdirs.user_cache_path("trialwright", appauthor=False)
    return Path(setting) if setting else None


def remembered(identity: str, make: Callable[[], bytes]) -> bytes:
    """What `make` returns, which `identity` must determine. Damaged code would crash, so a checksum covers both."""
    if (directory := folder()) is None:
        return make()
    key = hashlib.sha256(identity.encode()).digest()
    path = directory / f"{key.hex()}.kernel"
    with suppress(OSError):
        stored = path.read_bytes()
        if stored[:32] == hashlib.sha256(key + stored[32:]).digest():
            return stored[32:]
    code = make()
    with suppress(OSError, InputError):  # a full or read-only disk costs time and nothing else
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        with whole_file(path) as scratch:
            scratch.write_bytes(hashlib.sha256(key + code).digest() + code)
        _trim(directory)
    return code


def _trim(directory: Path) -> None:
    names = [name for name in os.listdir(directory) if name.endswith(".kernel")]
    if len(names) > _MOST_FILES:
        for path in sorted((directory / name for name in names), key=os.path.getmtime)[: _MOST_FILES // 2]:
            path.unlink(missing_ok=True)
