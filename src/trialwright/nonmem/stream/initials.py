"""$THETA, $OMEGA and $SIGMA."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from trialwright.nonmem.remarks import Refused, Remarks, shortened
from trialwright.nonmem.stream.options import NUMBER, Item, bare, count, items_of, number
from trialwright.nonmem.stream.records import Record, spelt_out

MOST_THETAS, MOST_ETAS = 2000, 200
_NO_BOUND = 1e6  # NONMEM's infinity
_THETA_OPTIONS = "FIXED UNINT NAMES ABORT NOABORT NOABORTFIRST NUMBERPOINTS NUMBERPTS NUMPOINTS NUMPTS"
_BLOCK_OPTIONS = "FIXED UNINT BLOCK DIAGONAL SAME NAMES VARIANCE VALUES STANDARD SD COVARIANCE CORRELATION CHOLESKY"
_ROUNDING = 0.01  # how far below 0 the rounding of its entries can take an eigenvalue of a correlation matrix


@dataclass(frozen=True)
class Theta:
    value: float
    lower: float = -math.inf
    upper: float = math.inf
    fixed: bool = False
    label: str = ""  # as in $THETA CL=(0, 7), which the code can use as a subscript
    comment: str = ""


@dataclass(frozen=True, eq=False)
class Block:
    """A block on the diagonal of OMEGA or SIGMA."""

    covariance: np.ndarray
    fixed: bool
    labels: list[str]
    comments: list[str]
    same: bool = False  # as the block before it

    def __len__(self) -> int:
        return len(self.covariance)


@dataclass
class _Entry:
    """A value as written, with what stands round it."""

    item: Item
    label: str = ""
    comment: str = ""
    options: set[str] = field(default_factory=set)


def _entries(items: list[Item], known: str) -> tuple[list[_Entry], dict[str, Item | None]]:
    """A record's values, with repeats written out; and its options, each with its bracket or value."""
    entries: list[_Entry] = []
    options: dict[str, Item | None] = {}
    rest, label, last, early = list(_apart(items))[::-1], "", 0, set[str]()
    while rest:
        item = rest.pop()
        option = spelt_out(item.word, known)
        if item.kind == "COMMENT":
            if entries and last == item.line:
                entries[-1].comment = item.text[1:]
        elif item.kind == "WORD" and rest and rest[-1].kind == "EQUALS":
            rest.pop()
            if option and option.startswith("NUM") and rest:
                rest.pop()
            else:
                label = item.text
        elif option:
            takes_list = option in ("BLOCK", "DIAGONAL", "SAME", "NAMES", "VALUES")
            options[option] = rest.pop() if takes_list and rest and rest[-1].kind == "GROUP" else None
            (entries[-1].options if entries else early).add(option)
        elif entries and (repeat := re.fullmatch(r"X([0-9]*)", item.word)):
            times = count(replace(item, text=repeat[1]) if repeat[1] or not rest else rest.pop(), MOST_THETAS)
            entries += [_Entry(entries[-1].item, options=entries[-1].options) for _ in range(times - 1)]
        elif item.kind != "COMMA":
            entries.append(_Entry(item, label, options=early))
            label, last, early = "", max([item.line, *(part.line for part in item.inner)]), set()
        if len(entries) > MOST_ETAS**2:
            raise Refused("It has too many values.")
    return entries, options


def _apart(items: list[Item]) -> Iterator[Item]:
    """With a word such as 1FIX as two."""
    for item in items:
        parts = re.fullmatch(f"({NUMBER})(FIX[A-Z]*)", item.word)
        yield from [replace(item, text=part) for part in parts.groups()] if parts else [item]


def _names(options: dict[str, Item | None]) -> list[str]:
    group = options.get("NAMES")
    return [item.text for item in bare(group.inner)] if group else []


def read_thetas(records: list[Record], remarks: Remarks) -> list[Theta]:
    thetas: list[Theta] = []
    for record in records:
        with remarks.at(record.line):
            entries, options = _entries(items_of(record.lines, remarks), _THETA_OPTIONS)
            if len(thetas) + len(entries) > MOST_THETAS:
                raise Refused(f"A stream can have at most {MOST_THETAS:,} THETAs.")
            for entry, name in zip(entries, _names(options), strict=False):
                entry.label = name
            for k, entry in enumerate(entries):
                # A comment after several values is about none in particular.
                alone = not k or entries[k - 1].item.line != entry.item.line
                thetas.append(Theta(1.0))  # holds its place if it is refused
                with remarks.at(entry.item.line):
                    thetas[-1] = replace(_theta(entry), label=entry.label, comment=entry.comment if alone else "")
    return thetas


def _theta(entry: _Entry) -> Theta:
    parts = list(_apart(entry.item.inner)) if entry.item.kind == "GROUP" else [entry.item]
    flags = [spelt_out(part.word, "FIXED UNINT") for part in parts]
    fixed = "FIXED" in entry.options or "FIXED" in flags
    parts = [part for part, flag in zip(parts, flags, strict=True) if not flag and part.kind != "COMMENT"]
    values = [_bound(part) for part in bare(parts)]
    if [part.kind for part in parts] == ["WORD", "COMMA", "COMMA", "WORD"]:  # NONMEM would search for a start
        values.insert(1, math.sqrt(values[0] * values[1]) if min(values) > 0 else sum(values) / 2)
    if not 1 <= len(values) <= 3:
        raise Refused("A THETA is a value, (lower, value) or (lower, value, upper).")
    lower, value, upper = {1: [-math.inf, *values, math.inf], 2: [*values, math.inf], 3: values}[len(values)]
    if math.isfinite(value) and (fixed or lower == value == upper):
        inside = lower <= value <= upper and lower < upper
        return Theta(value, *(_open(lower, value, upper) if inside else (-math.inf, math.inf)), fixed=True)
    if not (math.isfinite(value) and lower <= value <= upper):
        raise Refused("The initial value must be a number between its bounds.")
    return Theta(value, *_open(lower, value, upper))


def _open(lower: float, value: float, upper: float) -> tuple[float, float]:
    return -math.inf if lower == -_NO_BOUND < value else lower, math.inf if upper == _NO_BOUND > value else upper


def _bound(item: Item) -> float:
    if re.fullmatch(r"[+-]?INF(I|IN|INI|INIT|INITY)?", item.word):
        return -math.inf if item.word[0] == "-" else math.inf
    return number(item.written)


def read_blocks(records: list[Record], remarks: Remarks) -> list[Block]:
    blocks: list[Block] = []
    for record in records:
        with remarks.at(record.line):
            written, options = _entries(items_of(record.lines, remarks), _BLOCK_OPTIONS)
            entries = _flat(written)
            if "SAME" in options:
                found = _same(blocks, entries, options, record)
            else:
                found = [_full(entries, options)] if "BLOCK" in options else _diagonal(entries, options)
            if sum(map(len, [*blocks, *found])) > MOST_ETAS:
                raise Refused(f"${record.name} can have at most {MOST_ETAS} rows.")
            blocks += found
    return blocks


def _flat(entries: list[_Entry]) -> list[_Entry]:
    """An entry for each number. The options in a bracket belong to each of its numbers."""
    flat = []
    for entry in entries:
        parts = bare(list(_apart(entry.item.inner))) if entry.item.kind == "GROUP" else [entry.item]
        options = entry.options | {option for part in parts if (option := spelt_out(part.word, _BLOCK_OPTIONS))}
        numbers = [part for part in parts if not spelt_out(part.word, _BLOCK_OPTIONS)]
        flat += [_Entry(part, entry.label, entry.comment, options) for part in numbers]
        if len(flat) > MOST_ETAS**2:
            raise Refused("It has too many values.")
    return flat


def _same(blocks: list[Block], entries: list[_Entry], options: dict[str, Item | None], record: Record) -> list[Block]:
    if entries or not blocks or (options.get("BLOCK") and count(options["BLOCK"], MOST_ETAS) != len(blocks[-1])):
        raise Refused(f"SAME takes no values, and needs a block of its size in the ${record.name} before it.")
    times = count(options["SAME"], MOST_ETAS) if options["SAME"] else 1
    return [replace(blocks[-1], same=True, labels=[""] * len(blocks[-1]))] * times


def _diagonal(entries: list[_Entry], options: dict[str, Item | None]) -> list[Block]:
    if options.get("DIAGONAL") and count(options["DIAGONAL"], MOST_ETAS) != len(entries):
        raise Refused(f"DIAGONAL needs an initial value for each of its rows, and has {len(entries)}.")
    blocks, names = [], _names(options)
    for k, entry in enumerate(entries[: MOST_ETAS + 1]):
        value, fixed = _entry_value(entry), "FIXED" in entry.options
        if value < 0 or (value == 0 and not fixed):
            raise Refused(f"A variance is above 0, or 0 FIX, and not {shortened(entry.item.text)}.")
        variance = value**2 if entry.options & {"SD", "STANDARD"} else value
        alone = not k or entries[k - 1].item.line != entry.item.line
        label = names[k] if k < len(names) else entry.label
        blocks.append(Block(np.array([[variance]]), fixed, [label], [entry.comment if alone else ""]))
    return blocks


def _entry_value(entry: _Entry) -> float:
    if abs(value := number(entry.item.written)) > 1e100:
        raise Refused(f"{shortened(entry.item.text)} is too large for a variance.")
    return value


def _full(entries: list[_Entry], options: dict[str, Item | None]) -> Block:
    size = count(options["BLOCK"], MOST_ETAS)
    rows, columns = np.tril_indices(size)
    if (pair := options.get("VALUES")) and len(given := bare(pair.inner)) == 2 and not entries:
        entries = [_Entry(given[int(row != column)]) for row, column in zip(rows, columns, strict=True)]
    if len(entries) != len(rows):
        raise Refused(f"BLOCK({size}) needs {len(rows)} initial values, and has {len(entries)}.")
    flags = set(options).union(*(entry.options for entry in entries))
    lower = np.zeros((size, size))
    lower[rows, columns] = [_entry_value(entry) for entry in entries]
    labels, comments = [""] * size, [""] * size
    for row, column, entry in zip(rows, columns, entries, strict=True):
        labels[row] = entry.label or labels[row]
        comments[row] = entry.comment if row == column else ""
    labels = [*_names(options), *labels[len(_names(options)) :]][:size]
    return Block(_covariance(lower, flags), "FIXED" in flags, labels, comments)


def _covariance(lower: np.ndarray, flags: set[str]) -> np.ndarray:
    if "FIXED" in flags and not lower.any():
        return lower
    if (np.diag(lower) <= 0).any():
        raise Refused("The variances of a block must be above 0, unless all of it is 0 FIX.")
    if "CHOLESKY" in flags:
        return lower @ lower.T
    sds = np.diag(lower) if flags & {"SD", "STANDARD"} else np.sqrt(np.diag(lower))
    off = np.tril(lower, -1) * (np.outer(sds, sds) if "CORRELATION" in flags else 1)
    with np.errstate(all="ignore"):
        correlation = (off + off.T) / np.outer(sds, sds) + np.eye(len(sds))
    if not (np.abs(correlation) < 2).all() or np.linalg.eigvalsh(correlation)[0] < -_ROUNDING:
        raise Refused("The block is not positive definite.")
    return off + off.T + np.diag(sds**2)
