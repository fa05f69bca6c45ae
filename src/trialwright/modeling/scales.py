"""The ranges of common rating scales."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import NamedTuple

from trialwright.errors import InputError, suggestion


class Range(NamedTuple):
    low: int
    high: int


SCALES: Mapping[str, Range] = MappingProxyType(
    {
        # Urology
        "ipss": Range(0, 35),
        "ipss-qol": Range(0, 6),
        "bii": Range(0, 13),
        # Pain and global impressions
        "pain": Range(0, 10),
        "cgi-s": Range(1, 7),
        "cgi-i": Range(1, 7),
        "pgi-i": Range(1, 7),
        # Psychiatry
        "hamd-17": Range(0, 52),
        "hama": Range(0, 56),
        "madrs": Range(0, 60),
        "bdi-ii": Range(0, 63),
        "cesd": Range(0, 60),
        "phq-9": Range(0, 27),
        "gad-7": Range(0, 21),
        "ymrs": Range(0, 60),
        "ybocs": Range(0, 40),
        "panss": Range(30, 210),
        "panss-positive": Range(7, 49),
        "panss-negative": Range(7, 49),
        "panss-general": Range(16, 112),
        # Neurology
        "mmse": Range(0, 30),
        "moca": Range(0, 30),
        "adas-cog-11": Range(0, 70),
        "adas-cog-13": Range(0, 85),
        "mds-updrs-iii": Range(0, 132),
        "alsfrs-r": Range(0, 48),
        "mg-adl": Range(0, 24),
        "nihss": Range(0, 42),
        "modified-rankin": Range(0, 6),
        # Sleep and skin
        "epworth": Range(0, 24),
        "isi": Range(0, 28),
        "dlqi": Range(0, 30),
    }
)


def find_scale(name: str) -> Range:
    """The range of a scale in `SCALES`, whatever the case and punctuation of its name: "HAM-D 17" is "hamd-17"."""
    wanted = _letters(name)
    for known, ends in SCALES.items():
        if _letters(known) == wanted:
            return ends
    # Versions of a scale differ in range, so a part of a name is never taken for the whole.
    near = [
        f"{known!r} ({low} to {high})"
        for known, (low, high) in SCALES.items()
        if len(wanted) > 2 and wanted in _letters(known)
    ]
    hint = f"Did you mean {' or '.join(near)}?" if near else suggestion(str(name), SCALES)
    raise InputError(f"There is no scale {name!r}. {hint} For another scale, give its range (--range LOW HIGH).")


def _letters(name: str) -> str:
    return "".join(filter(str.isalnum, str(name).casefold()))
