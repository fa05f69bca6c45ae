"""Tells a control stream from a file of data."""

import os
import re

_OPENING = re.compile(rb"(?:^[\xef\xbb\xbf\xff\xfe]*|[\r\n])[ \t]*\$(?:PROB?L?E?M?|INPU?T?)\s", re.IGNORECASE)
_ENDINGS = (".mod", ".ctl", ".nmctl")


def is_stream(path: str) -> bool:
    """By its name, or by a line near its beginning that opens one of the records that every stream has."""
    if path.lower().endswith(_ENDINGS) or not os.path.isfile(path):
        return path.lower().endswith(_ENDINGS)
    try:
        with open(path, "rb") as file:
            return bool(_OPENING.search(file.read(1 << 16).replace(b"\0", b"")))
    except OSError:
        return False
