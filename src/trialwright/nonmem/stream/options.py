"""The records that are not code: words, lists in brackets and comments."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

from lark import Lark, Token, Transformer, UnexpectedInput

from trialwright.nonmem.remarks import Refused, Remarks, shortened
from trialwright.nonmem.stream.records import Line

_GRAMMAR = r"""
    items: _item*
    _item: WORD | QUOTED | EQUALS | COMMA | COMMENT | group
    group: OPEN _item* CLOSE

    WORD: /[^\s,()=;'"]+/
    QUOTED: /'[^'\n]*'|"[^"\n]*"/
    COMMENT: /;[^\n]*/
    EQUALS: "="
    COMMA: ","
    OPEN: "("
    CLOSE: ")"
    %ignore /\s+/
"""
MOST_BRACKETS = 10
NUMBER = r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[EeDd][+-]?[0-9]+)?"


@dataclass(frozen=True)
class Item:
    kind: str  # WORD, QUOTED, EQUALS, COMMA, COMMENT or GROUP
    text: str  # without quotes; for a group, all that is between its brackets
    line: int
    inner: list["Item"] = field(default_factory=list)

    @property
    def word(self) -> str:
        return self.text.upper() if self.kind == "WORD" else ""

    @property
    def written(self) -> str:
        return {"GROUP": f"({self.text})", "QUOTED": f'"{self.text}"', "COMMENT": ""}.get(self.kind, self.text)


@dataclass(frozen=True)
class Option:
    name: Item
    value: Item | None


@cache
def _parser() -> Lark:
    return Lark(_GRAMMAR, start="items", parser="lalr")


def items_of(lines: list[Line], remarks: Remarks) -> list[Item]:
    """Nothing, if the record is refused."""
    if not lines:
        return []

    class Items(Transformer[Token, list[Item]]):
        def __default_token__(self, token: Token) -> Item:
            text = token[1:-1] if token.type == "QUOTED" else str(token)
            return Item(token.type, text, lines[(token.line or 1) - 1][0])

        def group(self, parts: list[Item]) -> Item:
            inner = parts[1:-1]
            return Item("GROUP", " ".join(part.written for part in inner), parts[0].line, inner)

        def items(self, parts: Any) -> Any:
            return parts

    try:
        tree = _parser().parse("\n".join(re.sub(r"& *$", "", text) for _, text in lines))
    except UnexpectedInput as error:
        remarks.refuse(lines[max(error.line, 1) - 1][0], "A bracket or a quote has no partner.")
        return []
    level = [tree]
    for _ in range(MOST_BRACKETS + 1):
        level = [child for parent in level for child in parent.children if not isinstance(child, Token)]
    if level:
        remarks.refuse(lines[0][0], f"Brackets are nested more than {MOST_BRACKETS} deep.")
        return []
    return Items().transform(tree)


def bare(items: list[Item]) -> list[Item]:
    """Without commas and comments."""
    return [item for item in items if item.kind not in ("COMMA", "COMMENT")]


def options_of(items: list[Item], valued: str = "") -> Iterator[Option]:
    """Each word, with what follows it after an equals sign or in brackets.

    The sign may be left out after a word that matches the pattern `valued`.
    """
    rest = bare(items)[::-1]
    while rest:
        name = rest.pop()
        expected = bool(re.fullmatch(valued, name.word)) and bool(name.word)
        if rest and rest[-1].kind == "EQUALS":
            rest.pop()
            expected = bool(rest) and rest[-1].line == name.line
        yield Option(name, rest.pop() if rest and (expected or rest[-1].kind == "GROUP") else None)


def split_number(option: Option) -> Option:
    """ADVAN3, for ADVAN=3."""
    if option.value is None and (parts := re.fullmatch(r"([A-Z]+)([0-9]+)", option.name.word)):
        return Option(replace(option.name, text=parts[1]), replace(option.name, text=parts[2]))
    return option


def number(text: str) -> float:
    if not re.fullmatch(NUMBER, text) or abs(value := float(text.upper().replace("D", "E"))) > 1e300:
        raise Refused(f"{shortened(text)!r} is not a number.")
    return value


def count(item: Item | None, most: int) -> int:
    text = item.text.strip() if item else ""
    if not re.fullmatch(r"[0-9]{1,9}", text) or not 1 <= int(text) <= most:
        raise Refused(f"A whole number from 1 to {most:,} is needed, not {shortened(text)!r}.")
    return int(text)
