"""Which observations lie beyond a limit of measurement: by CENS and LIMIT, by a flag such as BLQ, or as text."""

import math
import re
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import pandas as pd

from trialwright.data.columns import BEYOND_LIMIT, GAPS, NO, SIGNS, YES, as_numbers, factorize, is_numeric, plain
from trialwright.data.names import conventional, fold, match_column
from trialwright.data.tidy.events import has_events
from trialwright.data.tidy.memory import read_only
from trialwright.data.tidy.table import Table
from trialwright.data.tidy.values import refuse

BELOW, ABOVE = 1, -1  # as in CENS
FLAGS = ("CENS", "BLQ", "BQL", "BLOQ")
# A column of one of these names is about the table's usual score. One such as cp_BLQ is about cp.
MARKS = (*FLAGS, "LIMIT")
_USUAL_SCORES = ("dv|aval|..stresn", "lndv|lidv|y|cp|pk|conc(entration)?|obs(ervation)?")
_IS_ABOVE = r"(?i)[>\u2265]|\b(alq|aloq|u?uloq|aql|above)\b"
_WRITTEN_LIMIT = rf"[{SIGNS}]=?\s*([-+]?[.,]?\d[\d.,]*(?:[eE][-+]?\d+)?)(?![\d.,]| \d)"


@dataclass(frozen=True, eq=False)
class Censoring:
    """What the data say of one endpoint, with an entry for each row."""

    side: np.ndarray  # BELOW, ABOVE, or 0 where the row is measured or observes nothing
    # The ends of the range in which a censored value lies. One that the data do not give is infinite.
    lower: np.ndarray
    upper: np.ndarray
    columns: tuple[str, ...]  # that mark the rows; none if the scores' own text does

    @property
    def limits(self) -> np.ndarray:
        return np.where(self.side == BELOW, self.upper, self.lower)


@lru_cache(maxsize=4096)
def is_mark(name: str) -> bool:
    return fold(name).rpartition("_")[2].upper() in MARKS


def usual_scores(frame: pd.DataFrame) -> list[str]:
    return [name for name in conventional(frame, _USUAL_SCORES) if not is_mark(name)]


def mark_columns(data: Table, name: str) -> dict[str, str]:
    """Those of MARKS that this score has, and the column of each."""
    frame = data._own_frame
    marks = [column for column in frame.columns.tolist() if is_mark(column)]
    if not marks or name in marks:
        return {}
    if any(fold(column).endswith(f"_{flag.lower()}") and _owner(frame, column) for column in marks for flag in FLAGS):
        return {mark: column for mark in MARKS if (column := match_column(frame, f"{name}_{mark}"))}
    usual = usual_scores(frame)
    if usual and name not in usual and not _rises_with(data, name, usual[0]):
        return {}
    found = {mark: column for mark in MARKS if (column := match_column(frame, mark))}
    if not (has_events(frame) or (usual and data.time)):
        found.pop("CENS", None)  # It is more likely the endpoint of a survival table.
    if "CENS" not in found:
        found.pop("LIMIT", None)
    return found if found.keys() & FLAGS else {}


def _rises_with(data: Table, name: str, usual: str) -> bool:
    """Whether a column is the usual score on another scale, such as its log, and not another endpoint."""
    own, other = (as_numbers(data._own_frame[each])[0] for each in (name, usual))
    rows = data.observation_rows & np.isfinite(own) & (other > 0)
    own = own[rows][np.lexsort([own[rows], other[rows]])]
    return len(own) > 1 and own[-1] > own[0] and bool((np.diff(own) >= 0).all())


def _owner(frame: pd.DataFrame, mark: str) -> str | None:
    return match_column(frame, mark.rpartition("_")[0])


def written_limits(column: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    """For cells such as <1.0 and BLQ: the side, else 0; and the limit, else NaN."""
    if is_numeric(column):
        return np.zeros(len(column), dtype=int), np.full(len(column), np.nan)
    codes, levels = factorize(column)
    sides, limits = np.array([*(_read_cell(str(level)) for level in levels), (0, math.nan)]).T
    return sides.astype(int)[codes], limits[codes]


def _read_cell(text: str) -> tuple[int, float]:
    if not re.search(BEYOND_LIMIT, text) or ("<" in text and ">" in text):  # such as <b>4.2</b>
        return 0, math.nan
    side = ABOVE if re.search(_IS_ABOVE, text) else BELOW
    if not re.search(r"\d", text):
        return side, math.nan
    written = re.search(_WRITTEN_LIMIT, text)
    # In 1,000 the comma could be either mark. Such a cell stays text, and so an error.
    if written is None or not re.fullmatch(r"(?![1-9]\d{0,2},\d{3}$)[-+]?\d*[.,]?\d*([eE].+)?", written[1]):
        return 0, math.nan
    return side, float(written[1].replace(",", "."))


def censoring_of(data: Table, name: str) -> Censoring | None:
    """None if nothing in the table says which of the scores are censored."""
    frame, columns = data._own_frame, mark_columns(data, name)
    if not columns and is_numeric(frame[name]):
        return None
    rows, (side, limits) = data.rows_for(name), written_limits(frame[name])
    side = side * rows
    if not columns and not side.any():
        return None
    for flag in (flag for flag in FLAGS if flag in columns):
        marked = _sides(data, columns[flag], rows, signed=flag == "CENS")
        refuse(data, columns[flag], marked * side < 0, f"{name} is marked as beyond the other limit there.")
        if flag == "CENS":  # Beside it, the score is the limit. Beside another flag it may be anything.
            limits = np.where(np.isnan(limits), as_numbers(frame[name])[0], limits)
        side = np.where(marked != 0, marked, side)
    others = as_numbers(frame[columns["LIMIT"]])[0] if "LIMIT" in columns else np.full(len(data), np.nan)
    lower = np.where(side == BELOW, others, np.where(side == ABOVE, limits, np.nan))
    upper = np.where(side == BELOW, limits, np.where(side == ABOVE, others, np.nan))
    lower, upper = np.where(np.isnan(lower), -np.inf, lower), np.where(np.isnan(upper), np.inf, upper)
    return Censoring(read_only(side), read_only(lower), read_only(upper), tuple(columns.values()))


def _sides(data: Table, name: str, rows: np.ndarray, signed: bool) -> np.ndarray:
    codes, levels = factorize(data._own_frame[name])
    known = dict.fromkeys((*NO, *GAPS), 0) | dict.fromkeys(YES, BELOW) | ({"-1": ABOVE} if signed else {})
    texts = [fold(plain(level)) for level in levels]
    sides = np.array([*(known.get(text, _read_cell(text)[0] or np.nan) for text in texts), 0])[codes]
    meaning = "0, 1 (below the limit) or -1 (above it)" if signed else "1 or Y (below the limit), or else 0, N or blank"
    refuse(data, name, rows & np.isnan(sides), f"it must be {meaning}. If it means something else, rename it.")
    return np.where(rows, sides, 0).astype(int)
