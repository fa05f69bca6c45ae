"""What users can catch."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """A mistake in the data, the model or the options. The message names the cause and what to do.

    `anonymous` is the same message without any subject's label, for a page that gets passed on.
    """

    def __init__(self, message: object = "", *, anonymous: str | None = None) -> None:
        super().__init__(message)
        self.anonymous = str(message) if anonymous is None else anonymous


def suggestion(name: str, known: Iterable[object]) -> str:
    """The end of a message about an unknown name: the nearest known name, or else a list of them."""
    by_folded = {str(item).casefold(): str(item) for item in known}
    if nearest := get_close_matches(name.casefold(), by_folded, n=1):
        return f"Did you mean {by_folded[nearest[0]]!r}?"
    names = [repr(item) for item in by_folded.values()]
    more = f" and {len(names) - 20} more" if len(names) > 20 else ""
    return f"There are: {', '.join(names[:20])}{more}." if names else "There are none."
