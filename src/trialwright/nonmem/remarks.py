"""What reading a stream has to say: the lines that it refuses, and what it did otherwise than NONMEM."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from trialwright.errors import InputError
from trialwright.output.text import printable

_MOST_SHOWN = 100
_LONGEST_QUOTE = 80


class Refused(Exception):
    """Something on one line cannot be translated. The message is the reason."""


@dataclass
class Remarks:
    """Refusals are gathered, so that one error names them all. Line 0 stands for the stream as a whole."""

    name: str
    lines: list[str]
    refusals: dict[tuple[int, str], None] = field(default_factory=dict)
    notes: dict[str, None] = field(default_factory=dict)

    def refuse(self, line: int, reason: str) -> None:
        self.refusals[line, reason] = None

    def note(self, text: str) -> None:
        self.notes[text] = None

    @contextmanager
    def at(self, line: int) -> Iterator[None]:
        """Records a refusal of this line, and goes on after the block."""
        try:
            yield
        except Refused as refusal:
            self.refuse(line, str(refusal))

    def check(self) -> None:
        if self.refusals:
            raise self.error()

    def error(self) -> InputError:
        found = sorted(self.refusals, key=lambda refusal: refusal[0])
        shown = [self._described(line, reason) for line, reason in found[:_MOST_SHOWN]]
        more = [f"and {len(found) - _MOST_SHOWN:,} more."] if len(found) > _MOST_SHOWN else []
        return InputError(printable("\n  ".join([f"{self.name} cannot be translated:", *shown, *more])))

    def _described(self, line: int, reason: str) -> str:
        return f"line {line}: {reason}\n      {shortened(self.lines[line - 1])}" if line else reason


def shortened(text: str) -> str:
    text = " ".join(text.split())
    return text if len(text) <= _LONGEST_QUOTE else f"{text[: _LONGEST_QUOTE - 3]}..."
