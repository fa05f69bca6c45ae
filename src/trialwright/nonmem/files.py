"""Finding and reading the files of a run."""

import json
from pathlib import Path, PureWindowsPath

from trialwright.errors import InputError


def lines_of(path: Path, most_bytes: int | None = None) -> list[str]:
    try:
        if not path.is_file():
            raise InputError(f"There is no file {path}.")
        if most_bytes is not None and path.stat().st_size > most_bytes:
            raise InputError(f"{path} is larger than the limit of {most_bytes:,} bytes.")
        content = path.read_bytes()
    except (OSError, ValueError) as error:
        raise error if isinstance(error, InputError) else InputError(f"Cannot read {path}: {error}.") from None
    # Only ASCII has a meaning to NONMEM, so any other letter in a comment may as well be lost.
    text = content.decode(json.detect_encoding(content), errors="replace").removesuffix("\x1a")
    return text.replace("\r\n", "\n").replace("\r", "\n").split("\n")


def find(folder: Path, written: str) -> Path | None:
    """The file that a stream names. It may have been written on Windows, which has backslashes and ignores case."""
    try:
        if (folder / written).is_file():
            return folder / written
        for part in PureWindowsPath(written).parts:
            alike = (each for each in sorted(folder.iterdir()) if each.name.casefold() == part.casefold())
            folder = folder / part if (folder / part).exists() else next(alike, folder / part)
        return folder if folder.is_file() else None
    except (OSError, ValueError):
        return None
