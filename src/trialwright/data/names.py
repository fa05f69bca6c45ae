"""Finding columns by name, as a user would type it or as a convention has it."""

import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

import pandas as pd

from trialwright.errors import InputError, suggestion

# Patterns for conventional names, the most telling first. SDTM puts a domain's two letters before some of its names.
SUBJECTS = (
    "usubjid",
    "id",
    "subjid",
    "(subj|subject|patient|participant|person)(id|no|number)?",
    "(p|pt|pat|record)id",
)
TIMES: tuple[str, ...] = (
    "time",
    "ady",
    "avisitn",
    "(qs|rs|ft|lb|vs|eg|pc)dy",
    "(study)?days?",
    "weeks?",
    "months?",
    "years?",
)
TIMES += ("visitnum", "adt", "a?visit", "(visit)?date", "futime|surv(ival)?time|t?stop")
ARMS = ("trt01p", "trtp", "arm", "trt", "treat(ment)?", "therapy")
_NONMEM_ITEMS = "ID|TIME|DV|MDV|EVID|AMT|RATE|SS|II|ADDL|CMT|DAT[E123]"

_LOOK_ALIKES: dict[int, int | None] = {0x2212: ord("-"), **dict.fromkeys([0, 0x200B, 0x200E, 0x200F, 0x2060, 0xFEFF])}
_LOOK_ALIKES |= {0xFF00 + offset: 0x20 + offset for offset in range(1, 95)}


def tidy(text: str) -> str:
    """Text without the differences that nobody can see or means: stray spaces, split accents, full-width letters."""
    if not (text.isascii() and text.isprintable()):
        text = unicodedata.normalize("NFC", text.translate(_LOOK_ALIKES))
    return " ".join(text.split())


def fold(text: object) -> str:
    """The form in which two names or labels are compared: no regard to case or stray spaces."""
    return tidy(str(text)).casefold()


def without_nonmem_marks(name: str, is_first: bool) -> str:
    """A column's name without a header's comment mark (C ID), or as the item of which it is a synonym (DOSE=AMT)."""
    if is_first and (marked := re.fullmatch(r"(?i)C (ID|STUDY|SUBJ\w*)", name)):
        return marked[1]
    words = [word.strip() for word in name.split("=")]
    items = [word for word in words if re.fullmatch(_NONMEM_ITEMS, word.upper())]
    # NONMEM uses a DATE that is marked to be dropped, and no other item.
    dropped = words[-1].upper() in ("DROP", "SKIP") or words[0].upper() in ("DROP", "SKIP")
    return items[0] if len(words) == 2 and len(items) == 1 and (not dropped or "DAT" in items[0].upper()) else name


def match_column(frame: pd.DataFrame, name: str) -> str | None:
    """The column's actual name, or None if there is none like it."""
    if name in frame.columns:
        return name
    wanted = fold(name)
    found = [column for column in frame.columns.tolist() if fold(column) == wanted]
    if len(found) > 1:
        raise InputError(f"{name!r} could be the column {' or '.join(map(repr, found))}. Spell it as one of them is.")
    return found[0] if found else None


def unused_name(frame: pd.DataFrame, name: str) -> str:
    """For a new column: the name, with as many underscores after it as make it new."""
    return unused_name(frame, f"{name}_") if match_column(frame, name) else name


def find_column(frame: pd.DataFrame, name: str) -> str:
    """The column's actual name, matched without regard to case or stray spaces. An exact match wins."""
    found = match_column(frame, name)
    if found is None:
        raise InputError(f"There is no column {name!r}. {suggestion(str(name), frame.columns)}")
    return found


@lru_cache(maxsize=4096)
def follows(name: str, pattern: str) -> bool:
    """Whether a name fits a convention's pattern, whatever its case and whatever stands between its words."""
    return re.fullmatch(pattern, re.sub(r"[\s_.-]", "", str(name)).casefold()) is not None


def conventional(frame: pd.DataFrame, patterns: Iterable[str]) -> list[str]:
    """The columns whose names fit any of the patterns, in the patterns' order."""
    names = frame.columns.tolist()
    return [name for pattern in patterns for name in names if follows(name, pattern)]


def listed(items: Iterable[object], most: int = 12) -> str:
    """Items for a message, cut short if there are many."""
    texts = [str(item) for item in items]
    return ", ".join(texts[:most]) + (f" and {len(texts) - most:,} more" if len(texts) > most else "")


def counted(count: int, noun: str) -> str:
    """Such as "1 row" or "1,200 rows"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def rows_note(rows: pd.Index, reason: str) -> str:
    """A note that these rows were left out, and why."""
    return f"Left out {counted(len(rows), 'row')} {reason}: {listed(rows[:5])}{', ...' if len(rows) > 5 else '.'}"


def as_list(given: Any) -> list[Any]:
    """An option that takes none, one or several values, as a list."""
    if given is None:
        return []
    return list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
