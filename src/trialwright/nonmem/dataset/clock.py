"""NM-TRAN's clock times and dates. Both raise ValueError for a text that is neither."""

import re
from datetime import date

_ORDERS = {"DATE": "mdy", "DAT1": "dmy", "DAT2": "ymd", "DAT3": "ydm"}
_COMMON_YEAR = 2001  # for dates without one


def hours(text: str) -> float:
    """Of hh:mm or hh:mm:ss."""
    if not (parts := re.fullmatch(r"(-?)([0-9]*):([0-9]*)(?::([0-9]+\.?[0-9]*))?", text)):
        raise ValueError(text)
    size = sum(float(part or 0) / 60**k for k, part in enumerate(parts.groups()[1:]))
    return -size if parts[1] else size


def days(text: str, item: str, last_20: int) -> float:
    """A day's number. One field is that number itself, and two are a day and a month."""
    if text in ("", "."):
        return 0.0
    if re.fullmatch(r"-?[0-9]+\.?[0-9]*", text):
        return float(text)
    fields = re.split(r"[^0-9]", text)
    order = _ORDERS[item] if len(fields) == 3 else _ORDERS[item].replace("y", "")
    parts = dict(zip(order, map(int, fields), strict=True))
    year = parts.get("y", _COMMON_YEAR)
    if year < 100:
        year += 2000 if year <= last_20 else 1900
    return float(date(year, parts["m"], parts["d"]).toordinal())
