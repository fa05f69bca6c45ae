"""The one writer of files: they appear whole or not at all, and a slip in a name destroys nothing."""

import os
import re
import shutil
import stat
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from trialwright.errors import InputError

_OPENING_BYTES = 1000
_PROPERTY_BYTES = 100_000


@dataclass(frozen=True)
class _Kind:
    name: str
    opening: bytes  # a pattern
    suffixes: tuple[str, ...]


_KINDS = (
    _Kind("a saved fit", rb'\s*\{\s*"format": ?"trialwright fit"', (".json",)),
    _Kind("a checkpoint", rb'\{"format": "trialwright checkpoint"', (".jsonl",)),
    _Kind("JSON", rb'(\xef\xbb\xbf)?\s*(\{\s*"|\[\s*[-\[{"\d])', (".json",)),
    _Kind("a web page", rb"(?i)\s*<(!doctype )?html", (".html", ".htm")),
    _Kind("an SVG picture", rb"(?s)(<\?xml.*)?<svg", (".svg",)),
    _Kind("a PNG picture", rb"\x89PNG", (".png",)),
    _Kind("a PDF document", rb"%PDF", (".pdf",)),
)


@contextmanager
def whole_file(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yields a scratch path with the same suffix, which takes the place of `path` once it is fully written.

    A file that is there is replaced only by one of its own kind, and keeps its permissions and owner. A symbolic link
    is followed. A pipe or a device such as /dev/stdout is written to.
    """
    if not isinstance(path, str | os.PathLike) or "\0" in os.fspath(path):
        raise InputError(f"A file's name is text or a path, not {path!r:.80}.")
    given, target = Path(path), Path(os.path.realpath(path))
    try:
        try:
            old = given.stat()
        except FileNotFoundError:
            old = None
        stream = old is not None and (stat.S_ISFIFO(old.st_mode) or stat.S_ISCHR(old.st_mode))
        if old is not None and not (stream or stat.S_ISREG(old.st_mode)):
            raise InputError(f"Cannot write {given}: it is a folder or a device, and not a file.")
        if old is not None and not os.access(given, os.W_OK):
            raise InputError(f"Cannot write {given}: it is read-only.")
        # Only its owner can enter the folder, so nobody sees the content before it has its permissions.
        with TemporaryDirectory(prefix=".", dir=None if stream else target.parent) as folder:
            yield (scratch := Path(folder, f"new{given.suffix}"))
            if stream:
                given.write_bytes(scratch.read_bytes())
                return
            if old is not None:
                _check_kind(given, target, scratch)
                _take_over(target, old, scratch)
            os.replace(scratch, target)
    except OSError as error:
        raise InputError(f"Cannot write {given}: {error.strerror or error}.") from error


def check_folder(target: Path) -> None:
    """Before any long work, so that a slip in a file's name does not waste it."""
    if target.is_dir() or not target.parent.is_dir():
        raise InputError(
            f"Cannot write {target}: {'it is a folder' if target.is_dir() else 'its folder does not exist'}."
        )


def check_mark(target: Path, mark: str, kind: str) -> None:
    """A workbook of the same name may be the trial's data, so only an Office file that has this mark is replaced."""
    if not (target.is_file() and target.stat().st_size):
        return
    unreadable = suppress(OSError, KeyError, RuntimeError, zipfile.BadZipFile)
    with unreadable, zipfile.ZipFile(target) as archive, archive.open("docProps/core.xml") as properties:
        if mark.encode() in properties.read(_PROPERTY_BYTES):
            return
    raise _left_alone(str(target), kind)


def _left_alone(shown: str, kind: str) -> InputError:
    return InputError(
        f"{shown} exists and is not {kind}, so it was left as it is. Name another file, or delete this one first."
    )


def _kind_of(path: Path) -> _Kind | None:
    with path.open("rb") as file:
        opening = file.read(_OPENING_BYTES)
    return next((kind for kind in _KINDS if re.match(kind.opening, opening)), None)


def _check_kind(given: Path, target: Path, scratch: Path) -> None:
    """A file is known by how it opens or, failing that, by its suffix."""
    old, new = _kind_of(target), _kind_of(scratch)
    suffixes = new.suffixes if new else (given.suffix.lower(),)
    if target.stat().st_size and not (old is new if old else target.suffix.lower() in suffixes):
        shown = str(given) if target.name == given.name else f"{given}, a link to {target},"
        raise _left_alone(shown, new.name if new else "this kind of file")


def _take_over(target: Path, old: os.stat_result, scratch: Path) -> None:
    """Gives the scratch file the old one's owner and permissions, once it is safely on the disk."""
    with scratch.open("r+b") as file:
        os.fsync(file.fileno())
    for owner in ((-1, old.st_gid), (old.st_uid, -1)) if hasattr(os, "chown") else ():
        with suppress(OSError):  # few users may give a file away
            os.chown(scratch, *owner)
    with suppress(OSError):  # some file systems have no permissions
        shutil.copystat(target, scratch)  # with any access control list
        os.utime(scratch)
