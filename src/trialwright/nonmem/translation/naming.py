"""Names for parameters, from the stream's labels and comments."""

import re
from collections.abc import Iterable, Iterator

from trialwright.nonmem.stream.code import Assignment, Formula

_LONGEST, _MOST_WORDS = 28, 4
# What comments begin with before they name anything: "1.", "TH3_", "THETA(2):", "--".
_NUMBERING = re.compile(
    r"^(?:[\W_]*(?:(?:THETA|TH|OMEGA|OM|ETA|SIGMA|SG|EPS|ERR)\W{0,2})?[0-9]+(?![0-9A-Z]))+", re.IGNORECASE
)
_BRACKETS = re.compile(r"(?<!LN)(?<!LOG)\([^()]*\)|\[[^][]*\]", re.IGNORECASE)
_KIND_OF_ERROR = re.compile(r"\s*\[[APF]\]", re.IGNORECASE)  # a mark for PDx-Pop's reports


def from_comment(comment: str) -> str:
    """Up to four words of letters and digits, without numbering and units. Empty if there are none."""
    for part in comment[:300].split(";"):
        text = _NUMBERING.sub("", _KIND_OF_ERROR.sub("", part))
        text = re.sub(r"^\s*\[(.*)\]\s*$", r"\1", text)
        words = re.findall(r"[A-Za-z0-9]+", re.split(r"[,:=]\s", _BRACKETS.sub(" ", text).strip(" ,:="))[0])
        while words and words[0].isdigit():
            words.pop(0)
        if words:
            name = words[0][:_LONGEST]
            for word in words[1:_MOST_WORDS]:
                if len(name) + len(word) >= _LONGEST:
                    break
                name += f"_{word}"
            return name
    return ""


def from_code(assignments: Iterable[Assignment]) -> dict[tuple[str, int], str]:
    """For a THETA or an ETA that is the only one in a statement, the variable that the first such statement sets."""
    found: dict[tuple[str, int], str] = {}
    for statement in assignments:
        elements = set(_elements(statement.value))
        if not statement.target.arguments and not re.fullmatch(r"Y|MU_[0-9]+", statement.target.name):
            for array in ("THETA", "ETA"):
                if len(own := [element for element in elements if element[0] == array]) == 1:
                    found.setdefault(own[0], statement.target.name)
    return found


def _elements(formula: Formula) -> Iterator[tuple[str, int]]:
    if formula.arguments and formula.name and formula.arguments[0].operation == "constant":
        yield formula.name, int(formula.arguments[0].value)
    for part in formula.arguments:
        yield from _elements(part)


class Register:
    """Hands out names that differ, whatever their letter case."""

    def __init__(self) -> None:
        self._taken: set[str] = set()

    def new(self, name: str, number: int) -> str:
        """`number` tells it from an earlier one of that name."""
        while name.casefold() in self._taken:
            name = f"{name}_{number}"
        self._taken.add(name.casefold())
        return name
