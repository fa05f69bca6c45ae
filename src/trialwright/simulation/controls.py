"""Which arm is the control, where nobody says."""

import re
from collections.abc import Mapping

from trialwright.data.names import fold

_CONTROLS = ("0", "placebo", "control", "pbo", "sham", "vehicle")
_PLACEBO = r"(matching |matched )?placebo([ _-]?(arm|group|control|tablets?|capsules?|patch|[qb]i?d|\(.*\)))*"


def usual_control(levels: Mapping[int, str]) -> int | None:
    """The code of the one arm that is called 0, placebo or the like."""
    found = [code for code, label in levels.items() if fold(label) in _CONTROLS]
    # Or one that is called placebo among other words, unless it also has the drug, as "Placebo then drug" does.
    found = found or [code for code, label in levels.items() if re.fullmatch(_PLACEBO, fold(label))]
    return found[0] if len(found) == 1 else None
