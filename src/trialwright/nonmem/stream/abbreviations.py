"""$ABBREVIATED: the text that stands for other text in the code, and the variables that are whole numbers."""

import re
from dataclasses import dataclass, field

from trialwright.nonmem.remarks import Refused, Remarks
from trialwright.nonmem.stream.records import MOST_CHARACTERS, Record

MOST_REPLACEMENTS = 1000
_SIDE = r"""("[^"]*"|'[^']*'|[^\s=("']+(?: *\([^()]*\)[^\s=]*)?)"""
_REPLACE = re.compile(rf"\bREPL?A?C?E?\b *=? *{_SIDE} *= *{_SIDE}")
_SUBSCRIPTED = re.compile(r"(THETA|ETA|EPS|ERR|A|A_0|DADT)\((.*)\)")
_RANGE = re.compile(r"([0-9]{1,4})(?:(?:TO|:)([0-9]{1,4})(?:BY(-?[1-9][0-9]{0,3}))?)?")
_PROTECTED = ("LOG", "LOG10", "SQRT")  # by PROTECT, which gives them a value where they have none
_LONGEST_LINE = 20_000


@dataclass
class Abbreviations:
    replacements: list[tuple[re.Pattern[str], str]] = field(default_factory=list)
    # For ETA(OCC)=ETA(3,4): the subscript that each value of a data item, from 1, selects.
    selections: dict[tuple[str, str], list[int]] = field(default_factory=dict)
    # The names given to elements, as {("THETA", 1): "CL"}.
    labels: dict[tuple[str, int], str] = field(default_factory=dict)
    integers: set[str] = field(default_factory=set)

    def substituted(self, text: str) -> str:
        for pattern, replacement in self.replacements:
            if len(text) + len(pattern.findall(text)) * len(replacement) > MOST_CHARACTERS:
                raise Refused("$ABBREVIATED REPLACE makes this line longer than a whole stream may be.")
            text = pattern.sub(replacement.replace("\\", r"\\"), text)
        return text


def read_abbreviations(records: list[Record], remarks: Remarks) -> Abbreviations:
    found = Abbreviations()
    for line, written in (line for record in records for line in record.lines):
        text = written.partition(";")[0].upper()
        with remarks.at(line):
            if len(text) > _LONGEST_LINE:
                raise Refused(f"A line of $ABBREVIATED can have at most {_LONGEST_LINE:,} characters.")
            for left, right in _REPLACE.findall(text):
                _add(found, *(side.strip("\"'").replace(" ", "") for side in (left, right)))
            if re.search(r"\bREPL", _REPLACE.sub("", text)):
                raise Refused("REPLACE takes a pair, as in REPLACE THETA(CL)=THETA(1).")
            if re.search(r"\bPROT(ECT)?\b", text):
                found.replacements += [(re.compile(rf"\bD?{name}(?= *\()"), f"P{name}") for name in _PROTECTED]
            found.integers.update(re.findall(r"\b(?:INTEGER|DOWHILE)[ ,]+(\w+)", text))
    return found


def _add(found: Abbreviations, left: str, right: str) -> None:
    if not re.match(r"[A-Z]", left):
        raise Refused("What REPLACE replaces must begin with a name.")
    old, new = _SUBSCRIPTED.fullmatch(left), _SUBSCRIPTED.fullmatch(right)
    if old and new and re.search(r"[,:]|[0-9]TO[0-9]", new[2]):
        names, numbers = old[2].split(","), _numbers(new[2])
        if len(names) == 1:
            found.selections[old[1], names[0]] = numbers
        elif len(names) != len(numbers):
            raise Refused(f"REPLACE has {len(names)} names for {len(numbers)} numbers.")
        else:
            for name, number in zip(names, numbers, strict=True):
                _add(found, f"{old[1]}({name})", f"{new[1]}({number})")
        return
    if len(found.replacements) == MOST_REPLACEMENTS:
        raise Refused(f"A stream can have at most {MOST_REPLACEMENTS:,} replacements.")
    if new and re.fullmatch(r"[0-9]{1,4}", new[2]):
        found.labels[new[1], int(new[2])] = old[2] if old else left
    spaced = " *".join(map(re.escape, re.findall(r"\w+|\W", left)))
    found.replacements.append((re.compile(rf"(?<!\w){spaced}" + (r"(?!\w)" if left[-1] != ")" else "")), right))


def _numbers(text: str) -> list[int]:
    numbers: list[int] = []
    for part in filter(None, text.split(",")):
        if not (run := _RANGE.fullmatch(part)) or len(numbers) > MOST_REPLACEMENTS:
            raise Refused("The subscripts are whole numbers, or runs such as 4 TO 10 BY 3.")
        first, last, step = int(run[1]), int(run[2] or run[1]), int(run[3] or 1)
        if step < 0:
            first, last = max(first, last), min(first, last)
        numbers += range(first, last + 1, abs(step)) if first <= last else range(first, last - 1, -abs(step))
    return numbers
