"""$INPUT and $DATA: what the file's columns are, and which of its records count."""

import re
from dataclasses import dataclass, field

from trialwright.nonmem.remarks import Refused, Remarks, shortened
from trialwright.nonmem.stream.code import RELATIONS
from trialwright.nonmem.stream.options import Item, Option, count, items_of, number, options_of
from trialwright.nonmem.stream.records import Line, Stream, spelt_out

DATES = ("DATE", "DAT1", "DAT2", "DAT3")
MOST_ITEMS = 1000
_RESERVED = {"ID", "L1", "L2", "DV", "MDV", "TIME", "EVID", "AMT", "RATE", "SS", "II", "ADDL", "CMT", "PCMT", *DATES}
_UNSUPPORTED = {"CONT": "spreads an event over several records", "CALL": "forces calls of $PK and $ERROR"}
_UNSUPPORTED |= dict.fromkeys(["RAW_", "MRG_", "REPL_", "XVID1"], "changes which records count")
_OPTIONS = (
    "IGNORE ACCEPT NULL RECORDS NRECORDS RECS NRECS TRANSLATE LAST20 MISDAT BLANKOK WIDE NOWIDE CHECKOUT CHECKDATA "
    "LRECL REWIND NOREWIND NOOPEN NOFDATACSV FDATACSV"
)
_VALUED = r"IGNO?R?E?|ACCE?P?T?|NULL?|N?REC[A-Z]*|LRECL|LAST20|MISDAT"
_CONDITION = re.compile(
    r"""\s*(\w+)\s*(\.[A-Z]{2,3}\.|=\s=|/\s=|[<>]\s=|[<>=]|(?=\s))\s*("[^"]*"|[^\s,"]+)\s*,?""", re.IGNORECASE
)


@dataclass(frozen=True)
class Field:
    name: str  # in capitals; the reserved one, where it has two
    synonym: str = ""
    dropped: bool = False


@dataclass(frozen=True)
class Condition:
    position: int  # of the field
    relation: str  # by NumPy's name
    value: str | float  # text is compared as text, so that 1 is not 1.0


@dataclass
class DataFormat:
    fields: list[Field]
    file: str = ""
    line: int = 0
    comment_mark: str = "#"
    ignore: list[Condition] = field(default_factory=list)
    accept: list[Condition] = field(default_factory=list)
    null: float = 0.0
    records: int | str | None = None  # a number, or the item whose first value marks those to read
    translations: dict[str, tuple[float, int]] = field(default_factory=dict)  # each item's divisor and decimals
    last_20: int = 50
    missing: list[float] = field(default_factory=list)
    columns: list[tuple[int, int, int]] = field(default_factory=list)  # by a format: start, end and implied decimals

    @property
    def labels(self) -> dict[str, str]:
        """The item that each label in the code means."""
        kept = [own for own in self.fields if not own.dropped]
        return {label: own.name for own in kept for label in (own.name, own.synonym) if label}

    def position(self, label: str) -> int:
        found = [k for k, own in enumerate(self.fields) if label.upper() in (own.name, own.synonym)]
        if not found:
            raise Refused(f"$INPUT has no item {shortened(label)}.")
        return min(found, key=lambda k: self.fields[k].dropped)


def read_layout(stream: Stream, remarks: Remarks) -> DataFormat:
    layout, kept = DataFormat([]), set[str]()
    for option in options_of(items_of(stream.lines("INPUT"), remarks)):
        with remarks.at(option.name.line):
            if len(layout.fields) == MOST_ITEMS:
                raise Refused(f"$INPUT can have at most {MOST_ITEMS:,} items.")
            layout.fields.append(own := _field(option))
            if not own.dropped and own.name in kept:
                raise Refused(f"The item {own.name} is there twice.")
            kept.update([] if own.dropped else [own.name])
    if "DV" not in kept:
        remarks.refuse(0, "A stream needs an $INPUT with the item DV.")
    layout.file, layout.line, rest = _file_name(stream.lines("DATA"))
    for option in options_of(items_of(rest, remarks), _VALUED):
        with remarks.at(option.name.line):
            _apply(layout, option)
    if layout.ignore and layout.accept:
        remarks.refuse(layout.line, "$DATA takes lists for IGNORE or for ACCEPT, not for both.")
    return layout


def _field(option: Option) -> Field:
    words = [item.written.upper() for item in (option.name, option.value) if item]
    if wrong := [word for word in words if not re.fullmatch(r"[A-Z][A-Z0-9_]{0,39}", word)]:
        if {"DROP", "SKIP"}.isdisjoint(words):
            raise Refused(f"{shortened(wrong[0])!r} cannot label an item.")
        return Field("", dropped=True)
    labels = sorted((word for word in words if word not in ("DROP", "SKIP")), key=lambda word: word not in _RESERVED)
    if len(labels) < len(words):
        return Field(labels[0] if labels else "", dropped=True)
    if reasons := [
        f"The item {label} {_UNSUPPORTED[label]}, which is not supported." for label in labels if label in _UNSUPPORTED
    ]:
        raise Refused(reasons[0])
    if labels[0] == "L1":
        return Field("ID", labels[-1])
    return Field(labels[0], labels[-1] if len(labels) == 2 else "")


def _file_name(lines: list[Line]) -> tuple[str, int, list[Line]]:
    """The name, its line, and the lines of options that follow it."""
    for k, (line, text) in enumerate(lines):
        if name := re.match(r"""\s*(?:"([^"]*)"|'([^']*)'|([^\s,;]+))""", text):
            return name[name.lastindex or 0], line, [(line, text[name.end() :]), *lines[k + 1 :]]
    return "", lines[0][0] if lines else 0, []


def _apply(layout: DataFormat, option: Option) -> None:
    value = option.value or Item("WORD", "", option.name.line)
    if option.name.kind == "GROUP":
        layout.columns = _format(option.name.text)
        return
    word = option.name.word
    if mark := re.fullmatch(r"IGN(?:ORE)?([#@])", word):
        word, value = "IGNORE", Item("WORD", mark[1], value.line)
    match spelt_out(word, _OPTIONS):
        case "IGNORE" | "ACCEPT" as word if value.kind == "GROUP":
            (layout.ignore if word == "IGNORE" else layout.accept).extend(_conditions(layout, value.text))
        case "IGNORE" if len(value.text) == 1:
            layout.comment_mark = value.text
        case "NULL":
            layout.null = 0.0 if value.text in (".", "+", "-", " ") else number(value.text)
        case "RECORDS" | "NRECORDS" | "RECS" | "NRECS":
            label = "ID" if value.word in ("IR", "INDREC", "INDIVIDUALRECORD") else value.word
            layout.records = count(value, 10**9) if label.isdigit() else layout.fields[layout.position(label)].name
        case "TRANSLATE":
            layout.translations |= dict(map(_translation, value.text.upper().replace(",", " ").split()))
        case "LAST20":
            layout.last_20 = int(number(value.text))
        case "MISDAT":
            layout.missing.append(number(value.text))
        case "IGNORE" | "ACCEPT" as word:
            raise Refused(f"{word} takes a list in brackets{', or one character' if word == 'IGNORE' else ''}.")
        case None:
            raise Refused(f"{shortened(option.name.written)} is no supported option of $DATA.")


def _format(text: str) -> list[tuple[int, int, int]]:
    columns, start = list[tuple[int, int, int]](), 0
    for code in "".join(text.upper().split()).split(","):
        parts = re.fullmatch(r"([0-9]{0,3})(?:X|[FE]([0-9]{1,3})\.([0-9]{1,2}))", code)
        if not parts or len(columns) > MOST_ITEMS:
            raise Refused("A format can have the codes F, E and X, as in (2F6.0,3X,E10.3), for one line a record.")
        for _ in range(int(parts[1] or 1)):
            end = start + int(parts[2] or 1)
            columns += [(start, end, int(parts[3]))] if parts[2] else []
            start = end
    return columns


def _conditions(layout: DataFormat, text: str) -> list[Condition]:
    found, start = [], 0
    while start < len(text.rstrip()):
        parts = _CONDITION.match(text, start)
        sign = "".join(parts[2].upper().split()) if parts else "?"
        if (
            not parts
            or (sign not in ("", "=") and sign not in RELATIONS)
            or re.search(r"\.(AND|OR)\.", parts[3].upper())
        ):
            raise Refused(f"{shortened(text[start:])!r} is not a list of conditions, such as (DOSE.EQ.0, AGE.GT.60).")
        value = parts[3].strip('"')
        as_text = sign in ("", "=", "==", "/=", ".EQ.", ".NE.")
        found.append(
            Condition(layout.position(parts[1]), RELATIONS.get(sign, "equal"), value if as_text else number(value))
        )
        start = parts.end()
    return found


def _translation(text: str) -> tuple[str, tuple[float, int]]:
    if not (parts := re.fullmatch(r"(TIME|II)/([0-9]*\.?([0-9]*))(?:/([0-9]{1,2})\.?[0-9]*)?", text)) or not number(
        parts[2]
    ):
        raise Refused("TRANSLATE takes such as (TIME/24, II/24), or TIME/24/4 for four decimals.")
    decimals = int(parts[4] or 0) or len(parts[3]) or 2
    return parts[1], (number(parts[2]), min(decimals, 12))
